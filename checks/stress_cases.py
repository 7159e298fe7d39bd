"""Random models on awkward data. A case depends only on the run's seed and its own number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy.special import expit
from truths import pick

import reweigh as rw

FIXED = ["1", "x", "x", "x + z", "x * z", "x + f", "x * f", "0 + f", "x + I(x**2)", "scale(x) + b", "x + offset(o)"]
GROUPS = [
    *[""] * 5,
    *["(1 | g)"] * 4,
    "(1 + x | g)",
    "(1 + x || g)",
    "(0 + x | g)",
    "(1 + x + z | g)",
    "(1 | g/h)",
    "(1 | g) + (1 | h)",
    "(1 + z | g) + (1 | h)",
]
QUIRKS = [
    "tiny sample",
    "separation",
    "all zeros",
    "huge counts",
    "outliers",
    "wild scales",
    "singleton groups",
    "more columns than rows",
    "collinear",
    "missing values",
    "large sd",
    "no group effect",
]
SPOILERS = {
    "infinite response": ("y", np.inf),
    "infinite predictor": ("x", -np.inf),
    "text for a response": ("y", "many"),
}


@dataclass(frozen=True)
class Case:
    arguments: dict[str, Any]
    """Of `rw.fit`."""
    quirks: list[str]
    n_rows: int
    is_spoiled: bool
    """Whether the data are invalid, so that the fit must be refused."""

    @property
    def has_default_priors(self):
        return "priors" not in self.arguments

    def __str__(self):
        family = "/".join(self.arguments[key] for key in ("family", "link") if key in self.arguments)
        formula = self.arguments["formula"]
        shown = formula if len(formula) < 70 else f"{formula[:35]} ... {formula[-30:]}"
        return f"{family}, {shown}, {self.n_rows} rows [{', '.join(self.quirks)}]"


def _predictors(rng, n_rows, quirks):
    n_levels = int(pick(rng, [2, 3, 6, 15, 40]))
    columns = {
        "x": rng.standard_t(2, n_rows) if "outliers" in quirks else rng.normal(size=n_rows),
        "z": rng.uniform(-1.5, 1.5, n_rows),
        "b": rng.random(n_rows) < 0.3,
        "f": rng.choice(["lo", "mid", "hi"], n_rows, p=[0.6, 0.3, 0.1]),
        "g": rng.permutation(n_rows) % n_levels,
        "h": rng.permutation(n_rows) % pick(rng, [2, 4, 9]),
        "o": rng.normal(0, 0.5, n_rows),
    }
    if "singleton groups" in quirks:
        columns["g"] = np.where(rng.random(n_rows) < pick(rng, [0.7, 1]), 100 + np.arange(n_rows), columns["g"])
    if "collinear" in quirks:
        columns["z"] = pick(rng, [2 * columns["x"], np.full(n_rows, 5.0), columns["x"] + 1e-5 * columns["z"]])
    return columns


def _linear_predictor(rng, columns, quirks):
    sd = 4.0 if "large sd" in quirks else 0.0 if "no group effect" in quirks else rng.exponential(0.7)
    by_g, by_h = rng.normal(0, sd, (2, columns["g"].max() + 1)), rng.normal(0, sd / 2, columns["h"].max() + 1)
    x = np.clip(columns["x"], -4, 4)
    fixed = rng.normal() + rng.normal(0, 0.7) * x + rng.normal(0, 0.5) * (columns["f"] == "mid")
    return fixed + by_g[0, columns["g"]] + 0.3 * x * by_g[1, columns["g"]] + by_h[columns["h"]]


def _response(rng, family, eta, x, quirks):
    """The columns y and n."""
    n_rows, is_huge = len(eta), "huge counts" in quirks
    trials = np.full(n_rows, 10**9) if is_huge else rng.integers(1, pick(rng, [2, 2, 6, 60]), n_rows)
    mean = np.exp(np.minimum(eta + 1, 12) if not is_huge else np.minimum(eta, 4) + np.log(1e9))
    if family == "binomial":
        y = trials * (x > np.median(x)) if "separation" in quirks else rng.binomial(trials, expit(eta))
    elif family == "gaussian":
        y = eta + rng.normal(0, rng.lognormal(-0.5, 1), n_rows) + 1e9 * is_huge
    else:
        shape = rng.lognormal(1, 1.5)
        y = rng.poisson(mean if family == "poisson" else np.minimum(rng.gamma(shape, mean / shape), 1e11))
        y = y * (x > np.median(x)) if "separation" in quirks else y
    if "outliers" in quirks:
        y[0] = trials[0] - y[0] if family == "binomial" else min(y[0] * 1000 + 1000, 10**11)
    return {"y": y * ("all zeros" not in quirks), "n": trials}


def _rescale(rng, columns, family):
    for name in ("x", "z", "y") if family == "gaussian" else ("x", "z"):
        columns[name] = (columns[name] + pick(rng, [0, 2000, 1e5])) * 10.0 ** rng.integers(-12, 13)


def _odd_layout(rng, column):
    """The same values, as a view that is strided, reversed, big-endian or read-only."""
    if column.dtype.kind not in "if":
        return column
    frozen = column.copy()
    frozen.flags.writeable = False
    return pick(rng, [np.repeat(column, 2)[::2], column[::-1].copy()[::-1], column.astype(">f8"), frozen])


def _as_table(rng, columns):
    """The columns in one of the table libraries, and its name."""
    frame = pd.DataFrame(columns)
    makers = {
        "pandas": lambda: frame,
        "repeated index": lambda: frame.set_axis(np.arange(len(frame))[::-1] // 2),
        "nullable": frame.convert_dtypes,
        "Arrow-backed": lambda: frame.convert_dtypes(dtype_backend="pyarrow"),
        "objects": lambda: frame.astype(object),
        "categorical": lambda: frame.astype({"f": "category", "g": "category", "h": np.float32}),
        "odd layouts": lambda: {name: _odd_layout(rng, column) for name, column in columns.items()},
        "lists": lambda: frame.to_dict("list"),
        "Polars": lambda: pl.from_pandas(frame),
        "Arrow": lambda: pa.Table.from_pandas(frame),
    }
    name = pick(rng, list(makers))
    return name, makers[name]()


def _priors(rng):
    real = [None, rw.Flat(), rw.Normal(0, 2.5), rw.StudentT(3, 0, 2.5)]
    positive = [None, rw.Flat(), rw.PC(1, 0.01), rw.HalfNormal(2), rw.Gamma(2, 0.5), rw.StudentT(3, 0, 2.5)]
    stated = {name: pick(rng, real) for name in ("intercept", "coefficients")}
    stated |= {name: pick(rng, positive) for name in ("sd", "sigma", "shape")}
    return rw.Priors(**stated, correlation=pick(rng, [None, rw.LKJ(1), rw.LKJ(4)]))


def make_case(seed, number):
    rng = np.random.default_rng([seed, number])
    family = pick(rng, ["binomial", "binomial", "poisson", "negative_binomial", "gaussian"])
    quirks = rng.choice(QUIRKS, pick(rng, [0, 1, 1, 1, 2]), replace=False).tolist()
    n_rows = int(rng.integers(1, 8) if "tiny sample" in quirks else pick(rng, [12, 20, 40, 80, 200]))
    n_rows = min(n_rows, 20) if "more columns than rows" in quirks else n_rows
    columns = _predictors(rng, n_rows, quirks)
    columns |= _response(rng, family, _linear_predictor(rng, columns, quirks), columns["x"], quirks)
    terms = [pick(rng, FIXED), pick(rng, GROUPS)]
    if "more columns than rows" in quirks:
        extra = {f"w{index}": rng.normal(size=n_rows) for index in range(n_rows + 3)}
        columns, terms = columns | extra, [*terms, *extra]
    if "wild scales" in quirks:
        _rescale(rng, columns, family)
    if "missing values" in quirks:
        for name in ("x", "y", "g"):
            columns[name] = np.where(rng.random(n_rows) < 0.1, np.nan, columns[name])

    is_spoiled = rng.random() < 0.03 and "missing values" not in quirks
    if is_spoiled:
        quirks.append(spoiler := pick(rng, list(SPOILERS)))
        name, value = SPOILERS[spoiler]
        columns[name] = np.where(np.arange(n_rows) == rng.integers(n_rows), value, columns[name].astype(type(value)))
        terms.append("x")
    library, data = _as_table(rng, columns)
    arguments = {"formula": f"y ~ {' + '.join(filter(None, terms))}", "data": data, "family": family, "seed": number}
    if family == "binomial":
        arguments |= {"link": pick(rng, ["logit", "logit", "probit", "cloglog"]), "trials": "n"}
    if rng.random() < 0.15:
        arguments["priors"] = _priors(rng)
        quirks.append("stated priors")
    return Case(arguments, [*quirks, library], n_rows, is_spoiled)
