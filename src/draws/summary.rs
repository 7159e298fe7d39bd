//! Means, quantiles and Monte Carlo errors of many quantities' draws.

use crate::draws::quantiles::quantiles;
use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};

#[simd]
fn describe<S: Simd>(simd: S, draws: &[f64], probabilities: &[f64], out: &mut [f64]) {
    let count = draws.len() as f64;
    let (mean, mut squares) = (sum_of(simd, draws) / count, splat(simd, 0.0));
    for chunk in draws.chunks(LANES) {
        let deviation = load_or(simd, chunk, mean) - mean;
        squares = deviation.mul_add(deviation, squares);
    }
    out[0] = mean;
    out[1] = if mean.is_finite() { (squares.reduce_sum() / (count - 1.0)).sqrt() } else { f64::INFINITY };
    let (moments, out) = out.split_at_mut(2);
    quantiles(simd, draws, (mean, moments[1]), probabilities, out);
}

/// For each run of `n_draws` values, writes a row of `out`: the mean, the sd and the quantiles.
pub fn summarize(draws: &[f64], n_draws: usize, probabilities: &[f64], out: &mut [f64]) -> Result<(), Interrupted> {
    let tasks = draws.chunks(n_draws).zip(out.chunks_mut(2 + probabilities.len()));
    parallel::for_each(tasks, draws.len(), |(draws, out)| {
        dispatch!(level(), simd => describe(simd, draws, probabilities, out));
    })
}

/// The squared Monte Carlo error of each run's mean, where draws that share a source are copies of one proposal.
///
/// Sources are independent, so the variance of the sum is the sum over sources of their squared total deviation.
pub fn variance_of_means(draws: &[f64], sources: &[u32], out: &mut [f64]) -> Result<(), Interrupted> {
    let count = sources.len() as f64;
    let n_sources = sources.iter().max().map_or(0, |&last| last as usize + 1);
    parallel::for_each(draws.chunks(sources.len()).zip(out), 2 * draws.len(), |(draws, out)| {
        let mean = dispatch!(level(), simd => sum_of(simd, draws)) / count;
        let mut totals = vec![0.0; n_sources];
        for (draw, &source) in draws.iter().zip(sources) {
            totals[source as usize] += draw - mean;
        }
        *out = dispatch!(level(), simd => dot(simd, &totals, &totals)) / (count * (count - 1.0));
    })
}

/// The effective sample size and R-hat of draws that lie chain after chain, with each chain split in two.
///
/// Vehtari et al. (2021), with Geyer's initial monotone sequence, but without their rank normalisation.
#[simd]
fn mixing<S: Simd>(simd: S, draws: &[f64], n_chains: usize) -> [f64; 2] {
    let (chain_len, len) = (draws.len() / n_chains, draws.len() / n_chains / 2);
    let (mut centred, mut means) = (Vec::with_capacity(draws.len()), Vec::new());
    for chain in draws.chunks_exact(chain_len).take(n_chains) {
        for half in chain.chunks_exact(len).take(2) {
            let mean = sum_of(simd, half) / len as f64;
            centred.extend(half.iter().map(|draw| draw - mean));
            means.push(mean);
        }
    }
    let (count, grand_mean) = (centred.len() as f64, means.iter().sum::<f64>() / means.len() as f64);
    let between = means.iter().map(|mean| (mean - grand_mean).powi(2)).sum::<f64>() / (means.len() - 1) as f64;
    let spread = dot(simd, &centred, &centred) / count;
    let (within, total) = (spread * len as f64 / (len - 1) as f64, spread + between);
    if total == 0.0 {
        return [count, 1.0];
    }
    let (mut time, mut ceiling) = (-1.0, f64::INFINITY);
    for lag in (0..len - 1).step_by(2) {
        let mut products = 0.0;
        for half in centred.chunks(len) {
            products += dot(simd, &half[lag..], half) + dot(simd, &half[lag + 1..], half);
        }
        let pair = 2.0 - (2.0 * within - products / count) / total;
        if pair <= 0.0 {
            break;
        }
        ceiling = ceiling.min(pair);
        time += 2.0 * ceiling;
    }
    [count / f64::max(time, 1.0 / count.log10()), (total / within).sqrt()]
}

/// For each run of `n_draws` values, writes a row of `out`: the effective sample size and R-hat.
pub fn chain_diagnostics(draws: &[f64], n_draws: usize, n_chains: usize, out: &mut [f64]) -> Result<(), Interrupted> {
    parallel::for_each(draws.chunks(n_draws).zip(out.chunks_mut(2)), 2 * draws.len(), |(draws, out)| {
        out.copy_from_slice(&dispatch!(level(), simd => mixing(simd, draws, n_chains)));
    })
}
