//! A model, and its kernels for many points at once.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Output, Vector, by_rows, filled, points, require, require_memory, rows_of};
use crate::family::{Family, Rows};
use crate::model;
use crate::model::points::Points;
use crate::model::prior::{CoefficientPrior, Prior};
use crate::model::scales::{self, Block, Scales};
use crate::model::{Data, Factor, Priors};
use crate::numeric::lanes::{dispatch, level};
use crate::quadrature::conditional::{Rule, WIDEST};
use crate::quadrature::effects::{Wanted, effects};
use crate::quadrature::grid;
use crate::quadrature::marginal;
use crate::quadrature::pointwise;

type PriorSpec = (String, Vec<f64>);
type RuleSpec<'py> = (Matrix<'py>, Vector<'py>, f64);

#[derive(FromPyObject)]
pub struct Observations<'py> {
    response: Vector<'py>,
    trials: Vector<'py>,
    strata: Vector<'py, u32>,
}

#[derive(FromPyObject)]
struct FactorSpec<'py>(Vector<'py, u32>, usize, usize, Matrix<'py>, Vec<(Vec<PriorSpec>, f64)>);

#[derive(FromPyObject)]
struct PriorsSpec<'py>(Matrix<'py>, Vec<PriorSpec>, Vec<PriorSpec>, f64);

fn priors(specs: &[PriorSpec]) -> PyResult<Vec<Prior>> {
    let named = specs.iter().map(|(name, parameters)| Prior::named(name, parameters));
    named.collect::<Option<_>>().ok_or_else(|| PyValueError::new_err("unknown prior"))
}

impl Observations<'_> {
    /// Checks that `n_auxiliary` parameters cover every stratum.
    fn checked(&self, family: &str, n_auxiliary: usize) -> PyResult<(Family, Rows<'_>, &[u32])> {
        let family = Family::named(family).ok_or_else(|| PyValueError::new_err("unknown family"))?;
        let (rows, strata) =
            (Rows { response: self.response.as_slice()?, trials: self.trials.as_slice()? }, self.strata.as_slice()?);
        let needed = family.traits().n_auxiliary * strata.iter().max().map_or(0, |&last| last as usize + 1);
        let fits = rows.response.len() == strata.len() && rows.trials.len() == strata.len() && needed <= n_auxiliary;
        require(fits, "the observations do not fit together")?;
        Ok((family, rows, strata))
    }
}

#[pyclass(frozen)]
pub struct Model(pub Arc<model::Model>);

