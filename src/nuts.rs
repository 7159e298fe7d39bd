//! Chains of the No-U-Turn sampler, from nuts-rs, on the whitened posterior.

use std::collections::HashMap;
use std::sync::Arc;

use nuts_rs::Chain as _;
use nuts_rs::{CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, KineticEnergyKind, LogpError, Settings};

use crate::random;
use crate::whitened::{self, Density};
use crate::whitening::Whitening;

#[derive(Debug, thiserror::Error)]
#[error("the sampler stopped: {0}")]
pub struct SamplerError(String);

#[derive(Debug, thiserror::Error)]
#[error("the density or its gradient is not finite")]
struct NotFinite;

impl LogpError for NotFinite {
    /// It then counts as a divergence, which the diagnostics report.
    fn is_recoverable(&self) -> bool {
        true
    }
}

struct Target {
    density: Box<dyn Density>,
    dimension: usize,
}

impl HasDims for Target {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.dimension as u64)])
    }
}

impl CpuLogpFunc for Target {
    type LogpError = NotFinite;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.dimension
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, NotFinite> {
        Some(self.density.log_density(position, gradient)).filter(|value| value.is_finite()).ok_or(NotFinite)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(&mut self, _: &mut R, position: &[f64]) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}

#[derive(Clone, Copy)]
pub struct Tuning {
    pub warmup: u64,
    pub target_accept: f64,
    pub seed: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub divergences: u64,
    pub gradients: u64,
}

pub struct Chain {
    sampler: <DiagNutsSettings as Settings>::Chain<CpuMath<Target>>,
    dimension: usize,
}

// SAFETY: the sampler is not `Send` only because its pool of states uses `Rc`. Every handle to that pool lives inside
// this struct, and none is lent out, so they all move between threads together.
unsafe impl Send for Chain {}

impl Chain {
    /// Starts from a draw of the approximation, or nearer to its centre if the density vanishes there.
    pub fn new(whitening: &Arc<Whitening>, tuning: Tuning, index: u64) -> Result<Self, SamplerError> {
        let mut settings = DiagNutsSettings { num_tune: tuning.warmup, ..Default::default() };
        settings.adapt_options.step_size_settings.target_accept = tuning.target_accept;
        // This integrator is exact for a standard normal, so steps are limited only by what whitening left undone.
        settings.trajectory_kind = KineticEnergyKind::ExactNormal;
        // Near a half turn, steps would flip the position without changing its distance from the centre.
        settings.adapt_options.step_size_settings.adapt_options.dual_average.max_step_size = 1.0;
        let (dimension, mut stream) = (whitening.dimension(), random::stream(tuning.seed, index));
        let target = Target { density: whitened::density(whitening.clone()), dimension };
        let failed = |error| SamplerError(format!("{error:#}"));
        let mut sampler = settings.new_chain(index, CpuMath::new(target), &mut stream).map_err(failed)?;
        let mut start = vec![0.0; dimension];
        random::fill_normal(&mut stream, &mut start);
        let mut density = whitened::density(whitening.clone());
        let mut at = |position: &[f64]| density.log_density(position, &mut vec![0.0; dimension]);
        // A standard normal falls by half the dimension, on average.
        let lowest = at(&vec![0.0; dimension]) - 2.0 * dimension as f64 - 10.0;
        for _ in 0..50 {
            if at(&start) > lowest {
                break;
            }
            start.iter_mut().for_each(|value| *value *= 0.7);
        }
        sampler.set_position(&start).map_err(failed)?;
        Ok(Self { sampler, dimension })
    }

    /// Fills `out` with every `thin`th position.
    pub fn advance(&mut self, thin: usize, out: &mut [f64]) -> Result<Tally, SamplerError> {
        let mut tally = Tally::default();
        for out in out.chunks_mut(self.dimension) {
            for _ in 0..thin {
                let (position, progress) = self.sampler.draw().map_err(|error| SamplerError(format!("{error:#}")))?;
                tally.divergences += u64::from(progress.diverging && !progress.tuning);
                tally.gradients += progress.num_steps;
                out.copy_from_slice(&position);
            }
        }
        Ok(tally)
    }
}
