//! The order in which a model keeps its rows. It is chosen for speed, and depends on the data alone.

use crate::family::Rows;
use crate::model::term::Term;

/// The effects of this many neighbouring levels stay in the cache together.
const LEVELS_AT_ONCE: u32 = 64;
/// 2^32 divided by the golden ratio. Multiplying by it scatters consecutive numbers evenly.
const SCATTERING_MULTIPLIER: u32 = 0x9E37_79B9;

/// The caller's position of each of the model's rows.
pub fn of_rows(rows: Rows, terms: &[Term]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows.count()).collect();
    match terms {
        // Rows with equal trials can share a logarithm.
        [] => order.sort_by_key(|&row| rows.trials[row].to_bits()),
        // Quadrature takes one level at a time, and within it a cell of rows with the same design at a time.
        [term] => order.sort_by(|&a, &b| {
            let by_level = term.levels[a].cmp(&term.levels[b]);
            term.design.iter().fold(by_level, |so_far, column| so_far.then_with(|| column[a].total_cmp(&column[b])))
        }),
        // The largest term's levels come a few at a time. Their rows are shuffled, so that adding to a level's gradient
        // need not wait for the row before.
        _ => {
            let largest = terms.iter().max_by_key(|term| term.n_levels).expect("there are several");
            let shuffled = |row: usize| (row as u32).wrapping_mul(SCATTERING_MULTIPLIER);
            order.sort_by_cached_key(|&row| (largest.levels[row] / LEVELS_AT_ONCE, shuffled(row)));
        }
    }
    order
}

/// A column in the model's order.
pub fn gather<T: Copy>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&row| values[row]).collect()
}
