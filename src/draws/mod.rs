//! Weighted draws: smoothing, resampling, quantiles and the checks of chains.

pub mod mixing;
pub mod pareto;
pub mod psis;
pub mod quantiles;
pub mod resample;
pub mod summary;
pub mod tails;
