//! The log likelihood on a grid.
//!
//! Where the first axis is an intercept, it shifts every row alike. The rows then act as one group whose effect is the
//! intercept, and a family's summary of them serves that whole axis.

use std::ops::Range;

use crate::family::{Group, GroupAt, Loaded, SMALLEST_SUMMARISED};
use crate::model::Model;
use crate::model::points::{Draws, Points};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::Rule;
use crate::quadrature::marginal;

// A task is a rectangle of the grid: some intercepts, under some points of the other axes. Larger tasks repay their
// summaries better, and smaller ones notice Ctrl-C sooner. Work is counted in rows, each under a vector of points.

/// One summary of the rows serves as many intercepts as make this much work.
const WORK_A_SUMMARY: usize = 500_000;
/// A task takes further vectors of points while it has less work than this.
const WORK_A_TASK: usize = 200_000;
/// On small data, these two limits still cut a grid into enough tasks for all threads.
const MOST_INTERCEPTS_A_TASK: usize = 256;
const MOST_VECTORS_A_TASK: usize = 256;

struct Task<'a> {
    intercepts: &'a [f64],
    /// Positions among the points of the other axes.
    others: Range<usize>,
    /// Intercepts x others.
    out: Vec<&'a mut [f64]>,
}

/// `axes` has a single zero in place of the intercepts.
#[simd]
fn run<S: Simd>(simd: S, model: &Model, axes: &[&[f64]], mut task: Task) {
    let kernel = model.family.kernel::<S>();
    let n_rows = model.n_rows();
    let ones = vec![1.0; model.tiles.len()];
    let group = Group { first_row: 0, rows: model.rows(0..n_rows), cells: &model.tiles, design: &ones, width: 1 };
    let draws = Draws::new(simd, model, Points::Grid(axes), task.others);
    let shifts: Vec<_> = task.intercepts.iter().map(|&intercept| splat(simd, intercept)).collect();
    let mut values = vec![splat(simd, 0.0); shifts.len()];
    let mut loaded = Loaded::default();
    let mut shifted = Loaded::default();
    for index in 0..draws.count {
        let draw = draws.get(index);
        model.fixed_predictors(simd, 0..n_rows, draw.coefficients, &mut loaded.eta);
        let normaliser = kernel.load(simd, &group, &mut loaded, draw.prepared);
        let at = GroupAt { group: &group, loaded: &loaded, prepared: draw.prepared };
        kernel.at_nodes(simd, &at, &shifts, &mut values);
        for ((&value, &shift), out) in values.iter().zip(&shifts).zip(&mut task.out) {
            let total = if value.abs().simd_gt(SMALLEST_SUMMARISED).all_true() {
                value + normaliser
            } else {
                shifted.eta.clone_from(&loaded.eta);
                for eta in &mut shifted.eta[..n_rows] {
                    *eta += shift;
                }
                kernel.total(simd, group.rows, &mut shifted, draw.prepared)
            };
            store(total + model.constant, &mut out[index * LANES..]);
        }
    }
}

/// Cuts `out`, which is intercepts x the points of the other axes, into rectangles.
fn tasks<'a>(n_rows: usize, intercepts: &'a [f64], out: &'a mut [f64]) -> impl Iterator<Item = Task<'a>> {
    let n_others = out.len() / intercepts.len();
    let height = (WORK_A_SUMMARY / n_rows.max(1)).clamp(LANES, MOST_INTERCEPTS_A_TASK);
    let width = LANES * (WORK_A_TASK / (height * n_rows).max(1)).clamp(1, MOST_VECTORS_A_TASK);
    intercepts.chunks(height).zip(out.chunks_mut(height * n_others)).flat_map(move |(intercepts, band)| {
        let mut lines: Vec<_> = band.chunks_mut(n_others).map(|line| line.chunks_mut(width)).collect();
        (0..n_others).step_by(width).map(move |first| Task {
            intercepts,
            others: first..n_others.min(first + width),
            out: lines.iter_mut().filter_map(Iterator::next).collect(),
        })
    })
}

/// Whether the first axis shifts every row alike, and the grid is large enough to gain from that.
fn can_share_summaries(model: &Model, axes: &[&[f64]]) -> bool {
    let Some(first_column) = model.predictors[0].dense.first() else { return false };
    let is_intercept = first_column[..model.n_rows()].iter().all(|&value| value == 1.0);
    let is_large = axes[0].len() >= LANES && Points::Grid(&axes[1..]).count() >= LANES;
    is_intercept && is_large && model.terms.is_empty()
}

/// Writes the log likelihood at every combination of the axes' values, with the last axis varying fastest.
pub fn log_likelihood(model: &Model, axes: &[&[f64]], rule: Rule, out: &mut [f64]) -> Result<(), Interrupted> {
    if !can_share_summaries(model, axes) {
        return marginal::log_likelihood(model, Points::Grid(axes), Some(rule), out);
    }
    let mut without_intercept = axes.to_vec();
    without_intercept[0] = &[0.0];
    let nanoseconds = out.len() * model.n_rows() / 2;
    parallel::for_each(tasks(model.n_rows(), axes[0], out), nanoseconds, |task| {
        dispatch!(instruction_set(), simd => run(simd, model, &without_intercept, task));
    })
}
