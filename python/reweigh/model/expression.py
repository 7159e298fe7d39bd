"""The expressions in a formula, such as `log(dose)` or `I(y == "dead")`.

They are interpreted, never passed to `eval`, so a formula can reach only the data's columns and the functions below.
A name that is called is a function, and any other name is a column.
"""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.table import Table

QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
MOST_BASIS_COLUMNS = 200

ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
}
LEARNED = {name: TRANSFORMS[name] for name in ("bs", "center", "cr", "poly", "scale")}
CONTRASTS = {
    f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in ("diff", "helmert", "poly", "sum", "treatment")
}
FUNCTIONS = ["C", "I", *ELEMENTWISE, *LEARNED]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Categorical:
    """What `C(...)` gives."""

    labels: Labels
    contrasts: Any = None
    levels: list[Label] | None = None


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, ast.Name(name))

    @classmethod
    def parse(cls, text: str) -> "Expression":
        quoted: dict[str, str] = {}

        def hide(match: re.Match[str]) -> str:
            if match[0] == "^":
                return "**"
            if match[0][0] != "`":
                return match[0]
            quoted[alias := f"_quoted_{len(quoted)}_"] = match[0][1:-1]
            return alias

        try:
            tree = ast.parse(re.sub(rf"{QUOTED.pattern}|\^", hide, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"Cannot read {text!r} in the formula. Put odd column names in `backticks`.") from None
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = quoted.get(node.id, node.id)
        return cls(tree.id if isinstance(tree, ast.Name) else text, tree)

    def arguments_of(self, function: str) -> "list[Expression] | None":
        """The arguments, if this whole expression is a call of `function`."""
        if not (isinstance(self.tree, ast.Call) and _dotted(self.tree.func) == function) or self.tree.keywords:
            return None
        return [Expression(ast.unparse(argument), argument) for argument in self.tree.args]

    def columns(self) -> list[str]:
        """The columns used. Raises an error if the expression holds anything that is not allowed."""
        found, pending = [], [self.tree]
        while pending:
            match node := pending.pop():
                case ast.Name(name):
                    found.append(name)
                case ast.Attribute() if _dotted(node) in CONTRASTS:
                    pass
                case ast.Constant(int() | float() | str()):
                    pass
                case ast.Call(function, arguments, keywords):
                    if (name := _dotted(function)) not in FUNCTIONS and name not in CONTRASTS:
                        raise InputError(
                            f"A formula cannot call {name or self.text}(). {suggestion(name, FUNCTIONS, 20)}"
                        )
                    pending += [*arguments, *(keyword.value for keyword in keywords)]
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    pending += [right, left]
                case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                    pending.append(operand)
                case ast.Compare(
                    left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.In()], [right]
                ):
                    pending += [right, left]
                case ast.List(items) | ast.Tuple(items):
                    pending += items
                case _:
                    raise InputError(
                        f"{self.text!r} is not allowed in a formula, which may hold only columns, numbers, arithmetic, "
                        f"single comparisons and these functions: {', '.join(FUNCTIONS)}."
                    )
        return found

    def evaluate(self, table: Table, learned: dict[str, Any]) -> Any:
        """The value in each row. Functions such as `scale` learn from the first table, and keep that in `learned`."""
        if isinstance(self.tree, ast.Name):
            return table.columns[self.tree.id]
        try:
            with np.errstate(all="ignore"):
                return _Interpreter(table, learned).value(self.tree)
        except InputError:
            raise
        except Exception as error:  # The transforms raise many kinds for bad arguments.
            raise InputError(f"Cannot compute {self.text}: {error}") from error

    def numbers(self, table: Table, learned: dict[str, Any]) -> Floats:
        """The value in each row, which must be one finite number."""
        return finite_column(self.text, self.evaluate(table, learned), table)


