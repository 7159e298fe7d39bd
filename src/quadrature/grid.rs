//! The log likelihood on a grid. Where the first axis is an intercept, it shifts every row alike, so a family's digest
//! of the rows serves that whole axis.

use std::ops::Range;

use crate::family::{Group, GroupAt, Loaded, SMALLEST_SUMMARISED};
use crate::model::Model;
use crate::model::points::{Draws, Points};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::quadrature::conditional::Rule;
use crate::quadrature::marginal;

/// `out` has a slice for each intercept, which holds the `others` among the points of the remaining axes.
#[simd]
fn fill<S: Simd>(
    simd: S,
    model: &Model,
    axes: &[&[f64]],
    intercepts: &[f64],
    others: Range<usize>,
    out: &mut [&mut [f64]],
) {
    let (kernel, ones, n_rows) = (model.family.kernel::<S>(), vec![1.0; model.tiles.len()], model.n_rows());
    let group = Group { first_row: 0, rows: model.rows(0..n_rows), cells: &model.tiles, design: &ones, width: 1 };
    let draws = Draws::new(simd, model, Points::Grid(axes), others);
    let shifts: Vec<_> = intercepts.iter().map(|&intercept| splat(simd, intercept)).collect();
    let (mut loaded, mut shifted, mut values) = (Loaded::default(), Loaded::default(), shifts.clone());
    for index in 0..draws.count {
        let draw = draws.get(index);
        model.fixed_predictors(simd, 0..n_rows, draw.coefficients, &mut loaded.eta);
        let normaliser = kernel.load(simd, &group, &mut loaded, draw.prepared);
        kernel.at_nodes(
            simd,
            &GroupAt { group: &group, loaded: &loaded, prepared: draw.prepared },
            &shifts,
            &mut values,
        );
        for ((&value, &shift), out) in values.iter().zip(&shifts).zip(out.iter_mut()) {
            let mut total = value + normaliser;
            if !value.abs().simd_gt(SMALLEST_SUMMARISED).all_true() {
                shifted.eta.clone_from(&loaded.eta);
                for eta in &mut shifted.eta[..n_rows] {
                    *eta += shift;
                }
                total = kernel.total(simd, group.rows, &mut shifted, draw.prepared);
            }
            store(total + model.constant, &mut out[index * LANES..]);
        }
    }
}

/// Writes the log likelihood at every combination of the axes' values, with the last axis varying fastest.
pub fn log_likelihood(model: &Model, axes: &[&[f64]], rule: Rule, out: &mut [f64]) -> Result<(), Interrupted> {
    let has_intercept =
        model.predictors[0].dense.first().is_some_and(|column| column[..model.n_rows()].iter().all(|&x| x == 1.0));
    let n_others = Points::Grid(axes.get(1..).unwrap_or_default()).count();
    if !(has_intercept && model.terms.is_empty() && n_others >= LANES && axes[0].len() >= LANES) {
        return marginal::log_likelihood(model, Points::Grid(axes), rule, out);
    }
    // Tiles of the grid, each short enough to notice Ctrl-C.
    let height = (500_000 / model.n_rows().max(1)).clamp(LANES, 256);
    let width = LANES * (200_000 / (height * model.n_rows()).max(1)).clamp(1, 256);
    let (at_zero, cost) = ([&[&[0.0][..]], &axes[1..]].concat(), out.len() * model.n_rows() / 2);
    let tasks = axes[0].chunks(height).zip(out.chunks_mut(height * n_others)).flat_map(|(intercepts, band)| {
        let mut rows: Vec<_> = band.chunks_mut(n_others).map(|row| row.chunks_mut(width)).collect();
        let tile = move |first| (intercepts, first, rows.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>());
        (0..n_others).step_by(width).map(tile)
    });
    parallel::for_each(tasks, cost, |(intercepts, first, mut out)| {
        let others = first..first + out[0].len();
        dispatch!(level(), simd => fill(simd, model, &at_zero, intercepts, others, &mut out));
    })
}
