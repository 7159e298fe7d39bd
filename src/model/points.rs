//! Sets of parameter points, and their transposition into vector lanes.

use std::ops::Range;

use crate::family::Kernel;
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
            Self::Scattered { values, count } => {
                for lane in 0..LANES {
                    let point = &values[(first + lane).min(count - 1) * out.len()..];
                    for (out, &value) in out.iter_mut().zip(point) {
                        out[lane] = value;
                    }
                }
            }
            Self::Grid(axes) => {
                // Like an odometer: a lane steps along an axis when it has wrapped round the one after.
                let (mut rest, mut steps) = (first, u8::MAX);
                for (axis, out) in axes.iter().zip(out).rev() {
                    let mut position = rest % axis.len();
                    rest /= axis.len();
                    if steps == 0 {
                        *out = splat(out.simd, axis[position]);
                    } else if steps == u8::MAX && position + LANES <= axis.len() {
                        (*out, steps) = (load(out.simd, &axis[position..]), 0);
                    } else {
                        let stepping = std::mem::take(&mut steps);
                        for lane in 0..LANES {
                            position += usize::from(lane > 0 && stepping >> lane & 1 == 1);
                            if position == axis.len() {
                                (position, steps) = (0, steps | 1 << lane);
                            }
                            out[lane] = axis[position];
                        }
                    }
                }
            }
        }
    }
}

/// A vector of points, in the form that the likelihood wants.
#[derive(Clone, Copy)]
pub struct Draw<'a, S: Simd> {
    pub coefficients: &'a [Lanes<S>],
    /// The Cholesky roots of the effects' covariances.
    pub roots: &'a [Lanes<S>],
    pub prepared: &'a [Lanes<S>],
}

/// Consecutive [`Draw`]s in one allocation.
pub struct Draws<S: Simd> {
    values: Vec<Lanes<S>>,
    /// Where each draw's roots and prepared values start, and where it ends.
    bounds: [usize; 3],
    pub count: usize,
}

/// Prepares each stratum's auxiliary parameters.
#[inline(always)]
pub fn prepare<S: Simd>(simd: S, kernel: &dyn Kernel<S>, auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
    if !auxiliary.is_empty() {
        let traits = kernel.traits();
        for (auxiliary, prepared) in auxiliary.chunks(traits.n_auxiliary).zip(prepared.chunks_mut(traits.n_prepared)) {
            kernel.prepare(simd, auxiliary, prepared);
        }
    }
}

impl<S: Simd> Draws<S> {
    #[simd]
    pub fn new(simd: S, model: &Model, points: Points, range: Range<usize>) -> Self {
        let (scales, kernel, zero) = (&model.priors.scales, model.family.kernel::<S>(), splat(simd, 0.0));
        let (n_coefficients, n_roots) = (model.n_coefficients, scales.n_root_entries());
        let n_prepared = kernel.traits().n_prepared_for(scales.auxiliary.len());
        let bounds = [n_coefficients, n_coefficients + n_roots, n_coefficients + n_roots + n_prepared];
        let (mut point, mut scale_values) = (vec![zero; model.n_parameters()], vec![zero; scales.n_values()]);
        let count = range.len().div_ceil(LANES);
        let mut values = vec![zero; count * bounds[2]];
        for (first, out) in range.step_by(LANES).zip(values.chunks_mut(bounds[2].max(1))) {
            if scale_values.is_empty() {
                points.load(first, out);
                continue;
            }
            points.load(first, &mut point);
            scales.evaluate(simd, &point[n_coefficients..], &mut scale_values);
            out[..bounds[0]].copy_from_slice(&point[..n_coefficients]);
            out[bounds[0]..bounds[1]].copy_from_slice(&scale_values[..n_roots]);
            prepare(simd, kernel, &scale_values[n_roots..], &mut out[bounds[1]..]);
        }
        Self { values, bounds, count }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Draw<'_, S> {
        let [roots, prepared, end] = self.bounds;
        let values = &self.values[index * end..][..end];
        Draw { coefficients: &values[..roots], roots: &values[roots..prepared], prepared: &values[prepared..] }
    }
}
