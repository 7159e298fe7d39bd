//! Measurements with mean eta and standard deviation sigma.
//!
//! A row's trials say how many measurements it stands for. They enter only the normaliser: the caller has condensed
//! the rows so that the residuals' sum of squares stays the same.

use super::likelihood::{CellSummary, Expansion, Given, Likelihood, Shape, Shift, Traits};
use super::rows::{Columns, Row, Rows};
use crate::numeric::lanes::*;
use crate::numeric::math::{HALF_LN_2PI, ln};

// The positions of the prepared values.
const PRECISION: usize = 0;
const INVERSE_SD: usize = 1;
const LN_INVERSE_SD: usize = 2;

#[inline(always)]
fn expand_residual<S: Simd>(residual: Lanes<S>, precision: Lanes<S>) -> Expansion<S> {
    let slope = residual * precision;
    Expansion { value: residual * slope * -0.5, slope, curvature: precision }
}

pub struct Gaussian;

impl Likelihood for Gaussian {
    const TRAITS: Traits = Traits { shape: Shape::Quadratic, n_auxiliary: 1, n_prepared: 3, ..Traits::DEFAULT };

    fn constant(row: Columns<f64>) -> f64 {
        -HALF_LN_2PI * row.trials
    }

    #[inline(always)]
    fn prepare<S: Simd>(auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        let inverse_sd = auxiliary[0].recip();
        prepared[PRECISION] = inverse_sd * inverse_sd;
        prepared[INVERSE_SD] = inverse_sd;
        prepared[LN_INVERSE_SD] = ln(inverse_sd);
    }

    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, given: Given<S>) -> Lanes<S> {
        given.prepared[LN_INVERSE_SD] * row.trials
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>) -> Expansion<S> {
        expand_residual(row.response - eta, given.prepared[PRECISION])
    }

    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>, out: &mut [Lanes<S>]) {
        let inverse_sd = given.prepared[INVERSE_SD];
        let standardised = (row.response - eta) * inverse_sd;
        out[0] = standardised.mul_sub(standardised, row.trials) * inverse_sd;
    }

    /// Keeps the residuals' count, their mean, and their sum of squares about it.
    #[inline(always)]
    fn summarise<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], _: &mut [Lanes<S>]) -> CellSummary<S> {
        let mut mean = splat(simd, 0.0);
        for (&eta, &response) in eta.iter().zip(rows.response) {
            mean += response - eta;
        }
        mean *= 1.0 / eta.len() as f64;
        let mut squares = splat(simd, 0.0);
        for (&eta, &response) in eta.iter().zip(rows.response) {
            let deviation = response - eta - mean;
            squares = deviation.mul_add(deviation, squares);
        }
        [splat(simd, eta.len() as f64), mean, squares]
    }

    #[inline(always)]
    fn expand_at_shift<S: Simd>(
        _: Rows,
        &[count, mean, squares]: &CellSummary<S>,
        _: &[Lanes<S>],
        shift: Shift<S>,
        prepared: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let precision = prepared[PRECISION];
        let about_mean = Expansion { value: squares * precision * -0.5, ..Expansion::zero(count.simd) };
        Some(about_mean.plus(count, expand_residual(mean - shift.size, precision)))
    }
}
