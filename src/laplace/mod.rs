//! Laplace's approximation to all effects and coefficients, at one value of the scales.

pub mod layout;
mod likelihood;
pub mod mode;
pub mod pattern;
pub mod precision;
