"""Fuzzing of the formula reader and of `rw.load`. Each function returns its failures."""

import io
import json
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from stress_cases import pick

import reweigh as rw
from reweigh.model.families import family_named
from reweigh.model.recipe import bind

FORMULAS = [
    "y ~ x * f + (1 + x | g)",
    "y ~ 0 + C(f, contr.treatment('mid')) + offset(log(x)) + (x || g)",
    "cbind(y, n - y) ~ poly(x, 2) + (1 | g/f)",
    "I(f == 'lo') ~ (x + `a b` + f)**2 - 1 + I((x > 3) & (g in [1, 2]))",
    "y ~ bs(x, df=4, degree=2) + scale(`a b`, center=False):f + C(g, levels=[3, 2, 1, 0])",
    "y ~ cr(x, df=3, constraints='center') + {x / 2} + f %in% C(g, contr.sum)",
    "y ~ I(x > 9) / `a b` + C(f, Treatment(reference='mid')) + asin(sqrt(x / 30)) + (0 + I(f == g) | Q('g'))",
    "y ~ bs(x, knots=[9, 4], extrapolation='clip') + f %in% I(x <= 12) + (1 | f %in% g)",
]
WORDS = """
|| ** == %in% 0 1 2 -1 0.5 1e400 x y f g n `` µ True None in not lambda contr.sum contr.poly __import__
I( C( log( poly( bs( cr( scale( offset( cbind( (1|g) df= knots= levels= raw= [] [1,2] 'lo' x.real
Q( logit( standardize( Sum Treatment( reference= degree= lower_bound=
"""
PIECES = [*"~+-*/:^|()[]{},.=<>!&%#@\\`'\" \n\0", *WORDS.split(), "9" * 400]
ODD_VALUES = [None, True, -1, 0, 2**70, 0.5, float("nan"), "", "x", [], {}, [[]], [0], {"array": "arrays/0.npy"}]
VERSION_1_FILES = [
    Path(__file__).parents[1] / "tests/data/saved/v1-terms" / name for name in ("in-groups.rw", "natural-spline.rw")
]


def _table():
    rows = np.arange(24)
    labels = np.array(["lo", "mid", "hi"])[rows % 3]
    return {"y": rows % 5, "n": rows + 5, "x": rows + 1.0, "a b": np.sin(rows), "f": labels, "g": rows // 6}


def _stray(action):
    """What `action` raised or warned of, apart from refusing its input."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", rw.DataWarning)
        try:
            action()
        except rw.InputError:
            pass
        except BaseException as error:  # A Rust panic is no Exception.
            return repr(error)[:300]
    return None


def _mutated_formula(rng):
    text = pick(rng, FORMULAS)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(text) + 1), pick(rng, FORMULAS)
        inserted = pick(rng, ["", pick(rng, PIECES), pick(rng, PIECES), other[rng.integers(len(other)) :]])
        text = text[:at] + inserted + text[at + pick(rng, [0, 0, 1, 1, 3, 8]) :]
    return text


def _read(formula, table):
    numbers = bind(formula, table, family_named("binomial" if "y ~" not in formula else "poisson", None), None)[1]
    assert numbers.main.design.shape == (len(numbers.main.coefficient_names), numbers.n_rows)
    assert np.isfinite(numbers.main.design).all()


def fuzz_formulas(seed, count):
    rng, table = np.random.default_rng(seed), _table()
    formulas = (_mutated_formula(rng) for _ in range(count))
    return [f"{text!r}: {error}" for text in formulas if (error := _stray(lambda text=text: _read(text, table)))]


def _slots(record):
    """Every container and key in nested JSON."""
    for key in list(record) if isinstance(record, dict) else range(len(record)):
        yield record, key
        if isinstance(record[key], dict | list):
            yield from _slots(record[key])


def _mutated_member(rng, name, content):
    if name.endswith(".json"):
        record = json.loads(content)
        container, key = pick(rng, list(_slots(record)))
        container[key] = pick(rng, ODD_VALUES)
        return json.dumps(record), f"{key!r} set to {container[key]!r}"
    array, file = np.load(io.BytesIO(content)), io.BytesIO()
    changes = {
        "shortened": lambda: array[:-1],
        "emptied": lambda: array[:0],
        "flattened": array.ravel,
        "transposed": lambda: array.T,
        "as text": lambda: array.astype(str),
        "as float32": lambda: array.astype(np.float32),
        "all 10**9": lambda: np.full_like(array, 10**9),
        "all NaN": lambda: np.full(array.shape, np.nan),
        "pickled": lambda: array.astype(object),
    }
    change = pick(rng, list(changes))
    np.save(file, changes[change]())
    return file.getvalue(), f"{name} {change}"


def _mutated_file(rng, saved):
    """A damaged file, and how. Most pass the zip's checksums, so that the damage reaches the reader."""
    at, kind = rng.integers(len(saved)), rng.random()
    if kind < 0.1:
        return saved[:at], f"cut at byte {at}"
    if kind < 0.3:
        return saved[:at] + rng.bytes(4) + saved[at + 4 :], f"overwritten at byte {at}"
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(file, "w") as new:
        names = old.namelist()
        target = pick(rng, [name for name in names if name.endswith(".json") == (kind < 0.7)])
        content, how = _mutated_member(rng, target, old.read(target))
        for name in names:
            new.writestr(name, content if name == target else old.read(name))
    return file.getvalue(), how


def _use(path):
    fit = rw.load(path)
    str(fit)
    # Edited rows can be valid, and yet so far from the saved draws that no effects can be drawn for them.
    with suppress(rw.FitError):
        fit.summary(effects=True)
        fit.predict(None if fit.has_data else _table()).summary()


def fuzz_files(seed, count):
    rng, failures = np.random.default_rng(seed), []
    models = {
        "y ~ scale(x) + f + (1 | g)": "poisson",
        "y ~ x + (1 + x | g) + (1 | f)": "gaussian",
        "y ~ cr(x, df=2) + bs(`a b`) + C(f, Sum) + I(x > 9):poly(n, 1) + (1 | g:f)": "poisson",
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "fit"
        files = {file.name: file.read_bytes() for file in VERSION_1_FILES}
        for formula, family in models.items():
            with warnings.catch_warnings(action="ignore", category=rw.DataWarning):
                fit = rw.fit(formula, _table(), family=family, draws=100, seed=seed)
            for data in (True, False):
                fit.save(path, data=data)
                files[f"{formula}, {data=}"] = path.read_bytes()
        for name, saved in files.items():
            for _ in range(count // len(files)):
                content, how = _mutated_file(rng, saved)
                path.write_bytes(content)
                if error := _stray(lambda: _use(path)):
                    failures.append(f"{name}, {how}: {error}")
    return failures
