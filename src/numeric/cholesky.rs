//! The small triangular algebra of one level's effects. Each lane holds its own matrices.
//!
//! The effects are `root * v`, where v is standard normal a priori. Matrices lie row by row. Callers that know the
//! width at compile time get loops that are fully unrolled.

#![allow(clippy::needless_range_loop, reason = "small matrices read best with indices")]

use crate::numeric::lanes::*;

/// Writes to `lower` the Cholesky root L of v's precision, so that L L' = I + root' hessian root.
///
/// The diagonal holds the reciprocals of L's diagonal, so that solving needs no division.
#[inline(always)]
pub fn precision_root<S: Simd, H: Copy + SimdInto<Lanes<S>, S>>(
    simd: S,
    width: usize,
    root: &[Lanes<S>],
    hessian: &[H],
    lower: &mut [Lanes<S>],
) {
    for a in 0..width {
        // Form row a of the precision.
        for b in 0..=a {
            lower[a * width + b] = splat(simd, f64::from(a == b));
        }
        for j in 0..width {
            let mut product = splat(simd, 0.0);
            for i in a..width {
                product = root[i * width + a].mul_add(hessian[i * width + j], product);
            }
            for b in 0..=a.min(j) {
                lower[a * width + b] = product.mul_add(root[j * width + b], lower[a * width + b]);
            }
        }
        // Turn it into row a of L.
        for b in 0..=a {
            let mut entry = lower[a * width + b];
            for k in 0..b {
                entry -= lower[a * width + k] * lower[b * width + k];
            }
            // No pivot of such a matrix is below 1, whatever rounding says.
            lower[a * width + b] = if a == b { entry.max(1.0).sqrt().recip() } else { entry * lower[b * width + b] };
        }
    }
}

/// Replaces x by L^-1 x, for a result of [`precision_root`].
#[inline(always)]
pub fn solve<S: Simd>(lower: &[Lanes<S>], x: &mut [Lanes<S>]) {
    let width = x.len();
    for a in 0..width {
        for b in 0..a {
            x[a] -= lower[a * width + b] * x[b];
        }
        x[a] *= lower[a * width + a];
    }
}

/// Replaces x by L^-T x, for a result of [`precision_root`].
#[inline(always)]
pub fn solve_transposed<S: Simd>(lower: &[Lanes<S>], x: &mut [Lanes<S>]) {
    let width = x.len();
    for a in (0..width).rev() {
        for b in a + 1..width {
            x[a] -= lower[b * width + a] * x[b];
        }
        x[a] *= lower[a * width + a];
    }
}

/// Replaces x by `root * x`, for a lower triangular root.
#[inline(always)]
pub fn times<S: Simd>(root: &[Lanes<S>], x: &mut [Lanes<S>]) {
    let width = x.len();
    for a in (0..width).rev() {
        x[a] *= root[a * width + a];
        for b in 0..a {
            x[a] = root[a * width + b].mul_add(x[b], x[a]);
        }
    }
}

/// Replaces x by `root' * x`, for a lower triangular root.
#[inline(always)]
pub fn times_transposed<S: Simd>(root: &[Lanes<S>], x: &mut [Lanes<S>]) {
    let width = x.len();
    for a in 0..width {
        x[a] *= root[a * width + a];
        for b in a + 1..width {
            x[a] = root[b * width + a].mul_add(x[b], x[a]);
        }
    }
}
