//! The log likelihood and its gradient at one value of the latent vector: every effect, and then the coefficients.

use std::ops::Range;

use crate::family::RowSlopes;
use crate::lanes::*;
use crate::model::Model;
use crate::points::prepare;

/// One component of a factor's effects, for all its levels: a run of the latent vector.
pub struct Slot {
    pub factor: usize,
    pub component: usize,
    pub range: Range<usize>,
    /// The position of this component's row of the factor's Cholesky root, among the scales' values.
    pub root_row: usize,
    is_intercept: bool,
}

/// Slots are in the order of elimination: the factor with the most effects first, which keeps nested factors free of
/// fill, and within a factor the last component first.
pub struct Layout {
    pub slots: Vec<Slot>,
    pub n_effects: usize,
    pub n_latent: usize,
}

impl Layout {
    pub fn new(model: &Model) -> Self {
        let mut order: Vec<usize> = (0..model.factors.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(model.factors[index].n_levels));
        let (mut slots, mut n_effects) = (Vec::new(), 0);
        for index in order {
            let factor = &model.factors[index];
            let root: usize = model.factors[..index].iter().map(|earlier| earlier.width().pow(2)).sum();
            for (component, column) in factor.design.iter().enumerate().rev() {
                slots.push(Slot {
                    factor: index,
                    component,
                    range: n_effects..n_effects + factor.n_levels,
                    root_row: root + component * factor.width(),
                    is_intercept: column.iter().all(|&value| value == 1.0),
                });
                n_effects += factor.n_levels;
            }
        }
        Self { slots, n_effects, n_latent: n_effects + model.columns.len() }
    }

    /// The slot of an earlier component of the same factor as slot `index`.
    #[inline(always)]
    pub fn sibling(&self, index: usize, component: usize) -> &Slot {
        &self.slots[index + self.slots[index].component - component]
    }
}

impl Slot {
    /// The levels of some rows, and what multiplies this component there.
    #[inline(always)]
    pub fn design<'a>(&self, model: &'a Model, rows: Range<usize>) -> (&'a [u32], &'a [f64]) {
        let factor = &model.factors[self.factor];
        (&factor.levels[rows.clone()], &factor.design[self.component][rows])
    }

    /// Adds each row's value, times the design, to its level's entry of `sums`.
    #[inline(always)]
    pub fn scatter(&self, model: &Model, rows: Range<usize>, values: &[f64], sums: &mut [f64]) {
        let ((levels, design), sums) = (self.design(model, rows), &mut sums[self.range.clone()]);
        if self.is_intercept {
            levels.iter().zip(values).for_each(|(&level, value)| sums[level as usize] += value);
        } else {
            levels.iter().zip(design).zip(values).for_each(|((&level, z), value)| sums[level as usize] += z * value);
        }
    }

    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, model: &Model, rows: Range<usize>, latent: &[f64], eta: &mut [f64]) {
        let ((levels, design), effects) = (self.design(model, rows), &latent[self.range.clone()]);
        let Some(last) = effects.len().checked_sub(1) else { return };
        let ((levels, last_levels), (eta, last_eta)) = (levels.as_chunks::<LANES>(), eta.as_chunks_mut::<LANES>());
        let (design, last_design) = design.as_chunks::<LANES>();
        for ((levels, design), eta) in levels.iter().zip(design).zip(eta) {
            // No level exceeds the last. Saying so removes the bounds checks, which would cost more than the loads.
            let picked = Lanes::load_array(simd, levels.map(|level| effects[(level as usize).min(last)]));
            (if self.is_intercept { picked + Lanes::load_array(simd, *eta) } else { picked.mul_add(*design, *eta) })
                .store_array(eta);
        }
        for ((&level, z), eta) in last_levels.iter().zip(last_design).zip(last_eta) {
            *eta += z * effects[level as usize];
        }
    }
}

/// Working space, and the derivatives from the last evaluation.
pub struct Joint<S: Simd> {
    eta: Vec<f64>,
    slope: Vec<f64>,
    auxiliary: Vec<Lanes<S>>,
    prepared: Vec<Lanes<S>>,
    pub gradient: Vec<f64>,
    pub auxiliary_gradient: Vec<f64>,
}

impl<S: Simd> Joint<S> {
    pub fn new(simd: S, model: &Model, layout: &Layout) -> Self {
        let longest = model.tiles.iter().map(|tile| tile.rows.len()).max().unwrap_or(0);
        let n_auxiliary = model.priors.scales.auxiliary.len();
        Self {
            eta: vec![0.0; longest],
            slope: vec![0.0; longest],
            auxiliary: vec![splat(simd, 0.0); n_auxiliary],
            prepared: vec![splat(simd, 0.0); model.family.traits().n_prepared_for(n_auxiliary)],
            gradient: vec![0.0; layout.n_latent],
            auxiliary_gradient: vec![0.0; n_auxiliary],
        }
    }

    /// Takes the auxiliary parameters from the first lane of the scales' values.
    #[inline(always)]
    pub fn set_auxiliary(&mut self, simd: S, model: &Model, scale_values: &[Lanes<S>]) {
        for (out, value) in self.auxiliary.iter_mut().rev().zip(scale_values.iter().rev()) {
            *out = splat(simd, value[0]);
        }
        prepare(simd, model.family.kernel(), &self.auxiliary, &mut self.prepared);
    }

    /// The log likelihood. Also writes each row's curvature, if asked.
    #[simd]
    pub fn evaluate(
        &mut self,
        simd: S,
        model: &Model,
        layout: &Layout,
        latent: &[f64],
        curvature: Option<&mut [f64]>,
    ) -> f64 {
        let (kernel, mut total, mut curvature) = (model.family.kernel::<S>(), model.constant, curvature);
        let traits = kernel.traits();
        self.gradient.fill(0.0);
        self.auxiliary_gradient.fill(0.0);
        for tile in &model.tiles {
            let rows = || tile.rows.clone();
            let (eta, slope) = (&mut self.eta[..rows().len()], &mut self.slope[..rows().len()]);
            eta.copy_from_slice(&model.offset[rows()]);
            for (column, &coefficient) in model.columns.iter().zip(&latent[layout.n_effects..]) {
                add_scaled(eta, coefficient, &column[rows()]);
            }
            for slot in &layout.slots {
                slot.gather(simd, model, rows(), latent, eta);
            }
            let out = RowSlopes {
                slope,
                curvature: curvature.as_mut().map(|all| &mut all[rows()]),
                auxiliary: &mut self.auxiliary_gradient[tile.stratum * traits.n_auxiliary..],
            };
            total += kernel.along_rows(
                simd,
                model.rows(rows()),
                eta,
                &self.prepared[tile.stratum * traits.n_prepared..],
                out,
            );
            for (column, gradient) in model.columns.iter().zip(&mut self.gradient[layout.n_effects..]) {
                *gradient += dot(simd, slope, &column[rows()]);
            }
            for slot in &layout.slots {
                slot.scatter(model, rows(), slope, &mut self.gradient);
            }
        }
        total
    }
}
