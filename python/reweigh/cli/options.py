"""Options that several commands share. Like `commands`, this imports no numerical library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

DEFAULT_SEED = 1
INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _name_or_count(context: click.Context, parameter: click.Parameter, value: str | None) -> str | int | None:
    return int(value) if value is not None and value.isdecimal() and len(value) < 100 else value


def choice(flag: str, choices: str, description: str, *, required: bool = False, default: bool = True) -> Decorator:
    """One of the words in `choices`. With `default`, the first applies unless another is given."""
    words = choices.split()
    extra: dict[str, Any] = {"default": words[0]} if default and not required else {"required": required}
    return click.option(flag, type=click.Choice(words, case_sensitive=False), help=description, **extra)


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
    choice("--decimal", "point comma", "The decimal mark, for numbers such as 1,250.", default=False),
    click.option(
        "--exact-labels", is_flag=True, help="Take labels such as 'Aa' and 'aa' to be different, and NA to be one."
    ),
)
