"""Fitted curves, small enough to keep by the hundred thousand: four bytes a draw."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh import seeds
from reweigh.arrays import Codes, Floats, Ints, Mask
from reweigh.dose import direct, general
from reweigh.dose.assay import Assay
from reweigh.dose.draws import SURE, Draws, Settings, is_undecided
from reweigh.dose.links import LINKS
from reweigh.dose.prior import CurvePrior

# A draw's position, steepness and root of mortality are each rounded to one of this many steps across its own range.
# That adds an error of about a thousandth of an sd to the first two, far below the Monte Carlo error.
_LAST_STEPS = np.array([[4095], [4095], [255]], dtype=np.uint32)
_SHIFTS = np.array([[0], [12], [24]], dtype=np.uint32)
# A curve affects some subjects at any dose, so an effect must reach this percent of those that would have lived.
_LEAST_EFFECT = 5
_NUMBERS = (
    *("centre", "spread", "lowest", "highest", "has_controls"),
    *("rising", "heterogeneity", "row_sd", "block_sd", "ess"),
)
_RECORD = np.dtype([*((name, np.float64) for name in _NUMBERS), ("floors", np.float64, 3), ("steps", np.float64, 3)])


@dataclass(frozen=True)
class Curve:
    """One assay's curve, as a worker sends it back."""

    record: tuple[Any, ...]
    """The fields of `_RECORD`."""
    packed: Codes

    @classmethod
    def of(cls, assay: Assay, spread: float, draws: Draws, kept: Ints | slice) -> "Curve":
        values = np.array([draws.position[kept], draws.steepness[kept], np.sqrt(draws.mortality[kept])])
        floors = values.min(axis=1, keepdims=True)
        steps = (values.max(axis=1, keepdims=True) - floors) / _LAST_STEPS + 1e-300
        fields = ((values - floors) / steps + 0.5).astype(np.uint32) << _SHIFTS
        count, n_scattered = len(draws.row_sd), np.count_nonzero(draws.row_sd)
        numbers = {
            "centre": assay.centre,
            "spread": spread,
            "lowest": assay.levels[0],
            "highest": assay.levels[-1],
            "has_controls": assay.has_controls,
            "rising": draws.rising,
            "heterogeneity": n_scattered / count,
            "row_sd": draws.row_sd.sum() / n_scattered if n_scattered else math.nan,
            "block_sd": draws.block_sd.sum() / count or math.nan,
            "ess": draws.ess,
        }
        record = (*(float(numbers[name]) for name in _NUMBERS), floors[:, 0].tolist(), steps[:, 0].tolist())
        return cls(record, fields[0] | fields[1] | fields[2])


def _sample(assay: Assay, settings: Settings, seed: int) -> Draws:
    # Where the doses affect no subject, or all, blocks cannot show and there is only a bound to find.
    is_direct = not assay.has_blocks or direct.uniform_side(assay)
    if is_direct and (draws := direct.sample(assay, settings, seed)):
        return draws
    try:
        return general.sample([assay], assay.spread, settings, seed)[0]
    except ArithmeticError:
        # Curves without a slope are the hardest to sample. That there is none can be seen without the blocks.
        draws = None if is_direct else direct.sample(assay, settings, seed)
        if draws and is_undecided(draws.rising):
            return draws
        raise


def _settled(draws: Draws, assay: Assay, settings: Settings, seed: int) -> Draws:
    """More draws, where Monte Carlo error alone could decide whether the dose has a clear effect."""
    # On this scale, a share of n draws has a standard error of 1 / (2 sqrt(n)), however near it is to 1.
    share, needed = (math.asin(math.sqrt(each)) for each in (max(draws.rising, 1 - draws.rising), SURE))
    if assay.has_blocks or abs(share - needed) > 2.5 / (2 * math.sqrt(settings.n_draws)):
        return draws
    return direct.sample(assay, replace(settings, n_draws=16 * settings.n_draws), seeds.key(seed, "settle")) or draws


def _thinned(draws: Draws, link: str, count: int) -> Ints:
    """Thinning in order of the LD50 keeps its quantiles as exact as those of all the draws."""
    intercepts, slopes = CurvePrior(link).coefficients(draws.position, draws.steepness)
    step, order = len(draws.position) // count, (intercepts / np.maximum(slopes, 0)).argsort()
    return np.sort(order[step // 2 :: step])


def fit_curve(settings: Settings, job: tuple[Assay, int]) -> Curve | str:
    """An assay's curve, or why it has none."""
    assay, seed = job
    if not assay.levels:
        return "it has only controls" if len(assay.dose) else "it has no subjects"
    # Far in a proposal's tails, numbers overflow. What matters of that is caught by the engine's checks.
    with np.errstate(all="ignore"):
        try:
            draws = _settled(_sample(assay, settings, seed), assay, settings, seed)
        except ArithmeticError as error:
            return f"its posterior could not be sampled reliably ({error}). Check its counts, or add doses"
        kept = _thinned(draws, settings.link, settings.n_draws)
    return Curve.of(assay, assay.spread, draws, kept)


class Curves:
    """All assays' curves. An assay that failed has NaN in its record, and so in its draws."""

    def __init__(self, count: int, settings: Settings) -> None:
        self.link, self.failures = settings.link, dict[int, str]()
        self.records: NDArray[np.void] = np.full(count, np.nan, dtype=_RECORD)
        self._packed = np.zeros((count, settings.n_draws), dtype=np.uint32)

    @property
    def shape(self) -> tuple[int, int]:
        """Assays x draws."""
        return len(self._packed), self._packed.shape[1]

    def keep(self, index: int, curve: Curve | str) -> None:
        if isinstance(curve, str):
            self.failures[index] = curve
        else:
            self.records[index], self._packed[index] = curve.record, curve.packed

    def is_outside(self, doses: Floats) -> Mask:
        """Assays x doses: which lie beyond those tested, on the scale of the fit."""
        records = self.records[:, None]
        outside: Mask = (doses < records["lowest"]) | (doses > records["highest"])
        return outside

    def _unpacked(self, assays: Ints | slice, field: int) -> Floats:
        records, counts = self.records[assays], (self._packed[assays] >> _SHIFTS[field]) & _LAST_STEPS[field]
        values: Floats = records["floors"][:, field, None] + counts * records["steps"][:, field, None]
        return values

    def lines(self, assays: Ints | slice) -> tuple[Floats, Floats]:
        """Assays x draws of the predictor at the central dose, and of its slope on the scale of the fit."""
        intercept, slope = CurvePrior(self.link).coefficients(self._unpacked(assays, 0), self._unpacked(assays, 1))
        return intercept, slope / self.records["spread"][assays, None]

    def beats_controls(self, assays: Ints | slice) -> Mask:
        """Which assays surely affect more subjects at their central dose than their controls lose."""
        least = LINKS[self.link].at_percent(_LEAST_EFFECT)
        probability = (self.lines(assays)[0] > least).mean(axis=1)
        beats: Mask = (probability >= SURE) & (self.records["has_controls"][assays] == 1)
        return beats

    def mortality(self, assays: Ints | slice) -> Floats:
        return np.square(self._unpacked(assays, 2))
