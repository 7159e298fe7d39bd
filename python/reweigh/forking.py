"""Keeping a forked child usable when another thread was fitting at the fork."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

# The packages that a fit may be the first to import, in whole or in part.
_LOADED_ON_USE = {"reweigh", "formulaic", "loky", "matplotlib", "narwhals", "numpy", "pandas", "scipy", "tqdm"}
_CAN_FORK = sys.platform != "win32"


def _finish_imports() -> None:
    """Python locks a module while a thread imports it. In a child, that lock would never be released."""
    seen: set[str] = set()
    while fresh := [name for name in list(sys.modules) if name not in seen]:
        seen.update(fresh)
        for name in fresh:
            if name.partition(".")[0] in _LOADED_ON_USE:
                # This waits for the thread that is importing it, if there is one.
                with suppress(ImportError):
                    import_module(name)


def in_child(reset: Callable[[], None]) -> None:
    """Calls `reset` in the child after each fork."""
    if _CAN_FORK:
        os.register_at_fork(after_in_child=reset)


if _CAN_FORK:
    os.register_at_fork(before=_finish_imports)
