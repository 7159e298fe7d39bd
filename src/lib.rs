//! The hot loops of reweigh. Only `bindings` knows Python.
//!
//! Each folder uses only those that are listed before it.

pub mod numeric;

pub mod draws;

pub mod family;

pub mod model;

pub mod quadrature;

pub mod laplace;

pub mod nuts;

#[cfg(feature = "python")]
mod bindings;
