//! Exact quantiles without sorting: a histogram tells which few values lie near each rank.

use fearless_simd::u16x32;

use crate::numeric::lanes::*;
use crate::numeric::math::ROUNDER;

/// More buckets would leave fewer values to select from, and take longer to add up.
const N_BUCKETS: usize = 512;
/// The buckets then span 3.2 sds on each side of the mean. Values beyond that share the two end buckets.
const BUCKETS_AN_SD: f64 = 80.0;
/// The number of bucket indices in one `u16x32`.
const VECTOR_LEN: usize = 32;

/// The mean and sd of some values.
#[derive(Clone, Copy)]
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
}

/// Turns a float's bits into an integer that sorts as the float does, and back. Selection is twice as fast on integers.
fn flip(bits: i64) -> i64 {
    let sign_in_every_bit = (bits >> 63) as u64;
    bits ^ (sign_in_every_bit >> 1) as i64
}

fn to_key(value: f64) -> i64 {
    flip(value.to_bits() as i64)
}

fn from_key(key: i64) -> f64 {
    f64::from_bits(flip(key) as u64)
}

struct Histogram {
    /// Each value's bucket. It is padded to whole vectors with an index that no bucket has.
    buckets: Vec<u16>,
    /// For each bucket, the number of values in it and all lower ones.
    ends: [usize; N_BUCKETS],
}

impl Histogram {
    #[inline(always)]
    fn new(values: &[f64], moments: Moments) -> Self {
        let mut buckets = vec![0; values.len().next_multiple_of(VECTOR_LEN)];
        buckets[values.len()..].fill(u16::MAX);
        let gain = BUCKETS_AN_SD / moments.sd;
        // Without a usable sd, all the values stay in the first bucket.
        if gain.is_normal() {
            for (bucket, value) in buckets.iter_mut().zip(values) {
                let place = (value - moments.mean) * gain + (N_BUCKETS / 2) as f64;
                *bucket = (place.clamp(0.0, (N_BUCKETS - 1) as f64) + ROUNDER).to_bits() as u16;
            }
        }
        let mut ends = [0; N_BUCKETS];
        for &bucket in &buckets[..values.len()] {
            // The remainder spares a bounds check.
            ends[usize::from(bucket) % N_BUCKETS] += 1;
        }
        for bucket in 1..N_BUCKETS {
            ends[bucket] += ends[bucket - 1];
        }
        Self { buckets, ends }
    }

    /// The value of a rank, counted from 0, and that of the next rank if there is one. `keys` is working space.
    #[inline(always)]
    fn neighbours<S: Simd>(&self, simd: S, values: &[f64], rank: usize, keys: &mut Vec<i64>) -> (f64, f64) {
        let next_rank = (rank + 1).min(values.len() - 1);
        let first_bucket = self.ends.partition_point(|&end| end <= rank);
        let last_bucket = self.ends.partition_point(|&end| end <= next_rank);
        keys.clear();
        let (vectors, _) = self.buckets.as_chunks::<VECTOR_LEN>();
        for (buckets, values) in vectors.iter().zip(values.chunks(VECTOR_LEN)) {
            // Lower buckets wrap round to large offsets, so one comparison tests both ends.
            let offsets = u16x32::load_array_ref(simd, buckets) - first_bucket as u16;
            let mut near = offsets.simd_le((last_bucket - first_bucket) as u16).to_bitmask();
            while near != 0 {
                keys.push(to_key(values[near.trailing_zeros() as usize]));
                near &= near - 1;
            }
        }
        let n_lower = if first_bucket == 0 { 0 } else { self.ends[first_bucket - 1] };
        let (_, &mut key, above) = keys.select_nth_unstable(rank - n_lower);
        let next_key = above.iter().copied().min().unwrap_or(key);
        (from_key(key), from_key(next_key))
    }
}

/// Writes a quantile for each probability, interpolated linearly as in NumPy's default.
///
/// The moments only place the buckets, so poor ones cost time but not accuracy.
#[simd]
pub fn quantiles<S: Simd>(simd: S, values: &[f64], moments: Moments, probabilities: &[f64], out: &mut [f64]) {
    let histogram = Histogram::new(values, moments);
    let mut keys = Vec::new();
    for (probability, out) in probabilities.iter().zip(out) {
        let position = probability * (values.len() - 1) as f64;
        let (low, high) = histogram.neighbours(simd, values, position as usize, &mut keys);
        // In these cases, interpolating next to an infinite value would give NaN.
        let is_low = low == high || low.is_infinite() || position.fract() == 0.0;
        *out = if is_low { low } else { low + (high - low) * position.fract() };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_infinite_neighbour_gives_no_nan() {
        let values = [f64::INFINITY, 1.0, f64::NEG_INFINITY];
        let moments = Moments { mean: f64::NAN, sd: f64::INFINITY };
        let mut out = [0.0; 3];
        dispatch!(instruction_set(), simd => quantiles(simd, &values, moments, &[0.25, 0.5, 0.75], &mut out));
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
            let low = sorted[position as usize];
            let high = sorted[position.ceil() as usize];
            let moments = Moments { mean: 3.0, sd };
            for (_, level) in available_instruction_sets() {
                let mut out = [0.0];
                dispatch!(level, simd => quantiles(simd, &values, moments, &[probability], &mut out));
                prop_assert_eq!(out[0], low + (high - low) * position.fract());
            }
        }
    }
}
