//! The hot loops of reweigh. Only `bindings` knows Python.
//!
//! Modules are listed in layers, and none uses a layer below its own.

// Vectors, threads and random streams.
pub mod cholesky;
pub mod lanes;
pub mod math;
pub mod matrix;
pub mod parallel;
pub mod random;
pub mod sparse;

// Weighted draws.
pub mod pareto;
pub mod psis;
pub mod quantiles;
pub mod resample;
pub mod summary;
pub mod tails;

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

// Every effect as a parameter: Laplace's approximation at one point, and the coordinates that it gives.
pub mod laplace;
pub mod layout;
pub mod pattern;
pub mod precision;
pub mod whitening;

// NUTS in those coordinates, with a chain in each lane.
pub mod chains;
pub mod joint;
pub mod nuts;
pub mod shrinkage;
pub mod warmup;
pub mod whitened;

#[cfg(feature = "python")]
mod bindings;
