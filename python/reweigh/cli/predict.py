"""`reweigh predict`."""

from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from reweigh.cli import tables
from reweigh.cli.messages import say
from reweigh.cli.outputs import require_writable
from reweigh.cli.roles import predictor_uses, strongest
from reweigh.cli.writing import write_table
from reweigh.formula.parsing import columns_of, parse
from reweigh.reading.conversion import Role
from reweigh.reading.table import Source, UserTable, read_table
from reweigh.results.fit import Fit, load


def _read(source: Source, fit: Fit, scale: str, groups: str) -> UserTable:
    """Reads the columns that this prediction uses, each in the way that the fit holds it."""
    formula = parse(fit.formula)
    fitted = fit._recipe.outline.columns
    uses: list[tuple[object, Role]] = [*predictor_uses(formula)]
    required = formula.predictor_columns(slopes=groups != "typical", groups=False)
    if scale == "outcome":
        counts = strongest((name, Role.NUMBER) for name in (fit.trials, *columns_of(formula.trials_addends())))
        uses, required = [*uses, *counts.items()], [*required, *counts]
    # The library says what to do about a grouping column that is absent.
    grouping = columns_of(*(group.by for group in formula.groups if groups in ("auto", "new")))
    roles = {name: role for name, role in strongest(uses).items() if name in required + grouping}
    known = {}
    for name, role in roles.items():
        if fitted[name].kind == "labels":
            known[name] = fitted[name].labels
            roles[name] = Role.LABEL if role is Role.EITHER else role
        elif fitted[name].kind == "booleans":
            roles[name] = Role.OUTCOME
        elif role is Role.EITHER:
            roles[name] = Role.NUMBER
    return read_table(source, roles, optional=set(grouping) - set(required), known=known)


def _mention_unseen(unseen: "pd.Series[str]", table: UserTable) -> None:
    """A slip in typing a group's label would otherwise pass for a new group."""
    if len(rows := unseen.to_numpy().nonzero()[0]):
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        say(f"Note: The fit has not seen the {unseen.iloc[rows[0]]} in {table.place(rows[0])}{more}, so it is new.")


def run(
    source: Source | None, *, saved: str, scale: str, groups: str, level: float, seed: int | None, output: Path | None
) -> None:
    require_writable([saved, source.path if source else None], output=output)
    fit = load(saved)
    table = _read(source, fit, scale, groups) if source else None
    with table.locating_errors() if table else nullcontext():
        summary = fit.predict(table.frame if table else None, scale, groups, seed).summary(level)
    if table and groups == "auto" and "unseen" in summary:
        _mention_unseen(summary["unseen"], table)
    if output:
        write_table(tables.joined(table.with_unused_columns() if table else fit.data, summary), output)
    shown, rows = tables.rows_to_show(len(summary), output is not None), table.frame if table else fit.data
    tables.show(tables.as_given(rows.iloc[shown]) + tables.as_summary(summary.iloc[shown]), len(summary))
    tables.explain_gaps(summary)
