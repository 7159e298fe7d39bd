"""What a file keeps in place of the fitted rows, as a record, and back."""

from reweigh.data.outline import KINDS, ColumnOutline, Outline
from reweigh.model.recipe import Recipe
from reweigh.results.storage.checks import Record, require
from reweigh.results.storage.made_up import compared_with, levels_by_column


def of_outline(recipe: Recipe) -> Record:
    """The columns' kinds and the rows' counts.

    Labels may be names or outcomes, so only those that the formula or its coding holds anyway are kept.
    """
    levels = levels_by_column(recipe)
    constants = compared_with(recipe)
    columns = []
    for name, column in recipe.outline.columns.items():
        held = {*levels.get(name, []), *constants.get(name, [])}
        labels = [label for label in column.labels if label in held]
        columns.append({"name": name, "kind": column.kind, "labels": labels})
    return {"columns": columns, "n_rows": len(recipe.rows), "n_dropped": recipe.n_dropped}


def _column(record: Record) -> ColumnOutline:
    labels = record["labels"]
    require(record["kind"] in KINDS, "the columns")
    require(isinstance(labels, list) and all(isinstance(label, str) for label in labels), "the columns' labels")
    return ColumnOutline(record["kind"], labels)


def _is_count(value: object) -> bool:
    """Whether `len` could return this. Booleans do not count."""
    return type(value) is int and 0 <= value < 2**63


def to_outline(record: Record, names: list[str]) -> Outline:
    """The record's outline. It must describe exactly `names`, the columns that the model uses."""
    columns = {each["name"]: _column(each) for each in record["columns"]}
    require(columns.keys() == set(names), "the columns")
    n_rows = record["n_rows"]
    require(_is_count(n_rows) and n_rows > 0 and _is_count(record["n_dropped"]), "the rows' counts")
    return Outline(n_rows, columns)
