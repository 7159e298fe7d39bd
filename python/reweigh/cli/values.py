"""Option values that have a small grammar of their own: priors and a grid's axes."""

import re
from collections.abc import Iterable
from dataclasses import fields

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.model.priors import LKJ, PC, Exponential, Flat, Gamma, HalfNormal, Normal, Prior, Priors, StudentT

MOST_AXIS_VALUES = 1_000_000

_KINDS = {kind.__name__.lower(): kind for kind in (Flat, Normal, StudentT, HalfNormal, Exponential, PC, Gamma, LKJ)}
_CLASSES = [each.name for each in fields(Priors) if each.name != "named"]


def _by_name(option: str, texts: Iterable[str], pattern: str, example: str) -> dict[str, re.Match[str]]:
    """Splits each NAME=VALUE. A parameter's name may itself hold an equals sign."""
    found: dict[str, re.Match[str]] = {}
    for text in texts:
        if not (match := re.fullmatch(rf"(?P<name>.*\S)\s*=\s*{pattern}", text.strip())):
            raise InputError(f'Cannot read {option} {text!r}. Write it like {option} "{example}".')
        if found.setdefault(match["name"], match) is not match:
            raise InputError(f"{option} names {match['name']!r} twice.")
    return found


def _form(kind: type[Prior]) -> str:
    return f"{kind.__name__}({', '.join(each.name for each in fields(kind))})"


def _prior(name: str, arguments: str) -> Prior:
    if name.lower() not in _KINDS:
        # The nearest spelling is no guide: LogNormal is not Normal, nor is InverseGamma Gamma.
        raise InputError(f"There is no prior {name!r}. The priors are {', '.join(map(_form, _KINDS.values()))}.")
    kind = _KINDS[name.lower()]
    try:
        numbers = [float(each) for each in arguments.split(",")] if arguments.strip() else []
    except ValueError:
        numbers = None
    if numbers is None or len(numbers) != len(fields(kind)):
        raise InputError(f"Cannot read the prior {name}({arguments}). Write it as {_form(kind)}, with plain numbers.")
    return kind(*numbers)


def parse_priors(texts: Iterable[str]) -> Priors:
    matches = _by_name("--prior", texts, r"(?P<kind>\w+)\s*(\((?P<arguments>[^()]*)\))?", "sd=PC(1, 0.01)")
    priors = {name: _prior(match["kind"], match["arguments"] or "") for name, match in matches.items()}
    classes = {name: priors.pop(name) for name in _CLASSES if name in priors}
    return Priors(**classes, named=priors)


def parse_axes(texts: Iterable[str]) -> dict[str, Floats] | None:
    number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?"
    matches = _by_name("--axes", texts, rf"(?P<low>{number}):(?P<high>{number}):(?P<count>\d{{1,18}})", "x=-5:35:100")
    if any(int(match["count"]) > MOST_AXIS_VALUES for match in matches.values()):
        raise InputError(f"An axis may have at most {MOST_AXIS_VALUES:,} values.")
    axes = {name: np.linspace(float(at["low"]), float(at["high"]), int(at["count"])) for name, at in matches.items()}
    return axes or None
