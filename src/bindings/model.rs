//! A model, and its kernels for many points at once.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray3, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Output, Vector, by_rows, filled, points, require, require_memory};
use super::description::{CurveSpec, PredictorSpec, PriorSpec, RowArrays, TermSpec, family_named};
use crate::model::points::Points;
use crate::model::prior_table::prior_table;
use crate::model::term::Term;
use crate::model::{self, Data};
use crate::numeric::lanes::{dispatch, instruction_set};
use crate::quadrature::conditional::{Rule, WIDEST};
use crate::quadrature::effects::{Wanted, effects};
use crate::quadrature::pointwise::{self, RowInputs, group_log_likelihoods};
use crate::quadrature::{grid, marginal};

/// The fields of a [`Rule`], in their order.
#[derive(FromPyObject)]
struct RuleSpec<'py>(Matrix<'py>, Vector<'py>, f64);

#[pyclass(frozen)]
pub struct Model(pub Arc<model::Model>);

impl Model {
    /// Checks that quadrature can serve this model, and that the rule fits its term.
    fn rule<'a>(&self, RuleSpec(nodes, log_weights, decrement): &'a RuleSpec) -> PyResult<Rule<'a>> {
        let terms = &self.0.terms;
        let width = terms.first().map_or(0, Term::width);
        require(terms.len() <= 1 && width <= WIDEST, "quadrature needs a single, narrow term")?;
        require(terms.iter().all(|term| term.predictor == 0), "quadrature needs its term on the main predictor")?;
        require(nodes.shape() == [log_weights.len(), width], "the rule does not fit the term")?;
        Ok(Rule { nodes: by_rows(nodes)?, log_weights: log_weights.as_slice()?, decrement: *decrement })
    }

    fn only_term(&self) -> PyResult<&Term> {
        self.0.terms.first().ok_or_else(|| PyValueError::new_err("the model has no term"))
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        family: &str,
        rows: &Bound<PyAny>,
        predictors: Vec<PredictorSpec>,
        terms: Vec<TermSpec>,
        prior: PriorSpec,
    ) -> PyResult<Self> {
        let family = family_named(family)?;
        let arrays = RowArrays::new(rows)?;
        let rows = arrays.checked(family)?;
        require(predictors.len() == family.traits().n_predictors, "wrong number of predictors")?;
        let designs = predictors.iter().map(|each| each.checked(rows.count())).collect::<PyResult<Vec<_>>>()?;
        let terms = terms.iter().map(|each| each.checked(family, rows.count())).collect::<PyResult<Vec<_>>>()?;
        let n_coefficients = designs.iter().map(|design| design.columns.len()).sum();
        let priors = prior.checked(family, n_coefficients, &terms)?;
        Ok(Self(Arc::new(model::Model::new(family, Data { rows, designs, terms }, priors))))
    }

    #[getter]
    fn n_cells(&self) -> usize {
        self.0.n_cells()
    }

    fn log_likelihood<'py>(&self, py: Python<'py>, at: Matrix, rule: RuleSpec) -> PyResult<Output<'py, 1>> {
        let points = points(&at, self.0.n_parameters())?;
        let rule = self.rule(&rule)?;
        Ok(filled(py, points.count(), |out| marginal::log_likelihood(&self.0, points, Some(rule), out))?.0)
    }

    fn log_likelihood_grid<'py>(&self, py: Python<'py>, axes: Vec<Vector>, rule: RuleSpec) -> PyResult<Output<'py, 1>> {
        require(axes.len() == self.0.n_parameters(), "a grid needs one axis for each parameter")?;
        let axes = axes.iter().map(|axis| axis.as_slice()).collect::<Result<Vec<_>, _>>()?;
        let rule = self.rule(&rule)?;
        Ok(filled(py, Points::Grid(&axes).count(), |out| grid::log_likelihood(&self.0, &axes, rule, out))?.0)
    }

    fn curve_log_density<'py>(
        &self,
        py: Python<'py>,
        coordinates: CurveSpec,
        at: Matrix,
        rule: RuleSpec,
    ) -> PyResult<Output<'py, 1>> {
        let coordinates = coordinates.checked(&self.0)?;
        let points = points(&at, self.0.n_parameters())?;
        let rule = self.rule(&rule)?;
        let fill = |out: &mut [f64]| dispatch!(instruction_set(), simd => coordinates.log_density(simd, &self.0, points, rule, out));
        Ok(filled(py, points.count(), fill)?.0)
    }

    fn curve_values<'py>(&self, py: Python<'py>, coordinates: CurveSpec, at: Matrix) -> PyResult<Output<'py, 2>> {
        let coordinates = coordinates.checked(&self.0)?;
        let points = points(&at, self.0.n_parameters())?;
        let fill = |out: &mut [f64]| {
            dispatch!(instruction_set(), simd => coordinates.values(simd, &self.0, points, out));
            PyResult::Ok(())
        };
        Ok(filled(py, [self.0.n_coefficients + 1, points.count()], fill)?.0)
    }

    fn prior_table<'py>(
        &self,
        py: Python<'py>,
        at: Matrix,
    ) -> PyResult<(Output<'py, 1>, Output<'py, 1>, Output<'py, 2>)> {
        let points = points(&at, self.0.n_parameters())?;
        let n_values = self.0.priors.scales.n_values();
        // The kernel allocates the table itself, and would abort if it could not.
        require_memory((2 + n_values) * points.count())?;
        let table = dispatch!(instruction_set(), simd => prior_table(simd, &self.0, points));
        let values = PyArray1::from_vec(py, table.scale_values).reshape([n_values, points.count()])?;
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
        let points = points(&at, self.0.n_parameters())?;
        let rule = self.rule(&rule)?;
        let term = self.only_term()?;
        let levels = levels.as_slice()?;
        require(levels.iter().all(|&level| (level as usize) < term.n_levels), "no such level")?;
        let wanted = seed.map_or(Wanted::Means(rule), |seed| Wanted::Draws { seed });
        let fill =
            |out: &mut [f64]| dispatch!(instruction_set(), simd => effects(simd, &self.0, points, levels, wanted, out));
        Ok(filled(py, [levels.len(), term.width(), points.count()], fill)?.0)
    }

    fn group_log_likelihoods<'py>(
        &self,
        py: Python<'py>,
        at: Matrix,
        rule: RuleSpec,
        eta: Matrix,
    ) -> PyResult<Output<'py, 2>> {
        let model = &*self.0;
        let points = points(&at, model.n_parameters())?;
        let rule = self.rule(&rule)?;
        require(model.predictors.len() == 1, "groups' log likelihoods need a family with one predictor")?;
        require(eta.shape() == [model.n_rows(), points.count()], "eta must be rows x points")?;
        let eta = by_rows(&eta)?;
        let fill = |out: &mut [f64]| dispatch!(instruction_set(), simd => group_log_likelihoods(simd, model, points, eta, rule, out));
        Ok(filled(py, [self.only_term()?.n_levels, points.count()], fill)?.0)
    }
}

