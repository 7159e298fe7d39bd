"""Response distributions: all that Python needs to know of each. Their likelihoods are in the Rust core."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.errors import require_choice
from reweigh.model.priors import Beta, Exponential, InverseRootExponential, Prior

# Told which rows are valid, and what to say of one that is not.
Check = Callable[[Mask, str], None]
LARGEST_COUNT = 1e12
_IF_PERCENT = "If it is a percentage, work out the count first: 100 is not the number tested."


@dataclass(frozen=True)
class Auxiliary:
    """A parameter of the family beside the mean. Its two functions take the family's unit."""

    name: str
    default_prior: Callable[[float], Prior]
    start: Callable[[float], float]
    """A first guess at its unconstrained coordinate."""
    skew: float = 0.0
    """The Box-Cox power that makes its posterior about symmetric, where the data say little."""
    support: str = "positive"
    needs_proper_prior: bool = False


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, 300))


def _logistic(eta: Floats) -> Floats:
    odds = np.negative(eta, out=np.empty_like(eta))
    with np.errstate(over="ignore"):
        np.exp(odds, out=odds)
    return np.divide(1, np.add(odds, 1, out=odds), out=odds)


def _probit(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(eta)


INVERSE_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda eta: eta,
    "log": _exp,
    "logit": _logistic,
    "probit": _probit,
    "cloglog": lambda eta: -np.expm1(-_exp(eta)),
}


@dataclass(frozen=True)
class Family(ABC):
    """Methods that take `auxiliary` take parameters x draws, beside other arrays of rows x draws."""

    link: str
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    """The usual one first."""
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = ()
    has_trials: ClassVar[bool] = False
    is_count: ClassVar[bool] = True
    is_normal: ClassVar[bool] = False
    """Whether the response is the linear predictor plus normal noise."""

    @property
    def kernel(self) -> str:
        return f"{self.name}/{self.link}"

    def mean(self, eta: Floats, auxiliary: Floats) -> Floats:
        """The mean response, per trial."""
        return INVERSE_LINKS[self.link](eta)

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        """The mean response when normal noise is added to `eta`, by the trapezoid rule."""
        spacing = max(0.5 / max(float(sd.max()), 1), 0.01)
        nodes = np.arange(-7, 7, spacing)
        weights = np.exp(-0.5 * nodes**2)
        total = np.zeros_like(eta)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self.mean(node * sd + eta, auxiliary)
        return total

    def density_error(self, auxiliary: Floats) -> float | None:
        """How far the density's sum over all whole numbers may be from 1. None if the family gives probabilities."""
        return None

    @abstractmethod
    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        """Refuses impossible responses."""

    @abstractmethod
    def centre_and_unit(
        self, response: Floats, offset: Floats, weights: Floats, has_constant: bool
    ) -> tuple[float, float]:
        """Where the default priors centre the linear predictor less its offset, and a sizeable change in it."""

    @abstractmethod
    def escape(self, response: Floats, trials: Floats) -> Floats:
        """The direction, 1 or -1, in which a row's predictor can run off without loss of likelihood; or 0."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats: ...


def check_counts(counts: Floats, require: Check) -> None:
    require(counts >= 0, "but counts cannot be negative. If that value marks missing data, drop those rows.")
    require(counts == np.rint(counts), "but counts are whole numbers. Give counts, not rates or proportions.")
    require(counts <= LARGEST_COUNT, f"which is above the limit of {LARGEST_COUNT:g} for a count.")


class Binomial(Family):
    name, links, has_trials = "binomial", ("logit", "probit", "cloglog"), True

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        check_counts(response, require)
        if trials is None:
            remedy = "Name the numbers tested with trials=, or write cbind(successes, failures)."
            require(response <= 1, f"but without trials a binomial response is 0 or 1. {remedy} {_IF_PERCENT}")
        else:
            require(response <= trials, f"which is more successes than there are trials. {_IF_PERCENT}")

    def centre_and_unit(
        self, response: Floats, offset: Floats, weights: Floats, has_constant: bool
    ) -> tuple[float, float]:
        return -float(offset @ weights), 2.0 if self.link == "logit" else 1.25

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.where(response == trials, 1.0, 0.0) - np.where(response == 0, 1.0, 0.0)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        if (trials == 1).all():
            # Ten times as fast.
            return (rng.random(mean.shape) < mean).astype(np.float64)
        return rng.binomial(trials.astype(np.int64), mean).astype(np.float64)


class BinomialWithMortality(Binomial):
    """p = c + (1 - c) F(eta), where c is the natural mortality."""

    name = "binomial_with_mortality"
    auxiliary = (Auxiliary("mortality", lambda _: Beta(1, 1), lambda _: -2.0, 1 / 3, "probability"),)

    def mean(self, eta: Floats, auxiliary: Floats) -> Floats:
        mean: Floats = auxiliary[0] + (1 - auxiliary[0]) * super().mean(eta, auxiliary)
        return mean


class Poisson(Family):
    name, links = "poisson", ("log",)

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        return self.mean(eta + 0.5 * sd**2, auxiliary)

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        check_counts(response, require)

    def centre_and_unit(
        self, response: Floats, offset: Floats, weights: Floats, has_constant: bool
    ) -> tuple[float, float]:
        log_exposure = offset.max() + math.log(np.exp(offset - offset.max()).sum())
        return math.log(response.sum() + 0.5) - log_exposure, 1.0

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.where(response == 0, -1.0, 0.0)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        # NumPy refuses larger means, and there the noise is below a part in 10^9.
        return np.where(mean < 1e18, rng.poisson(np.minimum(mean, 1e18)), mean)


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    auxiliary = (
        Auxiliary("shape", lambda _: InverseRootExponential(1), lambda _: 0.5, -1 / 6, needs_proper_prior=True),
    )

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        return super().simulate(rng, rng.gamma(auxiliary[0], mean / auxiliary[0]), trials, auxiliary)


class Gaussian(Family):
    name, links, is_count, is_normal = "gaussian", ("identity",), False, True
    auxiliary = (Auxiliary("sigma", lambda unit: Exponential(1 / unit), lambda unit: math.log(0.6 * unit)),)

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        """Any finite number will do."""

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        return eta

    def density_error(self, auxiliary: Floats) -> float | None:
        # The leading term of Poisson's summation formula, averaged over the draws of sigma.
        return float(2 * np.exp(-2 * (math.pi * auxiliary[0]) ** 2).mean())

    def centre_and_unit(
        self, response: Floats, offset: Floats, weights: Floats, has_constant: bool
    ) -> tuple[float, float]:
        centre = float((response - offset).mean()) if has_constant else 0.0
        return centre, math.sqrt(np.square(response - offset - centre).mean()) or abs(centre) or 1.0

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.zeros_like(response)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        outcomes: Floats = mean + auxiliary[0] * rng.standard_normal(mean.shape)
        return outcomes


FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Binomial, Poisson, NegativeBinomial, Gaussian)}


def family_named(name: str, link: str | None) -> Family:
    require_choice("family", name, FAMILIES)
    family = FAMILIES[name]
    if link is not None:
        require_choice(f"For the {name} family, link", link, family.links)
    return family(link or family.links[0])
