"""The entry point for dose-response curves."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.arrays import require_room
from reweigh.batch.by import by_columns
from reweigh.batch.executors import LOST, require_executor, run_each
from reweigh.dose.curves import Curves, fit_curve
from reweigh.dose.draws import USUAL_DRAWS, Settings
from reweigh.dose.layout import Layout
from reweigh.dose.result import HEADINGS, DoseResponse
from reweigh.dose.shared_slope import require_few, share_slope
from reweigh.dose.table import read_assays
from reweigh.errors import InputError, require_choice, whole_number
from reweigh.model.families.binomial import Binomial
from reweigh.model.response import checked_trials
from reweigh.results.summary import interval_ends
from reweigh.threads import single_threaded_blas

# With fewer, each tail of a 95% interval would hold under 5 draws.
FEWEST_DRAWS = 200
MOST_DRAWS = 100_000


def _check_layout(layout: Layout) -> None:
    roles = {"dose": layout.dose, "response": layout.response, "replicate": layout.replicate, "block": layout.block}
    for role, name in roles.items():
        is_left_out = name is None and role in ("replicate", "block")
        if not (is_left_out or isinstance(name, str)):
            raise InputError(f"{role} must be the name of a column, not {type(name).__name__}.")
    if not (isinstance(layout.name, str) and layout.name.strip() and isinstance(layout.unit, str | None)):
        raise InputError(f"name and unit are texts, such as 'LC' and 'mg/L', not {layout.name!r} and {layout.unit!r}.")
    checked_trials(layout.trials)
    names = [layout.dose, layout.response, layout.trials, *layout.by]
    if twice := [name for name in names if isinstance(name, str) and names.count(name) > 1]:
        raise InputError(f"{twice[0]!r} can be only one of dose, response, trials and by.", column=twice[0])


def dose_response(
    data: Any,
    dose: str = "dose",
    response: str = "dead",
    trials: str | int | None = None,
    *,
    by: str | Sequence[str] | None = None,
    control: Any = None,
    replicate: str | None = None,
    block: str | None = None,
    link: str = "logit",
    parallel: bool = False,
    falling: bool = False,
    dose_scale: str = "log",
    sort: bool = True,
    name: str = "LD",
    unit: str | None = None,
    level: float = 0.95,
    draws: int = USUAL_DRAWS,
    seed: int | None = None,
    executor: Executor | None = None,
) -> DoseResponse:
    """Fits p = c + (1 - c) d F(a + b ln(dose)) to one assay, or to many.

    Rows at dose 0 are controls, which estimate the natural mortality c. Without them c is 0.
    The ceiling d is 1, unless the counts show that the response levels off.

    Args:
        data: A pandas or Polars DataFrame, an Arrow table, or a dict of columns.
        dose: The column of doses, in the units that LD values are wanted in.
        response: The column that counts the affected subjects.
        trials: The column of the numbers tested, or one number for all rows. Without it, each row is one subject.
        by: A column, or several, whose labels or combinations of labels are each an assay.
        control: A label of `by`, such as the solvent, whose rows are controls for all assays.
        replicate: The column that labels tanks within each dose. Each has one row of counts, and gets its own effect.
            Without it, the models with and without an effect for each row are averaged by their marginal likelihoods.
        block: The column that labels runs or plates, which span doses. Each gets its own effect.
        link: F: "logit", "probit" or "cloglog".
        parallel: Whether the assays share one slope. The result's `parallelism` tells whether the data support that.
        falling: Whether `response` counts the unaffected, as with survival, hatching or germination.
        dose_scale: "linear" takes the doses as they are, for those that are logarithms already. 0 is then a dose.
        sort: Whether the assays come in the order of their labels, or else in that of the rows.
        name: What printouts and plots call the doses that are estimated, such as "LC" or "EC".
        unit: The doses' unit, such as "mg/L", for printouts and plots.
        level: The probability of intervals, where a method of the result is not given another.
        draws: How many posterior draws of each curve are kept.
        seed: An assay's result depends on its own rows, its labels and this; with `parallel`, on the others too.
        executor: Any `concurrent.futures.Executor`. By default the assays share all local cores.

    Raises:
        InputError: The data or options cannot be used. An assay that cannot be fitted only gets a status that says so.
        FitError: With `parallel`, no route gave a joint posterior that passes its checks.
    """
    require_choice("link", link, Binomial.links)
    require_choice("dose_scale", dose_scale, ("log", "linear"))
    for option, value in {"parallel": parallel, "falling": falling, "sort": sort}.items():
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{option} must be True or False, not {value!r}.")
    require_executor(executor)
    interval_ends(level)
    layout = Layout(
        dose,
        response,
        trials,
        by=by_columns(by, HEADINGS),
        replicate=replicate,
        block=block,
        control=control,
        falling=bool(falling),
        is_log=dose_scale == "log",
        sort=bool(sort),
        name=name,
        unit=unit,
    )
    _check_layout(layout)
    # "LC50" is meant as "LC", since each result adds its own percent.
    layout = replace(layout, name=name.rstrip("0123456789 ") or name)
    if parallel and not layout.by:
        raise InputError("parallel=True shares a slope between assays, so it needs by.")
    settings = Settings(link, replicate is not None, whole_number("draws", draws, FEWEST_DRAWS, MOST_DRAWS))
    seed = seeds.resolve(seed)
    assays = read_assays(data, layout, link)
    if parallel:
        require_few(assays)
    # A draw takes half the room of a number.
    require_room(len(assays), settings.n_draws // 2, "The curves' draws", "Ask for fewer draws, or split the table.")

    curves = Curves(len(assays), settings)
    jobs = ((assays[index], assays.groups.seed(seed, index)) for index in range(len(assays)))
    lost = run_each(partial(fit_curve, settings), jobs, len(assays), curves.keep, executor=executor, unit="assays")
    for index in lost:
        curves.keep(index, LOST)
    with single_threaded_blas():
        parallelism = share_slope(assays, curves, settings, seed) if parallel else None
    return DoseResponse(layout, assays, curves, parallelism, level, seed)
