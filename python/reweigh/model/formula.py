"""Reading a formula. formulaic expands the terms; grouping terms follow lme4."""

import ast
import re
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from reweigh.errors import InputError
from reweigh.model.expression import QUOTED, Expression

LONGEST_FORMULA = 20_000
DEEPEST_NESTING = 20
MOST_TERMS = 1_000

# A product of variables. The intercept is the empty product.
Term: TypeAlias = tuple[Expression, ...]

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
_EXAMPLE = "A formula looks like 'y ~ x + (1 | group)'."


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | by)`."""

    terms: list[Term]
    by: Term
    is_correlated: bool


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    failures: Expression | None
    """The second argument of `cbind(successes, failures)`."""
    fixed: list[Term]
    offsets: list[Expression]
    groups: list[GroupTerm]


def columns_of(*terms: Term | list[Expression]) -> list[str]:
    return [column for term in terms for expression in term for column in expression.columns()]


def _masked(text: str) -> tuple[str, list[int]]:
    """The text with whatever is quoted blanked out, and the depth of brackets after each character."""
    masked = QUOTED.sub(lambda match: "_" * len(match[0]), text)
    return masked, list(accumulate((character in "([{") - (character in ")]}") for character in masked))


def _most_terms(node: Any) -> int:
    """An upper bound on the terms that a syntax tree expands to, which is cheap where expanding them is not."""
    total, pending = 0, [node]
    while pending:
        node = pending.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol is None:
            total += 1
        elif symbol in "+-":
            pending += node.args
        elif symbol in ("**", "^"):
            total += (_most_terms(node.args[0]) + 1) ** min(int(str(node.args[1])), 64) // 4 + 1
        else:
            sizes = [*map(_most_terms, node.args), 1]
            total += sizes[0] * sizes[1] + (symbol != ":") * (sizes[0] + sizes[1])
    return total


def _terms(text: str, formula: str) -> list[Term]:
    """The terms, lowest degree first."""
    if text.strip() == "1":
        return [()]
    if text.strip().isidentifier():
        return [(), (Expression.column(text.strip()),)]
    try:
        tree = _PARSER.get_ast(text)
        if _most_terms(tree) > MOST_TERMS:
            raise InputError(f"The formula expands to more than the limit of {MOST_TERMS:,} terms.")
        parsed = _PARSER.get_terms_from_ast(tree, context={}).root
    except InputError:
        raise
    except (
        FormulaicError,
        SyntaxError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        StopIteration,
    ) as error:
        reason = str(error).splitlines()[0] if isinstance(error, FormulaicError) else "It is malformed."
        raise InputError(f"Cannot read the formula {formula!r}. {reason} {_EXAMPLE}") from None
    terms: list[Term] = []
    for term in parsed:
        kinds = [factor.eval_method.value for factor in term.factors]
        if "literal" in kinds and str(term) != "1":
            raise InputError(f"The term {str(term)!r} holds a constant. For arithmetic, write I(...).")
        read = {"lookup": Expression.column, "python": Expression.parse}
        terms.append(
            tuple(read[kind](factor.expr) for kind, factor in zip(kinds, term.factors, strict=True) if kind in read)
        )
    return sorted(terms, key=len)


def _cut_groups(text: str, formula: str) -> tuple[str, dict[str, list[GroupTerm]]]:
    """Replaces each grouping term by a name, so that the rest is an ordinary formula."""
    (masked, depths), groups, rest, end = _masked(text), {}, "", 0
    for bar in re.finditer(r"\|\|?", masked):
        if depths[bar.start()] == 0:
            raise InputError(f"In {formula!r}, the grouping term needs brackets. {_EXAMPLE}")
        start = max(at for at in range(bar.start()) if depths[at] == 1 and (at == 0 or depths[at - 1] == 0))
        if depths[bar.start()] > 1 or masked[start] != "(" or re.search(r"[\w.]\s*$", masked[:start]):
            continue
        if start < end:
            raise InputError(f"In {formula!r}, a grouping term has more than one bar. {_EXAMPLE}")
        rest, end = rest + text[end:start] + (name := f"_group_{len(groups)}_"), depths.index(0, bar.end()) + 1
        left, right = text[start + 1 : bar.start()], text[bar.end() : end - 1]
        terms, factors = _terms(left, formula), [by for by in _terms(right, formula) if by]
        if not (left.strip() and terms and factors):
            raise InputError(f"{text[start:end]} needs effects before its bar and a grouping column after it.")
        groups[name] = [GroupTerm(terms, by, is_correlated=bar[0] == "|") for by in factors]
    return rest + text[end:], groups


def _sides(text: str) -> tuple[str, str]:
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, not {type(text).__name__}. {_EXAMPLE}")
    if len(text) > LONGEST_FORMULA:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}.")
    masked, depths = _masked(text)
    if max(depths, default=0) > DEEPEST_NESTING:
        raise InputError(f"The formula's brackets are nested more than the limit of {DEEPEST_NESTING} deep.")
    if depths and (depths[-1] or min(depths) < 0):
        raise InputError(f"The brackets in the formula {text!r} do not match.")
    tildes = [tilde.start() for tilde in re.finditer("~", masked) if depths[tilde.start()] == 0]
    if len(tildes) != 1 or not text[: tildes[0]].strip() or not text[tildes[0] + 1 :].strip():
        raise InputError(f"The formula {text!r} needs a response, one '~' and predictors. {_EXAMPLE}")
    return text[: tildes[0]].strip(), text[tildes[0] + 1 :]


def parse(text: str) -> Formula:
    left, right = _sides(text)
    response = Expression.column(left) if re.fullmatch(r"[^\W\d][\w.]*", left) else Expression.parse(left)
    if isinstance(response.tree, ast.BinOp) and isinstance(response.tree.op, ast.Add | ast.BitOr):
        raise InputError(
            f"A model has one response, not {left!r}. For a sum, write I({left}); for trials, use trials=."
        )
    counts = response.arguments_of("cbind")
    if counts is not None and len(counts) != 2:
        raise InputError("cbind() takes two columns: cbind(successes, failures).")
    rest, group_terms = _cut_groups(right, text)
    fixed, offsets, groups = [], [], []
    for term in _terms(rest, text):
        special = [each for each in term if each.text in group_terms or each.arguments_of("offset") is not None]
        if not special:
            fixed.append(term)
        elif len(term) > 1:
            raise InputError(f"In {text!r}, grouping terms and offsets can only be added with '+'.")
        else:
            groups += group_terms.pop(term[0].text, [])
            offsets += term[0].arguments_of("offset") or []
    if group_terms:
        raise InputError(f"In {text!r}, grouping terms can only be added with '+'.")
    return Formula(text, counts[0] if counts else response, counts[1] if counts else None, fixed, offsets, groups)
