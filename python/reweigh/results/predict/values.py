"""The draws behind a prediction or one side of a contrast: linear predictors, means or outcomes."""

from dataclasses import replace

import numpy as np

from reweigh import _core, seeds
from reweigh.arrays import Floats, Ints, blocks
from reweigh.caching import cached_property
from reweigh.formula.grouping import Placement
from reweigh.model.families.poisson import Poisson
from reweigh.results import buffers
from reweigh.results.effects import Effects
from reweigh.results.moments import BOUNDED, ENDLESS, FINITE, UNKNOWN, Tail, linear_tail
from reweigh.results.predict.linear import Chunk, PredictorDraws, TermRows
from reweigh.results.predict.rows import PredictedRows

# An average over groups passes over its arrays once for each node, so it cuts a chunk into runs that stay in the cache.
_RUNS_AN_AVERAGE = 64


class PredictedValues:
    """Makes the draws of some rows on one `scale`. Methods return rows x draws, and give the same every time."""

    def __init__(self, rows: PredictedRows, effects: Effects, scale: str, seed: int) -> None:
        recipe = rows.recipe
        self.rows = rows
        self.scale = scale
        self._effects = effects
        self._family = recipe.family
        self._term_designs = []
        if rows.groups != "typical":
            self._term_designs = [factor.matrix(rows.table) for factor in recipe.factors]
        terms = []
        if rows.groups != "average":
            terms = [TermRows(design, rows.placement(term)) for term, design in enumerate(self._term_designs)]
        design = effects.model.data.main.design if rows.are_fitted else recipe.design.matrix(rows.table)
        self.predictor = PredictorDraws(effects, design, recipe.offset(rows.table), terms, seed)

    def move(self, term: int, placement: Placement) -> None:
        """Puts the rows in other levels than their labels say."""
        terms = list(self.predictor.terms)
        terms[term] = replace(terms[term], placement=placement)
        self.predictor = replace(self.predictor, terms=terms)

    @property
    def quantity(self) -> str:
        """What is predicted, in words."""
        name = self.rows.recipe.formula.response.text
        mean = "probability" if self._family.has_trials else f"mean of {name}"
        return {"link": "linear predictor", "response": mean, "outcome": name}[self.scale]

    @cached_property
    def tail(self) -> Tail:
        """What theory says of the tails of these draws."""
        has_groups = bool(self.rows.recipe.factors)
        if self.scale == "link" or self._family.has_identity_link:
            return linear_tail(self._effects.model)
        if self._family.has_trials:
            return BOUNDED
        if has_groups and self.rows.groups == "average" and self.scale == "response":
            # The mean holds exp(sd^2 / 2), which outgrows the tail of an sd's usual priors.
            return ENDLESS
        # A fitted row's own count holds its mean down.
        is_as_fitted = self.rows.are_fitted and (self.rows.groups == "auto" or not has_groups)
        return FINITE if is_as_fitted else UNKNOWN

    def values(self, chunk: Chunk) -> Floats:
        if self.scale == "outcome":
            return self._outcomes(chunk)
        if self.scale == "link":
            return self.predictor.eta(chunk)
        if self.rows.groups == "average" and self._term_designs:
            return self._population_means(chunk)
        return self._into_means(self.predictor.eta(chunk))

    def exponentials(self, chunk: Chunk, multiplier: float) -> Floats:
        """The mean of exp(`multiplier` * the linear predictor) over whatever groups the prediction averages over."""
        values = self.predictor.eta(chunk)
        values *= multiplier
        sd = self._population_sd(chunk.rows) if self.rows.groups == "average" else np.zeros((len(values), 1))
        sd *= abs(multiplier)
        # A Poisson mean is the exponential of its predictor, so that family knows this average.
        for piece in buffers.pieces(*values.shape):
            values[piece] = Poisson("log").average(values[piece], sd[piece], self._effects.scales.auxiliary)
        return values

    def eta_of_one_group(self, chunk: Chunk) -> Floats:
        """The predictor behind a single outcome. Over the population of groups, each row comes from a random one."""
        eta = self.predictor.eta(chunk)
        if self.rows.groups == "average":
            stream = seeds.key(self._noise_key, "population")
            effects = self._population_sd(chunk.rows)
            effects *= _core.keyed_normals(stream, chunk.rows.astype(np.uint64), self._effects.n_draws)
            eta += effects
        return eta

    def means_of_one_group(self, chunk: Chunk) -> Floats:
        """The mean behind a single outcome, per trial."""
        return self._into_means(self.eta_of_one_group(chunk))

    @cached_property
    def _noise_key(self) -> int:
        """Names this table's random streams, so that other tables get other noise."""
        return seeds.key(self.predictor.seed, self.rows.digest())

    def _into_means(self, eta: Floats) -> Floats:
        """Overwrites `eta` with the mean response."""
        for piece in buffers.pieces(*eta.shape):
            eta[piece] = self._family.mean(eta[piece], self._effects.scales.auxiliary)
        return eta

    def _outcomes(self, chunk: Chunk) -> Floats:
        """Simulates outcomes. Each row has its own random stream, so they do not depend on how the rows are cut."""
        values = self.means_of_one_group(chunk)
        trials = self.rows.trials
        auxiliary = self._effects.scales.auxiliary
        for at, row in enumerate(chunk.rows.tolist()):
            rng = seeds.generator(self._noise_key, "outcomes", row, int(trials[row]))
            values[at] = self._family.simulate(rng, values[at], trials[row : row + 1], auxiliary)
        return values

    def _population_sd(self, rows: Ints) -> Floats:
        """The sd of the linear predictor over all groups."""
        variance = buffers.empty(len(rows), self._effects.n_draws)
        variance.fill(0)
        for design, root in zip(self._term_designs, self._effects.scales.roots, strict=True):
            for piece in buffers.pieces(len(rows), root[0].size):
                variance[piece] += np.square(np.einsum("ar,abn->brn", design[:, rows[piece]], root)).sum(axis=0)
        return np.sqrt(variance, out=variance)

    def _population_means(self, chunk: Chunk) -> Floats:
        """The mean response over all groups. Each takes an integral, so equal rows are done once."""
        inputs = [self.predictor.design, self.predictor.offset, *self._term_designs]
        stacked = np.vstack([each[..., chunk.rows] for each in inputs])
        _, firsts, copies = np.unique(stacked, axis=1, return_index=True, return_inverse=True)
        distinct = chunk.take(firsts)
        values = self.predictor.eta(distinct)
        sd = self._population_sd(distinct.rows)
        for run in blocks(len(values), _RUNS_AN_AVERAGE * self._effects.n_draws):
            values[run] = self._family.average(values[run], sd[run], self._effects.scales.auxiliary)
        return values[copies.ravel()]
