//! The loops over rows, written once and compiled for each family.
//!
//! A family's traits are constants, so the code for further predictors vanishes in a family that has none.

use std::marker::PhantomData;

use super::kernel::{Group, GroupAt, Kernel, Loaded, SMALLEST_SUMMARISED};
use super::likelihood::{
    Expansion, Given, Likelihood, MOST_AUXILIARY, MOST_LINKED, MOST_PREDICTORS, Shift, pair_index,
};
use super::rows::Rows;
use crate::numeric::lanes::*;
use crate::numeric::math::exp;

/// With no shift to try, fewer rows than this do not repay a summary.
const FEWEST_ROWS_SUMMARISED: usize = 16;
const MOST_PAIRS: usize = pair_index(MOST_PREDICTORS, 0);

pub struct Loops<F>(pub PhantomData<F>);

/// A likelihood that is not concave here counts as flat, so that Newton's steps still go uphill. Concave ones need
/// this too, because rounding far in their tails can give a curvature just below zero.
#[inline(always)]
fn never_negative<S: Simd>(curvature: Lanes<S>) -> Lanes<S> {
    curvature.max(0.0)
}

/// A cell of one row has no summary, and so no use for the multiplier, which is then left wrong.
#[inline(always)]
fn shift_of<S: Simd>(design: &[f64], effects: &[Lanes<S>], has_summary: bool) -> Shift<S> {
    let mut size = effects[0] * design[0];
    for a in 1..design.len() {
        size = effects[a].mul_add(design[a], size);
    }
    Shift { size, multiplier: if has_summary { exp(size) } else { size } }
}

impl<F: Likelihood> Loops<F> {
    const N_FURTHER: usize = F::TRAITS.n_predictors - 1;
    const N_LINKED: usize = F::TRAITS.n_linked;

    /// Stating the length once spares the loops their bounds checks.
    #[inline(always)]
    fn of_known_length<S: Simd>(prepared: &[Lanes<S>]) -> &[Lanes<S>] {
        &prepared[..F::TRAITS.n_prepared]
    }

    /// Cuts predictors x rows into the main predictor and the further ones.
    #[inline(always)]
    fn split<T>(eta: &mut [T]) -> (&mut [T], &mut [T]) {
        eta.split_at_mut(eta.len() / F::TRAITS.n_predictors)
    }

    /// Links one row's further predictors, if the family has any. `further` is predictors x rows.
    #[inline(always)]
    fn link<S: Simd>(further: &[Lanes<S>], row: usize, linked: &mut [Lanes<S>]) {
        let Some(n_rows) = further.len().checked_div(Self::N_FURTHER) else { return };
        let mut values = [further[row]; MOST_PREDICTORS];
        for k in 1..Self::N_FURTHER {
            values[k] = further[k * n_rows + row];
        }
        F::link(&values[..Self::N_FURTHER], &mut linked[..Self::N_LINKED]);
    }

    /// `linked` is rows x linked values.
    #[inline(always)]
    fn given<'a, S: Simd>(prepared: &'a [Lanes<S>], linked: &'a [Lanes<S>], row: usize) -> Given<'a, S> {
        Given { prepared, linked: &linked[row * Self::N_LINKED..][..Self::N_LINKED] }
    }

    #[inline(always)]
    fn normaliser<S: Simd>(simd: S, rows: Rows, prepared: &[Lanes<S>], linked: &[Lanes<S>]) -> Lanes<S> {
        let mut sum = splat(simd, 0.0);
        if F::TRAITS.n_auxiliary + Self::N_FURTHER > 0 {
            for row in 0..rows.count() {
                sum += F::normaliser(rows.splat(simd, row), Self::given(prepared, linked, row));
            }
        }
        sum
    }

