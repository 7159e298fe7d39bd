"""What a report holds, and how it becomes a page."""

import math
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

# A report shows this many rows of results, and of data. More would make the page larger and slower to open.
MOST_TABLE_ROWS = 2_000
MOST_DATA_ROWS = 5_000
# The data are cut into narrow tables, called strips, of which about this many fit side by side.
_STRIPS_ACROSS = 3
# A very short strip would be mostly heading, and a very long one would not fit on a printed page.
_SHORTEST_STRIP = 8
_LONGEST_STRIP = 50


@dataclass(frozen=True)
class Table:
    caption: str
    text: TextTable
    flagged: Collection[int] = ()
    """The rows that need the reader's attention."""
    style: str = "results"
    """The table's class in page.css."""

    @classmethod
    def of(cls, text: TextTable, caption: str, count: int = 0, flagged: Collection[int] = ()) -> "Table":
        """Makes a table of results. If `text` holds only the first of `count` rows, the caption says so."""
        if count > len(text.rows):
            caption += f" These are the first {len(text.rows):,} of {count:,} rows; --output writes them all."
        return cls(caption, text, set(flagged))


@dataclass(frozen=True)
class Picture:
    svg: str
    """The image in base64. The page puts it in an img element, where nothing in it can run or load."""
    description: str
    """The text for readers who cannot see the image."""
    caption: str


# A section of a report is a series of these. A text is a paragraph.
Part: TypeAlias = str | Table | Picture


@dataclass(frozen=True)
class Verdict:
    """The banner at the top of a report, which says whether its numbers can be relied on."""

    is_good: bool
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Report:
    title: str
    source: str
    """The name of the file that was analysed."""
    subtitle: str
    verdict: Verdict
    sections: dict[str, Sequence[Part]]

    def write(self, path: Path) -> None:
        """Writes the page, with the warnings that the running command has given about the data."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("reweigh.cli.report", ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = environment.get_template("page.html").render(report=self, notes=notes(), version=__version__)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))


def data_parts(table: UserTable) -> list[Part]:
    """Shows the values as they were read, each row with its number in the file."""
    frame = table.frame.head(MOST_DATA_ROWS)
    n_rows = len(table.frame)
    n_shown = len(frame)
    lines = [table.sheet.lines[row] for row in table.sheet_rows[:n_shown]]
    numbering = pd.Series(lines, name="row" if table.sheet.is_workbook else "line")
    text = as_given(pd.concat([numbering, frame], axis="columns"))

    length = min(max(math.ceil(n_shown / _STRIPS_ACROSS), _SHORTEST_STRIP), _LONGEST_STRIP)
    strips = (replace(text, rows=text.rows[start : start + length]) for start in range(0, n_shown, length))
    which = f"The first {n_shown:,} of the {n_rows:,} rows" if n_rows > n_shown else f"The {n_rows:,} rows"
    return [
        f"{which} of {table.sheet.name}, as they were read.",
        *(Table(caption="", text=strip, style="data") for strip in strips),
    ]
