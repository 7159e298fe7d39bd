//! How well chains have mixed: their effective sample size and R-hat.
//!
//! Vehtari et al. (2021), with Geyer's initial monotone sequence, but without their rank normalisation.

use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};

struct Mixing {
    ess: f64,
    rhat: f64,
}

/// Chains that are each split in two, so that a trend shows as a difference between their halves.
struct Halves {
    /// The length of one half.
    len: usize,
    /// Each half's draws less its own mean, half after half.
    centred: Vec<f64>,
    /// The mean variance within a half.
    within: f64,
    /// The estimate of the posterior variance, which also counts the differences between halves.
    total: f64,
}

impl Halves {
    #[inline(always)]
    fn new<S: Simd>(simd: S, draws: &[f64], n_chains: usize) -> Self {
        let chain_len = draws.len() / n_chains;
        let len = chain_len / 2;
        let mut centred = Vec::with_capacity(draws.len());
        let mut means = Vec::new();
        for chain in draws.chunks_exact(chain_len).take(n_chains) {
            for half in chain.chunks_exact(len).take(2) {
                let mean = sum_of(simd, half) / len as f64;
                centred.extend(half.iter().map(|draw| draw - mean));
                means.push(mean);
            }
        }
        let grand_mean = means.iter().sum::<f64>() / means.len() as f64;
        let between = means.iter().map(|mean| (mean - grand_mean).powi(2)).sum::<f64>() / (means.len() - 1) as f64;
        let mean_square = dot(simd, &centred, &centred) / centred.len() as f64;
        Self { len, centred, within: mean_square * len as f64 / (len - 1) as f64, total: mean_square + between }
    }

    /// The number of draws that are worth one independent draw.
    ///
    /// Autocorrelations are summed in pairs of lags. The sum stops at the first pair that is not positive, and no pair
    /// counts for more than the one before.
    #[inline(always)]
    fn autocorrelation_time<S: Simd>(&self, simd: S) -> f64 {
        let count = self.centred.len() as f64;
        let mut time = -1.0;
        let mut least_pair = f64::INFINITY;
        for lag in (0..self.len - 1).step_by(2) {
            let mut products = 0.0;
            for half in self.centred.chunks(self.len) {
                products += dot(simd, &half[lag..], half) + dot(simd, &half[lag + 1..], half);
            }
            let pair = 2.0 - (2.0 * self.within - products / count) / self.total;
            if pair <= 0.0 {
                break;
            }
            least_pair = least_pair.min(pair);
            time += 2.0 * least_pair;
        }
        // Antithetic chains can give a time near zero. As in Stan, S draws count for at most S log10(S).
        f64::max(time, 1.0 / count.log10())
    }
}

#[simd]
fn mixing<S: Simd>(simd: S, draws: &[f64], n_chains: usize) -> Mixing {
    let halves = Halves::new(simd, draws, n_chains);
    let count = halves.centred.len() as f64;
    if halves.total == 0.0 {
        return Mixing { ess: count, rhat: 1.0 };
    }
    Mixing { ess: count / halves.autocorrelation_time(simd), rhat: (halves.total / halves.within).sqrt() }
}

/// For each run of `n_draws` values, which lie chain after chain, writes a row of `out`: the ESS and R-hat.
pub fn chain_diagnostics(draws: &[f64], n_draws: usize, n_chains: usize, out: &mut [f64]) -> Result<(), Interrupted> {
    let nanoseconds = 2 * draws.len();
    parallel::for_each(draws.chunks(n_draws).zip(out.chunks_mut(2)), nanoseconds, |(draws, out)| {
        let Mixing { ess, rhat } = dispatch!(instruction_set(), simd => mixing(simd, draws, n_chains));
        out.copy_from_slice(&[ess, rhat]);
    })
}
