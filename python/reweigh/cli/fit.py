"""`reweigh fit`: fits a model to a file, or to each group of its rows, and prints and writes the results."""

from pathlib import Path
from typing import Any

import click
import pandas as pd

import reweigh
from reweigh.cli import tables
from reweigh.cli.cluster import executor_at
from reweigh.cli.messages import counted, in_command_words, listed, say
from reweigh.cli.outputs import require_writable
from reweigh.cli.roles import Use, predictor_uses, response_uses, strongest
from reweigh.cli.values import parse_axes, parse_priors
from reweigh.cli.writing import write_table
from reweigh.errors import InputError
from reweigh.formula.parsing import parse
from reweigh.reading.conversion import Role
from reweigh.reading.table import Source, UserTable, read_table
from reweigh.results.fit import Fit


def _read(source: Source, model: dict[str, Any], by: tuple[str, ...]) -> UserTable:
    """Reads the columns that the model and --by use."""
    formula = parse(model["formula"])
    is_binary = model["family"] == "binomial" and model["trials"] is None
    uses: list[Use] = [
        *((name, Role.LABEL) for name in by),
        *response_uses(formula, is_binary),
        (model["trials"], Role.NUMBER),
        *predictor_uses(formula),
    ]
    table = read_table(source, strongest(uses))
    table.warn_of_gaps()
    return table


def _what_was_saved(fit: Fit, path: Path, without_data: bool) -> str:
    if without_data:
        return f"Saved {path} without the fitted rows. It holds the levels' labels, the draws and summaries of columns."
    columns = listed(list(fit.data.columns))
    return (
        f"Saved {path}. It includes the {counted(fit.n_rows, 'fitted row')} of {columns}. "
        "To leave them out, add --without-data."
    )


def _print_summary(summary: pd.DataFrame, *, is_written: bool) -> None:
    rows = tables.rows_to_show(len(summary), is_written)
    tables.show(tables.as_summary(summary[rows]), len(summary))
    tables.explain_gaps(summary)


def _print_fit(fit: Fit, summary: pd.DataFrame, n_draws: int, *, is_written: bool) -> None:
    """Prints the model, its estimates, its priors and its checks."""
    levels = "".join(f", {count:,} levels of {name}" for name, count in fit.groups.items())
    click.echo(f"{fit.formula}\n{fit.family}, {fit.link} link; {fit.n_rows:,} rows{levels}\n")
    _print_summary(summary, is_written=is_written)
    click.echo(f"\n{tables.of_priors(fit.priors)}")
    click.echo(f"\n{n_draws:,} draws by {fit.diagnostics.method}, {in_command_words(str(fit.diagnostics))}")
    if not fit.diagnostics.ok:
        say("Note: This fit did not pass its checks. Use --method auto.")


def _fit_one(
    table: UserTable,
    model: dict[str, Any],
    level: float,
    *,
    effects: bool,
    save: Path | None,
    without_data: bool,
    output: Path | None,
    report: Path | None,
) -> None:
    with table.locating_errors():
        fit = reweigh.fit(data=table.frame, **model)
    summary = fit.summary(effects, level=level).rename_axis("parameter").reset_index()
    if save:
        fit.save(save, data=not without_data)
        say(_what_was_saved(fit, save, without_data))
    if output:
        write_table(summary, output)
    if report:
        # Matplotlib is slow to import, and only a report needs it.
        from reweigh.cli.report.model import model_report

        model_report(fit, summary, table, level).write(report)
    _print_fit(fit, summary, model["draws"], is_written=output is not None)


def _fit_each(
    table: UserTable,
    model: dict[str, Any],
    level: float,
    *,
    by: tuple[str, ...],
    scheduler: str | None,
    output: Path | None,
    report: Path | None,
) -> None:
    with table.locating_errors(), executor_at(scheduler) as executor:
        summary: pd.DataFrame = reweigh.fit_each(
            data=table.frame, by=by, **model, level=level, sort=False, executor=executor
        )
    for name in ("status", "note"):
        summary[name] = summary[name].map(in_command_words)
    if output:
        write_table(summary, output)
    if report:
        from reweigh.cli.report.model import each_report

        each_report(summary, table, model, list(by), level).write(report)
    shown = summary if summary["note"].any() else summary.drop(columns="note")
    _print_summary(shown, is_written=output is not None)
    if summary["status"].str.startswith("failed").all():
        raise InputError("No group could be fitted.")


def run(
    source: Source,
    *,
    priors: tuple[str, ...],
    axes: tuple[str, ...],
    proposal: str,
    by: tuple[str, ...],
    effects: bool,
    level: float,
    scheduler: str | None,
    save: Path | None,
    without_data: bool,
    output: Path | None,
    report: Path | None,
    **model: Any,
) -> None:
    """Runs the command. `model` holds the arguments that `fit` and `fit_each` share."""
    require_writable([source.path], save=save, output=output, report=report)
    for_single_fit = {"save": save, "effects": effects, "axes": axes, "proposal": proposal == "normal"}
    misplaced = [option for option, is_given in for_single_fit.items() if is_given]
    if by and misplaced:
        raise InputError(f"--{misplaced[0]} is for a single fit, so it cannot be given with --by.")
    if without_data and not save:
        raise InputError("--without-data says what a saved fit holds, so it needs --save.")
    if scheduler and not by:
        raise InputError("--scheduler spreads many fits over a cluster, so it needs --by.")
    model["priors"] = parse_priors(priors)
    if by:
        table = _read(source, model, by)
        _fit_each(table, model, level, by=by, scheduler=scheduler, output=output, report=report)
    else:
        model |= {"axes": parse_axes(axes), "proposal": proposal}
        table = _read(source, model, by)
        _fit_one(
            table, model, level, effects=effects, save=save, without_data=without_data, output=output, report=report
        )
