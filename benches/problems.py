"""What the benchmarks fit: the published cases, and simulated data of any size."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases import CASES, case
from cases import DATA as DATA
from cases import reference as reference

ONE_FACTOR = ["seeds", "cbpp", "toenail", "contraception", "epilepsy", "owls", "sleepstudy"]
SEVERAL_FACTORS = ["grouseticks", "salamander", "verbagg"]


def published(name):
    """The arguments of `rw.fit`, with default priors."""
    return {key: value for key, value in case(name).items() if key != "priors"}


def all_published():
    return {name: published(name) for name in CASES}


def _problem(columns, eta, terms, family, rng):
    y = {
        "gaussian": lambda: eta + rng.standard_normal(len(eta)),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    }[family]()
    predictors = [name for name in columns if name[0] in "xzf"]
    return {
        "formula": " + ".join([f"y ~ {predictors[0]}", *predictors[1:], *terms]),
        "data": pd.DataFrame(columns | {"y": y}),
        "family": family,
    }


def _predictors(n_rows, count, rng):
    x = rng.standard_normal((count, n_rows))
    return {f"x{index}": column for index, column in enumerate(x)}, rng.normal(0, 1 / np.sqrt(count), count) @ x - 0.3


def regression(n_rows, family="binomial"):
    rng = np.random.default_rng(1)
    return _problem(*_predictors(n_rows, 20, rng), [], family, rng)


def grouped(n_rows, *, skewed=False, fixed_levels=0):
    """Binary, with 5 predictors. Groups have 10 rows; or if skewed, one has half the rows and most have one."""
    rng = np.random.default_rng(2)
    columns, eta = _predictors(n_rows, 5, rng)
    rows = np.arange(n_rows)
    group = (
        np.unique(
            np.where(rows < n_rows // 2, 0, np.where(rows < 0.7 * n_rows, rows // 10, rows)), return_inverse=True
        )[1]
        if skewed
        else rows // 10
    )
    if fixed_levels:
        level = rng.integers(fixed_levels, size=n_rows)
        columns["f"], eta = pd.Categorical(level), eta + rng.normal(0, 0.5, fixed_levels)[level]
    return _problem(
        columns | {"g": group}, eta + rng.standard_normal(group.max() + 1)[group], ["(1 | g)"], "binomial", rng
    )


def crossed(n_rows, family):
    """3 and 1 levels for each 100 rows."""
    rng = np.random.default_rng(3)
    columns, eta = _predictors(n_rows, 2, rng)
    for name, n_levels, sd in (("a", n_rows * 3 // 100, 0.8), ("b", n_rows // 100, 0.5)):
        columns[name] = rng.integers(n_levels, size=n_rows)
        eta += rng.normal(0, sd, n_levels)[columns[name]]
    return _problem(columns, eta, ["(1 | a)", "(1 | b)"], family, rng)


# Grouping terms, and the sd of each effect that the data really have. `top` is nested and `h` crossed.
SHAPES = {
    "(1 | g)": {"g": 0.6},
    "(1 + x | g)": {"g": 0.6, "x": 0.3},
    "(1 + x + z | g)": {"g": 0.6, "z": 0.3},
    "(1 | g) + (1 | top)": {"g": 0.6, "top": 0.4},
    "(1 | g) + (1 | h)": {"g": 0.6, "h": 0.3},
    "(1 + x | g) + (1 | h)": {"g": 0.6, "x": 0.3, "h": 0.3},
}


def shaped(n_rows, family, terms):
    """About 20 rows in each level of g."""
    rng, n_levels = np.random.default_rng(6), n_rows // 20
    columns = {"x": rng.standard_normal(n_rows), "z": rng.standard_normal(n_rows)}
    columns |= {"g": rng.integers(n_levels, size=n_rows), "h": rng.integers(int(n_rows**0.5 / 2), size=n_rows)}
    columns["top"], eta = columns["g"] // int(n_levels**0.5), 0.3 + 0.4 * columns["x"] - 0.2 * columns["z"]
    for name, sd in SHAPES[terms].items():
        effects = rng.normal(0, sd, n_rows)
        eta += columns[name] * effects[columns["g"]] if name in "xz" else effects[columns[name]]
    return _problem(columns, eta, [terms], family, rng)


def maximal(n_subjects, n_items, family):
    """A 2 x 2 experiment with correlated slopes for subjects and items, most of which do not really vary."""
    rng = np.random.default_rng(4)
    s, i = np.divmod(np.arange(n_subjects * n_items), n_items)
    x, z = (s + i) % 2 - 0.5, (s + i // 2) % 2 - 0.5
    by_subject, slopes, by_item = rng.standard_normal((3, max(n_subjects, n_items)))
    eta = 0.3 + 0.4 * x + by_subject[s] + 0.8 * slopes[s] * z + 0.5 * by_item[i]
    return _problem({"x": x, "z": z, "s": s, "i": i}, eta, ["(1 + x + z | s)", "(1 + x | i)"], family, rng)
