//! The log posterior density and its gradient in the coordinates of [`crate::nuts::coordinates`].
//!
//! The notation is that module's, and each lane holds its own position. A forward pass finds the parameters, and a
//! backward pass carries the gradient back to the position. A name ending in `_bar` is the log density's derivative in
//! the thing named.

use std::sync::Arc;

use crate::model::points::Points;
use crate::numeric::lanes::*;
use crate::numeric::matrix::{add_product, add_transposed_product, weighted_sum};
use crate::numeric::parallel::{self, Interrupted};
use crate::nuts::coordinates::Coordinates;
use crate::nuts::likelihood::Joint;
use crate::nuts::scale_state::{NUDGE, ScaleState};
use crate::nuts::shrinkage::{Derivatives, Shrinkage};

/// The positions in one of [`at_positions`]' tasks. Longer tasks allocate less often, and shorter ones share better.
const TASK_LEN: usize = 8 * LANES;

/// The posterior density, with the working space that one thread needs to evaluate it.
pub struct Density<S: Simd> {
    coordinates: Arc<Coordinates>,
    joint: Joint<S>,
    shrinkage: Shrinkage<S>,
    scales: ScaleState<S>,
    /// The scales a small step away, for finite differences.
    nudged_scales: ScaleState<S>,
    /// The position's w, after the drifts and the funnel's stretches.
    w: Vec<Lanes<S>>,
    latent: Vec<Lanes<S>>,
    /// The coefficients' mode less the coefficients.
    shortfall: Vec<Lanes<S>>,
    roots_bar: Vec<Lanes<S>>,
    stretches_bar: Vec<Lanes<S>>,
}

impl<S: Simd> Density<S> {
    pub fn new(simd: S, coordinates: Arc<Coordinates>) -> Self {
        let layout = &coordinates.layout;
        let zeros = |len| vec![splat(simd, 0.0); len];
        Self {
            joint: Joint::new(simd, &coordinates.model, layout),
            shrinkage: Shrinkage::new(simd, &coordinates),
            scales: ScaleState::new(simd, &coordinates),
            nudged_scales: ScaleState::new(simd, &coordinates),
            w: zeros(layout.n_latent),
            latent: zeros(layout.n_latent),
            shortfall: zeros(coordinates.coefficients.mean.len()),
            roots_bar: zeros(coordinates.model.priors.scales.n_root_entries()),
            stretches_bar: zeros(coordinates.funnel_shares.len()),
            coordinates,
        }
    }

    /// The parameters at a position: the latent vector, and then the scales' unconstrained coordinates.
    pub fn parameters(&mut self, simd: S, position: &[Lanes<S>]) -> impl Iterator<Item = &Lanes<S>> {
        self.forward(simd, position);
        self.latent.iter().chain(&self.scales.unconstrained)
    }

    /// Returns the log density at a position, with all its constants, and writes its gradient.
    #[simd]
    pub fn evaluate(&mut self, simd: S, position: &[Lanes<S>], gradient: &mut [Lanes<S>]) -> Lanes<S> {
        let mut total = self.forward(simd, position);
        let model = &*self.coordinates.model;
        let layout = &self.coordinates.layout;
        let auxiliary = &self.scales.values[self.roots_bar.len()..];
        total += self.joint.evaluate(simd, model, layout, &self.latent, auxiliary);
        let coefficients = &self.latent[layout.n_effects..];
        let coefficients_bar = &mut self.joint.gradient[layout.n_effects..];
        total += model.priors.coefficients.log_density(simd, coefficients, coefficients_bar);
        self.backward(simd, position, gradient);
        total
    }

    /// Finds the parameters at a position. Returns the log prior of the scales and the effects, plus the log Jacobian.
    #[simd]
    fn forward(&mut self, simd: S, position: &[Lanes<S>]) -> Lanes<S> {
        let coordinates = &*self.coordinates;
        let n_effects = coordinates.layout.n_effects;
        let (w, standard) = position.split_at(coordinates.layout.n_latent);

        // The scales come first, because they shift and stretch w.
        self.scales.move_to(simd, coordinates, standard, None);
        self.w.copy_from_slice(w);
        add_product(simd, &coordinates.drifts, standard, &mut self.w);
        for (w, &stretch) in self.w[n_effects..].iter_mut().zip(&self.scales.stretches) {
            *w *= stretch;
        }

        // The coefficients follow from their part of w alone.
        let coefficients = &mut self.latent[n_effects..];
        coefficients.fill(splat(simd, 0.0));
        add_product(simd, &coordinates.coefficients.root_columns, &self.w[n_effects..], coefficients);
        for (index, &mean) in coordinates.coefficients.mean.iter().enumerate() {
            self.shortfall[index] = -coefficients[index];
            coefficients[index] += mean;
        }

        // The effects depend on both.
        for (out, &score) in self.shrinkage.scores.iter_mut().zip(&coordinates.conditionals.scores) {
            *out = splat(simd, score);
        }
        add_product(simd, &coordinates.conditionals.borders, &self.shortfall, &mut self.shrinkage.scores);
        let of_effects = self.shrinkage.forward(simd, coordinates, &self.scales.values, &self.w, &mut self.latent);
        self.scales.log_density + of_effects + coordinates.log_constant
    }

