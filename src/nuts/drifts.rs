//! Measuring how the centre of w moves with the scales, in the notation of [`crate::nuts::coordinates`].
//!
//! The chain of conditionals explains most of that movement. What it leaves is fitted as linear in the scales.

use std::sync::Arc;

use crate::numeric::lanes::*;
use crate::numeric::random;
use crate::nuts::coordinates::Coordinates;
use crate::nuts::density::Density;

/// The half-width of the central differences, in posterior sds. It is wide, to find the trend over the bulk.
const STEP: f64 = 0.5;
/// A larger estimate reflects a wall in the likelihood, not a trend, and is dropped.
const LARGEST_DRIFT: f64 = 3.0;
/// Teams of chains number their streams from 0, so this one is none of theirs.
const STREAM_KEY: u64 = u64::MAX;

/// Sets each drift to the average cross derivative between a scale and an entry of w, over typical positions.
///
/// `coordinates` must have drifts of zero.
#[simd]
pub fn with_drifts<S: Simd>(simd: S, coordinates: Coordinates, seed: u64) -> Coordinates {
    let coordinates = Arc::new(coordinates);
    let n_latent = coordinates.layout.n_latent;
    let zero = splat(simd, 0.0);
    let mut drifts = coordinates.drifts.clone();
    let mut density = Density::new(simd, coordinates.clone());
    let mut gradient = vec![zero; coordinates.dimension()];
    let mut position = vec![zero; coordinates.dimension()];
    random::fill_normal_lanes(&mut random::stream(seed, STREAM_KEY), &mut position[..n_latent]);
    // Each position is followed by its mirror image, which cancels the part of the derivative that is linear in it.
    for _ in 0..2 {
        for (scale, scale_drifts) in drifts.iter_mut().enumerate() {
            for step in [STEP, -STEP] {
                position[n_latent + scale] = splat(simd, step);
                density.evaluate(simd, &position, &mut gradient);
                for (drift, slope) in scale_drifts.iter_mut().zip(&gradient) {
                    *drift += slope.reduce_sum() / (2.0 * step) / (2 * LANES) as f64;
                }
            }
            position[n_latent + scale] = zero;
        }
        for value in &mut position {
            *value = -*value;
        }
    }
    for drift in drifts.iter_mut().flatten() {
        if drift.is_nan() || drift.abs() >= LARGEST_DRIFT {
            *drift = 0.0;
        }
    }
    drop(density);
    Coordinates { drifts, ..Arc::into_inner(coordinates).expect("the only other owner is gone") }
}
