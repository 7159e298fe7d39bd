"""The report on dose-response assays."""

import numpy as np

from reweigh import progress
from reweigh.cli.assays import AssayResults
from reweigh.cli.messages import counted, listed, percentage
from reweigh.cli.report import figures, methods
from reweigh.cli.report.page import MOST_TABLE_ROWS, Part, Picture, Report, Table, Verdict, data_parts
from reweigh.dose.curves import LEVELS_OFF
from reweigh.dose.estimates import BELOW
from reweigh.dose.plot import MOST_OVERLAID
from reweigh.dose.printing import LENIENT_LIMIT, MISFIT, control_losses
from reweigh.reading.table import UserTable
from reweigh.results.plots import style

# Each curve's panel takes time to draw and adds to the file, so a large screen gets panels for its first assays only.
MOST_CURVES = 240
# A figure is not split when it is printed, so its panels must fit on one page.
_CURVES_PER_FIGURE = 20
_CHI_SQUARE = (
    " Pearson's chi-square measures the counts' scatter about the assay's own maximum-likelihood curve."
    " A small p says that chance does not explain it."
)
_HETEROGENEITY = " Heterogeneity is the probability that there is more scatter than chance gives."


def _headline(n_assays: int, n_estimated: int) -> str:
    """Says how many assays give an estimate."""
    n_lacking = n_assays - n_estimated
    if n_assays == 1:
        if n_lacking:
            return "The assay gives no estimate."
        return "The assay gives an estimate, and its fit passed the checks."
    if not n_lacking:
        all_of_them = "Both" if n_assays == 2 else f"All {n_assays:,}"
        return f"{all_of_them} assays give estimates, and their fits passed the checks."
    verb = "gives" if n_lacking == 1 else "give"
    lacking = f"{n_lacking:,} of the {n_assays:,} assays {verb} no estimate."
    return f"{lacking} The rest passed the checks." if n_estimated else lacking


def _verdict(results: AssayResults) -> Verdict:
    n_assays = len(results.curves)
    n_estimated = int(results.has_estimate.sum())
    n_below = int(results.first_ld["status"].eq(BELOW).sum())
    n_void = int((control_losses(results.summary) > LENIENT_LIMIT).sum())
    n_levelling = int((results.summary["plateau"] > LEVELS_OFF).sum())
    n_misfits = int((results.summary["lack_of_fit"] < MISFIT).sum())

    def where(count: int) -> str:
        return "" if n_assays == 1 else f" in {counted(count, 'assay')}"

    headline = _headline(n_assays, n_estimated)
    if n_below:
        headline += f" The {results.first_ld_name} is below the lowest dose{where(n_below)}."
    if n_levelling:
        headline += f" The response levels off{where(n_levelling)}."
    if n_misfits:
        headline += f" The curve does not fit the counts{where(n_misfits)}."
    if n_void:
        headline += f" Control mortality is above {percentage(LENIENT_LIMIT)}{where(n_void)}, which may void the test."
    parallelism = results.curves.parallelism
    slopes_are_sound = parallelism is None or parallelism.supported
    is_good = n_estimated == n_assays and slopes_are_sound and not (n_void or n_levelling or n_misfits)
    return Verdict(is_good, headline, results.remarks())


def _ranking(results: AssayResults) -> Picture:
    """The assays' first LD values, in order and with their intervals."""
    name = results.first_ld_name
    ranked = results.first_ld[results.has_estimate].sort_values("estimate", kind="stable")
    assay_names = [results.assay_names[assay] for assay in ranked.index]
    ax = figures.ranking(assay_names, ranked[["lower", "estimate", "upper"]].to_numpy(), is_log=results.is_log)
    unit = results.model["unit"] or results.model["dose"]
    style.label(ax, f"{name} ({unit})", ax.get_ylabel() or ", ".join(results.curves.by))
    caption = f"The {name} of each assay that has an estimate, with its {percentage(results.curves.level)} interval."
    return figures.picture(ax, f"{name} values in order", caption)


