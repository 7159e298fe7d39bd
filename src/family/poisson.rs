//! Counts with mean and variance exp(eta).

use super::{Digest, Expansion, LARGEST_FACTORED_SHIFT, Likelihood, Row, Rows, Shift, ln_factorial};
use crate::numeric::lanes::*;
use crate::numeric::math::exp;

pub struct Poisson;

impl Likelihood for Poisson {
    fn constant(response: f64, _: f64) -> f64 {
        -ln_factorial(response)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, _: &[Lanes<S>]) -> Expansion<S> {
        let mean = exp(eta);
        Expansion { value: row.response.mul_sub(eta, mean), slope: row.response - mean, curvature: mean }
    }

    #[inline(always)]
    fn digest<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], _: &mut [Lanes<S>]) -> Digest<S> {
        let [mut count, mut linear, mut mean] = [splat(simd, 0.0); 3];
        for (&eta, &response) in eta.iter().zip(rows.response) {
            count += response;
            linear = eta.mul_add(response, linear);
            mean += exp(eta);
        }
        [count, linear, mean]
    }

    #[inline(always)]
    fn expand_digest<S: Simd>(
        _: Rows,
        &[count, linear, mean]: &Digest<S>,
        _: &[Lanes<S>],
        Shift { size: shift, factor }: Shift<S>,
        _: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let is_safe = (mean.is_finite() & shift.abs().simd_lt(LARGEST_FACTORED_SHIFT)).all_true();
        let mean = mean * factor;
        is_safe.then_some(Expansion {
            value: count.mul_add(shift, linear) - mean,
            slope: count - mean,
            curvature: mean,
        })
    }
}
