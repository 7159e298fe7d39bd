"""The two classic analyses, against values from brute-force integration."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from cases import EXACT, LEVELS
from click.testing import CliRunner
from matplotlib.image import imread
from scipy import stats

from reweigh.cli import main
from reweigh.demo import bioassay

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_demo_runs_both_analyses_and_writes_their_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    figures = sorted(Path("figures").iterdir())
    assert [path.name for path in figures] == ["bioassay.png", "seeds-new-experiment.png", "seeds-plate.png"]
    assert all(imread(path)[..., :3].std() > 0.05 for path in figures)

    assert re.search(r"Importance resampling: .*ESS \d+, Pareto k", result.stdout)
    value, error = map(float, re.search(r"likelihood: (\S+) \(Monte Carlo error (\S+)\)", result.stdout).groups())
    assert value == pytest.approx(EXACT["seeds"]["log_marginal_likelihood"], abs=5 * error + 0.001)
    # At the least ESS that a fit may have, 5,000, the median's standard error is 0.16.
    assert float(re.search(r"\nprecision +\S+ +\S+ +(\S+)", result.stdout)[1]) == pytest.approx(10.7, abs=0.8)
    assert float(re.search(r"over all draws: (\S+)", result.stdout)[1]) < 1e-12


def test_bioassay_methods_behave_as_the_book_shows():
    fits = bioassay.fit_by_each_method()
    for fit in (fits["Grid"], fits["Automatic"]):
        shares = (bioassay.ld50(fit).to_numpy()[:, None] <= EXACT["bioassay"]["ld50_quantiles"]).mean(axis=0)
        assert (np.abs(shares - LEVELS) < 5 * np.sqrt(LEVELS * (1 - LEVELS) / fit.diagnostics.ess)).all()
    below_zero = bioassay.compare(fits)["P(beta < 0)"]
    expected = stats.norm.cdf(-7.7488 / 4.8728)
    assert below_zero["Normal approximation"] == pytest.approx(expected, abs=4.5 * np.sqrt(expected / 1000))
    assert below_zero["Importance resampling"] < 0.005
    assert fits["Automatic"].diagnostics.ok
    assert not fits["Normal approximation"].diagnostics.ok


@pytest.mark.parametrize("name", ["bioassay", "seeds"])
def test_examples_run_as_scripts(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert list(Path("figures").glob(f"{name}*.png"))
