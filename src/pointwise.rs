//! Log likelihoods of single rows and single groups, from linear predictors that the caller made.

use crate::conditional::{Conditional, Rule, with_width};
use crate::family::{Family, Rows};
use crate::lanes::*;
use crate::model::Model;
use crate::parallel::{self, Interrupted};
use crate::points::{Draws, Points, prepare};

#[simd]
fn of_row<S: Simd>(simd: S, family: Family, row: Rows, stratum: usize, prepared: &[Vec<Lanes<S>>], eta: &mut [f64]) {
    let kernel = family.kernel::<S>();
    let (constant, first) = (kernel.constant(row.response[0], row.trials[0]), stratum * kernel.traits().n_prepared);
    for (chunk, prepared) in eta.chunks_mut(LANES).zip(prepared) {
        let mut value = [load(simd, chunk)];
        kernel.pointwise(simd, row, &mut value, &prepared[first..]);
        store(value[0] + constant, chunk);
    }
}

/// Replaces linear predictors, rows x draws, by log likelihoods. `auxiliary` holds each draw's parameters.
pub fn row_log_likelihoods<S: Simd>(
    simd: S,
    family: Family,
    (rows, strata): (Rows, &[u32]),
    (auxiliary, n_auxiliary): (Points, usize),
    eta: &mut [f64],
) -> Result<(), Interrupted> {
    let (kernel, zero) = (family.kernel::<S>(), splat(simd, 0.0));
    let prepared: Vec<_> = (0..auxiliary.count())
        .step_by(LANES)
        .map(|first| {
            let mut values = vec![zero; n_auxiliary];
            let mut prepared = vec![zero; kernel.traits().n_prepared_for(n_auxiliary)];
            auxiliary.load(first, &mut values);
            prepare(simd, kernel, &values, &mut prepared);
            prepared
        })
        .collect();
    let cost = 2 * eta.len();
    parallel::for_each(eta.chunks_mut(auxiliary.count()).enumerate(), cost, |(row, eta)| {
        of_row(simd, family, rows.slice(row..row + 1), strata[row] as usize, &prepared, eta);
    })
}

#[simd]
fn of_group<S: Simd, const Q: usize>(
    simd: S,
    (model, level): (&Model, usize),
    draws: &Draws<S>,
    eta: &[f64],
    rule: Rule,
    out: &mut [f64],
) {
    let (group, kernel, n_draws) = (model.group(level), model.family.kernel::<S>(), out.len());
    let observations = group.rows.response.iter().zip(group.rows.trials);
    let constant: f64 = observations.map(|(&response, &trials)| kernel.constant(response, trials)).sum();
    let mut conditional = Conditional::<S, Q>::new(simd, kernel);
    for (index, out) in out.chunks_mut(LANES).enumerate() {
        conditional.loaded.eta.clear();
        for row in &model.order[group.first_row..][..group.rows.response.len()] {
            conditional.loaded.eta.push(load(simd, &eta[row * n_draws + index * LANES..(row + 1) * n_draws]));
        }
        store(conditional.integrate(&group, draws.get(index), rule) + constant, out);
    }
}

/// Writes levels x points: each group's log likelihood with its effects integrated out.
///
/// `eta`, rows x points, is the whole linear predictor apart from those effects.
pub fn group_log_likelihoods<S: Simd>(
    simd: S,
    model: &Model,
    points: Points,
    eta: &[f64],
    rule: Rule,
    out: &mut [f64],
) -> Result<(), Interrupted> {
    let (draws, width) = (Draws::new(simd, model, points, 0..points.count()), model.factors[0].width());
    let cost = eta.len() * (4 + rule.log_weights.len());
    parallel::for_each(out.chunks_mut(points.count()).enumerate(), cost, |(level, out)| {
        with_width!(width, Q => of_group::<S, Q>(simd, (model, level), &draws, eta, rule, out));
    })
}
