"""`reweigh ld50`."""

from pathlib import Path
from typing import Any

import click

from reweigh.cli import tables
from reweigh.cli.assays import AssayResults
from reweigh.cli.cluster import executor_at
from reweigh.cli.messages import say
from reweigh.cli.outputs import require_writable
from reweigh.cli.reading.conversion import Role
from reweigh.cli.reading.table import Source, read_table
from reweigh.cli.reading.text import as_text
from reweigh.cli.roles import strongest
from reweigh.cli.writing import write_table
from reweigh.dose import dose_response
from reweigh.errors import InputError


def run(
    source: Source,
    *,
    percent: tuple[float, ...],
    reference: tuple[str, ...],
    scheduler: str | None,
    output: Path | None,
    report: Path | None,
    **model: Any,
) -> None:
    """`model` holds the arguments of `dose_response`."""
    require_writable([source.path], output=output, report=report)
    if not model["by"] and (reference or scheduler):
        raise InputError(f"--{'reference' if reference else 'scheduler'} is for several assays, so it needs --by.")
    if reference and model["dose_scale"] != "log":
        raise InputError("A ratio needs doses on their own scale, so --reference needs --dose-scale log.")
    labels = [(name, Role.LABEL) for name in (*model["by"], model["replicate"], model["block"])]
    counts = [(model["response"], Role.OUTCOME), (model["trials"], Role.NUMBER)]
    dose = (model["dose"], Role.DOSE if model["dose_scale"] == "log" else Role.NUMBER)
    table = read_table(source, strongest([*labels, dose, *counts]))
    table.warn_of_gaps()
    model["control"] = model["control"] and as_text(model["control"])
    with table.locating_errors(), executor_at(scheduler) as executor:
        curves = dose_response(table.frame, **model, executor=executor)
    results = AssayResults(curves, list(dict.fromkeys(percent)), tuple(map(as_text, reference)), model)

    if output:
        write_table(results.long_table(), output)
    if report:
        from reweigh.cli.report.assays import assay_report

        assay_report(results, table).write(report)
    shown = tables.rows_to_show(len(curves), output is not None)
    for at, (caption, text) in enumerate(results.tables(shown).items()):
        click.echo("\n" * bool(at) + caption)
        tables.show(text, len(curves))
    for remark in results.remarks():
        say(f"Note: {remark}")
    if results.summary["status"].str.startswith("failed").all():
        raise InputError("No curve could be fitted.")
