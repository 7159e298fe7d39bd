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


_NAMING: ContextVar[Callable[[Place], str]] = ContextVar("naming", default=lambda place: f"row {place.row}")


@contextmanager
def naming_places(name: Callable[[Place], str]) -> Iterator[None]:
    """Sets how places read inside, as for a table that came from a file with its own lines and cells."""
    token = _NAMING.set(name)
    try:
        yield
    finally:
        _NAMING.reset(token)


class Message:
    """Text with places in it. They stay data until it is shown, which may be in another process."""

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
    package, frame, level = os.path.dirname(__file__) + os.sep, inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(str(message), DataWarning, stacklevel=level)


def suggestion(name: object, known: Iterable[object], most: int = 12, *, taken: Container[object] = ()) -> str:
    """A sentence that offers the nearest of `known`, or lists them. Those `taken` for another use are not offered."""
    names = {str(each).casefold(): each for each in known}
    free = [key for key, each in names.items() if each not in taken]
    if near := difflib.get_close_matches(str(name).casefold(), free):
        return f"Did you mean {' or '.join(repr(names[each]) for each in near)}?"
    listed = ", ".join(repr(each) for each in list(names.values())[:most])
    return f"There are: {listed}{', ...' if len(names) > most else '.'}" if names else "There are none."


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{option}={value!r} is not known. Choose from {', '.join(map(repr, known))}.")


def whole_number(option: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
