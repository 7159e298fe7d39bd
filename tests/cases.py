"""The published cases and their reference values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import reweigh as rw

DATA = Path(__file__).parent / "data"
CASES = json.loads((DATA / "cases" / "cases.json").read_text())
EXACT = json.loads((DATA / "cases" / "exact.json").read_text())
LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])


def case(name):
    """The arguments of `rw.fit` for a case."""
    spec = CASES[name]
    priors = rw.Priors(**{key: getattr(rw, kind)(*values) for key, (kind, *values) in spec["priors"].items()})
    options = {key: spec[key] for key in ("formula", "family", "link", "trials") if key in spec}
    return {**options, "data": pd.read_csv(DATA / "cases" / "data" / f"{name}.csv"), "priors": priors}


def reference(name):
    return json.loads((DATA / "cases" / "reference" / f"{name}.json").read_text())


def small_counts():
    """Twelve rows with a number, a category and a group."""
    y = [2, 3, 6, 4, 7, 9, 3, 5, 8, 9, 12, 15]
    return pd.DataFrame({"x": range(1, 13), "f": ["lo", "mid", "hi"] * 4, "g": np.repeat([1, 2, 10, 11], 3), "y": y})
