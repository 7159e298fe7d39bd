"""R's `write.table` starts each row with its name, and gives that column no header."""

from collections.abc import Iterator
from itertools import islice

from reweigh.reading.delimited import are_quoted
from reweigh.reading.numbers import is_number
from reweigh.reading.sheets import Sheet


def _body(sheet: Sheet, header: int) -> Iterator[int]:
    return (row for row in range(header + 1, len(sheet.rows)) if any(sheet.rows[row]))


def _possible_names(sheet: Sheet, header: int, width: int) -> list[str]:
    """The rows' first cells, if each row has one more than the header's `width` and those could be R's names."""
    if not width or not all(len(sheet.rows[row]) == width + 1 for row in _body(sheet, header)):
        return []
    firsts = [str(sheet.rows[row][0]) for row in _body(sheet, header)]
    are_names = all(each.lstrip("0") and (each.isdecimal() or not is_number(each)) for each in firsts)
    is_quoted = are_quoted(sheet, list(islice(_body(sheet, header), 1)), 0) == [True]
    return firsts if len(set(firsts)) == len(firsts) and (are_names or is_quoted) else []


def _ends_in_values(sheet: Sheet, header: int, width: int) -> bool:
    """R writes an empty text as "". A bare separator at the end of every row may be a mere habit."""
    rows = list(_body(sheet, header))
    return any(sheet.rows[row][-1] for row in rows) or are_quoted(sheet, rows[:1], width) == [True]


def has_row_names(sheet: Sheet, header: int, width: int) -> bool:
    """Whether there is no doubt of it."""
    if not (names := _possible_names(sheet, header, width)) or not _ends_in_values(sheet, header, width):
        return False
    # Between commas, 1, 2, 3 may be the whole parts of numbers with decimal commas.
    are_counted = all(name.lstrip("0") == str(number) for number, name in enumerate(names, 1))
    return (are_counted and sheet.separator != ",") or all(are_quoted(sheet, [header, next(_body(sheet, header))], 0))


def require_no_row_names(sheet: Sheet, header: int, width: int) -> None:
    """Refuses rows that either end in a spare separator, or have names and an empty last column."""
    if _possible_names(sheet, header, width) and not _ends_in_values(sheet, header, width):
        raise sheet.error(
            header,
            None,
            f"the header has one cell fewer than the rows, which end with {sheet.separator!r}. If they start with R's "
            f"row names, put {sheet.separator!r} at the start of the header. Otherwise put it at the end.",
        )
