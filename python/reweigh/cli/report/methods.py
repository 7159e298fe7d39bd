"""Methods paragraphs, written to be pasted into a paper."""

from collections.abc import Mapping
from typing import Any

from reweigh import __version__
from reweigh.cli.assays import AssayResults
from reweigh.cli.messages import listed
from reweigh.cli.report.page import counted
from reweigh.model.families import family_named
from reweigh.results.fit import Fit

MOST_PRIORS_NAMED = 12
_DEFAULT = " (default)"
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


def _priors(priors: Mapping[str, str]) -> str:
    if len(priors) > MOST_PRIORS_NAMED:
        return "The priors are listed in the table below."
    stated: list[str] = []
    defaults: list[str] = []
    for name, text in priors.items():
        prior, _, aside = text.removesuffix(_DEFAULT).partition("; ")
        (defaults if text.endswith(_DEFAULT) else stated).append(f"{name} ~ {prior}{f' ({aside})' if aside else ''}")
    sentences = [f"The priors were: {'; '.join(stated)}."] if stated else []
    if defaults:
        subject = "The other parameters" if stated else "The parameters"
        sentences.append(f"{subject} had weakly informative default priors, with marginals {'; '.join(defaults)}.")
    return " ".join(sentences)


def _model(formula: str, family: str, link: str, trials: str | int | None) -> str:
    out_of = "" if trials is None else f", out of {trials} trials"
    return f"the Bayesian {_FAMILIES.get(family, family)} model {formula} ({link} link{out_of})"


def of_fit(fit: Fit, level: float) -> str:
    checks = fit.diagnostics
    groups = listed([f"{count:,} levels of {name}" for name, count in fit.groups.items()])
    figures = {
        "smallest effective sample size {:,.0f}": checks.ess,
        "Pareto k {:.2f}": checks.pareto_k,
        "largest R-hat {:.3f}": checks.rhat,
        "{} divergent transitions": checks.divergences,
    }
    measured = ", ".join(text.format(value) for text, value in figures.items() if value is not None)
    sentences = [
        f"We fitted {_model(fit.formula, fit.family, fit.link, fit.trials)} to {counted(fit.n_rows, 'observation')}"
        + (f" in {groups}. Group effects were normally distributed." if groups else "."),
        f"We left out {counted(fit.n_dropped, 'row')} with missing values." * bool(fit.n_dropped),
        _priors(fit.priors),
        f"We took {len(fit.draws):,} posterior draws by {_METHODS[checks.method]} ({measured}).",
        "The computation failed its checks, so the results are not reliable." * (not checks.ok),
        f"Intervals are central {100 * level:g}% credible intervals.",
        _software(fit.seed),
    ]
    return " ".join(filter(None, sentences))


def of_each(model: Mapping[str, Any], by: list[str], count: int, level: float) -> str:
    link, given = family_named(model["family"], model["link"]).link, dict(vars(model["priors"]))
    named = given.pop("named")
    stated = {name: repr(prior) for name, prior in (given | named).items() if prior is not None}
    defaults = "were the software's weakly informative defaults, scaled to each group's data."
    return " ".join(
        [
            f"We fitted {_model(model['formula'], model['family'], link, model['trials'])} separately to each of "
            f"{counted(count, 'group')}, defined by {listed(by)}.",
            f"{_priors(stated)} Any others {defaults}" if stated else f"The priors {defaults}",
            f"For each, we took {model['draws']:,} posterior draws by {_METHODS[model['method']]}.",
            f"Intervals are central {100 * level:g}% credible intervals.",
            _software(model["seed"]),
        ]
    )


def of_assays(results: AssayResults) -> str:
    model, curves = results.model, results.curves
    dose = f"ln({model['dose']})" if results.is_log else model["dose"]
    curve = f"F(a + b {dose})"
    if has_controls := bool(results.summary["controls"].any()):
        share = f"(1 - c) (1 - {curve})" if model["falling"] else f"c + (1 - c) {curve}"
    else:
        share = f"1 - {curve}" if model["falling"] else curve
    effects = [f"each {model[name]}" for name in ("replicate", "block") if model[name]]
    separately = (
        "with a slope common to the assays" if model["parallel"] else f"separately for each {listed(curves.by)}"
    )
    sentences = [
        f"We analysed the response ({model['response']}) with a Bayesian binomial model, p = {share}, where F is the "
        f"inverse of the {model['link']} link" + (f", {separately}." if curves.by else "."),
        "Natural mortality, c, was estimated from the controls together with the curve, and LD values exclude it."
        * has_controls,
        f"The controls labelled {model['control']} were shared between assays." * bool(model["control"]),
        f"A normally distributed effect was added for {listed(effects)}; LD values are for a typical one."
        * bool(effects),
        "To allow for overdispersion, models with and without a normally distributed effect for each row of counts "
        "were averaged by their marginal likelihoods." * (not model["replicate"]),
        _priors(curves.priors),
        f"Estimates are posterior medians with central {100 * curves.level:g}% credible intervals, from "
        f"{model['draws']:,} draws for each curve.",
        f"Ratios to {results.reference_name} were computed draw by draw." * bool(results.reference),
        _software(curves.seed),
    ]
    return " ".join(filter(None, sentences))
