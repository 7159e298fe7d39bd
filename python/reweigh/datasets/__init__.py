"""Small published data sets, for examples and for trying things out."""

from importlib.resources import files

import pandas as pd

from reweigh.errors import require_choice

__all__ = ["SOURCES", "load"]

# Each data set's name, and where it was published.
SOURCES = {
    "bioassay": "Racine et al. 1986; Bayesian Data Analysis, 3rd ed.",
    "budworm": "Holloway 1989, in Collett 1991; R package drc",
    "cbpp": "Lesnoff et al. 2004; R package lme4",
    "seeds": "Crowder 1978",
    "sleepstudy": "Belenky et al. 2003; R package lme4",
}


def load(name: str) -> pd.DataFrame:
    """One of the data sets in `SOURCES`."""
    require_choice("name", name, SOURCES)
    with (files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)
