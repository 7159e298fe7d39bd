import numpy as np
import pandas as pd
import pytest
from cases import small_counts
from pandas.testing import assert_frame_equal
from scipy import stats

import reweigh as rw

OPTIONS = {"family": "poisson", "seed": 1}


def genes():
    """The same rows for two genes, but with three times the counts for b, which comes first."""
    rows = small_counts()
    return pd.concat([rows.assign(gene="b", y=3 * rows.y), rows.assign(gene="a")])


def test_each_group_gets_its_own_exact_posterior():
    rows = rw.fit_each("y ~ 1", genes(), "gene", priors=rw.Priors(intercept=rw.Flat()), level=0.9, **OPTIONS)
    assert rows[["gene", "parameter", "status"]].to_numpy().tolist() == [[each, "Intercept", "ok"] for each in "ab"]
    for row, total in zip(rows.to_dict("records"), (83, 249), strict=True):
        # Under a flat prior on its logarithm, the rate is a gamma.
        exact = np.log(stats.gamma(total, scale=1 / 12).ppf([0.05, 0.5, 0.95]))
        assert [row["5%"], row["50%"], row["95%"]] == pytest.approx(exact, abs=0.3 * row["sd"])


def test_a_group_depends_on_its_rows_its_label_and_the_seed_alone():
    data = genes()
    both = rw.fit_each("y ~ scale(x) + (1 | g)", data, "gene", **OPTIONS)
    assert both.parameter.tolist() == ["Intercept", "scale(x)", "sd(g)"] * 2
    alone = rw.fit_each("y ~ scale(x) + (1 | g)", data[data.gene == "b"], "gene", **OPTIONS)
    assert_frame_equal(alone, both[3:].reset_index(drop=True), check_exact=True)


def test_several_columns_give_their_combinations():
    rows = rw.fit_each("y ~ 1", genes().query("gene == 'a' or g < 5"), ["gene", "g"], **OPTIONS)
    assert rows[["gene", "g"]].to_numpy().tolist() == [["a", 1], ["a", 2], ["a", 10], ["a", 11], ["b", 1], ["b", 2]]


def test_a_bad_group_fails_alone_and_names_the_users_row():
    data = genes().reset_index(drop=True)
    data.loc[14, "y"] = -1
    with pytest.warns(rw.DataWarning, match="1 of 2 groups"):
        rows = rw.fit_each("y ~ x", data, "gene", **OPTIONS)
    assert rows.status[0].startswith("failed: 'y' is -1 in row 14")
    assert np.isnan(rows["mean"][0])
    assert rows.status[1:].tolist() == ["ok", "ok"]


def test_warnings_become_notes():
    data = genes().assign(x=lambda d: np.where(d.gene == "a", 5, d.x))
    with pytest.warns(rw.DataWarning, match="The first is a") as caught:
        rows = rw.fit_each("y ~ x", data, "gene", **OPTIONS)
    assert len(caught) == 1
    assert ["'x'" in note for note in rows.note] == [True, True, False, False]


def test_a_note_says_why_a_mean_is_empty():
    data = {"y": np.tile([4, 5, 6, 5], 10), "gene": np.repeat(["a", "b"], 20)}
    rows = rw.fit_each("y ~ 1", data, "gene", family="negative_binomial", seed=1).query("parameter == 'shape'")
    assert rows["mean"].isna().all()
    assert rows.note.str.contains("so heavy a tail").all()


def test_missing_values_are_left_out_with_one_warning():
    extra = pd.DataFrame({"gene": ["a", "b", None], "x": [np.nan, np.nan, 1], "y": 1})
    with pytest.warns(rw.DataWarning, match="3 of 27 rows") as caught:
        rows = rw.fit_each("y ~ x", pd.concat([extra, genes()]), "gene", **OPTIONS)
    assert len(caught) == 1
    assert_frame_equal(rows, rw.fit_each("y ~ x", genes(), "gene", **OPTIONS))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ z", {}, "no column 'z'"),
        ("y ~ (1 | gene)", {}, "one level"),
        ("y ~ x", {"by": "site"}, "no column 'site'"),
        ("y ~ x", {"by": []}, "must name a column"),
        ("y ~ x", {"by": "mean"}, "Rename"),
        ("y ~ x", {"family": "gamma"}, "poisson"),
        ("y ~ x", {"priors": rw.Priors(named={"z": rw.Flat()})}, "no such parameter"),
        ("y ~ x", {"executor": "dask"}, "Executor"),
    ],
)
def test_what_no_group_could_use_is_an_error(formula, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.fit_each(formula, genes(), **{"by": "gene"} | OPTIONS | options)
