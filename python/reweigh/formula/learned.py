"""What a formula's expressions took from the fitted rows. It is plain numbers and text, so a file can hold it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Learned:
    precisions: dict[str, str]
    """The columns that were fitted in less than double precision, each with its type, such as "float32"."""
    transforms: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The knots, bounds or moments of each call such as `scale(x)`, by its `key_of`."""
    compares_as_stored: bool = False
    """Whether 0.1 differs from its float32 form, and a column's 1 from another's "1". No new fit sets it."""