    /// Turns the gradient in the latent vector, which `joint` holds, into the gradient in the position.
    #[inline(always)]
    fn backward(&mut self, simd: S, position: &[Lanes<S>], gradient: &mut [Lanes<S>]) {
        let coordinates = &*self.coordinates;
        let n_effects = coordinates.layout.n_effects;
        let standard = &position[coordinates.layout.n_latent..];
        let (w_bar, standard_bar) = gradient.split_at_mut(coordinates.layout.n_latent);

        // The stages of the forward pass run in reverse, so the effects come first.
        w_bar[..n_effects].copy_from_slice(&self.w[..n_effects]);
        let derivatives = Derivatives { roots: &mut self.roots_bar, w: w_bar, effects: &mut self.joint.gradient };
        self.shrinkage.backward(simd, coordinates, &self.scales.values, derivatives);

        // The coefficients also act through the effects' scores.
        let coefficients_bar = &mut self.joint.gradient[n_effects..];
        add_transposed_product(simd, &coordinates.conditionals.borders, 0, &self.shrinkage.scores, coefficients_bar);
        let own_w_bar = &mut w_bar[n_effects..];
        own_w_bar.fill(splat(simd, 0.0));
        add_transposed_product(simd, &coordinates.coefficients.root_columns, 0, coefficients_bar, own_w_bar);
        for (index, &stretch) in self.scales.stretches.iter().enumerate() {
            self.stretches_bar[index] = own_w_bar[index] * self.w[n_effects + index] / stretch;
            own_w_bar[index] *= stretch;
        }

        for (axis, bar) in standard_bar.iter_mut().enumerate() {
            let through_drifts = weighted_sum(simd, &self.coordinates.drifts[axis], w_bar);
            *bar = self.scale_slope(simd, standard, axis) + through_drifts;
        }
    }

    /// The log density's slope along one of the scales' axes, through all that a [`ScaleState`] holds.
    #[inline(always)]
    fn scale_slope(&mut self, simd: S, standard: &[Lanes<S>], axis: usize) -> Lanes<S> {
        self.nudged_scales.move_to(simd, &self.coordinates, standard, Some(axis));
        let before = self.scales.values.iter().chain(&self.scales.stretches);
        let after = self.nudged_scales.values.iter().chain(&self.nudged_scales.stretches);
        let bars = self.roots_bar.iter().chain(&self.joint.auxiliary_gradient).chain(&self.stretches_bar);
        let mut change = self.nudged_scales.log_density - self.scales.log_density;
        for ((&after, &before), &bar) in after.zip(before).zip(bars) {
            change = (after - before).mul_add(bar, change);
        }
        change * NUDGE.recip()
    }
}

/// What [`at_positions`] writes for each position.
#[derive(Clone, Copy)]
pub enum Wanted {
    Gradients,
    Parameters,
}

/// Writes a row of `out` for each position. Returns the log densities if gradients are wanted, and otherwise nothing.
pub fn at_positions<S: Simd>(
    simd: S,
    coordinates: &Arc<Coordinates>,
    positions: Points,
    wanted: Wanted,
    out: &mut [f64],
) -> Result<Vec<f64>, Interrupted> {
    let dimension = coordinates.dimension();
    let nanoseconds = 2 * coordinates.model.n_rows() * positions.count();
    let tasks = out.chunks_mut(TASK_LEN * dimension).enumerate();
    let log_densities = parallel::map(tasks, nanoseconds, |(task, out)| {
        let mut density = Density::new(simd, coordinates.clone());
        let mut log_densities = Vec::new();
        let mut position = vec![splat(simd, 0.0); dimension];
        let mut results = position.clone();
        for (first, out) in (task * TASK_LEN..).step_by(LANES).zip(out.chunks_mut(LANES * dimension)) {
            positions.load(first, &mut position);
            match wanted {
                Wanted::Gradients => log_densities.extend(density.evaluate(simd, &position, &mut results).as_slice()),
                Wanted::Parameters => results = density.parameters(simd, &position).copied().collect(),
            }
            for (lane, row) in out.chunks_mut(dimension).enumerate() {
                for (out, result) in row.iter_mut().zip(&results) {
                    *out = result[lane];
                }
            }
        }
        log_densities
    })?;
    Ok(log_densities.into_iter().flatten().take(positions.count()).collect())
}
