//! The Python module `reweigh._core`. It converts arrays, releases the GIL and maps errors; `_core.pyi` documents it.

mod arrays;
mod description;
mod latent;
mod model;
mod sampler;
mod weights;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::numeric::lanes;
use crate::numeric::parallel::{self, Interrupted};

/// Runs Python's signal handlers. If one raises, its exception stays pending for the conversion below to collect.
fn signal_is_pending() -> bool {
    Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err())
}

impl From<Interrupted> for PyErr {
    fn from(_: Interrupted) -> Self {
        Python::attach(PyErr::fetch)
    }
}

#[pyfunction]
fn threads() -> usize {
    parallel::threads()
}

#[pyfunction]
fn set_threads(count: usize) {
    parallel::set_threads(count);
}

#[pyfunction]
fn work_alone() {
    parallel::work_alone();
}

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    lanes::available_instruction_sets().into_iter().map(|(name, _)| name).collect()
}

#[pyfunction]
fn set_instruction_set(name: &str) -> PyResult<()> {
    let mut available = lanes::available_instruction_sets().into_iter();
    let Some((_, chosen)) = available.find(|(known, _)| *known == name) else {
        return Err(PyValueError::new_err("no such instruction set here"));
    };
    lanes::set_instruction_set(chosen);
    Ok(())
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::latent::Latent;
    #[pymodule_export]
    use super::model::{Model, row_log_likelihoods};
    #[pymodule_export]
    use super::sampler::{Chains, Whitened};
    #[pymodule_export]
    use super::weights::{
        chain_diagnostics, keyed_normals, psis, resample, stretch_funnel, student_draws, summarize, tail_shapes,
        variance_of_means,
    };
    #[pymodule_export]
    use super::{instruction_sets, set_instruction_set, set_threads, threads, work_alone};

    #[pymodule_export]
    const SPARSENESS: usize = crate::model::SPARSENESS;

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::numeric::parallel::set_interrupt_check(super::signal_is_pending);
        Ok(())
    }
}
