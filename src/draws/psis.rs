//! Pareto smoothed importance sampling: Vehtari, Simpson, Gelman, Yao and Gabry (2024).
//!
//! Two departures from R's `loo`: a ratio of zero keeps a weight of zero, and a flat tail has k = -inf, not +inf.

use crate::draws::pareto::Pareto;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln};
use crate::numeric::parallel::{self, Interrupted};

/// A tail with fewer ratios is not fitted, as in R's `loo`.
const SHORTEST_TAIL: usize = 5;
/// A tail is flat if its log ratios span less than this. A fit would then describe only rounding errors.
const FLAT_TAIL: f64 = 1e-10;
/// The sample in [`likely_floor`] holds about this many of the tail's values. More would give a tighter floor, and take
/// longer to select from.
const SAMPLED_TAIL_LEN: usize = 24;
/// That floor is this many standard errors too low, so that the search seldom has to be repeated without it.
const FLOOR_MARGIN: usize = 3;
/// The most columns that are copied out together. It is enough of each draw for the processor to fetch ahead.
const TILE_WIDTH: usize = 64;
/// The draws that are transposed together. A tile then takes 16 kB, which fits in a first-level cache.
const TILE_HEIGHT: usize = 32;
/// Few columns are still cut into about this many tasks, so that threads can share them.
const FEWEST_TASKS: usize = 4;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WeightError {
    #[error("entry {0} is NaN or +inf; a log weight must be finite, or -inf for a weight of zero")]
    NotAWeight(usize),
    #[error("every entry is -inf, so no draw has any weight")]
    NoWeight,
}

#[derive(Debug, Clone, Copy)]
pub struct Smoothed {
    pub pareto_k: f64,
    pub ess: f64,
}

/// The largest of some log weights, after checking them all.
#[inline(always)]
pub fn checked_peak<S: Simd>(simd: S, log_weights: &[f64]) -> Result<f64, WeightError> {
    // This loop has no early exit, so that it vectorises.
    let mut valid = true;
    for &value in log_weights {
        valid &= value < f64::INFINITY;
    }
    if !valid {
        let first_invalid = log_weights.iter().take_while(|&&value| value < f64::INFINITY).count();
        return Err(WeightError::NotAWeight(first_invalid));
    }
    let peak = max_of(simd, log_weights);
    if peak == f64::NEG_INFINITY { Err(WeightError::NoWeight) } else { Ok(peak) }
}

/// The number of ratios in the tail of S draws: M = ceil(min(S / 5, 3 sqrt(S / r_eff))).
fn tail_len(n_draws: usize, r_eff: f64) -> usize {
    (n_draws as f64 / 5.0).min(3.0 * (n_draws as f64 / r_eff).sqrt()).ceil() as usize
}

/// A value that somewhat more than `count` of `values` are likely to reach, judged from a sample.
fn likely_floor(values: &[f64], count: usize) -> f64 {
    let stride = (count / SAMPLED_TAIL_LEN).max(1);
    let mut sample: Vec<f64> = values.iter().step_by(stride).copied().collect();
    let expected = count.div_ceil(stride);
    match sample.len().checked_sub(expected + FLOOR_MARGIN * expected.isqrt() + 1) {
        Some(rank) => {
            let (_, floor, _) = sample.select_nth_unstable_by(rank, f64::total_cmp);
            *floor
        }
        None => f64::NEG_INFINITY,
    }
}

/// An integer that sorts by a value that is at most 0, and then by its position, which is in the low 64 bits.
///
/// Such integers sort much faster than pairs.
#[inline(always)]
fn sort_key(value: f64, position: usize) -> u128 {
    let order = !value.abs().to_bits();
    u128::from(order) << 64 | position as u128
}

/// The positions of the `count` largest values, from the smallest of them to the largest.
///
/// No value may be above 0. Of equal values, the later ranks higher.
#[inline(always)]
fn largest<S: Simd>(simd: S, values: &[f64], count: usize) -> Vec<usize> {
    let mut keys: Vec<u128> = Vec::with_capacity(2 * count);
    // Only the values that reach a floor are sorted. If too few do, a second round takes them all.
    for floor in [likely_floor(values, count), f64::NEG_INFINITY] {
        keys.clear();
        for (vector, chunk) in values.chunks(LANES).enumerate() {
            let mut reached = load_or(simd, chunk, f64::NAN).simd_ge(floor).to_bitmask();
            while reached != 0 {
                let position = vector * LANES + reached.trailing_zeros() as usize;
                keys.push(sort_key(values[position], position));
                reached &= reached - 1;
            }
        }
        if keys.len() >= count {
            break;
        }
    }
    let first = keys.len() - count;
    keys.select_nth_unstable(first);
    keys[first..].sort_unstable();
    keys[first..].iter().map(|&key| key as u64 as usize).collect()
}