def _key_to_curves(results: AssayResults) -> str:
    """Says what the marks and lines in a plot of curves stand for."""
    level = percentage(results.curves.level)
    key = (
        f"Open marks are the observed proportions. The line is the fitted curve, with its {level} band, and the "
        f"filled mark with its bar is the {results.first_ld_name} with its {level} interval."
    )
    if not results.has_estimate.all():
        key += " A curve without a clear slope is dashed, and an arrow starts at any bound."
    return key


def _overlaid_curves(results: AssayResults) -> Picture:
    ax = figures.single()
    results.curves.plot(results.percents[0], ax=ax)
    figures.move_legend_below(ax)
    return figures.picture(ax, "Dose-response curves", _key_to_curves(results))


def _curves_in_panels(results: AssayResults, *, needs_key: bool) -> list[Picture]:
    """Figures with a panel for each assay. With `needs_key`, the first one's caption explains the marks."""
    n_drawn = min(len(results.curves), MOST_CURVES)
    pictures = []
    with progress.bar("Drawing", n_drawn, "curves") as advance:
        for start in range(0, n_drawn, _CURVES_PER_FIGURE):
            stop = min(start + _CURVES_PER_FIGURE, n_drawn)
            panels = figures.panels(stop - start, has_titles=True)
            results.curves.plot(results.percents[0], assays=slice(start, stop), ax=panels)
            figures.share_labels(panels)
            description = f"Assays {start + 1} to {stop}." if n_drawn > _CURVES_PER_FIGURE else "Each assay alone."
            caption = f"{description} {_key_to_curves(results)}" if needs_key and start == 0 else description
            pictures.append(figures.picture(panels[0], description, caption))
            advance(len(panels))
    return pictures


def _curves(results: AssayResults) -> list[Part]:
    """Plots of the curves: together if they are few, and each alone if there are several."""
    n_assays = len(results.curves)
    are_overlaid = n_assays <= MOST_OVERLAID
    parts: list[Part] = []
    if are_overlaid:
        parts.append(_overlaid_curves(results))
    if n_assays > 1:
        parts += _curves_in_panels(results, needs_key=not are_overlaid)
    if n_assays > MOST_CURVES:
        parts.append(f"Only the first {MOST_CURVES} curves are drawn.")
    return parts


def _subtitle(results: AssayResults) -> str:
    """The size of the experiment, such as "2 assays by strain, 240 dosed subjects"."""
    assays = counted(len(results.curves), "assay")
    if results.curves.by:
        assays += f" by {listed(results.curves.by)}"
    # Each time is fitted as an assay of its own, so the summary counts a subject once for each time.
    n_counted = int(results.summary["subjects"].sum())
    subjects = counted(round(n_counted / results.n_times), "dosed subject")
    if results.n_times > 1:
        subjects += f" at {results.n_times} times"
    return f"{assays}, {subjects}"


def assay_report(results: AssayResults, table: UserTable) -> Report:
    n_assays = len(results.curves)
    flagged = np.flatnonzero(~results.has_estimate).tolist()
    *estimates, (details_caption, details) = results.tables(slice(MOST_TABLE_ROWS)).items()
    details_caption += _CHI_SQUARE
    if not results.model["replicate"]:
        details_caption += _HETEROGENEITY
    # Curves that are too many to overlay are compared in a ranking instead.
    needs_ranking = n_assays > MOST_OVERLAID and results.has_estimate.sum() > 1
    with figures.drawing():
        ranking = [_ranking(results)] if needs_ranking else []
        curves = _curves(results)
    return Report(
        title="Dose-response report",
        source=table.sheet.name,
        subtitle=_subtitle(results),
        verdict=_verdict(results),
        sections={
            "Results": [*ranking, *(Table.of(text, caption, n_assays, flagged) for caption, text in estimates)],
            "Curves": [*curves, Table.of(details, details_caption, n_assays, flagged)],
            "Methods": [" ".join(methods.of_assays(results))],
            "Data": [results.columns_used, *data_parts(table)],
        },
    )
