//! Python's description of a model: objects whose attributes are read, checked and turned into the core's own types.

use numpy::{PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, by_rows, require, rows_of};
use crate::family::{Columns, Family, Rows};
use crate::model::Model;
use crate::model::Priors;
use crate::model::coefficient_prior::{CoefficientPrior, CombinationPrior, Parent};
use crate::model::independent::{Block, Independent};
use crate::model::predictor::Design;
use crate::model::prior::Prior;
use crate::model::scales::{Auxiliary, Scales};
use crate::model::term::Term;
use crate::quadrature::curve::CurveCoordinates;

pub fn family_named(name: &str) -> PyResult<Family> {
    Family::named(name).ok_or_else(|| PyValueError::new_err("unknown family"))
}

/// An array for each column of the rows, or none for an optional column.
pub struct RowArrays<'py>(Columns<Option<Vector<'py>>>);

impl<'py> RowArrays<'py> {
    pub fn new(rows: &Bound<'py, PyAny>) -> PyResult<Self> {
        let arrays = Columns::try_from_fn(|column| rows.getattr(column.name)?.extract())?;
        Ok(Self(arrays))
    }

    pub fn checked(&self, family: Family) -> PyResult<Rows<'_>> {
        let n_rows = self.0.response.as_ref().map_or(0, |response| response.len());
        let mut all_fit = true;
        let rows = self.0.map(|column, array| {
            let values = array.as_ref().map(|array| array.as_slice());
            all_fit &= match values {
                Some(Ok(values)) => values.len() == n_rows,
                Some(Err(_)) => false,
                None => column.is_optional,
            };
            values.and_then(Result::ok).unwrap_or_default()
        });
        require(all_fit, "the observations do not fit together")?;
        require(!family.traits().reads_known || self.0.known.is_some(), "the family needs each row's known value")?;
        Ok(rows)
    }
}

#[derive(FromPyObject)]
pub struct PredictorSpec<'py> {
    offset: Vector<'py>,
    columns: Matrix<'py>,
}

impl PredictorSpec<'_> {
    pub fn checked(&self, n_rows: usize) -> PyResult<Design<'_>> {
        let fits = self.offset.len() == n_rows && self.columns.shape()[1] == n_rows;
        require(fits, "the design does not fit the observations")?;
        Ok(Design { offset: self.offset.as_slice()?, columns: rows_of(&self.columns)? })
    }
}

/// A prior's name and parameters.
#[derive(FromPyObject)]
struct ShapeSpec(String, Vec<f64>);

impl ShapeSpec {
    fn checked(&self) -> PyResult<Prior> {
        let Self(name, parameters) = self;
        Prior::named(name, parameters).ok_or_else(|| PyValueError::new_err("unknown prior"))
    }
}

#[derive(FromPyObject)]
struct BlockSpec {
    sds: Vec<ShapeSpec>,
    concentration: f64,
}

impl BlockSpec {
    fn checked(&self) -> PyResult<Block> {
        let sds = self.sds.iter().map(ShapeSpec::checked).collect::<PyResult<_>>()?;
        Ok(Block { sds, concentration: self.concentration })
    }
}

#[derive(FromPyObject)]
pub struct TermSpec<'py> {
    predictor: usize,
    levels: Vector<'py, u32>,
    n_levels: usize,
    nest: usize,
    design: Matrix<'py>,
    has_steps: bool,
    blocks: Vec<BlockSpec>,
}

