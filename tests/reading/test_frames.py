"""`rw.read`, and one table as different programs write it."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from pandas.testing import assert_frame_equal

import reweigh as rw

TABLE = pd.DataFrame(
    {
        "site": pd.Categorical(["Süd"] * 5 + ["North shore"] * 3 + [None, "North shore"]),
        "conc": [0, 0.5, 1.125, 4, 1250] * 2,
        "dead": pd.array([0, 2, 7, 15, 20, 1, 1, None, 9, 20]),
        "total": 20,
    }
)
WRITTEN = sorted(path for path in (DATA / "sheets").iterdir() if path.name.startswith(("r.", "r-", "office")))
pytestmark = pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        return tmp_path / "a.txt"

    return saved


@pytest.mark.parametrize("path", WRITTEN, ids=lambda path: path.name)
def test_r_and_libreoffice_give_the_same_table(path):
    assert_frame_equal(rw.read(path, list(TABLE)), TABLE)
    whole = rw.read(path)
    assert_frame_equal(whole.drop(columns="remark"), TABLE)
    assert whole["remark"].tolist()[0] == '5 µg, "cloudy"'


@pytest.mark.parametrize("options", [{}, {"index": False}, {"sep": "\t"}, {"sep": ";", "decimal": ","}], ids=str)
def test_pandas_gives_the_same_table(options, saved):
    assert_frame_equal(rw.read(saved(TABLE.to_csv(**options))), TABLE)


def test_row_names_shift_nothing(saved):
    rain = [410, 520, 380, 610, 450, 560]
    crop = [3.1, 4.4, 2.7, 5.2, 3.6, 4.5]
    rows = (f'"{at}"\t{x}\t{y}\t""\n' for at, (x, y) in enumerate(zip(rain, crop, strict=True), 1))
    data = rw.read(saved('"rain"\t"yield"\t"remark"\n' + "".join(rows)))
    slope = rw.fit("yield ~ rain", data, family="gaussian", seed=1).draws["rain"].median()
    assert slope == pytest.approx(np.polyfit(rain, crop, 1)[0], rel=0.01)


@pytest.mark.parametrize("title", ["", "Assay 3\n", "Daphnia magna,48 h\n\n", "Run 7,,,\n,,,\n"])
@pytest.mark.parametrize("names", [["conc", "a", "b", "c"], ["conc", "24", "48", "96"]])
def test_the_header_is_found_without_names_to_look_for(title, names, saved):
    data = rw.read(saved(f"{title}{','.join(names)}\n1,0,1,2\n2,3,4,5\n4,6,7,8\n"))
    assert list(data) == names
    assert data.iloc[:, 1].tolist() == [0, 3, 6]


def test_one_column_keeps_its_decimal_commas(saved):
    assert rw.read(saved("x\n1,5\n2,5\n3,5\n")).x.tolist() == [1.5, 2.5, 3.5]


def test_each_column_gets_the_type_of_what_it_holds(saved):
    data = rw.read(
        saved("id,ok,x,note\n007,TRUE,1.5,\n8,FALSE,2,3\n9,TRUE,NA,cloudy\n10,TRUE,1,\n11,TRUE,1,\n"), labels="ID"
    )
    assert data.ID.tolist() == ["007", "8", "9", "10", "11"]
    assert data.ok.dtype == bool
    assert data.x.isna().tolist() == [False, False, True, False, False]
    assert data.note.dropna().tolist() == ["3", "cloudy"]


def test_each_remedy_in_a_message_works(saved):
    path = saved("id,x\n007,1\n008,<2\n")
    with pytest.raises(rw.InputError, match=r"line 2: 'id' is '007'.*numbers=.*labels=.*columns="):
        rw.read(path)
    assert rw.read(path, numbers="id", labels="x").to_numpy().tolist() == [[7, "1"], [8, "<2"]]
    assert list(rw.read(path, "id", labels="id")) == ["id"]


def test_controls_become_the_dose_zero(saved):
    path = saved("conc;dead\nControl;0\nSolvent control;1\n0,19;0\n2,5;7\n")
    assert rw.read(path, dose="conc", control_dose=["solvent control", 0.19]).conc.tolist() == [0, 0, 0, 2.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ","}, "'point', 'comma'"),
        ({"columns": {"x": 1}}, "list of texts"),
        ({"control_dose": "a"}, "needs dose="),
        ({"labels": "z"}, "no column 'z'"),
        ({"sheet": 1}, "is text"),
        ({"encoding": "klingon"}, "not known"),
    ],
)
def test_bad_options_are_refused(options, message, saved):
    with pytest.raises(rw.InputError, match=message):
        rw.read(saved("x,y\n1,2\n"), **options)
