//! The log likelihood and log prior at many points, for models with at most one factor, whose effects are integrated out.

use std::ops::Range;

use crate::family::Loaded;
use crate::model::Model;
use crate::model::points::{Draws, Points};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::{Conditional, Rule, with_width};

/// The data is cut into this many segments if its length allows, so that a few points can still keep several threads busy.
const USUAL_SEGMENTS: usize = 16;
const SHORTEST_SEGMENT: usize = 512;
/// Longer ones would leave threads waiting for the last.
const LONGEST_SEGMENT: usize = 16_384;

/// Adds one vector to the start of `totals`.
#[inline(always)]
fn accumulate<S: Simd>(value: Lanes<S>, totals: &mut [f64]) {
    store(load(value.simd, totals) + value, totals);
}

/// Each tile of rows is read once for all the draws of a task.
#[simd]
fn sum_tiles<S: Simd>(simd: S, model: &Model, tiles: Range<usize>, draws: &Draws<S>, totals: &mut [f64]) {
    let (kernel, mut loaded) = (model.family.kernel::<S>(), Loaded::default());
    let n_prepared = kernel.traits().n_prepared;
    for tile in &model.tiles[tiles] {
        for index in 0..draws.count {
            let draw = draws.get(index);
            model.fixed_predictor(simd, (tile.rows.start, tile.rows.len()), draw.coefficients, &mut loaded.eta);
            let sum = kernel.total(
                simd,
                model.rows(tile.rows.clone()),
                &mut loaded,
                &draw.prepared[tile.stratum * n_prepared..],
            );
            accumulate(sum, &mut totals[index * LANES..]);
        }
    }
}

#[simd]
fn sum_groups<S: Simd, const Q: usize>(
    simd: S,
    model: &Model,
    levels: Range<usize>,
    draws: &Draws<S>,
    rule: Rule,
    totals: &mut [f64],
) {
    let mut conditional = Conditional::<S, Q>::new(simd, model.family.kernel());
    for level in levels {
        let group = model.group(level);
        conditional.forget();
        for index in 0..draws.count {
            let (draw, rows) = (draws.get(index), (group.first_row, group.rows.response.len()));
            model.fixed_predictor(simd, rows, draw.coefficients, &mut conditional.loaded.eta);
            accumulate(conditional.integrate(&group, draw, rule), &mut totals[index * LANES..]);
        }
    }
}

/// Ranges of tiles, or of levels, with about equally many rows.
fn segments(model: &Model) -> Vec<Range<usize>> {
    let count = (model.n_rows() / SHORTEST_SEGMENT).clamp(1, USUAL_SEGMENTS).max(model.n_rows() / LONGEST_SEGMENT);
    let boundary = |segment: usize| match model.factors.first() {
        None => model.tiles.len() * segment / count,
        Some(factor) if segment == count => factor.n_levels,
        Some(_) if segment == 0 => 0,
        Some(factor) => factor.levels[model.n_rows() * segment / count] as usize,
    };
    (0..count).map(|segment| boundary(segment)..boundary(segment + 1)).collect()
}

/// Writes the log likelihood at each point. A model without a factor ignores `rule`.
pub fn log_likelihood(model: &Model, points: Points, rule: Rule, out: &mut [f64]) -> Result<(), Interrupted> {
    let segments = segments(model);
    let passes = if model.factors.is_empty() { 1 } else { 4 + rule.log_weights.len() };
    let cost_of_point = (model.n_rows() * passes).max(1);
    let task_len = LANES * (4096 * segments.len() / cost_of_point).clamp(16, 256);
    // The first segment's sums go straight to `out`, which is all that a large grid on small data needs.
    let mut others = vec![0.0; (segments.len() - 1) * out.len()];
    let (n_points, cost) = (out.len(), cost_of_point * out.len() / 2);
    let by_segment = std::iter::once(&mut *out).chain(others.chunks_mut(n_points.max(1))).zip(&segments);
    let tasks: Vec<_> = by_segment
        .flat_map(|(totals, segment)| totals.chunks_mut(task_len).enumerate().map(move |task| (task, segment)))
        .collect();
    parallel::for_each(tasks.into_iter(), cost, |((task, totals), segment)| {
        let (range, segment) = (task * task_len..task * task_len + totals.len(), segment.clone());
        totals.fill(model.constant / segments.len() as f64);
        dispatch!(level(), simd => {
            let draws = Draws::new(simd, model, points, range);
            match model.factors.first() {
                None => sum_tiles(simd, model, segment, &draws, totals),
                Some(factor) => {
                    with_width!(factor.width(), Q => sum_groups::<_, Q>(simd, model, segment, &draws, rule, totals));
                }
            }
        });
    })?;
    for totals in others.chunks(n_points.max(1)) {
        add_scaled(out, 1.0, totals);
    }
    Ok(())
}

/// The prior at each point, and what the point means.
pub struct PriorTable {
    /// The density of the coefficients, sds, correlations and auxiliary parameters.
    pub log_prior: Vec<f64>,
    /// What to add to it for the density of the point's coordinates.
    pub log_jacobian: Vec<f64>,
    /// Values x points: the result of [`crate::model::scales::Scales::evaluate`].
    pub scale_values: Vec<f64>,
}

#[simd]
pub fn prior_table<S: Simd>(simd: S, model: &Model, points: Points) -> PriorTable {
    let (priors, count, zero) = (&model.priors, points.count(), splat(simd, 0.0));
    let (mut point, mut values) = (vec![zero; model.n_parameters()], vec![zero; priors.scales.n_values()]);
    let column = |len| vec![0.0; len * count];
    let mut table = PriorTable { log_prior: column(1), log_jacobian: column(1), scale_values: column(values.len()) };
    for first in (0..count).step_by(LANES) {
        points.load(first, &mut point);
        let (coefficients, coordinates) = point.split_at(model.n_coefficients);
        let scales = priors.scales.evaluate(simd, coordinates, &mut values);
        let log_prior =
            scales.prior + priors.coefficients.log_density(simd, coefficients, &mut []) + priors.log_normaliser;
        store(log_prior, &mut table.log_prior[first..]);
        store(scales.jacobian, &mut table.log_jacobian[first..]);
        for (&value, out) in values.iter().zip(table.scale_values.chunks_mut(count)) {
            store(value, &mut out[first..]);
        }
    }
    table
}
