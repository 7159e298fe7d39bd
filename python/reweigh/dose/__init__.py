"""Dose-response curves and their LD values, as a thin layer over the models and their inference."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reweigh.dose.api import dose_response
    from reweigh.dose.result import DoseResponse

__all__ = ["DoseResponse", "dose_response"]


def __getattr__(name: str) -> object:
    """Workers import this package too, and without pandas they start sooner and take half the memory."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("reweigh.dose.api"), name)
