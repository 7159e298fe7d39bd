//! Prior densities of single parameters.

use crate::family::Expansion;
use crate::numeric::lanes::*;
use crate::numeric::math::{ln, ln_1p, logistic};

/// The log prior density of some coordinates, in two parts that add up to it.
pub struct LogDensity<S: Simd> {
    /// The density of the parameters themselves.
    pub prior: Lanes<S>,
    pub jacobian: Lanes<S>,
}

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
    /// logistic(x) is Beta(a, b).
    LogitBeta {
        a: f64,
        b: f64,
    },
    Gamma {
        shape: f64,
        rate: f64,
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
            ("logit_beta", &[a, b]) => Self::LogitBeta { a, b },
            ("gamma", &[shape, rate]) => Self::Gamma { shape, rate },
            ("inverse_root_exponential", &[rate]) => Self::InverseRootExponential { rate },
            _ => return None,
        })
    }

    /// Whether the log density is a quadratic.
    pub fn is_quadratic(self) -> bool {
        matches!(self, Self::Flat | Self::Normal { .. })
    }

    /// The log density, up to a constant.
    ///
    /// Derivatives are given for priors on the whole line, which are those that coefficients can have. Student t's
    /// curvature is that of its weighted least squares step, which is never negative.
    #[inline(always)]
    pub fn expand<S: Simd>(self, x: Lanes<S>) -> Expansion<S> {
        let zero = splat(x.simd, 0.0);
        let no_derivatives = Expansion { value: zero, slope: zero, curvature: zero };
        match self {
            Self::Flat => no_derivatives,
            Self::Normal { mean, sd } => {
                let precision = splat(x.simd, 1.0 / (sd * sd));
                let slope = (mean - x) * precision;
                Expansion { value: slope * (x - mean) * 0.5, slope, curvature: precision }
            }
            Self::StudentT { df, mean, scale } => {
                let square = (x - mean) * (x - mean);
                let spread = df * scale * scale;
                let curvature = (df + 1.0) / (square + spread);
                let value = ln_1p(square / spread) * (-0.5 * (df + 1.0));
                Expansion { value, slope: (mean - x) * curvature, curvature }
            }
            Self::LogitBeta { a, b } => {
                let at = logistic(x);
                Expansion {
                    value: at.ln_p * a + at.ln_q * b,
                    slope: at.q * a - at.p * b,
                    curvature: at.p * at.q * (a + b),
                }
            }
            Self::Gamma { shape: 1.0, rate } => Expansion { value: x * -rate, ..no_derivatives },
            Self::Gamma { shape, rate } => Expansion { value: ln(x) * (shape - 1.0) - x * rate, ..no_derivatives },
            Self::InverseRootExponential { rate } => {
                Expansion { value: ln(x) * -1.5 - rate / x.sqrt(), ..no_derivatives }
            }
        }
    }
}
