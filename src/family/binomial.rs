//! Successes out of trials.

use std::marker::PhantomData;

use super::likelihood::{CellSummary, Expansion, Given, Likelihood, Shape, Shift, Traits, ln_factorial};
use super::links::{Link, Logit};
use super::rows::{Columns, Row, Rows};
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln, logistic};

/// Successes times ln p, plus failures times ln q.
#[inline(always)]
pub fn weigh<S: Simd>(row: Row<S>, ln_p: Expansion<S>, ln_q: Expansion<S>) -> Expansion<S> {
    Expansion::zero(row.trials.simd).plus(row.response, ln_p).plus(row.trials - row.response, ln_q)
}

/// p = F(eta).
pub struct Binomial<L>(PhantomData<L>);

impl<L: Link> Likelihood for Binomial<L> {
    const TRAITS: Traits =
        Traits { shape: Shape::Concave, eta_at_log_odds: Some(L::eta_at_log_odds), ..Traits::DEFAULT };

    fn constant(row: Columns<f64>) -> f64 {
        ln_factorial(row.trials) - ln_factorial(row.response) - ln_factorial(row.trials - row.response)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, _: Given<S>) -> Expansion<S> {
        let tails = L::tails(eta);
        weigh(row, tails.ln_p, tails.ln_q)
    }
}

/// The logit link with its shortcuts: a shift multiplies each row's odds, and rows with equal trials share a logarithm.
pub struct Logistic;

/// This many rows share a logarithm. Their product of 1 + odds overflows only if their `eta` averages over 20.
const PRODUCT_LEN: usize = 32;

impl Likelihood for Logistic {
    const TRAITS: Traits = Binomial::<Logit>::TRAITS;

    fn constant(row: Columns<f64>) -> f64 {
        Binomial::<Logit>::constant(row)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>) -> Expansion<S> {
        Binomial::<Logit>::expand(row, eta, given)
    }

    /// Single trials share one logarithm. A row's likelihood is the likelier outcome's probability, times the odds if
    /// the other outcome happened. That probability is at least a half, so a tile's product cannot underflow.
    #[inline(always)]
    fn quick_slopes<S: Simd>(simd: S, rows: Rows, eta: &mut [Lanes<S>]) -> Option<Lanes<S>> {
        // Unlike `all`, a fold has no early exit, and so compiles to vector instructions.
        let are_single = rows.trials.iter().fold(true, |all, &trials| all & (trials == 1.0));
        if !are_single {
            return None;
        }
        let mut log_odds_of_unlikely = splat(simd, 0.0);
        let mut product = splat(simd, 1.0);
        for (eta, &response) in eta.iter_mut().zip(rows.response) {
            let sign = splat(simd, response).mul_sub(2.0, 1.0);
            let log_odds = *eta * sign;
            let observed = logistic(log_odds);
            log_odds_of_unlikely += log_odds.min(0.0);
            product *= observed.p.max(observed.q);
            *eta = observed.q * sign;
        }
        Some(log_odds_of_unlikely + ln(product))
    }

    /// Keeps the successes, the sum of successes times `eta`, and a 1 if all rows have the same trials.
    #[inline(always)]
    fn summarise<S: Simd>(simd: S, rows: Rows, eta: &[Lanes<S>], odds: &mut [Lanes<S>]) -> CellSummary<S> {
        let mut successes = 0.0;
        let mut linear = splat(simd, 0.0);
        let mut has_equal_trials = true;
        for row in 0..eta.len() {
            odds[row] = exp(eta[row]);
            linear = eta[row].mul_add(rows.response[row], linear);
            successes += rows.response[row];
            has_equal_trials &= rows.trials[row] == rows.trials[0];
        }
        [splat(simd, successes), linear, splat(simd, f64::from(has_equal_trials))]
    }

    #[inline(always)]
    fn expand_at_shift<S: Simd>(
        rows: Rows,
        &[successes, linear, has_equal_trials]: &CellSummary<S>,
        odds: &[Lanes<S>],
        shift: Shift<S>,
        _: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        let simd = shift.size.simd;
        let zero = splat(simd, 0.0);
        let mut sum = Expansion { value: successes.mul_add(shift.size, linear), slope: successes, curvature: zero };
        // Where the trials differ, each row needs its own logarithm.
        let product_len = if has_equal_trials[0] == 1.0 { PRODUCT_LEN } else { 1 };
        let mut first = 0;
        while first < odds.len() {
            let mut product = splat(simd, 1.0);
            let mut mean = zero;
            let mut variance = zero;
            for row_odds in &odds[first..odds.len().min(first + product_len)] {
                let inverse_q = row_odds.mul_add(shift.multiplier, 1.0);
                let q = inverse_q.recip();
                product *= inverse_q;
                mean += 1.0 - q;
                variance = q.mul_add(1.0 - q, variance);
            }
            let ln_q = Expansion { value: -ln(product), slope: -mean, curvature: variance };
            sum = sum.plus(splat(simd, rows.trials[first]), ln_q);
            first += product_len;
        }
        let is_safe = (sum.value.is_finite() & shift.can_multiply()).all_true();
        is_safe.then_some(sum)
    }
}
