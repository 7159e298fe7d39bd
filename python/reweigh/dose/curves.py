"""Fitted curves, small enough to keep by the hundred thousand: four bytes a draw."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Codes, Floats, Ints, Mask
from reweigh.dose import sampling
from reweigh.dose.assay import Assay
from reweigh.dose.draws import SURE, Draws, Settings
from reweigh.dose.links import LINKS
from reweigh.dose.prior import CurvePrior, Line

# A draw's position, steepness and root of mortality are each rounded to one of this many steps across its own range.
# That adds an error of about a thousandth of an sd to the first two, far below the Monte Carlo error.
_POSITION, _STEEPNESS, _MORTALITY = range(3)
_LAST_STEPS = np.array([[4095], [4095], [255]], dtype=np.uint32)
_SHIFTS = np.array([[0], [12], [24]], dtype=np.uint32)
# A curve affects some subjects at any dose, so an effect must reach this percent of those that would have lived.
_LEAST_EFFECT = 5
# A response is said to level off where the model with a ceiling has more than this weight.
LEVELS_OFF = 0.5
_NUMBERS = (
    *("centre", "spread", "lowest", "highest", "has_controls"),
    *("rising", "heterogeneity", "plateau", "row_sd", "block_sd", "ess"),
)
_RECORD = np.dtype([*((name, np.float64) for name in _NUMBERS), ("floors", np.float64, 3), ("steps", np.float64, 3)])


@dataclass(frozen=True)
class Curve:
    """One assay's curve, as a worker sends it back."""

    record: tuple[Any, ...]
    """The fields of `_RECORD`."""
    packed: Codes
    ceiling: NDArray[np.float32] | None
    """Few assays have draws with a ceiling, so only those keep this."""

    @classmethod
    def of(cls, assay: Assay, spread: float, draws: Draws, kept: Ints | slice) -> "Curve":
        values = np.array([draws.position[kept], draws.steepness[kept], np.sqrt(draws.mortality[kept])])
        floors = values.min(axis=1, keepdims=True)
        steps = (values.max(axis=1, keepdims=True) - floors) / _LAST_STEPS + 1e-300
        fields = ((values - floors) / steps + 0.5).astype(np.uint32) << _SHIFTS
        count = len(draws.row_sd)
        n_scattered = np.count_nonzero(draws.row_sd > 0)
        n_with_blocks = np.count_nonzero(draws.block_sd > 0)
        n_capped = np.count_nonzero(draws.ceiling < 1) if draws.has_ceiling else 0
        numbers = {
            "centre": assay.centre,
            "spread": spread,
            "lowest": assay.doses[0],
            "highest": assay.doses[-1],
            "has_controls": assay.has_controls,
            "rising": draws.rising,
            "heterogeneity": n_scattered / count,
            "plateau": n_capped / count,
            "row_sd": draws.row_sd.sum() / n_scattered if n_scattered else math.nan,
            "block_sd": draws.block_sd.sum() / n_with_blocks if n_with_blocks else math.nan,
            "ess": draws.ess,
        }
        record = (*(float(numbers[name]) for name in _NUMBERS), floors[:, 0].tolist(), steps[:, 0].tolist())
        packed = fields[_POSITION] | fields[_STEEPNESS] | fields[_MORTALITY]
        return cls(record, packed, draws.ceiling[kept].astype(np.float32) if n_capped else None)


def fit_curve(settings: Settings, job: tuple[Assay, int]) -> Curve | str:
    """The curve of an assay under a seed, or why it has none."""
    assay, seed = job
    if not assay.doses:
        return "it has only controls" if len(assay.dose) else "it has no subjects"
    # Far in a proposal's tails, numbers overflow. What matters of that is caught by the engine's checks.
    with np.errstate(all="ignore"):
        try:
            draws, kept = sampling.sample(assay, settings, seed)
        except ArithmeticError as error:
            return f"its posterior could not be sampled reliably ({error}). Check its counts, or add doses"
    return Curve.of(assay, assay.spread, draws, kept)


class Curves:
    """All assays' curves. An assay that failed has NaN in its record, and so in its draws."""

    def __init__(self, count: int, settings: Settings) -> None:
        self.link = settings.link
        self.failures: dict[int, str] = {}
        self.records: NDArray[np.void] = np.full(count, np.nan, dtype=_RECORD)
        self._packed = np.zeros((count, settings.n_draws), dtype=np.uint32)
        self._ceilings: dict[int, NDArray[np.float32]] = {}

    @property
    def shape(self) -> tuple[int, int]:
        """Assays x draws."""
        return len(self._packed), self._packed.shape[1]

    @property
    def levels_off(self) -> Mask:
        """Which assays more probably have a ceiling than not."""
        found: Mask = self.records["plateau"] > LEVELS_OFF
        return found

    def keep(self, index: int, curve: Curve | str) -> None:
        if isinstance(curve, str):
            self.failures[index] = curve
            return
        self.records[index] = curve.record
        self._packed[index] = curve.packed
        self._ceilings.pop(index, None)
        if curve.ceiling is not None:
            self._ceilings[index] = curve.ceiling

    def is_outside(self, doses: Floats) -> Mask:
        """Assays x doses: which lie beyond those tested, on the scale of the fit."""
        records = self.records[:, None]
        outside: Mask = (doses < records["lowest"]) | (doses > records["highest"])
        return outside

    def _unpacked(self, assays: Ints | slice, field: int) -> Floats:
        records = self.records[assays]
        counts = (self._packed[assays] >> _SHIFTS[field]) & _LAST_STEPS[field]
        values: Floats = records["floors"][:, field, None] + counts * records["steps"][:, field, None]
        return values

    def lines(self, assays: Ints | slice) -> Line:
        """Assays x draws of the predictor at the central dose, and of its slope on the scale of the fit."""
        line = CurvePrior(self.link).line(self._unpacked(assays, _POSITION), self._unpacked(assays, _STEEPNESS))
        return Line(line.intercept, line.slope / self.records["spread"][assays, None])

    def mortality(self, assays: Ints | slice) -> Floats:
        return np.square(self._unpacked(assays, _MORTALITY))

    def _capped(self, assays: Ints | slice) -> dict[int, NDArray[np.float32]]:
        """The ceilings of those among some assays that have any, by their positions among them."""
        indices = np.arange(*assays.indices(len(self.records))) if isinstance(assays, slice) else assays
        positions = np.flatnonzero(self.records["plateau"][assays] > 0).tolist()
        return {position: self._ceilings[indices[position] % len(self.records)] for position in positions}

    def ceiling(self, assays: Ints | slice) -> Floats:
        """Assays x draws."""
        ceiling = np.ones((len(self.records[assays]), self.shape[1]))
        for position, own in self._capped(assays).items():
            ceiling[position] = own
        return ceiling

    def predictor_at(self, assays: Ints | slice, percent: float) -> Floats:
        """Assays x draws of the predictor at which a curve affects this percent. It is infinite beyond a ceiling."""
        link = LINKS[self.link]
        needed = np.full((len(self.records[assays]), self.shape[1]), link.at_percent(percent))
        for position, ceiling in self._capped(assays).items():
            needed[position] = link.below_ceiling(percent, ceiling.astype(np.float64))
        return needed

    def beats_controls(self, assays: Ints | slice) -> Mask:
        """Which assays surely affect more subjects at their central dose than their controls lose."""
        probability = (self.lines(assays).intercept > self.predictor_at(assays, _LEAST_EFFECT)).mean(axis=1)
        beats: Mask = (probability >= SURE) & (self.records["has_controls"][assays] == 1)
        return beats
