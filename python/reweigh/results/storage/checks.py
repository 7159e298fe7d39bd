"""Checks of what a file holds. The kernels trust their input, so nothing that is read reaches them unchecked."""

from typing import Any, TypeAlias

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.data.labels import Label

Record: TypeAlias = dict[str, Any]


class RefusalError(Exception):
    """A file that is whole, but that this version cannot use. The message is a sentence without the file's name."""


def changed_coding(what: str) -> RefusalError:
    """The refusal of a file whose formula no longer gives the columns that it gave when it was saved."""
    return RefusalError(
        f"is damaged, or was saved with another coding of {what} than this installation gives. "
        "Its predictions would be wrong. "
        "Open it with the versions of reweigh and formulaic that saved it, or fit the model again."
    )


def require(holds: object, what: str) -> None:
    """Reports damage unless a condition holds. Here and below, `what` names the damaged part, in the plural."""
    if not holds:
        raise ValueError(f"{what} do not fit the rest")


def floats(array: Any, shape: tuple[int, ...], what: str, finite: bool = True) -> Floats:
    """An array of floats with this shape."""
    require(array.shape == shape and array.dtype.kind == "f", what)
    if finite:
        require(np.isfinite(array).all(), what)
    return np.ascontiguousarray(array, np.float64)


def codes(array: Any, count: int, end: int, what: str) -> Ints:
    """An array of `count` whole numbers, from 0 up to but not including `end`."""
    require(array.shape == (count,) and array.dtype.kind in "iu", what)
    require(array.min() >= 0 and array.max() < end, what)
    return np.asarray(array, np.int64)


def distinct_labels(labels: Any, what: str) -> list[Label]:
    """A list of one label or more, without repeats."""
    require(isinstance(labels, list) and all(isinstance(label, Label) for label in labels), what)
    require(0 < len(set(labels)) == len(labels), what)
    return list(labels)
