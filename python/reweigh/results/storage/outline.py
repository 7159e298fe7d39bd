"""What a file keeps in place of the fitted rows, as a record, and back."""

from reweigh.data.outline import KINDS, ColumnOutline, Outline
from reweigh.model.recipe import Recipe
from reweigh.results.storage.checks import Record, require
from reweigh.results.storage.made_up import compared_with, levels_by_column


def of_outline(recipe: Recipe) -> Record:
    """It keeps only the labels that the formula or its coding holds anyway. Others may be names or outcomes."""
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


def to_outline(record: Record, names: list[str]) -> Outline:
    """`names` are the columns that the model uses."""
    columns = {each["name"]: _column(each) for each in record["columns"]}
    require(columns.keys() == set(names), "the columns")
    counts = [record["n_rows"], record["n_dropped"]]
    require(all(type(count) is int and 0 <= count < 2**63 for count in counts) and record["n_rows"], "the rows' counts")
    return Outline(record["n_rows"], columns)
