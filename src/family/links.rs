//! Inverse links of the binomial family. Both tails are kept as logarithms, so neither rounds to 0 or 1.

use super::Expansion;
use crate::numeric::lanes::*;
use crate::numeric::math::{HALF_LN_2PI, exp, exp_m1, ln, ln_1p, logistic, scaled_normal_tail};

/// The probability F(eta), its complement, and the expansions of their logarithms.
pub struct Tails<S: Simd> {
    pub p: Lanes<S>,
    pub q: Lanes<S>,
    pub ln_p: Expansion<S>,
    pub ln_q: Expansion<S>,
}

pub trait Link: Sync + 'static {
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S>;
}

pub struct Logit;

impl Link for Logit {
    #[inline(always)]
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S> {
        let at = logistic(eta);
        let curvature = at.p * at.q;
        Tails {
            p: at.p,
            q: at.q,
            ln_p: Expansion { value: at.ln_p, slope: at.q, curvature },
            ln_q: Expansion { value: at.ln_q, slope: -at.p, curvature },
        }
    }
}

pub struct Probit;

impl Link for Probit {
    #[inline(always)]
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S> {
        let (peak_density, exponent) = ((-HALF_LN_2PI).exp(), eta * eta * -0.5);
        let (bell, scaled) = (exp(exponent), scaled_normal_tail(eta.abs()));
        let (small, large) = (bell * scaled, 1.0 - bell * scaled);
        let (ln_small, ln_large) = (ln(scaled) + exponent, ln_1p(-small));
        let (small_hazard, large_hazard) = (peak_density / scaled, bell * peak_density / large);
        let positive = eta.simd_gt(0.0);
        let p_hazard = positive.select(large_hazard, small_hazard);
        let q_hazard = positive.select(small_hazard, large_hazard);
        Tails {
            p: positive.select(large, small),
            q: positive.select(small, large),
            // The curvature lies in (0, 1); far out, cancellation would push it outside.
            ln_p: Expansion {
                value: positive.select(ln_large, ln_small),
                slope: p_hazard,
                curvature: (p_hazard * (p_hazard + eta)).min(1.0),
            },
            ln_q: Expansion {
                value: positive.select(ln_small, ln_large),
                slope: -q_hazard,
                curvature: (q_hazard * (q_hazard - eta)).min(1.0),
            },
        }
    }
}

pub struct Cloglog;

impl Link for Cloglog {
    #[inline(always)]
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S> {
        // The cap keeps the rate finite, so that zero failures times ln q is zero.
        let rate = exp(eta.min(709.0));
        let (p, q) = (-exp_m1(-rate), exp(-rate));
        // Here p equals the rate to rounding, and both may underflow.
        let rare = eta.simd_lt(-37.0);
        let ln_p = rare.select(eta, q.simd_lt(0.5).select(ln_1p(-q), ln(p)));
        let hazard = rare.select(splat(eta.simd, 1.0), rate * q / p);
        Tails {
            p,
            q,
            ln_p: Expansion { value: ln_p, slope: hazard, curvature: hazard * (hazard - 1.0 + rate) },
            ln_q: Expansion { value: -rate, slope: -rate, curvature: rate },
        }
    }
}
