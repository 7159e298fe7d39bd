"""A fitted model."""

import math
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from reweigh.caching import cached_property
from reweigh.errors import InputError, suggestion
from reweigh.inference.nuts import bridge
from reweigh.inference.posterior import Estimate, Posterior
from reweigh.model.blocks import Transform
from reweigh.model.model import Model
from reweigh.model.recipe import Recipe
from reweigh.results.approximation import Approximation, Laplace
from reweigh.results.display import Part
from reweigh.results.effects import Effects, StoredEffects
from reweigh.results.export import to_data_tree
from reweigh.results.loo.result import Loo, Rows
from reweigh.results.loo.strategy import MOST_REFITS, leave_one_out
from reweigh.results.moments import Tail, parameter_tails
from reweigh.results.plots import checks, style
from reweigh.results.plots import draws as plots
from reweigh.results.predict.contrast import Contrast
from reweigh.results.predict.linear import PredictorDraws
from reweigh.results.predict.prediction import Prediction
from reweigh.results.prior_text import describe_priors
from reweigh.results.sensitivity import sensitivity
from reweigh.results.storage import archive
from reweigh.results.storage.fit import Parts
from reweigh.results.summary import QUANTILES, as_table, reasons_for_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import DataTree

# A predictive check simulates at most this many data sets. More would steady its bands, but each reads every row.
_MOST_CHECK_DRAWS = 1000
# What a parameter's name is preceded by, where it stands for the parameter's coordinate.
_COORDINATE_PREFIXES = {Transform.LINEAR: "", Transform.LOG: "log ", Transform.ATANH: "atanh "}


class _EffectPlace(NamedTuple):
    """Where the effects of one name, such as "Days|Subject", lie in the model."""

    term: int
    """The term's position in the data."""
    column: int
    """The position among that term's columns."""
    levels: "pd.Index[Any]"


