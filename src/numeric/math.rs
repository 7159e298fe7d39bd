//! Elementary and special functions on vector lanes, accurate to a few units in the last place.
//!
//! The polynomials are Chebyshev fits on the stated ranges, computed at 50 digits with `mpmath.chebyfit`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

use crate::numeric::lanes::*;

pub const HALF_LN_2PI: f64 = 0.918_938_533_204_672_8;
/// ln 2 in two parts. The first has trailing zero bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this to a number leaves the nearest integer in the low bits of the mantissa.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
const EXP: [f64; 10] = [
    0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062, 0.0013888888917213717,
    0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
    2.510038549551032e-08,
];
/// (2 atanh(s) / s - 2) / s^2 as a function of s^2, for |s| <= 3 - 2 sqrt(2).
const ATANH: [f64; 7] = [
    0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496, 0.1818289243253687,
    0.15331611722055008, 0.14617807153417325,
];
/// (a + 5) Phi(-a) exp(a^2 / 2) as a function of (a - 5) / (a + 5), for a >= 0.
const NORMAL_TAIL: [f64; 22] = [
    0.7691930497500625, -0.665382502890057, 0.4953056159700742, -0.3135331566712685, 0.16502036616646917,
    -0.06911863870764244, 0.02079506686107183, -0.0029933767497392827, -0.0007978698884942293, 0.0005448988931801902,
    -5.9373446030001774e-05, -4.976197383820404e-05, 1.6674640405053948e-05, 3.978326243548211e-06,
    -2.757305876450245e-06, -3.3160315902947177e-07, 4.196236622315215e-07, 3.6240290289174393e-08,
    -5.711796434984854e-08, -5.2025032250268085e-09, 4.947336669721597e-09, 5.392100173719371e-10,
];

/// Evaluates a polynomial whose coefficients run from the constant upwards.
///
/// Even and odd powers form two chains of Horner's rule, which halves the latency.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Lanes<S>, coefficients: &[f64; N]) -> Lanes<S> {
    let square = x * x;
    let mut chains = [splat(x.simd, 0.0); 2];
    chains[(N - 1) % 2] = splat(x.simd, coefficients[N - 1]);
    chains[N % 2] = splat(x.simd, coefficients[N - 2]);
    for power in (0..N - 2).rev() {
        chains[power % 2] = chains[power % 2].mul_add(square, coefficients[power]);
    }
    chains[1].mul_add(x, chains[0])
}

/// Splits exp(x) into `power * (1 + excess)`, where `power` is a power of two.
#[inline(always)]
fn split_exp<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    // At these two ends the exponent's bits spell 0 and infinity.
    let x = splat(x.simd, 710.0).min(splat(x.simd, -709.0).max(x));
    // The low bits of `shifted` hold round(x / ln 2) plus 1023, which is the bias of a float's exponent.
    let shifted = x.mul_add(LOG2_E, ROUNDER + 1023.0);
    let exponent = shifted - (ROUNDER + 1023.0);
    let r = exponent.mul_add(-LN_2_LOW, exponent.mul_add(-LN_2_HIGH, x));
    let power = Lanes::from_bits(shifted.to_bits() << 52);
    let excess = polynomial(r, &EXP).mul_add(r * r, r);
    (power, excess)
}

/// exp(x). It flushes to 0 below -708.7, and overflows to infinity above 709.4.
#[inline(always)]
pub fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let (power, excess) = split_exp(x);
    (excess + 1.0) * power
}

/// exp(x) - 1, for x below 709.
#[inline(always)]
pub fn exp_m1<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let (power, excess) = split_exp(x);
    excess.mul_add(power, power - 1.0)
}

/// ln((1 + s) / (1 - s)) + `addend`.
#[inline(always)]
fn twice_atanh_plus<S: Simd>(s: Lanes<S>, addend: Lanes<S>) -> Lanes<S> {
    let square = s * s;
    s.mul_add(polynomial(square, &ATANH).mul_add(square, 2.0), addend)
}

/// Splits x into `2^exponent * mantissa`, with the mantissa between sqrt(1/2) and sqrt(2).
#[inline(always)]
fn split_ln<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let low = FRAC_1_SQRT_2.to_bits();
    // This offset carries into the exponent's bits exactly when x's own mantissa is at least sqrt(2).
    let bits = x.to_bits() + (1f64.to_bits() - low);
    let exponent = Lanes::from_bits((bits >> 52) | ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let mantissa = Lanes::from_bits((bits & ((1 << 52) - 1)) + low);
    (exponent, mantissa)
}

