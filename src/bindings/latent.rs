//! Laplace's approximation to the effects and coefficients, and the coordinates that it gives NUTS.

use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyArithmeticError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Output, Vector, filled, require, rows_of};
use super::model::Model;
use super::sampler::Whitened;
use crate::laplace::mode::{self, Laplace};
use crate::laplace::pattern::Pattern;
use crate::model;
use crate::numeric::lanes::{add_scaled, dispatch, instruction_set};
use crate::numeric::parallel;
use crate::numeric::random::{self, Stream};
use crate::nuts::coordinates::{Coordinates, Funnel, Normal};
use crate::nuts::drifts::with_drifts;

type Nested = Vec<Vec<f64>>;

/// A mean, and the columns of a root of the covariance.
#[derive(FromPyObject)]
struct NormalSpec(Vec<f64>, Nested);

/// The fields of a [`Funnel`].
#[derive(FromPyObject)]
struct FunnelSpec(Nested, Nested);

fn has_shape(matrix: &Nested, count: usize, len: usize) -> bool {
    matrix.len() == count && matrix.iter().all(|each| each.len() == len)
}

fn no_mode() -> PyErr {
    PyArithmeticError::new_err("Newton's method found no mode of the coefficients and effects")
}

#[pyclass(frozen)]
pub struct Latent {
    model: Arc<model::Model>,
    pattern: Pattern,
}

impl Latent {
    fn check_sizes(&self, n_scales: usize, start: &Vector) -> PyResult<()> {
        require(
            n_scales == self.model.priors.scales.n_coordinates() && start.len() == self.size(),
            "wrong number of parameters",
        )
    }

    fn at(&self, coordinates: &[f64], start: &[f64]) -> Option<Laplace<'_>> {
        mode::approximate(&self.model, &self.pattern, coordinates, start)
    }

    /// Fills `out` with draws of the latent vector at one value of the scales, unless there is no mode.
    fn draw(&self, coordinates: &[f64], start: &[f64], mut stream: Stream, out: &mut [f64]) -> Option<()> {
        let laplace = self.at(coordinates, start)?;
        for draw in out.chunks_mut(start.len().max(1)) {
            random::fill_normal(&mut stream, draw);
            laplace.precision.colour(draw);
            add_scaled(draw, 1.0, &laplace.mode);
        }
        Some(())
    }

    /// A rough guess at the time that one approximation takes.
    fn nanoseconds(&self) -> usize {
        5_000 + 50 * self.model.n_rows()
    }
}

#[pymethods]
impl Latent {
    #[new]
    fn new(py: Python, model: &Model) -> Self {
        Self { model: model.0.clone(), pattern: py.detach(|| Pattern::new(&model.0)) }
    }

    #[getter]
    fn size(&self) -> usize {
        self.pattern.layout.n_latent
    }

    #[getter]
    fn is_exact(&self) -> bool {
        mode::is_exact(&self.model, &self.pattern)
    }

    #[getter]
    fn spans(&self) -> Vec<(usize, usize)> {
        self.pattern.layout.spans.iter().map(|span| (span.term, span.first)).collect()
    }

    fn mode<'py>(
        &self,
        py: Python<'py>,
        scales: Vec<f64>,
        start: Vector,
    ) -> PyResult<(Output<'py, 1>, Output<'py, 2>)> {
        self.check_sizes(scales.len(), &start)?;
        let start = start.as_slice()?;
        let n_effects = self.pattern.layout.n_effects;
        let size = self.model.n_coefficients;
        let (covariance, mode) = filled(py, [size, size], |out: &mut [f64]| {
            let laplace = self.at(&scales, start).ok_or_else(no_mode)?;
            for (out, column) in out.chunks_mut(size.max(1)).zip(laplace.precision.coefficient_covariances()) {
                out.copy_from_slice(&column[n_effects..]);
            }
            PyResult::Ok(laplace.mode)
        })?;
        Ok((PyArray1::from_vec(py, mode), covariance))
    }

    fn log_density<'py>(&self, py: Python<'py>, scales: Matrix, start: Vector) -> PyResult<Output<'py, 1>> {
        self.check_sizes(scales.shape()[1], &start)?;
        let points = rows_of(&scales)?;
        let start = start.as_slice()?;
        let fill = |out: &mut [f64]| {
            parallel::for_each(points.iter().zip(out), self.nanoseconds() * points.len(), |(point, out)| {
                *out = self.at(point, start).map_or(f64::NAN, |laplace| laplace.log_density);
            })
        };
        Ok(filled(py, points.len(), fill)?.0)
    }

    fn sample<'py>(&self, py: Python<'py>, scales: Matrix, start: Vector, seed: u64) -> PyResult<Output<'py, 2>> {
        self.check_sizes(scales.shape()[1], &start)?;
        let points = rows_of(&scales)?;
        let start = start.as_slice()?;
        let fill = |mut out: &mut [f64]| {
            // A run of equal points shares one approximation.
            let mut runs = Vec::new();
            for run in points.chunk_by(|a, b| a == b) {
                let draws = out.split_off_mut(..run.len() * start.len()).expect("each point has a row");
                runs.push((run[0], draws));
            }
            let tasks = runs.into_iter().enumerate();
            let drawn = parallel::map(tasks, self.nanoseconds() * points.len(), |(index, (point, draws))| {
                self.draw(point, start, random::stream(seed, index as u64), draws)
            })?;
            drawn.into_iter().collect::<Option<()>>().ok_or_else(no_mode)
        };
        Ok(filled(py, [points.len(), start.len()], fill)?.0)
    }

    fn whiten(
        &self,
        py: Python,
        scales: NormalSpec,
        funnel: FunnelSpec,
        start: Vector,
        seed: u64,
    ) -> PyResult<Whitened> {
        let NormalSpec(mean, root_columns) = scales;
        let FunnelSpec(rotation_columns, shares) = funnel;
        let n_coefficients = self.model.n_coefficients;
        let n_scales = mean.len();
        self.check_sizes(n_scales, &start)?;
        let fits = has_shape(&root_columns, n_scales, n_scales)
            && has_shape(&rotation_columns, n_coefficients, n_coefficients)
            && has_shape(&shares, shares.len().min(n_coefficients), n_scales);
        require(fits, "the matrices do not fit the model")?;
        let scales = Normal { mean, root_columns };
        let funnel = Funnel { rotation_columns, shares };
        let start = start.as_slice()?;
        let coordinates = py.detach(|| {
            let coordinates = Coordinates::new(self.model.clone(), &self.pattern, scales, funnel, start)?;
            Some(dispatch!(instruction_set(), simd => with_drifts(simd, coordinates, seed)))
        });
        Ok(Whitened(Arc::new(coordinates.ok_or_else(no_mode)?)))
    }
}
