//! The vector type that every kernel works on, and the choice of instruction set.

use std::ops::{AddAssign, Mul};
use std::sync::RwLock;

pub use fearless_simd::prelude::*;
pub use fearless_simd::{Level, dispatch};
pub use fearless_simd_macros::simd;

/// Vectors have this length on every instruction set. Narrower ones use several registers, which hides latency.
pub const LANES: usize = 8;
pub type Lanes<S> = fearless_simd::f64x8<S>;
pub type Mask<S> = fearless_simd::mask64x8<S>;

/// A plain number, or one in each lane.
pub trait Number: Copy + AddAssign + Mul<f64, Output = Self> {}
impl<T: Copy + AddAssign + Mul<f64, Output = T>> Number for T {}

static CHOSEN: RwLock<Option<Level>> = RwLock::new(None);

/// The instruction set in use: the machine's best, unless [`set_instruction_set`] chose another.
pub fn instruction_set() -> Level {
    CHOSEN.read().expect("no writer panics").unwrap_or_else(Level::new)
}

pub fn set_instruction_set(set: Level) {
    *CHOSEN.write().expect("no writer panics") = Some(set);
}

/// Every instruction set that this machine can run, best first.
pub fn available_instruction_sets() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let mut sets = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        sets.extend(best.as_avx512().map(|simd| ("avx512", simd.level())));
        sets.extend(best.as_avx2().map(|simd| ("avx2", simd.level())));
        sets.extend(best.as_sse2().map(|simd| ("sse2", simd.level())));
    }
    #[cfg(target_arch = "aarch64")]
    sets.extend(best.as_neon().map(|simd| ("neon", simd.level())));
    sets.push(("scalar", Level::fallback()));
    sets
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Lanes<S> {
    Lanes::splat(simd, value)
}

/// Loads the first values of a slice. A short slice is padded with `padding`.
#[inline(always)]
pub fn load_or<S: Simd>(simd: S, values: &[f64], padding: f64) -> Lanes<S> {
    if let Some(full) = values.first_chunk::<LANES>() {
        return Lanes::load_array_ref(simd, full);
    }
    Lanes::from_fn(simd, |lane| values.get(lane).copied().unwrap_or(padding))
}

/// Loads the first values of a slice that is not empty. Spare lanes repeat a real value, so they stay valid inputs.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64]) -> Lanes<S> {
    load_or(simd, values, values[0])
}

/// Writes as many lanes as fit at the start of `out`.
#[inline(always)]
pub fn store<S: Simd>(lanes: Lanes<S>, out: &mut [f64]) {
    match out.first_chunk_mut::<LANES>() {
        Some(full) => lanes.store_array(full),
        None => out.copy_from_slice(&lanes.as_slice()[..out.len()]),
    }
}

/// The sum of the products of `left` with the first values of `right`, which may be longer.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    let (left_vectors, left_rest) = left.as_chunks::<LANES>();
    let (right_vectors, right_rest) = right[..left.len()].as_chunks::<LANES>();
    // Two running sums take turns, so that one addition need not wait for the last.
    let mut sum = splat(simd, 0.0);
    let mut other = splat(simd, 0.0);
    for (a, b) in left_vectors.iter().zip(right_vectors) {
        sum = Lanes::load_array_ref(simd, a).mul_add(*b, sum);
        (sum, other) = (other, sum);
    }
    let mut total = (sum + other).reduce_sum();
    for (a, b) in left_rest.iter().zip(right_rest) {
        total += a * b;
    }
    total
}

/// `out += multiplier * values`, which the compiler vectorises at the caller's instruction set.
#[inline(always)]
pub fn add_scaled(out: &mut [f64], multiplier: f64, values: &[f64]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out += multiplier * value;
    }
}

#[inline(always)]
pub fn max_of<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut peak = splat(simd, f64::NEG_INFINITY);
    for chunk in values.chunks(LANES) {
        peak = peak.max(load(simd, chunk));
    }
    peak.reduce_max()
}

#[inline(always)]
pub fn sum_of<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut sum = splat(simd, 0.0);
    for chunk in values.chunks(LANES) {
        sum += load_or(simd, chunk, 0.0);
    }
    sum.reduce_sum()
}
