"""The records in which the Rust core takes a model. It reads them by their fields' names."""

from dataclasses import dataclass
from typing import NamedTuple

from reweigh.arrays import Codes, Floats

# The name of a prior's density in the core, and its parameters.
Shape = tuple[str, tuple[float, ...]]


class PredictorSpec(NamedTuple):
    offset: Floats
    columns: Floats
    """Coefficients x rows."""


class CovarianceSpec(NamedTuple):
    sds: list[Shape]
    concentration: float
    """The LKJ prior's eta."""


class TermSpec(NamedTuple):
    predictor: int
    levels: Codes
    n_levels: int
    nest: int
    """Terms that are nested in one another have the same number."""
    design: Floats
    has_steps: bool
    blocks: list[CovarianceSpec]


@dataclass(frozen=True)
class ParentSpec:
    index: int
    """Among all predictors' coefficients."""
    bend: float


class CoefficientSpec(NamedTuple):
    shape: Shape
    parent: ParentSpec | None


class AuxiliarySpec(NamedTuple):
    shape: Shape
    sd_power: float


class PriorSpec(NamedTuple):
    combinations: Floats
    coefficients: list[CoefficientSpec]
    auxiliary: list[AuxiliarySpec]
    log_normaliser: float


class CurveSpec(NamedTuple):
    """The coordinates of a dose-response curve. `src/quadrature/curve.rs` explains each field."""

    position_scale: float
    bend: float
    sd_scale: float
    has_tanks: bool
    place_origin: float = 0.0
    steepness_origin: float = 0.0
    information: float = 0.0
    squeeze: float = 1.0
