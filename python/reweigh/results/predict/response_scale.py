"""What a ratio means for a normal response that the formula transforms, as in `log(y) ~ x`."""

import ast
import math
from dataclasses import dataclass

from reweigh.errors import InputError
from reweigh.formula.expression import Expression
from reweigh.formula.functions import function_name

_LOG_OF_BASE = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Logarithm:
    """A response that is the logarithm of `quantity`, which is therefore exp(`log_of_base` * response)."""

    quantity: str
    log_of_base: float


def _constant(node: ast.expr) -> float | None:
    """The value of a literal number, or None for any other expression."""
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -float(value)
    return None


def _unscaled(node: ast.expr) -> tuple[ast.expr, float]:
    """An expression without `I()` and constant multipliers, and the product of those."""
    match node:
        case ast.Call(function, [inner]) if function_name(function) == "I":
            multiplier = 1.0
        case ast.UnaryOp(ast.USub(), inner):
            multiplier = -1.0
        case ast.BinOp(inner, ast.Mult(), other) if number := _constant(other):
            multiplier = number
        case ast.BinOp(other, ast.Mult(), inner) if number := _constant(other):
            multiplier = number
        case ast.BinOp(inner, ast.Div(), other) if number := _constant(other):
            multiplier = 1 / number
        case _:
            return node, 1.0
    core, rest = _unscaled(inner)
    return core, multiplier * rest


def _is_measurement(node: ast.expr) -> bool:
    """Whether it is a column in any units, or a sum, difference, product or quotient of such.

    Those keep the data's zero, so a ratio of their means has a meaning.
    """
    core, _ = _unscaled(node)
    match core:
        case ast.Name():
            return True
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
            return _is_measurement(left) and _is_measurement(right)
    return False


def logarithm_for_ratio(response: Expression) -> Logarithm | None:
    """The logarithm to undo before a ratio is taken, or None if the response's own means can be divided.

    Under any other transform, the ratios of the means, of the medians and of other quantiles all differ.
    """
    if _is_measurement(response.tree):
        return None
    core, multiplier = _unscaled(response.tree)
    match core:
        case ast.Call(function, [inner]) if function_name(function) in _LOG_OF_BASE and _is_measurement(inner):
            return Logarithm(ast.unparse(inner), _LOG_OF_BASE[function_name(function)] / multiplier)
    raise InputError(
        f"A model of {response.text} has no single ratio on the scale of the data. Use kind='difference'. "
        "For a ratio, model the response itself or its plain logarithm, or use a family for counts."
    )
