import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

DOSES = [1, 2, 4, 8, 16]


@pytest.fixture
def table():
    """Makes a table of assays from their deaths at doses 1 to 16. With six counts, the first is a control's."""

    def make(total=100, **assays):
        parts = [
            pd.DataFrame({"assay": name, "dose": [0, *DOSES][-len(dead) :], "dead": dead, "total": total})
            for name, dead in assays.items()
        ]
        return pd.concat(parts, ignore_index=True)

    return make


@pytest.fixture
def simulate():
    """Makes assays with known LD50s, whose rows and runs may have effects of their own."""

    def make(count, total, *, runs=1, row_sd=0.0, run_sd=0.0, slope=2.5, seed=0):
        rng = np.random.default_rng(seed)
        ld50 = np.exp(rng.uniform(0.9, 1.9, count))
        assay, run, step = np.indices((count, runs, len(DOSES))).reshape(3, -1)
        dose = np.take(DOSES, step)
        noise = rng.normal(0, row_sd, len(dose)) + rng.normal(0, run_sd, (count, runs))[assay, run]
        dead = rng.binomial(total, expit(slope * np.log(dose / ld50[assay]) + noise))
        return pd.DataFrame({"assay": assay, "run": run, "dose": dose, "dead": dead, "total": total}), ld50

    return make
