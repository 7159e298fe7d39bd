"""Parameter blocks. Each has names, a transform from unconstrained coordinates to named values, and a prior."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.families.base import Auxiliary
from reweigh.model.priors import LKJ, Prior

# An sd that may be near zero has a long left tail on the log scale. This power of the sd is about symmetric.
_SD_SKEW = 0.85


class Transform(Enum):
    """What a parameter's coordinate is."""

    LINEAR = auto()
    """A combination of its block's coefficients."""
    LOG = auto()
    ATANH = auto()
    """The inverse hyperbolic tangent of a partial correlation."""


class Parameter(NamedTuple):
    """One member of a block, with all that inference may ask about it."""

    name: str
    position: int
    """Where it lies in a point, and among the named values."""
    block: "Block"
    member: int
    """Where it lies in its block."""
    transform: Transform
    prior: Prior
    """A coefficient's is that of its row of `combinations`. Correlations share their matrix's."""
    start: float = 0.0
    """A first guess at its coordinate."""
    skew: float = 0.0
    """The Box-Cox power of its coordinate's exponential that is likely to be most nearly normal. 0 leaves it alone."""
    sd_power: float = 0.0
    """The power of it that acts like an sd, or 0 if none does."""


def _changed(names: list[str], priors: list[Prior], changes: Mapping[str, Prior]) -> list[Prior]:
    return [changes.get(name, prior) for name, prior in zip(names, priors, strict=True)]


class Parent(NamedTuple):
    """Another combination in the same block, x, that multiplies the width of a prior by sqrt(bend^2 + x^2)."""

    name: str
    bend: float


@dataclass(frozen=True)
class Coefficients:
    """One predictor's coefficients."""

    names: list[str]
    basis: Floats
    """It turns the coordinates into the coefficients."""
    combinations: Floats
    """Each row is a combination of the coordinates that has a prior of its own."""
    priors: list[Prior]
    """One for each of the `combinations`."""
    centre: Floats
    """A first guess at the coordinates."""
    aliased: list[int]
    """The coordinates that do not move the predictor, because their columns are combinations of others."""
    parents: Mapping[str, Parent] = field(default_factory=dict)
    """For the priors that are not independent of the others."""
    skew: float = 0.0
    """That of each `Parameter`, for coefficients that are the logits of small shares."""

    def members(self, first: int) -> Iterator[Parameter]:
        for at, (name, prior, start) in enumerate(zip(self.names, self.priors, self.centre.tolist(), strict=True)):
            yield Parameter(name, first + at, self, at, Transform.LINEAR, prior, start, self.skew)

    def with_priors(self, changes: Mapping[str, Prior]) -> "Coefficients":
        return replace(self, priors=_changed(self.names, self.priors, changes))


@dataclass(frozen=True)
class Covariance:
    """The sds and correlations of one run of a term's effects. The prior holds for the effects in `basis`."""

    term: int
    """The term's position in the data."""
    columns: slice
    """The run, among the term's columns."""
    sd_names: list[str]
    correlation_names: list[str]
    sd_priors: list[Prior]
    correlation_prior: LKJ
    basis: Floats
    """It turns the kernels' effects into the named ones."""
    start: list[float]
    """A first guess at the logarithms of the sds."""

    @property
    def names(self) -> list[str]:
        return self.sd_names + self.correlation_names

    @property
    def width(self) -> int:
        return len(self.sd_names)

    def members(self, first: int) -> Iterator[Parameter]:
        for at, (name, prior, start) in enumerate(zip(self.sd_names, self.sd_priors, self.start, strict=True)):
            yield Parameter(name, first + at, self, at, Transform.LOG, prior, start, _SD_SKEW, sd_power=1.0)
        for at, name in enumerate(self.correlation_names, self.width):
            yield Parameter(name, first + at, self, at, Transform.ATANH, self.correlation_prior)

    def with_priors(self, changes: Mapping[str, Prior]) -> "Covariance":
        return replace(self, sd_priors=_changed(self.sd_names, self.sd_priors, changes))

    def named_values(self, root: Floats) -> list[Floats]:
        """The sds and correlations, from a root of the kernels' effects' covariance, as width x width x points."""
        root = rotated(self.basis, root)
        sds = _sds(root)
        pairs = ((late, early) for late in range(self.width) for early in range(late))
        return [*sds, *((root[late] * root[early]).sum(0) / (sds[late] * sds[early]) for late, early in pairs)]

    def log_jacobian(self, root: Floats) -> Floats:
        """What turns a density of the kernels' sds and correlations into one of the named ones.

        For q effects, the covariance matrix has the Jacobian 2^q prod(sd)^q in its sds and correlations. A change of
        basis B multiplies its volume by det(B)^(q + 1).
        """
        through_sds = self.width * np.log(_sds(rotated(self.basis, root)) / _sds(root)).sum(axis=0)
        log_jacobian: Floats = through_sds - (self.width + 1) * np.linalg.slogdet(self.basis)[1]
        return log_jacobian


@dataclass(frozen=True)
class AuxiliaryBlock:
    """One of the family's own parameters."""

    name: str
    kind: Auxiliary
    prior: Prior
    start: float

    @property
    def names(self) -> list[str]:
        return [self.name]

    def members(self, first: int) -> Iterator[Parameter]:
        kind = self.kind
        yield Parameter(self.name, first, self, 0, Transform.LOG, self.prior, self.start, kind.skew, kind.sd_power)

    def with_priors(self, changes: Mapping[str, Prior]) -> "AuxiliaryBlock":
        return replace(self, prior=changes.get(self.name, self.prior))


Block = Coefficients | Covariance | AuxiliaryBlock


def rotated(basis: Floats, root: Floats) -> Floats:
    """The root of the named effects' covariance, from that of the kernels' effects."""
    return (basis @ root.reshape(len(basis), -1)).reshape(root.shape)


def _sds(root: Floats) -> Floats:
    sds: Floats = np.sqrt(np.einsum("abn,abn->an", root, root))
    return sds
