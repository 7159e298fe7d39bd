"""A model's parameter blocks and their priors as a record, and back. Their names come from the data."""

from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.model import priors
from reweigh.model.blocks import AuxiliaryBlock, Coefficients, Covariance
from reweigh.model.data import Data
from reweigh.model.families.base import Family
from reweigh.model.model import Model
from reweigh.model.parameters import Parameters
from reweigh.model.terms import Term
from reweigh.results.storage.checks import Record, floats, require

_PRIORS = {kind.__name__: kind for kind in priors.Prior.__subclasses__()}


def _of_prior(prior: priors.Prior) -> list[Any]:
    """The name of a prior's class and then its arguments, such as ["Normal", 0, 10]."""
    return [type(prior).__name__, *vars(prior).values()]


def _of_covariance(block: Covariance) -> Record:
    sds = [_of_prior(sd) for sd in block.sd_priors]
    return {"sds": sds, "lkj": block.correlation_prior.eta, "basis": block.basis, "start": block.start}


def of_parameters(model: Model) -> Record:
    parameters = model.parameters
    by_term = [parameters.covariances_of(term) for term in range(len(model.data.terms))]
    return {
        "basis": parameters.main.basis,
        "aliased": parameters.main.aliased,
        "combinations": parameters.main.combinations,
        "coefficients": [_of_prior(each) for each in parameters.main.priors],
        "blocks": [[_of_covariance(block) for block in blocks] for blocks in by_term],
        "auxiliary": [_of_prior(block.prior) for block in parameters.auxiliaries],
        "unit": parameters.unit,
        "centre": parameters.main.centre,
        "defaults": parameters.defaults,
    }


def _invertible(array: Any, size: int) -> Floats:
    matrix = floats(array, (size, size), "the priors")
    require(np.isfinite(np.linalg.inv(matrix)).all(), "the priors")
    return matrix


def _priors(records: list[list[Any]], count: int) -> list[priors.Prior]:
    require(len(records) == count, "the priors")
    return [_PRIORS[kind](*values) for kind, *values in records]


def _coefficients(record: Record, names: list[str]) -> Coefficients:
    return Coefficients(
        names,
        basis=_invertible(record["basis"], len(names)),
        combinations=_invertible(record["combinations"], len(names)),
        priors=_priors(record["coefficients"], len(names)),
        centre=floats(record["centre"], (len(names),), "the priors"),
        aliased=[int(each) for each in record["aliased"]],
    )


def _covariance(record: Record, term: Term, index: int, columns: slice) -> Covariance:
    sd_names = term.sd_names(columns)
    require(len(record["start"]) == len(sd_names), "the priors")
    return Covariance(
        term=index,
        columns=columns,
        sd_names=sd_names,
        correlation_names=term.correlation_names(columns),
        sd_priors=_priors(record["sds"], len(sd_names)),
        correlation_prior=priors.LKJ(record["lkj"]),
        basis=_invertible(record["basis"], len(sd_names)),
        start=[float(each) for each in record["start"]],
    )


def _covariances(records: list[list[Record]], terms: list[Term]) -> list[Covariance]:
    """All terms' blocks, from a list of records for each term."""
    covariances = []
    for index, (term, of_term) in enumerate(zip(terms, records, strict=True)):
        for record, columns in zip(of_term, term.correlated, strict=True):
            covariances.append(_covariance(record, term, index, columns))
    return covariances


def _auxiliaries(records: list[list[Any]], family: Family, unit: float) -> list[AuxiliaryBlock]:
    """The family's own parameters. A file holds their priors, and the family gives their starts."""
    saved = _priors(records, len(family.auxiliary))
    return [
        AuxiliaryBlock(kind.name, kind, prior, default.start)
        for kind, prior, default in zip(family.auxiliary, saved, family.defaults(unit), strict=True)
    ]


def to_parameters(record: Record, data: Data) -> Parameters:
    unit = float(record["unit"])
    return Parameters(
        coefficients=[_coefficients(record, data.main.coefficient_names)],
        covariances=_covariances(record["blocks"], data.terms),
        auxiliaries=_auxiliaries(record["auxiliary"], data.family, unit),
        unit=unit,
        defaults=[str(each) for each in record["defaults"]],
    )
