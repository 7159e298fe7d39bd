"""How errors and warnings reach a person who has typed a command."""

import io
import re
import shlex
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import click

from reweigh.errors import DataWarning, FitError, InputError

# A list in a sentence names this many items and counts the rest, so that the sentence can still be read.
_MOST_LISTED = 6
# More remarks than this would push the results off the screen.
_MOST_REMARKS = 20
# The library's arguments that its messages may advise, and that are also options.
_OPTIONS = (
    "axes|block|by|control|control_dose|decimal|dose_scale|encoding|exact_labels|falling|groups|link|method|parallel|"
    "proposal|reference|replicate|sheet|trials"
)
# Text in quotes is the user's own, so it is matched first and left alone.
_ARGUMENT = re.compile(
    rf"""
    (?<!\w)'[^']*'
    | \b(?P<name>{_OPTIONS})=                               # sheet=
      (?:True                                               # falling=True
        | ['"](?P<value>[^'"]*)['"]                         # groups='new'
          (?P<alternatives>(?:(?:,|[ ]or)[ ]'\w+')*)        # , 'typical' or 'average'
      )?
    """,
    re.VERBOSE,
)


def _as_option(argument: re.Match[str]) -> str:
    if not argument["name"]:
        return argument[0]
    option = argument["name"].replace("_", "-")
    value = shlex.quote(argument["value"]) if argument["value"] else ""
    alternatives = (argument["alternatives"] or "").replace("'", "")
    return f"--{option} {value}{alternatives}".rstrip()


def in_command_words(message: str) -> str:
    """Turns the library's advice, such as dose_scale='linear', into --dose-scale linear."""
    return _ARGUMENT.sub(_as_option, message)


def listed(names: Sequence[str]) -> str:
    """Joins names as in "a, b and c". Semicolons separate names that have commas of their own."""
    # "1 more" would be no shorter than the name that it stands for.
    longest_whole_list = _MOST_LISTED + 1
    separator = "; " if any("," in name for name in names[:longest_whole_list]) else ", "
    if len(names) > longest_whole_list:
        names = [*names[:_MOST_LISTED], f"{len(names) - _MOST_LISTED:,} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{separator.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    """Gives a count with its noun, as in "1 row" and "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percentage(share: float) -> str:
    return f"{100 * share:g}%"


def gathered(by: Sequence[str], remarks: Iterable[tuple[str, str]]) -> list[str]:
    """Gives each distinct remark once, with the groups that it is about: "strain A and B: Test higher doses."

    `remarks` holds pairs of a group's name and a remark, which may be empty. `by` names the columns that define groups.
    """
    groups_by_remark: dict[str, list[str]] = {}
    for group, remark in remarks:
        if remark:
            groups_by_remark.setdefault(remark, []).append(group)
    column = f"{by[0]} " if len(by) == 1 else ""
    lines = [f"{column}{listed(groups)}: {remark}" if by else remark for remark, groups in groups_by_remark.items()]
    if len(lines) > _MOST_REMARKS:
        lines[_MOST_REMARKS:] = [f"There are {len(lines) - _MOST_REMARKS:,} more remarks: see the --output table."]
    return lines


def say(message: str) -> None:
    """Prints on standard error, so that standard output holds only results."""
    click.echo(message, err=True)


def notes() -> list[str]:
    """The warnings about the data that this command has given so far."""
    given: list[str] = click.get_current_context().meta.setdefault("reweigh.notes", [])
    return given


def _show_warning(message: Warning | str, category: type[Warning], *_: object) -> None:
    text = in_command_words(str(message))
    say(f"Note: {text}")
    if issubclass(category, DataWarning):
        notes().append(text)


class Command(click.Command):
    """A command whose errors and warnings are plain lines on standard error."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses two values for an option that takes one. click would keep the last without a word."""
        _, _, parameters_given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(parameters_given).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[0]} is given {count} times, but takes one value.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A label that the terminal's encoding lacks must not stop the results from printing.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings(action="always", category=DataWarning):
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            try:
                return super().invoke(ctx)
            except (InputError, FitError) as error:
                raise click.ClickException(in_command_words(str(error))) from None
            except MemoryError:
                raise click.ClickException(
                    "There is not enough memory. Ask for fewer draws or shorter axes, or split the table."
                ) from None
            except BrokenPipeError:
                raise  # click ends quietly when the reader of the output has gone.
            except OSError as error:
                cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
                raise click.ClickException(cause) from None
