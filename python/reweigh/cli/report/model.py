"""The reports on a fitted model, and on one model fitted to each of several groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reweigh.cli.messages import counted, gathered, in_command_words, listed, percentage
from reweigh.cli.report import figures, methods
from reweigh.cli.report.page import MOST_TABLE_ROWS, Part, Picture, Report, Table, Verdict, data_parts
from reweigh.cli.tables import as_summary, of_priors, row_names
from reweigh.reading.table import UserTable
from reweigh.results.fit import Fit
from reweigh.results.plots import style
from reweigh.results.summary import reasons_for_gaps

# A figure is not split when it is printed, so its panels must fit on one page.
MOST_PANELS = 20
# If some parameters get no panel, this many of the last still do, because the sds and auxiliary parameters come last.
_LAST_PANELS = 4
# Each ranking is a tall figure, so more of them would bury the rest of the report.
MOST_RANKINGS = 8
_COLUMNS = (
    "Each parameter's posterior mean, standard deviation and quantiles; the outer two bound its {} interval. "
    "mcse is the Monte Carlo error of the mean, and ess the effective number of draws."
)


def _estimates(summary: pd.DataFrame, level: float, flagged: list[int]) -> Table:
    """The table of estimates. `flagged` holds the rows to mark."""
    shown = summary.head(MOST_TABLE_ROWS)
    caption = " ".join([_COLUMNS.format(percentage(level)), *reasons_for_gaps(shown)])
    return Table.of(as_summary(shown), caption, len(summary), flagged)


def _verdict(fit: Fit) -> Verdict:
    checks = fit.diagnostics
    if not checks.ok:
        problems = [in_command_words(f"{problem[0].upper()}{problem[1:]}.") for problem in checks.problems]
        headline = "Do not rely on these numbers: the computation failed its checks."
        remedy = "--method auto chooses a method that passes them."
        return Verdict(is_good=False, headline=headline, details=[*problems, remedy])
    return Verdict(
        is_good=True,
        headline="The computation passed its checks.",
        details=[
            f"Each estimate rests on the equivalent of at least {checks.ess:,.0f} independent draws.",
            "The checks do not judge whether the model suits the data. The last plot helps with that.",
        ],
    )


def _densities(fit: Fit, level: float) -> Picture:
    names = fit.names
    which = "each parameter"
    if len(names) > MOST_PANELS:
        names = names[: MOST_PANELS - _LAST_PANELS] + names[-_LAST_PANELS:]
        which = f"{len(names)} of the {len(fit.names):,} parameters"
    panels = figures.panels(len(names), has_titles=False)
    fit.plot(names, level=level, ax=panels)
    figures.wrap_labels(panels)
    caption = f"The posterior of {which}, with its median and {percentage(level)} interval."
    return figures.picture(panels[0], "Posterior densities", caption)


def _effects(fit: Fit, name: str, level: float) -> Picture:
    ax = fit.plot_effects(name, level=level, ax=figures.single())
    figures.fit_height_to_ticks(ax)
    caption = f"The effects of {name}: medians and {percentage(level)} intervals."
    return figures.picture(ax, f"Effects of {name}", caption)


def _predictive_check(fit: Fit) -> Picture:
    ax = fit.plot_check(ax=figures.single())
    caption = "The data against data simulated from the fit. A model that suits them puts most within the intervals."
    return figures.picture(ax, "Posterior predictive check", caption)


def _plots(fit: Fit, level: float) -> list[Part]:
    return [
        _densities(fit, level),
        *(_effects(fit, name, level) for name in fit.effect_names[:MOST_RANKINGS]),
        _predictive_check(fit),
    ]


def model_report(fit: Fit, summary: pd.DataFrame, table: UserTable, level: float) -> Report:
    """The report on one fitted model."""
    with figures.drawing():
        plots = _plots(fit, level)
    priors = [Table.of(of_priors(fit.priors), "Priors.")] if len(fit.names) > methods.MOST_PRIORS_NAMED else []
    return Report(
        title="Model report",
        source=table.sheet.name,
        subtitle=f"{fit.formula} · {counted(fit.n_rows, 'row')}",
        verdict=_verdict(fit),
        sections={
            "Results": [_estimates(summary, level, flagged=[])],
            "Plots": plots,
            "Methods": [" ".join(methods.of_fit(fit, level)), *priors],
            "Data": data_parts(table),
        },
    )


def _rankings(summary: pd.DataFrame, group_names: "pd.Series[str]", by: list[str], level: float) -> list[Part]:
    """For each of the first parameters, a plot of its estimates in all the groups, in order."""
    parts: list[Part] = []
    for parameter in summary["parameter"].dropna().unique()[:MOST_RANKINGS]:
        rows = summary[summary["parameter"] == parameter].sort_values("50%", kind="stable")
        # The quantiles' columns are named like 2.5%. One of the user's columns might be too.
        quantiles = rows.drop(columns=by).filter(like="%").to_numpy()
        ax = figures.ranking(group_names[rows.index].tolist(), quantiles, is_log=False)
        style.label(ax, parameter, ax.get_ylabel() or ", ".join(by))
        caption = f"{parameter} in each fit: medians and {percentage(level)} intervals."
        parts.append(figures.picture(ax, f"{parameter} in each fit", caption))
    return parts


def _verdict_on_each(fits: pd.DataFrame, by: list[str]) -> Verdict:
    """The verdict on several fits, given one row of the summary for each."""
    has_failed = fits["status"] != "ok"
    n_failed = int(has_failed.sum())
    remarks = (fits["status"].where(has_failed, "") + " " + fits["note"]).str.strip()
    details = gathered(by, zip(row_names(fits[by]), remarks, strict=True))
    if n_failed:
        headline = f"{n_failed:,} of the {len(fits):,} fits did not pass the checks."
        return Verdict(is_good=False, headline=headline, details=details)
    return Verdict(is_good=True, headline="Every fit passed its checks.", details=details)


def each_report(
    summary: pd.DataFrame, table: UserTable, model: Mapping[str, Any], by: list[str], level: float
) -> Report:
    """The report on the `summary` that `fit_each` gives, which has a row for each group and parameter."""
    fits = summary.drop_duplicates(by)
    flagged = np.flatnonzero(summary["status"] != "ok").tolist()
    with figures.drawing():
        plots = _rankings(summary, pd.Series(row_names(summary[by])), by, level)
    return Report(
        title="Model report",
        source=table.sheet.name,
        subtitle=f"{model['formula']} · {counted(len(fits), 'fit')} by {listed(by)}",
        verdict=_verdict_on_each(fits, by),
        sections={
            "Results": [_estimates(summary.drop(columns=["status", "note"]), level, flagged)],
            "Plots": plots,
            "Methods": [" ".join(methods.of_each(model, by, len(fits), level))],
            "Data": data_parts(table),
        },
    )
