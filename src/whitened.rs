//! The log posterior density and its gradient in the coordinates of [`crate::whitening`], whose notation this follows.

#![allow(clippy::needless_range_loop, reason = "each loop walks many parallel arrays")]

use std::sync::Arc;

use crate::joint::Joint;
use crate::lanes::*;
use crate::math::{exp_m1, ln};
use crate::random;
use crate::whitening::Whitening;

/// The scales are a small smooth map, differentiated by putting one finite difference in each lane. Its error of about
/// this size can only lower the acceptance rate: the density itself is exact.
const DIFFERENCE: f64 = 1e-7;

pub trait Density: Send {
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64;
    /// Writes the latent vector and then the scales' coordinates.
    fn parameters(&mut self, position: &[f64], out: &mut [f64]);
}

pub fn density(whitening: Arc<Whitening>) -> Box<dyn Density> {
    dispatch!(level(), simd => Box::new(Whitened { work: Work::new(simd, &whitening), simd, whitening }) as Box<dyn Density>)
}

/// Fits the drifts as the average cross derivative between the scales and the rest, over typical positions.
pub fn with_drifts(whitening: Whitening, seed: u64) -> Whitening {
    const POSITIONS: usize = 12;
    const STEP: f64 = 0.5;
    let (whitening, mut stream) = (Arc::new(whitening), random::stream(seed, u64::MAX));
    let (n_latent, mut drifts) = (whitening.layout.n_latent, whitening.drifts.clone());
    let (mut position, mut gradient) = (vec![0.0; whitening.dimension()], vec![0.0; whitening.dimension()]);
    let mut target = density(whitening.clone());
    for index in 0..POSITIONS {
        // In mirrored pairs, which cancels the terms that are linear in the position.
        match index % 2 {
            0 => random::fill_normal(&mut stream, &mut position[..n_latent]),
            _ => position.iter_mut().for_each(|value| *value = -*value),
        }
        for (scale, drift) in drifts.iter_mut().enumerate() {
            for step in [STEP, -STEP] {
                position[n_latent + scale] = step;
                target.log_density(&position, &mut gradient);
                add_scaled(drift, 0.5 / step / POSITIONS as f64, &gradient);
            }
            position[n_latent + scale] = 0.0;
        }
    }
    drop(target);
    // Beyond this the estimate reflects a wall in the likelihood, not a trend.
    drifts.iter_mut().flatten().for_each(|drift| *drift = if drift.abs() < 3.0 { *drift } else { 0.0 });
    Whitening { drifts, ..Arc::into_inner(whitening).expect("the only other owner is gone") }
}

struct Whitened<S: Simd> {
    simd: S,
    whitening: Arc<Whitening>,
    work: Work<S>,
}

impl<S: Simd> Density for Whitened<S> {
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.work.forward(self.simd, &self.whitening, position)
            + self.work.backward(self.simd, &self.whitening, gradient)
    }

    fn parameters(&mut self, position: &[f64], out: &mut [f64]) {
        self.work.forward(self.simd, &self.whitening, position);
        let (latent, scales) = out.split_at_mut(self.work.latent.len());
        latent.copy_from_slice(&self.work.latent);
        scales.iter_mut().zip(&self.work.stencil).for_each(|(out, coordinate)| *out = coordinate[0]);
    }
}

/// What the forward pass leaves for the backward pass. A name ending in `_bar` is the density's derivative in it.
struct Work<S: Simd> {
    joint: Joint<S>,
    scale_deviation: Vec<f64>,
    /// The scales' coordinates, left at the first vector of the stencil.
    stencil: Vec<Lanes<S>>,
    /// For each vector of the stencil, the scales' values, the funnel's stretches, and their log density. Lane 0 of the
    /// first is the centre.
    scale_values: Vec<Vec<Lanes<S>>>,
    root_bar: Vec<f64>,
    stretch_bar: Vec<f64>,
    latent: Vec<f64>,
    /// The latent vector less its mode.
    deviation: Vec<f64>,
    w: Vec<f64>,
    t: Vec<f64>,
    v: Vec<f64>,
    /// r - h m.
    pull: Vec<f64>,
    v_bar: Vec<f64>,
    r_bar: Vec<f64>,
    spare: Vec<f64>,
}

