//! Counts with mean and variance exp(eta).

use super::likelihood::{CellSummary, Expansion, Given, Likelihood, Shape, Shift, Traits, ln_factorial};
use super::rows::{Columns, Row, Rows};
use crate::numeric::lanes::*;
use crate::numeric::math::exp;

pub struct Poisson;

impl Likelihood for Poisson {
    const TRAITS: Traits = Traits { shape: Shape::Concave, ..Traits::DEFAULT };

    fn constant(row: Columns<f64>) -> f64 {
        -ln_factorial(row.response)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, _: Given<S>) -> Expansion<S> {
        let mean = exp(eta);
        Expansion { value: row.response.mul_sub(eta, mean), slope: row.response - mean, curvature: mean }
    }

    /// Keeps the sums of the counts, of the counts times `eta`, and of the means.
    #[inline(always)]
    fn summarise<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], _: &mut [Lanes<S>]) -> CellSummary<S> {
        let [mut count, mut linear, mut mean] = [splat(simd, 0.0); 3];
        for (&eta, &response) in eta.iter().zip(rows.response) {
            count += response;
            linear = eta.mul_add(response, linear);
            mean += exp(eta);
        }
        [count, linear, mean]
    }

    #[inline(always)]
    fn expand_at_shift<S: Simd>(
        _: Rows,
        &[count, linear, mean]: &CellSummary<S>,
        _: &[Lanes<S>],
        shift: Shift<S>,
        _: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let is_safe = (mean.is_finite() & shift.can_multiply()).all_true();
        let shifted_mean = mean * shift.multiplier;
        is_safe.then_some(Expansion {
            value: count.mul_add(shift.size, linear) - shifted_mean,
            slope: count - shifted_mean,
            curvature: shifted_mean,
        })
    }
}
