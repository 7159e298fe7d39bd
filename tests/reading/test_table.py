"""Files as people save and type them give the clean file's values, or a message that names the cell and the cause."""

import csv
import datetime
import io
import unicodedata
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reweigh.errors import InputError, collected_warnings
from reweigh.reading.conversion import Role
from reweigh.reading.table import Source, read_table

ROLES = {"strain": Role.LABEL, "conc": Role.NUMBER, "dead": Role.OUTCOME, "total": Role.NUMBER}
CLEAN = "strain,conc,dead,total\nSüd,0.5,1,20\nSüd,1.125,9,20\nLab,2,15,20\nLab,1250.5,1100,1200\n"
ROWS = [["Süd", 0.5, 1, 20], ["Süd", 1.125, 9, 20], ["Lab", 2, 15, 20], ["Lab", 1250.5, 1100, 1200]]
HEADER = list(ROLES)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace(",", " ")
FROM_R = '"strain" "conc" "dead" "total"\n' + "".join(
    f'"{3 * n}" "{a}" {b} {c} {d}\n' for n, (a, b, c, d) in enumerate(ROWS)
)
WITH_NOTES = CLEAN.replace("\n", ",\n").replace("total,", "total,note")


class Reading(NamedTuple):
    """The rows that were read, and the notes that were given."""

    rows: list
    notes: str


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "assay"

    def read(content, roles=ROLES, known=None, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with collected_warnings() as notes:
            table = read_table(Source(str(path), **options), roles, known=known)
            table.warn_of_gaps()
        rows = table.frame.astype(object).where(table.frame.notna(), None).to_numpy().tolist()
        return Reading(rows, notes=" ".join(map(str, notes)))

    return read


def workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    content = io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(content)
    return content.getvalue()


ORDINARY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": SPACED,
    "columns lined up with spaces": "".join(f"  {line.replace(' ', '    ')} \n" for line in SPACED.splitlines()),
    "columns lined up with tabs and spaces": SPACED.replace(" ", "\t", 3).replace(" ", " \t\t"),
    "spaces below a title that has the names": "dead total by conc strain\n\n" + SPACED,
    "spaces below NumPy's header": "# " + SPACED,
    "row names": FROM_R,
    "row names between tabs": FROM_R.replace(" ", "\t"),
    "row names between commas": FROM_R.replace(" ", ","),
    "row names and an empty last column": FROM_R.replace("\n", ' ""\n').replace('"total" ""', '"total" "note"'),
    "bare row names": "strain conc dead total\n"
    + "".join(f"{n} {line}\n" for n, line in enumerate(SPACED.splitlines()) if n),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250,5;1100;1200", "1.250,5;1.100;1.200"),
    "thousands spaces": GERMAN.replace("1250,5;1100;1200", "1\xa0250,5;1\u202f100;1 200"),
    "thousands commas": CLEAN.replace("1250.5,1100,1200", '"1,250.5","1,100","1,200"'),
    "title rows": "Assay 3; larvae, 24 h\nconc,mg/L\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\nLab,2", "\n\n  \n,,,\nLab,2") + ",,,\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in CLEAN.splitlines()),
    "separator after each row of data": CLEAN.replace("0\n", "0,\n"),
    "stray spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \u200b\n "),
    "header case": CLEAN.replace("strain,conc", "STRAIN,Conc"),
    "commented header": "# " + CLEAN,
    "decomposed accent": CLEAN.replace("ü", unicodedata.normalize("NFD", "ü"), 1),
    "exponents and full-width digits": CLEAN.replace("0.5,1,", "5E-01,\uff11,"),
    "exponents after three decimal commas": GERMAN.replace(";0,5", ";5,000E-01").replace("1,125;", "1,125E+00;"),
    "full-width letters": CLEAN.replace("Lab", "\uff2c\uff41\uff42", 1),
    "note of several lines": WITH_NOTES.replace("9,20,", '9,20,"cloudy,\nrepeated"'),
    "workbook": workbook(data=[HEADER, *ROWS]),
    "table away from the corner": workbook(data=[["Title"], [], *([None, *row] for row in [HEADER, *ROWS])]),
    "notes sheet first": workbook(notes=[["About", "conc"]], data=[HEADER, *ROWS]),
    "numbers as text": workbook(data=[HEADER, *([str(cell) for cell in row] for row in ROWS)]),
    "decimal comma beside true numbers": workbook(data=[HEADER, ["Süd", "0,5", 1, 20], *ROWS[1:]]),
    "merged labels": workbook(data=[HEADER, *ROWS], merge="A2:A3"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_give_the_clean_values_quietly(read, name):
    assert read(ORDINARY[name]) == (ROWS, "")


NOTED = {
    "Skipped line 2: units": CLEAN.replace("total\n", "total\n,mg/L,-,-\n"),
    "Skipped line 4: the header again": CLEAN.replace("Lab,2", "strain,conc,dead,total\nLab,2"),
    "Skipped line 7: text alone": CLEAN + "\nScored after 24 h\n",
    "was read as cp1252": CLEAN.encode("cp1252"),
    "was read as UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Skipped line 6: text alone": SPACED + "Scored after a day and a night\n",
    "2 sheets have these columns": workbook(monday=[HEADER, *ROWS], tuesday=[HEADER, ROWS[0]]),
}


@pytest.mark.parametrize("note", NOTED)
def test_what_is_skipped_is_named(read, note):
    rows, notes = read(NOTED[note])
    assert rows == ROWS
    assert note in notes


REFUSED = {
    "line 3: 'conc' is '1,000', which could be 1000 .* or 1 ": CLEAN.replace("1.125", '"1,000"'),
    "line 3: 'conc' is '1.000', which could be 1 .* or 1000 ": "strain;conc;dead;total\na;10;1;9\na;1.000;5;9\n",
    "line 2: 'conc' is '1.000', which could": "strain\tconc\tdead\ttotal\na\t1.000\t1\t9\na\t10\t5\t9\n",
    "line 5: 'total' is '1.200', which could": GERMAN.replace("1200", "1.200"),
    "line 2: 'conc' is '<0.5', which is a bound": CLEAN.replace("0.5,1,", "<0.5,1,"),
    "line 4: 'conc' is '10 mg', which has a unit": CLEAN.replace(",2,", ",10 mg,"),
    "line 4: 'conc' is '10²', which": CLEAN.replace(",2,", ",10²,"),
    "line 4: 'conc' is '1_0', which is not a number": CLEAN.replace(",2,", ",1_0,"),
    "line 4: 'dead' is '-', which is not a number": CLEAN.replace("15", "-"),
    "line 6: 'Total' marks a totals row": CLEAN + "Total,,1125,1260\n",
    "line 6: 'Mean' marks a totals row": CLEAN + "Mean,313.5,281,315\n",
    "line 6: 'Average' marks a totals row": CLEAN + "Average,313.5,281,315\nSD,625,546,590\n",
    "line 4: 'Süd Total' marks a totals row": CLEAN.replace("Lab,2", "Süd Total,,10,40\nLab,2"),
    "line 6: it holds the sums": CLEAN + ",1254.125,1125,1260\n",
    "line 5: 'strain' is 'LAB', but line 4 has 'Lab'.* letter case": CLEAN.replace("Lab,1250", "LAB,1250"),
    "line 5: 'strain' is 'Lab.', but line 4 has 'Lab'": CLEAN.replace("Lab,1250", "Lab.,1250"),
    "line 3: 'strain' is empty.* fill it down": CLEAN.replace("Süd,1.", ",1.").replace("Lab,1250", ",1250"),
    "line 2: it has 5 cells, but the header has 4": CLEAN.replace("0.5,1,", "0,5,1,"),
    "line 2: it has 6 cells, but the header has 5": WITH_NOTES.replace("0.5,1,", "0,5,1,"),
    "line 3: a quotation mark is left open": WITH_NOTES.replace("9,20,", '9,20,"cloudy'),
    "line 5: its cells are not separated by ';'": GERMAN.replace("Lab;1250,5;1100;1200", "Lab,8,19,20"),
    "line 3: 'conc' is 'Strain B', which stands alone": "conc,dead,total,strain\n1,2,9,a\nStrain B\n1,3,9,a\n",
    "line 4: 'dead' is '75%', which is a percentage": CLEAN.replace("15", "75%"),
    "line 1: a second column is named 'dead'": WITH_NOTES.replace("note", "dead"),
    "no column 'conc'. Did you mean 'concn'": "Title\n" + CLEAN.replace("conc", "concn"),
    "is not text in UTF-8 or .*encoding=": b"\x81\x8d" + CLEAN.encode(),
    "line 3: 'strain' is 'NA', .* empty the cell.* exact_labels=True": CLEAN.replace("Süd,1.", "NA,1."),
    "line 3: it has 3 cells, but the header has 4.* write NA": SPACED.replace(" 9 ", "  "),
    "line 1: the header has one cell fewer .* row names": "strain;conc;dead;total;note\n1;a;5;1;9;\n2;a;5;2;9;\n",
    "line 2: it has 5 cells, but the header has 4. If the rows start": "conc,dead,total,strain\n1,5,1,9,a\n2,5,2,9,a\n",
    "is empty": " \n",
    "no data below it": "strain,conc,dead,total\n,,,\n",
    "has no header": "1,2,3,4\n",
    "cannot be read as a workbook": workbook(data=[HEADER, *ROWS])[:300],
    "cell B3: 'conc' is '#DIV/0!'": workbook(data=[HEADER, ROWS[0], ["Süd", "#DIV/0!", 9, 20]]),
    "cell A2: 'strain' is '#REF!'": workbook(data=[HEADER, ["#REF!", 1, 9, 20]]),
    "cell B2: .* a date": workbook(data=[HEADER, ["Süd", datetime.date(2024, 5, 1), 9, 20]]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_ambiguous_files_are_refused_with_the_place_and_the_cause(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


def test_options_settle_what_is_ambiguous(read):
    assert read('x\n"1,000"\n', {"x": Role.NUMBER}, decimal="point").rows == [[1000]]
    assert read('x\n"1,000"\n', {"x": Role.NUMBER}, decimal="comma").rows == [[1]]
    assert read("g\nAa\naa\n", {"g": Role.LABEL}, exact_labels=True).rows == [["Aa"], ["aa"]]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").rows == ROWS
    two = workbook(monday=[HEADER, ROWS[0]], tuesday=[HEADER, *ROWS])
    assert read(two, sheet="Tuesday") == read(two, sheet="2") == (ROWS, "")
    with pytest.raises(InputError, match="Did you mean 'tuesday'"):
        read(two, sheet="tusday")


def test_a_mark_that_contradicts_the_option_is_refused(read):
    with pytest.raises(InputError, match=r"line 3: 'x' is '0\.5', but decimal= says"):
        read("x\n2\n0.5\n", {"x": Role.NUMBER}, decimal="comma")


def test_a_header_of_numbers_can_be_repeated_too(read):
    rows, notes = read("g,24\na,1\ng,24\nb,24\n", {"g": Role.LABEL, "24": Role.NUMBER})
    assert rows == [["a", 1], ["b", 24]]
    assert "line 3: the header again" in notes


def test_an_observation_that_looks_like_a_total_is_read_at_the_top(read):
    roles = {"g": Role.LABEL, "x": Role.NUMBER}
    with pytest.raises(InputError, match="move it to the top"):
        read("g,x\nlow,1\nhigh,5\naverage,2\n", roles)
    assert len(read("g,x\naverage,2\nlow,1\nhigh,5\n", roles).rows) == 3


def test_na_is_missing_among_numbers_even_if_those_are_labels(read):
    rows, notes = read("g,x\nNA,NA\n007,1\n1e3,1e3\n7,2\n", {"g": Role.LABEL, "x": Role.EITHER})
    assert rows == [[None, None], ["007", 1], ["1e3", 1000], ["7", 2]]
    assert "'x' in line 2" in notes


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_a_bare_na_among_quoted_labels_is_missing(read, separator):
    text = '"x"|"g"\n1|"a ""b""| c"\n2|NA\n3|"two\nlines"\n4|NA\n'.replace("|", separator)
    assert [label for _, label in read(text, {"x": Role.NUMBER, "g": Role.LABEL}).rows][1::2] == [None, None]


@pytest.mark.parametrize("text", ["g\nEU\nNA\n", 'g\n"EU"\n"NA"\n', workbook(data=[["g"], ["EU"], ["NA"]])])
def test_any_other_na_is_a_label_only_if_the_user_or_the_fit_says_so(read, text):
    with pytest.raises(InputError, match="may be a label or a missing value"):
        read(text, {"g": Role.LABEL})
    assert read(text, {"g": Role.LABEL}, exact_labels=True) == ([["EU"], ["NA"]], "")
    assert read(text, {"g": Role.LABEL}, known={"g": ["NA"]}) == ([["EU"], ["NA"]], "")


def test_sodium_is_a_label(read):
    assert read("g\nK\nNa\n", {"g": Role.LABEL}).rows == [["K"], ["Na"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["µ", "°C", "é", "ß", "±", "€", "½", "Ø", "µg/L", "²", "™"])
@pytest.mark.parametrize("form", ["g\n{0}\n", "g;x\n{0};1\n{0};2\n", "g,x\n" + "a,1.5\n" * 900 + "{0},2\n"], ids=len)
def test_one_odd_letter_is_read_rightly_in_each_usual_encoding(read, form, word, encoding):
    assert read(form.format(word).encode(encoding), {"g": Role.LABEL}).rows[-1] == [word]


def test_either_remedy_settles_doubtful_row_names(read):
    text = "x\ty\n1\t5\t\n2\t7\t\n"
    roles = {"x": Role.NUMBER}
    assert read("\t" + text, roles).rows == [[5], [7]]
    assert read(text.replace("y", "y\t"), roles).rows == [[1], [2]]


def test_a_bare_predictor_never_turns_into_categories_through_bad_cells(read):
    assert read("x\nlow\nhigh\n2x\n", {"x": Role.EITHER}).rows == [["low"], ["high"], ["2x"]]
    assert read("x\nA\n007\n1e3\n", {"x": Role.EITHER}).rows == [["A"], ["007"], ["1e3"]]
    for cells in (
        "1\n2\n<0.5",
        "1\n2\nthree",
        "10 mg\n20 mg",
        "007\n008",
        "2\n(1.5)\n(3)",
        "2-\n3-",
        "4\nND\nND\nn.d.",
    ):
        with pytest.raises(InputError, match=r"write C\(x\)"):
            read(f"x\n{cells}\n", {"x": Role.EITHER})


def test_a_last_row_that_holds_one_number_is_data(read):
    assert read(CLEAN + ",8,,\n").rows == [*ROWS, [None, 8, None, None]]


def test_yes_and_no_in_any_case_are_an_outcome(read):
    assert read("y\nYes\nyes\nNO\nNA\nTRUE\n", {"y": Role.OUTCOME}).rows == [[1], [1], [0], [None], [1]]
    assert read(workbook(data=[["y"], [True], [1], [False]]), {"y": Role.OUTCOME}).rows == [[1], [1], [0]]


def test_columns_that_differ_only_in_case_are_told_apart(read):
    assert read("N,n\n1,2\n", {"n": Role.NUMBER, "N": Role.NUMBER}).rows == [[2, 1]]


def test_new_labels_are_held_against_the_fits(read):
    assert read("g\n7.0\n007\n", {"g": Role.LABEL}, known={"g": ["7"]}).rows == [["7"], ["007"]]
    with pytest.raises(InputError, match="line 2: 'g' is 'LAB', but the fit has 'Lab'"):
        read("g\nLAB\n", {"g": Role.LABEL}, known={"g": ["Lab"]})


def test_a_label_that_happens_to_be_total_is_data(read):
    assert len(read(CLEAN.replace("Lab", "Total")).rows) == 4
    assert len(read("g\nlow\nhigh\naverage\n", {"g": Role.LABEL}, known={"g": ["average"]}).rows) == 3
    rng = np.random.default_rng(1)
    lines = [f"{rng.choice(['low', 'average', 'high', 'total'])},{rng.poisson(2)}\n" for _ in range(1000)]
    assert len(read("g,y\n" + "".join(lines), {"g": Role.LABEL, "y": Role.NUMBER}).rows) == 1000


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.floats(-1e7, 1e7).map(lambda value: round(value, 3)), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["{:.10g}", "{:.3f}", "{:,.3f}", "{:.9E}"]),
)
def test_numbers_in_any_convention_are_read_rightly(read, values, separator, mark, form):
    values = [*values, 0.5]
    text = io.StringIO()
    cells = [form.format(value).translate(str.maketrans(".,", ",." if mark == "," else ".,")) for value in values]
    csv.writer(text, delimiter=separator).writerows([["id", "x"], *enumerate(cells)])
    np.testing.assert_allclose(np.ravel(read(text.getvalue(), {"x": Role.NUMBER}).rows), values, rtol=1e-9)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*',,;\n\n\r" 0123.-e#', "a", "A", "x", "NA", "Total", "\0"]), max_size=30))
@pytest.mark.parametrize("header", ["x", "g,x", "g;x;note"])
def test_no_text_crashes_the_reader(read, header, pieces):
    roles = {name: role for name, role in {"g": Role.LABEL, "x": Role.EITHER}.items() if name in header}
    try:
        rows, _ = read(f"{header}\n{''.join(pieces)}", roles)
    except InputError as error:
        rows = str(error)
    assert rows


def test_a_column_with_another_use_is_not_offered_for_an_absent_one(read):
    with pytest.raises(InputError, match=r"no column 'herd'\. There are: "):
        read("Period,y\n1,2\n", dict.fromkeys(["period", "y", "herd"], Role.NUMBER))
