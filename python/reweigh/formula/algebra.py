"""The right side of a formula: the algebra of terms (Wilkinson and Rogers 1973), with lme4's group terms.

Terms come out in formulaic's order. Its parser is not used: it knows no group terms, cannot be stopped when an
expansion explodes, and takes longer to import than most models take to fit.
"""

import re
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from reweigh.errors import InputError
from reweigh.formula.expression import Expression
from reweigh.formula.tokens import EXAMPLE, GROUP_OPENING, NAME_CHARACTER, tokens_of

# Crossing n variables gives 2^n terms, so a short formula can explode. A model may have no more coefficients than this.
MOST_TERMS = 2_000
# Multiplying terms can give the same ones again and again, so a formula with few terms may still take much work. This
# limits the variables that are handled in all multiplications together.
_MOST_WORK = 500_000

# A term, as the variables that it multiplies. The intercept is the empty product.
Product: TypeAlias = tuple[Expression, ...]

# A sum of terms while it is being read, when each variable is known by a number. A term's key is the set of its
# variables, so `a:b` and `b:a` are one term. Its value has them in the order in which that term was first written.
_Sum: TypeAlias = dict[frozenset[int], tuple[int, ...]]

_INTERCEPT: _Sum = {frozenset(): ()}

# A margin is the outer term of a nesting: the `f` of `x %in% f`. As in R, it is not a term of the model. But where
# adding it leaves the model the same, as for two categories, it gives the usual coefficients of a nested design. Only
# the data can tell, so margins are carried along in a sum, each marked by this number among its variables.
_MARGIN = -1
_MARGIN_MARK: _Sum = {frozenset([_MARGIN]): (_MARGIN,)}

