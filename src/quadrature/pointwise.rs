//! Log likelihoods of single rows and single groups, from predictors that the caller made.

use crate::family::{Family, Rows};
use crate::model::Model;
use crate::model::points::{Draws, Points};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::{Conditional, Rule, with_width};

/// Rows that the kernel takes at once, so that their long chains of arithmetic overlap.
const ROWS_AT_ONCE: usize = 8;

/// All that rows' log likelihoods depend on under some draws, apart from the main predictor.
#[derive(Clone, Copy)]
pub struct RowInputs<'a> {
    pub family: Family,
    pub rows: Rows<'a>,
    /// Each draw's auxiliary parameters.
    pub auxiliary: Points<'a>,
    /// Further predictors x rows x draws.
    pub further: &'a [f64],
}

/// `eta` is rows x draws, for a few rows from `first_row` on. `prepared` has an entry for each vector of draws.
#[simd]
fn of_rows<S: Simd>(simd: S, inputs: RowInputs, prepared: &[Vec<Lanes<S>>], first_row: usize, eta: &mut [f64]) {
    let kernel = inputs.family.kernel::<S>();
    let n_draws = inputs.auxiliary.count();
    let n_rows = eta.len() / n_draws;
    let rows = inputs.rows.slice(first_row..first_row + n_rows);
    let constants: Vec<f64> = (0..n_rows).map(|row| kernel.constant(rows.slice(row..row + 1))).collect();
    let by_predictor = inputs.further.chunks(inputs.rows.count() * n_draws);
    let further: Vec<&[f64]> = by_predictor.flat_map(|all| all.chunks(n_draws).skip(first_row).take(n_rows)).collect();

    let mut values = vec![splat(simd, 0.0); n_rows + further.len()];
    for (first, prepared) in (0..n_draws).step_by(LANES).zip(prepared) {
        for (value, row) in values.iter_mut().zip(eta.chunks(n_draws)) {
            *value = load(simd, &row[first..]);
        }
        for (value, row) in values[n_rows..].iter_mut().zip(&further) {
            *value = load(simd, &row[first..]);
        }
        kernel.pointwise(simd, rows, &mut values, prepared);
        for ((&value, &constant), row) in values.iter().zip(&constants).zip(eta.chunks_mut(n_draws)) {
            store(value + constant, &mut row[first..]);
        }
    }
}

/// Replaces the main predictor, rows x draws, by log likelihoods.
pub fn row_log_likelihoods<S: Simd>(simd: S, inputs: RowInputs, eta: &mut [f64]) -> Result<(), Interrupted> {
    let traits = inputs.family.traits();
    let n_draws = inputs.auxiliary.count();
    let prepare = |first_draw: usize| {
        let mut auxiliary = vec![splat(simd, 0.0); traits.n_auxiliary];
        let mut prepared = vec![splat(simd, 0.0); traits.n_prepared];
        inputs.auxiliary.load(first_draw, &mut auxiliary);
        inputs.family.kernel().prepare(simd, &auxiliary, &mut prepared);
        prepared
    };
    let prepared: Vec<_> = (0..n_draws).step_by(LANES).map(prepare).collect();
    let nanoseconds = 2 * eta.len();
    parallel::for_each(eta.chunks_mut(ROWS_AT_ONCE * n_draws).enumerate(), nanoseconds, |(task, eta)| {
        of_rows(simd, inputs, &prepared, task * ROWS_AT_ONCE, eta)
    })
}

#[simd]
fn of_group<S: Simd, const Q: usize>(
    simd: S,
    model: &Model,
    level: usize,
    draws: &Draws<S>,
    eta: &[f64],
    rule: Rule,
    out: &mut [f64],
) {
    let group = model.group(level);
    let n_draws = out.len();
    let constant = model.family.kernel::<S>().constant(group.rows);
    let mut conditional = Conditional::<S, Q>::new(simd, model.family);
    for (index, out) in out.chunks_mut(LANES).enumerate() {
        conditional.loaded.eta.clear();
        for row in &model.order[group.range()] {
            let of_row = &eta[row * n_draws..][..n_draws];
            conditional.loaded.eta.push(load(simd, &of_row[index * LANES..]));
        }
        store(conditional.integrate(&group, draws.get(index), rule) + constant, out);
    }
}

/// Writes levels x points: each group's log likelihood with its effects integrated out.
///
/// The model must have one predictor. `eta`, rows x points in the caller's order, is all of it but those effects.
pub fn group_log_likelihoods<S: Simd>(
    simd: S,
    model: &Model,
    points: Points,
    eta: &[f64],
    rule: Rule,
    out: &mut [f64],
) -> Result<(), Interrupted> {
    let draws = Draws::new(simd, model, points, 0..points.count());
    let nanoseconds = eta.len() * rule.n_passes();
    parallel::for_each(out.chunks_mut(points.count()).enumerate(), nanoseconds, |(level, out)| {
        with_width!(model.terms[0].width(), Q => of_group::<S, Q>(simd, model, level, &draws, eta, rule, out));
    })
}
