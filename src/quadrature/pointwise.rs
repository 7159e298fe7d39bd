//! Log likelihoods of single rows and single groups, from linear predictors that the caller made.

use crate::family::{Family, Rows};
use crate::model::points::{Draws, Points, prepare};
use crate::model::{Model, tiles};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::{Conditional, Rule, with_width};

/// Rows that the kernel takes at once, so that their long chains of arithmetic overlap.
const ROWS_AT_ONCE: usize = 8;

/// `eta` is rows x draws, for a few rows of one stratum.
#[simd]
fn of_rows<S: Simd>(simd: S, family: Family, rows: Rows, stratum: usize, prepared: &[Vec<Lanes<S>>], eta: &mut [f64]) {
    let (kernel, n_draws) = (family.kernel::<S>(), eta.len() / rows.response.len());
    let constants: Vec<f64> = rows.response.iter().zip(rows.trials).map(|(&y, &n)| kernel.constant(y, n)).collect();
    let mut values = vec![splat(simd, 0.0); constants.len()];
    for (first, prepared) in (0..n_draws).step_by(LANES).zip(prepared) {
        for (value, row) in values.iter_mut().zip(eta.chunks(n_draws)) {
            *value = load(simd, &row[first..]);
        }
        kernel.pointwise(simd, rows, &mut values, &prepared[stratum * kernel.traits().n_prepared..]);
        for ((&value, &constant), row) in values.iter().zip(&constants).zip(eta.chunks_mut(n_draws)) {
            store(value + constant, &mut row[first..]);
        }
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
    let (cost, mut rest) = (2 * eta.len(), eta);
    let tasks = tiles(strata, ROWS_AT_ONCE)
        .into_iter()
        .filter_map(|tile| Some((rest.split_off_mut(..tile.rows.len() * auxiliary.count())?, tile)));
    parallel::for_each(tasks, cost, |(eta, tile)| {
        of_rows(simd, family, rows.slice(tile.rows), tile.stratum, &prepared, eta)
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
