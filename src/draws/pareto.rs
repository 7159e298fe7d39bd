//! The generalized Pareto fit of Zhang and Stephens (2009), with the prior on k of Vehtari et al. (2024).
//!
//! k > 0 means a heavy tail, which is the opposite of Zhang and Stephens' sign.

use crate::numeric::lanes::*;
use crate::numeric::math::{exp_m1, ln, ln_1p};

pub struct Pareto {
    pub k: f64,
    pub sigma: f64,
}

/// kappa(theta) = mean of ln(1 - theta x).
#[inline(always)]
fn kappa<S: Simd>(simd: S, theta: f64, exceedances: &[f64]) -> f64 {
    let (mut sum, reach) = (splat(simd, 0.0), (theta * exceedances[exceedances.len() - 1]).abs());
    // One logarithm serves a product of eight terms, if that can neither overflow nor round their small parts away.
    if (0.01..1e30).contains(&reach) {
        for chunks in exceedances.chunks(8 * LANES) {
            let mut product = splat(simd, 1.0);
            for chunk in chunks.chunks(LANES) {
                product *= load_or(simd, chunk, 0.0).mul_add(-theta, 1.0);
            }
            sum += ln(product);
        }
        return sum.reduce_sum() / exceedances.len() as f64;
    }
    for chunk in exceedances.chunks(LANES) {
        sum += ln_1p(load_or(simd, chunk, 0.0) * -theta);
    }
    sum.reduce_sum() / exceedances.len() as f64
}

impl Pareto {
    /// Fits exceedances in ascending order, if they determine a fit.
    #[simd]
    pub fn fit<S: Simd>(simd: S, exceedances: &[f64]) -> Option<Self> {
        let count = exceedances.len() as f64;
        let (quartile, largest) = (exceedances[(exceedances.len() + 2) / 4 - 1], *exceedances.last()?);
        if quartile <= 0.0 {
            return None;
        }
        let grid_len = 30 + exceedances.len().isqrt();
        let mut profile = Vec::with_capacity(grid_len);
        for j in 0..grid_len {
            let theta = 1.0 / largest + (1.0 - (grid_len as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
            let kappa = kappa(simd, theta, exceedances);
            profile.push((theta, count * ((-theta / kappa).ln() - kappa - 1.0)));
        }
        let peak = profile.iter().fold(f64::NEG_INFINITY, |peak, point| peak.max(point.1));
        let (moment, mass) = profile.iter().fold((0.0, 0.0), |(moment, mass), (theta, log_likelihood)| {
            let weight = (log_likelihood - peak).exp();
            (moment + theta * weight, mass + weight)
        });
        let theta = moment / mass;
        let raw_k = kappa(simd, theta, exceedances);
        let fit = Self { k: (count * raw_k + 5.0) / (count + 10.0), sigma: -raw_k / theta };
        (fit.k.is_finite() && fit.sigma.is_finite()).then_some(fit)
    }

    #[inline(always)]
    pub fn quantile<S: Simd>(&self, probability: Lanes<S>) -> Lanes<S> {
        let exponential = -ln_1p(-probability);
        if self.k == 0.0 {
            return exponential * self.sigma;
        }
        exp_m1((exponential * self.k).min(709.0)) * (self.sigma / self.k)
    }
}
