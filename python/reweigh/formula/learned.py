"""What a formula's expressions took from the fitted rows. It is plain numbers and text, so a file can hold it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Learned:
    """One record that all of a model's expressions share. It is filled in during the fit, and only read afterwards."""

    precisions: dict[str, str]
    """The columns that were fitted in less than double precision, each with its type, such as "float32"."""
    transforms: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The knots, bounds or moments of each call such as `scale(x)`, by its `key_of`."""
    compares_as_stored: bool = False
    """True only for a fit from a file of format version 1, whose comparisons took values exactly as they were stored.

    There, 0.1 differs from its float32 form, and one column's 1 from another's "1".
    """
