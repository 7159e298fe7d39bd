//! Counts with mean mu = exp(eta) and variance mu + mu^2 / shape.

use super::likelihood::{Expansion, Given, Likelihood, Shape, Traits, ln_factorial};
use super::rows::{Columns, Row};
use crate::numeric::lanes::*;
use crate::numeric::math::{ln, ln_1p, logistic, polynomial};

/// The gamma function's argument is raised by this much, to where Stirling's series is exact to rounding.
const LIFT: usize = 10;
/// ln Gamma(x) less Stirling's formula is a polynomial in 1 / x^2, divided by x.
const STIRLING: [f64; 6] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0];
/// ln x - 1 / 2x - digamma(x) is a polynomial in 1 / x^2, divided by x^2.
const DIGAMMA: [f64; 5] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0];
/// Below this shape, the family is a point mass at zero to rounding.
const SMALLEST_SHAPE: f64 = 1e-100;
/// Above this shape, the family is Poisson to rounding. Up to it, a product of `LIFT` shapes does not overflow.
const LARGEST_SHAPE: f64 = 1e25;

// The positions of the prepared values.
const SHAPE: usize = 0;
const LN_SHAPE: usize = 1;
/// ln((shape + LIFT) / shape).
const LN_LIFT: usize = 2;
/// The rising product from the shape.
const RISING: usize = 3;
/// Stirling's remainder at shape + LIFT.
const STIRLING_REMAINDER: usize = 4;
/// ln(shape + LIFT) - digamma(shape).
const DIGAMMA_GAP: usize = 5;

#[inline(always)]
fn stirling_remainder<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let inverse = x.recip();
    polynomial(inverse * inverse, &STIRLING) * inverse
}

#[inline(always)]
fn digamma_remainder<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let inverse = x.recip();
    polynomial(inverse * inverse, &DIGAMMA).mul_add(inverse, 0.5) * inverse
}

/// x (x + 1) ... (x + LIFT - 1), which is Gamma(x + LIFT) / Gamma(x), and its derivative.
struct Rising<S: Simd> {
    product: Lanes<S>,
    slope: Lanes<S>,
}

#[inline(always)]
fn rising<S: Simd>(x: Lanes<S>) -> Rising<S> {
    let mut product = x;
    let mut slope = splat(x.simd, 1.0);
    for step in 1..LIFT {
        let next = x + step as f64;
        slope = slope.mul_add(next, product);
        product *= next;
    }
    Rising { product, slope }
}

pub struct NegativeBinomial;

impl Likelihood for NegativeBinomial {
    const TRAITS: Traits = Traits { shape: Shape::Concave, n_auxiliary: 1, n_prepared: 6, ..Traits::DEFAULT };

    fn constant(row: Columns<f64>) -> f64 {
        -ln_factorial(row.response)
    }

    #[inline(always)]
    fn prepare<S: Simd>(auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        let shape = auxiliary[0].max(SMALLEST_SHAPE).min(LARGEST_SHAPE);
        let lifted = shape + LIFT as f64;
        let Rising { product, slope } = rising(shape);
        prepared[SHAPE] = shape;
        prepared[LN_SHAPE] = ln(shape);
        prepared[LN_LIFT] = ln_1p(LIFT as f64 / shape);
        prepared[RISING] = product;
        prepared[STIRLING_REMAINDER] = stirling_remainder(lifted);
        prepared[DIGAMMA_GAP] = digamma_remainder(lifted) + slope / product;
    }

    /// ln Gamma(y + shape) - ln Gamma(shape) - y ln shape, arranged so that nothing cancels at a large shape.
    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, Given { prepared, .. }: Given<S>) -> Lanes<S> {
        let y = row.response;
        let shape = prepared[SHAPE];
        let lifted = shape + LIFT as f64;
        let stirling = (lifted + y - 0.5) * ln_1p(y / lifted) + y * (prepared[LN_LIFT] - 1.0);
        let remainder = stirling_remainder(lifted + y) - prepared[STIRLING_REMAINDER];
        stirling + remainder - ln(rising(shape + y).product / prepared[RISING])
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, Given { prepared, .. }: Given<S>) -> Expansion<S> {
        let total = row.response + prepared[SHAPE];
        // p = mu / (mu + shape).
        let at = logistic(eta - prepared[LN_SHAPE]);
        Expansion {
            value: row.response.mul_add(eta, total * at.ln_q),
            slope: row.response * at.q - prepared[SHAPE] * at.p,
            curvature: total * at.p * at.q,
        }
    }

    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, Given { prepared, .. }: Given<S>, out: &mut [Lanes<S>]) {
        let y = row.response;
        let shape = prepared[SHAPE];
        let lifted = shape + LIFT as f64;
        let at = logistic(eta - prepared[LN_SHAPE]);
        let Rising { product, slope } = rising(shape + y);
        let gap_at_y = digamma_remainder(lifted + y) + slope / product;
        // digamma(y + shape) - digamma(shape).
        let digamma_gain = ln_1p(y / lifted) + (prepared[DIGAMMA_GAP] - gap_at_y);
        out[0] = digamma_gain + at.ln_q + at.p - y * at.q / shape;
    }
}
