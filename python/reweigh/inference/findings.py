"""What inference did and what it found wrong, as records that read as sentences.

A kind's value is the wording of its sentence, and the fields in that wording are the keys of a record's `data`.
Saved fits and users' programs know a kind or a route by its name, so a wording may change but a name may not.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, StrEnum, unique
from typing import Any, Self


@unique
class Route(StrEnum):
    """A way from a model, or from a density, to checked draws."""

    SHORT_NUTS = "a short run of NUTS"
    DIRECT = "the direct route"
    """For a model without terms, whose own density can be sampled."""
    QUADRATURE = "the quadrature route"
    WITHOUT_WALLS = "a proposal that ignores far rows"
    SCALES_ALONE = "sampling the scales alone"
    JOINT_NORMAL = "the joint normal approximation"
    NUTS = "NUTS"
    # A user's own density has one route for each method.
    IMPORTANCE = "the importance method"
    GRID = "the grid method"
    NORMAL = "the normal method"


_SEVERAL_PEAKS = "the posterior has {n_peaks} peaks, where {parameter} is near {places:.3g}"
_HEAVIER_PEAK = "the posterior has a heavier peak, where {parameter} is near {places:.3g}"


@unique
class ProblemKind(Enum):
    # Weighted draws.
    HIGH_PARETO_K = "Pareto k is {pareto_k:.2f}, so a few points carry the weight"
    LOW_ESS = "the ESS is below {goal:,.0f}"
    LOW_COEFFICIENT_ESS = "the coefficients' ESS is too low"
    # The normal approximation.
    NOT_NORMAL = "reweighting would move the answers by {n_errors:.1f} Monte Carlo errors"
    HEAVY_TAILS = "Pareto k is {pareto_k:.2f}, so the posterior has heavier tails than the normal"
    # Grids.
    MASS_CUT_OFF = "about {share:.1%} of the mass is cut off at the {side} edge of {axis}"
    COARSE_GRID = "the grid is too coarse along {axis}"
    ZERO_ON_GRID = "the density is zero on the whole grid"
    ZERO_IN_CELLS = "the density is zero on most of each cell"
    # Quadrature.
    QUADRATURE_ERROR = "more quadrature nodes change the log density by {error:.2g}"
    TOO_FEW_NODES = "even {n_nodes} quadrature nodes leave an error of {error:.2g}"
    COSTLY_NODES = "it would take {n_nodes:,} quadrature nodes, which costs more than NUTS"
    # Chains.
    DIVERGENCES = "{n_divergent:,} of {n_iterations:,} iterations diverged"
    HIGH_RHAT = "the chains disagree (R-hat {rhat:.3f})"
    LOW_CHAIN_ESS = "the ESS of a parameter, a tail or an effect is short of its goal of {goal:,.0f}"
    DRIFT = "the chains' second halves differ from their first"
    # Peaks.
    SEVERAL_PEAKS = _SEVERAL_PEAKS
    PEAK_NOT_SAMPLED = _SEVERAL_PEAKS + ", and one could not be sampled"
    PEAKS_NOT_WEIGHED = _SEVERAL_PEAKS + ", and their masses could not be weighed"
    HEAVIER_PEAK = _HEAVIER_PEAK
    PEAK_LEFT = _HEAVIER_PEAK + ", which the draws left"
    MISSED_SHOULDER = "the draws miss a part of the range of {parameter}"
    # The density itself.
    ZERO_AT_START = "the density is zero, or cannot be computed, at the starting point"
    ZERO_AT_PROPOSALS = "the density is zero at every point proposed"
    UNKNOWN_DENSITY = "the density could not be computed at {share:.1%} of the points"
    NO_PEAK = "the density has no peak, so it is probably improper"
    UNBOUNDED_DENSITY = "the joint density rises without bound as sigma falls"
    OVERFLOW = "some draws overflow"
    ERROR = "{message}"
    """Any other numerical failure, in the words of the exception."""
    NO_DRAWS = "{last_step}"
    """No route got as far as drawing."""
    UNKNOWN = "{sentence}"
    """It comes from a file that holds the sentence alone."""


@unique
class StepKind(Enum):
    # Priors.
    WIDENED_COEFFICIENTS = "Widened the coefficients' default prior, which would have overruled the data."
    WIDENED_SCALES = "Widened the default prior of a scale, which would have overruled the data."
    WIDENED_SLOPES = "Widened the default prior of the groups' slopes, which far values had narrowed."
    UNCHECKED_PRIORS = "Could not check the default priors against the data: {problems}."
    # Routes.
    NO_START = "Found no starting point: {problems}."
    NO_MODE = "Stopped: {problems}."
    LEFT_ROUTE = "Left {route}: {problems}."
    INTEGRATED = "Integrated out the effects of {term} with {n_nodes} quadrature nodes."
    ADDED_NODES = "At those draws, more nodes changed the density."
    INTEGRATED_EXACTLY = "Integrated out the coefficients and effects exactly."
    # Methods.
    PROPOSAL_PASSED = "Importance sampling from {proposal} passed with {n_points:,} points."
    LEFT_PROPOSAL = "Left {proposal}: Pareto k was {pareto_k:.2f}, and {efficiency:.0%} of its points were effective."
    DREW_NORMAL = "Drew {n_draws:,} times from the normal approximation, as asked, and checked it by reweighting."
    REWEIGHTED_NORMAL = "Reweighted {n_draws:,} draws from the normal approximation, as asked."
    GIVEN_GRID = "Evaluated the posterior on the given {shape} grid."
    OWN_GRID = "Found the posterior's ranges, and evaluated it on {n_cells:,} cells."
    TUNING_PASSED = (
        "NUTS with a target acceptance of {target_accept} passed with {n_iterations:,} iterations and "
        "{n_gradients:,} gradients."
    )
    LEFT_TUNING = "Left NUTS with a target acceptance of {target_accept}: {problems}."
    # Peaks.
    STARTED_AGAIN = "Started again, because {problems}."
    LEFT_CHAINS = "Left those chains, which had wandered off their peak."
    LEFT_DRAWS = "Left those draws, because {problems}."
    MIXED_PEAKS = "Mixed the peaks' draws: {shares:.1%}."
    STOPPED = "Stopped, because {problems}."
    UNKNOWN = "{sentence}"
    """It comes from a file that holds the sentence alone."""


class _Series(list[Any]):
    """A list that reads as "1 and 2 and 3", with a field's format applied to each member."""

    def __format__(self, spec: str) -> str:
        return " and ".join(format(member, spec) for member in self)


