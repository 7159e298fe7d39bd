//! Equally weighted picks from weighted draws.

use std::collections::TryReserveError;

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use crate::draws::psis::{WeightError, checked_peak};
use crate::numeric::lanes::*;
use crate::numeric::math::exp;
use crate::numeric::random::{Stream, open_uniform};

#[derive(Clone, Copy)]
pub enum Scheme {
    /// Evenly spaced points with one random offset: each draw is picked its expected number of times, rounded.
    Systematic,
    /// Independent picks.
    Multinomial,
}

#[derive(Debug, thiserror::Error)]
pub enum ResampleError {
    #[error(transparent)]
    Weights(#[from] WeightError),
    #[error("there is not enough memory for the sums of the weights")]
    Memory(#[from] TryReserveError),
}

/// Running sums of the weights, relative to the largest.
#[simd]
fn cumulative_weights<S: Simd>(simd: S, log_weights: &[f64]) -> Result<Vec<f64>, ResampleError> {
    let peak = checked_peak(simd, log_weights)?;
    let mut sums = Vec::new();
    sums.try_reserve_exact(log_weights.len())?;
    sums.resize(log_weights.len(), 0.0);
    for (chunk, out) in log_weights.chunks(LANES).zip(sums.chunks_mut(LANES)) {
        store(exp(load(simd, chunk) - peak), out);
    }
    let mut total = 0.0;
    for sum in &mut sums {
        total += *sum;
        *sum = total;
    }
    // Rounding must never carry a pick past the last draw that has weight.
    sums.truncate(sums.partition_point(|&sum| sum < total) + 1);
    Ok(sums)
}

/// Writes systematic picks in ascending order.
///
/// Each draw marks the first pick that lies beyond it, and the marks are then carried forward. That avoids the
/// unpredictable branches of a search.
fn systematic(sums: &[f64], stream: &mut Stream, picks: &mut [i64]) {
    let (total, inner) = sums.split_last().expect("some draw has weight");
    let picks_per_weight = picks.len() as f64 / total;
    let offset = open_uniform(stream);
    picks.fill(0);
    for (next_draw, sum) in (1..).zip(inner) {
        let first_beyond = (sum * picks_per_weight + offset) as i64 as usize;
        if let Some(pick) = picks.get_mut(first_beyond) {
            *pick = next_draw;
        }
    }
    let mut current = 0;
    for pick in picks {
        current = current.max(*pick);
        *pick = current;
    }
}

/// Writes independent picks in ascending order.
///
/// Sorted uniforms are normalised sums of exponentials, so one sweep serves all picks.
fn multinomial(sums: &[f64], stream: &mut Stream, picks: &mut [i64]) {
    let mut reach = 0.0;
    // Each pick holds the bits of its own arrival for now, so that no second array of their size is needed.
    for pick in picks.iter_mut() {
        reach += stream.sample::<f64, _>(Exp1);
        *pick = reach.to_bits() as i64;
    }
    reach += stream.sample::<f64, _>(Exp1);
    let weight_per_arrival = sums[sums.len() - 1] / reach;
    let mut draw = 0;
    for pick in picks {
        let arrival = f64::from_bits(*pick as u64);
        while draw + 1 < sums.len() && sums[draw] <= arrival * weight_per_arrival {
            draw += 1;
        }
        *pick = draw as i64;
    }
}

/// The Fisher-Yates shuffle. Scaling 64 random bits has a bias below 2^-32, and needs no division or retry.
fn shuffle(stream: &mut Stream, picks: &mut [i64]) {
    for last in 1..picks.len() {
        let other = (u128::from(stream.next_u64()) * (last as u128 + 1)) >> 64;
        picks.swap(last, other as usize);
    }
}

/// Fills `picks` with positions in `log_weights`, in random order.
pub fn resample(
    log_weights: &[f64],
    scheme: Scheme,
    stream: &mut Stream,
    picks: &mut [i64],
) -> Result<(), ResampleError> {
    let sums = dispatch!(instruction_set(), simd => cumulative_weights(simd, log_weights))?;
    match scheme {
        Scheme::Systematic => systematic(&sums, stream, picks),
        Scheme::Multinomial => multinomial(&sums, stream, picks),
    }
    shuffle(stream, picks);
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::numeric::random::stream;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn systematic_counts_are_rounded_expectations(
            weights in prop::collection::vec(0u8..4, 1..60), size in 1usize..300, seed: u64,
        ) {
            let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
            prop_assume!(total > 0.0);
            let log_weights: Vec<f64> = weights.iter().map(|&weight| f64::from(weight).ln()).collect();
            let mut picks = vec![0; size];
            resample(&log_weights, Scheme::Systematic, &mut stream(seed, 0), &mut picks).unwrap();
            for (draw, &weight) in weights.iter().enumerate() {
                let count = picks.iter().filter(|&&pick| pick == draw as i64).count() as f64;
                prop_assert!((count - f64::from(weight) * size as f64 / total).abs() < 1.0);
            }
        }
    }
}