    /// Calls `visit` with the expansion of one cell's log likelihood at each node.
    #[inline(always)]
    fn over_nodes<S: Simd>(
        simd: S,
        at: &GroupAt<S>,
        cell: usize,
        effects: &[Lanes<S>],
        n_nodes: usize,
        mut visit: impl FnMut(usize, Expansion<S>),
    ) {
        let range = &at.group.cells[cell];
        let width = at.group.width;
        let design = &at.group.design[cell * width..][..width];
        let rows = at.group.rows.slice(range.clone());
        let prepared = Self::of_known_length(at.prepared);
        let eta = &at.loaded.eta[range.clone()];
        let linked = &at.loaded.linked[range.start * Self::N_LINKED..];
        let cache = &at.loaded.cache[range.clone()];
        let summary = &at.loaded.summaries[cell];
        let has_summary = eta.len() > 1;

        let mut next = shift_of(design, effects, has_summary);
        for node in 0..n_nodes {
            // The shift is found one node ahead, so that its long chain of arithmetic overlaps with this node's.
            let shift = next;
            if node + 1 < n_nodes {
                next = shift_of(design, &effects[(node + 1) * width..], has_summary);
            }
            let shortcut = if has_summary { F::expand_at_shift(rows, summary, cache, shift, prepared) } else { None };
            let mut sum = Expansion::zero(simd);
            match shortcut {
                Some(whole) => sum = whole,
                None => {
                    for (row, &eta) in eta.iter().enumerate() {
                        let given = Self::given(prepared, linked, row);
                        sum = sum.plus(splat(simd, 1.0), F::expand(rows.splat(simd, row), eta + shift.size, given));
                    }
                }
            }
            visit(node, sum);
        }
    }
}

impl<S: Simd, F: Likelihood> Kernel<S> for Loops<F> {
    fn constant(&self, rows: Rows) -> f64 {
        (0..rows.count()).map(|row| F::constant(rows.get(row))).sum()
    }

    #[simd]
    fn prepare(&self, _simd: S, auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        F::prepare(auxiliary, prepared);
    }

    #[simd]
    fn pointwise(&self, simd: S, rows: Rows, eta: &mut [Lanes<S>], prepared: &[Lanes<S>]) {
        let (main, further) = Self::split(eta);
        let rows = rows.slice(0..main.len());
        let prepared = Self::of_known_length(prepared);
        let mut linked = [splat(simd, 0.0); MOST_LINKED];
        for (index, eta) in main.iter_mut().enumerate() {
            Self::link(further, index, &mut linked);
            let given = Given { prepared, linked: &linked };
            let row = rows.splat(simd, index);
            *eta = F::expand(row, *eta, given).value + F::normaliser(row, given);
        }
    }

    #[simd]
    fn total(&self, simd: S, rows: Rows, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        let zero = splat(simd, 0.0);
        let prepared = Self::of_known_length(prepared);
        if Self::N_FURTHER == 0 && loaded.eta.len() >= FEWEST_ROWS_SUMMARISED {
            loaded.cache.resize(loaded.eta.len(), zero);
            let summary = F::summarise(simd, rows, &loaded.eta, &mut loaded.cache);
            let no_shift = Shift { size: zero, multiplier: splat(simd, 1.0) };
            if let Some(sum) = F::expand_at_shift(rows, &summary, &loaded.cache, no_shift, prepared)
                && sum.value.abs().simd_gt(SMALLEST_SUMMARISED).all_true()
            {
                return sum.value + Self::normaliser(simd, rows, prepared, &[]);
            }
        }
        self.pointwise(simd, rows, &mut loaded.eta, prepared);
        let mut sum = zero;
        for &value in &loaded.eta[..rows.count()] {
            sum += value;
        }
        sum
    }

    #[simd]
    fn load(&self, simd: S, group: &Group, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        let zero = splat(simd, 0.0);
        let n_rows = group.rows.count();
        let prepared = Self::of_known_length(prepared);
        loaded.cache.resize(loaded.cache.len().max(n_rows), zero);
        loaded.summaries.resize(loaded.summaries.len().max(group.cells.len()), [zero; 3]);
        if Self::N_FURTHER > 0 {
            loaded.linked.resize(n_rows * Self::N_LINKED, zero);
            for row in 0..n_rows {
                Self::link(&loaded.eta[n_rows..], row, &mut loaded.linked[row * Self::N_LINKED..]);
            }
        }
        let mut normaliser = zero;
        for (cell, summary) in group.cells.iter().zip(&mut loaded.summaries) {
            let rows = group.rows.slice(cell.clone());
            normaliser += Self::normaliser(simd, rows, prepared, &loaded.linked[cell.start * Self::N_LINKED..]);
            if cell.len() > 1 {
                *summary = F::summarise(simd, rows, &loaded.eta[cell.clone()], &mut loaded.cache[cell.clone()]);
            }
        }
        normaliser
    }

    #[simd]
    fn at_nodes(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) {
        out.fill(splat(simd, 0.0));
        for cell in 0..at.group.cells.len() {
            Self::over_nodes(
                simd,
                at,
                cell,
                effects,
                out.len(),
                #[inline(always)]
                |node, sum| out[node] += sum.value,
            );
        }
    }

