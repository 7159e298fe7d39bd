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
    """Waits until no other thread is importing a module that a fit needs.

    Python locks a module while a thread imports it. That thread does not exist in a forked child, so there the lock
    would never be released.
    """
    seen: set[str] = set()
    # An import that is under way may start others, so look again until no new module has appeared.
    while unseen := [name for name in list(sys.modules) if name not in seen]:
        seen.update(unseen)
        for name in unseen:
            package = name.partition(".")[0]
            if package in _LOADED_ON_USE:
                # This waits for the thread that is importing the module, if there is one.
                with suppress(ImportError):
                    import_module(name)


def in_child(reset: Callable[[], None]) -> None:
    """Calls `reset` in the child after each fork."""
    if _CAN_FORK:
        os.register_at_fork(after_in_child=reset)


if _CAN_FORK:
    os.register_at_fork(before=_finish_imports)