def _sentence(kind: ProblemKind | StepKind, data: Mapping[str, Any], **more: object) -> str:
    fields = {name: _Series(value) if isinstance(value, list) else value for name, value in data.items()}
    wording: str = kind.value
    return wording.format(**fields, **more)


class Problem(str):
    """A check that failed, or the reason why a route could not go on. Its text is a clause, without a full stop."""

    kind: ProblemKind
    data: dict[str, Any]
    """Its figures and names: numbers, text, and lists of them."""

    @classmethod
    def of(cls, kind: ProblemKind, **data: Any) -> Self:
        return cls.worded(_sentence(kind, data), kind, data)

    @classmethod
    def worded(cls, text: str, kind: ProblemKind, data: dict[str, Any]) -> Self:
        """With its text given, as a saved fit has it."""
        problem = cls(text)
        problem.kind = kind
        problem.data = data
        return problem

    @classmethod
    def of_error(cls, error: Exception) -> "Problem":
        """The problem that an exception was raised with, or else one that quotes the exception."""
        if error.args and isinstance(error.args[0], Problem):
            return error.args[0]
        return cls.of(ProblemKind.ERROR, message=str(error))


class Step(str):
    """Something that inference did. Its text is a whole sentence."""

    kind: StepKind
    data: dict[str, Any]
    """Its figures and names: numbers, text, and lists of them."""
    route: StrEnum | None
    """The route that was left, if this step left one."""
    problems: tuple[Problem, ...]
    """The problems that led to it."""

    @classmethod
    def of(cls, kind: StepKind, problems: Iterable[Problem] = (), route: StrEnum | None = None, **data: Any) -> Self:
        problems = tuple(problems)
        return cls.worded(_sentence(kind, data, route=route, problems="; ".join(problems)), kind, data, route, problems)

    @classmethod
    def worded(
        cls, text: str, kind: StepKind, data: dict[str, Any], route: StrEnum | None, problems: tuple[Problem, ...]
    ) -> Self:
        """With its text given, as a saved fit has it."""
        step = cls(text)
        step.kind = kind
        step.data = data
        step.route = route
        step.problems = problems
        return step
