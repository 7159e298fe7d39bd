"""What a report holds, and how it becomes a page."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import jinja2
import pandas as pd

from reweigh import __version__
from reweigh.cli.messages import notes
from reweigh.cli.tables import TextTable, as_given
from reweigh.files import replacing
from reweigh.reading.table import UserTable

MOST_TABLE_ROWS = 2_000
MOST_DATA_ROWS = 5_000
_ROWS_A_STRIP = 50


@dataclass(frozen=True)
class Table:
    caption: str
    text: TextTable
    flagged: Collection[int] = ()
    """The rows that need the reader's attention."""
    style: str = "results"

    @classmethod
    def of(cls, text: TextTable, caption: str, count: int = 0, flagged: Collection[int] = ()) -> "Table":
        """`count` is the number of rows, if `text` holds only the first."""
        if count > len(text.rows):
            caption += f" These are the first {len(text.rows):,} of {count:,} rows; --output writes them all."
        return cls(caption, text, set(flagged))


@dataclass(frozen=True)
class Picture:
    svg: str
    """In base64. Inside an img element, nothing in it can run or load."""
    description: str
    caption: str


Part: TypeAlias = str | Table | Picture


@dataclass(frozen=True)
class Verdict:
    is_good: bool
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Report:
    title: str
    source: str
    subtitle: str
    verdict: Verdict
    sections: dict[str, Sequence[Part]]

    def write(self, path: Path) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__name__.rpartition(".")[0], ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = environment.get_template("page.html").render(report=self, notes=notes(), version=__version__)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))


def data_parts(table: UserTable) -> list[Part]:
    """The values as they were read, each row with its number in the file."""
    frame, count = table.frame.head(MOST_DATA_ROWS), len(table.frame)
    lines = pd.Series([table.sheet.lines[row] for row in table.columns[0].rows[: len(frame)]])
    text = as_given(pd.concat([lines.rename("line" if table.sheet.separator else "row"), frame], axis="columns"))
    shown = f"The first {len(frame):,} of the {count:,} rows" if count > len(frame) else f"The {count:,} rows"
    step = min(max(-(-len(frame) // 3), 8), _ROWS_A_STRIP)
    strips = (text.rows[first : first + step] for first in range(0, len(frame), step))
    return [
        f"{shown} of {table.sheet.name}, as they were read.",
        *(Table("", replace(text, rows=rows), style="data") for rows in strips),
    ]