#[pyfunction]
#[pyo3(signature = (family, rows, auxiliary, eta, further=None))]
pub fn row_log_likelihoods(
    py: Python,
    family: &str,
    rows: &Bound<PyAny>,
    auxiliary: Matrix,
    mut eta: PyReadwriteArray2<f64>,
    further: Option<PyReadonlyArray3<f64>>,
) -> PyResult<()> {
    let family = family_named(family)?;
    let arrays = RowArrays::new(rows)?;
    let rows = arrays.checked(family)?;
    let auxiliary = points(&auxiliary, family.traits().n_auxiliary)?;
    require(eta.is_c_contiguous() && eta.shape() == [rows.count(), auxiliary.count()], "eta must be rows x draws")?;
    let n_further = family.traits().n_predictors - 1;
    let further = match &further {
        None if n_further == 0 => &[],
        Some(further) if further.shape() == [n_further, rows.count(), auxiliary.count()] => by_rows(further)?,
        _ => return Err(PyValueError::new_err("further must be the family's further predictors x rows x draws")),
    };
    let inputs = RowInputs { family, rows, auxiliary, further };
    let eta = eta.as_slice_mut()?;
    Ok(py.detach(|| dispatch!(instruction_set(), simd => pointwise::row_log_likelihoods(simd, inputs, eta)))?)
}
