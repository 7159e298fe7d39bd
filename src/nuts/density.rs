//! The log posterior density and its gradient in the coordinates of [`crate::nuts::coordinates`], whose notation this follows.
//! Each lane holds its own position.

use std::sync::Arc;

use crate::model::points::Points;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp_m1, ln};
use crate::numeric::matrix::{add_product, add_transposed_product, weighted_sum};
use crate::numeric::parallel::{self, Interrupted};
use crate::numeric::random;
use crate::nuts::coordinates::Whitening;
use crate::nuts::likelihood::Joint;
use crate::nuts::shrinkage::Shrinkage;

/// The scales are a small smooth map, differentiated by finite differences. Their error of about this size can only
/// lower the acceptance rate: the density itself is exact.
const DIFFERENCE: f64 = 1e-7;

/// Fits the drifts as the average cross derivative between the scales and the rest, over typical positions.
#[simd]
pub fn with_drifts<S: Simd>(simd: S, whitening: Whitening, seed: u64) -> Whitening {
    const STEP: f64 = 0.5;
    let (whitening, mut stream, zero) = (Arc::new(whitening), random::stream(seed, u64::MAX), splat(simd, 0.0));
    let (n_latent, mut drifts) = (whitening.layout.n_latent, whitening.drifts.clone());
    let (mut position, mut gradient) = (vec![zero; whitening.dimension()], vec![zero; whitening.dimension()]);
    let mut target = Whitened::new(simd, whitening.clone());
    random::fill_normal_lanes(&mut stream, &mut position[..n_latent]);
    // Each position and its mirror image, which cancels the terms that are linear in it.
    for _ in 0..2 {
        for (scale, drift) in drifts.iter_mut().enumerate() {
            for step in [STEP, -STEP] {
                position[n_latent + scale] = splat(simd, step);
                target.log_density(simd, &position, &mut gradient);
                for (drift, slope) in drift.iter_mut().zip(&gradient) {
                    *drift += slope.reduce_sum() / (2.0 * step) / (2 * LANES) as f64;
                }
            }
            position[n_latent + scale] = zero;
        }
        for value in &mut position {
            *value = -*value;
        }
    }
    drop(target);
    // Beyond this the estimate reflects a wall in the likelihood, not a trend.
    drifts.iter_mut().flatten().for_each(|drift| *drift = if drift.abs() < 3.0 { *drift } else { 0.0 });
    Whitening { drifts, ..Arc::into_inner(whitening).expect("the only other owner is gone") }
}

/// What the scales' part of a position means.
struct Placed<S: Simd> {
    coordinates: Vec<Lanes<S>>,
    /// As [`crate::model::scales::Scales::evaluate`] writes them.
    values: Vec<Lanes<S>>,
    /// Of the funnel's directions.
    stretches: Vec<Lanes<S>>,
    log_density: Lanes<S>,
}

impl<S: Simd> Placed<S> {
    fn new(simd: S, whitening: &Whitening) -> Self {
        let (scales, zero) = (&whitening.model.priors.scales, splat(simd, 0.0));
        Self {
            coordinates: vec![zero; scales.n_coordinates()],
            values: vec![zero; scales.n_values()],
            stretches: vec![zero; whitening.funnel_shares.len()],
            log_density: zero,
        }
    }

