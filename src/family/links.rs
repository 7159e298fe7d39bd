//! Inverse links of the binomial family. Both tails are kept as logarithms, so neither rounds to 0 or 1.

use super::likelihood::Expansion;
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

    /// The `eta` at which F has these log odds. It only spaces nodes, so any smooth approximation will do.
    fn eta_at_log_odds(log_odds: f64) -> f64;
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

    fn eta_at_log_odds(log_odds: f64) -> f64 {
        log_odds
    }
}

pub struct Probit;

impl Link for Probit {
    #[inline(always)]
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S> {
        let peak_density = (-HALF_LN_2PI).exp();
        let exponent = eta * eta * -0.5;
        let bell = exp(exponent);
        let scaled = scaled_normal_tail(eta.abs());

        // The smaller tail and the larger one. A tail's hazard is the density divided by it.
        let small = bell * scaled;
        let ln_small = ln(scaled) + exponent;
        let small_hazard = peak_density / scaled;
        let large = 1.0 - small;
        let ln_large = ln_1p(-small);
        let large_hazard = bell * peak_density / large;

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

    /// The normal quantile has no closed form. This has its slope at zero, and is within 13% up to log odds of 40.
    fn eta_at_log_odds(log_odds: f64) -> f64 {
        2.9 * (log_odds / 4.6).asinh()
    }
}

pub struct Cloglog;

impl Link for Cloglog {
    #[inline(always)]
    fn tails<S: Simd>(eta: Lanes<S>) -> Tails<S> {
        // The cap keeps the rate finite, so that zero failures times ln q is zero.
        let rate = exp(eta.min(709.0));
        let p = -exp_m1(-rate);
        let q = exp(-rate);
        // Below this, p equals the rate to rounding, and both may underflow.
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

    fn eta_at_log_odds(log_odds: f64) -> f64 {
        log_odds.exp().ln_1p().ln()
    }
}
