//! Shortening the long left tail that an sd near zero has on the log scale.

use crate::numeric::lanes::*;
use crate::numeric::math::{ln, logistic};

/// The knee lies two thirds of a posterior sd above zero. A higher knee would leave more of the tail, and a lower one
/// would make the approach to zero more like a wall.
const KNEES_PER_SD: f64 = 1.5;
/// Far below its knee a softplus is an exponential, and would bend nothing. So the knee is at most twice the mode.
const LEAST_VALUE: f64 = 0.5;

/// Makes an sd proportional to a softplus of the sampler's position, where it would otherwise be an exponential of it.
///
/// The softplus is linear above its knee, so the left tail becomes about as short as the bulk. At the mode, the bend
/// has the value 0 and the slope 1.
#[derive(Clone, Copy)]
pub struct Bend {
    /// The sd is this power of the parameter.
    power: f64,
    /// The softplus's argument at the mode.
    argument: f64,
    /// The softplus's value at the mode.
    value: f64,
    /// One over the slope of the softplus's logarithm at the mode.
    gain: f64,
}

pub struct Bent<S: Simd> {
    /// The parameter's logarithm, less its value at the mode.
    pub deviation: Lanes<S>,
    pub log_jacobian: Lanes<S>,
}

impl Bend {
    /// `spread` is the posterior sd of the parameter's logarithm.
    pub fn new(power: f64, spread: f64) -> Self {
        let value = (KNEES_PER_SD / (spread * power.abs())).max(LEAST_VALUE);
        let slope = -(-value).exp_m1();
        Self { power, argument: value + slope.ln(), value, gain: value / slope }
    }

    /// Turns a deviation on the softplus's scale into one of the parameter's logarithm.
    #[inline(always)]
    pub fn apply<S: Simd>(self, deviation: Lanes<S>) -> Bent<S> {
        // The softplus is -ln q, and its slope is p.
        let at = logistic(deviation.mul_add(self.gain * self.power, self.argument));
        let log_sd_ratio = ln(at.ln_q * (-1.0 / self.value));
        Bent {
            deviation: log_sd_ratio * self.power.recip(),
            log_jacobian: at.ln_p - log_sd_ratio + (self.gain / self.value).ln(),
        }
    }
}
