"""Which columns a term needs beside the others, so that none is a combination of the rest."""

from collections.abc import Collection, Container
from itertools import combinations
from typing import TypeAlias

from reweigh.errors import InputError

MOST_CROSSED = 8

# The variables that multiply to give some columns, each with whether it leaves out its reference level.
Product: TypeAlias = list[tuple[str, bool]]


def _joined(piece: dict[str, bool], earlier: list[dict[str, bool]]) -> dict[str, bool]:
    """Absorbs, and removes from `earlier`, each piece that lacks only one variable's contrasts."""
    for other in earlier:
        extra = piece.keys() - other.keys()
        if len(extra) == 1 and piece == other | dict.fromkeys(extra, True):
            earlier.remove(other)
            return _joined(piece | dict.fromkeys(extra, False), earlier)
    return piece


def products(term: list[str], categorical: list[str], spanned: set[frozenset[str]]) -> list[Product]:
    """The columns that a term adds to those already `spanned`, which it updates.

    Each categorical variable is its reference level plus its contrasts, so a term falls into one piece for each subset
    of them. Pieces that earlier terms lack are new. Two that differ by one variable's contrasts join, with that
    variable coded in full.
    """
    if len(categorical) > MOST_CROSSED:
        raise InputError(f"{':'.join(term)} crosses more than the limit of {MOST_CROSSED} categorical predictors.")
    pieces: list[dict[str, bool]] = []
    for subset in (subset for size in range(len(categorical) + 1) for subset in combinations(categorical, size)):
        piece = {name: name in subset for name in term if name in subset or name not in categorical}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            pieces.append(_joined(piece, pieces))
    return [list(piece.items()) for piece in pieces]


def overlapping_splines(terms: list[list[str]], splines: Collection[str], categorical: Container[str]) -> set[str]:
    """The splines whose sum other columns already give.

    A natural spline's columns sum to 1, as those of a categorical variable do, so it overlaps where such a variable
    would be reduced. Its first term decides, because its knots must be the same in all. Terms with splines go last:
    the others are coded without regard to them.
    """
    if not splines:
        return set()
    overlaps: dict[str, bool] = {}
    spanned: set[frozenset[str]] = set()
    for term in sorted(terms, key=lambda term: any(name in splines for name in term)):
        summing_to_one = [name for name in term if name in splines or name in categorical]
        for product in products(term, summing_to_one, spanned):
            overlaps = dict(product) | overlaps
    return {name for name in splines if overlaps.get(name)}


def _span(terms: list[list[str]], categorical: Container[str]) -> set[frozenset[str]]:
    """All the pieces that these terms fall into. Terms with the same pieces are the same model."""
    spanned: set[frozenset[str]] = set()
    for term in terms:
        products(term, [name for name in term if name in categorical], spanned)
    return spanned


def booleans_as_categories(
    terms: list[list[str]], booleans: set[str], splines: set[str], categorical: set[str]
) -> set[str]:
    """The booleans whose false rows would lack a column if they were coded as 0 and 1.

    In `b + x + b:x`, the false rows have the intercept and `x`, so a number gives the model that a category would, with
    plainer names. In `b + b:x` they have no slope.
    """
    found: set[str] = set()
    while booleans - found:
        # A new category can centre a spline, which then no longer gives the sum that another boolean relied on.
        uncentred = splines - overlapping_splines(terms, splines, categorical | found)
        spanned = _span(terms, categorical | found | uncentred)
        lacking = {name for piece in spanned for name in piece & booleans if piece - {name} not in spanned}
        if not lacking:
            break
        found |= lacking
    return found


def span_alike(first: list[list[str]], second: list[list[str]], categorical: set[str], booleans: set[str]) -> bool:
    """Whether two lists of terms are the same model."""

    def span(terms: list[list[str]]) -> set[frozenset[str]]:
        return _span(terms, categorical | booleans_as_categories(terms, booleans, set(), categorical))

    return first == second or span(first) == span(second)