def as_numbers(name: str, values: Any, table: Table) -> Any:
    if isinstance(values, Labels):
        numbers = Lookup(name, ())
        is_number = np.array([not isinstance(numbers.canonical(level), str) for level in values.levels])
        table.require(name, values, is_number[values.codes], "but it must be a number.")
        return np.array([float(level) if ok else np.nan for level, ok in zip(values.levels, is_number, strict=True)])[
            values.codes
        ]
    if not isinstance(values, np.ndarray | np.generic | int | float):
        raise InputError(f"{name} must give one number in each row.")
    return np.asarray(values, dtype=np.float64)


def finite_column(name: str, values: Any, table: Table) -> Floats:
    numbers: Floats = as_numbers(name, values, table)
    if numbers.shape != (len(table),):
        if numbers.ndim:
            raise InputError(f"{name} must give one number in each row.")
        numbers = np.full(len(table), numbers)
    table.require(
        name, numbers, np.abs(numbers) < 1e100, "but it must be finite, and below 1e100. Correct or drop that row."
    )
    return numbers


def _dotted(node: ast.expr) -> str:
    match node:
        case ast.Name("factor"):
            return "C"
        case ast.Name(name) | ast.Attribute(ast.Name("np"), name):
            return name
        case ast.Attribute(ast.Name("contr"), name):
            return f"contr.{name}"
    return ""


@dataclass
class _Interpreter:
    table: Table
    learned: dict[str, Any]

    def number(self, node: ast.expr) -> Any:
        return as_numbers(node.id if isinstance(node, ast.Name) else ast.unparse(node), self.value(node), self.table)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.table.columns[name]
            case ast.Constant(constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() as op], [right]):
                return self.equal(left, right) != isinstance(op, ast.NotEq)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self.number(operand))
            case ast.Call():
                return self.call(node)
        return CONTRASTS[_dotted(node)]()

    def equal(self, left: ast.expr, right: ast.expr) -> Any:
        column, other = self.value(left), self.value(right)
        if isinstance(other, Labels | np.ndarray) and not isinstance(column, Labels | np.ndarray):
            column, other, left = other, column, right
        if isinstance(other, Labels | np.ndarray):
            return Labels.of(column).values() == Labels.of(other).values()
        labels, name = Labels.of(column), ast.unparse(left)
        lookup, wanted = Lookup(name, labels.levels), other if isinstance(other, list) else [other]
        found = [lookup.find(label) for label in wanted]
        # In the fitted data, text that never occurs is a typing error, and would silently give all zeros.
        if not self.learned.setdefault(f"{name} has {wanted}", max(found) >= 0 or not isinstance(wanted[0], str)):
            raise InputError(f"{name!r} is never {wanted[0]!r}. {suggestion(wanted[0], labels.levels)}", column=name)
        return np.isin(labels.codes, found)

    def call(self, node: ast.Call) -> Any:
        name, options = _dotted(node.func), {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if name in CONTRASTS:
            return CONTRASTS[name](*map(self.value, node.args), **options)
        if not node.args or any(option.startswith("_") for option in options):
            raise ValueError(f"{name}() needs a column, and takes only its documented options")
        first, arguments = node.args[0], [self.value(argument) for argument in node.args[1:]]
        if name == "C":
            return Categorical(Labels.of(self.value(first)), *arguments, **options)
        if name in LEARNED:
            if any(
                isinstance(size, int) and size > MOST_BASIS_COLUMNS
                for size in (*arguments, options.get("df"), options.get("degree"))
            ):
                raise ValueError(f"a basis may have at most {MOST_BASIS_COLUMNS} columns")
            state = self.learned.setdefault(ast.dump(node), {})
            column = finite_column(ast.unparse(first), self.value(first), self.table)
            result = LEARNED[name](column, *arguments, **options, _state=state)
            return getattr(result, "__wrapped__", result)
        if arguments or options:
            raise ValueError(f"{name}() takes one argument")
        return self.value(first) if name == "I" else ELEMENTWISE[name](self.number(first))
