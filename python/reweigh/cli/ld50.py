"""`reweigh ld50`."""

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
    """`given` holds the fields of `AssaySheet`, and the other arguments of `dose_response`."""
    require_writable([source.path], output=output, report=report)
    sheet = AssaySheet(**{each.name: given.pop(each.name) for each in fields(AssaySheet)})
    if not sheet.has_several_assays and (reference or scheduler):
        raise InputError(f"--{'reference' if reference else 'scheduler'} is for several assays, so it needs --by.")
    if reference and sheet.dose_scale != "log":
        raise InputError("A ratio needs doses on their own scale, so --reference needs --dose-scale log.")
    table = sheet.read(source)
    frame, columns = sheet.as_long(table)
    model = given | columns
    model["control"] = model["control"] and as_text(model["control"])
    with table.locating_errors(len(sheet.responses)), executor_at(scheduler) as executor:
        curves = dose_response(frame, **model, sort=False, executor=executor)
    percents = list(dict.fromkeys(percent))
    results = AssayResults(
        curves,
        percents,
        tuple(map(as_text, reference)),
        model,
        sheet.in_words(source),
        len(sheet.responses) if sheet.columns_are == "times" else 1,
    )

    if output:
        write_table(results.long_table(), output)
    if report:
        from reweigh.cli.report.assays import assay_report

        assay_report(results, table).write(report)
    shown = tables.rows_to_show(len(curves), output is not None)
    for caption, text in results.tables(shown).items():
        click.echo(caption)
        tables.show(text, len(curves))
        click.echo()
    click.echo(results.columns_used)
    for remark in results.remarks():
        say(f"Note: {remark}")
    if results.summary["status"].str.startswith("failed").all():
        raise InputError("No curve could be fitted.")
