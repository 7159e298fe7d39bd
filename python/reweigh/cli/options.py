"""Options that several commands share. Like `commands`, this imports no numerical library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

# The seed is fixed by default, so that running a command again gives the same numbers.
DEFAULT_SEED = 1
# Python refuses to convert a very long run of digits to an integer, so such a text is taken for a column's name.
_TOO_MANY_DIGITS = 100

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _together(*options: Decorator) -> Decorator:
    """Combines several options into one decorator, keeping their order in --help."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _name_or_count(context: click.Context, parameter: click.Parameter, value: str | None) -> str | int | None:
    """Reads an option that is either a column's name or a whole number."""
    if value is not None and value.isdecimal() and len(value) < _TOO_MANY_DIGITS:
        return int(value)
    return value


def choice(flag: str, choices: str, description: str, *, required: bool = False, has_default: bool = True) -> Decorator:
    """An option that takes one of the words in `choices`. If it has a default, that is the first."""
    words = choices.split()
    kind = click.Choice(words, case_sensitive=False)
    if has_default and not required:
        return click.option(flag, type=kind, help=description, default=words[0])
    return click.option(flag, type=kind, help=description, required=required)


trials = click.option(
    "--trials",
    metavar="COLUMN",
    callback=_name_or_count,
    help="The number tested: a column, or one number for all rows. Without it, each row is one subject.",
)
level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="P",
    help="The probability of the intervals, such as 0.9.",
)
seed = click.option("--seed", type=int, default=DEFAULT_SEED, help="One file and one seed give one result.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Send the --by fits to this Dask scheduler.")
output = click.option("--output", "-o", type=OUTPUT, help="Write the table to a .csv, .tsv, .json or .xlsx file.")
report = click.option("--report", type=OUTPUT, help="Write a self-contained .html report.")
reading = _together(
    click.option("--sheet", metavar="NAME", help="A workbook's sheet. By default, the first that has the columns."),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, if not UTF-8, UTF-16 or cp1252."),
    choice("--decimal", "point comma", "The decimal mark, for numbers such as 1,250.", has_default=False),
    click.option(
        "--exact-labels", is_flag=True, help="Take labels such as 'Aa' and 'aa' to be different, and NA to be one."
    ),
)
