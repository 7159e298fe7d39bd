//! Work on draws: smoothing their weights, resampling, quantiles, the checks of chains, and the funnel's stretch.

pub mod funnel;
pub mod mixing;
pub mod pareto;
pub mod psis;
pub mod quantiles;
pub mod resample;
pub mod summary;
pub mod tails;
