//! Products of a matrix of plain numbers with a vector that differs in each lane.

use crate::numeric::lanes::*;

/// The number of running sums in a loop. With several, one addition need not wait for the last.
const N_SUMS: usize = 4;

/// Adds `N` rows of `columns * vector`, from row `first` on, to `sums`. They stay in registers for all the columns.
#[inline(always)]
pub fn add_rows<S: Simd, const N: usize>(
    columns: &[Vec<f64>],
    first: usize,
    vector: &[Lanes<S>],
    mut sums: [Lanes<S>; N],
) -> [Lanes<S>; N] {
    for (column, multiplier) in columns.iter().zip(vector) {
        for (sum, &value) in sums.iter_mut().zip(&column[first..first + N]) {
            *sum = multiplier.mul_add(value, *sum);
        }
    }
    sums
}

/// `out += columns * vector`.
#[simd]
pub fn add_product<S: Simd>(_simd: S, columns: &[Vec<f64>], vector: &[Lanes<S>], out: &mut [Lanes<S>]) {
    let (chunks, rest) = out.as_chunks_mut::<N_SUMS>();
    for (index, chunk) in chunks.iter_mut().enumerate() {
        *chunk = add_rows(columns, index * N_SUMS, vector, *chunk);
    }
    for (index, out) in rest.iter_mut().enumerate() {
        [*out] = add_rows(columns, chunks.len() * N_SUMS + index, vector, [*out]);
    }
}

/// The sum of the products of `vector` with the first values of `weights`, which may be longer.
#[inline(always)]
pub fn weighted_sum<S: Simd>(simd: S, weights: &[f64], vector: &[Lanes<S>]) -> Lanes<S> {
    let (values, last_values) = vector.as_chunks::<N_SUMS>();
    let (weights, last_weights) = weights[..vector.len()].as_chunks::<N_SUMS>();
    let mut sums = [splat(simd, 0.0); N_SUMS];
    for (values, weights) in values.iter().zip(weights) {
        for at in 0..N_SUMS {
            sums[at] = values[at].mul_add(weights[at], sums[at]);
        }
    }
    for (value, &weight) in last_values.iter().zip(last_weights) {
        sums[0] = value.mul_add(weight, sums[0]);
    }
    let [a, b, c, d] = sums;
    (a + b) + (c + d)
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
