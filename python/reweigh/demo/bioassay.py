"""The bioassay of Bayesian Data Analysis, 3rd ed., sections 3.7, 4.1 and 10.4.

Four groups of five animals each get one dose. With x the log dose, deaths are binomial with
logit(p) = alpha + beta x, and the priors are flat. Three methods approximate the skewed posterior.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import reweigh as rw
from reweigh.demo.figures import save_figures

# The fit's names for the book's two parameters.
ALPHA = "Intercept"
BETA = "x"
GRID = {ALPHA: np.linspace(-1.5, 7, 100), BETA: np.linspace(-5, 35, 100)}


def fit_by_each_method() -> dict[str, rw.Fit]:
    flat = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat())
    data = rw.datasets.load("bioassay")
    fit = partial(rw.fit, "y ~ x", data, family="binomial", trials="n", priors=flat, draws=1000, seed=1)
    with warnings.catch_warnings(action="ignore", category=rw.DataWarning):
        # The normal approximation fails its check on these data. That is printed later, so no warning is needed.
        normal = fit(method="normal")
    return {
        # Each draw picks a cell by its mass, and is jittered within that cell.
        "Grid": fit(method="grid", axes=GRID),
        "Normal approximation": normal,
        # The same normal proposes draws, which are weighted, smoothed by PSIS and resampled.
        "Importance resampling": fit(method="importance", proposal="normal"),
        # The default adapts a heavy-tailed proposal until the checks pass.
        "Automatic": fit(),
    }


def ld50(fit: rw.Fit) -> "pd.Series[float]":
    """The log dose that kills half. It has that meaning only where deaths rise with the dose."""
    draws = fit.draws[fit.draws[BETA] > 0]
    return -draws[ALPHA] / draws[BETA]


def compare(fits: dict[str, rw.Fit]) -> pd.DataFrame:
    """A table with a row of estimates for each method."""
    rows = {
        name: {
            "mean alpha": fit.draws[ALPHA].mean(),
            "mean beta": fit.draws[BETA].mean(),
            "P(beta < 0)": (fit.draws[BETA] < 0).mean(),
            **{f"LD50 {share:.1%}": ld50(fit).quantile(share) for share in (0.025, 0.5, 0.975)},
        }
        for name, fit in fits.items()
    }
    return pd.DataFrame(rows).T


def plot(fits: dict[str, rw.Fit]) -> Figure:
    """A row for each method: its density, its draws and the LD50 that they imply."""
    figure = Figure(figsize=(9, 7.8), layout="constrained")
    rows = figure.subplots(len(fits), 3, sharey="col", gridspec_kw={"hspace": 0.07, "wspace": 0.05})
    for letter, (name, fit), (density, draws, histogram) in zip("abc", fits.items(), rows, strict=True):
        fit.plot_density(ALPHA, BETA, ax=density)
        fit.plot_draws(ALPHA, BETA, ax=draws)
        for ax in (density, draws):
            ax.set(xlim=(-4, 7.5), ylim=(-10, 37), xlabel=r"$\alpha$", ylabel=r"$\beta$")
            ax.axhline(0, color="0.5", linewidth=0.7, linestyle=":")
        rw.plot_histogram(ld50(fit), bins=np.linspace(-0.8, 0.8, 41), ax=histogram)
        histogram.set_xlabel("LD50 (log g/ml)")
        histogram.set_title(r"$-\alpha / \beta$, given $\beta > 0$", fontsize="medium")
        density.set_title(f"({letter}) {name}", loc="left", fontsize="medium", fontweight="bold")
        share_below = (fit.draws[BETA] < 0).mean()
        draws.set_title(rf"{len(fit.draws):,} draws, {share_below:.1%} with $\beta < 0$", fontsize="medium")
        if fit.diagnostics.method == "grid":
            # Shade the area that the grid covers.
            alpha = GRID[ALPHA]
            beta = GRID[BETA]
            density.add_patch(Rectangle((alpha[0], beta[0]), np.ptp(alpha), np.ptp(beta), color="0.95", zorder=0))
        if fit.diagnostics.method == "importance":
            checks = f"Pareto $k$ = {fit.diagnostics.pareto_k:.2f}, ESS = {fit.diagnostics.ess:.0f}"
            draws.text(1, 0.04, checks, transform=draws.transAxes, horizontalalignment="right", fontsize="small")
    return figure


def main() -> None:
    print("THE BIOASSAY\n")
    print(rw.datasets.load("bioassay").to_string(index=False), end="\n\n")
    fits = fit_by_each_method()
    print(compare(fits).round(3).to_string(), end="\n\n")
    for name, fit in fits.items():
        print(f"{name}: {fit.diagnostics}")
    methods_of_the_book = {name: fit for name, fit in fits.items() if name != "Automatic"}
    save_figures({"bioassay.png": plot(methods_of_the_book)})


if __name__ == "__main__":
    main()
