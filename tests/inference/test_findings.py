"""Steps and problems: as text, as records, and in a saved fit."""

import copy
import json
import pickle
import zipfile

import pytest
from cases import DATA, case

import reweigh as rw
from reweigh.inference.findings import Problem, ProblemKind, Route, Step, StepKind
from reweigh.results.storage import findings as stored

PROBLEMS = (Problem.of(ProblemKind.HIGH_PARETO_K, pareto_k=0.912), Problem.of(ProblemKind.LOW_ESS, goal=1000.0))
LEFT = Step.of(StepKind.LEFT_ROUTE, PROBLEMS, Route.QUADRATURE)


def contents(finding):
    """All that a step or a problem holds. As strings, they compare by their text alone."""
    own = (type(finding), str(finding), finding.kind, finding.data)
    if isinstance(finding, Problem):
        return own
    return (*own, finding.route, [contents(problem) for problem in finding.problems])


def test_a_step_is_its_sentence():
    sentence = "Left the quadrature route: Pareto k is 0.91, so a few points carry the weight; the ESS is below 1,000."
    assert {LEFT} == {sentence}
    assert json.loads(json.dumps([LEFT])) == [sentence]
    assert repr(LEFT) == repr(sentence)


def test_a_list_of_figures_is_spelled_out():
    assert Step.of(StepKind.MIXED_PEAKS, shares=[0.75, 0.25]) == "Mixed the peaks' draws: 75.0% and 25.0%."


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda step: pickle.loads(pickle.dumps(step)),
        lambda step: stored.to_step(json.loads(json.dumps(stored.of_step(step)))),
    ],
)
def test_a_duplicate_keeps_the_record(duplicate):
    assert contents(duplicate(LEFT)) == contents(LEFT)


def test_an_error_keeps_its_problem_or_is_quoted():
    assert Problem.of_error(ArithmeticError(PROBLEMS[0])) is PROBLEMS[0]
    quoted = Problem.of_error(ArithmeticError("no {mode}"))
    assert (quoted, quoted.kind) == ("no {mode}", ProblemKind.ERROR)


def test_a_saved_fit_keeps_the_records(tmp_path):
    with pytest.warns(rw.DataWarning):
        fit = rw.fit(**case("seeds"), method="normal", seed=1)
    fit.save(tmp_path / "fit.rw")
    before = fit.diagnostics
    after = rw.load(tmp_path / "fit.rw").diagnostics
    assert [step.kind for step in after.steps] == [StepKind.INTEGRATED, StepKind.DREW_NORMAL]
    assert list(map(contents, after.steps + after.problems)) == list(map(contents, before.steps + before.problems))


def test_a_file_of_version_1_keeps_its_sentences():
    path = DATA / "saved" / "integrated-v1.rw"
    with zipfile.ZipFile(path) as archive:
        sentences = json.loads(archive.read("fit.json"))["posterior"]["diagnostics"]["steps"]
    steps = rw.load(path).diagnostics.steps
    assert list(steps) == sentences
    assert {step.kind for step in steps} == {StepKind.UNKNOWN}


def test_a_kind_from_a_later_version_is_unknown():
    step = stored.to_step(stored.of_step(LEFT) | {"kind": "LEFT_SOMETHING_NEW", "route": "NEW_ROUTE"})
    assert (step, step.kind, step.route) == (LEFT, StepKind.UNKNOWN, None)
