//! Successes out of trials.

use std::marker::PhantomData;

use super::links::{Link, Logit};
use super::{Digest, Expansion, LARGEST_FACTORED_SHIFT, Likelihood, Row, Rows, Shift, Traits, ln_factorial};
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln, ln_1p, logistic};

fn ln_choose(successes: f64, trials: f64) -> f64 {
    ln_factorial(trials) - ln_factorial(successes) - ln_factorial(trials - successes)
}

#[inline(always)]
fn weigh<S: Simd>(row: Row<S>, ln_p: Expansion<S>, ln_q: Expansion<S>) -> Expansion<S> {
    Expansion::zero(row.trials.simd).plus(row.response, ln_p).plus(row.trials - row.response, ln_q)
}

/// p = F(eta).
pub struct Binomial<L>(PhantomData<L>);

impl<L: Link> Likelihood for Binomial<L> {
    fn constant(response: f64, trials: f64) -> f64 {
        ln_choose(response, trials)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, _: &[Lanes<S>]) -> Expansion<S> {
        let tails = L::tails(eta);
        weigh(row, tails.ln_p, tails.ln_q)
    }
}

/// The logit link, where a shift multiplies each row's odds and rows with equal trials share one logarithm.
pub struct Logistic;

/// A product of this many terms 1 + odds overflows only if their `eta` averages over 20.
const PRODUCT_LEN: usize = 32;

impl Likelihood for Logistic {
    fn constant(response: f64, trials: f64) -> f64 {
        ln_choose(response, trials)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>]) -> Expansion<S> {
        Binomial::<Logit>::expand(row, eta, prepared)
    }

    /// For single trials. The likelier outcome's probability is at least a half, so a tile's product cannot underflow.
    #[inline(always)]
    fn quick_slopes<S: Simd>(simd: S, rows: Rows, eta: &mut [Lanes<S>]) -> Option<Lanes<S>> {
        if !rows.trials.iter().fold(true, |all, &trials| all & (trials == 1.0)) {
            return None;
        }
        let (mut shortfall, mut product) = (splat(simd, 0.0), splat(simd, 1.0));
        for (eta, &response) in eta.iter_mut().zip(rows.response) {
            let sign = splat(simd, response).mul_sub(2.0, 1.0);
            let (signed, at) = (*eta * sign, logistic(*eta * sign));
            (*eta, shortfall, product) = (at.q * sign, shortfall + signed.min(0.0), product * at.p.max(at.q));
        }
        Some(shortfall + ln(product))
    }

    #[inline(always)]
    fn digest<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], odds: &mut [Lanes<S>]) -> Digest<S> {
        let (mut successes, mut linear, mut is_even) = (0.0, splat(simd, 0.0), true);
        for i in 0..eta.len() {
            odds[i] = exp(eta[i]);
            linear = eta[i].mul_add(rows.response[i], linear);
            successes += rows.response[i];
            is_even &= rows.trials[i] == rows.trials[0];
        }
        [splat(simd, successes), linear, splat(simd, f64::from(is_even))]
    }

    #[inline(always)]
    fn expand_digest<S: Simd>(
        rows: Rows,
        &[successes, linear, is_even]: &Digest<S>,
        odds: &[Lanes<S>],
        Shift { size: shift, factor }: Shift<S>,
        _: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let zero = splat(shift.simd, 0.0);
        let mut sum = Expansion { value: successes.mul_add(shift, linear), slope: successes, curvature: zero };
        // Where the trials differ, each row is a product of one.
        let product_len = if is_even[0] == 1.0 { PRODUCT_LEN } else { 1 };
        let mut first = 0;
        while first < odds.len() {
            let (mut product, mut mean, mut variance) = (splat(shift.simd, 1.0), zero, zero);
            for row_odds in &odds[first..odds.len().min(first + product_len)] {
                let total = row_odds.mul_add(factor, 1.0);
                let q = total.recip();
                product *= total;
                mean += 1.0 - q;
                variance = q.mul_add(1.0 - q, variance);
            }
            let ln_q = Expansion { value: -ln(product), slope: -mean, curvature: variance };
            sum = sum.plus(splat(shift.simd, rows.trials[first]), ln_q);
            first += product_len;
        }
        (sum.value.is_finite() & shift.abs().simd_lt(LARGEST_FACTORED_SHIFT)).all_true().then_some(sum)
    }
}

/// p = c + (1 - c) F(eta), where the auxiliary parameter c is the natural mortality.
pub struct WithMortality<L>(PhantomData<L>);

impl<L: Link> Likelihood for WithMortality<L> {
    const TRAITS: Traits = Traits { n_auxiliary: 1, n_prepared: 3, quadratic: false };

    fn constant(response: f64, trials: f64) -> f64 {
        ln_choose(response, trials)
    }

    #[inline(always)]
    fn prepare<S: Simd>(auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        let c = auxiliary[0].max(f64::MIN_POSITIVE).min(1.0 - f64::EPSILON);
        prepared.copy_from_slice(&[c, 1.0 - c, ln_1p(-c)]);
    }

    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        (row.trials - row.response) * prepared[2]
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>]) -> Expansion<S> {
        let tails = L::tails(eta);
        let poisoned = prepared[1] * tails.p;
        let dead = prepared[0] + poisoned;
        let share = poisoned / dead;
        let slope = share * tails.ln_p.slope;
        let curvature = share * tails.ln_p.curvature - slope * (tails.ln_p.slope - slope);
        weigh(row, Expansion { value: ln(dead), slope, curvature }, tails.ln_q)
    }

    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>], out: &mut [Lanes<S>]) {
        let tails = L::tails(eta);
        let dead = prepared[1].mul_add(tails.p, prepared[0]);
        out[0] = row.response * tails.q / dead - (row.trials - row.response) / prepared[1];
    }
}