# The token after the last.
_END = ""
_NUMBER = re.compile(r"[\d.]+")
_NAME = re.compile(f"{NAME_CHARACTER}+")
# A positive whole number of up to 9 digits.
_EXPONENT = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | by)`: effects that vary between the levels of one factor."""

    terms: list[Product]
    by: Product
    is_correlated: bool
    """False for `||`."""
    with_margins: list[Product]
    """`terms`, and the outer terms of each `%in%` among them."""


@dataclass(frozen=True)
class RightSide:
    """All that follows the tilde, sorted by kind."""

    fixed: list[Product]
    with_margins: list[Product]
    """The fixed terms, and the outer terms of each `%in%` among them."""
    offsets: list[Expression]
    groups: list[GroupTerm]


def read_terms(text: str) -> RightSide:
    """Expands the right side of a formula, whose brackets must match."""
    reader = _Reader(text)
    terms = reader.sum(has_intercept=True)
    reader.expect(_END)

    # Group terms and offsets were read as if they were variables. Take them out, which leaves the fixed terms.
    offsets: list[Expression] = []
    groups: list[GroupTerm] = []
    for number, variable in enumerate(reader.variables):
        if isinstance(variable, list):
            groups += variable
        else:
            arguments = variable.arguments_of("offset")
            if arguments is None:
                continue
            if len(arguments) != 1:
                raise reader.error("offset() takes one argument")
            offsets += arguments
        was_added_alone = terms.pop(frozenset([number]), None) is not None
        is_multiplied = any(number in key for key in terms)
        if is_multiplied or not was_added_alone:
            raise reader.error("grouping terms and offsets can only be added, with '+'")
    return RightSide(reader.products(terms), reader.products_with_margins(terms), offsets, groups)


def _require_few_terms(terms: _Sum) -> None:
    if len(terms) > MOST_TERMS:
        raise InputError(f"The formula expands to more than the limit of {MOST_TERMS:,} terms.")


def _add(total: _Sum, terms: _Sum) -> None:
    """Adds to `total` those of `terms` that it lacks."""
    for key, term in terms.items():
        total.setdefault(key, term)
    _require_few_terms(total)


def _subtract(total: _Sum, terms: _Sum) -> None:
    """Removes `terms` from `total`, whether they are terms or margins there."""
    for key in _without_margins(terms):
        total.pop(key, None)
        total.pop(key | {_MARGIN}, None)


def _without_margins(terms: _Sum) -> _Sum:
    return {key: term for key, term in terms.items() if _MARGIN not in key}


def _full_interaction(terms: _Sum) -> _Sum:
    """The one term that multiplies all the variables in `terms`: `a:b:c` for `a + b:c`."""
    variables = tuple(dict.fromkeys(chain(*_without_margins(terms).values())))
    return {frozenset(variables): variables}


class _Reader:
    """A recursive descent parser, with a method for each rank of operators.

    From the loosest to the tightest, those are `sum`, `crossing`, `nesting`, `interaction`, `power` and `atom`. Each
    reads as much as it can, and returns the terms that this expands to.
    """

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        # The tokens still to read, with the next one last.
        self.pending = [_END, *reversed(tokens_of(text))]
        # What each variable's number stands for. The brackets of a group term count as one variable, though they may
        # expand to several group terms, as `(1 | a/b)` does.
        self.variables: list[Expression | list[GroupTerm]] = []
        self.numbers_by_text: dict[str, int] = {}
        self.work = 0

    def error(self, problem: str) -> InputError:
        return InputError(f"Cannot read {self.text!r} in the formula: {problem}. {EXAMPLE}")

    def accept(self, *symbols: str) -> str | None:
        """Takes the next token, if it is one of `symbols`."""
        return self.pending.pop() if self.pending[-1] in symbols else None

    def expect(self, *symbols: str) -> str:
        """Takes the next token, which must be one of `symbols`."""
        token = self.pending.pop()
        if token not in symbols:
            raise self.error(f"{token!r} is out of place. Join terms with '+', and put odd names in `backticks`")
        return token

    def times(self, left: _Sum, right: _Sum) -> _Sum:
        """The interaction of each term on the left with each on the right."""
        left_size = 1 + sum(map(len, left))
        right_size = 1 + sum(map(len, right))
        self.work += len(right) * left_size + len(left) * right_size
        if self.work > _MOST_WORK:
            raise InputError(f"The formula multiplies too many terms. The limit is {MOST_TERMS:,} terms.")
        products: _Sum = {}
        for left_key, left_term in left.items():
            for right_key, right_term in right.items():
                products.setdefault(left_key | right_key, tuple(dict.fromkeys(left_term + right_term)))
        _require_few_terms(products)
        return products

    def sum(self, *, has_intercept: bool) -> _Sum:
        """Reads `a + b - c`. The whole right side, and the part before a bar, start out with an intercept."""
        total = dict(_INTERCEPT) if has_intercept else {}
        while True:
            is_added = True
            while sign := self.accept("+", "-"):
                if sign == "-":
                    is_added = not is_added
            if self.accept("0"):
                # `+ 0` means `- 1`.
                terms = _INTERCEPT
                is_added = not is_added
            else:
                terms = self.crossing()

            if is_added:
                _add(total, terms)
            elif frozenset() in terms and not has_intercept:
                raise self.error("the intercept can only be removed outside brackets, or before a bar")
            else:
                _subtract(total, terms)
            if self.pending[-1] not in ("+", "-"):
                return total

    def crossing(self) -> _Sum:
        """Reads `a * b`, which is `a + b + a:b`, and `a / b`, which is `a + a:b`."""
        left = self.nesting()
        while symbol := self.accept("*", "/"):
            right = self.nesting()
            total = dict(left)
            if symbol == "*":
                _add(total, right)
                _add(total, self.times(left, right))
            else:
                _add(total, self.times(_full_interaction(left), right))
            left = total
        return left

    def nesting(self) -> _Sum:
        """Reads `a %in% b`, which is `b:a` with the margin `b`."""
        inner = self.interaction()
        while self.accept("%in%"):
            outer = self.interaction()
            total = self.times(outer, _MARGIN_MARK)
            _add(total, self.times(_full_interaction(outer), inner))
            inner = total
        return inner

    def interaction(self) -> _Sum:
        """Reads `a:b`."""
        terms = self.power()
        while self.accept(":"):
            terms = self.times(terms, self.power())
        return terms

    def power(self) -> _Sum:
        """Reads `(a + b + c)**2`, which is those terms and all interactions of up to two of them."""
        base = self.atom()
        if not self.accept("**", "^"):
            return base
        exponent = self.pending.pop()
        if not _EXPONENT.fullmatch(exponent):
            raise self.error("a power of terms must be a positive whole number. For arithmetic, write I(...)")
        if len(_without_margins(base)) == 1:
            raise self.error("a power crosses terms, so it does nothing to one term. For a square, write I(x**2)")
        # Once all the terms of the base are crossed, a higher power adds nothing.
        degree = min(int(exponent), len(base))
        terms = base
        for _ in range(degree - 1):
            terms = self.times(terms, base)
        return terms

    def atom(self) -> _Sum:
        """Reads the intercept, a sum in brackets, a group term or a variable."""
        token = self.pending.pop()
        if token == "1":
            return _INTERCEPT
        if token == "(":
            terms = self.sum(has_intercept=False)
            self.expect(")")
            return terms
        number = self.group() if token == GROUP_OPENING else self.variable(token)
        return {frozenset([number]): (number,)}

    def variable(self, token: str) -> int:
        """The number of the variable that `token` writes. A variable that was seen before keeps its number."""
        expression = self.expression_in(token)
        number = self.numbers_by_text.get(expression.text)
        if number is None:
            number = len(self.variables)
            self.numbers_by_text[expression.text] = number
            self.variables.append(expression)
        elif type(self.expression_of(number).tree) is not type(expression.tree):
            # A column named `log(x)` has the same text as the logarithm of x, so their coefficients would clash.
            raise self.error(f"{expression.text} is both a column and an expression, so rename the column")
        return number

    def expression_in(self, token: str) -> Expression:
        if token == ".":
            raise self.error("'.' is not supported, so name each column")
        if _NUMBER.fullmatch(token) or token.startswith(("'", '"')):
            raise self.error(f"{token} is a constant. For arithmetic, write I(...), and put odd names in `backticks`")
        if _NAME.fullmatch(token):
            return Expression.column(token)
        # What is left to accept is a name in backticks, a call, and formulaic's `{x + 1}` for `I(x + 1)`.
        if len(token) > 1 and token[-1] in "`)}":
            return Expression.parse(token[1:-1] if token[0] == "{" else token)
        found = "the end" if token == _END else repr(token)
        raise self.error(f"a term is missing before {found}")

    def group(self) -> int:
        """Reads `x | g)`, after the opening bracket, and returns the number that stands for it."""
        before_bar = self.sum(has_intercept=True)
        effects = self.products(before_bar)
        bar = self.expect("|", "||")
        factors = self.products(self.sum(has_intercept=False))
        self.expect(")")
        # An empty product after the bar is a 1, which names no column.
        if not effects or not factors or () in factors:
            raise self.error("a grouping term needs effects before its bar and a grouping column after it")
        with_margins = self.products_with_margins(before_bar)
        is_correlated = bar == "|"
        self.variables.append([GroupTerm(effects, by, is_correlated, with_margins) for by in factors])
        return len(self.variables) - 1

    def products(self, terms: _Sum) -> list[Product]:
        """The terms with expressions in place of numbers, and without margins. Those of fewer variables come first."""
        by_degree = sorted(_without_margins(terms).values(), key=len)
        return [tuple(map(self.expression_of, term)) for term in by_degree]

    def products_with_margins(self, terms: _Sum) -> list[Product]:
        """Like `products`, but each margin counts as a term."""
        unmarked: _Sum = {}
        for key, term in terms.items():
            unmarked.setdefault(key - {_MARGIN}, tuple(number for number in term if number != _MARGIN))
        return self.products(unmarked)

    def expression_of(self, number: int) -> Expression:
        variable = self.variables[number]
        if isinstance(variable, list):
            raise self.error("grouping terms can only be added, with '+'")
        return variable
