//! Tuning chains that share their step, and the centre and scale of each coordinate.

use crate::numeric::lanes::*;
use crate::nuts::trajectory::Point;

const FIRST_STEP: f64 = 0.5;
/// Near a half turn, steps would flip the position without changing its distance from the centre.
const LONGEST_STEP: f64 = 1.0;
const SHORTEST_WINDOW: usize = 6;

/// The sampler's position x stands for `centre + scale * x`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub centre: f64,
    pub scale: f64,
}

/// Sums over a window of iterations, and of the squares.
#[derive(Clone, Copy, Default)]
struct Moments([f64; 2]);

impl Moments {
    #[inline(always)]
    fn add<S: Simd>(&mut self, values: Lanes<S>) {
        self.0 = [self.0[0] + values.reduce_sum(), self.0[1] + (values * values).reduce_sum()];
    }

    fn mean_and_variance(self, count: f64) -> (f64, f64) {
        let mean = self.0[0] / count;
        (mean, self.0[1] / count - mean * mean)
    }
}

/// Windows double in length. Each ends with new axes, and the last quarter of the warm-up tunes the step alone.
pub struct Warmup {
    pub step: f64,
    target_accept: f64,
    length: usize,
    iteration: usize,
    window_start: usize,
    /// For each coordinate, of the position and of the gradient.
    moments: Vec<[Moments; 2]>,
}

impl Warmup {
    pub fn new(length: usize, target_accept: f64, dimension: usize) -> Self {
        let moments = vec![Default::default(); dimension];
        Self { step: FIRST_STEP, target_accept, length, iteration: 0, window_start: 0, moments }
    }

    pub fn is_over(&self) -> bool {
        self.iteration >= self.length
    }

    /// Learns from an iteration. Returns whether it changed `axes`, and so the position, whose force is then stale.
    #[simd]
    pub fn learn<S: Simd>(&mut self, _simd: S, point: &mut Point<S>, acceptance: f64, axes: &mut [Axis]) -> bool {
        // Robbins and Monro, on the ratio of rejections to their target, so that one gain suits any target.
        let gain = 0.7 / ((self.iteration - self.window_start + 3) as f64).powf(0.75);
        let slack = 1.0 - (1.0 - acceptance) / (1.0 - self.target_accept);
        self.step = (self.step * (gain * slack).exp().max(0.5)).min(LONGEST_STEP);
        for ((moments, &position), &force) in self.moments.iter_mut().zip(&point.position).zip(&point.force) {
            moments[0].add(position);
            moments[1].add(force - position);
        }
        self.iteration += 1;
        let mut ends = std::iter::successors(Some(self.length * 3 / 4), |end| Some(end / 2));
        if self.iteration < SHORTEST_WINDOW || ends.find(|&end| end <= self.iteration) != Some(self.iteration) {
            return false;
        }
        let count = (LANES * (self.iteration - self.window_start)) as f64;
        self.window_start = self.iteration;
        for ((moments, axis), position) in self.moments.iter_mut().zip(axes).zip(&mut point.position) {
            // The normal whose gradient best fits the target's (Seyboldt, Carlson and Carpenter, on Fisher divergence).
            let [(mean, variance), (slope, slope_variance)] =
                std::mem::take(moments).map(|each| each.mean_and_variance(count));
            let scale = (variance / slope_variance).sqrt().sqrt();
            if (1e-6..1e6).contains(&scale) {
                let centre = mean + scale * scale * slope;
                *position = (*position - centre) / scale;
                *axis = Axis { centre: axis.centre + axis.scale * centre, scale: axis.scale * scale };
            }
        }
        true
    }
}
