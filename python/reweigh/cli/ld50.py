"""`reweigh ld50`: reads an assay sheet, fits its curves, and prints and writes the results."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from reweigh.cli import tables
from reweigh.cli.assay_sheet import AssaySheet
from reweigh.cli.assays import AssayResults
from reweigh.cli.cluster import executor_at
from reweigh.cli.messages import say
from reweigh.cli.outputs import require_writable
from reweigh.cli.writing import write_table
from reweigh.dose import dose_response
from reweigh.errors import InputError
from reweigh.reading.table import Source
from reweigh.reading.text import as_text


def _require_compatible_options(sheet: AssaySheet, reference: tuple[str, ...], scheduler: str | None) -> None:
    if reference and not sheet.has_several_assays:
        raise InputError("--reference is for several assays, so it needs --by.")
    if scheduler and not sheet.has_several_assays:
        raise InputError("--scheduler is for several assays, so it needs --by.")
    if reference and sheet.dose_scale != "log":
        raise InputError("A ratio needs doses on their own scale, so --reference needs --dose-scale log.")


def _print(results: AssayResults, *, is_written: bool) -> None:
    """Prints the tables on standard output, and the remarks on standard error."""
    n_assays = len(results.curves)
    for caption, text in results.tables(tables.rows_to_show(n_assays, is_written)).items():
        click.echo(caption)
        tables.show(text, n_assays)
        click.echo()
    click.echo(results.columns_used)
    for remark in results.remarks():
        say(f"Note: {remark}")


def run(
    source: Source,
    *,
    percent: tuple[float, ...],
    reference: tuple[str, ...],
    scheduler: str | None,
    output: Path | None,
    report: Path | None,
    **given: Any,
) -> None:
    """Runs the command. `given` holds the fields of `AssaySheet`, and the other arguments of `dose_response`."""
    require_writable([source.path], output=output, report=report)
    sheet = AssaySheet(**{field.name: given.pop(field.name) for field in fields(AssaySheet)})
    _require_compatible_options(sheet, reference, scheduler)

    table = sheet.read(source)
    frame, column_arguments = sheet.as_long(table)
    model = given | column_arguments
    if model["control"]:
        # The file's labels were tidied as they were read, so a label that was typed must be tidied to match.
        model["control"] = as_text(model["control"])
    with table.locating_errors(len(sheet.responses)), executor_at(scheduler) as executor:
        curves = dose_response(frame, **model, sort=False, executor=executor)
    results = AssayResults(
        curves,
        percents=list(dict.fromkeys(percent)),
        reference=tuple(map(as_text, reference)),
        model=model,
        columns_used=sheet.in_words(source),
        n_times=len(sheet.responses) if sheet.columns_are == "times" else 1,
    )

    if output:
        write_table(results.long_table(), output)
    if report:
        # Matplotlib is slow to import, and only a report needs it.
        from reweigh.cli.report.assays import assay_report

        assay_report(results, table).write(report)
    _print(results, is_written=output is not None)
    if results.summary["status"].str.startswith("failed").all():
        raise InputError("No curve could be fitted.")
