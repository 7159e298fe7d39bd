"""Rows that bound the posterior on one side only."""

from dataclasses import replace

import numpy as np
import pytest

import reweigh as rw
from reweigh.inference.posterior import Gaussian
from reweigh.inference.walls import walls_at
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.model import Model
from reweigh.model.recipe import bind


@pytest.mark.parametrize(("main_sd", "second_sd", "walls"), [(100, 0.1, [True, False, True]), (0.1, 100, [False] * 3)])
def test_walls_are_the_one_sided_rows_whose_main_predictor_is_in_doubt(main_sd, second_sd, walls):
    _, data = bind("y ~ 1", {"y": [0, 2, 5]}, family_named("binomial", None), 5)
    parameters = complete(rw.Priors(), data)
    second = replace(parameters.main, names=["second"])
    model = Model(
        replace(data, predictors=[data.main, replace(data.main, coefficient_names=second.names)]),
        replace(parameters, coefficients=[parameters.main, second]),
    )
    assert walls_at(model, Gaussian(np.zeros(2), np.diag([main_sd, second_sd]))).tolist() == walls
