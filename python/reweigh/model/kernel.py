"""Handing a model to the Rust core."""

from dataclasses import replace

import numpy as np

from reweigh import _core, threads
from reweigh.arrays import Floats, blocks
from reweigh.model.blocks import Coefficients
from reweigh.model.data import Data
from reweigh.model.parameters import Parameters
from reweigh.model.terms import Term

# A chunk of rows is cut as if it had at most this many columns, so that a wide design still gets long products.
_MOST_COLUMNS_COUNTED = 50


def rotated_design(design: Floats, block: Coefficients) -> Floats:
    """The columns that the block's coordinates multiply."""
    rotated = np.empty(design.shape)
    chunks = list(blocks(design.shape[1], min(len(design), _MOST_COLUMNS_COUNTED)))
    threads.each(lambda rows: np.matmul(block.basis.T, design[:, rows], out=rotated[:, rows]), chunks)
    rotated[block.aliased] = 0
    return rotated


def in_coordinates(data: Data, parameters: Parameters) -> Data:
    """The data with the designs that the coordinates, and the kernels' effects, multiply."""
    predictors = [
        replace(predictor, design=rotated_design(predictor.design, block))
        for predictor, block in zip(data.predictors, parameters.coefficients, strict=True)
    ]
    terms = [replace(term, design=parameters.effect_basis(at).T @ term.design) for at, term in enumerate(data.terms)]
    return replace(data, predictors=predictors, terms=terms)


def _is_within(fine: Term, coarse: Term) -> bool:
    """Whether each level of one term lies in a single level of the other."""
    parents = np.empty(fine.n_levels, dtype=np.uint32)
    parents[fine.codes] = coarse.codes
    return bool((parents[fine.codes] == coarse.codes).all())


def _nests(terms: list[Term]) -> list[int]:
    """Numbers the terms, with the same number for those that are nested in one another."""
    nests = [0] * len(terms)
    coarsest: dict[int, Term] = {}
    for index in sorted(range(len(terms)), key=lambda index: -terms[index].n_levels):
        fitting = (nest for nest, last in coarsest.items() if _is_within(last, terms[index]))
        nests[index] = next(fitting, len(coarsest))
        coarsest[nests[index]] = terms[index]
    return nests


def kernel_of(data: Data, parameters: Parameters) -> _core.Model:
    """`data` is a result of `in_coordinates`."""
    terms = []
    for at, (term, nest) in enumerate(zip(data.terms, _nests(data.terms), strict=True)):
        specs = [([sd.kernel() for sd in b.sd_priors], b.correlation_prior.eta) for b in parameters.covariances_of(at)]
        terms.append((term.codes, term.n_levels, nest, term.design, specs))
    priors = (
        np.ascontiguousarray(parameters.main.combinations),
        [each.kernel() for each in parameters.main.priors],
        [each.prior.kernel() for each in parameters.auxiliaries],
        parameters.log_normaliser(),
    )
    return _core.Model(data.family.kernel, data.observations, data.main.offset, data.main.design, terms, priors)
