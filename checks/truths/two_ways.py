"""The same data written in two ways, which must give the same predictions and contrasts under the default priors."""

import numpy as np
import pandas as pd
from scipy import special

import reweigh as rw
from truths import SHARES, Verdict, pick, share_error


def table(rng, count):
    """Small and unbalanced, so that the priors matter."""
    data = pd.DataFrame({"x": rng.lognormal(0, pick(rng, [0.3, 1.5]), count), "g": np.arange(count) % 6})
    data["b"] = rng.permutation(count) < max(3, pick(rng, [0.1, 0.5]) * count)
    data["f"] = np.append(list("pqrpqrpqr"), rng.choice(list("pqr"), count - 9, p=[0.8, 0.17, 0.03]))
    data["eta"] = rng.normal() + data.b * rng.normal() + 0.4 * np.minimum(data.x, 4) + rng.normal(0, 0.5, 6)[data.g]
    return data


def with_response(rng, data):
    family = pick(rng, ["gaussian", "poisson", "binomial"])
    responses = {
        "gaussian": data.eta + rng.normal(size=len(data)),
        "poisson": rng.poisson(np.exp(data.eta)),
        "binomial": rng.random(len(data)) < special.expit(data.eta),
    }
    return data.assign(y=responses[family]), {"family": family}


def counts_or_subjects(rng):
    cells = table(rng, 18).assign(n=rng.choice([1, 3, 40], 18))
    cells["y"] = rng.binomial(cells.n, special.expit(cells.eta))
    people = cells.loc[cells.index.repeat(cells.n)]
    people = people.assign(y=people.groupby(level=0).cumcount() < people.y)
    formula = f"y ~ {pick(rng, ['b + x', 'b * x', 'b + f', 'b + x + (1 | g)'])}"
    return (formula, cells, {"family": "binomial", "trials": "n"}), (formula, people, {"family": "binomial"})


def nested_labels_or_ids(rng):
    """A split plot, in which `b` is applied to whole plots."""
    data = table(rng, 72).assign(b=np.arange(72) // 6 % 2 == 1)
    data["plot"] = 2 * data.g + data.b
    data, options = with_response(rng, data.assign(eta=data.eta + rng.normal(0, 0.6, 12)[data["plot"]]))
    return ("y ~ b + x + (1 | g/b)", data, options), ("y ~ b + x + (1 | g) + (1 | plot)", data, options)


def booleans_or_text(rng):
    data, options = with_response(rng, table(rng, 60))
    formula = f"y ~ {pick(rng, ['b * x', 'b / x', '0 + b + x', 'x:b', 'b + f', 'b + (0 + b | g)'])}"
    return (formula, data, options), (formula, data.assign(b=data.b.map({False: "no", True: "yes"})), options)


def codings(rng):
    """Another reference level, other contrasts, or other units and another origin."""
    data, options = with_response(rng, table(rng, 60))
    moved = data.assign(x=(data.x + 2000) * 1e-3, f=data.f.map({"p": "z", "q": "y", "r": "a"}))
    first, second = pick(rng, [("f * x", "f / x"), ("f + x", "0 + f + x"), ("f + x", "C(f, contr.sum) + x")])
    return (f"y ~ b + {first}", data, options), (f"y ~ {second} + b", moved, options)


def results(rng, formula, data, options):
    """Draws of some rows' predictions, and of the average effect of `b`."""
    fit = rw.fit(formula, data, seed=int(rng.integers(2**31)), **options)
    treated, untreated = ("yes", "no") if data.b.dtype != bool else (True, False)
    effect = fit.contrast({"b": treated}, {"b": untreated}, average=True).draws
    rows = data[~data.index.duplicated()].head(4)
    return np.hstack([fit.predict(rows, scale="link").draws, effect]).T


def run(rng):
    pair = pick(rng, [counts_or_subjects, nested_labels_or_ids, booleans_or_text, codings])
    ways = pair(rng)
    first, second = (results(rng, *way) for way in ways)
    errors = [share_error(one, np.quantile(other, SHARES), 2) for one, other in zip(first, second, strict=True)]
    case = f"{pair.__name__}: {ways[0][2]['family']}, {ways[0][0]} and {ways[1][0]}"
    return Verdict(case, max(errors), "the contrast" if np.argmax(errors) == len(errors) - 1 else "a prediction")
