//! Exact quantiles without sorting: a histogram tells which few values lie near each rank.

use fearless_simd::u16x32;

use crate::numeric::lanes::*;
use crate::numeric::math::ROUNDER;

const N_BUCKETS: usize = 512;
const BUCKETS_AN_SD: f64 = 80.0;

/// An integer that sorts as the number does, and its inverse. Selection runs twice as fast on integers.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Linearly interpolated, as NumPy's default. The mean and sd only place the buckets, so poor ones cost time alone.
#[simd]
pub fn quantiles<S: Simd>(simd: S, values: &[f64], (mean, sd): (f64, f64), probabilities: &[f64], out: &mut [f64]) {
    let (last, gain) = (values.len() - 1, BUCKETS_AN_SD / sd);
    let mut buckets = vec![0; values.len().next_multiple_of(32)];
    if gain.is_normal() {
        for (bucket, value) in buckets.iter_mut().zip(values) {
            let place = ((value - mean) * gain + (N_BUCKETS / 2) as f64).clamp(0.0, (N_BUCKETS - 1) as f64);
            *bucket = (place + ROUNDER).to_bits() as u16;
        }
    }
    buckets[values.len()..].fill(u16::MAX);
    let mut ends = [0; N_BUCKETS];
    for &bucket in &buckets[..values.len()] {
        ends[usize::from(bucket) % N_BUCKETS] += 1;
    }
    for bucket in 1..N_BUCKETS {
        ends[bucket] += ends[bucket - 1];
    }
    let mut keys = Vec::new();
    for (probability, out) in probabilities.iter().zip(out) {
        let position = probability * last as f64;
        let rank = position as usize;
        let [low, high] = [rank, last.min(rank + 1)].map(|rank| ends.partition_point(|&end| end <= rank));
        keys.clear();
        for (chunk, values) in buckets.as_chunks::<32>().0.iter().zip(values.chunks(32)) {
            let mut near = (u16x32::load_array_ref(simd, chunk) - low as u16).simd_le((high - low) as u16).to_bitmask();
            while near != 0 {
                keys.push(flip(values[near.trailing_zeros() as usize].to_bits() as i64));
                near &= near - 1;
            }
        }
        let (_, &mut key, above) = keys.select_nth_unstable(rank - low.checked_sub(1).map_or(0, |below| ends[below]));
        let next = above.iter().copied().min().unwrap_or(key);
        let [low, high] = [key, next].map(|key| f64::from_bits(flip(key) as u64));
        *out = if low == high || low.is_infinite() || position.fract() == 0.0 {
            low
        } else {
            low + (high - low) * position.fract()
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_infinite_neighbour_gives_no_nan() {
        let (values, mut out) = ([f64::INFINITY, 1.0, f64::NEG_INFINITY], [0.0; 3]);
        dispatch!(level(), simd => quantiles(simd, &values, (f64::NAN, f64::INFINITY), &[0.25, 0.5, 0.75], &mut out));
        assert_eq!(out, [f64::NEG_INFINITY, 1.0, f64::INFINITY]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_buckets_give_the_quantiles_of_a_sort(
            steps in prop::collection::vec(-60i32..60, 2..300),
            sd in prop::sample::select(vec![0.0, 1e-300, 1.0, 1e4, 1e9, f64::INFINITY, f64::NAN]),
            probability in prop_oneof![Just(0.0), Just(1.0), 0.0..1.0],
        ) {
            let values: Vec<f64> = steps.iter().map(|&step| f64::from(step).powi(3)).collect();
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            let position = probability * (values.len() - 1) as f64;
            let (low, high) = (sorted[position as usize], sorted[position.ceil() as usize]);
            for (_, level) in available_levels() {
                let mut out = [0.0];
                dispatch!(level, simd => quantiles(simd, &values, (3.0, sd), &[probability], &mut out));
                prop_assert_eq!(out[0], low + (high - low) * position.fract());
            }
        }
    }
}
