"""Fitted curves as text: the printout, and the parts of it that reports use too."""

import math

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.dose.assays import Assays
from reweigh.dose.curves import LEVELS_OFF, Curves
from reweigh.dose.layout import Layout
from reweigh.dose.shared_slope import Parallelism
from reweigh.results.display import MOST_ROWS_SHOWN, Part, number

# A remark names this many assays, and counts the rest.
_MOST_NAMED = 5
# The weight of the model with row effects from which a remark points it out.
_SCATTERED = 0.9
# The p-value below which a lack of fit is reported. A screen of sound assays then gets one false alarm in a hundred.
MISFIT = 0.01
_FOR_REPORTS_ONLY = ("doses", "controls", "chi-square", "df", "p")
# Guidelines for toxicity tests allow a control mortality of 10% or of 20%, depending on the species.
_STRICT_LIMIT = 0.1
LENIENT_LIMIT = 0.2


def _short(value: float, spread: float) -> str:
    return f"{value:.2e}" if 1e6 <= spread < math.inf else number(value, spread)


def interval_text(estimate: float, lower: float, upper: float, least: float = -math.inf) -> str:
    """An estimate with its interval, or the bound that stands in for it. `least` is the end that bounds nothing."""
    if not math.isnan(estimate):
        # Enough digits to tell the ends of a narrow interval apart.
        shown = [_short(each, min(abs(each), 10 * (upper - lower))) for each in (estimate, lower, upper)]
        return "{} ({}, {})".format(*shown)
    if lower > least:
        return f"> {number(lower)}"
    return f"< {number(upper)}" if upper < math.inf else "-"


def intervals(rows: pd.DataFrame, least: float = -math.inf) -> list[str]:
    """The `interval_text` of each row of estimates, lower ends and upper ends."""
    return [interval_text(estimate, lower, upper, least) for estimate, lower, upper in rows.to_numpy().tolist()]


def details(summary: pd.DataFrame, rows: slice, *, has_replicates: bool, has_blocks: bool) -> dict[str, list[str]]:
    """The columns that describe some assays' curves, by heading."""
    shown = summary[rows]

    def written(name: str, form: str) -> list[str]:
        return ["-" if math.isnan(value) else format(value, form) for value in shown[name]]

    columns = {
        "subjects": written("subjects", "d"),
        "doses": written("doses", "d"),
        "slope": intervals(shown[["slope", "slope_lower", "slope_upper"]]),
    }
    if summary["controls"].any():
        columns["controls"] = written("controls", "d")
        columns["control mortality"] = written("control_mortality", ".1%")
    if (summary["plateau"] > LEVELS_OFF).any():
        columns["ceiling"] = written("ceiling", ".0%")
    # One stray death at a far dose can make the statistic astronomical.
    columns["chi-square"] = written("chi_square", ".3g" if shown["chi_square"].max() > 1e6 else ".1f")
    columns["df"] = written("df", "d")
    columns["p"] = ["< 0.001" if text == "0.000" else text for text in written("p_value", ".3f")]
    if has_replicates:
        columns["sd of replicates"] = written("row_sd", ".2f")
    else:
        columns["heterogeneity"] = written("heterogeneity", ".2f")
    if has_blocks:
        columns["sd of blocks"] = written("block_sd", ".2f")
    return columns


def explanations(summary: pd.DataFrame) -> "pd.Series[str]":
    """For each assay, why its fit failed and its note; or no text."""
    status = summary["status"]
    failures = ("The fit " + status.str.rstrip(".") + ". ").where(status.str.startswith("failed"), "")
    return (failures + summary["note"]).str.strip()


def control_losses(summary: pd.DataFrame) -> Floats:
    """The share of each assay's controls that were affected, which is what guidelines judge. 0 without controls."""
    return (summary["controls_affected"] / summary["controls"].clip(lower=1)).to_numpy()


def _high_control_losses(summary: pd.DataFrame) -> dict[str, Ints]:
    losses = control_losses(summary)
    verdicts = {
        f"Most guidelines void a test above {LENIENT_LIMIT:.0%}.": losses > LENIENT_LIMIT,
        f"Many guidelines void a test above {_STRICT_LIMIT:.0%}.": (losses > _STRICT_LIMIT) & (losses <= LENIENT_LIMIT),
    }
    about = {}
    for verdict, is_high in verdicts.items():
        if is_high.any():
            ends = dict.fromkeys(f"{100 * end:.3g}%" for end in (losses[is_high].min(), losses[is_high].max()))
            about[f"Control mortality is {' to '.join(ends)}. {verdict}"] = np.flatnonzero(is_high)
    return about


def _plateaus(summary: pd.DataFrame) -> dict[str, Ints]:
    weight = summary["plateau"].to_numpy()
    return {
        "The response levels off: some subjects are not affected at any dose. A percent above that ceiling is not "
        "reached.": np.flatnonzero(weight > LEVELS_OFF),
        "The response may level off below 100%, so a high percent may have no upper limit. Test higher "
        "doses.": np.flatnonzero((weight > 0) & (weight <= LEVELS_OFF)),
    }


