"""The expressions in a formula, such as `log(dose)` or `I(y == "dead")`.

They can reach only the data's columns and a fixed set of functions. A name that is called is a function, and any other
name is a column. Python's parser reads them, once they have been translated, but Python never runs them.
"""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.table import Table, finite_column
from reweigh.errors import InputError
from reweigh.formula.functions import CONTRASTS, FUNCTIONS, function_name, require_function, respell_contrasts
from reweigh.formula.interpreter import MATCHES, OPERATORS, Interpreter
from reweigh.formula.learned import Learned
from reweigh.formula.tokens import NAME_CHARACTER, QUOTED
from reweigh.formula.transforms import OPTIONS

# Expressions are checked, printed and computed by recursion, which must stay within Python's limit.
DEEPEST_EXPRESSION = 100
_TOO_DEEP = f"An expression has more than the limit of {DEEPEST_EXPRESSION} operations in a chain."

# A number that is a whole word, so not the 2 of the column `2nd`.
_NUMBER = rf"(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!{NAME_CHARACTER})"
# A whole word that is neither a number nor the name of an option, as `df` is in `df=4`.
_NAME = rf"(?<!{NAME_CHARACTER})(?!{_NUMBER}){NAME_CHARACTER}++(?!\s*=[^=])"
# Q("dose mg/L"), which is patsy's way to write `dose mg/L`.
_PATSY_QUOTED = rf"""(?<!{NAME_CHARACTER})Q\(\s*(?P<column>"[^"`]*"|'[^'`]*')\s*\)"""
# All that Python might read otherwise than a formula does.
_NEEDS_TRANSLATION = re.compile(rf"{_PATSY_QUOTED}|{QUOTED.pattern}|{_NAME}|[\^#\s]")
# The words and signs that are not names, as Python writes them.
_IN_PYTHON = {
    "^": "**",
    "#": "?",  # Python would take the rest for a comment, and drop it. A question mark is a syntax error.
    "TRUE": "True",
    "FALSE": "False",
    "True": "True",
    "False": "False",
    "in": "in",
    "not": "not",
}


def _as_python(text: str) -> tuple[str, dict[str, str]]:
    """Python code in which each name is replaced by a stand-in such as `_0`, and the name behind each stand-in.

    Python would refuse columns such as `yield` and `dose mg/L`, split `Sepal.Length`, and change the letter in `µg`.
    """
    written: dict[str, str] = {}

    def translate(match: re.Match[str]) -> str:
        token = f"`{match['column'][1:-1]}`" if match["column"] else match[0]
        if token.isspace():
            return " "  # A formula may run over several lines.
        if token in _IN_PYTHON:
            return _IN_PYTHON[token]
        if token[0] in "\"'":
            return repr(token[1:-1])  # A backslash in a label is only a backslash.
        stand_in = f"_{len(written)}"
        written[stand_in] = token
        return f" {stand_in} "

    code = _NEEDS_TRANSLATION.sub(translate, text).strip()
    return code, written


def _python_tree(code: str, text: str) -> ast.expr:
    """The syntax tree of `code`, which was translated from the user's `text`."""
    try:
        return ast.parse(code, mode="eval").body
    except (RecursionError, MemoryError):
        raise InputError(_TOO_DEEP) from None
    except (SyntaxError, ValueError):
        raise InputError(f"Cannot read {text!r} in the formula. Put odd column names in `backticks`.") from None


def _operands(node: ast.expr) -> list[ast.expr] | None:
    """What a node is computed from; or None, if a formula may not hold such a node."""
    match node:
        case ast.Name() | ast.Constant(int() | float() | str()):
            return []
        # A keyword without a name is `**options`.
        case ast.Call(ast.Name(), arguments, keywords) if all(keyword.arg for keyword in keywords):
            return [*arguments, *(keyword.value for keyword in keywords)]
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            return [left, right] if isinstance(right, ast.List | ast.Tuple) else None
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in (*OPERATORS, *MATCHES):
            return [left, right]
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return [operand]
        case ast.List(items) | ast.Tuple(items):
            return items
    return None


