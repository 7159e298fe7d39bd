"""Trying routes in turn, on made-up routes."""

import numpy as np
import pytest

import reweigh as rw
from reweigh.inference.fallback import Candidate, first_accepted
from reweigh.inference.findings import Problem, ProblemKind, Route
from reweigh.inference.posterior import Diagnostics, Gaussian, Posterior

DRIFT = Problem.of(ProblemKind.DRIFT)


def giving(value, *problems):
    draws = np.full((1, 20), value)
    diagnostics = Diagnostics("nuts", 20.0, problems)
    return lambda: Posterior(draws.T, draws, None, Gaussian(np.zeros(1), np.eye(1)), diagnostics, None)


def without_a_mode():
    raise ArithmeticError("it has no mode")


def test_each_route_that_is_left_is_recorded_with_its_reason():
    candidates = [
        Candidate(Route.SHORT_NUTS, giving(1.0, DRIFT)),
        Candidate(Route.QUADRATURE, without_a_mode),
        Candidate(Route.WITHOUT_WALLS, giving(np.inf)),
        Candidate(Route.SCALES_ALONE, giving(4.0)),
        Candidate(Route.NUTS, lambda: pytest.fail("a route ran after one had passed")),
    ]
    steps = []
    assert first_accepted(candidates, steps, lambda: "").parameters[0, 0] == 4
    assert [(step.route, *(problem.kind for problem in step.problems)) for step in steps] == [
        (Route.SHORT_NUTS, ProblemKind.DRIFT),
        (Route.QUADRATURE, ProblemKind.ERROR),
        (Route.WITHOUT_WALLS, ProblemKind.OVERFLOW),
    ]


def test_draws_that_need_not_pass_are_returned_with_their_problems():
    steps = []
    posterior = first_accepted([Candidate(Route.NUTS, giving(1.0, DRIFT))], steps, lambda: "", must_pass=False)
    assert posterior.diagnostics.problems == (DRIFT,)
    assert steps == []


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (giving(1.0, DRIFT), ProblemKind.DRIFT),
        (giving(np.nan), ProblemKind.OVERFLOW),
        (without_a_mode, ProblemKind.NO_DRAWS),
    ],
)
def test_the_error_after_the_last_route_carries_the_evidence(run, kind):
    with pytest.raises(rw.FitError, match=r"Left NUTS: .*\. Try harder\.$") as caught:
        first_accepted([Candidate(Route.NUTS, run)], [], lambda: "Try harder.")
    diagnostics = caught.value.diagnostics
    assert [problem.kind for problem in diagnostics.problems] == [kind]
    assert [step.route for step in diagnostics.steps] == [Route.NUTS]
