"""A fitted model."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import require_room
from reweigh.errors import InputError, suggestion
from reweigh.inference import bridge
from reweigh.inference.posterior import Estimate, Posterior
from reweigh.model.model import Model
from reweigh.model.recipe import Recipe
from reweigh.results.approximation import Approximation, Laplace
from reweigh.results.effects import Effects
from reweigh.results.prediction import Prediction
from reweigh.results.predictor import Predictor
from reweigh.results.summary import as_table, describe


class Fit(Approximation):
    """What `reweigh.fit` returns. It holds all that it needs, including the columns of the data that it used."""

    def __init__(self, recipe: Recipe, model: Model, posterior: Posterior) -> None:
        super().__init__(model.names, posterior)
        self._recipe, self._model, self._effects = recipe, model, Effects(model, posterior)

    @property
    def formula(self) -> str:
        return self._recipe.formula.text

    @property
    def laplace(self) -> Laplace:
        model, normal, size = self._model, self._posterior.laplace, self._model.n_coefficients
        change = np.eye(len(self.names))
        change[:size, :size] = model.prior.basis
        names = self.names[:size] + [
            f"{'atanh' if name.startswith('cor(') else 'log'} {name}" for name in self.names[size:]
        ]
        return Laplace(
            pd.Series(change @ normal.mean, names), pd.DataFrame(change @ normal.covariance @ change.T, names, names)
        )

    @cached_property
    def _marginal(self) -> Estimate:
        known = self._posterior.log_marginal_likelihood
        return known or bridge.log_marginal_likelihood(self._model, self._effects.n_draws, self.seed)

    def summary(self, effects: bool = False, *, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's mean, sd, median, central interval, Monte Carlo error of the mean and ESS.

        With `effects`, each group's effects follow, named like `plate[7]`.
        """
        if not effects:
            return super().summary(level=level)
        sources, names = self._posterior.sources, list(self.names)
        rows = [describe(self._posterior.parameters, sources, level)]
        for index, (factor, recipe) in enumerate(zip(self._model.data.factors, self._recipe.factors, strict=True)):
            runs = (self._effects.fitted(index, levels) for levels in self._effects.level_blocks(index))
            described = np.vstack([describe(run.reshape(-1, run.shape[2]), sources, level) for run in runs])
            rows += [described[component :: len(factor.columns)] for component in range(len(factor.columns))]
            names += [f"{name}[{label}]" for name in factor.effect_names for label in recipe.grouping.labels]
        return as_table(np.vstack(rows), names, level)

    def _effect(self, name: str) -> tuple[int, int, "pd.Index[Any]"]:
        """An effect's factor, its position there, and that factor's levels."""
        known = [
            (each, index, at)
            for index, factor in enumerate(self._model.data.factors)
            for at, each in enumerate(factor.effect_names)
        ]
        for each, index, component in known:
            if each == name:
                grouping = self._recipe.factors[index].grouping
                return index, component, pd.Index(grouping.labels, name=grouping.name)
        raise InputError(f"The model has no effects named {name!r}. {suggestion(name, (each for each, _, _ in known))}")

    def effects(self, name: str) -> pd.DataFrame:
        """Draws x levels of an effect such as "plate" or "Days|Subject". Row i belongs to row i of `draws`."""
        factor, component, labels = self._effect(name)
        require_room(
            self._effects.n_draws, len(labels), "These effects", "Use summary(effects=True), which works in blocks."
        )
        draws = np.empty((len(labels), self._effects.n_draws))
        for levels in self._effects.level_blocks(factor):
            draws[levels] = self._effects.fitted(factor, levels)[:, component]
        return pd.DataFrame(draws.T, columns=labels, copy=False)

    def effect_means(self, name: str) -> "pd.Series[float]":
        """Each level's posterior mean. Where effects are integrated out it comes from quadrature, with less noise."""
        factor, component, labels = self._effect(name)
        runs = (self._effects.conditional_means(factor, levels) for levels in self._effects.level_blocks(factor))
        return pd.Series(np.concatenate([run[:, component].mean(axis=1) for run in runs]), labels, name=name)

    @property
    def log_density(self) -> pd.DataFrame:
        """Each draw's log likelihood given its effects, the effects' log density, the log prior, and their sum."""
        runs = Predictor.of_fitted_rows(self._effects).fitted_log_likelihoods()
        parts = {
            "likelihood": sum(values.sum(axis=0) for _, values in runs),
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
