"""Which columns a formula uses, and whether as numbers or as labels."""

import ast
from collections.abc import Iterable, Iterator

from reweigh.formula.functions import function_name
from reweigh.formula.parsing import Formula
from reweigh.reading.conversion import Role


def strongest(uses: Iterable[tuple[object, Role]]) -> dict[str, Role]:
    """Each column's role. Whatever is not a name, such as an option that was not given, is passed over."""
    roles: dict[str, Role] = {}
    for name, role in uses:
        if isinstance(name, str):
            roles[name] = max(role, roles.get(name, role))
    return roles


def _has_numeric_base(categories: ast.Call) -> bool:
    """As C(x, contr.treatment(2)) has, which takes the levels of x to be numbers."""
    calls = (each for each in ast.walk(categories) if isinstance(each, ast.Call))
    parts = (part for call in calls if function_name(call.func) == "contr.treatment" for part in ast.walk(call))
    return any(isinstance(part, ast.Constant) and type(part.value) in (int, float) for part in parts)


def _uses(node: ast.expr, role: Role) -> Iterator[tuple[str, Role]]:
    match node:
        case ast.Name(name):
            yield name, role
        case ast.Call(function, [first, *_]) if function_name(function) == "C":
            yield from _uses(first, Role.NUMBER if _has_numeric_base(node) else Role.LABEL)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
            constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
            compared = Role.LABEL if any(isinstance(each, str) for each in constants) else Role.EITHER
            yield from _uses(left, compared)
            yield from _uses(right, compared)
        case ast.expr():
            called = node.func if isinstance(node, ast.Call) else None
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr) and child is not called:
                    yield from _uses(child, Role.NUMBER)


def predictor_uses(formula: Formula) -> Iterator[tuple[str, Role]]:
    slopes = [term for group in formula.groups for term in group.terms]
    for terms, role in (
        (formula.fixed + slopes, Role.EITHER),
        ([tuple(formula.offsets)], Role.NUMBER),
        ([group.by for group in formula.groups], Role.LABEL),
    ):
        for expression in (expression for term in terms for expression in term):
            expression.columns()  # Refuses what a formula may not hold.
            yield from _uses(expression.tree, role)


def response_uses(formula: Formula, is_binary: bool) -> Iterator[tuple[str, Role]]:
    for expression in filter(None, (formula.response, formula.failures)):
        expression.columns()
        yield from _uses(expression.tree, Role.OUTCOME if is_binary and not formula.failures else Role.NUMBER)