impl<S: Simd> Work<S> {
    fn new(simd: S, whitening: &Whitening) -> Self {
        let (layout, scales, zero) = (&whitening.layout, &whitening.model.priors.scales, splat(simd, 0.0));
        let (latent, effects) = (|| vec![0.0; layout.n_latent], || vec![0.0; layout.n_effects]);
        Self {
            joint: Joint::new(simd, &whitening.model, layout),
            scale_deviation: vec![0.0; scales.n_coordinates()],
            stencil: vec![zero; scales.n_coordinates()],
            scale_values: vec![
                vec![zero; scales.n_values() + whitening.funnel_shares.len() + 1];
                (scales.n_coordinates() + 1).div_ceil(LANES)
            ],
            root_bar: vec![0.0; scales.n_root_entries()],
            stretch_bar: vec![0.0; whitening.funnel_shares.len()],
            latent: latent(),
            deviation: latent(),
            w: latent(),
            t: effects(),
            v: effects(),
            pull: effects(),
            v_bar: effects(),
            r_bar: effects(),
            spare: effects(),
        }
    }

    #[inline(always)]
    fn stretches<'a>(scale_values: &'a [Vec<Lanes<S>>], whitening: &Whitening) -> &'a [Lanes<S>] {
        let end = scale_values[0].len() - 1;
        &scale_values[0][end - whitening.funnel_shares.len()..end]
    }

    /// Evaluates the scales at `standard`, and one small step along each of its axes. Returns their log density.
    #[inline(always)]
    fn place_scales(&mut self, simd: S, whitening: &Whitening, standard: &[f64]) -> f64 {
        whitening.scales.deviation(standard, &mut self.scale_deviation);
        for (vector, values) in self.scale_values.iter_mut().enumerate().rev() {
            let mut log_jacobian = splat(simd, 0.0);
            for (index, out) in self.stencil.iter_mut().enumerate() {
                let mut steps = [0.0; LANES];
                for (point, step) in (vector * LANES..=standard.len()).zip(&mut steps).filter(|(point, _)| *point > 0) {
                    *step = whitening.scales.root_columns[point - 1][index];
                }
                let mut deviation = Lanes::load_array(simd, steps).mul_add(DIFFERENCE, self.scale_deviation[index]);
                if let Some(bend) = whitening.bends[index] {
                    let (bent, log_slope) = bend.apply(deviation);
                    (deviation, log_jacobian) = (bent, log_jacobian + log_slope);
                }
                *out = deviation + whitening.scales.mean[index];
            }
            let (log_density, values) = values.split_last_mut().expect("the density is last");
            let (values, stretches) = values.split_at_mut(values.len() - whitening.funnel_shares.len());
            let density = whitening.model.priors.scales.evaluate(simd, &self.stencil, values);
            for (stretch, shares) in stretches.iter_mut().zip(&whitening.funnel_shares) {
                let mut variance = splat(simd, 1.0);
                for ((&share, &coordinate), &mean) in shares.iter().zip(&self.stencil).zip(&whitening.scales.mean) {
                    if share > 0.0 {
                        variance = exp_m1(((coordinate - mean) * 2.0).min(600.0)).mul_add(share, variance);
                    }
                }
                *stretch = variance.sqrt();
                log_jacobian += ln(*stretch);
            }
            *log_density = density.prior + density.jacobian + log_jacobian;
        }
        self.scale_values[0].last().expect("the density is last")[0]
    }

    /// Fills in the effects of one slot, given all later ones. Returns their share of the log density.
    #[inline(always)]
    fn place_slot(&mut self, simd: S, whitening: &Whitening, index: usize) -> f64 {
        let (layout, slot) = (&whitening.layout, &whitening.layout.slots[index]);
        let (range, root) = (|| slot.range.clone(), &self.scale_values[0][slot.root_row..]);
        let (d, m) = (root[slot.component][0], &mut self.spare[range()]);
        m.fill(0.0);
        for earlier in 0..slot.component {
            add_scaled(m, root[earlier][0], &self.v[layout.sibling(index, earlier).range.clone()]);
        }
        let (h, t, mut log_t) = (&whitening.information[range()], &mut self.t[range()], splat(simd, 0.0));
        for (h, t) in h.chunks(4 * LANES).zip(t.chunks_mut(4 * LANES)) {
            let mut product = splat(simd, 1.0);
            for (h, t) in h.chunks(LANES).zip(t.chunks_mut(LANES)) {
                let shrinkage = load_or(simd, h, 0.0).mul_add(d * d, 1.0).sqrt().recip();
                store(shrinkage, t);
                product *= shrinkage;
            }
            log_t += ln(product);
        }
        let (w, modes) = (&self.w[range()], &whitening.modes[range()]);
        let (v, pull, effects) = (&mut self.v[range()], &mut self.pull[range()], &mut self.latent[range()]);
        let is_coupled = whitening.couplings.any_in(&slot.range);
        for j in (0..range().len()).rev() {
            pull[j] -= h[j] * m[j];
            if is_coupled {
                let mut sums = (0.0, 0.0);
                for (other, weight) in whitening.couplings.of(slot.range.start + j) {
                    sums = (sums.1, sums.0 + weight * self.deviation[other]);
                }
                pull[j] -= sums.0 + sums.1;
            }
            v[j] = t[j] * (t[j] * d * pull[j] + w[j]);
            effects[j] = m[j] + d * v[j];
            self.deviation[slot.range.start + j] = effects[j] - modes[j];
        }
        log_t.reduce_sum() - 0.5 * dot(simd, v, v)
    }

    /// Finds the parameters at a position. Returns the log density of the scales and the effects, with the Jacobian.
    #[simd]
    fn forward(&mut self, simd: S, whitening: &Whitening, position: &[f64]) -> f64 {
        let (first, (w, standard)) = (whitening.layout.n_effects, position.split_at(whitening.layout.n_latent));
        let mut total = whitening.log_constant + self.place_scales(simd, whitening, standard);
        self.w.copy_from_slice(w);
        for (drift, &weight) in whitening.drifts.iter().zip(standard) {
            add_scaled(&mut self.w, weight, drift);
        }
        for (w, stretch) in self.w[first..].iter_mut().zip(Self::stretches(&self.scale_values, whitening)) {
            *w *= stretch[0];
        }
        whitening.coefficients.deviation(&self.w[first..], &mut self.deviation[first..]);
        self.latent[first..].copy_from_slice(&whitening.coefficients.mean);
        add_scaled(&mut self.latent[first..], 1.0, &self.deviation[first..]);
        self.pull.copy_from_slice(&whitening.scores);
        for (border, &deviation) in whitening.borders.iter().zip(&self.deviation[first..]) {
            add_scaled(&mut self.pull, -deviation, border);
        }
        for index in (0..whitening.layout.slots.len()).rev() {
            total += self.place_slot(simd, whitening, index);
        }
        total
    }

    /// The reverse of [`Self::place_slot`]. The joint gradient is the effects' derivative, and gathers earlier slots' shares.
    #[inline(always)]
    fn unwind_slot(&mut self, simd: S, whitening: &Whitening, index: usize, w_bar: &mut [f64]) {
        let (layout, slot) = (&whitening.layout, &whitening.layout.slots[index]);
        let (range, root) = (|| slot.range.clone(), &self.scale_values[0][slot.root_row..]);
        let (d, h, t) = (root[slot.component][0], &whitening.information[range()], &self.t[range()]);
        let (v, w, pull) = (&self.v[range()], &self.w[range()], &self.pull[range()]);
        let (v_bar, r_bar, w_bar) = (&mut self.v_bar[range()], &mut self.r_bar[range()], &mut w_bar[range()]);
        let is_coupled = whitening.couplings.any_in(&slot.range);
        for j in 0..range().len() {
            v_bar[j] += d * self.joint.gradient[slot.range.start + j] - v[j];
            w_bar[j] = t[j] * v_bar[j];
            r_bar[j] = t[j] * d * w_bar[j];
            if is_coupled {
                for (other, weight) in whitening.couplings.of(slot.range.start + j) {
                    self.joint.gradient[other] -= weight * r_bar[j];
                }
            }
        }
        let (effect_bar, spare) = (&self.joint.gradient[range()], &mut self.spare[range()]);
        for j in 0..range().len() {
            let square = t[j] * t[j];
            let through_v = v_bar[j] * pull[j] * (2.0 * square - 1.0) - h[j] * d * (w_bar[j] * w[j] + 1.0);
            spare[j] = effect_bar[j] * v[j] + square * through_v;
        }
        self.root_bar[slot.root_row + slot.component] = sum_of(simd, spare);
        for earlier in 0..slot.component {
            let (m_bar, sibling) = (&mut *spare, layout.sibling(index, earlier).range.clone());
            for j in 0..range().len() {
                m_bar[j] = effect_bar[j] - h[j] * r_bar[j];
            }
            self.root_bar[slot.root_row + earlier] = dot(simd, m_bar, &self.v[sibling.clone()]);
            add_scaled(&mut self.v_bar[sibling], root[earlier][0], m_bar);
        }
    }

    /// Returns the rest of the log density, and writes the whole gradient.
    #[simd]
    fn backward(&mut self, simd: S, whitening: &Whitening, gradient: &mut [f64]) -> f64 {
        let (model, layout, first) = (&*whitening.model, &whitening.layout, whitening.layout.n_effects);
        let n_values = self.scale_values[0].len() - 1 - self.stretch_bar.len();
        self.joint.set_auxiliary(simd, model, &self.scale_values[0][..n_values]);
        let total = self.joint.evaluate(simd, model, layout, &self.latent, None)
            + model.priors.coefficients.expand(simd, &self.latent[first..], &mut self.joint.gradient[first..], |_| ());
        let (w_bar, standard_bar) = gradient.split_at_mut(layout.n_latent);
        self.v_bar.fill(0.0);
        for index in 0..layout.slots.len() {
            self.unwind_slot(simd, whitening, index, w_bar);
        }
        let coefficient_bar = &mut self.joint.gradient[first..];
        for (bar, border) in coefficient_bar.iter_mut().zip(&whitening.borders) {
            *bar -= dot(simd, border, &self.r_bar);
        }
        for (bar, column) in w_bar[first..].iter_mut().zip(&whitening.coefficients.root_columns) {
            *bar = dot(simd, column, coefficient_bar);
        }
        for (index, stretch) in Self::stretches(&self.scale_values, whitening).iter().enumerate() {
            self.stretch_bar[index] = w_bar[first + index] * self.w[first + index] / stretch[0];
            w_bar[first + index] *= stretch[0];
        }
        for (vector, values) in self.scale_values.iter().enumerate() {
            let bars =
                self.root_bar.iter().chain(&self.joint.auxiliary_gradient).chain(&self.stretch_bar).chain(&[1.0]);
            let mut change = splat(simd, 0.0);
            for ((&value, centre), &bar) in values.iter().zip(&self.scale_values[0]).zip(bars) {
                change = (value - centre[0]).mul_add(bar, change);
            }
            for point in (vector * LANES).max(1)..=standard_bar.len().min(vector * LANES + LANES - 1) {
                standard_bar[point - 1] =
                    change[point % LANES] / DIFFERENCE + dot(simd, &whitening.drifts[point - 1], w_bar);
            }
        }
        total
    }
}
