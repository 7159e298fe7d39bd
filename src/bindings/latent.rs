//! Laplace's approximation to the effects and coefficients, and the whitening that it gives.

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
use crate::numeric::lanes::{add_scaled, dispatch, level};
use crate::numeric::parallel;
use crate::numeric::random;
use crate::nuts::coordinates::{Funnel, Normal, Whitening};
use crate::nuts::density;

type Nested = Vec<Vec<f64>>;

fn no_mode() -> PyErr {
    PyArithmeticError::new_err("Newton's method found no mode of the coefficients and effects")
}

#[pyclass(frozen)]
pub struct Latent {
    model: Arc<model::Model>,
    pattern: Pattern,
}

impl Latent {
    fn check(&self, n_scales: usize, start: &Vector) -> PyResult<()> {
        require(
            n_scales == self.model.priors.scales.n_coordinates() && start.len() == self.size(),
            "wrong number of parameters",
        )
    }

    fn at(&self, coordinates: &[f64], start: &[f64]) -> Option<Laplace<'_>> {
        mode::approximate(&self.model, &self.pattern, coordinates, start)
    }

    /// A rough guess at the nanoseconds that one approximation takes.
    fn cost(&self) -> usize {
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
        self.pattern.layout.spans.iter().map(|span| (span.factor, span.first)).collect()
    }

    fn mode<'py>(
        &self,
        py: Python<'py>,
        scales: Vec<f64>,
        start: Vector,
    ) -> PyResult<(Output<'py, 1>, Output<'py, 2>)> {
        self.check(scales.len(), &start)?;
        let (start, first, size) = (start.as_slice()?, self.pattern.layout.n_effects, self.model.n_coefficients);
        let (covariance, mode) = filled(py, [size, size], |out: &mut [f64]| {
            let laplace = self.at(&scales, start).ok_or_else(no_mode)?;
            for (out, column) in out.chunks_mut(size.max(1)).zip(laplace.precision.coefficient_covariances()) {
                out.copy_from_slice(&column[first..]);
            }
            PyResult::Ok(laplace.mode)
        })?;
        Ok((PyArray1::from_vec(py, mode), covariance))
    }

    fn log_density<'py>(&self, py: Python<'py>, scales: Matrix, start: Vector) -> PyResult<Output<'py, 1>> {
        self.check(scales.shape()[1], &start)?;
        let (points, start) = (rows_of(&scales)?, start.as_slice()?);
        let fill = |out: &mut [f64]| {
            parallel::for_each(points.iter().zip(out), self.cost() * points.len(), |(point, out)| {
                *out = self.at(point, start).map_or(f64::NAN, |laplace| laplace.log_density);
            })
        };
        Ok(filled(py, points.len(), fill)?.0)
    }

    fn sample<'py>(&self, py: Python<'py>, scales: Matrix, start: Vector, seed: u64) -> PyResult<Output<'py, 2>> {
        self.check(scales.shape()[1], &start)?;
        let (points, start) = (rows_of(&scales)?, start.as_slice()?);
        let fill = |mut out: &mut [f64]| {
            // Equal neighbours share one factorisation.
            let runs = points.chunk_by(|a, b| a == b).map(|run| (run[0], out.split_off_mut(..run.len() * start.len())));
            let runs: Vec<_> = runs.collect();
            let drawn =
                parallel::map(runs.into_iter().enumerate(), self.cost() * points.len(), |(run, (point, out))| {
                    let (laplace, mut stream) = (self.at(point, start)?, random::stream(seed, run as u64));
                    for draw in out?.chunks_mut(start.len().max(1)) {
                        random::fill_normal(&mut stream, draw);
                        laplace.precision.colour(draw);
                        add_scaled(draw, 1.0, &laplace.mode);
                    }
                    Some(())
                })?;
            drawn.into_iter().collect::<Option<()>>().ok_or_else(no_mode)
        };
        Ok(filled(py, [points.len(), start.len()], fill)?.0)
    }

    fn whiten(
        &self,
        py: Python,
        scales: (Vec<f64>, Nested),
        funnel: (Nested, Nested),
        start: Vector,
        seed: u64,
    ) -> PyResult<Whitened> {
        let ((mean, root_columns), (rotation_columns, shares)) = (scales, funnel);
        self.check(mean.len(), &start)?;
        let has_shape =
            |matrix: &Nested, count, len| matrix.len() == count && matrix.iter().all(|each| each.len() == len);
        let (size, count) = (self.model.n_coefficients, mean.len());
        let fits = has_shape(&rotation_columns, size, size) && has_shape(&shares, shares.len().min(size), count);
        require(fits && has_shape(&root_columns, count, count), "the matrices do not fit the model")?;
        let (scales, funnel, start) =
            (Normal { mean, root_columns }, Funnel { rotation_columns, shares }, start.as_slice()?);
        let whitening = py.detach(|| {
            let whitening = Whitening::new(self.model.clone(), &self.pattern, scales, funnel, start)?;
            Some(dispatch!(level(), simd => density::with_drifts(simd, whitening, seed)))
        });
        Ok(Whitened(Arc::new(whitening.ok_or_else(no_mode)?)))
    }
}