    /// Moves to `standard`, or a small step beyond it along one axis.
    #[simd]
    fn place(&mut self, simd: S, whitening: &Whitening, standard: &[Lanes<S>], nudged: Option<usize>) {
        let (normal, mut log_jacobian) = (&whitening.scales, splat(simd, 0.0));
        for (index, coordinate) in self.coordinates.iter_mut().enumerate() {
            *coordinate = splat(simd, nudged.map_or(0.0, |axis| DIFFERENCE * normal.root_columns[axis][index]));
        }
        add_product(simd, &normal.root_columns, standard, &mut self.coordinates);
        for ((coordinate, bend), &mean) in self.coordinates.iter_mut().zip(&whitening.bends).zip(&normal.mean) {
            if let Some(bend) = bend {
                let (bent, log_slope) = bend.apply(*coordinate);
                (*coordinate, log_jacobian) = (bent, log_jacobian + log_slope);
            }
            *coordinate += mean;
        }
        for (stretch, shares) in self.stretches.iter_mut().zip(&whitening.funnel_shares) {
            let mut variance = splat(simd, 1.0);
            for ((&share, &coordinate), &mean) in shares.iter().zip(&self.coordinates).zip(&normal.mean) {
                if share > 0.0 {
                    variance = exp_m1(((coordinate - mean) * 2.0).min(600.0)).mul_add(share, variance);
                }
            }
            *stretch = variance.sqrt();
            log_jacobian += ln(*stretch);
        }
        let density = whitening.model.priors.scales.evaluate(simd, &self.coordinates, &mut self.values);
        self.log_density = density.prior + density.jacobian + log_jacobian;
    }
}

/// What the forward pass leaves for the backward pass. A name ending in `_bar` is the density's derivative in it.
pub struct Whitened<S: Simd> {
    whitening: Arc<Whitening>,
    joint: Joint<S>,
    scales: Placed<S>,
    nudged: Placed<S>,
    root_bar: Vec<Lanes<S>>,
    stretch_bar: Vec<Lanes<S>>,
    latent: Vec<Lanes<S>>,
    /// The coefficients' mode less the coefficients.
    shortfall: Vec<Lanes<S>>,
    w: Vec<Lanes<S>>,
    shrinkage: Shrinkage<S>,
}

impl<S: Simd> Whitened<S> {
    pub fn new(simd: S, whitening: Arc<Whitening>) -> Self {
        let (layout, zeros) = (&whitening.layout, |len| vec![splat(simd, 0.0); len]);
        Self {
            joint: Joint::new(simd, &whitening.model, layout),
            scales: Placed::new(simd, &whitening),
            nudged: Placed::new(simd, &whitening),
            root_bar: zeros(whitening.model.priors.scales.n_root_entries()),
            stretch_bar: zeros(whitening.funnel_shares.len()),
            latent: zeros(layout.n_latent),
            shortfall: zeros(whitening.borders.len()),
            w: zeros(layout.n_latent),
            shrinkage: Shrinkage::new(simd, &whitening),
            whitening,
        }
    }

    /// The latent vector and then the scales' coordinates.
    pub fn parameters(&mut self, simd: S, position: &[Lanes<S>]) -> impl Iterator<Item = &Lanes<S>> {
        self.forward(simd, position);
        self.latent.iter().chain(&self.scales.coordinates)
    }

    /// Finds the parameters at a position. Returns the log density of the scales and the effects, with the Jacobian.
    #[simd]
    fn forward(&mut self, simd: S, position: &[Lanes<S>]) -> Lanes<S> {
        let whitening = &*self.whitening;
        let (first, (w, standard)) = (whitening.layout.n_effects, position.split_at(whitening.layout.n_latent));
        self.scales.place(simd, whitening, standard, None);
        self.w.copy_from_slice(w);
        add_product(simd, &whitening.drifts, standard, &mut self.w);
        for (w, &stretch) in self.w[first..].iter_mut().zip(&self.scales.stretches) {
            *w *= stretch;
        }
        self.shortfall.fill(splat(simd, 0.0));
        add_product(simd, &whitening.coefficients.root_columns, &self.w[first..], &mut self.shortfall);
        for (index, &mean) in whitening.coefficients.mean.iter().enumerate() {
            (self.latent[first + index], self.shortfall[index]) =
                (self.shortfall[index] + mean, -self.shortfall[index]);
        }
        for (out, &score) in self.shrinkage.scores.iter_mut().zip(&whitening.scores) {
            *out = splat(simd, score);
        }
        add_product(simd, &whitening.borders, &self.shortfall, &mut self.shrinkage.scores);
        let effects = self.shrinkage.forward(simd, whitening, &self.scales.values, &self.w, &mut self.latent);
        self.scales.log_density + effects + whitening.log_constant
    }