/// ln(x), for positive x. Infinity and NaN pass through; anything below 2^-1022 gives about -709.
#[inline(always)]
pub fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let (exponent, mantissa) = split_ln(x);
    let value = twice_atanh_plus((mantissa - 1.0) / (mantissa + 1.0), exponent * LN_2);
    x.simd_lt(f64::INFINITY).select(value, x)
}

/// ln(1 + x), for x above -1.
#[inline(always)]
pub fn ln_1p<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let (exponent, mantissa) = split_ln(x + 1.0);
    // Near 0, x itself has digits that adding 1 has rounded away.
    let excess = exponent.simd_eq(0.0).select(x, mantissa - 1.0);
    let value = twice_atanh_plus(excess / (excess + 2.0), exponent * LN_2);
    x.simd_lt(f64::INFINITY).select(value, x)
}

/// ln(1 + x) for x in [0, 1], where one comparison does the range reduction.
#[inline(always)]
pub fn ln_1p_of_unit<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Where `halved` is 1, the logarithm is taken of (1 + x) / 2, and ln 2 is added.
    let halved = x.simd_gt(SQRT_2 - 1.0).select(splat(x.simd, 1.0), splat(x.simd, 0.0));
    twice_atanh_plus((x - halved) / (x + (halved + 2.0)), halved * LN_2)
}

/// The logistic function at x and at -x, called p and q, with their logarithms.
///
/// [`logistic`] is always inlined, so the fields that a caller ignores are never computed.
pub struct Logistic<S: Simd> {
    pub p: Lanes<S>,
    pub q: Lanes<S>,
    pub ln_p: Lanes<S>,
    pub ln_q: Lanes<S>,
}

#[inline(always)]
pub fn logistic<S: Simd>(x: Lanes<S>) -> Logistic<S> {
    let odds = exp(-x.abs());
    let excess = ln_1p_of_unit(odds);
    let larger = (odds + 1.0).recip();
    let smaller = odds * larger;
    let positive = x.simd_gt(0.0);
    Logistic {
        p: positive.select(larger, smaller),
        q: positive.select(smaller, larger),
        ln_p: x.min(0.0) - excess,
        ln_q: -x.max(0.0) - excess,
    }
}

/// Phi(-a) exp(a^2 / 2) for a >= 0: the normal tail without the multiplier that underflows.
#[inline(always)]
pub fn scaled_normal_tail<S: Simd>(a: Lanes<S>) -> Lanes<S> {
    let inverse = (a + 5.0).recip();
    polynomial((a - 5.0) * inverse, &NORMAL_TAIL) * inverse
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The six functions under test, in the order of their references below.
    #[simd]
    fn ours<S: Simd>(simd: S, x: f64) -> [f64; 6] {
        let x = splat(simd, x);
        let tail = scaled_normal_tail(x.abs().min(20.0));
        [exp(x)[0], exp_m1(x)[0], ln(x.abs())[0], ln_1p(x.abs())[0], logistic(x).ln_p[0], tail[0]]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn every_instruction_set_agrees_with_libm(size in -40f64..6.55, negative: bool) {
            let x = if negative { -size.exp() } else { size.exp() };
            let a = x.abs().min(20.0);
            let tail = 0.5 * libm::erfc(a * FRAC_1_SQRT_2) * (0.5 * a * a).exp();
            let expected = [x.exp(), x.exp_m1(), x.abs().ln(), x.abs().ln_1p(), -(-x).exp().ln_1p(), tail];
            // The reference for the normal tail itself loses a^2 units in the last place.
            let ulps = [4.0, 4.0, 4.0, 4.0, 6.0, 8.0 + 2.0 * a * a];
            for (name, set) in available_instruction_sets() {
                let found = dispatch!(set, simd => ours(simd, x));
                for i in 0..6 {
                    let error = (found[i] - expected[i]).abs();
                    prop_assert!(error <= ulps[i] * f64::EPSILON * expected[i].abs(), "{name}: function {i} at {x}");
                }
            }
        }
    }

    #[test]
    fn exp_saturates_at_both_ends() {
        for (_, set) in available_instruction_sets() {
            let at = |x: f64| dispatch!(set, simd => ours(simd, x))[0];
            assert_eq!([at(f64::NEG_INFINITY), at(-800.0), at(0.0), at(800.0)], [0.0, 0.0, 1.0, f64::INFINITY]);
        }
    }
}
