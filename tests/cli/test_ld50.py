"""`reweigh ld50` gives the library's results."""

import pandas as pd
import pytest
from cli.lines import INTERVAL, LD50, assert_same

import reweigh as rw


def test_ld50_finds_a_known_ld50_from_standard_input(run):
    # These counts are symmetric about the dose 4.
    text = "Conc;Dead\n1,0;6\n2;20\n4;50\n8;80\n16;94\n"
    result = run("ld50 - --dose conc --response dead --trials 100 --percent 50", stdin=text)
    assert float(result.stdout.splitlines()[2].split()[0]) == pytest.approx(4, rel=0.05)
    assert result.stderr == ""


def test_ld50_writes_the_librarys_results(run):
    run(f"{LD50} --link probit --level 0.8 --percent 10 --percent 50 --reference 3 --seed 5 --output out.csv")
    data = pd.read_csv("assay.csv")
    written = pd.read_csv("out.csv")
    curves = rw.dose_response(data, "conc", "dead", "total", by="strain", link="probit", level=0.8, seed=5)
    names = ["strain", "percent", *INTERVAL]
    assert_same(written[names], curves.ld([10, 50])[names])
    assert_same(written.query("percent == 10")[["ratio", "ratio_lower", "ratio_upper"]], curves.ratio(3, 10)[INTERVAL])
    assert_same(written["slope"][::2], curves.summary()["slope"])


def test_ld50_passes_on_the_design(run):
    rows = [
        (compound, dose, tank, tank, alive - tank)
        for compound in "AB"
        for dose, alive in zip((1, 2, 4, 8), (19, 15, 8, 4), strict=True)
        for tank in (1, 2)
    ]
    data = pd.DataFrame([*rows, ("DMSO", 0, 1, 1, 19)], columns=["compound", "dose", "tank", "day", "alive"])
    data.to_excel("tanks.xlsx", index=False)
    given = "--by compound --control DMSO --replicate tank --block day --falling --parallel --draws 200"
    result = run(f"ld50 tanks.xlsx --dose dose --response alive --trials 20 {given} -o out.csv --report out.html")
    design = {"by": "compound", "control": "DMSO", "replicate": "tank", "block": "day"}
    curves = rw.dose_response(data, "dose", "alive", 20, **design, falling=True, parallel=True, draws=200, seed=1)
    assert_same(pd.read_csv("out.csv")[INTERVAL], curves.ld([50, 90])[INTERVAL])
    assert "parallel curves" in result.stderr


def test_the_dose_control_is_zero_unless_doses_are_logarithms(run):
    line = "ld50 - --dose d --response y --trials 100"
    text = "d,y\n0,20\n1,25\n2,36\n4,60\n8,84\n"
    named = text.replace("0,20", "Control,20")
    assert run(line, stdin=named).output == run(line, stdin=text).output
    assert "'d' is 'Control'" in run(f"{line} --dose-scale linear", stdin=named, status=1).stderr


def test_counts_of_one_tank_at_two_times_are_refused_in_the_commands_words(run):
    text = "d,tank,y\n1,a,1\n2,a,4\n1,a,2\n2,a,8\n"
    error = run("ld50 - --dose d --response y --trials 10 --replicate tank", stdin=text, status=1).stderr
    assert "in line 2 and in line 4" in error
    assert "column of times with --by" in error


@pytest.mark.parametrize(
    ("dead", "headline"),
    [([8, 9, 12, 17, 20], "Control mortality is above 20%"), ([0, 17, 18, 19, 18], "LD50 is below the lowest dose")],
)
def test_the_banner_tells_of_lost_controls_and_of_a_bound(run, folder, dead, headline):
    text = pd.DataFrame({"d": [0, 1, 2, 4, 8], "y": dead}).to_csv(index=False)
    run("ld50 - --dose d --response y --trials 20 --report out.html", stdin=text)
    page = (folder / "out.html").read_text()
    assert headline in page.partition('class="verdict doubtful"')[2].partition("</strong>")[0]


def test_a_plateau_is_shown_and_turns_the_banner_to_a_warning(run, folder):
    text = "dose,dead\n0,0\n0.5,8\n1,30\n2,58\n4,68\n8,70\n16,71\n32,69\n"
    result = run("ld50 - --dose dose --response dead --trials 100 --report out.html", stdin=text)
    assert "LD90 not reached" in result.stdout
    assert "passed the checks. The response levels off." in (folder / "out.html").read_text()
