"""Which columns a formula uses, and whether as numbers or as labels."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from reweigh.formula.expression import Expression
from reweigh.formula.functions import function_name
from reweigh.formula.parsing import Formula
from reweigh.reading.conversion import Role

# A column's name, and a way in which it is used. An option that names no column has None or a number there.
Use: TypeAlias = tuple[str | int | None, Role]


def strongest(uses: Iterable[Use]) -> dict[str, Role]:
    """Gives each column the greatest of its roles. Uses that name no column are passed over."""
    roles: dict[str, Role] = {}
    for name, role in uses:
        if isinstance(name, str):
            roles[name] = max(role, roles.get(name, role))
    return roles


def _has_numeric_base(category: ast.Call) -> bool:
    """Whether a call of C() names its reference level by a number, as C(x, contr.treatment(2)) does.

    The levels of x must then be numbers too, or none would match.
    """
    calls = (node for node in ast.walk(category) if isinstance(node, ast.Call))
    contrasts = (call for call in calls if function_name(call.func) == "contr.treatment")
    constants = (node for call in contrasts for node in ast.walk(call) if isinstance(node, ast.Constant))
    return any(type(constant.value) in (int, float) for constant in constants)


def _uses(node: ast.expr, role: Role) -> Iterator[Use]:
    """Yields the columns in a part of an expression. `role` is that of a column which makes up the whole part."""
    match node:
        case ast.Name(name):
            yield name, role
        case ast.Call(function, [first, *_]) if function_name(function) == "C":
            yield from _uses(first, Role.NUMBER if _has_numeric_base(node) else Role.LABEL)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
            # A column that is tested for equality with a text holds labels.
            constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
            compared = Role.LABEL if any(isinstance(each, str) for each in constants) else Role.EITHER
            yield from _uses(left, compared)
            yield from _uses(right, compared)
        case ast.expr():
            # Arithmetic and functions take numbers. The name of a function is not a column.
            called = node.func if isinstance(node, ast.Call) else None
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr) and child is not called:
                    yield from _uses(child, Role.NUMBER)


def _uses_in(expressions: Iterable[Expression], role: Role) -> Iterator[Use]:
    for expression in expressions:
        expression.columns()  # This refuses what a formula may not hold.
        yield from _uses(expression.tree, role)


def predictor_uses(formula: Formula) -> Iterator[Use]:
    """Yields the columns on the right of a formula."""
    slopes = [term for group in formula.groups for term in group.terms]
    for term in formula.fixed + slopes:
        yield from _uses_in(term, Role.EITHER)
    yield from _uses_in(formula.offsets, Role.NUMBER)
    for group in formula.groups:
        yield from _uses_in(group.by, Role.LABEL)


def response_uses(formula: Formula, is_binary: bool) -> Iterator[Use]:
    """Yields the columns on the left of a formula. A binary response may be written as yes and no."""
    role = Role.OUTCOME if is_binary and not formula.failures else Role.NUMBER
    return _uses_in(filter(None, (formula.response, formula.failures)), role)
