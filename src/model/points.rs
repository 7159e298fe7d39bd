//! Sets of parameter points, and their transposition into vector lanes.

use std::ops::Range;

use crate::model::Model;
use crate::numeric::lanes::*;

#[derive(Clone, Copy)]
pub enum Points<'a> {
    /// One point after another.
    Scattered { values: &'a [f64], count: usize },
    /// Every combination of the axes' values, with the last axis varying fastest.
    Grid(&'a [&'a [f64]]),
}

impl Points<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Scattered { count, .. } => *count,
            Self::Grid(axes) => axes.iter().map(|axis| axis.len()).product(),
        }
    }

    /// Writes one vector for each parameter, holding the points from `first` on. Spare lanes hold real points too.
    #[inline(always)]
    pub fn load<S: Simd>(&self, first: usize, out: &mut [Lanes<S>]) {
        match *self {
            Self::Scattered { values, count } => load_scattered(values, count, first, out),
            Self::Grid(axes) => load_grid(axes, first, out),
        }
    }
}

#[inline(always)]
fn load_scattered<S: Simd>(values: &[f64], count: usize, first: usize, out: &mut [Lanes<S>]) {
    for lane in 0..LANES {
        let point = &values[(first + lane).min(count - 1) * out.len()..];
        for (out, &value) in out.iter_mut().zip(point) {
            out[lane] = value;
        }
    }
}

/// Counts like an odometer: from one lane to the next, an axis moves on if the axis after it has wrapped round.
#[inline(always)]
fn load_grid<S: Simd>(axes: &[&[f64]], first: usize, out: &mut [Lanes<S>]) {
    const EVERY_LANE: u8 = u8::MAX;
    // A bit for each lane in which the axis moves on. The last axis does so in all.
    let mut moves = EVERY_LANE;
    let mut rest = first;
    for (axis, out) in axes.iter().zip(out).rev() {
        let mut position = rest % axis.len();
        rest /= axis.len();
        let mut wraps = 0;
        if moves == 0 {
            *out = splat(out.simd, axis[position]);
        } else if moves == EVERY_LANE && position + LANES <= axis.len() {
            *out = load(out.simd, &axis[position..]);
        } else {
            for lane in 0..LANES {
                let bit = 1 << lane;
                if lane > 0 && moves & bit != 0 {
                    position += 1;
                }
                if position == axis.len() {
                    position = 0;
                    wraps |= bit;
                }
                out[lane] = axis[position];
            }
        }
        moves = wraps;
    }
}

/// A vector of points, in the form that the likelihood wants.
#[derive(Clone, Copy)]
pub struct Draw<'a, S: Simd> {
    pub coefficients: &'a [Lanes<S>],
    /// The Cholesky roots of the effects' covariances.
    pub roots: &'a [Lanes<S>],
    /// What the family derives from the auxiliary parameters.
    pub prepared: &'a [Lanes<S>],
}

/// Consecutive [`Draw`]s in one allocation.
pub struct Draws<S: Simd> {
    values: Vec<Lanes<S>>,
    n_coefficients: usize,
    n_root_entries: usize,
    /// The number of values that each draw takes up.
    draw_len: usize,
    pub count: usize,
}

impl<S: Simd> Draws<S> {
    #[simd]
    pub fn new(simd: S, model: &Model, points: Points, range: Range<usize>) -> Self {
        let scales = &model.priors.scales;
        let kernel = model.family.kernel::<S>();
        let n_coefficients = model.n_coefficients;
        let n_root_entries = scales.n_root_entries();
        let draw_len = n_coefficients + n_root_entries + model.family.traits().n_prepared;
        let count = range.len().div_ceil(LANES);

        let zero = splat(simd, 0.0);
        let mut point = vec![zero; model.n_parameters()];
        let mut scale_values = vec![zero; scales.n_values()];
        let mut values = vec![zero; count * draw_len];
        for (first, out) in range.step_by(LANES).zip(values.chunks_mut(draw_len.max(1))) {
            if scale_values.is_empty() {
                points.load(first, out);
                continue;
            }
            points.load(first, &mut point);
            scales.evaluate(simd, &point[n_coefficients..], &mut scale_values);
            let (coefficients, rest) = out.split_at_mut(n_coefficients);
            let (roots, prepared) = rest.split_at_mut(n_root_entries);
            coefficients.copy_from_slice(&point[..n_coefficients]);
            roots.copy_from_slice(&scale_values[..n_root_entries]);
            kernel.prepare(simd, &scale_values[n_root_entries..], prepared);
        }
        Self { values, n_coefficients, n_root_entries, draw_len, count }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Draw<'_, S> {
        let values = &self.values[index * self.draw_len..][..self.draw_len];
        let (coefficients, rest) = values.split_at(self.n_coefficients);
        let (roots, prepared) = rest.split_at(self.n_root_entries);
        Draw { coefficients, roots, prepared }
    }
}