    #[simd]
    fn expand(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) -> Lanes<S> {
        let width = at.group.width;
        let mut value = splat(simd, 0.0);
        out.fill(splat(simd, 0.0));
        for cell in 0..at.group.cells.len() {
            let design = &at.group.design[cell * width..][..width];
            Self::over_nodes(
                simd,
                at,
                cell,
                effects,
                1,
                #[inline(always)]
                |_, sum| {
                    value += sum.value;
                    let curvature = never_negative(sum.curvature);
                    for a in 0..width {
                        out[a] = sum.slope.mul_add(design[a], out[a]);
                        for b in 0..width {
                            let entry = &mut out[(a + 1) * width + b];
                            *entry = curvature.mul_add(design[a] * design[b], *entry);
                        }
                    }
                },
            );
        }
        value
    }

    #[simd]
    fn slopes(
        &self,
        simd: S,
        rows: Rows,
        eta: &mut [Lanes<S>],
        prepared: &[Lanes<S>],
        auxiliary: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let (main, further) = Self::split(eta);
        let n_rows = main.len();
        let rows = rows.slice(0..n_rows);
        let prepared = Self::of_known_length(prepared);
        if let Some(total) = F::quick_slopes(simd, rows, main) {
            return total;
        }
        let zero = splat(simd, 0.0);
        let mut total = zero;
        let mut linked = [zero; MOST_LINKED];
        let mut further_slopes = [zero; MOST_PREDICTORS];
        let mut auxiliary_slopes = [zero; MOST_AUXILIARY];
        let mut auxiliary_sums = [zero; MOST_AUXILIARY];
        for (index, eta) in main.iter_mut().enumerate() {
            Self::link(further, index, &mut linked);
            let given = Given { prepared, linked: &linked };
            let row = rows.splat(simd, index);
            let expansion = F::expand(row, *eta, given);
            total += expansion.value + F::normaliser(row, given);
            F::auxiliary_slopes(row, *eta, given, &mut auxiliary_slopes);
            for k in 0..F::TRAITS.n_auxiliary {
                auxiliary_sums[k] += auxiliary_slopes[k];
            }
            F::further_slopes(row, *eta, given, &mut further_slopes);
            for k in 0..Self::N_FURTHER {
                further[k * n_rows + index] = further_slopes[k];
            }
            *eta = expansion.slope;
        }
        for (out, &sum) in auxiliary.iter_mut().zip(&auxiliary_sums[..F::TRAITS.n_auxiliary]) {
            *out += sum;
        }
        total
    }

    #[simd]
    fn along_rows(&self, simd: S, rows: Rows, eta: &mut [f64], prepared: &[Lanes<S>], curvature: &mut [f64]) -> f64 {
        let (main, further) = Self::split(eta);
        let n_rows = main.len();
        let rows = rows.slice(0..n_rows);
        let prepared = Self::of_known_length(prepared);
        let zero = splat(simd, 0.0);
        let mut total = zero;
        let mut further_values = [zero; MOST_PREDICTORS];
        let mut linked = [zero; MOST_LINKED];
        let mut further_slopes = [zero; MOST_PREDICTORS];
        let mut information = [zero; MOST_PAIRS];
        for first in (0..n_rows).step_by(LANES) {
            // The rows from `first` on, in row `k` of a matrix with a column for each.
            let rest_of = |k: usize| k * n_rows + first..(k + 1) * n_rows;
            for k in 0..Self::N_FURTHER {
                further_values[k] = load(simd, &further[rest_of(k)]);
            }
            F::link(&further_values[..Self::N_FURTHER], &mut linked[..Self::N_LINKED]);
            let given = Given { prepared, linked: &linked };
            let row = rows.load(simd, first);
            let eta = load(simd, &main[first..]);
            let expansion = F::expand(row, eta, given);
            let is_row = Lanes::from_fn(simd, |lane| lane as f64).simd_lt((n_rows - first) as f64);
            total += is_row.select(expansion.value + F::normaliser(row, given), zero);
            store(expansion.slope, &mut main[first..]);
            if Self::N_FURTHER == 0 {
                store(never_negative(expansion.curvature), &mut curvature[first..]);
                continue;
            }
            F::further_slopes(row, eta, given, &mut further_slopes);
            for k in 0..Self::N_FURTHER {
                store(further_slopes[k], &mut further[rest_of(k)]);
            }
            F::information(row, eta, given, &mut information);
            for pair in 0..F::TRAITS.n_pairs() {
                store(information[pair], &mut curvature[rest_of(pair)]);
            }
        }
        total.reduce_sum()
    }
}
