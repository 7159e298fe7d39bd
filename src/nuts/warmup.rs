//! Tuning a team of chains. They share one step, and one centre and sd for each axis.

use crate::numeric::lanes::*;
use crate::nuts::trajectory::State;

/// Steps are angles of a standard normal's orbit. At this one, three steps make about a quarter of the orbit.
const FIRST_STEP: f64 = 0.5;
/// Near a half turn, steps would flip the position without changing its distance from the centre.
const LONGEST_STEP: f64 = 1.0;
/// The step's gain is `GAIN / (GAIN_DELAY + n)^GAIN_DECAY`, at iteration n of a window. A larger gain finds the step
/// sooner, and leaves it noisier.
const GAIN: f64 = 0.7;
/// This damps the first changes in a window, which would otherwise be the largest by far.
const GAIN_DELAY: usize = 3;
/// Robbins and Monro's iteration converges for powers above 1/2 and up to 1.
const GAIN_DECAY: f64 = 0.75;
/// With a high target, one poor iteration is many times the wanted rejection rate. It may at most halve the step.
const LEAST_STEP_RATIO: f64 = 0.5;
/// No window ends before this many iterations. Shorter ones would adapt sooner, from noisier variances.
const SHORTEST_WINDOW: usize = 6;
/// The axes start close to right, so an sd outside this range is a failed estimate, and is ignored.
const PLAUSIBLE_SDS: std::ops::Range<f64> = 1e-6..1e6;

/// Along one axis, the sampler's position x stands for `centre + sd * x`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub centre: f64,
    pub sd: f64,
}

/// Sums over all chains and a window's iterations.
#[derive(Clone, Copy, Default)]
struct Sums {
    values: f64,
    squares: f64,
}

impl Sums {
    #[inline(always)]
    fn add<S: Simd>(&mut self, values: Lanes<S>) {
        self.values += values.reduce_sum();
        self.squares += (values * values).reduce_sum();
    }

    fn mean(self, count: f64) -> f64 {
        self.values / count
    }

    fn variance(self, count: f64) -> f64 {
        let mean = self.mean(count);
        self.squares / count - mean * mean
    }
}

/// What a window has seen along one axis.
#[derive(Clone, Copy, Default)]
struct Window {
    position: Sums,
    gradient: Sums,
}

impl Window {
    /// The normal whose gradient best fits the target's (Seyboldt, Carlson and Carpenter, on Fisher divergence).
    fn best_normal(self, count: f64) -> Option<Axis> {
        let sd = (self.position.variance(count) / self.gradient.variance(count)).sqrt().sqrt();
        let centre = self.position.mean(count) + sd * sd * self.gradient.mean(count);
        PLAUSIBLE_SDS.contains(&sd).then_some(Axis { centre, sd })
    }
}

/// The progress of a warm-up.
///
/// It runs in windows that double in length, and each ends with new axes. Its last quarter tunes the step alone.
pub struct Warmup {
    pub step: f64,
    target_accept: f64,
    length: usize,
    iteration: usize,
    window_start: usize,
    /// One for each axis.
    windows: Vec<Window>,
}

impl Warmup {
    pub fn new(length: usize, target_accept: f64, dimension: usize) -> Self {
        let windows = vec![Window::default(); dimension];
        Self { step: FIRST_STEP, target_accept, length, iteration: 0, window_start: 0, windows }
    }

    pub fn is_over(&self) -> bool {
        self.iteration >= self.length
    }

    /// Learns from the iteration that ended at `state`.
    ///
    /// Returns whether it changed `axes`. If so, `state` has been moved to the new axes, and must be evaluated again.
    #[simd]
    pub fn learn<S: Simd>(&mut self, _simd: S, state: &mut State<S>, acceptance: f64, axes: &mut [Axis]) -> bool {
        self.tune_step(acceptance);
        for ((window, &position), &force) in self.windows.iter_mut().zip(&state.position).zip(&state.force) {
            window.position.add(position);
            window.gradient.add(force - position);
        }
        self.iteration += 1;
        if !self.ends_window() {
            return false;
        }
        let count = (LANES * (self.iteration - self.window_start)) as f64;
        self.window_start = self.iteration;
        for ((window, axis), position) in self.windows.iter_mut().zip(axes).zip(&mut state.position) {
            if let Some(best) = std::mem::take(window).best_normal(count) {
                *position = (*position - best.centre) / best.sd;
                *axis = Axis { centre: axis.centre + axis.sd * best.centre, sd: axis.sd * best.sd };
            }
        }
        true
    }

    /// Robbins and Monro's iteration, on the ratio of rejections to their target, so that one gain suits any target.
    fn tune_step(&mut self, acceptance: f64) {
        let gain = GAIN / ((self.iteration - self.window_start + GAIN_DELAY) as f64).powf(GAIN_DECAY);
        let slack = 1.0 - (1.0 - acceptance) / (1.0 - self.target_accept);
        let ratio = (gain * slack).exp().max(LEAST_STEP_RATIO);
        self.step = (self.step * ratio).min(LONGEST_STEP);
    }

    /// Windows end three quarters of the way through the warm-up, at half of that, at a quarter of it, and so on.
    fn ends_window(&self) -> bool {
        let mut end = self.length * 3 / 4;
        while end > self.iteration {
            end /= 2;
        }
        end == self.iteration && end >= SHORTEST_WINDOW
    }
}
