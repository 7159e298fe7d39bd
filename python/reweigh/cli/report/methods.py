"""Methods paragraphs, written to be pasted into a paper. Each comes in pieces, to be joined by spaces."""

from collections.abc import Iterator, Mapping
from typing import Any

from reweigh import __version__
from reweigh.cli.assays import AssayResults
from reweigh.cli.messages import counted, listed, percentage
from reweigh.inference.posterior import Diagnostics
from reweigh.model.families import family_named
from reweigh.model.priors import Prior
from reweigh.results.fit import Fit

# More priors than this would swamp the paragraph, so they go in a table.
MOST_PRIORS_NAMED = 12
# The library ends its description of a prior with this, if the user did not choose the prior.
_DEFAULT_SUFFIX = " (default)"
_FAMILIES = {"poisson": "Poisson", "negative_binomial": "negative binomial", "gaussian": "Gaussian"}
_METHODS = {
    "auto": "Pareto smoothed importance sampling, or the No-U-Turn sampler where that failed its checks",
    "grid": "evaluation on a grid",
    "normal": "a normal approximation at the mode",
    "importance": "Pareto smoothed importance sampling",
    "nuts": "the No-U-Turn sampler",
}


def _software(seed: int) -> str:
    return f"The analysis used reweigh {__version__}, with seed {seed}."


def _priors(priors: Mapping[str, str], most: int = MOST_PRIORS_NAMED) -> str:
    """Sentences on the priors: first those that the user stated, and then the defaults."""
    if len(priors) > most:
        return "The priors are listed in the table below."
    stated: list[str] = []
    defaults: list[str] = []
    for name, description in priors.items():
        prior, _, aside = description.removesuffix(_DEFAULT_SUFFIX).partition("; ")
        phrase = f"{name} ~ {prior} ({aside})" if aside else f"{name} ~ {prior}"
        if description.endswith(_DEFAULT_SUFFIX):
            defaults.append(phrase)
        else:
            stated.append(phrase)
    sentences = [f"The priors were: {'; '.join(stated)}."] if stated else []
    if defaults:
        subject = "The other parameters" if stated else "The parameters"
        sentences.append(f"{subject} had weakly informative default priors, with marginals {'; '.join(defaults)}.")
    return " ".join(sentences)


def _model(formula: str, family: str, link: str, trials: str | int | None) -> str:
    out_of = "" if trials is None else f", out of {trials} trials"
    return f"the Bayesian {_FAMILIES.get(family, family)} model {formula} ({link} link{out_of})"


def _intervals(level: float) -> str:
    return f"central {percentage(level)} credible intervals"


def _checks(checks: Diagnostics) -> str:
    """Lists the diagnostics that the fit's method has."""
    phrases = {
        "smallest effective sample size {:,.0f}": checks.ess,
        "Pareto k {:.2f}": checks.pareto_k,
        "largest R-hat {:.3f}": checks.rhat,
        "{} divergent transitions": checks.divergences,
    }
    return ", ".join(phrase.format(value) for phrase, value in phrases.items() if value is not None)


def of_fit(fit: Fit, level: float) -> Iterator[str]:
    """The paragraph on one fitted model."""
    checks = fit.diagnostics
    model = _model(fit.formula, fit.family, fit.link, fit.trials)
    yield f"We fitted {model} to {counted(fit.n_rows, 'observation')}."
    if fit.n_dropped:
        yield f"We left out {counted(fit.n_dropped, 'row')} with missing values."
    if fit.groups:
        groups = listed([f"{name} ({count:,} levels)" for name, count in fit.groups.items()])
        yield f"The effects of {groups} were normally distributed."
    yield _priors(fit.priors)
    yield f"We took {len(fit.draws):,} posterior draws by {_METHODS[checks.method]} ({_checks(checks)})."
    if not checks.ok:
        yield "The computation failed its checks, so the results are not reliable."
    yield f"We report {_intervals(level)}."
    yield _software(fit.seed)


def of_each(model: Mapping[str, Any], by: list[str], count: int, level: float) -> Iterator[str]:
    """The paragraph on `count` fits, one for each group. `model` holds the arguments that `fit_each` was given."""
    link = family_named(model["family"], model["link"]).link
    described = _model(model["formula"], model["family"], link, model["trials"])
    yield f"We fitted {described} separately to each of {counted(count, 'group')}, defined by {listed(by)}."
    given = {**vars(model["priors"]), **model["priors"].named}
    stated = {name: repr(prior) for name, prior in given.items() if isinstance(prior, Prior)}
    defaults = "were the software's weakly informative defaults, scaled to each group's data."
    if stated:
        # This report has no table of priors, so the paragraph names them however many they are.
        yield _priors(stated, most=len(stated))
        yield f"Any others {defaults}"
    else:
        yield f"The priors {defaults}"
    yield f"For each group, we took {model['draws']:,} posterior draws by {_METHODS[model['method']]}."
    yield f"We report {_intervals(level)}."
    yield _software(model["seed"])


def _curve(results: AssayResults, has_controls: bool) -> str:
    """The formula for the probability of a response, in which c is the natural mortality and d the ceiling."""
    dose = f"ln({results.model['dose']})" if results.is_log else results.model["dose"]
    curve = f"d F(a + b {dose})"
    if results.model["falling"]:
        return f"(1 - c) (1 - {curve})" if has_controls else f"1 - {curve}"
    return f"c + (1 - c) {curve}" if has_controls else curve


def of_assays(results: AssayResults) -> Iterator[str]:
    """The paragraph on dose-response curves."""
    model = results.model
    curves = results.curves
    has_controls = bool(results.summary["controls"].any())
    yield f"We analysed the response ({model['response']}) with a Bayesian binomial model,"
    yield f"p = {_curve(results, has_controls)}, where F is the inverse of the {model['link']} link."
    yield "The ceiling, d, was 1 unless the counts left room for a lower one, in which case"
    yield "the models with and without it were averaged by their marginal likelihoods."
    if model["unit"]:
        yield f"Doses are in {model['unit']}."
    if curves.by:
        slope = "the curves shared one slope" if model["parallel"] else "these were fitted separately"
        yield f"Each {' and '.join(curves.by)} had its own curve, and {slope}."
    if has_controls:
        yield "Natural mortality, c, was estimated from the controls together with the curve,"
        yield f"and {results.name} values exclude it."
    if model["control"]:
        yield f"The controls labelled {model['control']} were shared between assays."
    if factors := [f"each {model[name]}" for name in ("replicate", "block") if model[name]]:
        yield f"A normally distributed effect was added for {listed(factors)};"
        yield f"{results.name} values are for a typical one."
    if not model["replicate"]:
        yield "To allow for overdispersion, models with and without a normally distributed effect for each row of"
        yield "counts were averaged by their marginal likelihoods."
    yield _priors(curves.priors)
    yield f"We report posterior medians with {_intervals(curves.level)}, from {model['draws']:,} draws of each curve."
    if results.n_times > 1:
        yield "The times share their subjects, but were fitted as if they were independent."
    if results.reference:
        yield f"Ratios to {results.reference_name} were computed draw by draw."
    yield _software(curves.seed)
