"""What the operators and functions of a formula do. Expressions are interpreted here, never passed to `eval`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError, suggestion
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.table import Table, as_numbers, finite_column

MOST_BASIS_COLUMNS = 200

ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
}
# These two are formulaic's own.
LEARNED = ("bs", "center", "cr", "poly", "scale")
CONTRASTS = ("contr.diff", "contr.helmert", "contr.poly", "contr.sum", "contr.treatment")
FUNCTIONS = ("C", "I", *ELEMENTWISE, *LEARNED)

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


def function_name(node: ast.expr) -> str:
    """The function that a call's name stands for, which may be spelled as in NumPy or R."""
    name = node.id.removeprefix("np.") if isinstance(node, ast.Name) else ""
    return "C" if name in ("factor", "as.factor") else name


def _formulaic(name: str) -> Any:
    from formulaic.transforms import TRANSFORMS

    return getattr(TRANSFORMS["contr"], name.removeprefix("contr.")) if name in CONTRASTS else TRANSFORMS[name]


def _is_column(value: Any) -> bool:
    return isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _check_basis(name: str, column: Floats, size: int, is_fitting: bool) -> None:
    if size > MOST_BASIS_COLUMNS:
        raise ValueError(f"the limit for a basis is {MOST_BASIS_COLUMNS} columns")
    require_room(len(column), size, f"The basis of {name}()", "Use fewer columns.")
    # Past this degree, an orthogonal polynomial is rounding error blown up.
    if name == "poly" and is_fitting and len(np.unique(column)) <= size:
        raise ValueError(f"the degree must be less than the number of distinct values, {len(np.unique(column))}")


@dataclass(frozen=True)
class Interpreter:
    table: Table
    learned: dict[str, Any]
    """What functions such as `scale` took from the first table."""

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return _formulaic(name)() if name in CONTRASTS else self.table.columns[name]
            case ast.Constant(constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self._option(item) for item in items]
            case ast.Compare(left, [op], [right]) if isinstance(op, MATCHES):
                return self._matches(left, right) != isinstance(op, ast.NotEq | ast.NotIn)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self._number(operand))
        assert isinstance(node, ast.Call), "an Expression holds nothing else"
        return self._call(node)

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
        if any(isinstance(each, ast.Name) and self._is_data(each.id) for each in ast.walk(node)):
            raise ValueError(f"options and lists must be constants, but {ast.unparse(node)} uses a column")
        return self.value(node)

    def _is_data(self, name: str) -> bool:
        return name in self.table.columns and name not in CONTRASTS

    def _matches(self, left: ast.expr, right: ast.expr) -> Any:
        column, other = self._defined(left), self._defined(right)
        if _is_column(column) and _is_column(other):
            return Labels.of(column).values() == Labels.of(other).values()
        if _is_column(other):
            column, other, left = other, column, right
        wanted = other if isinstance(other, list) else [other]
        if not _is_column(column) or not all(isinstance(label, Label) for label in wanted):
            raise ValueError("compare a column with a value, a list of values or another column")
        if not isinstance(column, Labels) and not any(isinstance(label, str) for label in wanted):
            return np.isin(column, wanted)
        labels, name = column if isinstance(column, Labels) else Labels.of(column), ast.unparse(left)
        found = list(map(Lookup(name, labels.levels).find, wanted))
        # In the fitted data, text that never occurs is a typing error, and would silently give all zeros.
        if not self.learned.setdefault(f"{name} has {wanted}", max(found, default=0) >= 0):
            raise InputError(f"{name!r} is never {wanted[0]!r}. {suggestion(wanted[0], labels.levels)}", column=name)
        return np.isin(labels.codes, [position for position in found if position >= 0])

    def _call(self, node: ast.Call) -> Any:
        name = function_name(node.func)
        options = {str(keyword.arg): self._option(keyword.value) for keyword in node.keywords}
        if name in CONTRASTS:
            return _formulaic(name)(*map(self._option, node.args), **options)
        if not node.args or any(option.startswith("_") for option in options):
            raise ValueError(f"{name}() needs a column, and takes only its documented options")
        first, arguments = node.args[0], [self._option(argument) for argument in node.args[1:]]
        if name == "C":
            return Categorical(Labels.of(self._defined(first)), *arguments, **options)
        if name in LEARNED:
            return self._transform(name, node, arguments, options)
        if arguments or options:
            raise ValueError(f"{name}() takes one argument")
        return self.value(first) if name == "I" else ELEMENTWISE[name](self._number(first))

    def _transform(self, name: str, node: ast.Call, arguments: list[Any], options: dict[str, Any]) -> Any:
        """One column, or a dict of them by the suffixes of their names."""
        column = finite_column(ast.unparse(node.args[0]), self.value(node.args[0]), self.table)
        key = ast.dump(node)
        if name not in ("center", "scale"):
            given = (*arguments, *(options.get(option) for option in ("df", "degree", "knots")))
            sizes = [len(each) if isinstance(each, list) else each for each in given if isinstance(each, int | list)]
            _check_basis(name, column, max(sizes, default=1), is_fitting=key not in self.learned)
        result = _formulaic(name)(column, *arguments, **options, _state=self.learned.setdefault(key, {}))
        values = getattr(result, "__wrapped__", result)
        if np.ndim(values) == 2:
            # formulaic numbers orthogonal polynomials from 1, and raw ones from 0.
            return dict(enumerate(values.T, start=values is not result))
        return values
