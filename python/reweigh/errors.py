"""What reweigh raises and warns."""

import difflib
import inspect
import os
import warnings
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from typing import Any


@dataclass(frozen=True)
class Place:
    """A row of the user's table, counted from 0, or one of its cells."""

    row: int
    column: str | None = None

    def __str__(self) -> str:
        return _NAMING.get()(self)


# The function that turns a place into text.
_NAMING: ContextVar[Callable[[Place], str]] = ContextVar("naming", default=lambda place: f"row {place.row}")


@contextmanager
def naming_places(name: Callable[[Place], str]) -> Iterator[None]:
    """Within the block, `name` gives the text of each place. A table from a file can so cite its lines or cells."""
    token = _NAMING.set(name)
    try:
        yield
    finally:
        _NAMING.reset(token)


class Message:
    """Text whose parts may be places.

    A place becomes text only when the message is shown. A worker process can therefore write a message without knowing
    how the process that shows it names places.
    """

    def __init__(self, *parts: object) -> None:
        self.parts = parts

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


class InputError(ValueError):
    """The data, formula or options cannot be used. The message names the cause and the remedy.

    Where one cell is at fault, `column` is its column and `row` its position, counted from 0.
    """

    def __init__(self, message: str | Message, *, column: str | None = None, row: int | None = None) -> None:
        super().__init__(str(message))
        self.message = message
        self.column = column
        self.row = row

    def __str__(self) -> str:
        return str(self.message)


class FitError(RuntimeError):
    """No route gave a posterior that passes its checks. `diagnostics` tells what was tried."""

    def __init__(self, message: str, diagnostics: Any = None) -> None:
        super().__init__(message)
        self.diagnostics = diagnostics


class DataWarning(UserWarning):
    """The fit went ahead, but the data is not quite what it seemed."""


# Where `warn` puts its messages, or None if it should show them.
_COLLECTED: ContextVar[list[str | Message] | None] = ContextVar("collected", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str | Message]]:
    """Gathers the messages of `warn` in place of showing them. Unlike `warnings.catch_warnings`, it is thread-safe."""
    messages: list[str | Message] = []
    token = _COLLECTED.set(messages)
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)


def warn(message: str | Message) -> None:
    """Warns at the line of the user's code that called reweigh."""
    if (collected := _COLLECTED.get()) is not None:
        collected.append(message)
        return
    # Walk up the stack to the first frame outside this package.
    package_folder = os.path.dirname(__file__) + os.sep
    frame = inspect.currentframe()
    stack_level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package_folder):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(str(message), DataWarning, stacklevel=stack_level)


def suggestion(name: object, known: Iterable[object], most: int = 12, *, taken: Container[object] = ()) -> str:
    """A sentence to follow a complaint about an unknown `name`.

    It offers those of `known` that are spelled most like it, apart from any that are `taken` for another use. If none
    is close, it lists the first `most` of them.
    """
    by_spelling = {str(each).casefold(): each for each in known}
    if not by_spelling:
        return "There are none."
    free = [spelling for spelling, each in by_spelling.items() if each not in taken]
    if near := difflib.get_close_matches(str(name).casefold(), free):
        offers = " or ".join(repr(by_spelling[spelling]) for spelling in near)
        return f"Did you mean {offers}?"
    listed = ", ".join(repr(each) for each in list(by_spelling.values())[:most])
    ending = ", ..." if len(by_spelling) > most else "."
    return f"There are: {listed}{ending}"


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{option}={value!r} is not known. Choose from {', '.join(map(repr, known))}.")


def whole_number(option: str, value: object, least: int, most: int) -> int:
    """`value` as a plain int. Refuses anything but an integer from `least` to `most`, and refuses True and False."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