def _nodes(tree: ast.expr, text: str, depth: int = 0) -> list[ast.expr]:
    """All the nodes of a tree that have values, from left to right. Refuses any node that a formula may not hold."""
    if depth > DEEPEST_EXPRESSION:
        raise InputError(_TOO_DEEP)
    operands = _operands(tree)
    if operands is None:
        raise InputError(
            f"{text!r} is not allowed in a formula, which may hold only columns, numbers, arithmetic, "
            f"single comparisons, as in (x > 0) & (z < 1), and these functions: {', '.join(FUNCTIONS)}."
        )
    return [tree, *(node for operand in operands for node in _nodes(operand, text, depth + 1))]


@dataclass(frozen=True)
class Expression:
    """A column, or a computation on columns."""

    text: str
    """What the expression is called in the names of parameters and in messages."""
    tree: ast.expr

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, ast.Name(name))

    @classmethod
    def parse(cls, text: str) -> "Expression":
        """Reads an expression. Its text is spaced and quoted in a standard way, so `log( x )` becomes `log(x)`."""
        code, written = _as_python(text)
        is_one_name = code in written
        if is_one_name:
            return cls.column(written[code].strip("`"))
        tree = _python_tree(code, text)
        nodes = _nodes(tree, text)
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        names = [node for node in [*nodes, *(call.func for call in calls)] if isinstance(node, ast.Name)]

        # The standard text has the names as they were written, with any backticks.
        for name in names:
            name.id = written.get(name.id, name.id)
        standard_text = ast.unparse(tree)

        # The tree has them as the table and the interpreter know them.
        for name in names:
            name.id = name.id.strip("`")
        for call in calls:
            respell_contrasts(call)
        # A name in brackets is still just a column.
        return cls(tree.id if isinstance(tree, ast.Name) else standard_text, tree)

    @property
    def function(self) -> str | None:
        """The function, if this whole expression is a call of one."""
        return function_name(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @property
    def is_unconstrained_spline(self) -> bool:
        """Whether this is a natural spline, `cr(...)`, for which the user has stated no constraints."""
        if not (isinstance(self.tree, ast.Call) and self.function == "cr"):
            return False
        # The first argument is the column, and the options follow it.
        given_by_position = OPTIONS["cr"][: len(self.tree.args[1:])]
        given_by_name = [keyword.arg for keyword in self.tree.keywords]
        return "constraints" not in (*given_by_position, *given_by_name)

    def centred(self) -> "Expression":
        """This spline with the constraint that centres it, under the same text."""
        assert isinstance(self.tree, ast.Call)
        keywords = [*self.tree.keywords, ast.keyword("constraints", ast.Constant("center"))]
        return Expression(self.text, ast.Call(self.tree.func, self.tree.args, keywords))

    def arguments_of(self, function: str) -> "list[Expression] | None":
        """The arguments, if this whole expression is a call of `function` without named options."""
        if not (isinstance(self.tree, ast.Call) and self.function == function) or self.tree.keywords:
            return None
        return [Expression(ast.unparse(argument), argument) for argument in self.tree.args]

    def columns(self) -> list[str]:
        """The columns used. Refuses a call of anything but the known functions."""
        nodes = _nodes(self.tree, self.text)
        for node in nodes:
            if isinstance(node, ast.Call):
                require_function(function_name(node.func))
        return [node.id for node in nodes if isinstance(node, ast.Name) and node.id not in CONTRASTS]

    def learn(self, table: Table, learned: Learned) -> Any:
        """The value in each fitted row. Functions such as `scale` keep what they take from those rows in `learned`."""
        return self._value(Interpreter(table, learned, is_fitting=True))

    def evaluate(self, table: Table, learned: Learned) -> Any:
        """The value in each row of any table. Nothing is learned from it."""
        return self._value(Interpreter(table, learned, is_fitting=False))

    def _value(self, interpreter: Interpreter) -> Any:
        # Most expressions are plain columns, which need no interpreter.
        if isinstance(self.tree, ast.Name) and self.tree.id in interpreter.table.columns:
            return interpreter.table.columns[self.tree.id]
        try:
            # A value that is not finite is refused later, with its row.
            with np.errstate(all="ignore"):
                return interpreter.value(self.tree)
        except InputError:
            raise
        except Exception as error:  # The transforms raise many kinds for bad arguments.
            raise InputError(f"Cannot compute {self.text}: {error}") from error

    def numbers(self, table: Table, learned: Learned) -> Floats:
        """The value in each row, which must be one finite number."""
        return finite_column(self.text, self.evaluate(table, learned), table)
