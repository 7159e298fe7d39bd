//! The No-U-Turn sampler, with a chain in each lane, in the coordinates that Laplace's approximation gives.
//!
//! `coordinates` defines those coordinates, with the help of `bend` and `drifts`. `density` evaluates the posterior in
//! them, through `scale_state`, `shrinkage` and `likelihood`. `trajectory` and `warmup` sample any density, and
//! `chains` runs them on this one.

pub mod bend;
pub mod chains;
pub mod coordinates;
pub mod density;
pub mod drifts;
pub mod likelihood;
pub mod scale_state;
pub mod shrinkage;
pub mod trajectory;
pub mod warmup;
