//! The posterior density in the coordinates of NUTS, and chains that sample it.

use std::sync::{Arc, Mutex, MutexGuard};

use numpy::PyArray1;
use pyo3::exceptions::PyArithmeticError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Output, Vector, filled, points, require};
use crate::numeric::lanes::{dispatch, instruction_set};
use crate::nuts::chains::{self, N_CHAINS, Settings};
use crate::nuts::coordinates::Coordinates;
use crate::nuts::density::{Wanted, at_positions};

/// The warm-up's length, the target acceptance and the angle at which trajectories end.
#[derive(FromPyObject)]
struct TuningSpec(usize, f64, f64);

#[pyclass(frozen)]
pub struct Whitened(pub Arc<Coordinates>);

impl Whitened {
    /// A row for each position, and the log densities if gradients are wanted.
    fn at<'py>(&self, py: Python<'py>, positions: &Matrix, wanted: Wanted) -> PyResult<(Output<'py, 2>, Vec<f64>)> {
        let positions = points(positions, self.dimension())?;
        let fill =
            |out: &mut [f64]| dispatch!(instruction_set(), simd => at_positions(simd, &self.0, positions, wanted, out));
        filled(py, [positions.count(), self.dimension()], fill)
    }
}

#[pymethods]
impl Whitened {
    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn log_density<'py>(&self, py: Python<'py>, positions: Matrix) -> PyResult<(Output<'py, 1>, Output<'py, 2>)> {
        let (gradients, log_densities) = self.at(py, &positions, Wanted::Gradients)?;
        Ok((PyArray1::from_vec(py, log_densities), gradients))
    }

    fn parameters<'py>(&self, py: Python<'py>, positions: Matrix) -> PyResult<Output<'py, 2>> {
        let (parameters, _) = self.at(py, &positions, Wanted::Parameters)?;
        Ok(parameters)
    }

    fn chains(&self, py: Python, tuning: TuningSpec, seed: u64, keeps_positions: bool) -> PyResult<Chains> {
        let TuningSpec(warmup, target_accept, turn) = tuning;
        let settings = Settings { warmup, target_accept, turn, seed, keeps_positions };
        let chains = py.detach(|| chains::Chains::new(&self.0, settings))?;
        Ok(Chains { chains: Mutex::new(chains), dimension: self.dimension() })
    }
}

#[pyclass(frozen)]
pub struct Chains {
    chains: Mutex<chains::Chains>,
    dimension: usize,
}

impl Chains {
    fn locked(&self) -> PyResult<MutexGuard<'_, chains::Chains>> {
        self.chains.try_lock().map_err(|_| PyArithmeticError::new_err("the chains are in use"))
    }
}

#[pymethods]
impl Chains {
    #[classattr]
    const COUNT: usize = N_CHAINS;

    fn advance(&self, py: Python, keeps: Vec<bool>) -> PyResult<(u64, u64)> {
        let chains = &mut *self.locked()?;
        let tally = py.detach(|| chains.advance(&keeps))?;
        Ok((tally.divergences, tally.gradients))
    }

    fn halve(&self) -> PyResult<()> {
        self.locked()?.halve();
        Ok(())
    }

    fn take<'py>(&self, py: Python<'py>, coordinates: Vector<u32>, picks: Vector<u32>) -> PyResult<Output<'py, 2>> {
        let chains = &*self.locked()?;
        let coordinates = coordinates.as_slice()?;
        let picks = picks.as_slice()?;
        let all_below = |values: &[u32], end: usize| values.iter().all(|&value| (value as usize) < end);
        let exists = all_below(coordinates, self.dimension) && all_below(picks, N_CHAINS * chains.n_kept());
        require(exists && !picks.is_empty(), "no such draws")?;
        Ok(filled(py, [coordinates.len(), picks.len()], |out| chains.take(coordinates, picks, out))?.0)
    }
}
