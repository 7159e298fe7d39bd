"""The right side of a formula: the algebra of terms (Wilkinson and Rogers 1973), with lme4's grouping terms.

Terms come out in formulaic's order. Its parser is not used: it knows no grouping terms, cannot be stopped when an
expansion explodes, and takes longer to import than most models take to fit.
"""

import re
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TypeAlias

from reweigh.errors import InputError
from reweigh.formula.expression import NAME_CHARACTER, QUOTED, Expression

MOST_TERMS = 2_000
# Products can repeat, so few terms may still take much work. This bounds the variables multiplied in all.
_MOST_WORK = 500_000
EXAMPLE = "A formula looks like 'y ~ x + (1 | group)'."

# A product of variables. The intercept is the empty product.
Product: TypeAlias = tuple[Expression, ...]
# Distinct products of numbered variables, each with the order in which it was first written.
_Sum: TypeAlias = dict[frozenset[int], tuple[int, ...]]

_ONE: _Sum = {frozenset(): ()}
# In place of a variable's number, this marks a margin: the `f` of `x %in% f`, which is not a term of the model. Where
# adding the margins changes nothing, as for two categorical variables, they give the coefficients of a nested design.
_MARGIN = -1
_TOKEN = re.compile(rf"%in%|\*\*|\|\||(?P<name>{NAME_CHARACTER}+)(?P<call>\s*\()?|\S")
_NUMBER = re.compile(r"[\d.]+")


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | by)`."""

    terms: list[Product]
    by: Product
    is_correlated: bool
    with_margins: list[Product]


@dataclass(frozen=True)
class RightSide:
    fixed: list[Product]
    with_margins: list[Product]
    """The fixed terms, and the outer terms of each `%in%` among them."""
    offsets: list[Expression]
    groups: list[GroupTerm]


def blank_quotes(text: str) -> tuple[str, list[int]]:
    """The text with whatever is quoted blanked out, and the depth of brackets after each character."""
    blanked = QUOTED.sub(lambda match: "_" * len(match[0]), text)
    return blanked, list(accumulate((character in "([{") - (character in ")]}") for character in blanked))


def tokens_of(text: str) -> list[str]:
    """A call is one token. The bracket that opens a grouping term becomes "(|"."""
    (blanked, depths), end = blank_quotes(text), 0
    tokens: list[str] = []
    opened = {}
    while match := _TOKEN.search(blanked, end):
        end = match.end()
        if match["call"] or match[0] == "{":
            end = depths.index(depths[end - 1] - 1, end) + 1
        elif match[0] == "(":
            opened[depths[end - 1]] = len(tokens)
        elif match[0][0] == "|":
            if depths[end - 1] not in opened:
                raise InputError(f"In {text.strip()!r}, the grouping term needs round brackets. {EXAMPLE}")
            tokens[opened[depths[end - 1]]] = "(|"
        tokens.append(text[match.start() : end])
    return tokens


def _union(total: _Sum, terms: _Sum) -> _Sum:
    """Adds to `total` in place."""
    for key, term in terms.items():
        total.setdefault(key, term)
    if len(total) > MOST_TERMS:
        raise InputError(f"The formula expands to more than the limit of {MOST_TERMS:,} terms.")
    return total


def _without_margins(terms: _Sum) -> _Sum:
    return {key: term for key, term in terms.items() if _MARGIN not in key}


def _whole(terms: _Sum) -> _Sum:
    """The one product of all the variables in these terms."""
    whole = tuple(dict.fromkeys(chain(*_without_margins(terms).values())))
    return {frozenset(whole): whole}


class _Reader:
    """Recursive descent. From loosest to tightest, the operators are + and -; * and /; %in%; the colon; ** and ^."""

    def __init__(self, text: str) -> None:
        self.text, self.work = text.strip(), 0
        self.pending = ["", *reversed(tokens_of(text))]
        self.variables: list[Expression | list[GroupTerm]] = []
        self.numbers: dict[str, int] = {}

    def error(self, problem: str) -> InputError:
        return InputError(f"Cannot read {self.text!r} in the formula: {problem}. {EXAMPLE}")

    def accept(self, *symbols: str) -> str:
        return self.pending.pop() if self.pending[-1] in symbols else ""

    def expect(self, *symbols: str) -> str:
        if (token := self.pending.pop()) not in symbols:
            raise self.error(f"{token!r} is out of place. Join terms with '+', and put odd names in `backticks`")
        return token

    def times(self, left: _Sum, right: _Sum) -> _Sum:
        self.work += len(right) * sum(map(len, left), 1) + len(left) * sum(map(len, right), 1)
        if self.work > _MOST_WORK:
            raise InputError(f"The formula multiplies too many terms. The limit is {MOST_TERMS:,} terms.")
        products: _Sum = {}
        for key, term in left.items():
            for other_key, other in right.items():
                products.setdefault(key | other_key, tuple(dict.fromkeys(term + other)))
        return _union({}, products)

    def sum(self, *, has_intercept: bool) -> _Sum:
        total = dict(_ONE) if has_intercept else {}
        while True:
            is_added = True
            while sign := self.accept("+", "-"):
                is_added ^= sign == "-"
            terms, is_added = (_ONE, not is_added) if self.accept("0") else (self.product(), is_added)
            if is_added:
                _union(total, terms)
            elif frozenset() in terms and not has_intercept:
                raise self.error("the intercept can only be removed outside brackets, or before a bar")
            else:
                for key in _without_margins(terms):
                    total.pop(key, None)
                    total.pop(key | {_MARGIN}, None)
            if self.pending[-1] not in ("+", "-"):
                return total

    def product(self) -> _Sum:
        left = self.nesting()
        while symbol := self.accept("*", "/"):
            right = self.nesting()
            if symbol == "*":
                left = _union(_union(dict(left), right), self.times(left, right))
            else:
                left = _union(dict(left), self.times(_whole(left), right))
        return left

    def nesting(self) -> _Sum:
        inner = self.interaction()
        while self.accept("%in%"):
            outer = self.interaction()
            margins = self.times(outer, {frozenset([_MARGIN]): (_MARGIN,)})
            inner = _union(margins, self.times(_whole(outer), inner))
        return inner

    def interaction(self) -> _Sum:
        terms = self.power()
        while self.accept(":"):
            terms = self.times(terms, self.power())
        return terms

    def power(self) -> _Sum:
        terms = base = self.atom()
        if self.accept("**", "^"):
            if not re.fullmatch(r"[1-9][0-9]{0,8}", exponent := self.pending.pop()):
                raise self.error("a power of terms must be a positive whole number. For arithmetic, write I(...)")
            if len(_without_margins(base)) == 1:
                raise self.error("a power crosses terms, so it does nothing to one term. For a square, write I(x**2)")
            for _ in range(1, min(int(exponent), len(base))):
                terms = self.times(terms, base)
        return terms

    def atom(self) -> _Sum:
        token = self.pending.pop()
        if token == "1":
            return _ONE
        if token == "(":
            terms = self.sum(has_intercept=False)
            self.expect(")")
            return terms
        number = self.group() if token == "(|" else self.variable(token)
        return {frozenset([number]): (number,)}

    def variable(self, token: str) -> int:
        if token == ".":
            raise self.error("'.' is not supported, so name each column")
        if _NUMBER.fullmatch(token) or token[:1] in ("'", '"'):
            raise self.error(f"{token} is a constant. For arithmetic, write I(...), and put odd names in `backticks`")
        if re.fullmatch(f"{NAME_CHARACTER}+", token):
            expression = Expression.column(token)
        elif len(token) > 1 and token[-1] in "`)}":
            expression = Expression.parse(token[1:-1] if token[0] == "{" else token)
        else:
            raise self.error(f"a term is missing before {repr(token) if token else 'the end'}")
        number = self.numbers.setdefault(expression.text, len(self.variables))
        if number == len(self.variables):
            self.variables.append(expression)
        elif isinstance(known := self.variables[number], Expression) and type(known.tree) is not type(expression.tree):
            raise self.error(f"{expression.text} is both a column and an expression, so rename the column")
        return number

    def group(self) -> int:
        left = self.sum(has_intercept=True)
        effects = self.expressions(left)
        bar = self.expect("|", "||")
        factors = self.expressions(self.sum(has_intercept=False))
        self.expect(")")
        if not (effects and factors and all(factors)):
            raise self.error("a grouping term needs effects before its bar and a grouping column after it")
        self.variables.append([GroupTerm(effects, by, bar == "|", self.with_margins(left)) for by in factors])
        return len(self.variables) - 1

    def expressions(self, terms: _Sum) -> list[Product]:
        """Lowest degree first."""
        return [tuple(map(self.expression, term)) for term in sorted(_without_margins(terms).values(), key=len)]

    def with_margins(self, terms: _Sum) -> list[Product]:
        unmarked: _Sum = {}
        for key, term in terms.items():
            unmarked.setdefault(key - {_MARGIN}, tuple(number for number in term if number != _MARGIN))
        return self.expressions(unmarked)

    def expression(self, number: int) -> Expression:
        if isinstance(variable := self.variables[number], list):
            raise self.error("grouping terms can only be added, with '+'")
        return variable


def read_terms(text: str) -> RightSide:
    """The brackets in `text` must match."""
    reader = _Reader(text)
    terms = reader.sum(has_intercept=True)
    reader.expect("")
    offsets: list[Expression] = []
    groups: list[GroupTerm] = []
    for number, variable in enumerate(reader.variables):
        if isinstance(variable, list):
            groups += variable
        elif (arguments := variable.arguments_of("offset")) is None:
            continue
        elif len(arguments) == 1:
            offsets += arguments
        else:
            raise reader.error("offset() takes one argument")
        if terms.pop(frozenset([number]), None) is None or any(number in key for key in terms):
            raise reader.error("grouping terms and offsets can only be added, with '+'")
    return RightSide(reader.expressions(terms), reader.with_margins(terms), offsets, groups)