impl Model {
    fn rule<'a>(&self, (nodes, log_weights, decrement): &'a RuleSpec) -> PyResult<Rule<'a>> {
        let width = self.0.factors.first().map_or(0, Factor::width);
        require(self.0.factors.len() <= 1 && width <= WIDEST, "quadrature needs a single, narrow factor")?;
        require(nodes.shape() == [log_weights.len(), width], "the rule does not fit the factor")?;
        Ok(Rule { nodes: by_rows(nodes)?, log_weights: log_weights.as_slice()?, decrement: *decrement })
    }

    fn only_factor(&self) -> PyResult<&Factor> {
        self.0.factors.first().ok_or_else(|| PyValueError::new_err("the model has no factor"))
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        family: &str,
        observations: Observations,
        offset: Vector,
        columns: Matrix,
        factors: Vec<FactorSpec>,
        prior: PriorsSpec,
    ) -> PyResult<Self> {
        let PriorsSpec(combinations, coefficient_priors, auxiliary, log_normaliser) = prior;
        let (family, rows, strata) = observations.checked(family, auxiliary.len())?;
        let (n_rows, n_coefficients) = (strata.len(), columns.shape()[0]);
        let fits = offset.len() == n_rows && columns.shape()[1] == n_rows && coefficient_priors.len() == n_coefficients;
        require(fits && combinations.shape() == [n_coefficients; 2], "the design does not fit the observations")?;
        let mut data =
            Data { rows, offset: offset.as_slice()?, strata, columns: rows_of(&columns)?, factors: Vec::new() };
        let mut scales = Scales { factors: Vec::new(), auxiliary: priors(&auxiliary)? };
        for FactorSpec(levels, n_levels, nest, design, blocks) in &factors {
            let block =
                |(sds, concentration): &(Vec<_>, f64)| Ok(Block { sds: priors(sds)?, concentration: *concentration });
            let (blocks, levels) = (blocks.iter().map(block).collect::<PyResult<Vec<_>>>()?, levels.to_vec()?);
            let fits = design.shape() == [scales::width(&blocks), n_rows] && levels.len() == n_rows;
            require(
                fits && levels.iter().all(|&level| (level as usize) < *n_levels),
                "a factor does not fit the observations",
            )?;
            let design = rows_of(design)?.into_iter().map(<[f64]>::to_vec).collect();
            data.factors.push(Factor { levels, n_levels: *n_levels, nest: *nest, design });
            scales.factors.push(blocks);
        }
        let coefficients =
            CoefficientPrior { combinations: by_rows(&combinations)?.to_vec(), priors: priors(&coefficient_priors)? };
        Ok(Self(Arc::new(model::Model::new(family, data, Priors { coefficients, scales, log_normaliser }))))
    }

    #[getter]
    fn n_cells(&self) -> usize {
        self.0.n_cells()
    }

    fn log_likelihood<'py>(&self, py: Python<'py>, at: Matrix, rule: RuleSpec) -> PyResult<Output<'py, 1>> {
        let (points, rule) = (points(&at, self.0.n_parameters())?, self.rule(&rule)?);
        Ok(filled(py, points.count(), |out| marginal::log_likelihood(&self.0, points, rule, out))?.0)
    }

    fn log_likelihood_grid<'py>(&self, py: Python<'py>, axes: Vec<Vector>, rule: RuleSpec) -> PyResult<Output<'py, 1>> {
        require(axes.len() == self.0.n_parameters(), "a grid needs one axis for each parameter")?;
        let axes = axes.iter().map(|axis| axis.as_slice()).collect::<Result<Vec<_>, _>>()?;
        let rule = self.rule(&rule)?;
        Ok(filled(py, Points::Grid(&axes).count(), |out| grid::log_likelihood(&self.0, &axes, rule, out))?.0)
    }

    fn prior_table<'py>(
        &self,
        py: Python<'py>,
        at: Matrix,
    ) -> PyResult<(Output<'py, 1>, Output<'py, 1>, Output<'py, 2>)> {
        let points = points(&at, self.0.n_parameters())?;
        // The kernel allocates the table itself, and would abort if it could not.
        require_memory((2 + self.0.priors.scales.n_values()) * points.count())?;
        let table = dispatch!(level(), simd => marginal::prior_table(simd, &self.0, points));
        let values =
            PyArray1::from_vec(py, table.scale_values).reshape([self.0.priors.scales.n_values(), points.count()])?;
        Ok((PyArray1::from_vec(py, table.log_prior), PyArray1::from_vec(py, table.log_jacobian), values))
    }

    fn effects<'py>(
        &self,
        py: Python<'py>,
        at: Matrix,
        rule: RuleSpec,
        levels: Vector<u32>,
        seed: Option<u64>,
    ) -> PyResult<Output<'py, 3>> {
        let (points, rule) = (points(&at, self.0.n_parameters())?, self.rule(&rule)?);
        let (factor, levels) = (self.only_factor()?, levels.as_slice()?);
        require(levels.iter().all(|&level| (level as usize) < factor.n_levels), "no such level")?;
        let wanted = seed.map_or(Wanted::Means(rule), |seed| Wanted::Draws { seed });
        let fill = |out: &mut [f64]| dispatch!(level(), simd => effects(simd, &self.0, points, levels, wanted, out));
        Ok(filled(py, [levels.len(), factor.width(), points.count()], fill)?.0)
    }

    fn group_log_likelihoods<'py>(
        &self,
        py: Python<'py>,
        at: Matrix,
        rule: RuleSpec,
        eta: Matrix,
    ) -> PyResult<Output<'py, 2>> {
        let (points, rule) = (points(&at, self.0.n_parameters())?, self.rule(&rule)?);
        require(eta.shape() == [self.0.n_rows(), points.count()], "eta must be rows x points")?;
        let eta = by_rows(&eta)?;
        let fill = |out: &mut [f64]| dispatch!(level(), simd => pointwise::group_log_likelihoods(simd, &self.0, points, eta, rule, out));
        Ok(filled(py, [self.only_factor()?.n_levels, points.count()], fill)?.0)
    }
}

#[pyfunction]
pub fn row_log_likelihoods(
    py: Python,
    family: &str,
    observations: Observations,
    auxiliary: Matrix,
    mut eta: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let n_auxiliary = auxiliary.shape()[1];
    let ((family, rows, strata), auxiliary) =
        (observations.checked(family, n_auxiliary)?, points(&auxiliary, n_auxiliary)?);
    require(eta.is_c_contiguous() && eta.shape() == [strata.len(), auxiliary.count()], "eta must be rows x draws")?;
    let (rows, auxiliary, eta) = ((rows, strata), (auxiliary, n_auxiliary), eta.as_slice_mut()?);
    Ok(py.detach(|| dispatch!(level(), simd => pointwise::row_log_likelihoods(simd, family, rows, auxiliary, eta)))?)
}
