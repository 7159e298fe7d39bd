"""Trying routes in turn, with a record of why each was left."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from reweigh.errors import FitError
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.posterior import Diagnostics, Posterior

# What the core, NumPy and our own routes raise when the numbers fail, as opposed to the program.
NUMERICAL_ERRORS = (ArithmeticError, np.linalg.LinAlgError)


class Candidate(NamedTuple):
    route: StrEnum
    """A `Route`, or a member of a caller's own enum whose values read well after "Left"."""
    run: Callable[[], Posterior]


def failure(steps: list[Step], last: Diagnostics | None, remedy: str) -> FitError:
    """The error for a fit that gives up. `last` belongs to the last draws that it got, if it got any."""
    if last is None:
        last = Diagnostics("none", 0.0, (Problem.of(ProblemKind.NO_DRAWS, last_step=str(steps[-1])),))
    message = f"No method gave a posterior that can be trusted. {steps[-1]} {remedy}"
    return FitError(message, replace(last, steps=tuple(steps)))


def in_turn(
    candidates: Iterable[Candidate],
    steps: list[Step],
    remedy: Callable[[], str],
    *,
    must_pass: bool = True,
    errors: tuple[type[Exception], ...] = NUMERICAL_ERRORS,
) -> Iterator[Posterior]:
    """Yields each route's draws until the caller stops asking, and raises `FitError` after the last route.

    A route is recorded as left if it raises one of `errors`, if its draws overflow, or, with `must_pass`, if they fail
    their checks. Draws that failed are still yielded, because they can show the caller where to look next.
    `remedy` gives the advice that ends the error's message.
    """
    last = None
    for route, run in candidates:
        try:
            posterior = run()
        except errors as error:
            steps.append(Step.of(StepKind.LEFT_ROUTE, [Problem.of_error(error)], route))
            continue
        last = posterior.diagnostics
        is_finite = np.isfinite(posterior.parameters).all()
        if must_pass and not last.ok:
            steps.append(Step.of(StepKind.LEFT_ROUTE, last.problems, route))
        elif not is_finite:
            overflow = Problem.of(ProblemKind.OVERFLOW)
            steps.append(Step.of(StepKind.LEFT_ROUTE, [overflow], route))
            last = posterior.with_problem(overflow).diagnostics
        if is_finite:
            yield posterior
    raise failure(steps, last, remedy())


def first_accepted(
    candidates: Iterable[Candidate],
    steps: list[Step],
    remedy: Callable[[], str],
    *,
    must_pass: bool = True,
    errors: tuple[type[Exception], ...] = NUMERICAL_ERRORS,
) -> Posterior:
    """The draws of the first route that `in_turn` does not leave."""
    tried = in_turn(candidates, steps, remedy, must_pass=must_pass, errors=errors)
    return next(posterior for posterior in tried if posterior.diagnostics.ok or not must_pass)
