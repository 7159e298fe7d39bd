"""A cached property that is safe across a fork."""

import functools
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """The standard cached property, without the lock that Python 3.11 shares between all instances of a class.

        That lock makes fits on different threads wait for each other. If one holds it at a fork, the child hangs.
        """

        def __init__(self, function):
            super().__init__(function)
            self.lock = nullcontext()
