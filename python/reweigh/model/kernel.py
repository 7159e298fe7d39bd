"""Handing a model to the Rust core."""

from dataclasses import replace

import numpy as np

from reweigh import _core, threads
from reweigh.arrays import Floats, blocks
from reweigh.model.blocks import Coefficients
from reweigh.model.data import Data
from reweigh.model.parameters import Parameters, block_diagonal
from reweigh.model.specs import (
    AuxiliarySpec,
    CoefficientSpec,
    CovarianceSpec,
    ParentSpec,
    PredictorSpec,
    PriorSpec,
    TermSpec,
)
from reweigh.model.terms import Term

# A chunk of rows is cut as if it had at most this many columns, so that a wide design still gets long products.
_MOST_COLUMNS_COUNTED = 50


def design_chunks(design: Floats) -> list[slice]:
    """Runs of a design's rows, for products that should stay in the cache."""
    return list(blocks(design.shape[1], min(len(design), _MOST_COLUMNS_COUNTED)))


def rotated_design(design: Floats, block: Coefficients) -> Floats:
    """The columns that the block's coordinates multiply."""
    rotated = np.empty(design.shape)
    chunks = design_chunks(design)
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


def _term_specs(data: Data, parameters: Parameters) -> list[TermSpec]:
    specs = []
    for index, (term, nest) in enumerate(zip(data.terms, _nests(data.terms), strict=True)):
        covariances = [
            CovarianceSpec([sd.kernel() for sd in block.sd_priors], block.correlation_prior.eta)
            for block in parameters.covariances_of(index)
        ]
        specs.append(
            TermSpec(term.predictor, term.codes, term.n_levels, nest, term.design, term.has_steps, covariances)
        )
    return specs


def _prior_spec(parameters: Parameters) -> PriorSpec:
    coefficients: list[CoefficientSpec] = []
    for block in parameters.coefficients:
        positions = {name: position for position, name in enumerate(block.names, len(coefficients))}
        for name, prior in zip(block.names, block.priors, strict=True):
            parent = block.parents.get(name)
            parent_spec = None if parent is None else ParentSpec(positions[parent.name], parent.bend)
            coefficients.append(CoefficientSpec(prior.kernel(), parent_spec))
    combinations = block_diagonal([block.combinations for block in parameters.coefficients])
    auxiliary = [AuxiliarySpec(block.prior.kernel(), block.kind.sd_power) for block in parameters.auxiliaries]
    return PriorSpec(np.ascontiguousarray(combinations), coefficients, auxiliary, parameters.log_normaliser)


def kernel_of(data: Data, parameters: Parameters) -> _core.Model:
    """`data` is a result of `in_coordinates`."""
    predictors = [PredictorSpec(predictor.offset, predictor.design) for predictor in data.predictors]
    terms = _term_specs(data, parameters)
    return _core.Model(data.family.kernel, data.observations, predictors, terms, _prior_spec(parameters))
