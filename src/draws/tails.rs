//! How heavy the tail of some draws is, which tells whether their mean and sd can be trusted.

use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};

/// The tail of S draws holds this many times sqrt(S), which is about 95 of 4,000. Further in, an exponential tail would
/// look as heavy as a Student t's with 3 degrees of freedom.
const TAIL_PER_ROOT: f64 = 1.5;
/// The tail holds at most one draw in this many, so that it stays out of the bulk of a short sample.
const DRAWS_PER_TAIL_DRAW: usize = 20;
/// The largest draw is judged by the size that one sample in this many reaches. A higher number would raise fewer false
/// alarms, and miss more heavy tails.
const LARGEST_DRAW_ODDS: f64 = 5.0;

/// The mean fourth power of the deviations from the mean, over their squared variance. NaN if those overflow.
#[simd]
fn kurtosis<S: Simd>(simd: S, draws: &[f64]) -> f64 {
    let count = draws.len() as f64;
    let mean = sum_of(simd, draws) / count;
    let mut squares = splat(simd, 0.0);
    let mut fourths = splat(simd, 0.0);
    for chunk in draws.chunks(LANES) {
        let deviation = load_or(simd, chunk, mean) - mean;
        let square = deviation * deviation;
        squares += square;
        fourths = square.mul_add(square, fourths);
    }
    count * (fourths.reduce_sum() / squares.reduce_sum().powi(2))
}

/// The distances from the median of the `count` draws that lie furthest from it. Those at the median are left out.
fn furthest(draws: &[f64], count: usize) -> Vec<f64> {
    let mut values = draws.to_vec();
    let (_, &mut median, _) = values.select_nth_unstable_by(draws.len() / 2, f64::total_cmp);
    for value in &mut values {
        *value = (*value - median).abs();
    }
    // The bits of numbers without a sign sort as the numbers do.
    values.select_nth_unstable_by_key(draws.len() - count, |distance| distance.to_bits());
    values[draws.len() - count..].iter().copied().filter(|&distance| distance > 0.0).collect()
}

/// The Pareto shape k of the distances from the median. A mean exists for k < 1, and a variance for k < 1/2.
///
/// This is the estimate of Hill (1975), which has a third of the noise of a generalized Pareto fit near k = 1/2.
/// One standard error is taken off, so that a short sample of a light tail does not pass for a heavy one.
fn shape(draws: &[f64]) -> f64 {
    if !draws.iter().all(|draw| draw.is_finite()) {
        return f64::INFINITY;
    }
    let tail_len = ((TAIL_PER_ROOT * (draws.len() as f64).sqrt()) as usize).min(draws.len() / DRAWS_PER_TAIL_DRAW);
    let tail = furthest(draws, tail_len + 1);
    if tail.len() < 2 {
        return 0.0;
    }
    let start = tail.iter().copied().fold(f64::INFINITY, f64::min);
    let excesses: Vec<f64> = tail.iter().map(|distance| distance.ln() - start.ln()).collect();
    let count = (tail.len() - 1) as f64;
    let hill = excesses.iter().sum::<f64>() / count * (1.0 - 1.0 / count.sqrt());
    // A tail may steepen beyond the draws that the estimate averages over. The largest of M draws is about M^k times
    // the tail's start, and one sample in n reaches (n M)^k.
    let by_largest = excesses.iter().copied().fold(0.0, f64::max) / (LARGEST_DRAW_ODDS * count).ln();
    hill.max(by_largest)
}

/// Writes the `shape` of each run of `n_draws` values.
///
/// A run whose kurtosis is at most its `light_kurtosis` gets 0, which spares the cost of the estimate.
pub fn tail_shapes(draws: &[f64], n_draws: usize, light_kurtosis: &[f64], out: &mut [f64]) -> Result<(), Interrupted> {
    let tasks = draws.chunks(n_draws).zip(light_kurtosis).zip(out);
    let nanoseconds = draws.len();
    parallel::for_each(tasks, nanoseconds, |((draws, &light), out)| {
        let is_light = dispatch!(instruction_set(), simd => kurtosis(simd, draws)) <= light;
        *out = if is_light { 0.0 } else { shape(draws) };
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pareto_tail_gives_its_shape_on_either_side() {
        for sign in [1.0, -1.0] {
            let draws: Vec<f64> = (0..100_000).map(|at| sign * ((f64::from(at) + 0.5) / 1e5).powf(-0.8)).collect();
            assert!((shape(&draws) - 0.8).abs() < 0.05);
        }
    }

    #[test]
    fn ties_are_no_tail_and_an_overflow_is_one() {
        let mut draws = vec![0.0; 4000];
        assert_eq!(shape(&draws), 0.0);
        draws[..30].fill(1.0);
        assert_eq!(shape(&draws), 0.0);
        draws[0] = f64::INFINITY;
        assert_eq!(shape(&draws), f64::INFINITY);
    }
}
