"""Cutting a formula's text into names, calls, operators and brackets."""

import re
from itertools import accumulate
from typing import NamedTuple

from reweigh.errors import InputError

# Ends the messages about a formula that cannot be read.
EXAMPLE = "A formula looks like 'y ~ x + (1 | group)'."

QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
# As in R, a name may hold dots. It may also hold any character beyond ASCII, apart from spaces.
NAME_CHARACTER = r"(?:[\w.]|[^\x00-\x7f\s])"

# The token for a round bracket that opens a group term, such as `(1 | g)`.
GROUP_OPENING = "(|"

# An operator of several characters; a name, with the opening bracket if it is called; or any other single character.
_TOKEN = re.compile(rf"%in%|\*\*|\|\||{NAME_CHARACTER}+(?P<call>\s*\()?|\S")


class Nesting(NamedTuple):
    """The quotes and brackets of some text. Both fields line up with that text, character for character."""

    blanked: str
    """The text with underscores in place of whatever is quoted, so that nothing there is taken for an operator."""
    depths: list[int]
    """How many brackets are open after each character."""


def nesting_of(text: str) -> Nesting:
    blanked = QUOTED.sub(lambda match: "_" * len(match[0]), text)
    changes = ((character in "([{") - (character in ")]}") for character in blanked)
    return Nesting(blanked, list(accumulate(changes)))


def tokens_of(text: str) -> list[str]:
    """The tokens of a formula's right side, whose brackets must match.

    A whole call, such as `log(x + 1)`, is one token, and so is anything in braces.
    """
    blanked, depths = nesting_of(text)
    tokens: list[str] = []
    # For each depth, the position in `tokens` of the last round bracket that opened it.
    openings: dict[int, int] = {}
    end = 0
    while match := _TOKEN.search(blanked, end):
        end = match.end()
        depth = depths[end - 1]
        if match["call"] or match[0] == "{":
            closing = depths.index(depth - 1, end)
            end = closing + 1
        elif match[0] == "(":
            openings[depth] = len(tokens)
        elif match[0] in ("|", "||"):
            if depth not in openings:
                raise InputError(f"In {text.strip()!r}, the grouping term needs round brackets. {EXAMPLE}")
            tokens[openings[depth]] = GROUP_OPENING
        tokens.append(text[match.start() : end])
    return tokens
