"""The functions that learn from the fitted rows, such as `scale` and `bs`.

formulaic computes them. This module checks their options, and keeps what they learn as plain numbers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.data.table import Table
from reweigh.errors import Message, Place, warn

MOST_BASIS_COLUMNS = 200
# Past this share of its range, a B-spline's outer cubic says more about noise than about the data.
_NEAR_BOUNDS = 0.1

# Each function's options, in the order in which they follow the column.
OPTIONS = {
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation"),
    "center": (),
    "cr": ("df", "knots", "lower_bound", "upper_bound", "constraints", "cyclic", "extrapolation"),
    "poly": ("degree", "raw"),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
}
_SPLINES = ("bs", "cr")
_SCALINGS = ("scale", "standardize")


def named_options(function: str, arguments: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    """All of a call's options by name."""
    known = OPTIONS[function]
    if len(arguments) > len(known) or not options.keys() <= set(known[len(arguments) :]):
        raise ValueError(f"{function}() takes a column, and each of these options once: {', '.join(known) or 'none'}")
    return dict(zip(known, arguments, strict=False)) | options


def _plain(value: Any) -> Any:
    """A number, or a list of them. formulaic keeps a polynomial's moments in dicts by degree."""
    return np.asarray([value[degree] for degree in sorted(value)] if isinstance(value, dict) else value).tolist()


def _require_whole(option: str, value: Any, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{option} must be a whole number of at least {least}")


@dataclass(frozen=True)
class Transform:
    """One call, with the values of its column."""

    function: str
    options: dict[str, Any]
    name: str
    """The column, as the formula writes it."""
    column: Floats
    table: Table

    def learn(self, state: dict[str, Any]) -> Any:
        """Checks the options against the fitted rows, puts their knots or moments in `state`, and gives `values`."""
        self.require_room()
        if self.function == "poly":
            self._check_polynomial()
        if self.function in _SCALINGS and not all(isinstance(each, int | float) for each in self.options.values()):
            raise ValueError("its options must be numbers, True or False")
        if self.function not in _SPLINES:
            return self.learn_unchecked(state)
        self._check_spline()
        knots = self.options.get("knots")
        return replace(self, options=self.options | {"knots": knots and sorted(knots)}).learn_unchecked(state)

    def learn_unchecked(self, state: dict[str, Any]) -> Any:
        found: dict[str, Any] = {}
        values = self._computed(found)
        state.update({key: _plain(value) for key, value in found.items()})
        return values

    def values(self, state: dict[str, Any]) -> Any:
        """One column, or a dict of them by the suffixes of their names."""
        self.require_room()
        arrays = {key: np.array(value) if isinstance(value, list) else value for key, value in state.items()}
        values = (self._beyond_bounds(state) if self.function in _SPLINES else self)._computed(arrays)
        if arrays.keys() != state.keys():
            raise ValueError("what was learned from the fitted rows is incomplete")
        return values

    def _computed(self, state: dict[str, Any]) -> Any:
        from formulaic.transforms import TRANSFORMS

        result = TRANSFORMS[self.function](self.column, **self.options, _state=state)
        values = getattr(result, "__wrapped__", result)
        if np.ndim(values) == 2:
            # formulaic numbers orthogonal polynomials from 1, and raw ones from 0.
            return dict(enumerate(values.T, start=values is not result))
        return values

    def require_room(self) -> None:
        given = (self.options.get(option) for option in ("df", "degree", "knots"))
        sizes = [len(each) if isinstance(each, list) else each for each in given if isinstance(each, int | list)]
        size = max(sizes, default=1)
        if size > MOST_BASIS_COLUMNS:
            raise ValueError(f"the limit for a basis is {MOST_BASIS_COLUMNS} columns")
        require_room(len(self.column), size, f"The basis of {self.function}()", "Use fewer columns.")

    def _check_polynomial(self) -> None:
        degree = self.options.get("degree", 1)
        _require_whole("degree", degree, 1)
        # Past this degree, an orthogonal polynomial is rounding error blown up.
        if (n_distinct := len(np.unique(self.column))) <= degree:
            raise ValueError(f"the degree must be less than the number of distinct values, {n_distinct}")

    def _check_spline(self) -> None:
        lower = self.options.get("lower_bound", self.column.min())
        upper = self.options.get("upper_bound", self.column.max())
        if not all(isinstance(bound, int | float) for bound in (lower, upper)) or not lower < upper:
            raise ValueError(f"a spline needs a range of values, but its bounds are {lower} and {upper}")
        knots = self.options.get("knots", [])
        if not isinstance(knots, list) or not all(isinstance(at, int | float) and lower <= at <= upper for at in knots):
            raise ValueError(f"knots must be a list of numbers between the bounds, {lower:g} and {upper:g}")
        if self.options.get("extrapolation", "raise" if self.function == "bs" else "extend") == "raise":
            self._require_within(lower, upper)
        if self.function == "bs":
            self._check_b_spline()
        else:
            self._check_natural_spline(knots)

    def _check_b_spline(self) -> None:
        degree = self.options.get("degree", 3)
        _require_whole("degree", degree, 0)
        if degree == 0 and not (self.options.get("knots") or "df" in self.options):
            raise ValueError("with degree=0, give knots or df")
        if "df" in self.options:
            least = max(1, degree + bool(self.options.get("include_intercept")))
            _require_whole(f"with degree={degree}, df", self.options["df"], least)

    def _check_natural_spline(self, knots: list[float]) -> None:
        df = self.options.get("df")
        if df is not None:
            _require_whole("df", df, 1)
        # Centring takes one column away, so the same df has one more knot.
        n_knots = len(knots) + 2 if df is None else df + ("constraints" in self.options)
        if n_knots < 3:
            raise ValueError(
                f"it has no inner knot, so it is a straight line. Write {self.name} alone, "
                f"or give knots or a df of at least {2 if 'constraints' in self.options else 3}"
            )

    def _require_within(self, lower: float, upper: float) -> None:
        is_inside = (lower <= self.column) & (self.column <= upper)
        problem = f"outside the bounds of {self.function}(), which are {lower:g} and {upper:g}."
        self.table.require(self.name, self.column, is_inside, f"{problem} Widen them, or give extrapolation='extend'.")

    def _beyond_bounds(self, state: dict[str, Any]) -> "Transform":
        """The call that gives rows outside the bounds their values. By default, the outer pieces go on, as in R."""
        lower = state["lower_bound"]
        upper = state["upper_bound"]
        extended = replace(self, options=self.options | {"extrapolation": "extend"})
        if self.options.get("extrapolation") == "raise":
            self._require_within(lower, upper)
            return extended
        if self.function == "cr" or "extrapolation" in self.options:
            return self
        self._warn_if_far(lower, upper)
        # Many equal values put an inner knot on a bound. That leaves no outer piece, so the curve stays level there.
        repeats = self.options.get("degree", 3) + 1
        least = lower if state["knots"].count(lower) > repeats else -np.inf
        most = upper if state["knots"].count(upper) > repeats else np.inf
        return replace(extended, column=np.clip(self.column, least, most))

    def _warn_if_far(self, lower: float, upper: float) -> None:
        margin = _NEAR_BOUNDS * (upper - lower)
        is_far = (self.column < lower - margin) | (self.column > upper + margin)
        if is_far.any():
            first = is_far.argmax()
            place = Place(int(self.table.positions[first]), self.name)
            problem = f", far outside the range of bs(), which is {lower:g} to {upper:g}."
            effect = " The curve there only continues its outer polynomial."
            warn(Message(f"{self.name!r} is {self.column[first]:g} in ", place, problem, effect))
