"""The reports on a fitted model, and on one model fitted to each of several groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reweigh.cli.messages import counted, gathered, in_command_words, listed, percentage
from reweigh.cli.report import figures, methods
from reweigh.cli.report.page import MOST_TABLE_ROWS, Part, Report, Table, Verdict, data_parts
from reweigh.cli.tables import as_summary, of_priors, row_names
from reweigh.reading.table import UserTable
from reweigh.results.fit import Fit
from reweigh.results.plots import style
from reweigh.results.summary import reasons_for_gaps

MOST_PANELS, MOST_RANKINGS = 20, 8
_COLUMNS = (
    "Each parameter's posterior mean, standard deviation and quantiles; the outer two bound its {} interval. "
    "mcse is the Monte Carlo error of the mean, and ess the effective number of draws."
)


def _estimates(summary: pd.DataFrame, level: float, flagged: list[int]) -> Table:
    shown = summary.head(MOST_TABLE_ROWS)
    caption = " ".join([_COLUMNS.format(percentage(level)), *reasons_for_gaps(shown)])
    return Table.of(as_summary(shown), caption, len(summary), flagged)


def _verdict(fit: Fit) -> Verdict:
    checks = fit.diagnostics
    if not checks.ok:
        problems = [in_command_words(f"{problem[0].upper()}{problem[1:]}.") for problem in checks.problems]
        headline = "Do not rely on these numbers: the computation failed its checks."
        return Verdict(False, headline, [*problems, "--method auto chooses a method that passes them."])
    return Verdict(
        True,
        "The computation passed its checks.",
        [
            f"Each estimate rests on the equivalent of at least {checks.ess:,.0f} independent draws.",
            "The checks do not judge whether the model suits the data. The last plot helps with that.",
        ],
    )


def _plots(fit: Fit, level: float) -> list[Part]:
    interval = f"{percentage(level)} interval"
    names = fit.names if len(fit.names) <= MOST_PANELS else fit.names[: MOST_PANELS - 4] + fit.names[-4:]
    panels = figures.panels(len(names), has_titles=False)
    fit.plot(names, level=level, ax=panels)
    figures.wrap_labels(panels)
    which = "each parameter" if names == fit.names else f"{len(names)} of the {len(fit.names):,} parameters"
    parts: list[Part] = [
        figures.picture(panels[0], "Posterior densities", f"The posterior of {which}, with its median and {interval}.")
    ]
    for name in fit.effect_names[:MOST_RANKINGS]:
        ax = fit.plot_effects(name, level=level, ax=figures.single())
        figures.fit_height_to_ticks(ax)
        parts.append(figures.picture(ax, f"Effects of {name}", f"The effects of {name}: medians and {interval}s."))
    caption = "The data against data simulated from the fit. A model that suits them puts most within the intervals."
    return [*parts, figures.picture(fit.plot_check(ax=figures.single()), "Posterior predictive check", caption)]


def model_report(fit: Fit, summary: pd.DataFrame, table: UserTable, level: float) -> Report:
    with figures.drawing():
        plots = _plots(fit, level)
    priors = [Table.of(of_priors(fit.priors), "Priors.")] if len(fit.names) > methods.MOST_PRIORS_NAMED else []
    return Report(
        "Model report",
        table.sheet.name,
        f"{fit.formula} · {counted(fit.n_rows, 'row')}",
        _verdict(fit),
        {
            "Results": [_estimates(summary, level, [])],
            "Plots": plots,
            "Methods": [" ".join(methods.of_fit(fit, level)), *priors],
            "Data": data_parts(table),
        },
    )


def _rankings(summary: pd.DataFrame, names: "pd.Series[str]", by: list[str], level: float) -> list[Part]:
    parts: list[Part] = []
    for parameter in summary["parameter"].dropna().unique()[:MOST_RANKINGS]:
        rows = summary[summary["parameter"] == parameter].sort_values("50%", kind="stable")
        ends = rows.drop(columns=by).filter(like="%").to_numpy()
        ax = figures.ranking(names[rows.index].tolist(), ends, is_log=False)
        style.label(ax, parameter, ax.get_ylabel() or ", ".join(by))
        caption = f"{parameter} in each fit: medians and {percentage(level)} intervals."
        parts.append(figures.picture(ax, f"{parameter} in each fit", caption))
    return parts


def each_report(
    summary: pd.DataFrame, table: UserTable, model: Mapping[str, Any], by: list[str], level: float
) -> Report:
    names = pd.Series(row_names(summary[by]))
    is_first, is_bad = ~summary.duplicated(by), summary["status"] != "ok"
    count, n_bad = int(is_first.sum()), int((is_first & is_bad).sum())
    remarks = (summary["status"].where(is_bad, "") + " " + summary["note"]).str.strip()[is_first]
    details = gathered(by, zip(names[is_first], remarks, strict=True))
    headline = f"{n_bad:,} of the {count:,} fits did not pass the checks." if n_bad else "Every fit passed its checks."
    with figures.drawing():
        plots = _rankings(summary, names, by, level)
    return Report(
        "Model report",
        table.sheet.name,
        f"{model['formula']} · {counted(count, 'fit')} by {listed(by)}",
        Verdict(not n_bad, headline, details),
        {
            "Results": [_estimates(summary.drop(columns=["status", "note"]), level, np.flatnonzero(is_bad).tolist())],
            "Plots": plots,
            "Methods": [" ".join(methods.of_each(model, by, count, level))],
            "Data": data_parts(table),
        },
    )
