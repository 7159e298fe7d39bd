"""Plots, checked by the numbers that their artists hold."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import case, small_counts
from numpy.testing import assert_allclose
from scipy import stats

import reweigh as rw
from reweigh.results.plots.smoothing import density_curve


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_smoothed_density_respects_a_bound():
    x, height = density_curve(np.abs(np.random.default_rng(0).normal(size=100_000)))
    assert x.min() >= 0
    assert_allclose(height, stats.halfnorm.pdf(x), atol=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "grid", "axes": {"Intercept": np.linspace(-4, 9, 120), "x": np.linspace(-8, 50, 90)}},
        {"method": "normal"},
        {"method": "auto"},
    ],
)
def test_contours_enclose_their_share_of_the_draws(options):
    fit = rw.fit(**case("bioassay"), **options, draws=20_000, seed=1)
    ax = plt.subplots()[1]
    assert fit.plot_density("x", "Intercept", ax=ax) is ax
    shares = [float(text.get_text()[:-1]) / 100 for text in ax.get_legend().get_texts()]
    inside = [path.contains_points(fit.draws[["x", "Intercept"]]).mean() for path in ax.collections[1].get_paths()]
    assert_allclose(inside[::-1], shares, atol=0.04)


def test_marginals_pairs_and_draws(seeds):
    panels = seeds.plot()
    assert [panel.get_xlabel() for panel in panels] == seeds.names
    assert np.trapezoid(*panels[2].lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.01)
    assert_allclose(seeds.plot_pairs(["x1", "x2"])[1, 0].collections[0].get_offsets(), seeds.draws[["x1", "x2"]])
    assert_allclose(seeds.plot_draws("x2", "x1").collections[0].get_offsets(), seeds.draws[["x2", "x1"]])


def test_histogram_leaves_out_a_long_tail_and_says_so():
    ax = rw.plot_histogram(pd.Series(np.random.default_rng(0).standard_cauchy(100_000), name="ratio"))
    shown = sum(bar.get_height() * bar.get_width() for bar in ax.patches)
    assert shown == pytest.approx(1 - 2 * stats.cauchy.sf(13), abs=0.005)
    assert ax.texts[0].get_text().startswith(f"{1 - shown:.1%}")
    assert ax.get_xlabel() == "ratio"


def test_caterpillar_keeps_labels_with_their_effects(sleepstudy):
    ax = sleepstudy.plot_effects("Days|Subject")
    medians = sleepstudy.effects("Days|Subject").median().sort_values(ascending=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == [str(level) for level in medians.index]
    assert_allclose(ax.lines[0].get_xdata(), medians)


def test_band_shows_each_curve_with_its_data():
    fit = rw.fit(**case("budworm"), seed=1)
    prediction = fit.predict()
    data = fit.data
    ax = prediction.plot("dose")
    is_first = data["sex"] == data["sex"][0]
    assert_allclose(ax.lines[0].get_ydata(), prediction.summary()["50%"][is_first])
    assert_allclose(ax.collections[1].get_offsets()[:, 1], (data["numdead"] / data["total"])[is_first])
    assert len(ax.get_legend().get_texts()) == 2


def test_rows_overlaid_side_by_side_and_as_intervals(seeds):
    prediction = seeds.predict({"x1": 0, "x2": 0, "plate": [7, 99], "n": 74})
    ax = prediction.plot(labels=["old", "_new"], observed=0.4)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["old", "_new", "observed"]
    panels = prediction.plot_pmf(observed=[30, np.nan], ax=plt.subplots(1, 2)[1])
    assert [len(panel.lines) for panel in panels] == [1, 0]
    bars = {round(bar.get_center()[0]): bar.get_height() for bar in panels[1].patches}
    assert_allclose(list(bars.values()), prediction.pmf().loc[1, list(bars)])
    assert len(seeds.predict().plot().get_yticklabels()) == 21


def test_outcomes_too_large_for_a_pmf_are_drawn_as_a_density():
    fit = rw.fit("y ~ 1", {"y": [10**7, 10**7 + 3000]}, family="poisson", draws=400, seed=1)
    x, height = fit.predict(scale="outcome").plot().lines[0].get_data()
    assert x[height.argmax()] == pytest.approx(10**7, abs=10_000)


def test_predictive_check_shows_excess_zeros():
    rng = np.random.default_rng(0)
    y = rng.poisson(6, 400) * (rng.random(400) < 0.7)
    ax = rw.fit("y ~ 1", {"y": y}, family="poisson", draws=400, seed=1).plot_check()
    assert_allclose([bar.get_height() for bar in ax.patches][:-1], np.bincount(y))
    expected = 400 * stats.poisson.pmf(np.arange(10), y.mean())
    assert_allclose(ax.lines[0].get_ydata()[:10].astype(float), expected, atol=3)


def test_predictive_check_of_a_binary_response(salamander):
    simulated, observed = salamander.plot_check().lines
    assert_allclose(simulated.get_ydata().astype(float), observed.get_ydata(), atol=0.1)


def test_pareto_k_by_row():
    loo = rw.loo(np.random.default_rng(0).normal(size=(1000, 3)) * [0.1, 8, 0.1])
    ax = loo.plot()
    assert_allclose(ax.collections[0].get_offsets()[:, 1], loo.pareto_k)
    assert [text.get_text() for text in ax.texts] == ["1"]


def test_dollar_signs_stay_text():
    """Read as a formula, this name would fail to draw."""
    name = "$^_$"
    data = small_counts().assign(**{name: np.arange(12), "g": [f"{name}{at % 4}" for at in range(12)]})
    fit = rw.fit(f"y ~ `{name}` + (1 | g)", data, family="poisson", draws=400, seed=1)
    panels = iter(plt.subplots(2, 4)[1].ravel())
    fit.plot(name, ax=next(panels))
    fit.plot_density(name, "Intercept", ax=next(panels))
    fit.plot_effects(ax=next(panels))
    fit.predict().plot(name, ax=next(panels))
    fit.predict().plot("g", ax=next(panels))
    fit.predict(data[:2]).plot(labels=[name, "b"], ax=next(panels))
    fit.contrast(data[:2].set_axis([name, "b"]), data[2:4]).plot(ax=next(panels))
    ax = rw.plot_histogram([1, 1], label=name, ax=next(panels))
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"\$^_\$"


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda fit: fit.plot("X1"), "Did you mean 'x1'"),
        (lambda fit: fit.plot(ax=plt.subplots()[1]), "4 panels"),
        (lambda fit: fit.plot_density("x1", "x1"), "two different"),
        (lambda fit: fit.plot_effects("tank"), "no effects named"),
        (lambda fit: fit.plot_check(ax="left"), "one matplotlib Axes"),
        (lambda fit: fit.predict().plot("dose"), "column 'dose'"),
        (lambda fit: fit.predict().plot(observed=[1, 2]), "21 rows"),
        (lambda fit: fit.predict().plot_pmf(), "Up to 8 rows"),
        (lambda fit: rw.plot_histogram([1, np.nan]), "finite"),
    ],
)
def test_refusals(seeds, plot, message):
    with pytest.raises(rw.InputError, match=message):
        plot(seeds)


@pytest.mark.parametrize("mean", [12, 200])
def test_zeros_have_a_bar_of_their_own_among_wide_bins(mean):
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(3, mean / 3, 600)) * (rng.random(600) < 0.9)
    ax = rw.fit("y ~ 1", {"y": y}, family="negative_binomial", draws=400, seed=1).plot_check()
    heights = [bar.get_height() for bar in ax.patches]
    assert (heights[0], sum(heights)) == ((y == 0).sum(), 600)
    assert ax.get_xticklabels()[0].get_text() == "0"
    assert ax.get_xticks()[0] == pytest.approx(ax.patches[0].get_center()[0])


def test_data_are_drawn_at_the_exposure_of_the_band():
    data = small_counts().assign(t=np.arange(1, 13))
    fit = rw.fit("y ~ x + offset(log(t))", data, family="poisson", draws=400, seed=1)
    ax = fit.predict({"x": [0, 1, 2], "t": 100}).plot("x")
    assert_allclose(ax.collections[1].get_offsets()[:, 1], 100 * data["y"] / data["t"])
    assert ax.get_ylabel() == "mean of y at t = 100"
    assert_allclose(fit.predict({"x": 0, "t": [1, 5, 9]}).plot("t").collections[1].get_offsets()[:, 1], data["y"])


def test_binary_data_are_drawn_as_shares():
    data = {"x": np.repeat([1, 2, 4], 10), "y": np.concatenate([np.arange(10) < count for count in (2, 5, 9)])}
    ax = rw.fit("y ~ x", data, family="binomial", draws=400, seed=1).predict().plot("x")
    assert_allclose(ax.collections[1].get_offsets(), [[1, 0.2], [2, 0.5], [4, 0.9]])
    data = {"x": np.arange(60), "y": np.arange(60) % 15 < np.repeat([3, 6, 9, 12], 15)}
    ax = rw.fit("y ~ x", data, family="binomial", draws=400, seed=1).predict().plot("x")
    assert_allclose(ax.collections[1].get_offsets(), [[7, 0.2], [22, 0.4], [37, 0.6], [52, 0.8]])


@pytest.mark.parametrize(("n_levels", "n_named"), [(64, 64), (300, 25)])
def test_a_long_caterpillar_has_labels(n_levels, n_named):
    groups = np.repeat(range(n_levels), 2)
    y = groups + np.random.default_rng(0).normal(0, 0.1, len(groups))
    ax = rw.fit("y ~ 1 + (1 | g)", {"y": y, "g": groups}, family="gaussian", draws=400, seed=1).plot_effects()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert (len(names), names[0], names[-1]) == (n_named, str(n_levels - 1), "0")
