"""R's `write.table` starts each row with its name, and gives that column no header."""

from collections.abc import Iterator

from reweigh.reading.delimited import SPACES, are_quoted
from reweigh.reading.sheets import Sheet


def _body(sheet: Sheet, header: int) -> Iterator[int]:
    return (row for row in range(header + 1, len(sheet.rows)) if any(sheet.rows[row]))


def _ends_in_values(sheet: Sheet, header: int) -> bool:
    """R writes an empty text as "", so only a bare separator at the end of every row may be a mere habit."""
    rows = list(_body(sheet, header))
    return any(sheet.rows[row][-1] for row in rows) or are_quoted(sheet, rows[:1], len(sheet.rows[rows[0]]) - 1)[0]


def has_row_names(sheet: Sheet, header: int, width: int) -> bool:
    """Whether every row has one cell more than the header's `width`, and the first cells look like R's names."""
    if not width or not all(len(sheet.rows[row]) == width + 1 for row in _body(sheet, header)):
        return False
    rows = list(_body(sheet, header))
    firsts = [str(sheet.rows[row][0]) for row in rows]
    if not firsts or len(set(firsts)) < len(firsts):
        return False
    if firsts == [str(number) for number in range(1, len(firsts) + 1)] and sheet.separator != ",":
        # Between commas, such cells may be the whole parts of numbers with decimal commas.
        return True
    is_quoted = all(are_quoted(sheet, [header, rows[0], rows[-1]][: len(rows) + 1], 0))
    return is_quoted and (all(map(str.isdecimal, firsts)) or _ends_in_values(sheet, header))


def require_clear_row_names(sheet: Sheet, header: int) -> None:
    if sheet.separator != SPACES and not _ends_in_values(sheet, header):
        raise sheet.error(
            header,
            None,
            f"the header has one cell fewer than the rows, which start with a number and end with {sheet.separator!r}. "
            f"If those numbers are R's row names, put {sheet.separator!r} at the start of the header. Otherwise put it "
            "at the end.",
        )
