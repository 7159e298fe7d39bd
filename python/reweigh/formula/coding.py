"""Which columns a term needs beside the others, so that none is a combination of the rest.

A category with k levels is coded either in full, by k columns, or reduced, by k - 1 contrasts. Coded in full, it spans
the same as a constant together with its contrasts. So a term falls into pieces, one for each subset of its categories.
With categories f and h, and a number x, the term `x:f:h` has the pieces x, x:f, x:h and x:f:h, where f and h are
reduced. Different pieces do not overlap, so a term needs just the pieces that no earlier term has. This is the method
of patsy and formulaic.

Here a variable is known by its text, and a term is a list of variables.
"""

from collections.abc import Collection, Container
from itertools import combinations
from typing import TypeAlias

from reweigh.errors import InputError

# The most categories in one term. Each further one doubles the term's pieces.
MOST_CROSSED = 8

# The variables that multiply to give some columns, each with whether it is reduced. A number is never reduced.
CodedProduct: TypeAlias = list[tuple[str, bool]]
# The variables of one piece: all of its term's numbers, and some of its categories.
Piece: TypeAlias = frozenset[str]


def new_products(term: list[str], categories: list[str], spanned: set[Piece]) -> list[CodedProduct]:
    """The columns that `term` needs beyond the pieces already `spanned`. Its own pieces are added to `spanned`.

    `categories` lists those of the term's variables that are categories.
    """
    if len(categories) > MOST_CROSSED:
        raise InputError(f"{':'.join(term)} crosses more than the limit of {MOST_CROSSED} categorical predictors.")
    products: list[dict[str, bool]] = []
    for size in range(len(categories) + 1):
        for reduced in combinations(categories, size):
            product = {name: name in reduced for name in term if name in reduced or name not in categories}
            piece = frozenset(product)
            if piece not in spanned:
                spanned.add(piece)
                _add_merging(products, product)
    return [list(product.items()) for product in products]


def _add_merging(products: list[dict[str, bool]], new: dict[str, bool]) -> None:
    """Adds `new` to `products`, each of which says of its variables whether they are reduced.

    Two products that differ only by one reduced category merge into one, where that category is coded in full: x and
    x:f become a slope for each level of f. The result may merge again.
    """
    for earlier in products:
        extra = new.keys() - earlier.keys()
        if len(extra) != 1:
            continue
        category = extra.pop()
        if new == earlier | {category: True}:
            products.remove(earlier)
            _add_merging(products, new | {category: False})
            return
    products.append(new)


def _span(terms: list[list[str]], categorical: Container[str]) -> set[Piece]:
    """All the pieces that these terms fall into. Terms with the same pieces are the same model."""
    spanned: set[Piece] = set()
    for term in terms:
        new_products(term, [name for name in term if name in categorical], spanned)
    return spanned


def overlapping_splines(terms: list[list[str]], splines: Collection[str], categorical: Container[str]) -> set[str]:
    """Those of the natural `splines` that must be centred, because other columns already give the sum of theirs.

    A natural spline's columns sum to 1, as those of a category in full do. So it overlaps other columns just where a
    category in its place would be reduced.
    """
    if not splines:
        return set()
    is_reduced: dict[str, bool] = {}
    spanned: set[Piece] = set()
    # Terms with splines go last, because the others are coded without regard to them.
    for term in sorted(terms, key=lambda term: any(name in splines for name in term)):
        summing_to_one = [name for name in term if name in splines or name in categorical]
        for product in new_products(term, summing_to_one, spanned):
            for name, is_reduced_here in product:
                # A spline's knots must be the same in all its terms, so the first of them decides.
                is_reduced.setdefault(name, is_reduced_here)
    return {name for name in splines if is_reduced.get(name)}


def booleans_as_categories(
    terms: list[list[str]], booleans: set[str], splines: set[str], categorical: set[str]
) -> set[str]:
    """The booleans that must be coded as categories, because as 0 and 1 their false rows would lack a column.

    In `b + x + b:x`, the false rows have the intercept and `x`, so a number gives the model that a category would, with
    plainer names. In `b + b:x` they would have no slope.
    """
    found: set[str] = set()
    # A new category can centre a spline, which then no longer gives the sum that another boolean relied on. So repeat
    # until no more are found.
    while booleans - found:
        uncentred = splines - overlapping_splines(terms, splines, categorical | found)
        spanned = _span(terms, categorical | found | uncentred)
        # A piece is 0 where its boolean is false, so those rows need the same piece without the boolean.
        lacking = {name for piece in spanned for name in piece & booleans if piece - {name} not in spanned}
        if not lacking:
            break
        found |= lacking
    return found


def span_alike(first: list[list[str]], second: list[list[str]], categorical: set[str], booleans: set[str]) -> bool:
    """Whether two lists of terms are the same model."""

    def span(terms: list[list[str]]) -> set[Piece]:
        as_categories = booleans_as_categories(terms, booleans, splines=set(), categorical=categorical)
        return _span(terms, categorical | as_categories)

    return first == second or span(first) == span(second)
