"""The priors that users can state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import ClassVar

import numpy as np

from reweigh.errors import InputError

# The kernels square a prior's parameters.
_LARGEST = 1e150


@dataclass(frozen=True, repr=False)
class Prior:
    support: ClassVar[str] = "positive"
    """"real", "positive" or "correlation". A real prior on a positive parameter is cut off at zero."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = -_LARGEST if name == "mean" else 1 / _LARGEST
            number = value.item() if isinstance(value, np.generic) else value
            if isinstance(number, bool) or not isinstance(number, int | float) or not least <= number <= _LARGEST:
                kind = "finite" if name == "mean" else "positive, finite"
                raise InputError(f"{type(self).__name__}'s {name} must be a {kind} number, not {value!r}.")
            object.__setattr__(self, name, float(value))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{value:.4g}' for value in vars(self).values())})"

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        """The name and parameters of this density's shape in the Rust core."""
        return "flat", ()

    def log_normaliser(self) -> float:
        """What turns that shape into a density."""
        return 0.0

    def log_mass_above_zero(self) -> float:
        return 0.0

    def bulk(self) -> tuple[float, float] | None:
        """The centre and width of the density's shape, if it has them."""
        match self.kernel():
            case ("normal", (centre, width)) | ("student_t", (_, centre, width)):
                return centre, width
            case "gamma", (shape, rate):
                return shape / rate, math.sqrt(shape) / rate
        return None


@dataclass(frozen=True, repr=False)
class Flat(Prior):
    """Density 1 everywhere. It is improper, so the data alone must pin the parameter down."""

    support = "real"


@dataclass(frozen=True, repr=False)
class StudentT(Prior):
    df: float
    mean: float
    scale: float
    support = "real"

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "student_t", (self.df, self.mean, self.scale)

    def log_normaliser(self) -> float:
        if self.df > 1e6:  # The two gamma functions would cancel.
            return -0.25 / self.df - math.log(self.scale * math.sqrt(math.tau))
        gammas = math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2)
        return gammas - math.log(self.scale * math.sqrt(self.df * math.pi))

    def log_mass_above_zero(self) -> float:
        if self.mean == 0:  # The usual case needs no SciPy, which would be a third of a worker's memory.
            return math.log(0.5)
        from scipy.special import stdtr

        return math.log(max(stdtr(self.df, self.mean / self.scale), 1e-300))


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    mean: float
    sd: float
    support = "real"

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "normal", (self.mean, self.sd)

    def log_normaliser(self) -> float:
        return -math.log(self.sd * math.sqrt(math.tau))

    def log_mass_above_zero(self) -> float:
        from scipy.special import log_ndtr

        return float(log_ndtr(self.mean / self.sd))


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior):
    sd: float

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return Normal(0, self.sd).kernel()

    def log_normaliser(self) -> float:
        return Normal(0, self.sd).log_normaliser() + math.log(2)


@dataclass(frozen=True, repr=False)
class Gamma(Prior):
    shape: float
    rate: float

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "gamma", (self.shape, self.rate)

    def log_normaliser(self) -> float:
        return self.shape * math.log(self.rate) - math.lgamma(self.shape)


@dataclass(frozen=True, repr=False)
class Exponential(Prior):
    rate: float

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "gamma", (1.0, self.rate)

    def log_normaliser(self) -> float:
        return math.log(self.rate)


@dataclass(frozen=True, repr=False)
class PC(Prior):
    """The penalised complexity prior for an sd (Simpson et al. 2017): exponential, with P(sd > u) = alpha."""

    u: float
    alpha: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha >= 1:
            raise InputError(f"PC's alpha is the probability that the sd exceeds u: below 1, not {self.alpha}.")

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return Exponential(-math.log(self.alpha) / self.u).kernel()

    def log_normaliser(self) -> float:
        return math.log(-math.log(self.alpha) / self.u)


@dataclass(frozen=True, repr=False)
class InverseRootExponential(Prior):
    """1 / sqrt(x) is exponential. For a negative binomial's shape, this has mass near the Poisson limit."""

    rate: float

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "inverse_root_exponential", (self.rate,)

    def log_normaliser(self) -> float:
        return math.log(self.rate / 2)


@dataclass(frozen=True, repr=False)
class LogitBeta(Prior):
    """For the logit of a share that has a beta distribution."""

    a: float
    b: float
    support = "real"

    def kernel(self) -> tuple[str, tuple[float, ...]]:
        return "logit_beta", (self.a, self.b)

    def log_normaliser(self) -> float:
        return math.lgamma(self.a + self.b) - math.lgamma(self.a) - math.lgamma(self.b)


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """For a correlation matrix. 1 is uniform, and larger values favour weaker correlations."""

    eta: float
    support = "correlation"


def require_support(name: str, prior: object, support: str) -> None:
    allowed = {
        "real": "Flat, Normal or StudentT",
        "positive": "Exponential, PC, HalfNormal, Gamma, Normal, StudentT or Flat",
        "correlation": "LKJ",
    }
    if not isinstance(prior, Prior) or (prior.support != support and (prior.support, support) != ("real", "positive")):
        raise InputError(f"The prior for {name} must be {allowed[support]}, not {prior!r}.")


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Priors by class of parameter, and by name. Each applies to the parameter as named, without centring or scaling.

    Whatever is left out gets a weak default. A class that the model lacks is ignored.
    """

    intercept: Prior | None = field(default=None, metadata={"support": "real"})
    coefficients: Prior | None = field(default=None, metadata={"support": "real"})
    sd: Prior | None = field(default=None, metadata={"support": "positive"})
    correlation: Prior | None = field(default=None, metadata={"support": "correlation"})
    sigma: Prior | None = field(default=None, metadata={"support": "positive"})
    shape: Prior | None = field(default=None, metadata={"support": "positive"})
    named: Mapping[str, Prior] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.metadata and (prior := getattr(self, each.name)) is not None:
                require_support(each.name, prior, each.metadata["support"])
        if not isinstance(self.named, Mapping):
            raise InputError("named must map parameter names to priors, as in named={'x': Normal(0, 1)}.")
        object.__setattr__(self, "named", dict(self.named))

    def given(self, name: str, kind: str, support: str) -> Prior | None:
        """The prior stated for a parameter, by its name or else by its class."""
        if name in self.named:
            require_support(name, self.named[name], support)
        return self.named.get(name, getattr(self, kind, None))
