//! The fixed part of a linear predictor: an offset, plus columns times coefficients.
//!
//! Methods take the coefficients of the whole model, or the gradient in them, and pick out the predictor's own run.

use std::ops::Range;

use crate::numeric::lanes::*;
use crate::numeric::matrix::{add_rows, add_transposed_product};
use crate::numeric::parallel;
use crate::numeric::sparse::SparseRows;

/// A column counts as sparse with at least this many rows for each that is not zero.
pub const SPARSENESS: usize = 16;
/// Under draws, a predictor is built this many rows at a time, so that their sums stay in registers. The offset and
/// the dense columns end in as many spare rows, which the last step may read.
const ROWS_AT_ONCE: usize = 8;

/// What a [`Predictor`] is made from, in the caller's order of rows.
pub struct Design<'a> {
    pub offset: &'a [f64],
    pub columns: Vec<&'a [f64]>,
}

pub struct Predictor {
    /// Its run of the model's coefficients.
    pub coefficients: Range<usize>,
    offset: Vec<f64>,
    /// The first columns.
    pub dense: Vec<Vec<f64>>,
    /// Any columns at the end that are mostly zero. Their numbers follow on from the dense ones.
    pub sparse: SparseRows,
}

/// A column in the model's order, with its spare rows.
fn padded(values: &[f64], order: &[usize]) -> Vec<f64> {
    order.iter().map(|&row| values[row]).chain([0.0; ROWS_AT_ONCE]).collect()
}

fn is_sparse(column: &[f64]) -> bool {
    column.iter().filter(|&&value| value != 0.0).count() * SPARSENESS <= column.len()
}

/// The columns from `first` on, in the model's order.
fn sparse_rows(columns: &[&[f64]], first: usize, order: &[usize]) -> SparseRows {
    let mut sparse = SparseRows::default();
    if first == columns.len() {
        return sparse;
    }
    let mut by_row = vec![Vec::new(); order.len()];
    for (index, column) in columns.iter().enumerate().skip(first) {
        for (entries, &value) in by_row.iter_mut().zip(*column) {
            if value != 0.0 {
                entries.push((index, value));
            }
        }
    }
    for &row in order {
        sparse.push(by_row[row].iter().copied());
    }
    sparse
}

impl Predictor {
    pub(super) fn new(design: &Design, first_coefficient: usize, order: &[usize]) -> Self {
        let n_sparse = design.columns.iter().rev().take_while(|column| is_sparse(column)).count();
        let n_dense = design.columns.len() - n_sparse;
        let mut dense = vec![Vec::new(); n_dense];
        parallel::pass(dense.iter_mut().zip(&design.columns), order.len() * n_dense, |(sorted, column)| {
            *sorted = padded(column, order);
        });
        Self {
            coefficients: first_coefficient..first_coefficient + design.columns.len(),
            offset: padded(design.offset, order),
            dense,
            sparse: sparse_rows(&design.columns, n_dense, order),
        }
    }

    /// Appends the predictor's value in each of the rows to `eta`, with a draw of the coefficients in each lane.
    #[inline(always)]
    pub(super) fn append_for_draws<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        coefficients: &[Lanes<S>],
        eta: &mut Vec<Lanes<S>>,
    ) {
        const HALF: usize = ROWS_AT_ONCE / 2;
        let own = &coefficients[self.coefficients.start..];
        let start = eta.len();
        let mut row = rows.start;
        while row + HALF < rows.end {
            eta.extend_from_slice(&self.dense_part::<S, ROWS_AT_ONCE>(simd, row, own));
            row += ROWS_AT_ONCE;
        }
        if row < rows.end {
            eta.extend_from_slice(&self.dense_part::<S, HALF>(simd, row, own));
        }
        eta.truncate(start + rows.len());
        self.sparse.add_product(rows.start, own, &mut eta[start..]);
    }

    /// The offset plus the dense columns' part, in `N` rows from `first`.
    #[inline(always)]
    fn dense_part<S: Simd, const N: usize>(&self, simd: S, first: usize, own: &[Lanes<S>]) -> [Lanes<S>; N] {
        let mut sums = [splat(simd, 0.0); N];
        for (sum, &offset) in sums.iter_mut().zip(&self.offset[first..first + N]) {
            *sum = splat(simd, offset);
        }
        add_rows(&self.dense, first, own, sums)
    }

    /// Turns slopes in the predictor, for the rows from `first` on, into slopes in its coefficients, and adds them.
    #[inline(always)]
    pub fn add_gradient_for_draws<S: Simd>(
        &self,
        simd: S,
        first: usize,
        slopes: &[Lanes<S>],
        gradient: &mut [Lanes<S>],
    ) {
        let own = &mut gradient[self.coefficients.clone()];
        add_transposed_product(simd, &self.dense, first, slopes, own);
        self.sparse.add_transposed_product(first, slopes, own);
    }

    /// Writes the predictor's value in each of the rows, at one value of the coefficients.
    #[inline(always)]
    pub fn write_at_point(&self, rows: Range<usize>, coefficients: &[f64], eta: &mut [f64]) {
        let own = &coefficients[self.coefficients.clone()];
        eta.copy_from_slice(&self.offset[rows.clone()]);
        for (column, &coefficient) in self.dense.iter().zip(own) {
            add_scaled(eta, coefficient, &column[rows.clone()]);
        }
        self.sparse.add_product(rows.start, own, eta);
    }

    /// Adds a multiple of one row of the columns to `out`, for as many columns as it has room for.
    #[inline(always)]
    pub fn add_row(&self, row: usize, multiplier: f64, out: &mut [f64]) {
        for (out, column) in out.iter_mut().zip(&self.dense) {
            *out += multiplier * column[row];
        }
        if !self.sparse.is_zero() {
            let room = out.len();
            for (column, value) in self.sparse.of(row).take_while(|&(column, _)| column < room) {
                out[column] += multiplier * value;
            }
        }
    }

    /// [`Self::add_gradient_for_draws`] at one value of the coefficients.
    #[inline(always)]
    pub fn add_gradient_at_point<S: Simd>(&self, simd: S, first: usize, slopes: &[f64], gradient: &mut [f64]) {
        let own = &mut gradient[self.coefficients.clone()];
        for (column, out) in self.dense.iter().zip(own.iter_mut()) {
            *out += dot(simd, slopes, &column[first..]);
        }
        self.sparse.add_transposed_product(first, slopes, own);
    }
}
