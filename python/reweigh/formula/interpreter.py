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
# The comparisons that apply to labels as well as to numbers.
MATCHES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


@dataclass(frozen=True)
class Categorical:
    """The value of `C(column, contrasts, levels)`. Its options are as the user gave them, and are checked later."""

    labels: Labels
    contrasts: Any = None
    """One of formulaic's contrasts."""
    levels: list[Label] | None = None
    """The order of the levels."""


def key_of(call: ast.Call) -> str:
    """The key under which `Learned` keeps what a call of a transform has learned.

    It is the call's text with every name in backticks, so that the column `a + b` differs from a sum.
    """
    quoted = copy.deepcopy(call)
    for node in ast.walk(quoted):
        if isinstance(node, ast.Name):
            node.id = f"`{node.id}`"
    return ast.unparse(quoted)


def _contrasts_class(name: str) -> Any:
    """formulaic's class for contrasts such as "contr.sum". It is slow to import, and most formulas do not need it."""
    from formulaic.transforms import TRANSFORMS

    return getattr(TRANSFORMS["contr"], name.removeprefix("contr."))


def _is_column(value: Any) -> bool:
    return isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _are_tied(first: Any, second: Any, precision: str) -> Mask:
    """Where two numbers become the same when they are rounded to `precision`, such as "float32".

    Numbers that overflow or underflow there do not count, because a column of that type cannot have held them.
    """
    rounded = np.asarray(first, precision)
    is_representable = np.isfinite(rounded) & (rounded != 0)
    return np.asarray((rounded == np.asarray(second, precision)) & is_representable)


