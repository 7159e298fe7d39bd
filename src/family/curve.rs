//! A dose-response curve: a binomial whose probability rises from a natural mortality towards a ceiling.
//!
//! ```text
//! p = c + (1 - c) known d F(eta)        q = 1 - p = (1 - c) (1 - known d F(eta))
//! ```
//!
//! `known` is 1 for a dosed row and 0 for a control. The further predictors are the logits of the natural mortality c
//! and of the ceiling d. Either may be infinite, which gives exactly c = 0 or d = 1.

use std::marker::PhantomData;

use super::binomial::{Binomial, weigh};
use super::likelihood::{Expansion, Given, Likelihood, Shape, Traits, pair_index};
use super::links::Link;
use super::rows::{Columns, Row};
use crate::numeric::lanes::*;
use crate::numeric::math::{Logistic, ln, logistic};

const N_PREDICTORS: usize = 3;

pub struct Curve<L>(PhantomData<L>);

/// c, as [`Curve::link`] wrote it.
#[inline(always)]
fn mortality<S: Simd>(given: Given<S>) -> Logistic<S> {
    Logistic { p: given.linked[0], q: given.linked[1], ln_p: given.linked[2], ln_q: given.linked[3] }
}

/// d, as [`Curve::link`] wrote it.
#[inline(always)]
fn ceiling<S: Simd>(given: Given<S>) -> Logistic<S> {
    Logistic { p: given.linked[4], q: given.linked[5], ln_p: given.linked[6], ln_q: given.linked[7] }
}

/// The sum of a floor, which does not depend on `eta`, and a varying part, which is a multiple of a tail of the link.
struct Floored<S: Simd> {
    total: Lanes<S>,
    ln_total: Expansion<S>,
    floor_share: Lanes<S>,
    varying_share: Lanes<S>,
}

impl<S: Simd> Floored<S> {
    /// Without a floor, only `ln_varying` is used, so the result stays exact where the varying part underflows.
    #[inline(always)]
    fn new(floor: Lanes<S>, varying: Lanes<S>, ln_varying: Expansion<S>) -> Self {
        let has_floor = floor.simd_gt(0.0);
        let total = floor + varying;
        let floor_share = has_floor.select(floor / total, splat(floor.simd, 0.0));
        let varying_share = has_floor.select(varying / total, splat(floor.simd, 1.0));
        let value = has_floor.select(ln(total), ln_varying.value);
        let slope = varying_share * ln_varying.slope;
        let curvature = varying_share * ln_varying.curvature - slope * (ln_varying.slope - slope);
        Self { total, ln_total: Expansion { value, slope, curvature }, floor_share, varying_share }
    }
}

/// The two outcomes of a dosed subject.
struct Dosed<S: Simd> {
    /// p = c + (1 - c) d F.
    affected: Floored<S>,
    /// q / (1 - c) = (1 - d) + d (1 - F).
    spared: Floored<S>,
    /// d F.
    reached: Lanes<S>,
}

/// The derivatives of ln p and of ln q in one predictor.
#[derive(Clone, Copy)]
struct Slopes<S: Simd> {
    ln_p: Lanes<S>,
    ln_q: Lanes<S>,
}

impl<L: Link> Curve<L> {
    #[inline(always)]
    fn dosed<S: Simd>(eta: Lanes<S>, given: Given<S>) -> Dosed<S> {
        let c = mortality(given);
        let d = ceiling(given);
        let tails = L::tails(eta);
        let reached = d.p * tails.p;
        let ln_poisoned = Expansion { value: tails.ln_p.value + (c.ln_q + d.ln_p), ..tails.ln_p };
        let ln_resisted = Expansion { value: tails.ln_q.value + d.ln_p, ..tails.ln_q };
        Dosed {
            affected: Floored::new(c.p, c.q * reached, ln_poisoned),
            spared: Floored::new(d.q, d.p * tails.q, ln_resisted),
            reached,
        }
    }

