"""Option values that have a small grammar of their own: priors and a grid's axes."""

import re
from collections.abc import Iterable
from dataclasses import fields

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.model.priors import LKJ, PC, Exponential, Flat, Gamma, HalfNormal, Normal, Prior, Priors, StudentT

# An axis is built before the library checks the grid's size, so a mistyped count must not fill the memory.
MOST_AXIS_VALUES = 1_000_000

_KINDS = {kind.__name__.lower(): kind for kind in (Flat, Normal, StudentT, HalfNormal, Exponential, PC, Gamma, LKJ)}
# The names that stand for a whole class of parameters, such as "sd".
_CLASSES = [field.name for field in fields(Priors) if field.name != "named"]

# Such as PC(1, 0.01), or Flat.
_PRIOR = r"(?P<kind>\w+)\s*(\((?P<arguments>[^()]*)\))?"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?"
# Such as -5:35:100.
_AXIS = rf"(?P<low>{_NUMBER}):(?P<high>{_NUMBER}):(?P<count>\d{{1,18}})"


def _by_name(option: str, texts: Iterable[str], pattern: str, example: str) -> dict[str, re.Match[str]]:
    """Matches the VALUE of each NAME=VALUE to `pattern`. A parameter's name may itself hold an equals sign."""
    found: dict[str, re.Match[str]] = {}
    for text in texts:
        match = re.fullmatch(rf"(?P<name>.*\S)\s*=\s*{pattern}", text.strip())
        if not match:
            raise InputError(f'Cannot read {option} {text!r}. Write it like {option} "{example}".')
        if match["name"] in found:
            raise InputError(f"{option} names {match['name']!r} twice.")
        found[match["name"]] = match
    return found


def _form(kind: type[Prior]) -> str:
    """How a kind of prior is written, such as "Normal(mean, sd)"."""
    return f"{kind.__name__}({', '.join(field.name for field in fields(kind))})"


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
    """Reads the values of --prior."""
    matches = _by_name("--prior", texts, _PRIOR, example="sd=PC(1, 0.01)")
    priors = {name: _prior(match["kind"], match["arguments"] or "") for name, match in matches.items()}
    classes = {name: priors.pop(name) for name in _CLASSES if name in priors}
    return Priors(**classes, named=priors)


def parse_axes(texts: Iterable[str]) -> dict[str, Floats] | None:
    """Reads the values of --axes, or returns None if there are none."""
    axes = {}
    for name, match in _by_name("--axes", texts, _AXIS, example="x=-5:35:100").items():
        count = int(match["count"])
        if count > MOST_AXIS_VALUES:
            raise InputError(f"An axis may have at most {MOST_AXIS_VALUES:,} values.")
        axes[name] = np.linspace(float(match["low"]), float(match["high"]), count)
    return axes or None
