"""Transforms: the functions that learn from the fitted rows, such as `scale` and the splines `bs` and `cr`.

formulaic computes them. This module checks their options, and keeps what they learn, their state, as plain numbers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.data.table import Table
from reweigh.errors import Message, Place, warn

# The limit on a degree, a df or a number of knots. It keeps a slip such as df=40000 from taking all time and memory.
MOST_BASIS_COLUMNS = 200
# A new row gets a warning if it lies beyond a B-spline's bounds by more than this share of their range. So far out, the
# outer cubic says more about noise than about the data.
_NEAR_BOUNDS = 0.1
# formulaic's B-splines are cubic unless a degree is given.
_DEFAULT_SPLINE_DEGREE = 3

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


def named_options(function: str, by_position: list[Any], by_name: dict[str, Any]) -> dict[str, Any]:
    """All of a call's options by name. Refuses one that is unknown, or is given twice."""
    known = OPTIONS[function]
    still_free = set(known[len(by_position) :])
    if len(by_position) > len(known) or not by_name.keys() <= still_free:
        raise ValueError(f"{function}() takes a column, and each of these options once: {', '.join(known) or 'none'}")
    return dict(zip(known, by_position, strict=False)) | by_name


def _plain(value: Any) -> Any:
    """An entry of formulaic's state as a Python number, or a list of them."""
    if isinstance(value, dict):
        # A polynomial's moments are kept by degree.
        value = [value[degree] for degree in sorted(value)]
    return np.asarray(value).tolist()