impl TermSpec<'_> {
    pub fn checked(&self, family: Family, n_rows: usize) -> PyResult<Term> {
        let traits = family.traits();
        let structure = Independent { blocks: self.blocks.iter().map(BlockSpec::checked).collect::<PyResult<_>>()? };
        let width = structure.width();
        let levels = self.levels.to_vec()?;
        let has_shape = width > 0 && self.design.shape() == [width, n_rows] && levels.len() == n_rows;
        let levels_exist = levels.iter().all(|&level| (level as usize) < self.n_levels);
        require(has_shape && levels_exist, "a term does not fit the observations")?;
        require(self.predictor < traits.n_predictors, "a term's predictor does not exist")?;
        let can_have_steps = width == 1 && traits.eta_at_log_odds.is_some();
        require(can_have_steps || !self.has_steps, "steps need a binomial family and one effect for each level")?;
        Ok(Term {
            predictor: self.predictor,
            levels,
            n_levels: self.n_levels,
            nest: self.nest,
            design: rows_of(&self.design)?.into_iter().map(<[f64]>::to_vec).collect(),
            structure,
            has_steps: self.has_steps,
        })
    }
}

#[derive(FromPyObject)]
struct ParentSpec {
    index: usize,
    bend: f64,
}

#[derive(FromPyObject)]
struct CombinationSpec {
    shape: ShapeSpec,
    parent: Option<ParentSpec>,
}

impl CombinationSpec {
    fn checked(&self, n_coefficients: usize) -> PyResult<CombinationPrior> {
        let parent = self.parent.as_ref().map(|&ParentSpec { index, bend }| Parent { index, bend });
        let is_valid = parent.is_none_or(|parent| parent.index < n_coefficients && parent.bend > 0.0);
        require(is_valid, "a prior's parent must exist, and have a positive bend")?;
        Ok(CombinationPrior { shape: self.shape.checked()?, parent })
    }
}

#[derive(FromPyObject)]
struct AuxiliarySpec {
    shape: ShapeSpec,
    sd_power: f64,
}

impl AuxiliarySpec {
    fn checked(&self) -> PyResult<Auxiliary> {
        Ok(Auxiliary { prior: self.shape.checked()?, sd_power: self.sd_power })
    }
}

#[derive(FromPyObject)]
pub struct PriorSpec<'py> {
    combinations: Matrix<'py>,
    coefficients: Vec<CombinationSpec>,
    auxiliary: Vec<AuxiliarySpec>,
    log_normaliser: f64,
}

impl PriorSpec<'_> {
    pub fn checked(&self, family: Family, n_coefficients: usize, terms: &[Term]) -> PyResult<Priors> {
        let fits = self.coefficients.len() == n_coefficients && self.combinations.shape() == [n_coefficients; 2];
        require(fits, "the prior does not fit the coefficients")?;
        require(self.auxiliary.len() == family.traits().n_auxiliary, "wrong number of auxiliary parameters")?;
        let priors = self.coefficients.iter().map(|each| each.checked(n_coefficients)).collect::<PyResult<_>>()?;
        let auxiliary = self.auxiliary.iter().map(AuxiliarySpec::checked).collect::<PyResult<_>>()?;
        Ok(Priors {
            coefficients: CoefficientPrior { combinations: by_rows(&self.combinations)?.to_vec(), priors },
            scales: Scales::new(terms, auxiliary),
            log_normaliser: self.log_normaliser,
        })
    }
}

/// The fields of [`CurveCoordinates`].
#[derive(FromPyObject)]
pub struct CurveSpec {
    position_scale: f64,
    bend: f64,
    sd_scale: f64,
    place_origin: f64,
    steepness_origin: f64,
    information: f64,
    squeeze: f64,
    has_tanks: bool,
}

impl CurveSpec {
    pub fn checked(self, model: &Model) -> PyResult<CurveCoordinates> {
        let n_scales = model.n_parameters() - model.n_coefficients;
        let fits = model.n_coefficients >= 2 && n_scales <= 1 && n_scales == model.terms.len();
        require(fits, "a curve needs an intercept, a slope, and at most the sd of its rows")?;
        let Self { position_scale, bend, sd_scale, place_origin, steepness_origin, information, squeeze, has_tanks } =
            self;
        Ok(CurveCoordinates {
            position_scale,
            bend,
            sd_scale,
            place_origin,
            steepness_origin,
            information,
            squeeze,
            has_tanks,
        })
    }
}
