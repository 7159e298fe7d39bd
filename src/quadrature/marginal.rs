//! The log likelihood at many points, for models with at most one term, whose effects are integrated out.

use std::ops::Range;

use crate::family::Loaded;
use crate::model::Model;
use crate::model::points::{Draws, Points};
use crate::model::term::Term;
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::{Conditional, Rule, with_width};
use crate::quadrature::steps::Steps;

/// The data is cut into this many segments if its length allows, so that a few points can still occupy several threads.
const USUAL_SEGMENTS: usize = 16;
/// Every segment transforms the points again, which fewer rows than this would not repay.
const SHORTEST_SEGMENT: usize = 512;
/// Longer segments would leave threads waiting for the last.
const LONGEST_SEGMENT: usize = 16_384;

/// A task is one segment under a run of points. It aims at this many evaluations of a row, each under a vector of
/// points: enough to repay handing it out, and few enough that threads finish together.
const EVALUATIONS_A_TASK: usize = 4096;
/// Each row that is read from memory should serve many points. In a group, each vector of points also gives the next
/// its first guess.
const FEWEST_VECTORS_A_TASK: usize = 16;
/// A task's points are read again for every tile or group, so they should stay in the cache.
const MOST_VECTORS_A_TASK: usize = 256;

/// Adds one vector to the start of `totals`.
#[inline(always)]
fn accumulate<S: Simd>(value: Lanes<S>, totals: &mut [f64]) {
    store(load(value.simd, totals) + value, totals);
}

/// Each tile of rows is read once for all the draws of a task.
#[simd]
fn sum_tiles<S: Simd>(simd: S, model: &Model, tiles: Range<usize>, draws: &Draws<S>, totals: &mut [f64]) {
    let kernel = model.family.kernel::<S>();
    let mut loaded = Loaded::default();
    for tile in &model.tiles[tiles] {
        let rows = model.rows(tile.clone());
        for index in 0..draws.count {
            let draw = draws.get(index);
            model.fixed_predictors(simd, tile.clone(), draw.coefficients, &mut loaded.eta);
            accumulate(kernel.total(simd, rows, &mut loaded, draw.prepared), &mut totals[index * LANES..]);
        }
    }
}

/// How to integrate a level's effects out.
#[derive(Clone, Copy)]
struct Methods<'a> {
    term: &'a Term,
    rule: Rule<'a>,
    steps: Option<&'a Steps>,
}

#[simd]
fn sum_groups<S: Simd, const Q: usize>(
    simd: S,
    model: &Model,
    levels: Range<usize>,
    draws: &Draws<S>,
    methods: Methods,
    totals: &mut [f64],
) {
    let kernel = model.family.kernel::<S>();
    let mut conditional = Conditional::<S, Q>::new(simd, model.family);
    for level in levels {
        let group = model.group(level);
        let step = methods.steps.and_then(|steps| steps.in_group(&group));
        conditional.forget();
        for index in 0..draws.count {
            let draw = draws.get(index);
            model.fixed_predictors(simd, group.range(), draw.coefficients, &mut conditional.loaded.eta);
            let by_parts = match &step {
                Some(step) if Q == 1 => step.integrate(simd, kernel, &group, &mut conditional.loaded, draw),
                _ => None,
            };
            let mut value = match &by_parts {
                Some(by_parts) if by_parts.is_accurate.all_true() => by_parts.log_likelihood,
                _ => conditional.integrate(&group, draw, methods.rule),
            };
            if let Some(by_parts) = by_parts {
                value = by_parts.is_accurate.select(by_parts.log_likelihood, value);
            }
            accumulate(value, &mut totals[index * LANES..]);
        }
    }
}

/// Ranges of tiles, or of a term's levels, with about equally many rows.
fn segments(model: &Model, term: Option<&Term>) -> Vec<Range<usize>> {
    let count = (model.n_rows() / SHORTEST_SEGMENT).clamp(1, USUAL_SEGMENTS).max(model.n_rows() / LONGEST_SEGMENT);
    let boundary = |segment: usize| match term {
        None => model.tiles.len() * segment / count,
        Some(term) if segment == count => term.n_levels,
        Some(_) if segment == 0 => 0,
        Some(term) => term.levels[model.n_rows() * segment / count] as usize,
    };
    (0..count).map(|segment| boundary(segment)..boundary(segment + 1)).collect()
}

/// One segment's log likelihood under a run of the points.
struct Task<'a> {
    segment: Range<usize>,
    first_point: usize,
    totals: &'a mut [f64],
}

fn run<S: Simd>(simd: S, model: &Model, points: Points, methods: Option<Methods>, task: Task) {
    let Task { segment, first_point, totals } = task;
    let draws = Draws::new(simd, model, points, first_point..first_point + totals.len());
    match methods {
        None => sum_tiles(simd, model, segment, &draws, totals),
        Some(methods) => {
            with_width!(methods.term.width(), Q => sum_groups::<S, Q>(simd, model, segment, &draws, methods, totals))
        }
    }
}

/// Writes the log likelihood at each point. Without a rule, the effects are zero. A model without a term needs none.
pub fn log_likelihood(model: &Model, points: Points, rule: Option<Rule>, out: &mut [f64]) -> Result<(), Interrupted> {
    let n_points = out.len();
    let steps = rule.and_then(|_| Steps::of(model));
    let methods = model.terms.first().zip(rule).map(|(term, rule)| Methods { term, rule, steps: steps.as_ref() });
    let segments = segments(model, methods.map(|methods| methods.term));
    let n_passes = methods.map_or(1, |methods| methods.rule.n_passes());
    let evaluations_a_point = (model.n_rows() * n_passes).max(1);
    let vectors_a_task = EVALUATIONS_A_TASK * segments.len() / evaluations_a_point;
    let task_len = LANES * vectors_a_task.clamp(FEWEST_VECTORS_A_TASK, MOST_VECTORS_A_TASK);

    // The first segment's sums go straight to `out`, which is all that a large grid on small data needs.
    let mut later_totals = vec![0.0; (segments.len() - 1) * n_points];
    let totals_by_segment = std::iter::once(&mut *out).chain(later_totals.chunks_mut(n_points.max(1)));
    let mut tasks = Vec::new();
    for (segment, totals) in segments.iter().zip(totals_by_segment) {
        for (index, totals) in totals.chunks_mut(task_len).enumerate() {
            tasks.push(Task { segment: segment.clone(), first_point: index * task_len, totals });
        }
    }

    let nanoseconds = evaluations_a_point * n_points / 2;
    parallel::for_each(tasks.into_iter(), nanoseconds, |task| {
        task.totals.fill(model.constant / segments.len() as f64);
        dispatch!(instruction_set(), simd => run(simd, model, points, methods, task));
    })?;
    for totals in later_totals.chunks(n_points.max(1)) {
        add_scaled(out, 1.0, totals);
    }
    Ok(())
}
