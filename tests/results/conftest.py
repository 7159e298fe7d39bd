import matplotlib
import pytest
from cases import case

import reweigh as rw

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def seeds():
    return rw.fit(**case("seeds"), seed=1)


@pytest.fixture(scope="session")
def sleepstudy():
    return rw.fit(**case("sleepstudy"), seed=1)


@pytest.fixture(scope="session")
def salamander():
    return rw.fit(**case("salamander"), seed=1)
