"""Reading a formula."""

import ast
from dataclasses import dataclass
from functools import lru_cache

from reweigh.errors import InputError
from reweigh.formula.algebra import EXAMPLE, GroupTerm, Product, blank_quotes, read_terms
from reweigh.formula.expression import Expression

LONGEST_FORMULA = 20_000
DEEPEST_NESTING = 20


@dataclass(frozen=True)
class Formula:
    text: str
    read_as: str
    """The text that gave the terms. It differs from `text` only in a fit that was made under older rules."""
    response: Expression
    failures: Expression | None
    """The second argument of `cbind(successes, failures)`."""
    fixed: list[Product]
    with_margins: list[Product]
    """The fixed terms, and the outer terms of each `%in%` among them."""
    offsets: list[Expression]
    groups: list[GroupTerm]

    def predictor_columns(self, *, slopes: bool = True, groups: bool = True) -> list[str]:
        """The columns on the right. Those before the grouping terms' bars, or after them, can be left out."""
        terms = [term for group in self.groups for term in (group.terms * slopes + [group.by] * groups)]
        return columns_of(*self.fixed, self.offsets, *terms)

    @property
    def responses(self) -> list[Expression]:
        return [self.response] if self.failures is None else [self.response, self.failures]

    def columns(self, trials: object) -> list[str]:
        """All that a fit reads, which includes `trials` if that names a column."""
        return columns_of(self.responses) + ([trials] if isinstance(trials, str) else []) + self.predictor_columns()

    def trials_addends(self) -> list[Expression]:
        """What sums to the trials of `cbind`. In `cbind(y, n - y)` that is `n` alone, so new rows need no `y`."""
        if self.failures is None:
            return []
        match self.failures.tree:
            case ast.BinOp(total, ast.Sub(), successes) if ast.dump(successes) == ast.dump(self.response.tree):
                return [Expression(ast.unparse(total), total)]
        return [self.response, self.failures]


def columns_of(*terms: Product | list[Expression]) -> list[str]:
    expressions = dict.fromkeys(expression for term in terms for expression in term)
    return [column for expression in expressions for column in expression.columns()]


def sides_of(text: str) -> tuple[str, str]:
    """The text before the tilde, and after it."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, not {type(text).__name__}. {EXAMPLE}")
    if len(text) > LONGEST_FORMULA:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}.")
    blanked, depths = blank_quotes(text)
    if max(depths, default=0) > DEEPEST_NESTING:
        raise InputError(f"The formula's brackets are nested more than the limit of {DEEPEST_NESTING} deep.")
    if any(quote in blanked for quote in "`'\""):
        raise InputError(f"A quote in the formula {text!r} is not closed. Put odd column names in `backticks`.")
    if depths and (depths[-1] or min(depths) < 0):
        raise InputError(f"The brackets in the formula {text!r} do not match.")
    tildes = [at for at, character in enumerate(blanked) if character == "~" and depths[at] == 0]
    if len(tildes) != 1 or not text[: tildes[0]].strip() or not text[tildes[0] + 1 :].strip():
        raise InputError(f"The formula {text!r} needs a response, one '~' and predictors. {EXAMPLE}")
    return text[: tildes[0]].strip(), text[tildes[0] + 1 :]


def parse(text: str) -> Formula:
    return _parsed(text, *sides_of(text))


# `fit_each` and simulations fit one formula many times, and reading it is a twentieth of a small fit.
@lru_cache(maxsize=32)
def _parsed(text: str, left: str, right: str) -> Formula:
    response = Expression.parse(left)
    if isinstance(response.tree, ast.BinOp) and isinstance(response.tree.op, ast.Add | ast.BitOr):
        raise InputError(f"A model has one response, not {left!r}. For a sum, write I({left}); for trials, trials=.")
    counts = response.arguments_of("cbind")
    if counts is not None and len(counts) != 2:
        raise InputError("cbind() takes two columns: cbind(successes, failures).")
    successes, failures = counts or (response, None)
    terms = read_terms(right)
    return Formula(text, text, successes, failures, terms.fixed, terms.with_margins, terms.offsets, terms.groups)
