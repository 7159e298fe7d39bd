"""Input past each stated limit must be refused within a second, under a cap on memory."""

import resource
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

import reweigh as rw

# Far less than any of these requests would need.
SPARE_BYTES = 1 << 30
MOST_SECONDS = 1.0


def _load_zip_bomb(directory):
    path = Path(directory) / "bomb"
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("fit.json", "w", force_zip64=True) as member:
        for _ in range(SPARE_BYTES // (1 << 20) + 100):
            member.write(bytes(1 << 20))
    return partial(rw.load, path)


def _requests(directory):
    rows = np.arange(1_000_000)
    tall = {"y": rows % 3, "x": rows / 7, "id": rows // 10, "f": rows % 1500}
    wide = {"y": rows[:90] % 3} | {f"x{index}": rows[:90] > index for index in range(60)}
    columns, axis = list(wide)[1:], np.linspace(0, 1, 100_000)

    def fit(formula, data=wide, **options):
        return partial(rw.fit, formula, data, family="poisson", **options)

    return {
        "formula length": fit("y ~ " + "x0 + " * 2_000_000 + "1"),
        "nested brackets": fit("y ~ " + "(" * 5_000 + "x0" + ")" * 5_000),
        "chained operations": fit(f"y ~ offset({'+'.join(['x0'] * 2_000)})"),
        "chained signs": fit(f"y ~ I({'-' * 15_000}x0)"),
        "crossed terms": fit(f"y ~ {' * '.join(columns)}"),
        "power of terms": fit(f"y ~ ({' + '.join(columns)})**60"),
        "repeated products": fit("y ~ " + ":".join([f"({'*'.join(columns[:10])})"] * 500)),
        "crossed categories": fit("y ~ " + ":".join(f"C({name})" for name in columns)),
        "grouping factors": fit("y ~ " + " + ".join(f"(1 | {name})" for name in columns)),
        "effects a level": fit("y ~ (C(f) | id)", {name: column[:3000] for name, column in tall.items()}),
        "effects a level, many rows": fit("y ~ (C(y + 3 * (f % 130)) | id)", tall),
        "coefficients": fit("y ~ C(id)", tall),
        "coefficients with contrasts": fit("y ~ C(id, contr.sum)", tall),
        "design cells": fit("y ~ C(f)", tall),
        "polynomial degree": fit("y ~ poly(x, 100000)", tall),
        "spline columns": fit("y ~ bs(x, df=100000)", tall),
        "spline knots": fit(f"y ~ cr(x, knots={list(range(1, 3000))})", tall),
        "draws": fit("y ~ x0", draws=10**10),
        "draws x parameters": fit(f"y ~ {' + '.join(columns)}", draws=10**7),
        "grid cells": fit("y ~ x0", method="grid", axes={"Intercept": axis, "x0": axis}),
        "likelihood grid cells": partial(
            rw.log_likelihood_grid, "y ~ x0", wide, family="poisson", axes={"Intercept": axis, "x0": axis}
        ),
        "unpacked size": _load_zip_bomb(directory),
    }


def _failure(request):
    started = time.process_time()
    try:
        request()
    except rw.InputError as error:
        if "limit" not in str(error) and "whole number from" not in str(error):
            return f"refused for another reason: {str(error)[:200]}"
        seconds = time.process_time() - started
        return f"refused after {seconds:.1f} s" if seconds > MOST_SECONDS else None
    except Exception as error:
        return repr(error)[:200]
    return "not refused"


def check_limits():
    """Returns the failures. The cap is on address space, which needs Linux."""
    with tempfile.TemporaryDirectory() as directory:
        requests = _requests(directory)
        rw.fit("y ~ scale(x)", {"y": [1, 2, 4], "x": [1, 2, 3]}, family="poisson")  # Imports, and starts the threads.
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        before = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, before[1]))
        try:
            return [f"{name}: {failure}" for name, request in requests.items() if (failure := _failure(request))]
        finally:
            resource.setrlimit(resource.RLIMIT_AS, before)
