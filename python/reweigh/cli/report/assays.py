"""The report on dose-response assays."""

import numpy as np

from reweigh import progress
from reweigh.cli.assays import AssayResults
from reweigh.cli.messages import counted, listed, percentage
from reweigh.cli.report import figures, methods
from reweigh.cli.report.page import MOST_TABLE_ROWS, Part, Picture, Report, Table, Verdict, data_parts
from reweigh.dose.estimates import BELOW
from reweigh.dose.plot import MOST_OVERLAID
from reweigh.dose.printing import LENIENT_LIMIT, control_losses
from reweigh.reading.table import UserTable
from reweigh.results.plots import style

MOST_CURVES = 240
_CURVES_A_PAGE = 20
_CHI_SQUARE = (
    " Pearson's chi-square measures the counts' scatter about the assay's own maximum-likelihood curve."
    " A small p says that chance does not explain it."
)
_HETEROGENEITY = " Heterogeneity is the probability that there is more scatter than chance gives."


def _headline(count: int, n_good: int) -> str:
    if count == 1:
        return (
            "The assay gives an estimate, and its fit passed the checks." if n_good else "The assay gives no estimate."
        )
    if n_good == count:
        return f"{'Both' if count == 2 else f'All {count:,}'} assays give estimates, and their fits passed the checks."
    lacking = f"{count - n_good:,} of the {count:,} assays {'gives' if count - n_good == 1 else 'give'} no estimate."
    return f"{lacking} The rest passed the checks." if n_good else lacking


def _verdict(results: AssayResults) -> Verdict:
    count, n_good = len(results.curves), int(results.has_estimate.sum())
    parallelism = results.curves.parallelism
    is_good = n_good == count and (parallelism is None or parallelism.supported)
    headline = _headline(count, n_good)
    first = next(iter(results.lds.values()))
    if n_bounded := int(first["status"].eq(BELOW).sum()):
        where = "" if count == 1 else f" in {counted(n_bounded, 'assay')}"
        headline += f" The {next(iter(results.lds))} is below the lowest dose{where}."
    if n_void := int((control_losses(results.summary) > LENIENT_LIMIT).sum()):
        where = "" if count == 1 else f" in {counted(n_void, 'assay')}"
        headline += f" Control mortality is above {percentage(LENIENT_LIMIT)}{where}, which may void the test."
    return Verdict(is_good and not n_void, headline, results.remarks())


def _ranking(results: AssayResults) -> Picture:
    name, table = next(iter(results.lds.items()))
    table = table[results.has_estimate].sort_values("estimate", kind="stable")
    names, ends = [results.names[index] for index in table.index], table[["lower", "estimate", "upper"]].to_numpy()
    ax = figures.ranking(names, ends, is_log=results.is_log)
    style.label(
        ax,
        f"{name} ({results.model['unit'] or results.model['dose']})",
        ax.get_ylabel() or ", ".join(results.curves.by),
    )
    caption = f"The {name} of each assay that has an estimate, with its {percentage(results.curves.level)} interval."
    return figures.picture(ax, f"{name} values in order", caption)


def _curves(results: AssayResults) -> list[Part]:
    curves, percent, level = results.curves, results.percents[0], percentage(results.curves.level)
    caption = (
        f"Open marks are the observed proportions. The line is the fitted curve, with its {level} band, and the "
        f"filled mark with its bar is the {results.name}{percent:g} with its {level} interval."
    )
    if not results.has_estimate.all():
        caption += " A curve without an estimate is dashed, and an arrow starts at any bound."
    parts: list[Part] = []
    if len(curves) <= MOST_OVERLAID:
        ax = figures.single()
        curves.plot(percent, ax=ax)
        figures.move_legend_below(ax)
        parts.append(figures.picture(ax, "Dose-response curves", caption))
    count = 0 if len(curves) == 1 else min(len(curves), MOST_CURVES)
    with progress.bar("Drawing", count, "curves") as advance:
        for first in range(0, count, _CURVES_A_PAGE):
            panels = figures.panels(min(_CURVES_A_PAGE, count - first), has_titles=True)
            curves.plot(percent, assays=slice(first, first + len(panels)), ax=panels)
            figures.share_labels(panels)
            which = f"Assays {first + 1} to {first + len(panels)}." if count > _CURVES_A_PAGE else "Each assay alone."
            parts.append(figures.picture(panels[0], which, which if parts else f"{which} {caption}"))
            advance(len(panels))
    return parts + [f"Only the first {MOST_CURVES} curves are drawn."] * (len(curves) > MOST_CURVES)


def assay_report(results: AssayResults, table: UserTable) -> Report:
    count, flagged = len(results.curves), np.flatnonzero(~results.has_estimate).tolist()
    *estimates, details = results.tables(slice(MOST_TABLE_ROWS)).items()
    explained = details[0] + _CHI_SQUARE + ("" if results.model["replicate"] else _HETEROGENEITY)
    with figures.drawing():
        ranking = [_ranking(results)] if count > MOST_OVERLAID and results.has_estimate.sum() > 1 else []
        curves = _curves(results)
    by = f" by {listed(results.curves.by)}" if results.curves.by else ""
    n_counted = int(results.summary["subjects"].sum())
    subjects = counted(round(n_counted / results.n_times), "dosed subject")
    if results.n_times > 1:
        subjects += f" at {results.n_times} times"
    return Report(
        "Dose-response report",
        table.sheet.name,
        f"{counted(count, 'assay')}{by}, {subjects}",
        _verdict(results),
        {
            "Results": [*ranking, *(Table.of(text, caption, count, flagged) for caption, text in estimates)],
            "Curves": [*curves, Table.of(details[1], explained, count, flagged)],
            "Methods": [" ".join(methods.of_assays(results))],
            "Data": [results.columns_used, *data_parts(table)],
        },
    )
