//! Prior densities of single parameters.

use crate::family::Expansion;
use crate::numeric::lanes::*;
use crate::numeric::math::{ln, ln_1p};
use crate::numeric::matrix::weighted_sum;

/// A density's shape. Its normalising constant comes from Python, as part of the model's.
#[derive(Clone, Copy, Debug)]
pub enum Prior {
    Flat,
    Normal {
        mean: f64,
        sd: f64,
    },
    StudentT {
        df: f64,
        mean: f64,
        scale: f64,
    },
    Gamma {
        shape: f64,
        rate: f64,
    },
    Beta {
        a: f64,
        b: f64,
    },
    /// 1 / sqrt(x) is exponential.
    InverseRootExponential {
        rate: f64,
    },
}

impl Prior {
    pub fn named(name: &str, parameters: &[f64]) -> Option<Self> {
        Some(match (name, parameters) {
            ("flat", []) => Self::Flat,
            ("normal", &[mean, sd]) => Self::Normal { mean, sd },
            ("student_t", &[df, mean, scale]) => Self::StudentT { df, mean, scale },
            ("gamma", &[shape, rate]) => Self::Gamma { shape, rate },
            ("beta", &[a, b]) => Self::Beta { a, b },
            ("inverse_root_exponential", &[rate]) => Self::InverseRootExponential { rate },
            _ => return None,
        })
    }

    /// The log density, up to a constant.
    ///
    /// Derivatives are given for priors on the whole line, which are those that coefficients can have. Student t's
    /// curvature is that of its weighted least squares step, which is never negative.
    #[inline(always)]
    pub fn expand<S: Simd>(self, x: Lanes<S>) -> Expansion<S> {
        let zero = splat(x.simd, 0.0);
        let value = match self {
            Self::Flat => zero,
            Self::Normal { mean, sd } => {
                let precision = splat(x.simd, 1.0 / (sd * sd));
                let slope = (mean - x) * precision;
                return Expansion { value: slope * (x - mean) * 0.5, slope, curvature: precision };
            }
            Self::StudentT { df, mean, scale } => {
                let (square, spread) = ((x - mean) * (x - mean), df * scale * scale);
                let curvature = (df + 1.0) / (square + spread);
                let value = ln_1p(square / spread) * (-0.5 * (df + 1.0));
                return Expansion { value, slope: (mean - x) * curvature, curvature };
            }
            Self::Gamma { shape: 1.0, rate } => x * -rate,
            Self::Gamma { shape, rate } => ln(x) * (shape - 1.0) - x * rate,
            Self::Beta { a, b } => ln(x) * (a - 1.0) + ln(1.0 - x) * (b - 1.0),
            Self::InverseRootExponential { rate } => ln(x) * -1.5 - rate / x.sqrt(),
        };
        Expansion { value, slope: zero, curvature: zero }
    }
}

/// Independent priors on linear combinations of the coefficients.
pub struct CoefficientPrior {
    /// One row of weights for each prior.
    pub combinations: Vec<f64>,
    pub priors: Vec<Prior>,
}

impl CoefficientPrior {
    #[inline(always)]
    pub fn each(&self) -> impl Iterator<Item = (&Prior, &[f64])> {
        self.priors.iter().zip(self.combinations.chunks(self.priors.len().max(1)))
    }

    /// Adds to `gradient`, which may be empty.
    #[inline(always)]
    pub fn log_density<S: Simd>(&self, simd: S, coefficients: &[Lanes<S>], gradient: &mut [Lanes<S>]) -> Lanes<S> {
        let mut total = splat(simd, 0.0);
        for (prior, weights) in self.each() {
            let expansion = prior.expand(weighted_sum(simd, weights, coefficients));
            total += expansion.value;
            for (out, &weight) in gradient.iter_mut().zip(weights) {
                *out = expansion.slope.mul_add(weight, *out);
            }
        }
        total
    }

    /// The log density at one point. Adds to its gradient, and tells `visit` each prior's curvature.
    #[inline(always)]
    pub fn expand<S: Simd>(
        &self,
        simd: S,
        coefficients: &[f64],
        gradient: &mut [f64],
        mut visit: impl FnMut(f64),
    ) -> f64 {
        let mut total = 0.0;
        for (prior, weights) in self.each() {
            let expansion = prior.expand(splat(simd, dot(simd, weights, coefficients)));
            total += expansion.value[0];
            add_scaled(gradient, expansion.slope[0], weights);
            visit(expansion.curvature[0]);
        }
        total
    }
}
