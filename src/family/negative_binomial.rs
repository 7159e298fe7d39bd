//! Counts with mean mu = exp(eta) and variance mu + mu^2 / shape.

use super::{Expansion, Likelihood, Row, Traits, ln_factorial};
use crate::numeric::lanes::*;
use crate::numeric::math::{ln, ln_1p, logistic, polynomial};

/// The gamma function's argument is raised by this much, to where Stirling's series is exact to rounding.
const LIFT: usize = 10;
/// ln Gamma(x) less Stirling's formula is a polynomial in 1 / x^2, divided by x.
const STIRLING: [f64; 6] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0];
/// ln x - 1 / 2x - digamma(x) is a polynomial in 1 / x^2, divided by x^2.
const DIGAMMA: [f64; 5] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0];
/// Beyond these, the family is a point mass at zero, or Poisson, to rounding. Within them no product overflows.
const SHAPE_RANGE: (f64, f64) = (1e-100, 1e25);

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

/// x (x + 1) ... (x + LIFT - 1), and its derivative.
#[inline(always)]
fn rising<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let (mut product, mut slope) = (x, splat(x.simd, 1.0));
    for step in 1..LIFT {
        let term = x + step as f64;
        (product, slope) = (product * term, slope.mul_add(term, product));
    }
    (product, slope)
}

pub struct NegativeBinomial;

impl Likelihood for NegativeBinomial {
    const TRAITS: Traits = Traits { n_auxiliary: 1, n_prepared: 6, quadratic: false };

    fn constant(response: f64, _: f64) -> f64 {
        -ln_factorial(response)
    }

    #[inline(always)]
    fn prepare<S: Simd>(auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        let shape = auxiliary[0].max(SHAPE_RANGE.0).min(SHAPE_RANGE.1);
        let (lifted, (product, slope)) = (shape + LIFT as f64, rising(shape));
        let slope_at_zero = digamma_remainder(lifted) + slope / product;
        let ln_lift = ln_1p(LIFT as f64 / shape);
        prepared.copy_from_slice(&[shape, ln(shape), ln_lift, product, stirling_remainder(lifted), slope_at_zero]);
    }

    /// ln Gamma(y + shape) - ln Gamma(shape) - y ln shape, arranged so that nothing cancels at a large shape.
    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        let (y, shape, ln_lift, product, remainder) =
            (row.response, prepared[0], prepared[2], prepared[3], prepared[4]);
        let lifted = shape + LIFT as f64;
        let stirling = (lifted + y - 0.5) * ln_1p(y / lifted) + y * (ln_lift - 1.0);
        stirling + (stirling_remainder(lifted + y) - remainder) - ln(rising(shape + y).0 / product)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>]) -> Expansion<S> {
        let (total, at) = (row.response + prepared[0], logistic(eta - prepared[1]));
        Expansion {
            value: row.response.mul_add(eta, total * at.ln_q),
            slope: row.response * at.q - prepared[0] * at.p,
            curvature: total * at.p * at.q,
        }
    }

    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>], out: &mut [Lanes<S>]) {
        let (y, shape, at) = (row.response, prepared[0], logistic(eta - prepared[1]));
        let (lifted, (product, slope)) = (shape + LIFT as f64, rising(shape + y));
        let digamma_gain = ln_1p(y / lifted) + (prepared[5] - (digamma_remainder(lifted + y) + slope / product));
        out[0] = digamma_gain + at.ln_q + at.p - y * at.q / shape;
    }
}
