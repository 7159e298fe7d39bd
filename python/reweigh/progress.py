"""Progress bars, for work that lasts over a second, on terminals and in notebooks only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A bar appears only after this long, so that quick work prints nothing.
_SECONDS_BEFORE_SHOWN = 1

_HIDDEN: ContextVar[bool] = ContextVar("hidden", default=False)


def _is_watched() -> bool:
    """Whether a person would see a bar: in a notebook or on a terminal, but not in a log file."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def hidden() -> Iterator[None]:
    """Hides all bars within the block. It is for work that is one part of a task with a bar of its own."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


@contextmanager
def bar(description: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Shows a bar during the block, and hides any bars within it. Yields a function to call with each amount done."""
    if _HIDDEN.get() or not _is_watched():
        yield lambda _: None
        return
    from tqdm import tqdm

    with (
        tqdm(desc=description, total=total, unit=f" {unit}", delay=_SECONDS_BEFORE_SHOWN, leave=False) as shown,
        hidden(),
    ):
        yield shown.update