class Fit(Approximation):
    """What `reweigh.fit` returns. It holds all that it needs, including the columns of the data that it used.

    A fit that was saved with `data=False` lacks those columns, and raises `InputError` for whatever needs them.
    """

    def __init__(self, recipe: Recipe, model: Model, posterior: Posterior, stored: StoredEffects | None = None) -> None:
        super().__init__(model.names, posterior)
        self._recipe = recipe
        self._model = model
        self._effects = Effects(model, posterior, stored)

    @property
    def formula(self) -> str:
        return self._recipe.formula.text

    @property
    def family(self) -> str:
        return self._recipe.family.name

    @property
    def link(self) -> str:
        return self._recipe.family.link

    @property
    def trials(self) -> str | int | None:
        """The `trials` argument as it was given: a column's name, one number for all rows, or None."""
        return self._recipe.trials

    @property
    def data(self) -> pd.DataFrame:
        """The fitted rows of the columns that the model uses, indexed by their positions in the data given."""
        return self._recipe.require_rows("fit.data").to_frame()

    @property
    def has_data(self) -> bool:
        """Whether the fit holds the fitted rows. It does unless it was saved with `data=False`."""
        return self._recipe.has_rows

    @property
    def n_rows(self) -> int:
        return len(self._recipe.rows)

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self._recipe.n_dropped

    @property
    def groups(self) -> dict[str, int]:
        """Each grouping factor's number of levels."""
        return {term.name: term.n_levels for term in self._model.data.terms}

    @property
    def priors(self) -> dict[str, str]:
        """Each parameter's prior, in the units of the data. Defaults are marked."""
        return describe_priors(self._model)

    def _printout(self) -> list[Part]:
        left_out = f" ({self.n_dropped:,} left out for missing values)" if self.n_dropped else ""
        facts = {"Family": f"{self.family}, {self.link} link", "Rows": f"{self.n_rows:,}{left_out}"}
        if self.trials is not None:
            facts["Trials"] = str(self.trials)
        if self.groups:
            facts["Groups"] = ", ".join(f"{name} ({count:,} levels)" for name, count in self.groups.items())
        table = self.summary()
        return [self.formula, facts, table, *reasons_for_gaps(table), "Priors", self.priors, self._verdict()]

    def _tails(self) -> list[Tail]:
        return parameter_tails(self._model)

    @property
    def laplace(self) -> Laplace:
        parameters = self._model.parameters
        normal = self._posterior.laplace
        # The coefficients are shown in the user's units, while the scales stay as their coordinates.
        to_shown = np.eye(len(self.names))
        to_shown[parameters.coefficient_run, parameters.coefficient_run] = parameters.basis
        names = [_COORDINATE_PREFIXES[each.transform] + each.name for each in parameters.all]
        return Laplace(
            mode=pd.Series(to_shown @ normal.mean, names),
            covariance=pd.DataFrame(to_shown @ normal.covariance @ to_shown.T, names, names),
        )

    @cached_property
    def _marginal(self) -> Estimate:
        """The log marginal likelihood. After NUTS it takes bridge sampling, so it is found only when asked for."""
        if self._posterior.log_marginal_likelihood is None:
            self._recipe.require_rows("After NUTS, the marginal likelihood", "Ask for it before saving")
        return bridge.marginal_likelihood_of(self._model, self._posterior)

    def summary(self, effects: bool = False, *, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's mean, sd, median, central interval, Monte Carlo error of the mean and ESS.

        With `effects`, each group's effects follow, named like `plate[7]`. A mean, sd or error that a heavy tail makes
        meaningless is NaN. So are all errors and ESS after failed checks.
        """
        if effects not in (True, False):
            raise InputError(f"effects must be True or False, not {effects!r}. For another interval, write level=.")
        if not effects:
            return super().summary(level=level)
        names = list(self.names)
        rows = [self._described(level)]
        for index, (term, factor) in enumerate(zip(self._model.data.terms, self._recipe.factors, strict=True)):
            rows += list(self._effects.described(index, level))
            names += [f"{name}[{label}]" for name in term.effect_names for label in factor.grouping.labels]
        return as_table(np.vstack(rows), names, level)

    @property
    def effect_names(self) -> list[str]:
        """The names that `effects`, `effect_means` and `plot_effects` take."""
        return [name for term in self._model.data.terms for name in term.effect_names]

    def _place_of(self, name: str) -> _EffectPlace:
        for index, term in enumerate(self._model.data.terms):
            if name in term.effect_names:
                grouping = self._recipe.factors[index].grouping
                levels = pd.Index(grouping.labels, name=grouping.name)
                return _EffectPlace(index, term.effect_names.index(name), levels)
        raise InputError(f"The model has no effects named {name!r}. {suggestion(name, self.effect_names)}")

    def effects(self, name: str) -> pd.DataFrame:
        """Draws x levels of an effect such as "plate" or "Days|Subject". Row i belongs to row i of `draws`."""
        place = self._place_of(name)
        draws = self._effects.matrix(place.term, place.column, "Use summary(effects=True), which works in blocks.")
        return pd.DataFrame(draws.T, columns=place.levels, copy=False)

    def effect_means(self, name: str) -> "pd.Series[float]":
        """Each level's posterior mean. Where effects are integrated out it comes from quadrature, with less noise."""
        place = self._place_of(name)
        return pd.Series(self._effects.means(place.term)[:, place.column], place.levels, name=name, copy=True)

    @property
    def log_density(self) -> pd.DataFrame:
        """Each draw's log likelihood given its effects, the effects' log density, the log prior, and their sum."""
        self._recipe.require_rows("log_density")
        parts = {
            "likelihood": PredictorDraws.of_fitted_rows(self._effects).total_log_likelihood(),
            "effects": self._effects.log_density(),
            "prior": self._model.log_prior(self._posterior.points),
        }
        return pd.DataFrame(parts | {"total": sum(parts.values())})

    def predict(
        self, new: Any = None, scale: str = "response", groups: str = "auto", seed: int | None = None
    ) -> Prediction:
        """Predictions for the rows of `new`, or for the fitted rows.

        `scale` is "link" (the linear predictor, with offsets), "response" (its mean; a probability for the binomial)
        or "outcome" (a simulated observation).

        `groups` is "auto" (a level that the fit has seen uses its own effect, and an unseen one gets a fresh effect in
        each draw), "new" (all levels count as unseen), "typical" (effects are zero) or "average" (the response
        averaged over the population of groups).

        Fresh effects and outcomes follow `seed`, which is the fit's own by default.
        """
        return Prediction(self._recipe, self._effects, new, scale, groups, seed)

    def contrast(
        self,
        new: Any,
        versus: Any,
        kind: str = "difference",
        *,
        average: bool = False,
        scale: str = "response",
        groups: str = "auto",
        seed: int | None = None,
    ) -> Contrast:
        """The "difference", "ratio" or "odds_ratio" between two scenarios, from the same joint draws.

        A scenario is a table, as for `predict`. A dict of single values, such as {"treated": 1}, sets those columns
        and takes any others from the fitted rows. With `average`, each scenario is averaged over its rows, or over
        their trials, and the two averages are compared. `scale` is "response" or "link", and `groups` is as for
        `predict`.

        Changing a predictor never moves a row to another group, even in a factor such as `block:variety`. Under
        `log(y) ~`, a ratio is that of y.
        """
        return Contrast(self._recipe, self._effects, (new, versus), kind, average, scale, groups, seed)

    @property
    def _scored_rows(self) -> Rows:
        """The rows that `loo` scores. `compare` checks them before it spends any time on scoring."""
        table = self._recipe.require_rows("Cross-validation, as in loo() and compare(),")
        return Rows(
            response=self._model.data.observations.response,
            positions=table.positions,
            n_given=self.n_rows + self.n_dropped,
            density_error=self._recipe.family.density_error(self._effects.scales.auxiliary),
        )

    def loo(self, *, refits: int = MOST_REFITS) -> Loo:
        """Leave-one-out cross-validation, by Pareto smoothed importance sampling.

        Where a row weighs heavily on its own group, that group's effects are integrated out. Rows whose Pareto k stays
        too high are each left out of a new fit. If more than `refits` rows need one, none is made, and the
        result names those rows.
        """
        return leave_one_out(self._effects, self._scored_rows, refits, lambda: self._marginal)

    def sensitivity(self) -> pd.DataFrame:
        """How each parameter responds when the prior or the likelihood is raised to a power (Kallioinen et al. 2024).

        `prior` and `likelihood` are distances moved for each doubling of the power, where 0.05 or more counts as
        sensitive. The shifts are the moves of the mean, in posterior sds. `diagnosis` names what they suggest.
        """
        self._recipe.require_rows("sensitivity()")
        return sensitivity(self._effects)

    def plot_effects(
        self, name: str | None = None, *, sort: bool = True, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """A caterpillar plot of each level's median and interval, for the effect `name` or else the model's first."""
        if not self.groups:
            raise InputError("The model has no grouping terms, so it has no effects to plot.")
        if name is None:
            name = self.effect_names[0]
        place = self._place_of(name)
        levels = place.levels
        quantiles = self._effects.described(place.term, level)[place.column][:, QUANTILES]
        _, medians, _ = quantiles.T
        order = np.argsort(-medians, kind="stable") if sort else np.arange(len(levels))
        ax = plots.intervals(ax, levels[order].tolist(), quantiles[order])
        ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
        n_named = len(ax.get_yticks())
        how_many = f" ({n_named} of {len(levels):,} named)" if n_named < len(levels) else ""
        style.label(ax, f"effect of {name}", f"{levels.name}{how_many}")
        return ax

    def plot_check(self, *, groups: str = "auto", level: float = 0.9, ax: "Axes | None" = None) -> "Axes":
        """A posterior predictive check: the response's frequencies against those of data simulated from the fit.

        For a binary response it shows the share of successes by predicted probability.
        """
        self._recipe.require_rows("plot_check()")
        data = self._model.data
        stride = math.ceil(self._effects.n_draws / _MOST_CHECK_DRAWS)
        thinned = Fit(self._recipe, self._model, self._posterior.thinned(stride))
        observed = data.observations.response
        replicates = thinned.predict(scale="outcome", groups=groups).blocks()
        ax = style.axes(ax)
        is_binary = data.family.has_trials and data.observations.trials.max() == 1
        if is_binary:
            # A row's own group has seen its outcome, so sorting by that group's effect would fake a misfit.
            predicted = thinned.predict(groups="typical").summary()["mean"].to_numpy()
            checks.calibration(ax, observed, replicates, predicted, level)
            style.label(ax, "predicted probability in a typical group" if self.groups else "predicted probability")
        else:
            checks.frequencies(ax, observed, replicates, data.family.is_count, level)
            style.label(ax, self._recipe.formula.response.text)
        return ax

    def to_arviz(self, *, effects: bool = True, rows: bool = True) -> "DataTree":
        """An xarray DataTree in ArviZ's layout.

        Its posterior includes the `effects`. With `rows`, it holds each row's log likelihood and simulated outcomes.
        Resampled copies of one draw lie together, so that ArviZ finds the right ESS. The attributes hold the checks.
        """
        return to_data_tree(self._recipe, self._effects, with_effects=effects, with_rows=rows)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Writes one file for `reweigh.load`. A failure leaves an old file whole.

        The file includes the fitted rows of the model's columns, unless `data` is False. It then holds the levels'
        labels and their effects' draws, so it still predicts new rows, but it refuses whatever needs the fitted ones.
        """
        if not isinstance(data, bool | np.bool_):
            raise InputError("data must be True or False. It says whether the file includes the fitted rows.")
        if data:
            self._recipe.require_rows("Saving with the data", "Give data=False")
            parts = Parts(self._recipe, self._model, self._posterior)
        else:
            # An estimate by bridge sampling cannot be made again without the rows, so one that was made is kept.
            # Reading the cache directly avoids making one only for the file.
            marginal = vars(self).get("_marginal", self._posterior.log_marginal_likelihood)
            posterior = replace(self._posterior, log_marginal_likelihood=marginal)
            parts = Parts(self._recipe, self._model, posterior, self._effects.stored())
        archive.write(path, parts, with_rows=data)


def load(path: str | os.PathLike[str]) -> Fit:
    """Opens a file that `Fit.save` wrote. No file can make it run code."""
    parts = archive.read(path)
    return Fit(parts.recipe, parts.model, parts.posterior, parts.stored_effects)
