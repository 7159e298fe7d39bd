//! Random streams named by a seed and a key, so that any piece of work can be redone alone.

use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{ChiSquared, StandardNormal};

use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};

pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

pub fn stream(seed: u64, key: u64) -> Stream {
    // Scramble the seed first, or (seed, key) and (key, seed) would be one stream.
    let scrambled = Stream::seed_from_u64(seed).next_u64();
    Stream::seed_from_u64(scrambled ^ key)
}

/// Uniform on (0, 1), without either end.
#[inline(always)]
pub fn open_uniform(stream: &mut Stream) -> f64 {
    let from_one_to_two = f64::from_bits(1f64.to_bits() | (stream.next_u64() >> 12));
    // Those values are EPSILON apart and include 1, so half of that spacing keeps the result off both ends.
    from_one_to_two - (1.0 - f64::EPSILON / 2.0)
}

#[inline(always)]
pub fn fill_normal(stream: &mut Stream, out: &mut [f64]) {
    for value in out {
        *value = stream.sample(StandardNormal);
    }
}

/// An [`open_uniform`] draw in each lane.
#[inline(always)]
pub fn uniform<S: Simd>(simd: S, stream: &mut Stream) -> Lanes<S> {
    let mut values = [0.0; LANES];
    for value in &mut values {
        *value = open_uniform(stream);
    }
    Lanes::load_array(simd, values)
}

#[inline(always)]
pub fn fill_normal_lanes<S: Simd>(stream: &mut Stream, out: &mut [Lanes<S>]) {
    for lanes in out {
        fill_normal(stream, lanes.as_mut_slice());
    }
}

/// Fills dimension x `count` with draws of a standard multivariate Student t. `chi_squared` has its `df`.
pub fn student_draws(stream: &mut Stream, df: f64, chi_squared: ChiSquared<f64>, count: usize, out: &mut [f64]) {
    let stretches: Vec<f64> = (0..count).map(|_| (df / stream.sample(chi_squared)).sqrt()).collect();
    for coordinate in out.chunks_mut(count.max(1)) {
        for (value, stretch) in coordinate.iter_mut().zip(&stretches) {
            *value = stretch * stream.sample::<f64, _>(StandardNormal);
        }
    }
}

/// Fills one equal share of `out` for each key with standard normal draws from that key's stream.
pub fn keyed_normals(seed: u64, keys: &[u64], out: &mut [f64]) -> Result<(), Interrupted> {
    let nanoseconds = 2 * out.len();
    let share = out.len() / keys.len().max(1);
    let tasks = keys.iter().zip(out.chunks_mut(share.max(1)));
    parallel::for_each(tasks, nanoseconds, |(&key, out)| fill_normal(&mut stream(seed, key), out))
}
