"""Requests that a cap on the address space cannot hold raise MemoryError. They must not abort or panic."""

import subprocess
import sys

import pytest

_SCRIPT = """
import resource
import numpy as np, psutil, reweigh as rw

model = {"data": {"x": [-1, 0, 0.5, 1], "y": [0, 1, 3, 5]}, "family": "binomial", "trials": 5}
rw.fit("y ~ x", **model)
long = np.zeros(50_000_000)
axis = np.linspace(-5, 8, 10_000)
cap = psutil.Process().memory_info().vms + 300_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for request in (
    lambda: rw.resample([0, 1], size=400_000_000),
    lambda: rw.resample(long, size=5),
    lambda: rw.psis(long[:20_000_000]),
    lambda: rw.psis(long[:10_000_000].reshape(2, -1)),
    lambda: rw.log_likelihood_grid("y ~ x", **model, axes={"Intercept": axis, "x": axis}),
    lambda: rw.fit("y ~ x", **model, method="grid", axes={"Intercept": axis, "x": axis}),
):
    try:
        request()
    except MemoryError:
        print("refused")
# These picks take 160 MB, so there is no room for a second array of their size.
print(len(rw.resample([0, 1], size=20_000_000, method="multinomial")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_requests_beyond_a_cap_raise_memory_errors():
    done = subprocess.run([sys.executable, "-c", _SCRIPT], capture_output=True, text=True, timeout=100, check=True)
    assert done.stdout.split() == ["refused"] * 6 + ["20000000"]
