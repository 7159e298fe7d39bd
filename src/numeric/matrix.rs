//! Products of a matrix of plain numbers with a vector that differs in each lane.

use crate::numeric::lanes::*;

/// Adds `N` rows of the product, from row `first` on, to `sums`. They stay in registers for all the columns.
#[inline(always)]
pub fn add_rows<S: Simd, const N: usize>(
    columns: &[Vec<f64>],
    first: usize,
    vector: &[Lanes<S>],
    mut sums: [Lanes<S>; N],
) -> [Lanes<S>; N] {
    for (column, factor) in columns.iter().zip(vector) {
        for (sum, &value) in sums.iter_mut().zip(&column[first..first + N]) {
            *sum = factor.mul_add(value, *sum);
        }
    }
    sums
}

/// `out += columns * vector`.
#[simd]
pub fn add_product<S: Simd>(_simd: S, columns: &[Vec<f64>], vector: &[Lanes<S>], out: &mut [Lanes<S>]) {
    const ROWS: usize = 4;
    let (blocks, rest) = out.as_chunks_mut::<ROWS>();
    for (index, block) in blocks.iter_mut().enumerate() {
        *block = add_rows(columns, index * ROWS, vector, *block);
    }
    for (index, out) in rest.iter_mut().enumerate() {
        [*out] = add_rows(columns, blocks.len() * ROWS + index, vector, [*out]);
    }
}

/// The sum of `vector` times as many of `weights`.
#[inline(always)]
pub fn weighted_sum<S: Simd>(simd: S, weights: &[f64], vector: &[Lanes<S>]) -> Lanes<S> {
    // Several running sums, so that one addition need not wait for the last.
    let mut sums = [splat(simd, 0.0); 4];
    let ((values, last_values), (weights, last_weights)) =
        (vector.as_chunks::<4>(), weights[..vector.len()].as_chunks::<4>());
    for (values, weights) in values.iter().zip(weights) {
        for at in 0..4 {
            sums[at] = values[at].mul_add(weights[at], sums[at]);
        }
    }
    for (value, &weight) in last_values.iter().zip(last_weights) {
        sums[0] = value.mul_add(weight, sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// `out += transpose(columns) * vector`, over as many rows as `vector` has, from row `first` on.
#[simd]
pub fn add_transposed_product<S: Simd>(
    simd: S,
    columns: &[Vec<f64>],
    first: usize,
    vector: &[Lanes<S>],
    out: &mut [Lanes<S>],
) {
    for (column, out) in columns.iter().zip(out) {
        *out += weighted_sum(simd, &column[first..], vector);
    }
}
