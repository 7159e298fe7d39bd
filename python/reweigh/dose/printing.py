"""The printout of fitted curves."""

import math

import numpy as np
import pandas as pd

from reweigh.dose.parallel import Parallelism
from reweigh.dose.reading import Assays, Layout
from reweigh.results.display import MOST_ROWS_SHOWN, Part, number

_MOST_NAMED = 5
# The weight of the model with row effects from which the printout points it out.
_SCATTERED = 0.9


def _short(value: float, spread: float) -> str:
    return f"{value:.2e}" if 1e6 <= spread < math.inf else number(value, spread)


def interval_text(estimate: float, lower: float, upper: float, least: float = -math.inf) -> str:
    """An estimate with its interval, or the bound that stands in for it. `least` is the end that bounds nothing."""
    if not math.isnan(estimate):
        # Enough digits to tell the ends of a narrow interval apart.
        shown = [_short(each, min(abs(each), 10 * (upper - lower))) for each in (estimate, lower, upper)]
        return "{} ({}, {})".format(*shown)
    return f"> {number(lower)}" if lower > least else f"< {number(upper)}" if upper < math.inf else "-"


def _table(summary: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    def intervals(name: str, scale: float = 1, least: float = -math.inf) -> list[str]:
        rows = scale * summary[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
        return [interval_text(estimate, lower, upper, least) for estimate, lower, upper in rows.tolist()]

    def decimals(name: str, form: str = ".2f") -> list[str]:
        return ["-" if math.isnan(value) else format(value, form) for value in summary[name]]

    columns = {
        "subjects": summary["subjects"].tolist(),
        "LD50": intervals("ld50", least=0 if layout.is_log else -math.inf),
        "slope": intervals("slope"),
    }
    if summary["controls"].any():
        columns["control mortality"] = decimals("control_mortality", ".1%")
    columns |= {"sd of tanks": decimals("row_sd")} if layout.replicate else {"heterogeneity": decimals("heterogeneity")}
    if layout.block:
        columns["sd of blocks"] = decimals("block_sd")
    columns["status"] = summary["status"].str.partition(":")[0].tolist()
    return pd.DataFrame(columns, index=summary.set_index(layout.by).index if layout.by else [""])


def _remarks(summary: pd.DataFrame, layout: Layout, assays: Assays, parallelism: Parallelism | None) -> list[str]:
    """Each is said once, with the assays that it is about."""
    failures = (summary["status"] + ". ").where(summary["status"].str.startswith("failed"), "")
    texts = (failures + summary["note"]).str.strip()
    about = {text: np.flatnonzero(texts == text) for text in texts.unique()[:MOST_ROWS_SHOWN] if text}
    if not layout.replicate:
        scattered = np.flatnonzero(summary["heterogeneity"] >= _SCATTERED)
        about["The counts scatter more than the binomial allows. The intervals allow for that."] = scattered
    if parallelism is not None:
        about["Fitted alone, without the shared slope."] = np.flatnonzero(~parallelism.shared)
    remarks = []
    for text, indices in about.items():
        names = "; ".join(assays.groups.name(index) for index in indices[:_MOST_NAMED])
        more = f" and {len(indices) - _MOST_NAMED:,} more" if len(indices) > _MOST_NAMED else ""
        remarks += [f"{names}{more}: {text}" if layout.by else text] if len(indices) else []
    return remarks


def printout(
    summary: pd.DataFrame, layout: Layout, assays: Assays, link: str, parallelism: Parallelism | None, level: float
) -> list[Part]:
    scale = f"ln({layout.dose})" if layout.is_log else layout.dose
    facts = {
        "Curve": f"{link} in {scale}{', falling' * layout.falling}{', with one slope' * (parallelism is not None)}",
        "Estimates": f"posterior medians with {100 * level:g}% intervals; the slope is per unit of {scale}",
    }
    if layout.replicate or layout.block:
        effects = " and ".join(repr(name) for name in (layout.replicate, layout.block) if name)
        facts["Effects"] = f"{effects}; LD values are for a typical one"
    if layout.control is not None:
        facts["Controls"] = f"{layout.control!r}, shared"
    if assays.n_dropped:
        facts["Left out"] = f"{assays.n_dropped:,} rows with missing values"
    if layout.by:
        counts = summary["status"].str.partition(":")[0].value_counts()
        facts["Assays"] = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    parts: list[Part] = [f"Dose-response of {layout.response!r}", facts, _table(summary.head(MOST_ROWS_SHOWN), layout)]
    if len(summary) > MOST_ROWS_SHOWN:
        parts.append(f"... and {len(summary) - MOST_ROWS_SHOWN:,} more, which summary() gives.")
    return [*parts, *([str(parallelism)] if parallelism else []), *_remarks(summary, layout, assays, parallelism)]
