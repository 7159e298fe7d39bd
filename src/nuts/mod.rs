//! The No-U-Turn sampler, with a chain in each lane, in the coordinates that Laplace's approximation gives.

pub mod chains;
pub mod coordinates;
pub mod density;
pub mod likelihood;
pub mod shrinkage;
pub mod trajectory;
pub mod warmup;
