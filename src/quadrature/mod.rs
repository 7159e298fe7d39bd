//! Many parameter points at once, with one term's effects integrated out.

pub mod conditional;
pub mod curve;
pub mod effects;
pub mod grid;
pub mod marginal;
pub mod pointwise;
mod steps;
