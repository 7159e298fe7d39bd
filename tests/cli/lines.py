"""Command lines for the files of the `folder` fixture."""

import numpy as np

COLUMNS = "--dose conc --response dead --trials total"
LD50 = f"ld50 assay.csv {COLUMNS} --by strain"
FORMULA = "y ~ x1 + x2 + (1 | plate)"
FIT = f'fit seeds.csv "{FORMULA}" --family binomial --trials n'
INTERVAL = ["estimate", "lower", "upper"]


def assert_same(written, expected):
    np.testing.assert_allclose(written.to_numpy(float), expected.to_numpy(float), rtol=1e-12)
