"""Bayesian regression, mixed models and dose-response curves, checked by the fit itself."""

from importlib import import_module
from typing import TYPE_CHECKING

# It must be in place before another thread can start importing the rest.
from reweigh import forking as forking

if TYPE_CHECKING:
    from reweigh import datasets as datasets
    from reweigh.api import approximate as approximate
    from reweigh.api import fit as fit
    from reweigh.api import log_likelihood_grid as log_likelihood_grid
    from reweigh.batch.each import fit_each as fit_each
    from reweigh.dose import dose_response as dose_response
    from reweigh.errors import DataWarning as DataWarning
    from reweigh.errors import FitError as FitError
    from reweigh.errors import InputError as InputError
    from reweigh.model.priors import LKJ as LKJ
    from reweigh.model.priors import PC as PC
    from reweigh.model.priors import Exponential as Exponential
    from reweigh.model.priors import Flat as Flat
    from reweigh.model.priors import Gamma as Gamma
    from reweigh.model.priors import HalfNormal as HalfNormal
    from reweigh.model.priors import Normal as Normal
    from reweigh.model.priors import Priors as Priors
    from reweigh.model.priors import StudentT as StudentT
    from reweigh.reading.frames import read as read
    from reweigh.results.comparison import compare as compare
    from reweigh.results.fit import Fit as Fit
    from reweigh.results.fit import load as load
    from reweigh.results.loo.estimate import loo as loo
    from reweigh.results.plots.draws import plot_histogram as plot_histogram
    from reweigh.threads import set_threads as set_threads
    from reweigh.weights import psis as psis
    from reweigh.weights import resample as resample

__version__ = "0.1.0"

# Names load on first use, so that the command line can answer --help without the numerical libraries.
_EXPORTS = {
    "dose": ["dose_response"],
    "errors": ["DataWarning", "FitError", "InputError"],
    "api": ["approximate", "fit", "log_likelihood_grid"],
    "batch.each": ["fit_each"],
    "model.priors": ["LKJ", "PC", "Exponential", "Flat", "Gamma", "HalfNormal", "Normal", "Priors", "StudentT"],
    "reading.frames": ["read"],
    "results.comparison": ["compare"],
    "results.fit": ["Fit", "load"],
    "results.loo.estimate": ["loo"],
    "results.plots.draws": ["plot_histogram"],
    "threads": ["set_threads"],
    "weights": ["psis", "resample"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = ["datasets"]
__all__ += sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module("reweigh.datasets")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'reweigh' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"reweigh.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
