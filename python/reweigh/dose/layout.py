"""What the user's columns are, and how to read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats

# A dose's logarithm keeps about 15 digits, so rounding to this many gives back the dose as it was written.
_DIGITS = 13


@dataclass(frozen=True)
class Layout:
    """The arguments of `dose_response` that describe the table."""

    dose: str
    response: str
    trials: str | int | None
    by: list[str]
    replicate: str | None
    block: str | None
    control: Any
    falling: bool
    is_log: bool
    sort: bool = True
    name: str = "LD"
    unit: str | None = None

    @property
    def dose_label(self) -> str:
        return f"{self.dose} ({self.unit})" if self.unit else self.dose

    def to_scale(self, doses: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(doses) if self.is_log else doses

    def to_doses(self, scaled: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(scaled) if self.is_log else scaled

    def to_doses_tested(self, scaled: Floats) -> Floats:
        """For a vector of values that may be doses tested. Those come back as given, without a logarithm's rounding."""
        if not self.is_log:
            return scaled
        return np.array([float(f"{dose:.{_DIGITS}g}") for dose in self.to_doses(scaled).tolist()])

    @property
    def least_dose(self) -> float:
        """The lower end of an interval that bounds nothing from below."""
        return 0 if self.is_log else -np.inf
