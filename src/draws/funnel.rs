//! Stretching the coefficients as the scales grow, which turns a cylinder into the posterior's funnel.
//!
//! Along each of some directions, a share of the coefficients' variance goes with the square of each scale:
//!
//! ```text
//! stretch^2 = 1 + sum over scales of share * (exp(2 * (coordinate - centre)) - 1)
//! ```
//!
//! NUTS and importance sampling both work in the cylinder. The directions and shares are measured in Python.

use crate::numeric::lanes::*;
use crate::numeric::math::{exp_m1, ln};
use crate::numeric::matrix::weighted_sum;

/// The logarithm of a scale's squared growth is capped here, so that the variance cannot overflow.
const LARGEST_LOG_GROWTH: f64 = 600.0;

/// The multiplier of the coefficients' sd along one direction. The slices have an entry for each scale.
///
/// The shares must add up to less than 1.
#[inline(always)]
pub fn stretch<S: Simd>(simd: S, shares: &[f64], coordinates: &[Lanes<S>], centre: &[f64]) -> Lanes<S> {
    let mut variance = splat(simd, 1.0);
    for ((&share, &coordinate), &centre) in shares.iter().zip(coordinates).zip(centre) {
        if share > 0.0 {
            let log_growth = ((coordinate - centre) * 2.0).min(LARGEST_LOG_GROWTH);
            variance = exp_m1(log_growth).mul_add(share, variance);
        }
    }
    variance.sqrt()
}

/// A direction in which the coefficients stretch.
pub struct Direction<'a> {
    pub vector: &'a [f64],
    /// Its product with a deviation of the coefficients is the multiple of `vector` in that deviation.
    pub measure: &'a [f64],
    /// One for each scale.
    pub shares: &'a [f64],
}

pub struct Stretching<'a> {
    /// The coefficients about which points are stretched.
    pub coefficient_centre: &'a [f64],
    /// The scales' coordinates at which nothing is stretched.
    pub scale_centre: &'a [f64],
    pub directions: Vec<Direction<'a>>,
}

#[derive(Clone, Copy)]
pub enum Towards {
    Funnel,
    Cylinder,
}

impl Stretching<'_> {
    /// Moves points in place, and writes the log Jacobian at each.
    ///
    /// `points` is coordinates x points, with the coefficients before the scales.
    #[simd]
    pub fn move_points<S: Simd>(&self, simd: S, towards: Towards, points: &mut [f64], log_jacobians: &mut [f64]) {
        let n_points = log_jacobians.len();
        let n_coefficients = self.coefficient_centre.len();
        let zero = splat(simd, 0.0);
        let mut point = vec![zero; n_coefficients + self.scale_centre.len()];
        let mut deviations = vec![zero; n_coefficients];
        for first in (0..n_points).step_by(LANES) {
            let chunk = first..n_points.min(first + LANES);
            for (index, coordinate) in point.iter_mut().enumerate() {
                *coordinate = load(simd, &points[index * n_points..][chunk.clone()]);
            }
            let (coefficients, scales) = point.split_at_mut(n_coefficients);
            for (index, deviation) in deviations.iter_mut().enumerate() {
                *deviation = coefficients[index] - self.coefficient_centre[index];
            }

            let mut log_jacobian = zero;
            for direction in &self.directions {
                let stretch = stretch(simd, direction.shares, scales, self.scale_centre);
                let multiplier = match towards {
                    Towards::Funnel => stretch,
                    Towards::Cylinder => stretch.recip(),
                };
                let shift = (multiplier - 1.0) * weighted_sum(simd, direction.measure, &deviations);
                for (coefficient, &component) in coefficients.iter_mut().zip(direction.vector) {
                    *coefficient = shift.mul_add(component, *coefficient);
                }
                log_jacobian += ln(multiplier);
            }

            for (index, &coefficient) in coefficients.iter().enumerate() {
                store(coefficient, &mut points[index * n_points..][chunk.clone()]);
            }
            store(log_jacobian, &mut log_jacobians[chunk]);
        }
    }
}
