"""Progress bars, for work that lasts over a second, on terminals and in notebooks only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_HIDDEN: ContextVar[bool] = ContextVar("hidden", default=False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def hidden() -> Iterator[None]:
    """Shows no bars inside, for work that is one part of something with its own bar."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


@contextmanager
def bar(description: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each amount of work done."""
    if _HIDDEN.get() or not _is_watched():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, unit=f" {unit}", delay=1, leave=False) as shown, hidden():
        yield shown.update
