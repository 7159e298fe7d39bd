//! Functions of draws and their weights.

use numpy::{PyArray1, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use rand_distr::ChiSquared;

use super::arrays::{Matrix, Output, Vector, by_rows, filled, require, rows_of};
use crate::draws::funnel::{Direction, Stretching, Towards};
use crate::draws::mixing;
use crate::draws::psis::{Order, WeightError, smooth_columns};
use crate::draws::resample::{ResampleError, Scheme};
use crate::draws::summary;
use crate::draws::tails;
use crate::numeric::lanes::{dispatch, instruction_set};
use crate::numeric::random;

fn shape_of(matrix: &Matrix) -> [usize; 2] {
    [matrix.shape()[0], matrix.shape()[1]]
}

impl From<WeightError> for PyErr {
    fn from(error: WeightError) -> Self {
        PyValueError::new_err(error.to_string())
    }
}

#[pyfunction]
pub fn psis<'py>(
    py: Python<'py>,
    log_ratios: Matrix<'py>,
    r_eff: Vector<'py>,
) -> PyResult<(Output<'py, 2>, Output<'py, 1>, Output<'py, 1>)> {
    let [n_draws, n_columns] = shape_of(&log_ratios);
    require(n_draws > 1 && n_columns > 0 && r_eff.len() == n_columns, "too few draws, or the wrong number of r_eff")?;
    let order = if log_ratios.is_fortran_contiguous() { Order::ByColumn } else { Order::ByDraw };
    let log_ratios = log_ratios.as_slice()?;
    let r_eff = r_eff.as_slice()?;
    let (log_weights, columns) = filled(py, [n_columns, n_draws], |out| smooth_columns(log_ratios, order, r_eff, out))?;
    let mut pareto_k = Vec::new();
    let mut ess = Vec::new();
    for (index, column) in columns.into_iter().enumerate() {
        let place = || if n_columns > 1 { format!("in column {index}, ") } else { String::new() };
        let smoothed = column.map_err(|error| PyValueError::new_err(format!("{}{error}", place())))?;
        pareto_k.push(smoothed.pareto_k);
        ess.push(smoothed.ess);
    }
    Ok((log_weights, PyArray1::from_vec(py, pareto_k), PyArray1::from_vec(py, ess)))
}

impl From<ResampleError> for PyErr {
    fn from(error: ResampleError) -> Self {
        match error {
            ResampleError::Weights(cause) => cause.into(),
            ResampleError::Memory(_) => PyMemoryError::new_err(error.to_string()),
        }
    }
}

#[pyfunction]
pub fn resample<'py>(
    py: Python<'py>,
    log_weights: Vector<'py>,
    size: usize,
    systematic: bool,
    seed: u64,
) -> PyResult<Output<'py, 1, i64>> {
    let log_weights = log_weights.as_slice()?;
    let scheme = if systematic { Scheme::Systematic } else { Scheme::Multinomial };
    let mut stream = random::stream(seed, 0);
    let fill = |picks: &mut [i64]| crate::draws::resample::resample(log_weights, scheme, &mut stream, picks);
    Ok(filled(py, size, fill)?.0)
}

#[pyfunction]
pub fn keyed_normals<'py>(
    py: Python<'py>,
    seed: u64,
    keys: Vector<'py, u64>,
    count: usize,
) -> PyResult<Output<'py, 2>> {
    let keys = keys.as_slice()?;
    Ok(filled(py, [keys.len(), count], |out| random::keyed_normals(seed, keys, out))?.0)
}

