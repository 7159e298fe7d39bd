"""The sheets that laboratories keep give the long file's table."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cases import DATA
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from reweigh.cli.assay_sheet import AssaySheet
from reweigh.errors import InputError
from reweigh.reading.table import Source

WIDE = pd.DataFrame({"conc": [0, 1, 2, 4, 8], "c": [0, 1, 3, 8, 13], "b": [0, 2, 5, 10, 14], "a": [1, 2, 7, 12, 15]})
LONG = WIDE.melt("conc", var_name="part", value_name="dead").assign(total=15)
RESPONSES = "--response a --response b --response c"
PERCENT = "dose,y\n1,10\n2,20\n4,50\n8,80\n16,100\n"


@pytest.fixture
def table(run):
    def table(data, options):
        text = data if isinstance(data, str) else data.to_csv(index=False)
        run(f"ld50 - {options} --draws 200 -o out.csv", stdin=text)
        return pd.read_csv("out.csv")

    return table


@pytest.fixture
def refusal(run):
    return lambda text, options, status=1: run(f"ld50 - {options}", stdin=text, status=status).stderr


@pytest.mark.parametrize(("kind", "role"), [("tanks", "replicate"), ("times", "by"), ("assays", "by")])
@pytest.mark.parametrize("in_percent", [False, True])
def test_a_wide_sheet_gives_the_long_files_table(table, kind, role, in_percent):
    long = table(LONG, f"--dose conc --response dead --trials total --{role} part")
    wide = WIDE.assign(**{name: (100 * WIDE[name] / 15).round(1) for name in "abc"}) if in_percent else WIDE
    options = f"--dose conc {RESPONSES} --trials 15 --columns-are {kind}"
    if in_percent:
        options += " --in-percent"
    assert_frame_equal(table(wide, options), long.rename(columns={"part": kind.removesuffix("s")}))


def test_dead_and_alive_give_the_long_files_table(table):
    expected = table(LONG, "--dose conc --response dead --trials total --by part")
    data = LONG.assign(alive=15 - LONG.dead).drop(columns="total")
    assert_frame_equal(table(data, "--dose conc --response dead --unaffected alive --by part"), expected)
    falling = table(data, "--dose conc --response alive --unaffected dead --by part --falling")
    assert_frame_equal(falling, expected)


def test_an_empty_cell_of_a_wide_sheet_loses_only_its_own_tank(table):
    options = "--dose conc --trials 15"
    expected = table(LONG.query("part != 'a' or conc == 0"), f"{options} --response dead --replicate part")
    wide = WIDE.assign(a=WIDE.a.where(WIDE.conc == 0))
    assert_frame_equal(table(wide, f"{options} {RESPONSES} --columns-are tanks"), expected)


@pytest.mark.parametrize(
    ("text", "options", "ld50"),
    [
        (PERCENT, "--trials 10 --in-percent", 3.7),
        (PERCENT.replace("0\n", "0 %\n"), "--trials 10 --in-percent", 3.7),
        ("dose  y\n   1  2\n   3  7\n  10 15\n  30 22\n", "--trials 25", 6.7),
    ],
)
def test_the_ld50_is_that_of_glm_in_r(table, text, options, ld50):
    assert table(text, f"--dose dose --response y {options}").estimate[0] == pytest.approx(ld50, rel=0.04)


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 400), st.lists(st.floats(0, 1), min_size=1, max_size=4), st.sampled_from([0, 1, 2, 12]))
def test_a_percentage_is_accepted_when_exactly_one_count_rounds_to_it(tmp_path, trials, shares, decimals):
    counts = np.rint(np.multiply(shares, trials))
    shown = [f"{100 * count / trials:.{decimals}f}" for count in counts]
    (tmp_path / "a.csv").write_text("d,y\n" + "".join(f"1,{each}\n" for each in shown))
    sheet = AssaySheet(
        dose="d",
        dose_scale="log",
        responses=("y",),
        columns_are=None,
        trials=trials,
        unaffected=None,
        in_percent=True,
        by=(),
        replicate=None,
        block=None,
    )
    table = sheet.read(Source(str(tmp_path / "a.csv")))
    gaps = np.abs(100 * np.arange(trials + 1) / trials - np.array(shown, dtype=float)[:, None])
    n_candidates = (gaps <= 0.5 * 10.0**-decimals + 1e-9).sum(axis=1)
    if (n_candidates == 1).all():
        frame, _ = sheet.as_long(table)
        assert frame["y"].tolist() == counts.tolist()
    else:
        with pytest.raises(InputError, match="all round to"):
            sheet.as_long(table)


@pytest.mark.parametrize("extension", ["xlsx", "ods", "xls"])
def test_cells_in_a_percent_format_are_read_as_they_are_shown(run, table, extension):
    line = f"ld50 {DATA}/sheets/percent.{extension} --dose dose --response y --trials 10 --draws 200 -o shares.csv"
    assert "in a percent format. If the response is a percentage" in run(line, status=1).stderr
    assert "25% counts as 0.25" in run(f"{line} --in-percent").stderr
    run(f"{line} --in-percent --unit %")
    expected = table(PERCENT, "--dose dose --response y --trials 10 --in-percent --unit %")
    assert_frame_equal(pd.read_csv("shares.csv"), expected)


def test_a_count_that_is_merged_over_a_doses_tanks_is_refused(refusal):
    book = openpyxl.Workbook()
    content = io.BytesIO()
    for row in [["dose", "y", "n"], [1, 1, 20], [1, 2], [4, 8, 20], [4, 9]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.active.merge_cells("C4:C5")
    book.save(content)
    assert "cell C3: 'n' is 20, merged over" in refusal(content.getvalue(), "--dose dose --response y --trials n")


def test_totals_that_happen_to_mirror_a_few_deaths_are_taken(table):
    assert table("d,y,n\n1,0,20\n2,1,19\n4,2,18\n8,2,18\n", "--dose d --response y --trials n").subjects[0] == 75


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PERCENT, "--trials 10", "line 3: 'y' is 20, which is more than were tested. If the response is a percentage"),
        (PERCENT, "", "add --in-percent, and give --trials the number really tested, not 100"),
        (PERCENT, "--in-percent", "needs --trials"),
        (PERCENT, "--trials 7 --in-percent", "line 2: 'y' is 10, but no count out of 7 rounds to that"),
        (PERCENT, "--trials 300 --in-percent", "line 2: 'y' is 10, which 29 to 31 of 300 all round to"),
        (PERCENT.replace("100", "110"), "--trials 10 --in-percent", "line 6: 'y' is 110, but no count"),
        (PERCENT.replace("10\n", "10%\n"), "--trials 10", "--in-percent"),
        ("dose,y,alive\n1,1,9\n2,3,7\n4,4,6\n", "--trials total", "For a column of survivors, give --unaffected"),
        ("dose,y,alive\n1,1,9\n2,3,7\n4,4,6\n", "--trials alive", "seems to count the survivors"),
        ("dose,y,x\n1,1,19\n2,4,15\n4,9,11\n", "--trials x", "seems to count the survivors"),
        ("dose,y,x\n1,1,20\n2,4,20\n4,9,20\n", "--unaffected x", "it is the number tested"),
        ("dose,y,x %\n1,10,90\n2,40,60\n", "--unaffected 'x %'", "sounds like percentages"),
        ("dose,y,n\nmg/L,%,\n1,4,50\n2,10,50\n", "--trials n", "sounds like percentages"),
        ("dose,y,,\n,A,B,C\n1,0,1,1\n2,2,3,2\n", "--trials 30", "numbers beside 'y' have no heading"),
        ("dose,Dead,\n,y,z\n1,0,1\n", "--trials 30", "Put all headings in one row"),
        ("dose y\n1 2\n3 7\n9 8\nSolvent control 1\n", "--trials 25", "line 5: it has 3 cells"),
        ("dose y\n2 1 2\n3 3 7\n5 9 8\n", "--trials 25", "R's row names, add a name such as id at the start"),
        ("dose,y,note\n2,1,2,\n3,3,7,\n", "--trials 25", "R's row names"),
        ('"dose","y","note"\n"a",1,2,\n"b",3,7,\n', "--trials 25", "R's row names"),
        ("dose,y,alive\n1,1,9\n2,3,-7\n", "--unaffected alive", "'alive' is -7 in line 3"),
        ("dose,y,alive\n1,1,9\n", "--unaffected alive --trials 10", "Give only one"),
        ("dose,y,z\n1,1,9\n", "--response z --trials 10", "--columns-are tanks, .*are times, .*--columns-are assays"),
        ("dose,y,z\n1,1,9\n2,2,11\n", "--response z --trials 10 --columns-are times", "line 3: 'z' is 11"),
        ("dose,y,z\n1,1,9\n-2,2,1\n", "--response z --trials 10 --columns-are tanks", "'dose' is -2 in line 3"),
        ("dose,y,z\n1,1,9\n", "--response Y --trials 10 --columns-are tanks", "the same column"),
        ("dose,y\n1,1\n", "--response y --trials 10 --columns-are tanks", "'y' is given twice"),
        ("dose,y\nSolvent control,1\n1,2\n", "--trials 10", "give --control-dose 'Solvent control'"),
        ("dose,y\n0.19,1\n1,2\n", "--trials 10 --control-dose 0.2", "--control-dose 0.2 is not among the doses"),
        ("dose,y\n1,dead\n2,alive\n", "", "Recode it"),
    ],
)
def test_what_cannot_be_told_is_refused_with_a_remedy(refusal, text, options, message):
    assert re.search(message, refusal(text, f"--dose dose --response y {options}"))


@pytest.mark.parametrize("name", ["% dead", "Mortality (%)", "pct_dead", "Mort48%", "Percent"])
def test_a_heading_that_says_percent_is_never_taken_for_counts(refusal, name):
    assert "--in-percent" in refusal(PERCENT.replace("y", name), f"--dose dose --response '{name}' --trials 200")


@pytest.mark.parametrize("option", ["--control a --control b", "--seed=1 --seed 2", "-o a.csv --output b.csv"])
def test_an_option_that_takes_one_value_is_refused_twice(refusal, option):
    assert "is given 2 times" in refusal(PERCENT, f"--dose dose --response y {option}", status=2)


def test_two_kinds_of_control_keep_their_own_tanks(table):
    rest = WIDE[1:].to_csv(index=False, header=False)
    options = f"--dose conc {RESPONSES} --trials 15 --columns-are tanks --control-dose 'solvent control'"
    found = table(
        f"conc,c,b,a\nControl,0,0,1\nSolvent control,1,0,0\n0.19,0,0,0\n{rest}", f"{options} --control-dose 0,19"
    )
    assert found.loc[0, ["controls", "controls_affected", "doses"]].tolist() == [135, 2, 4]


def test_counts_of_new_deaths_draw_a_note(run):
    text = "d,h24,h48,h96\n1,0,1,2\n2,2,3,4\n4,5,3,1\n"
    result = run(
        "ld50 - --dose d --response h24 --response h48 --response h96 --columns-are times --trials 10", stdin=text
    )
    assert "Fewer are affected in line 4" in result.stderr


def test_names_units_and_columns_reach_the_printout_the_table_and_the_report(run, folder):
    options = "--trials 15 --columns-are times --name LC50 --unit '<b>µg/L' -o out.csv --report out.html"
    printed = run(f"ld50 - --dose conc {RESPONSES} {options}", stdin=WIDE.to_csv(index=False)).stdout
    page = (folder / "out.html").read_text()
    assert "LC values in <b>µg/L" in printed
    assert "dose 'conc'; response 'a', 'b' and 'c', which are times; tested in each 15." in printed
    assert pd.read_csv("out.csv").loc[1, ["measure", "unit"]].tolist() == ["LC90", "<b>µg/L"]
    assert "LC values in &lt;b&gt;µg/L" in page
    assert "60 dosed subjects at 3 times" in page
    assert "LD50" not in printed + page


def test_assays_keep_the_files_order_and_their_own_results(table, run):
    months = LONG.replace({"part": {"c": "May", "b": "June", "a": "April"}})
    found = table(months, "--dose conc --response dead --trials total --by part --percent 50")
    assert found.part.tolist() == ["May", "June", "April"]
    again = table(months[::-1], "--dose conc --response dead --trials total --by part --percent 50")
    assert_frame_equal(again[::-1].reset_index(drop=True), found)
    run("fit - 'dead ~ conc' --family poisson --by part -o each.csv", stdin=months.to_csv(index=False))
    assert pd.read_csv("each.csv").part.unique().tolist() == ["May", "June", "April"]
    assert "part[T.May]" in run("fit - 'dead ~ part' --family poisson", stdin=months.to_csv(index=False)).stdout