    /// The slopes in each predictor, for dosed rows and controls alike.
    #[inline(always)]
    fn slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>) -> [Slopes<S>; N_PREDICTORS] {
        let c = mortality(given);
        let d = ceiling(given);
        let Dosed { affected, spared, reached } = Self::dosed(eta, given);
        let is_dosed = row.known.simd_gt(0.0);
        let zero = splat(eta.simd, 0.0);
        let in_eta = Slopes {
            ln_p: is_dosed.select(affected.ln_total.slope, zero),
            ln_q: is_dosed.select(spared.ln_total.slope, zero),
        };
        let in_mortality = Slopes { ln_p: is_dosed.select(affected.floor_share * spared.total * c.q, c.q), ln_q: -c.p };
        let in_ceiling = Slopes {
            ln_p: is_dosed.select(affected.varying_share * d.q, zero),
            ln_q: is_dosed.select(-spared.floor_share * reached, zero),
        };
        [in_eta, in_mortality, in_ceiling]
    }
}

impl<L: Link> Likelihood for Curve<L> {
    const TRAITS: Traits = Traits {
        shape: Shape::Neither,
        n_predictors: N_PREDICTORS,
        n_linked: 8,
        reads_known: true,
        ..Binomial::<L>::TRAITS
    };

    fn constant(row: Columns<f64>) -> f64 {
        Binomial::<L>::constant(row)
    }

    #[inline(always)]
    fn link<S: Simd>(further: &[Lanes<S>], linked: &mut [Lanes<S>]) {
        let c = logistic(further[0]);
        let d = logistic(further[1]);
        linked.copy_from_slice(&[c.p, c.q, c.ln_p, c.ln_q, d.p, d.q, d.ln_p, d.ln_q]);
    }

    /// Every survivor escaped natural death, and every death in a control was natural.
    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, given: Given<S>) -> Lanes<S> {
        let c = mortality(given);
        // Where c = 0, a control without deaths must not multiply zero by an infinite logarithm.
        let has_natural_deaths = row.known.simd_eq(0.0) & row.response.simd_gt(0.0);
        let of_deaths = has_natural_deaths.select(row.response * c.ln_p, splat(c.p.simd, 0.0));
        (row.trials - row.response).mul_add(c.ln_q, of_deaths)
    }

    #[inline(always)]
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>) -> Expansion<S> {
        let dosed = Self::dosed(eta, given);
        let sum = weigh(row, dosed.affected.ln_total, dosed.spared.ln_total);
        let is_dosed = row.known.simd_gt(0.0);
        let zero = splat(eta.simd, 0.0);
        Expansion {
            value: is_dosed.select(sum.value, zero),
            slope: is_dosed.select(sum.slope, zero),
            curvature: is_dosed.select(sum.curvature, zero),
        }
    }

    #[inline(always)]
    fn further_slopes<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>, out: &mut [Lanes<S>]) {
        let slopes = Self::slopes(row, eta, given);
        for (out, slopes) in out.iter_mut().zip(&slopes[1..]) {
            *out = row.response * slopes.ln_p + (row.trials - row.response) * slopes.ln_q;
        }
    }

    /// Fisher's information, which is trials * p' p' / (p q) for the gradient p' of p.
    #[inline(always)]
    fn information<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>, out: &mut [Lanes<S>]) {
        // p rises with every predictor, so p' / sqrt(p q) is the positive root of -(ln p)' (ln q)'.
        let mut roots = [eta; N_PREDICTORS];
        for (root, slopes) in roots.iter_mut().zip(Self::slopes(row, eta, given)) {
            *root = (-slopes.ln_p * slopes.ln_q * row.trials).sqrt();
        }
        for a in 0..N_PREDICTORS {
            for b in 0..=a {
                out[pair_index(a, b)] = roots[a] * roots[b];
            }
        }
        // Where the curve lies far below c or close to d, Fisher's information in `eta` vanishes much faster than the
        // true curvature, and Newton's steps would overshoot many times over. With this floor, one halving is enough.
        let curvature = Self::expand(row, eta, given).curvature.max(0.0);
        let floored = out[0].max(curvature * 0.5);
        // With c = 0 and d = 1 the row is a plain binomial, which is concave, so its true curvature can serve.
        let is_plain = mortality(given).p.simd_eq(0.0) & ceiling(given).q.simd_eq(0.0);
        out[0] = is_plain.select(curvature, floored);
    }
}