#[pyfunction]
pub fn student_draws(py: Python<'_>, seed: u64, df: f64, dimension: usize, count: usize) -> PyResult<Output<'_, 2>> {
    let chi_squared = ChiSquared::new(df).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let fill = |out: &mut [f64]| -> PyResult<()> {
        random::student_draws(&mut random::stream(seed, 0), df, chi_squared, count, out);
        Ok(())
    };
    Ok(filled(py, [dimension, count], fill)?.0)
}

#[pyfunction]
pub fn summarize<'py>(py: Python<'py>, draws: Matrix<'py>, probabilities: Vec<f64>) -> PyResult<Output<'py, 2>> {
    let [n_quantities, n_draws] = shape_of(&draws);
    let draws = by_rows(&draws)?;
    let in_order = probabilities.is_sorted() && probabilities.iter().all(|p| (0.0..=1.0).contains(p));
    require(n_draws > 1 && in_order, "summaries need two draws, and ascending probabilities")?;
    let fill = |out: &mut [f64]| summary::summarize(draws, n_draws, &probabilities, out);
    Ok(filled(py, [n_quantities, 2 + probabilities.len()], fill)?.0)
}

#[pyfunction]
pub fn tail_shapes<'py>(py: Python<'py>, draws: Matrix<'py>, light_kurtosis: Vector<'py>) -> PyResult<Output<'py, 1>> {
    let n_draws = draws.shape()[1];
    require(n_draws > 1 && draws.shape()[0] == light_kurtosis.len(), "each row needs two draws and a kurtosis")?;
    let draws = by_rows(&draws)?;
    let light_kurtosis = light_kurtosis.as_slice()?;
    Ok(filled(py, light_kurtosis.len(), |out| tails::tail_shapes(draws, n_draws, light_kurtosis, out))?.0)
}

#[pyfunction]
pub fn variance_of_means<'py>(
    py: Python<'py>,
    draws: Matrix<'py>,
    sources: Vector<'py, u32>,
) -> PyResult<Output<'py, 1>> {
    let [n_quantities, n_draws] = shape_of(&draws);
    require(n_draws == sources.len() && !sources.is_empty(), "each draw needs a source")?;
    let draws = by_rows(&draws)?;
    let sources = sources.as_slice()?;
    Ok(filled(py, n_quantities, |out| summary::variance_of_means(draws, sources, out))?.0)
}

#[pyfunction]
pub fn chain_diagnostics<'py>(py: Python<'py>, draws: Matrix<'py>, n_chains: usize) -> PyResult<Output<'py, 2>> {
    let [n_quantities, n_draws] = shape_of(&draws);
    let draws = by_rows(&draws)?;
    require(n_chains > 0 && n_draws >= 4 * n_chains, "each chain needs four draws")?;
    Ok(filled(py, [n_quantities, 2], |out| mixing::chain_diagnostics(draws, n_draws, n_chains, out))?.0)
}

#[pyfunction]
pub fn stretch_funnel<'py>(
    py: Python<'py>,
    mut points: PyReadwriteArray2<'py, f64>,
    centre: Vector<'py>,
    vectors: Matrix<'py>,
    measures: Matrix<'py>,
    shares: Matrix<'py>,
    inverse: bool,
) -> PyResult<Output<'py, 1>> {
    let [n_coordinates, n_points] = shape_of(&points);
    let [n_directions, n_coefficients] = shape_of(&vectors);
    let fits = centre.len() == n_coordinates
        && n_coefficients <= n_coordinates
        && measures.shape() == vectors.shape()
        && shares.shape() == [n_directions, n_coordinates - n_coefficients];
    require(fits, "the funnel does not fit the points")?;
    require(points.is_c_contiguous(), "the array must be in C order")?;
    let (coefficient_centre, scale_centre) = centre.as_slice()?.split_at(n_coefficients);
    let rows = rows_of(&vectors)?.into_iter().zip(rows_of(&measures)?).zip(rows_of(&shares)?);
    let directions = rows.map(|((vector, measure), shares)| Direction { vector, measure, shares }).collect();
    let stretching = Stretching { coefficient_centre, scale_centre, directions };
    let towards = if inverse { Towards::Cylinder } else { Towards::Funnel };
    let points = points.as_slice_mut()?;
    let fill = |log_jacobians: &mut [f64]| {
        dispatch!(instruction_set(), simd => stretching.move_points(simd, towards, points, log_jacobians));
        PyResult::Ok(())
    };
    Ok(filled(py, n_points, fill)?.0)
}
