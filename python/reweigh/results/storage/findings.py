"""A fit's steps and problems as records, and back.

The saved text is kept as it is, so a fit reads the same after a change of wording. An entry that is text alone, as in
version 1, gets the kind `UNKNOWN`. So does one whose kind this version of reweigh does not have.
"""

from reweigh.inference.findings import Problem, ProblemKind, Route, Step, StepKind
from reweigh.results.storage.checks import Record, require


def of_problem(problem: Problem) -> Record:
    return {"text": str(problem), "kind": problem.kind.name, "data": problem.data}


def of_step(step: Step) -> Record:
    return {
        "text": str(step),
        "kind": step.kind.name,
        "data": step.data,
        "route": None if step.route is None else step.route.name,
        "problems": [of_problem(problem) for problem in step.problems],
    }


def _checked(entry: Record | str) -> Record:
    if isinstance(entry, str):
        return {"text": entry, "kind": "UNKNOWN", "data": {}, "route": None, "problems": []}
    require(isinstance(entry["text"], str) and isinstance(entry["data"], dict), "the diagnostics")
    return entry


def to_problem(entry: Record | str) -> Problem:
    record = _checked(entry)
    kind = ProblemKind.__members__.get(record["kind"], ProblemKind.UNKNOWN)
    return Problem.worded(record["text"], kind, record["data"])


def to_step(entry: Record | str) -> Step:
    record = _checked(entry)
    kind = StepKind.__members__.get(record["kind"], StepKind.UNKNOWN)
    route = Route.__members__.get(record["route"])
    problems = tuple(map(to_problem, record["problems"]))
    return Step.worded(record["text"], kind, record["data"], route, problems)
