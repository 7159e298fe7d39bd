"""R's `write.table` starts each row with its name, and gives that column no header.

Throughout, `header` is the row of the header, and `width` is its number of cells.
"""

from collections.abc import Iterator

from reweigh.reading.delimited import are_quoted
from reweigh.reading.numbers import is_number
from reweigh.reading.sheets import Sheet


def _body(sheet: Sheet, header: int) -> Iterator[int]:
    """Yields the rows below the header that are not empty."""
    return (row for row in range(header + 1, len(sheet.rows)) if any(sheet.rows[row]))


def _is_quoted_in_first_row(sheet: Sheet, header: int, column: int) -> bool:
    return are_quoted(sheet, [next(_body(sheet, header))], column) == [True]


def _could_be_name(cell: str) -> bool:
    """R's row names are words, or whole numbers from 1."""
    return bool(cell.lstrip("0")) and (cell.isdecimal() or not is_number(cell))


def _possible_names(sheet: Sheet, header: int, width: int) -> list[str]:
    """The rows' first cells, if each row has one cell more than the header and those could be names. Otherwise none."""
    if not width or not all(len(sheet.rows[row]) == width + 1 for row in _body(sheet, header)):
        return []
    cells = [str(sheet.rows[row][0]) for row in _body(sheet, header)]
    if not cells or len(set(cells)) < len(cells):
        return []
    return cells if all(map(_could_be_name, cells)) or _is_quoted_in_first_row(sheet, header, 0) else []


def _ends_in_values(sheet: Sheet, header: int, width: int) -> bool:
    """Whether the rows' last cells are values, and not what a spare separator at the end of each row leaves."""
    # R writes an empty text as "".
    return any(sheet.rows[row][-1] for row in _body(sheet, header)) or _is_quoted_in_first_row(sheet, header, width)


def has_row_names(sheet: Sheet, header: int, width: int) -> bool:
    """Whether the rows start with their names, beyond doubt: they count from 1, or are quoted as the header is."""
    names = _possible_names(sheet, header, width)
    if not names or not _ends_in_values(sheet, header, width):
        return False
    count_from_one = all(name.lstrip("0") == str(number) for number, name in enumerate(names, 1))
    # Between commas, 1, 2, 3 may be the whole parts of numbers with decimal commas.
    if count_from_one and sheet.separator != ",":
        return True
    first_row = next(_body(sheet, header))
    return all(are_quoted(sheet, [header, first_row], 0))


def require_no_doubt_of_row_names(sheet: Sheet, header: int, width: int) -> None:
    """Refuses rows that could be read in two ways: with a spare separator at the end, or with names at the start."""
    if _possible_names(sheet, header, width) and not _ends_in_values(sheet, header, width):
        raise sheet.error(
            header,
            None,
            f"the header has one cell fewer than the rows, which end with {sheet.separator!r}. If they start with R's "
            f"row names, put {sheet.separator!r} at the start of the header. Otherwise put it at the end.",
        )
