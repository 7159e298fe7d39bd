//! The hot loops of reweigh. Only `bindings` knows Python.
//!
//! Modules are listed in layers, and none uses a layer below its own.

// Vectors, threads and random streams.
pub mod lanes;
pub mod math;
pub mod parallel;
pub mod random;

// Weighted draws.
pub mod pareto;
pub mod psis;
pub mod resample;
pub mod summary;

// What a model is.
pub mod family;
pub mod model;
pub mod prior;
pub mod scales;

// Many parameter points at once, with one factor's effects integrated out.
pub mod conditional;
pub mod effects;
pub mod grid;
pub mod marginal;
pub mod points;
pub mod pointwise;

// One point at a time, with every effect as a parameter.
pub mod joint;
pub mod laplace;
pub mod nuts;
pub mod precision;
pub mod whitened;
pub mod whitening;

#[cfg(feature = "python")]
mod bindings;
