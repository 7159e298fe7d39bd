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
    overlaps: dict[str, bool] = {}
    spanned: set[frozenset[str]] = set()
    for term in sorted(terms, key=lambda term: any(name in splines for name in term)):
        summing_to_one = [name for name in term if name in splines or name in categorical]
        for product in products(term, summing_to_one, spanned):
            overlaps = dict(product) | overlaps
    return {name for name in splines if overlaps.get(name)}