/// Replaces the tail of log ratios, whose peak is 0, by the fitted distribution's quantiles. Returns k.
#[inline(always)]
fn smooth_tail<S: Simd>(simd: S, values: &mut [f64], tail_len: usize) -> f64 {
    if tail_len < SHORTEST_TAIL {
        return f64::INFINITY;
    }
    let ranked = largest(simd, values, tail_len + 1);
    let cut_off = values[ranked[0]].exp();
    let tail = &ranked[1..];
    if -values[tail[0]] < FLAT_TAIL {
        return f64::NEG_INFINITY;
    }
    let exceedances: Vec<f64> = tail.iter().map(|&position| values[position].exp() - cut_off).collect();
    let Some(pareto) = Pareto::fit(simd, &exceedances) else { return f64::INFINITY };
    for (vector, positions) in tail.chunks(LANES).enumerate() {
        let rank = Lanes::from_fn(simd, |lane| (vector * LANES + lane).min(tail_len - 1) as f64);
        let smoothed = ln(pareto.quantile((rank + 0.5) / tail_len as f64) + cut_off).min(0.0);
        for (&position, &value) in positions.iter().zip(smoothed.as_slice()) {
            if values[position] > f64::NEG_INFINITY {
                values[position] = value;
            }
        }
    }
    pareto.k
}

/// Turns at least two log ratios into smoothed, normalised log weights, in place.
#[simd]
pub fn smooth<S: Simd>(simd: S, values: &mut [f64], r_eff: f64) -> Result<Smoothed, WeightError> {
    let peak = checked_peak(simd, values)?;
    for value in values.iter_mut() {
        *value -= peak;
    }
    let pareto_k = smooth_tail(simd, values, tail_len(values.len(), r_eff));
    // Smoothing can lower the peak by any amount.
    let peak = max_of(simd, values);
    let mut mass = splat(simd, 0.0);
    let mut squares = splat(simd, 0.0);
    for chunk in values.chunks(LANES) {
        let weight = exp(load_or(simd, chunk, f64::NEG_INFINITY) - peak);
        mass += weight;
        squares = weight.mul_add(weight, squares);
    }
    let mass = mass.reduce_sum();
    let log_mass = peak + mass.ln();
    for value in values.iter_mut() {
        *value -= log_mass;
    }
    Ok(Smoothed { pareto_k, ess: r_eff * mass * mass / squares.reduce_sum() })
}

/// How a draws x columns matrix lies in memory.
#[derive(Clone, Copy)]
pub enum Order {
    ByDraw,
    ByColumn,
}

/// Fills `out` with the columns from `first` on of a matrix that is ordered by draw. At most [`TILE_WIDTH`] may fit.
fn transpose(by_draw: &[f64], n_columns: usize, first: usize, out: &mut [f64]) {
    let n_draws = by_draw.len() / n_columns;
    let width = out.len() / n_draws;
    let mut tile = [[0.0; TILE_WIDTH]; TILE_HEIGHT];
    for (top, draws) in (0..).step_by(TILE_HEIGHT).zip(by_draw.chunks(TILE_HEIGHT * n_columns)) {
        for (row, draw) in tile.iter_mut().zip(draws.chunks(n_columns)) {
            row[..width].copy_from_slice(&draw[first..first + width]);
        }
        for (column, out) in (0..TILE_WIDTH).zip(out.chunks_mut(n_draws)) {
            for (out, row) in out[top..].iter_mut().zip(&tile) {
                *out = row[column];
            }
        }
    }
}

/// Smooths each column of `log_ratios` into `out`, which is ordered by column.
pub fn smooth_columns(
    log_ratios: &[f64],
    order: Order,
    r_eff: &[f64],
    out: &mut [f64],
) -> Result<Vec<Result<Smoothed, WeightError>>, Interrupted> {
    let n_columns = r_eff.len();
    let n_draws = log_ratios.len() / n_columns;
    let nanoseconds = 5 * log_ratios.len();
    let width = n_columns.div_ceil(FEWEST_TASKS).min(TILE_WIDTH);
    let tasks = (0..n_columns).step_by(width).zip(out.chunks_mut(width * n_draws));
    let smoothed = parallel::map(tasks, nanoseconds, |(first, out)| {
        match order {
            Order::ByColumn => out.copy_from_slice(&log_ratios[first * n_draws..][..out.len()]),
            Order::ByDraw => transpose(log_ratios, n_columns, first, out),
        }
        let columns = out.chunks_mut(n_draws).zip(&r_eff[first..]);
        columns
            .map(|(column, &r_eff)| dispatch!(instruction_set(), simd => smooth(simd, column, r_eff)))
            .collect::<Vec<_>>()
    })?;
    Ok(smoothed.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_tail_is_that_of_a_stable_sort(steps in prop::collection::vec(0u8..40, 2..900), share in 0.0..1.0) {
            let values: Vec<f64> = steps.iter().map(|&step| (f64::from(step) / 39.0).ln()).collect();
            let count = 1 + (share * (values.len() - 1) as f64) as usize;
            let mut order: Vec<usize> = (0..values.len()).collect();
            order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
            let found = dispatch!(instruction_set(), simd => largest(simd, &values, count));
            prop_assert_eq!(&found[..], &order[values.len() - count..]);
        }
    }

    #[test]
    fn exact_pareto_quantiles_give_their_shape() {
        let mut ratios: Vec<f64> = (0..100_000).map(|i| -0.6 * ((f64::from(i) + 0.5) / 1e5).ln()).collect();
        let smoothed = dispatch!(instruction_set(), simd => smooth(simd, &mut ratios, 1.0)).unwrap();
        assert!((smoothed.pareto_k - 0.6).abs() < 0.005);
    }
}
