//! Vectors of 8 numbers, their functions and algebra, threads, and keyed random streams.

pub mod cholesky;
pub mod lanes;
pub mod math;
pub mod matrix;
pub mod parallel;
pub mod random;
pub mod sparse;
