//! The generalized Pareto fit of Zhang and Stephens (2009), with the prior on k of Vehtari et al. (2024).
//!
//! k > 0 means a heavy tail, which is the opposite of Zhang and Stephens' sign.

use crate::numeric::lanes::*;
use crate::numeric::math::{exp_m1, ln, ln_1p};

/// One logarithm serves a product of this many values of 1 - theta x.
const PRODUCT_LEN: usize = 8;
/// Products are used where the largest |theta x| is in this range. Below it they would round theta x away, and above it
/// they could overflow.
const PRODUCT_REACH: std::ops::Range<f64> = 0.01..1e30;
/// The grid of theta has this many values, plus the root of the sample's size, as in R's `loo`.
const LEAST_GRID_LEN: usize = 30;
/// The prior of Vehtari et al. pulls k towards this value.
const PRIOR_K: f64 = 0.5;
/// That prior counts for this many observations.
const PRIOR_COUNT: f64 = 10.0;
/// `exp_m1` is valid up to this argument.
const LARGEST_EXPONENT: f64 = 709.0;

pub struct Pareto {
    pub k: f64,
    pub sigma: f64,
}

/// The profile likelihood at one value of theta = -k / sigma.
struct Candidate {
    theta: f64,
    log_likelihood: f64,
}

/// The mean of ln(1 - theta x), which is the likeliest k for a given theta.
#[inline(always)]
fn kappa<S: Simd>(simd: S, theta: f64, exceedances: &[f64]) -> f64 {
    let reach = (theta * exceedances[exceedances.len() - 1]).abs();
    let mut sum = splat(simd, 0.0);
    if PRODUCT_REACH.contains(&reach) {
        for chunks in exceedances.chunks(PRODUCT_LEN * LANES) {
            let mut product = splat(simd, 1.0);
            for chunk in chunks.chunks(LANES) {
                product *= load_or(simd, chunk, 0.0).mul_add(-theta, 1.0);
            }
            sum += ln(product);
        }
    } else {
        for chunk in exceedances.chunks(LANES) {
            sum += ln_1p(load_or(simd, chunk, 0.0) * -theta);
        }
    }
    sum.reduce_sum() / exceedances.len() as f64
}

/// The mean of the candidates' theta, weighted by their likelihoods.
fn mean_theta(candidates: &[Candidate]) -> f64 {
    let peak = candidates.iter().map(|candidate| candidate.log_likelihood).fold(f64::NEG_INFINITY, f64::max);
    let mut moment = 0.0;
    let mut mass = 0.0;
    for candidate in candidates {
        let weight = (candidate.log_likelihood - peak).exp();
        moment += candidate.theta * weight;
        mass += weight;
    }
    moment / mass
}

impl Pareto {
    /// Fits exceedances that are in ascending order. Returns `None` if they do not determine a fit.
    #[simd]
    pub fn fit<S: Simd>(simd: S, exceedances: &[f64]) -> Option<Self> {
        let count = exceedances.len() as f64;
        let quartile = exceedances[(exceedances.len() + 2) / 4 - 1];
        let largest = *exceedances.last()?;
        if quartile <= 0.0 {
            return None;
        }
        let grid_len = LEAST_GRID_LEN + exceedances.len().isqrt();
        let mut candidates = Vec::with_capacity(grid_len);
        for j in 0..grid_len {
            let theta = 1.0 / largest + (1.0 - (grid_len as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
            let kappa = kappa(simd, theta, exceedances);
            candidates.push(Candidate { theta, log_likelihood: count * ((-theta / kappa).ln() - kappa - 1.0) });
        }
        let theta = mean_theta(&candidates);
        let raw_k = kappa(simd, theta, exceedances);
        let k = (count * raw_k + PRIOR_COUNT * PRIOR_K) / (count + PRIOR_COUNT);
        let fit = Self { k, sigma: -raw_k / theta };
        (fit.k.is_finite() && fit.sigma.is_finite()).then_some(fit)
    }

    #[inline(always)]
    pub fn quantile<S: Simd>(&self, probability: Lanes<S>) -> Lanes<S> {
        let exponential = -ln_1p(-probability);
        if self.k == 0.0 {
            return exponential * self.sigma;
        }
        exp_m1((exponential * self.k).min(LARGEST_EXPONENT)) * (self.sigma / self.k)
    }
}
