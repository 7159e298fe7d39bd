//! Moving arrays across the boundary.

use numpy::ndarray::{Dimension, IntoDimension};
use numpy::{
    Element, PyArray, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::model::points::Points;

pub type Vector<'py, T = f64> = PyReadonlyArray1<'py, T>;
pub type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Array<'py, T, D> = Bound<'py, PyArray<T, D>>;
pub type Output<'py, const N: usize, T = f64> = Array<'py, T, numpy::ndarray::Dim<[usize; N]>>;

/// Raises `ValueError` unless the condition holds.
pub fn require(condition: bool, what: &'static str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(what)) }
}

/// Raises `MemoryError` if the system would not grant room for this many numbers.
pub fn require_memory(count: usize) -> PyResult<()> {
    let mut room = Vec::<f64>::new();
    room.try_reserve_exact(count).map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    // Otherwise the compiler may drop the unused request.
    std::hint::black_box(room);
    Ok(())
}

/// An array's values, row after row. `as_slice` alone would also accept Fortran order, and silently transpose.
pub fn by_rows<'a, D: Dimension>(array: &'a PyReadonlyArray<f64, D>) -> PyResult<&'a [f64]> {
    require(array.is_c_contiguous(), "the array must be in C order")?;
    Ok(array.as_slice()?)
}

/// Each row of a matrix.
pub fn rows_of<'a>(matrix: &'a Matrix) -> PyResult<Vec<&'a [f64]>> {
    let values = by_rows(matrix)?;
    let len = matrix.shape()[1];
    Ok((0..matrix.shape()[0]).map(|row| &values[row * len..][..len]).collect())
}

/// The rows of a matrix as points, of which there must be at least one.
pub fn points<'a>(matrix: &'a Matrix, n_parameters: usize) -> PyResult<Points<'a>> {
    require(matrix.shape()[1] == n_parameters && matrix.shape()[0] > 0, "points need one column for each parameter")?;
    Ok(Points::Scattered { values: by_rows(matrix)?, count: matrix.shape()[0] })
}

/// An array from NumPy's own `zeros`, which asks for huge pages, and raises `MemoryError` where Rust would abort.
fn zeros<'py, T: Element, D: IntoDimension>(py: Python<'py>, shape: D) -> PyResult<Array<'py, T, D::Dim>> {
    let arguments = (shape.into_dimension().slice().to_vec(), T::get_dtype(py));
    Ok(py.import("numpy")?.call_method1("zeros", arguments)?.cast_into()?)
}

/// A new array that `fill` writes without the GIL, and what `fill` returned.
pub fn filled<'py, T: Element, D: IntoDimension, R: Send, E: Send + Into<PyErr>>(
    py: Python<'py>,
    shape: D,
    fill: impl FnOnce(&mut [T]) -> Result<R, E> + Send,
) -> PyResult<(Array<'py, T, D::Dim>, R)> {
    let array = zeros(py, shape)?;
    let mut writable = array.readwrite();
    let values = writable.as_slice_mut()?;
    let result = py.detach(|| fill(values)).map_err(Into::into)?;
    Ok((array, result))
}
