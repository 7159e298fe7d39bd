"""What only workbooks have: merged cells, formulas and far strays."""

import io
import random
import subprocess
import sys

import openpyxl
import pytest
import xlsxwriter
from cases import DATA

import reweigh as rw

SHEETS = DATA / "sheets"
pytestmark = pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")


def xlsx(path, **cells):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 2], [3, 4]]:
        book.active.append(row)
    for cell, value in cells.items():
        book.active[cell] = value
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


@pytest.mark.parametrize("name", ["merged.ods", "merged.xls", "stray.xls"])
def test_a_merged_cell_counts_for_each_of_its_rows(name):
    rows = rw.read(SHEETS / name, ["g", "x", "y"]).to_numpy().tolist()
    assert rows == [["a", 1, 2], ["a", 2, 0.25], ["b", 3, 4], ["b", 4, 5]]


@pytest.mark.parametrize("cell", ["XFD1", "XFD200", "A1048576", "Z9000"])
def test_a_stray_cell_within_reach_changes_nothing(cell, tmp_path):
    assert rw.read(xlsx(tmp_path, **{cell: "stray"}), ["x", "y"]).to_numpy().tolist() == [[1, 2], [3, 4]]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_a_far_stray_cell_is_named_under_a_cap_on_memory(tmp_path):
    cells = ["XFD5000", "Z1048576", "XFD1048576"]
    paths = [xlsx(tmp_path, **{cell: 1}).rename(tmp_path / f"{cell}.xlsx") for cell in cells] + [SHEETS / "stray.ods"]
    script = """if True:
        import resource, sys, reweigh
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        for path in sys.argv[1:]:
            try:
                reweigh.read(path)
            except reweigh.InputError as error:
                print(error)
    """
    lines = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True).stdout.splitlines()
    for line, cell in zip(lines, [*cells, "IV65536"], strict=True):
        assert f"cell {cell}: this cell lies far from the others" in line


def with_formulas(path, *values):
    with xlsxwriter.Workbook(path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for row, value in enumerate(values, 1):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}-1", value=value)
    return path / "a.xlsx"


def test_formulas_without_values_are_refused_where_they_are_used(tmp_path):
    for make in (lambda: xlsx(tmp_path, B2="=A2+1"), lambda: with_formulas(tmp_path, 0, 0)):
        with pytest.raises(rw.InputError, match=r"cell B2: 'y' is .*formula without a value.*Ctrl\+Shift\+F9"):
            rw.read(make())
        assert len(rw.read(make(), "x")) == 2


def test_formulas_with_values_are_read_even_if_one_is_zero(tmp_path):
    assert rw.read(with_formulas(tmp_path, 0, 1)).y.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["office.xls", "office.xlsx", "office.ods"])
def test_a_damaged_workbook_is_read_or_refused(name, tmp_path):
    whole = (SHEETS / name).read_bytes()
    rng = random.Random(1)
    n_refused = 0
    for _ in range(150):
        content = io.BytesIO(whole)
        content.seek(rng.randrange(8, len(whole)))
        if rng.random() < 0.2:
            content.truncate()
        else:
            content.write(rng.randbytes(3))
        (tmp_path / name).write_bytes(content.getvalue())
        try:
            rw.read(tmp_path / name)
        except rw.InputError:
            n_refused += 1
    assert 0 < n_refused < 150
