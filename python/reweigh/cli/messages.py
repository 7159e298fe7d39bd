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

_MOST_LISTED, _MOST_REMARKS = 6, 20
_OPTIONS = (
    "axes|block|by|control|control_dose|decimal|dose_scale|encoding|exact_labels|falling|groups|link|method|parallel|"
    "proposal|reference|replicate|sheet|trials"
)
# An argument as Python code writes it. Text in quotes is the user's own, so it is matched first and left alone.
_ARGUMENT = re.compile(rf"""(?<!\w)'[^']*'|\b({_OPTIONS})=(?:True|['"]([^'"]*)['"]((?:(?:,| or) '\w+')*))?""")


def in_command_words(message: str) -> str:
    """Turns the library's advice, such as dose_scale='linear', into --dose-scale linear."""

    def as_option(match: re.Match[str]) -> str:
        name, value, alternatives = match.groups("")
        values = (shlex.quote(value) if value else "") + alternatives.replace("'", "")
        return f"--{name.replace('_', '-')} {values}".rstrip() if name else match[0]

    return _ARGUMENT.sub(as_option, message)


def listed(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    separator = "; " if any("," in name for name in names[: _MOST_LISTED + 1]) else ", "
    shown = [*names[:_MOST_LISTED], f"{len(names) - _MOST_LISTED:,} more"] if len(names) > _MOST_LISTED + 1 else names
    return f"{separator.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percentage(share: float) -> str:
    return f"{100 * share:g}%"


def gathered(by: Sequence[str], remarks: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a group's name and a remark on it, lines such as "strain A and B: Test higher doses."."""
    names: dict[str, list[str]] = {}
    for name, remark in remarks:
        if remark:
            names.setdefault(remark, []).append(name)
    heading = f"{by[0]} " if len(by) == 1 else ""
    lines = [f"{heading}{listed(each)}: {remark}" if by else remark for remark, each in names.items()]
    if len(lines) > _MOST_REMARKS:
        lines[_MOST_REMARKS:] = [f"There are {len(lines) - _MOST_REMARKS:,} more remarks: see the --output table."]
    return lines


def say(message: str) -> None:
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
        """click would keep the last of two values without a word."""
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[0]} is given {count} times, but takes one value.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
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
