"""Any table library, and any way of storing a column, gives the same model."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import reweigh as rw
from reweigh.data.labels import Labels
from reweigh.data.table import Table

FORMULA = "y ~ x + f + (1 | g)"
LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow-backed": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Arrow in chunks": lambda frame: pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(max_chunksize=5)),
    "dict of series": lambda frame: {name: frame[name].set_axis(frame.index + at) for at, name in enumerate(frame)},
    "dict of Polars series": lambda frame: pl.from_pandas(frame).to_dict(),
    "dict of Arrow arrays": lambda frame: {name: pa.array(frame[name]) for name in frame},
}
PLAIN = {
    "objects": lambda frame: frame.astype(object),
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
}


def contents(model):
    """All that a model took from its table, as plain lists that can be compared."""
    data = model.data
    factors = [(factor.name, factor.codes.tolist(), factor.design.tolist()) for factor in data.terms]
    return model.names, data.main.design.tolist(), data.observations.response.tolist(), factors


def read(column):
    return Table.read({"a": column}, ["a"]).columns["a"]


@pytest.mark.parametrize("convert", (LIBRARIES | PLAIN).values(), ids=LIBRARIES | PLAIN)
def test_libraries_agree(convert, frame, build):
    assert contents(build(FORMULA, convert(frame))) == contents(build(FORMULA, frame))


@pytest.mark.parametrize("convert", (LIBRARIES | PLAIN).values(), ids=LIBRARIES | PLAIN)
@pytest.mark.parametrize("name", ["x", "f", "g", "y", "b"])
def test_a_missing_value_drops_its_row_in_any_library(convert, name, frame, build):
    frame["b"] = frame.x > 4
    formula = "y ~ x + f + C(b) + (1 | g)"
    holed = frame.convert_dtypes()
    holed.loc[4, name] = None
    with pytest.warns(rw.DataWarning, match=f"1 of 12 rows .* {name!r}"):
        model = build(formula, convert(holed))
    assert contents(model) == contents(build(formula, frame.drop(4)))


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_long_ids_stay_distinct_beside_a_missing_one(convert):
    ids = pd.DataFrame({"id": pd.array([2**60, 2**60 + 1, None], dtype="Int64")})
    assert Labels.of(Table.read(convert(ids), ["id"]).take(slice(2)).columns["id"]).levels == [2**60, 2**60 + 1]


def test_ids_beyond_64_bits_stay_distinct():
    assert read([2**70 + 1, None, 2**70]).levels == [2**70, 2**70 + 1]


@pytest.mark.parametrize(
    "column",
    [
        *(np.array([3, 1, 2], dtype) for dtype in ("i1", "u8", ">i4", "f2", "f4", ">f8", np.longdouble, object)),
        np.array([2, 0, 1, 0, 3])[::-2],
        np.ma.array([3, 1, 2]),
        (3, 1.0, 2),
        [Decimal(3), Decimal(1), Decimal(2)],
        pd.arrays.SparseArray([3, 1, 2], fill_value=1),
        pd.array([3, 1, 2], "UInt8"),
        pd.array([3, 1, 2], "Float32"),
        pa.array([Decimal(3), Decimal(1), Decimal(2)]),
        pl.Series([Decimal(3), Decimal(1), Decimal(2)]),
    ],
    ids=lambda column: str(getattr(column, "dtype", type(column).__name__)),
)
def test_numbers_in_any_storage_serve_as_response_predictor_and_group(column, build):
    data = build("a ~ a + (1 | a)", {"a": column}).data
    assert data.observations.response.tolist() == data.main.design[1].tolist() == [3, 1, 2]
    assert data.terms[0].codes.tolist() == [2, 0, 1]


ORDERED = pd.Categorical(["hi", "lo", None, "hi"], ["lo", "none", "hi"])


@pytest.mark.parametrize(
    "column",
    [
        ORDERED,
        pa.array(pd.Series(ORDERED)),
        pa.chunked_array([pa.array(ORDERED[:1]), pa.array(ORDERED[1:])]),
        pl.Series(["hi", "lo", None, "hi"], dtype=pl.Enum(["lo", "none", "hi"])),
    ],
)
def test_declared_categories_keep_their_order(column):
    labels = Labels.of(read(column))
    assert labels.levels == ["lo", "hi"]
    assert labels.codes.tolist() == [1, 0, -1, 1]


def test_polars_categories_are_sorted_like_text():
    assert read(pl.Series(["b", "a", "b"], dtype=pl.Categorical)).levels == ["a", "b"]


DAYS = [datetime.date(2024, 3, 1), None, datetime.date(2023, 12, 31)]


@pytest.mark.parametrize(
    "column",
    [DAYS, pd.to_datetime(DAYS), np.array(DAYS, "M8[D]"), pa.array(DAYS), pl.Series(DAYS), pd.Categorical(DAYS)],
    ids=lambda column: type(column).__name__,
)
def test_dates_have_one_spelling(column):
    labels = read(column)
    assert labels.levels == ["2023-12-31", "2024-03-01"]
    assert labels.codes.tolist() == [1, -1, 0]


def test_times_of_day_stay_apart():
    assert len(read(pd.to_datetime(["2024-03-01 00:00", "2024-03-01 06:00"])).levels) == 2


@pytest.mark.parametrize("index", [range(50, 38, -1), [7] * 12, pd.MultiIndex.from_product([range(3), range(4)])])
def test_rows_go_by_position(index, frame, fit, assert_same):
    moved = fit(FORMULA, frame.set_axis(index))
    plain = fit(FORMULA, frame)
    assert_same(moved, plain)
    np.testing.assert_allclose(moved.predict(frame.set_axis(index)).draws, plain.predict().draws)


def test_unused_columns_are_never_read(frame, build):
    cluttered = pd.concat([frame, pd.DataFrame([[np.nan, 1j, [1]]] * 12, columns=["a", "a", 0])], axis=1)
    assert contents(build(FORMULA, cluttered)) == contents(build(FORMULA, frame))
    assert contents(build(FORMULA, frame.to_dict("list") | {"short": [1]})) == contents(build(FORMULA, frame))


def test_later_changes_to_the_data_do_not_reach_the_model(build):
    data = {"y": np.array([1.5, 2.0, 4.0]), "x": np.array([1, 2, 4])}
    model = build("y ~ x", data, "gaussian")
    before = contents(model)
    data["y"][:] = 0
    data["x"][:] = 0
    assert contents(model) == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "must be a pandas or Polars"),
        ([{"y": 1, "dose": 2}], "must be a pandas or Polars"),
        (pl.LazyFrame({"y": [1], "dose": [2]}), "must be a pandas or Polars"),
        ({"y": [1], "Dose": [2]}, "no column 'dose'. Did you mean 'Dose'"),
        ({"y": [1, 2], "dose": [1, 2, 3]}, "do not form a table"),
        ({"y": [1, 2], "dose": np.ones((2, 2))}, "do not form a table"),
        ({"y": [], "dose": []}, "no rows"),
        ({"y": [1, 2], "dose": [1j, 2]}, "'dose' holds complex"),
        ({"y": [1, 2], "dose": [[1], [2, 3]]}, "'dose' must hold one number or label"),
        (pa.table({"y": [1, 2], "dose": [[1], [2, 3]]}), "'dose' must hold one number or label"),
        (pl.DataFrame({"y": [1, 2], "dose": [{"a": 1}, {"a": 2}]}), "'dose' must hold one number or label"),
        ({"y": [1, 2], "dose": [None, None]}, "Every row has a missing value in 'dose'"),
        ({"y": [1, 2], "dose": [1, np.inf]}, "'dose' is inf in row 1"),
        ({"y": [1, 2], "dose": [1, 1e200]}, "'dose' is 1e.200 in row 1"),
        ({"y": [1, 2], "dose": [1e-200, 2e-200]}, "'dose' is smaller than"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "dose", "dose"]), "several columns named 'dose'"),
    ],
)
def test_bad_tables_are_refused(data, message, build):
    with pytest.raises(rw.InputError, match=message):
        build("y ~ dose", data)
