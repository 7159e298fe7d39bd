"""What the operators and functions of a formula do. Expressions are interpreted here, never passed to `eval`."""

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.data.labels import Label, Labels, Lookup
from reweigh.data.table import Table, as_numbers, finite_column
from reweigh.errors import InputError, suggestion
from reweigh.formula.functions import CONTRASTS, ELEMENTWISE, function_name
from reweigh.formula.learned import Learned
from reweigh.formula.transforms import OPTIONS, Transform, named_options

OPERATORS: dict[type, Callable[..., Any]] = {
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
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
MATCHES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


@dataclass(frozen=True)
class Categorical:
    """What `C(...)` gives."""

    labels: Labels
    contrasts: Any = None
    levels: list[Label] | None = None


def key_of(call: ast.Call) -> str:
    """The call with every name in backticks, so that the column `a + b` differs from a sum."""
    quoted = copy.deepcopy(call)
    for node in ast.walk(quoted):
        if isinstance(node, ast.Name):
            node.id = f"`{node.id}`"
    return ast.unparse(quoted)


def _contrasts(name: str) -> Any:
    from formulaic.transforms import TRANSFORMS

    return getattr(TRANSFORMS["contr"], name.removeprefix("contr."))


def _is_column(value: Any) -> bool:
    return isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _are_tied(first: Any, second: Any, precision: str) -> Mask:
    """Where two numbers are one in this precision. What overflows or underflows there was never stored in it."""
    rounded = np.asarray(first, precision)
    return np.asarray((rounded == np.asarray(second, precision)) & np.isfinite(rounded) & (rounded != 0))


@dataclass(frozen=True)
class Interpreter:
    table: Table
    learned: Learned
    is_fitting: bool
    """Whether these are the fitted rows. Only then is anything added to `learned`."""

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return _contrasts(name)() if name in CONTRASTS else self.table.columns[name]
            case ast.Constant(constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self._option(item) for item in items]
            case ast.Compare(left, [op], [right]) if isinstance(op, MATCHES):
                return self._matches(left, right) != isinstance(op, ast.NotEq | ast.NotIn)
            case ast.Compare(left, [op], [right]):
                return self._ordered(left, op, right)
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self._number(operand))
        assert isinstance(node, ast.Call), "an Expression holds nothing else"
        return self._call(node)

    def transform(self, call: ast.Call) -> Transform:
        """A call of one of the functions that learn."""
        function = function_name(call.func)
        name = ast.unparse(call.args[0])
        column = finite_column(name, self.value(call.args[0]), self.table)
        options = named_options(function, list(map(self._option, call.args[1:])), self._options(call))
        return Transform(function, options, name, column, self.table)

    def _defined(self, node: ast.expr) -> Any:
        """A value without NaN, which a comparison would quietly turn into False."""
        value = self.value(node)
        if isinstance(value, np.ndarray) and value.ndim == 1 and (is_nan := value != value).any():
            self.table.require(ast.unparse(node), value, ~is_nan, "but it must be a number. Correct or drop that row.")
        return value

    def _number(self, node: ast.expr) -> Floats:
        value = self._defined(node)
        if isinstance(value, np.ndarray):
            return value.astype(np.float64, copy=False)
        return as_numbers(ast.unparse(node), value, self.table)

    def _option(self, node: ast.expr) -> Any:
        """A column would be learned from the fitted rows, and then applied to other rows."""
        if self._columns_in(node):
            raise ValueError(f"options and lists must be constants, but {ast.unparse(node)} uses a column")
        return self.value(node)

    def _options(self, call: ast.Call) -> dict[str, Any]:
        return {str(keyword.arg): self._option(keyword.value) for keyword in call.keywords}

    def _columns_in(self, node: ast.expr) -> list[str]:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return [name for name in names if name in self.table.columns and name not in CONTRASTS]

    def _precision(self, *sides: ast.expr) -> str | None:
        """The narrow type, such as float32, that all columns of one side have, here or in the fitted rows."""
        if self.learned.compares_as_stored:
            return None
        precisions = self.learned.precisions | self.table.precisions
        found: list[str] = []
        for names in map(self._columns_in, sides):
            if all(name in precisions for name in names):
                found += [precisions[name] for name in names]
        return min(found, key=lambda name: np.dtype(name).itemsize, default=None)

    def _ordered(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        first = self._number(left)
        second = self._number(right)
        if precision := self._precision(left, right):
            first = np.where(_are_tied(first, second, precision), second, first)
        return OPERATORS[type(op)](first, second)

    def _matches(self, left: ast.expr, right: ast.expr) -> Any:
        first = self._defined(left)
        second = self._defined(right)
        if _is_column(first) and _is_column(second):
            return self._columns_match(left, right, Labels.of(first), Labels.of(second))
        return self._is_among(right, second, first) if _is_column(second) else self._is_among(left, first, second)

    def _columns_match(self, left: ast.expr, right: ast.expr, first: Labels, second: Labels) -> Any:
        """Text matches text exactly. Beside numbers, it matches the number that it spells."""
        matches = first.values() == second.values()
        if self.learned.compares_as_stored or (first.has_text and second.has_text):
            return matches
        if not (first.has_text or second.has_text):
            precision = self._precision(left, right)
            return matches | _are_tied(first.numbers(), second.numbers(), precision) if precision else matches
        text, numbers = (first, second) if first.has_text else (second, first)
        if self.is_fitting and np.isnan(text.numbers()).all():
            names = f"{ast.unparse(left)!r} and {ast.unparse(right)!r}"
            raise InputError(f"{names} are never equal, because one holds numbers and the other words.")
        return Lookup("", numbers.levels).find_all(text) == numbers.codes

    def _is_among(self, node: ast.expr, column: Any, other: Any) -> Any:
        wanted = other if isinstance(other, list) else [other]
        if not _is_column(column) or not all(isinstance(label, Label) for label in wanted):
            raise ValueError("compare a column with a value, a list of values or another column")
        if not isinstance(column, Labels) and not any(isinstance(label, str) for label in wanted):
            matches = np.isin(column, wanted)
            if precision := self._precision(node):
                for number in wanted:
                    matches |= _are_tied(column, number, precision)
            return matches
        name = ast.unparse(node)
        labels = column if isinstance(column, Labels) else Labels.of(column)
        found = list(map(Lookup(name, labels.levels).find, wanted))
        # In the fitted data, text that never occurs is a typing error, and would silently give all zeros.
        if self.is_fitting and max(found, default=0) < 0:
            raise InputError(f"{name!r} is never {wanted[0]!r}. {suggestion(wanted[0], labels.levels)}", column=name)
        return np.isin(labels.codes, [position for position in found if position >= 0])

    def _call(self, node: ast.Call) -> Any:
        name = function_name(node.func)
        if name in CONTRASTS:
            return self._stated_contrasts(name, node)
        if not node.args:
            raise ValueError(f"{name}() needs a column")
        if name in OPTIONS:
            transform = self.transform(node)
            key = key_of(node)
            if self.is_fitting and key not in self.learned.transforms:
                return transform.learn(self.learned.transforms.setdefault(key, {}))
            return transform.values(self.learned.transforms[key])
        first, *arguments = node.args
        if name == "C":
            if len(arguments) > 2 or any(keyword.arg not in ("contrasts", "levels") for keyword in node.keywords):
                raise ValueError("C() takes a column, its contrasts and its levels")
            return Categorical(Labels.of(self._defined(first)), *map(self._option, arguments), **self._options(node))
        if arguments or node.keywords:
            raise ValueError(f"{name}() takes one argument")
        return self.value(first) if name == "I" else ELEMENTWISE[name](self._number(first))

    def _stated_contrasts(self, name: str, call: ast.Call) -> Any:
        arguments = list(map(self._option, call.args))
        try:
            return _contrasts(name)(*arguments, **self._options(call))
        except TypeError:
            raise ValueError(f"{name} takes no such option. To order the levels, give levels=[...] to C()") from None
