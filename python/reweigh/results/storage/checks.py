"""Checks of what a file holds. The kernels trust their input, so nothing that is read reaches them unchecked."""

from typing import Any, TypeAlias

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.data.labels import Label

Record: TypeAlias = dict[str, Any]


class RefusalError(Exception):
    """The rest of a sentence about a file that is whole, but that this version cannot use."""


def changed_coding(what: str) -> RefusalError:
    return RefusalError(
        f"is damaged, or was saved with another coding of {what} than this installation gives. "
        "Its predictions would be wrong. "
        "Open it with the versions of reweigh and formulaic that saved it, or fit the model again."
    )


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not fit the rest")


def floats(array: Any, shape: tuple[int, ...], what: str, finite: bool = True) -> Floats:
    require(array.shape == shape and array.dtype.kind == "f" and (not finite or np.isfinite(array).all()), what)
    return np.ascontiguousarray(array, np.float64)


def codes(array: Any, count: int, end: int, what: str) -> Ints:
    require(array.shape == (count,) and array.dtype.kind in "iu" and 0 <= array.min() <= array.max() < end, what)
    return np.asarray(array, np.int64)


def distinct_labels(labels: Any, what: str) -> list[Label]:
    require(isinstance(labels, list) and all(isinstance(label, Label) for label in labels), what)
    require(0 < len(set(labels)) == len(labels), what)
    return list(labels)