@dataclass(frozen=True)
class Interpreter:
    """Computes expressions for the rows of one table.

    It raises ValueError for a misused function or operator, and `Expression` adds which expression that was in.
    """

    table: Table
    learned: Learned
    is_fitting: bool
    """Whether these are the fitted rows. Only then is anything added to `learned`."""

    def value(self, node: ast.expr) -> Any:
        """A node's value: a constant, a list, a column, a `Categorical`, contrasts, or a basis as a dict of columns."""
        match node:
            case ast.Name(name):
                return _contrasts_class(name)() if name in CONTRASTS else self.table.columns[name]
            case ast.Constant(constant):
                return constant
            case ast.List(items) | ast.Tuple(items):
                return [self._option(item) for item in items]
            case ast.Compare(left, [op], [right]) if isinstance(op, MATCHES):
                matches = self._matches(left, right)
                return ~matches if isinstance(op, ast.NotEq | ast.NotIn) else matches
            case ast.Compare(left, [op], [right]):
                return self._ordered(left, op, right)
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self._number(operand))
        assert isinstance(node, ast.Call), "an Expression holds nothing else"
        return self._call(node)

    def transform(self, call: ast.Call) -> Transform:
        """A call of a transform such as `scale`, with its column and its options computed."""
        function = function_name(call.func)
        name = ast.unparse(call.args[0])
        column = finite_column(name, self.value(call.args[0]), self.table)
        by_position = [self._option(argument) for argument in call.args[1:]]
        options = named_options(function, by_position, self._options(call))
        return Transform(function, options, name, column, self.table)

    def _defined(self, node: ast.expr) -> Any:
        """A node's value. Refuses NaN, which a comparison would quietly turn into False."""
        value = self.value(node)
        if isinstance(value, np.ndarray) and value.ndim == 1:
            is_nan = value != value
            if is_nan.any():
                problem = "but it must be a number. Correct or drop that row."
                self.table.require(ast.unparse(node), value, ~is_nan, problem)
        return value

    def _number(self, node: ast.expr) -> Floats:
        """A node's value as floats, so that integers cannot wrap around and booleans can be added."""
        value = self._defined(node)
        if isinstance(value, np.ndarray):
            return value.astype(np.float64, copy=False)
        return as_numbers(ast.unparse(node), value, self.table)

    def _option(self, node: ast.expr) -> Any:
        """The value of an option or of an item in a list. Refuses a column, which would differ in new rows."""
        if self._columns_in(node):
            raise ValueError(f"options and lists must be constants, but {ast.unparse(node)} uses a column")
        return self.value(node)

    def _options(self, call: ast.Call) -> dict[str, Any]:
        """The options that a call gives by name."""
        return {str(keyword.arg): self._option(keyword.value) for keyword in call.keywords}

    def _columns_in(self, node: ast.expr) -> list[str]:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return [name for name in names if name in self.table.columns and name not in CONTRASTS]

    def _precision(self, *sides: ast.expr) -> str | None:
        """The precision in which the sides of a comparison count as equal, or None for double precision.

        A user who stores 0.1 as float32 expects `x == 0.1` to hold. So a side whose columns are all narrow, in this
        table or in the fitted one, is compared in the narrowest of their types.
        """
        if self.learned.compares_as_stored:
            return None
        precisions = self.learned.precisions | self.table.precisions
        found: list[str] = []
        for names in map(self._columns_in, sides):
            if all(name in precisions for name in names):
                found += [precisions[name] for name in names]
        return min(found, key=lambda name: np.dtype(name).itemsize, default=None)

    def _ordered(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        """Computes `<`, `<=`, `>` or `>=`."""
        first = self._number(left)
        second = self._number(right)
        if precision := self._precision(left, right):
            # Make tied numbers exactly equal, so that the operator treats them as such.
            first = np.where(_are_tied(first, second, precision), second, first)
        return OPERATORS[type(op)](first, second)

    def _matches(self, left: ast.expr, right: ast.expr) -> Any:
        """Computes `==` or `in`."""
        first = self._defined(left)
        second = self._defined(right)
        if _is_column(first) and _is_column(second):
            return self._columns_match(left, right, Labels.of(first), Labels.of(second))
        if _is_column(second):
            return self._is_among(right, second, first)
        return self._is_among(left, first, second)

    def _columns_match(self, left: ast.expr, right: ast.expr, first: Labels, second: Labels) -> Any:
        """The rows where two columns are equal. Text matches text exactly, and matches the number that it spells."""
        matches = first.values() == second.values()
        if self.learned.compares_as_stored or (first.has_text and second.has_text):
            return matches
        if not (first.has_text or second.has_text):
            if precision := self._precision(left, right):
                matches |= _are_tied(first.numbers(), second.numbers(), precision)
            return matches
        text, numbers = (first, second) if first.has_text else (second, first)
        if self.is_fitting and np.isnan(text.numbers()).all():
            names = f"{ast.unparse(left)!r} and {ast.unparse(right)!r}"
            raise InputError(f"{names} are never equal, because one holds numbers and the other words.")
        return Lookup("", numbers.levels).find_all(text) == numbers.codes

    def _is_among(self, node: ast.expr, column: Any, constants: Any) -> Any:
        """The rows where `column`, the value of `node`, equals a constant or any of a list of them."""
        wanted = constants if isinstance(constants, list) else [constants]
        if not _is_column(column) or not all(isinstance(label, Label) for label in wanted):
            raise ValueError("compare a column with a value, a list of values or another column")

        involves_labels = isinstance(column, Labels) or any(isinstance(label, str) for label in wanted)
        if not involves_labels:
            matches = np.isin(column, wanted)
            if precision := self._precision(node):
                for number in wanted:
                    matches |= _are_tied(column, number, precision)
            return matches

        name = ast.unparse(node)
        # Labels keep their unused levels here, so that a declared category can be asked for even if it never occurs.
        labels = column if isinstance(column, Labels) else Labels.of(column)
        positions = map(Lookup(name, labels.levels).find, wanted)
        found = [position for position in positions if position >= 0]
        # In the fitted data, text that never occurs is a typing error, and would silently give all zeros.
        if self.is_fitting and wanted and not found:
            raise InputError(f"{name!r} is never {wanted[0]!r}. {suggestion(wanted[0], labels.levels)}", column=name)
        return np.isin(labels.codes, found)

    def _call(self, call: ast.Call) -> Any:
        name = function_name(call.func)
        if name in CONTRASTS:
            return self._stated_contrasts(name, call)
        if not call.args:
            raise ValueError(f"{name}() needs a column")
        if name in OPTIONS:
            return self._transformed(call)
        if name == "C":
            return self._categorical(call)
        if len(call.args) > 1 or call.keywords:
            raise ValueError(f"{name}() takes one argument")
        if name == "I":
            return self.value(call.args[0])
        return ELEMENTWISE[name](self._number(call.args[0]))

    def _transformed(self, call: ast.Call) -> Any:
        """The value of a transform. It learns the first time that it meets the fitted rows, and never again."""
        transform = self.transform(call)
        key = key_of(call)
        if self.is_fitting and key not in self.learned.transforms:
            state = self.learned.transforms.setdefault(key, {})
            return transform.learn(state)
        return transform.values(self.learned.transforms[key])

    def _categorical(self, call: ast.Call) -> Categorical:
        column, *options = call.args
        if len(options) > 2 or any(keyword.arg not in ("contrasts", "levels") for keyword in call.keywords):
            raise ValueError("C() takes a column, its contrasts and its levels")
        labels = Labels.of(self._defined(column))
        return Categorical(labels, *map(self._option, options), **self._options(call))

    def _stated_contrasts(self, name: str, call: ast.Call) -> Any:
        """The value of a call such as `contr.treatment("a")`."""
        arguments = list(map(self._option, call.args))
        try:
            return _contrasts_class(name)(*arguments, **self._options(call))
        except TypeError:
            raise ValueError(f"{name} takes no such option. To order the levels, give levels=[...] to C()") from None