    /// The density's slope along one of the scales' axes, through all that [`Placed`] holds.
    #[inline(always)]
    fn scale_slope(&mut self, simd: S, standard: &[Lanes<S>], axis: usize) -> Lanes<S> {
        self.nudged.place(simd, &self.whitening, standard, Some(axis));
        let bars = self.root_bar.iter().chain(&self.joint.auxiliary_gradient).chain(&self.stretch_bar);
        let [moved, centre] = [&self.nudged, &self.scales].map(|at| at.values.iter().chain(&at.stretches));
        let mut change = self.nudged.log_density - self.scales.log_density;
        for ((&moved, &centre), &bar) in moved.zip(centre).zip(bars) {
            change = (moved - centre).mul_add(bar, change);
        }
        change * DIFFERENCE.recip()
    }

    /// Also writes the gradient.
    #[simd]
    pub fn log_density(&mut self, simd: S, position: &[Lanes<S>], gradient: &mut [Lanes<S>]) -> Lanes<S> {
        let mut total = self.forward(simd, position);
        let (model, layout) = (&*self.whitening.model, &self.whitening.layout);
        let (first, n_latent, auxiliary) =
            (layout.n_effects, layout.n_latent, &self.scales.values[self.root_bar.len()..]);
        total += self.joint.evaluate(simd, model, layout, &self.latent, auxiliary);
        total += model.priors.coefficients.log_density(simd, &self.latent[first..], &mut self.joint.gradient[first..]);
        let (w_bar, standard_bar) = gradient.split_at_mut(n_latent);
        w_bar[..first].copy_from_slice(&self.w[..first]);
        w_bar[first..].fill(splat(simd, 0.0));
        let (whitening, roots) = (&*self.whitening, (&self.scales.values[..], &mut self.root_bar[..]));
        self.shrinkage.backward(simd, whitening, roots, w_bar, &mut self.joint.gradient);
        let coefficient_bar = &mut self.joint.gradient[first..];
        add_transposed_product(simd, &whitening.borders, 0, &self.shrinkage.scores, coefficient_bar);
        add_transposed_product(simd, &whitening.coefficients.root_columns, 0, coefficient_bar, &mut w_bar[first..]);
        for (index, &stretch) in self.scales.stretches.iter().enumerate() {
            self.stretch_bar[index] = w_bar[first + index] * self.w[first + index] / stretch;
            w_bar[first + index] *= stretch;
        }
        for (axis, bar) in standard_bar.iter_mut().enumerate() {
            *bar = self.scale_slope(simd, &position[n_latent..], axis)
                + weighted_sum(simd, &self.whitening.drifts[axis], w_bar);
        }
        total
    }
}

#[derive(Clone, Copy)]
pub enum Wanted {
    Gradients,
    Parameters,
}

/// Writes a row of `out` for each position. With gradients, it also returns the log densities.
pub fn at_positions<S: Simd>(
    simd: S,
    whitening: &Arc<Whitening>,
    positions: Points,
    wanted: Wanted,
    out: &mut [f64],
) -> Result<Vec<f64>, Interrupted> {
    const TASK_LEN: usize = 8 * LANES;
    let (dimension, cost) = (whitening.dimension(), 2 * whitening.model.n_rows() * positions.count());
    let values = parallel::map(out.chunks_mut(TASK_LEN * dimension).enumerate(), cost, |(task, out)| {
        let (mut target, mut values) = (Whitened::new(simd, whitening.clone()), Vec::new());
        let [mut position, mut results] = [(); 2].map(|()| vec![splat(simd, 0.0); dimension]);
        for (first, out) in (task * TASK_LEN..).step_by(LANES).zip(out.chunks_mut(LANES * dimension)) {
            positions.load(first, &mut position);
            match wanted {
                Wanted::Gradients => values.extend(target.log_density(simd, &position, &mut results).as_slice()),
                Wanted::Parameters => results = target.parameters(simd, &position).copied().collect(),
            }
            for (lane, out) in out.chunks_mut(dimension).enumerate() {
                out.iter_mut().zip(&results).for_each(|(out, result)| *out = result[lane]);
            }
        }
        values
    })?;
    Ok(values.into_iter().flatten().take(positions.count()).collect())
}
