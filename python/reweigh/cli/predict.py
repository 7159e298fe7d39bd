"""`reweigh predict`: predicts the rows of a file, or the fitted rows, from a saved fit."""

from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from reweigh.cli import tables
from reweigh.cli.messages import say
from reweigh.cli.outputs import require_writable
from reweigh.cli.roles import Use, predictor_uses, strongest
from reweigh.cli.writing import write_table
from reweigh.formula.parsing import columns_of, parse
from reweigh.reading.conversion import Role
from reweigh.reading.table import Source, UserTable, read_table
from reweigh.results.fit import Fit, load


def _role_as_fitted(role: Role, fitted_kind: str) -> Role:
    """Settles how to read a column by what it held in the fit, whatever its new cells look like."""
    if fitted_kind == "booleans":
        return Role.OUTCOME
    if role is Role.EITHER:
        return Role.LABEL if fitted_kind == "labels" else Role.NUMBER
    return role


def _read(source: Source, fit: Fit, scale: str, groups: str) -> UserTable:
    """Reads the columns that this prediction uses, each in the way that the fit holds it."""
    formula = parse(fit.formula)
    uses: list[Use] = [*predictor_uses(formula)]
    required = formula.predictor_columns(slopes=groups != "typical", groups=False)
    if scale == "outcome":
        trials = [name for name in (fit.trials, *columns_of(formula.trials_addends())) if isinstance(name, str)]
        uses += [(name, Role.NUMBER) for name in trials]
        required = [*required, *trials]
    # A factor's column is optional here, because the library's own error says what to do if it is absent.
    factors = columns_of(*(group.by for group in formula.groups if groups in ("auto", "new")))

    roles = {}
    known_labels = {}
    for name, role in strongest(uses).items():
        if name not in required and name not in factors:
            continue
        fitted = fit._recipe.outline.columns[name]
        roles[name] = _role_as_fitted(role, fitted.kind)
        if fitted.kind == "labels":
            known_labels[name] = fitted.labels
    return read_table(source, roles, optional=set(factors) - set(required), known=known_labels)


def _mention_unseen(unseen: "pd.Series[str]", table: UserTable) -> None:
    """Points out levels that the fit has not seen. A slip in typing a label would otherwise pass for a new level."""
    (rows,) = unseen.to_numpy().nonzero()
    if len(rows):
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        say(f"Note: The fit has not seen the {unseen.iloc[rows[0]]} in {table.place(rows[0])}{more}, so it is new.")


def run(
    source: Source | None, *, saved: str, scale: str, groups: str, level: float, seed: int | None, output: Path | None
) -> None:
    """Runs the command. Without a `source`, it predicts the fitted rows."""
    require_writable([saved, source.path if source else None], output=output)
    fit = load(saved)
    table = _read(source, fit, scale, groups) if source else None
    with table.locating_errors() if table else nullcontext():
        summary = fit.predict(table.frame if table else None, scale, groups, seed).summary(level)
    if table and groups == "auto" and "unseen" in summary:
        _mention_unseen(summary["unseen"], table)

    # The written table keeps all the file's columns. The printed one has room only for those that were used.
    if output:
        all_columns = table.with_unused_columns() if table else fit.data
        write_table(tables.joined(all_columns, summary), output)
    used_columns = table.frame if table else fit.data
    shown = tables.rows_to_show(len(summary), is_written=output is not None)
    tables.show(tables.as_given(used_columns.iloc[shown]) + tables.as_summary(summary.iloc[shown]), len(summary))
    tables.explain_gaps(summary)
