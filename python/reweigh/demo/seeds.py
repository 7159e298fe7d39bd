"""Seed germination (Crowder 1978): a binomial model with an effect for each of 21 plates.

On each plate, y of n seeds germinated. x1 is the kind of seed and x2 the root extract.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import reweigh as rw
from reweigh.demo.figures import save_figures

# The plate that is looked at closely, and a label that no plate in the data has.
PLATE = 7
NEW_PLATE = 22
SHOWN_COLUMNS = ["mean", "sd", "2.5%", "50%", "97.5%"]
PRIORS = rw.Priors(intercept=rw.Flat(), coefficients=rw.Normal(0, 1000**0.5), sd=rw.PC(1, 0.01))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}")


def describe_posterior(fit: rw.Fit) -> None:
    print(fit)
    # The sd's density is positive at zero, so the precision has no finite mean. Its quantiles are well defined.
    precision = 1 / fit.draws["sd(plate)"] ** 2
    quantiles = {f"{share:.1%}": precision.quantile(share) for share in (0.025, 0.25, 0.5, 0.75, 0.975)}
    show("The plates' precision, 1 / sd^2, whose mean is infinite", pd.DataFrame(quantiles, index=["precision"]))
    error = fit.log_marginal_likelihood_mcse
    print(f"\nLog marginal likelihood: {fit.log_marginal_likelihood:.3f} (Monte Carlo error {error:.3f})")


def describe_draws(fit: rw.Fit) -> None:
    effects = fit.effects("plate")
    joint = pd.concat([fit.draws, effects[[PLATE]].add_prefix("plate "), fit.log_density.add_prefix("log ")], axis=1)
    show("The first joint draws, with their log densities", joint.head())
    show(f"A corner of the {len(effects):,} x {effects.shape[1]} matrix of plate effects", effects.iloc[:5, :8])
    summary = effects.describe(percentiles=[0.025, 0.5, 0.975]).T.rename(columns={"std": "sd"})[SHOWN_COLUMNS]
    summary.insert(1, "mean by quadrature", fit.effect_means("plate"))
    show("Its summary", summary)


def describe_components(fit: rw.Fit, plate: pd.DataFrame) -> None:
    """Shows that the parts of one plate's linear predictor add up to it, draw by draw."""
    predictor = fit.predict(plate, scale="link")
    table = pd.DataFrame({name: draws[:, 0] for name, draws in predictor.components().items()})
    table = table.assign(sum=table.sum(axis=1), predictor=predictor.draws[:, 0])
    show(f"Plate {PLATE}: the components of its linear predictor, in the first draws", table.head())
    gap = (table["sum"] - table["predictor"]).abs().max()
    print(f"The largest gap between sum and predictor, over all draws: {gap:.1g}")


def plot_observed_plate(fit: rw.Fit, plate: pd.DataFrame) -> Figure:
    """Plots what the fit predicts for one plate, on three scales, against what was observed."""
    germinated = plate["y"].item()
    sown = plate["n"].item()
    share = germinated / sown
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    link, probability, count = figure.subplots(1, 3, gridspec_kw={"wspace": 0.07})
    fit.predict(plate, scale="link").plot(observed=np.log(share / (1 - share)), ax=link)
    fit.predict(plate, scale="response").plot(observed=share, ax=probability)
    fit.predict(plate).plot_pmf(observed=germinated, ax=count)
    link.set(xlabel="linear predictor (log odds)")
    probability.set(xlabel="probability of germination")
    count.set(xlabel=f"seeds that germinate, of {sown}")
    for ax in (probability, count):
        ax.legend([], frameon=False)  # The first panel's legend serves all three.
    figure.suptitle(f"Plate {PLATE}, where {germinated} of {sown} seeds germinated", fontsize="medium")
    return figure


def predict_new_experiment(fit: rw.Fit, sown: int) -> Figure:
    """Predicts a new sowing on a known plate and on a new one.

    A plate that the fit has not seen gets a fresh effect in each draw, so less is known of it.
    """
    names = [f"plate {PLATE}", "a new plate"]
    new = pd.DataFrame({"x1": 0, "x2": 0, "plate": [PLATE, NEW_PLATE], "n": sown}, index=names)
    probability = fit.predict(new)
    count = fit.predict(new, scale="outcome")
    show(
        "A new experiment with x1 = 0 and x2 = 0: the probability of germination", probability.summary()[SHOWN_COLUMNS]
    )
    show(f"The number of seeds that germinate, of {sown}", count.summary()[SHOWN_COLUMNS])

    figure = Figure(figsize=(7, 4.8), layout="constrained")
    upper, lower = figure.subplots(2, 2, sharex="row", sharey="row", gridspec_kw={"hspace": 0.08, "wspace": 0.06})
    probability.plot(ax=upper)
    count.plot_pmf(ax=lower)
    for above, below in zip(upper, lower, strict=True):
        above.set(xlabel="probability of germination", xlim=(0, 1))
        below.set(xlabel=f"seeds that germinate, of {sown}", xlim=(0, sown), title="")
    lower[1].set_ylabel("")
    figure.suptitle("A new experiment with x1 = 0 and x2 = 0", fontsize="medium")
    return figure


def main() -> None:
    print("SEED GERMINATION\n")
    data = rw.datasets.load("seeds")
    fit = rw.fit("y ~ x1 + x2 + (1 | plate)", data, family="binomial", trials="n", priors=PRIORS, draws=20_000, seed=1)
    plate = data[data["plate"] == PLATE]
    describe_posterior(fit)
    describe_draws(fit)
    describe_components(fit, plate)
    figures = {
        "seeds-plate.png": plot_observed_plate(fit, plate),
        "seeds-new-experiment.png": predict_new_experiment(fit, plate["n"].item()),
    }
    save_figures(figures)


if __name__ == "__main__":
    main()
