//! A matrix that is mostly zeros, row by row.

use crate::numeric::lanes::Number;

pub struct SparseRows {
    /// Where each row begins in `columns` and `values`, and then where the last one ends.
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Default for SparseRows {
    fn default() -> Self {
        Self { starts: vec![0], columns: Vec::new(), values: Vec::new() }
    }
}

impl SparseRows {
    /// Adds a row, from its columns in ascending order with their values.
    pub fn push(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        for (column, value) in entries {
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.starts.push(self.values.len());
    }

    #[inline(always)]
    pub fn is_zero(&self) -> bool {
        self.values.is_empty()
    }

    /// A row's entries, as columns and values.
    #[inline(always)]
    pub fn of(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.starts[row]..self.starts[row + 1];
        self.columns[range.clone()].iter().zip(&self.values[range]).map(|(&column, &value)| (column as usize, value))
    }

    /// `out += matrix * vector`, for the rows from `first` on.
    #[inline(always)]
    pub fn add_product<T: Number>(&self, first: usize, vector: &[T], out: &mut [T]) {
        if !self.is_zero() {
            for (row, out) in (first..).zip(out) {
                for (column, value) in self.of(row) {
                    *out += vector[column] * value;
                }
            }
        }
    }

    /// `out += transpose(matrix) * vector`, for the rows from `first` on.
    #[inline(always)]
    pub fn add_transposed_product<T: Number>(&self, first: usize, vector: &[T], out: &mut [T]) {
        if !self.is_zero() {
            for (row, &multiplier) in (first..).zip(vector) {
                for (column, value) in self.of(row) {
                    out[column] += multiplier * value;
                }
            }
        }
    }
}