def _misfits(summary: pd.DataFrame, has_replicates: bool) -> dict[str, Ints]:
    is_misfit = (summary["lack_of_fit"] < MISFIT).to_numpy()
    misfit = (
        f"The curve does not fit the counts (p < {MISFIT:g}). The intervals allow for that as if it were scatter. "
        "If the plot shows a pattern instead, trust only the values near the observed counts."
    )
    about = {misfit: np.flatnonzero(is_misfit)}
    if not has_replicates:
        scatter = "The counts scatter more than chance explains. The intervals are wider to allow for that."
        about[scatter] = np.flatnonzero((summary["heterogeneity"] >= _SCATTERED) & ~is_misfit)
    return about


def cautions(summary: pd.DataFrame, parallelism: Parallelism | None, *, has_replicates: bool) -> dict[str, Ints]:
    """Remarks on the assays and their fits, each with the assays that it is about."""
    about = _high_control_losses(summary) | _plateaus(summary) | _misfits(summary, has_replicates)
    if parallelism is not None:
        about["Fitted alone, without the shared slope."] = np.flatnonzero(~parallelism.shared)
    return about


def prior_unit(layout: Layout, assays: Assays, curves: Curves, parallelism: Parallelism | None) -> str:
    """The unit of dose in which the prior was stated, in words."""
    words = "sd of the doses tested"
    outlooks = assays.outlooks
    if narrowed := np.flatnonzero(np.isfinite(outlooks.lowest_near)).tolist():
        ranges = []
        for index in narrowed[:_MOST_NAMED]:
            low, high = layout.to_doses(np.array([outlooks.lowest_near[index], outlooks.highest_near[index]]))
            owner = f" for {assays.groups.name(index)}" if layout.by else ""
            ranges.append(f"{low:g} to {high:g}{owner}")
        if len(narrowed) > _MOST_NAMED:
            ranges.append(f"and other ranges for {len(narrowed) - _MOST_NAMED:,} more assays")
        words += f" without those far beyond the curve's rise, which leaves {', '.join(ranges)}"
    if parallelism is not None and parallelism.shared.any():
        shared = curves.records["spread"][parallelism.shared][0]
        words += f", or per {shared:.3g} of {_scale(layout)} where the slope is shared"
    return words


def _scale(layout: Layout) -> str:
    return f"ln({layout.dose})" if layout.is_log else layout.dose


def _table(summary: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    shown = summary[:MOST_ROWS_SHOWN]
    curves = details(summary, slice(len(shown)), has_replicates=bool(layout.replicate), has_blocks=bool(layout.block))
    ld50 = f"{layout.name}50 ({layout.unit})" if layout.unit else f"{layout.name}50"
    columns = {
        "subjects": curves.pop("subjects"),
        ld50: intervals(shown[["ld50", "ld50_lower", "ld50_upper"]], layout.least_dose),
        **{heading: cells for heading, cells in curves.items() if heading not in _FOR_REPORTS_ONLY},
        "status": shown["status"].str.partition(":")[0].tolist(),
    }
    return pd.DataFrame(columns, index=shown.set_index(layout.by).index if layout.by else [""])


def _remarks(summary: pd.DataFrame, layout: Layout, assays: Assays, parallelism: Parallelism | None) -> list[str]:
    """Each is said once, with the assays that it is about."""
    texts = explanations(summary)
    about = {text: np.flatnonzero(texts == text) for text in texts.unique()[:MOST_ROWS_SHOWN] if text}
    about |= cautions(summary, parallelism, has_replicates=bool(layout.replicate))
    remarks = []
    for text, indices in about.items():
        if not len(indices):
            continue
        names = "; ".join(assays.groups.name(index) for index in indices[:_MOST_NAMED])
        more = f" and {len(indices) - _MOST_NAMED:,} more" if len(indices) > _MOST_NAMED else ""
        remarks.append(f"{names}{more}: {text}" if layout.by else text)
    return remarks


def printout(
    summary: pd.DataFrame, layout: Layout, assays: Assays, link: str, parallelism: Parallelism | None, level: float
) -> list[Part]:
    scale = _scale(layout)
    curve = f"{link} in {scale}"
    if layout.falling:
        curve += ", falling"
    if parallelism is not None:
        curve += ", with one slope"
    facts = {
        "Curve": curve,
        "Estimates": f"posterior medians with {100 * level:g}% intervals; the slope is per unit of {scale}",
    }
    if layout.replicate or layout.block:
        effects = " and ".join(repr(name) for name in (layout.replicate, layout.block) if name)
        facts["Effects"] = f"{effects}; {layout.name} values are for a typical one"
    if layout.control is not None:
        facts["Controls"] = f"{layout.control!r}, shared"
    if assays.n_dropped:
        facts["Left out"] = f"{assays.n_dropped:,} rows with missing values"
    if layout.by:
        counts = summary["status"].str.partition(":")[0].value_counts()
        facts["Assays"] = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    parts: list[Part] = [f"Dose-response of {layout.response!r}", facts, _table(summary, layout)]
    if len(summary) > MOST_ROWS_SHOWN:
        parts.append(f"... and {len(summary) - MOST_ROWS_SHOWN:,} more, which summary() gives.")
    if parallelism is not None:
        parts.append(str(parallelism))
    return [*parts, *_remarks(summary, layout, assays, parallelism)]
