"""Reading a formula's text into its response, fixed terms, offsets and group terms. No data is needed."""

import ast
from dataclasses import dataclass
from functools import lru_cache

from reweigh.errors import InputError
from reweigh.formula.algebra import GroupTerm, Product, read_terms
from reweigh.formula.expression import Expression
from reweigh.formula.tokens import EXAMPLE, nesting_of

# This bounds the time that reading can take, and leaves ten characters for each term of the largest model allowed.
LONGEST_FORMULA = 20_000
# The reader recurses several times for each bracket, and must stay well within Python's limit on recursion.
DEEPEST_NESTING = 20
# `fit_each` and simulations fit one formula many times, and reading it is a twentieth of a small fit. So the latest
# few are kept, which costs only their memory.
_N_CACHED_FORMULAS = 32


@dataclass(frozen=True)
class Formula:
    """A formula that has been read. Fits share it, so its lists must never be changed."""

    text: str
    read_as: str
    """The text that gave the terms. It differs from `text` only in a fit saved under older rules for `%in%`."""
    response: Expression
    """The left side, or the first argument of `cbind(successes, failures)`."""
    failures: Expression | None
    """The second argument of `cbind(successes, failures)`."""
    fixed: list[Product]
    with_margins: list[Product]
    """The fixed terms, and the outer terms of each `%in%` among them."""
    offsets: list[Expression]
    groups: list[GroupTerm]

    def predictor_columns(self, *, slopes: bool = True, groups: bool = True) -> list[str]:
        """The columns that the right side uses.

        Without `slopes`, what stands before the bars of group terms is left out. Without `groups`, what stands after
        them is.
        """
        parts: list[Product] = []
        for group in self.groups:
            if slopes:
                parts += group.terms
            if groups:
                parts.append(group.by)
        return columns_of(*self.fixed, self.offsets, *parts)

    @property
    def responses(self) -> list[Expression]:
        return [self.response] if self.failures is None else [self.response, self.failures]

    def columns(self, trials: object) -> list[str]:
        """All the columns that a fit reads, which include `trials` if that names one."""
        trials_column = [trials] if isinstance(trials, str) else []
        return columns_of(self.responses) + trials_column + self.predictor_columns()

    def trials_addends(self) -> list[Expression]:
        """The expressions whose sum is the number of trials under `cbind`, or none without it.

        For `cbind(y, n - y)` that is `n` alone, so new rows need no `y`.
        """
        if self.failures is None:
            return []
        match self.failures.tree:
            case ast.BinOp(total, ast.Sub(), successes) if ast.dump(successes) == ast.dump(self.response.tree):
                return [Expression(ast.unparse(total), total)]
        return [self.response, self.failures]


def columns_of(*terms: Product | list[Expression]) -> list[str]:
    """The columns that these terms use, in order. A column that several expressions use is repeated."""
    expressions = dict.fromkeys(expression for term in terms for expression in term)
    return [column for expression in expressions for column in expression.columns()]


def sides_of(text: str) -> tuple[str, str]:
    """The text before the tilde, and the text after it. Checks the formula's size, quotes and brackets."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, not {type(text).__name__}. {EXAMPLE}")
    if len(text) > LONGEST_FORMULA:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}.")
    blanked, depths = nesting_of(text)
    if max(depths, default=0) > DEEPEST_NESTING:
        raise InputError(f"The formula's brackets are nested more than the limit of {DEEPEST_NESTING} deep.")
    if any(quote in blanked for quote in "`'\""):
        raise InputError(f"A quote in the formula {text!r} is not closed. Put odd column names in `backticks`.")
    if depths and (depths[-1] != 0 or min(depths) < 0):
        raise InputError(f"The brackets in the formula {text!r} do not match.")
    tildes = [at for at, character in enumerate(blanked) if character == "~" and depths[at] == 0]
    if len(tildes) == 1:
        left = text[: tildes[0]].strip()
        right = text[tildes[0] + 1 :]
        if left and right.strip():
            return left, right
    raise InputError(f"The formula {text!r} needs a response, one '~' and predictors. {EXAMPLE}")


def parse(text: str) -> Formula:
    # The checks come before the cache, which would raise TypeError for a list given in place of text.
    left, right = sides_of(text)
    return _parsed(text, left, right)


@lru_cache(maxsize=_N_CACHED_FORMULAS)
def _parsed(text: str, left: str, right: str) -> Formula:
    response = Expression.parse(left)
    # Elsewhere `y + z` means two responses, and `y | trials(n)` gives trials. Here both would be quietly computed.
    if isinstance(response.tree, ast.BinOp) and isinstance(response.tree.op, ast.Add | ast.BitOr):
        raise InputError(f"A model has one response, not {left!r}. For a sum, write I({left}); for trials, trials=.")
    failures = None
    counts = response.arguments_of("cbind")
    if counts is not None:
        if len(counts) != 2:
            raise InputError("cbind() takes two columns: cbind(successes, failures).")
        response, failures = counts
    terms = read_terms(right)
    return Formula(
        text=text,
        read_as=text,
        response=response,
        failures=failures,
        fixed=terms.fixed,
        with_margins=terms.with_margins,
        offsets=terms.offsets,
        groups=terms.groups,
    )
