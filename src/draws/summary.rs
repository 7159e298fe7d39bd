//! Means, quantiles and Monte Carlo errors of many quantities' draws.

use crate::draws::quantiles::{Moments, quantiles};
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};

/// Writes the mean, the sd and then the quantiles.
#[simd]
fn describe<S: Simd>(simd: S, draws: &[f64], probabilities: &[f64], out: &mut [f64]) {
    let count = draws.len() as f64;
    let mean = sum_of(simd, draws) / count;
    let mut squares = splat(simd, 0.0);
    for chunk in draws.chunks(LANES) {
        let deviation = load_or(simd, chunk, mean) - mean;
        squares = deviation.mul_add(deviation, squares);
    }
    let sd = if mean.is_finite() { (squares.reduce_sum() / (count - 1.0)).sqrt() } else { f64::INFINITY };
    out[0] = mean;
    out[1] = sd;
    quantiles(simd, draws, Moments { mean, sd }, probabilities, &mut out[2..]);
}

/// For each run of `n_draws` values, writes a row of `out`: the mean, the sd and the quantiles.
pub fn summarize(draws: &[f64], n_draws: usize, probabilities: &[f64], out: &mut [f64]) -> Result<(), Interrupted> {
    let tasks = draws.chunks(n_draws).zip(out.chunks_mut(2 + probabilities.len()));
    let nanoseconds = draws.len();
    parallel::for_each(tasks, nanoseconds, |(draws, out)| {
        dispatch!(instruction_set(), simd => describe(simd, draws, probabilities, out));
    })
}

/// The squared Monte Carlo error of each run's mean, where draws that share a source are copies of one proposal.
///
/// Sources are independent, so the variance of the sum is the sum over sources of their squared total deviation.
pub fn variance_of_means(draws: &[f64], sources: &[u32], out: &mut [f64]) -> Result<(), Interrupted> {
    let count = sources.len() as f64;
    let n_sources = sources.iter().max().map_or(0, |&last| last as usize + 1);
    let nanoseconds = 2 * draws.len();
    parallel::for_each(draws.chunks(sources.len()).zip(out), nanoseconds, |(draws, out)| {
        let mean = dispatch!(instruction_set(), simd => sum_of(simd, draws)) / count;
        let mut totals = vec![0.0; n_sources];
        for (draw, &source) in draws.iter().zip(sources) {
            totals[source as usize] += draw - mean;
        }
        *out = dispatch!(instruction_set(), simd => dot(simd, &totals, &totals)) / (count * (count - 1.0));
    })
}
