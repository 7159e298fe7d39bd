import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import reweigh as rw

NOISY = [20, 25, 36, 60, 84, 95]


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def fit(data, **options):
    return rw.dose_response(data, trials="total", seed=1, **options)


def test_one_curve_shows_the_data_the_controls_apart_and_the_ld(table):
    curves = fit(table(a=NOISY))
    ax, ld = curves.plot(90), curves.ld(90).iloc[0]
    doses, shares = ax.collections[0].get_offsets().T
    assert ax.get_xscale() == "log"
    assert shares.tolist() == pytest.approx(np.divide(NOISY, 100))
    assert doses[1:].tolist() == pytest.approx([1, 2, 4, 8, 16])
    assert (ax.get_xticks()[0], ax.get_xticklabels()[0].get_text()) == (pytest.approx(doses[0]), "0")
    assert ax.get_xlim()[0] < doses[0] < ax.lines[0].get_xdata()[0]
    assert any(np.array_equal(line.get_xdata(), [ld.lower, ld.upper]) for line in ax.lines)
    assert ax.get_legend().get_texts()[0].get_text().startswith("LD90 = ")


def test_few_assays_are_overlaid_and_many_get_panels(table):
    odd = {r"$\bad{$": NOISY, "_none": [0] * 5, "wrong": NOISY[:0:-1], "all": [100] * 5, "only": [3]}
    curves = fit(table(**odd), by="assay")
    overlay = curves.plot(assays=slice(0, 3))
    texts = [text.get_text() for text in overlay.get_legend().get_texts()]
    assert texts[1:] == ["_none: LD50 > 16.0", "all: LD50 < 1.00"]
    panels = curves.plot()
    assert panels[4].get_title() == "wrong\nfalls with dose"
    for figure in (overlay.figure, panels[0].figure):
        figure.savefig(io.BytesIO())
    given = plt.subplots(1, 2)[1]
    assert curves.plot(assays=["wrong", "all"], ax=given).tolist() == given.tolist()


def test_a_linear_scale_keeps_a_linear_axis(table):
    ax = fit(table(a=NOISY[::-1]).assign(dose=range(-2, 4)), dose_scale="linear", falling=True).plot()
    assert ax.get_xscale() == "linear"
    assert ax.collections[0].get_offsets()[0].tolist() == pytest.approx([-2, 0.95])


def test_too_many_panels_are_refused(simulate):
    with pytest.raises(rw.InputError, match="assays=slice"):
        fit(simulate(49, 10)[0], by="assay", draws=200).plot()