def _require_whole(option: str, value: Any, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{option} must be a whole number of at least {least}")


@dataclass(frozen=True)
class Transform:
    """One call of a transform, with the values of its column in the rows of `table`."""

    function: str
    options: dict[str, Any]
    name: str
    """The column, as the formula writes it."""
    column: Floats
    table: Table

    def learn(self, state: dict[str, Any]) -> Any:
        """Checks the options against the fitted rows, puts the knots or moments in `state`, and returns the values."""
        self.require_room()
        if self.function in _SPLINES:
            self._check_spline()
            knots = self.options.get("knots")
            sorted_knots = None if knots is None else sorted(knots)
            return self._with_options(knots=sorted_knots).learn_unchecked(state)
        if self.function == "poly":
            self._check_polynomial()
        if self.function in _SCALINGS and not all(isinstance(each, int | float) for each in self.options.values()):
            raise ValueError("its options must be numbers, True or False")
        return self.learn_unchecked(state)

    def learn_unchecked(self, state: dict[str, Any]) -> Any:
        """Like `learn`, but takes the options as they are. Files of format version 1 were fitted that way."""
        formulaic_state: dict[str, Any] = {}
        values = self._computed(formulaic_state)
        for key, value in formulaic_state.items():
            state[key] = _plain(value)
        return values

    def values(self, state: dict[str, Any]) -> Any:
        """The values under a `state` learned before: one column, or a dict of them by the suffixes of their names."""
        self.require_room()
        formulaic_state = {key: np.array(value) if isinstance(value, list) else value for key, value in state.items()}
        transform = self._for_new_rows(state) if self.function in _SPLINES else self
        values = transform._computed(formulaic_state)
        # formulaic quietly learns whatever a state lacks, which would make each new row depend on the others.
        if formulaic_state.keys() != state.keys():
            raise ValueError("what was learned from the fitted rows is incomplete")
        return values

    def require_room(self) -> None:
        """Refuses a basis with too many columns, before it is computed. Its largest option stands in for its width."""
        sizes = []
        for option in ("df", "degree", "knots"):
            value = self.options.get(option)
            if isinstance(value, list):
                sizes.append(len(value))
            elif isinstance(value, int):
                sizes.append(value)
        size = max(sizes, default=1)
        if size > MOST_BASIS_COLUMNS:
            raise ValueError(f"the limit for a basis is {MOST_BASIS_COLUMNS} columns")
        require_room(len(self.column), size, f"The basis of {self.function}()", "Use fewer columns.")

    def _with_options(self, **options: Any) -> "Transform":
        return replace(self, options=self.options | options)

    def _computed(self, state: dict[str, Any]) -> Any:
        """Calls formulaic, which uses what `state` holds, and learns and adds what it lacks."""
        from formulaic.transforms import TRANSFORMS

        result = TRANSFORMS[self.function](self.column, **self.options, _state=state)
        values = getattr(result, "__wrapped__", result)
        if np.ndim(values) == 2:
            # Only polynomials come as a matrix. formulaic wraps orthogonal ones, and numbers their columns from 1. It
            # leaves raw ones bare, and numbers theirs from 0.
            is_orthogonal = values is not result
            return dict(enumerate(values.T, start=1 if is_orthogonal else 0))
        return values

    def _check_polynomial(self) -> None:
        degree = self.options.get("degree", 1)
        _require_whole("degree", degree, 1)
        # n distinct values have only n - 1 orthogonal polynomials. Any further one would be magnified rounding error.
        n_distinct = len(np.unique(self.column))
        if degree >= n_distinct:
            raise ValueError(f"the degree must be less than the number of distinct values, {n_distinct}")

    def _check_spline(self) -> None:
        lower = self.options.get("lower_bound", self.column.min())
        upper = self.options.get("upper_bound", self.column.max())
        if not all(isinstance(bound, int | float) for bound in (lower, upper)) or not lower < upper:
            raise ValueError(f"a spline needs a range of values, but its bounds are {lower} and {upper}")
        knots = self.options.get("knots", [])
        if not isinstance(knots, list) or not all(isinstance(at, int | float) and lower <= at <= upper for at in knots):
            raise ValueError(f"knots must be a list of numbers between the bounds, {lower:g} and {upper:g}")
        default_extrapolation = "raise" if self.function == "bs" else "extend"
        if self.options.get("extrapolation", default_extrapolation) == "raise":
            self._require_within(lower, upper)
        if self.function == "bs":
            self._check_b_spline()
        else:
            self._check_natural_spline(knots)

    def _check_b_spline(self) -> None:
        degree = self.options.get("degree", _DEFAULT_SPLINE_DEGREE)
        _require_whole("degree", degree, 0)
        if degree == 0 and not (self.options.get("knots") or "df" in self.options):
            raise ValueError("with degree=0, give knots or df")
        if "df" in self.options:
            df_without_knots = degree + 1 if self.options.get("include_intercept") else degree
            _require_whole(f"with degree={degree}, df", self.options["df"], max(1, df_without_knots))

    def _check_natural_spline(self, knots: list[float]) -> None:
        df = self.options.get("df")
        if df is not None:
            _require_whole("df", df, 1)
        # There is a column for each knot, the two bounds included. Centring takes one column away.
        n_constraints = 1 if "constraints" in self.options else 0
        n_knots = len(knots) + 2 if df is None else df + n_constraints
        if n_knots < 3:
            raise ValueError(
                f"it has no inner knot, so it is a straight line. Write {self.name} alone, "
                f"or give knots or a df of at least {3 - n_constraints}"
            )

    def _require_within(self, lower: float, upper: float) -> None:
        is_inside = (lower <= self.column) & (self.column <= upper)
        problem = f"outside the bounds of {self.function}(), which are {lower:g} and {upper:g}."
        self.table.require(self.name, self.column, is_inside, f"{problem} Widen them, or give extrapolation='extend'.")

    def _for_new_rows(self, state: dict[str, Any]) -> "Transform":
        """This spline, set to give values outside the fitted bounds. By default its outer pieces go on, as in R."""
        lower = state["lower_bound"]
        upper = state["upper_bound"]
        extended = self._with_options(extrapolation="extend")
        if self.options.get("extrapolation") == "raise":
            # This error names the row, and formulaic's does not.
            self._require_within(lower, upper)
            return extended
        # A natural spline goes on by default, and any other choice of the user's stands.
        if self.function == "cr" or "extrapolation" in self.options:
            return self

        self._warn_if_far(lower, upper)
        # Many equal values put an inner knot on a bound, beyond the copies of that bound which the knots always have.
        # That leaves no outer piece to continue, so the curve stays flat past that bound.
        usual_copies = self.options.get("degree", _DEFAULT_SPLINE_DEGREE) + 1
        least = lower if state["knots"].count(lower) > usual_copies else -np.inf
        most = upper if state["knots"].count(upper) > usual_copies else np.inf
        return replace(extended, column=np.clip(self.column, least, most))

    def _warn_if_far(self, lower: float, upper: float) -> None:
        margin = _NEAR_BOUNDS * (upper - lower)
        is_far = (self.column < lower - margin) | (self.column > upper + margin)
        if is_far.any():
            first = is_far.argmax()
            place = Place(int(self.table.positions[first]), self.name)
            problem = f", far outside the range of bs(), which is {lower:g} to {upper:g}."
            consequence = " The curve there only continues its outer polynomial."
            warn(Message(f"{self.name!r} is {self.column[first]:g} in ", place, problem, consequence))
