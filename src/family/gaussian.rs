//! Measurements with mean eta and standard deviation sigma. A row may stand for several, which its trials count.

use super::{Digest, Expansion, Likelihood, Row, Rows, Shift, Traits};
use crate::numeric::lanes::*;
use crate::numeric::math::{HALF_LN_2PI, ln};

pub struct Gaussian;

impl Likelihood for Gaussian {
    const TRAITS: Traits = Traits { n_auxiliary: 1, n_prepared: 3, quadratic: true };

    fn constant(_: f64, trials: f64) -> f64 {
        -HALF_LN_2PI * trials
    }

    #[inline(always)]
    fn prepare<S: Simd>(auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        let inverse = auxiliary[0].recip();
        prepared.copy_from_slice(&[inverse * inverse, inverse, ln(inverse)]);
    }

    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        prepared[2] * row.trials
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>]) -> Expansion<S> {
        let residual = row.response - eta;
        let slope = residual * prepared[0];
        Expansion { value: residual * slope * -0.5, slope, curvature: prepared[0] }
    }

    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>], out: &mut [Lanes<S>]) {
        let standardised = (row.response - eta) * prepared[1];
        out[0] = standardised.mul_sub(standardised, row.trials) * prepared[1];
    }

    /// The residuals' count, their mean, and their sum of squares about it.
    #[inline(always)]
    fn digest<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], _: &mut [Lanes<S>]) -> Digest<S> {
        let [mut mean, mut squares] = [splat(simd, 0.0); 2];
        for (&eta, &response) in eta.iter().zip(rows.response) {
            mean += response - eta;
        }
        mean *= 1.0 / eta.len() as f64;
        for (&eta, &response) in eta.iter().zip(rows.response) {
            let deviation = response - eta - mean;
            squares = deviation.mul_add(deviation, squares);
        }
        [splat(simd, eta.len() as f64), mean, squares]
    }

    #[inline(always)]
    fn expand_digest<S: Simd>(
        _: Rows,
        &[count, mean, squares]: &Digest<S>,
        _: &[Lanes<S>],
        Shift { size: shift, .. }: Shift<S>,
        prepared: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let spread = Expansion { value: squares * prepared[0] * -0.5, ..Expansion::zero(shift.simd) };
        Some(spread.plus(count, Self::expand(Row { response: mean, trials: count }, shift, prepared)))
    }
}
