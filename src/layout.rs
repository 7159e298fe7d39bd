//! The latent vector: every effect, and then the coefficients.

use std::ops::Range;

use crate::lanes::Number;
use crate::model::Model;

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

    /// The position of an earlier component of the same level as `effect`, which is in slot `index`.
    #[inline(always)]
    pub fn sibling_of(&self, index: usize, effect: usize, component: usize) -> usize {
        effect + (self.slots[index].component - component) * self.slots[index].range.len()
    }
}

impl Slot {
    /// The levels of some rows, and what multiplies this component there.
    #[inline(always)]
    pub fn design<'a>(&self, model: &'a Model, rows: Range<usize>) -> (&'a [u32], &'a [f64]) {
        let factor = &model.factors[self.factor];
        (&factor.levels[rows.clone()], &factor.design[self.component][rows])
    }

    /// Adds each row's effect, times the design, to its entry of `eta`.
    #[inline(always)]
    pub fn gather<T: Number>(&self, model: &Model, rows: Range<usize>, latent: &[T], eta: &mut [T]) {
        let ((levels, design), effects) = (self.design(model, rows), &latent[self.range.clone()]);
        if self.is_intercept {
            for (&level, eta) in levels.iter().zip(eta) {
                *eta += effects[level as usize];
            }
        } else {
            for ((&level, &z), eta) in levels.iter().zip(design).zip(eta) {
                *eta += effects[level as usize] * z;
            }
        }
    }

    /// Adds each row's value, times the design, to its level's entry of `sums`.
    #[inline(always)]
    pub fn scatter<T: Number>(&self, model: &Model, rows: Range<usize>, values: &[T], sums: &mut [T]) {
        let ((levels, design), sums) = (self.design(model, rows), &mut sums[self.range.clone()]);
        if self.is_intercept {
            for (&level, &value) in levels.iter().zip(values) {
                sums[level as usize] += value;
            }
        } else {
            for ((&level, &z), &value) in levels.iter().zip(design).zip(values) {
                sums[level as usize] += value * z;
            }
        }
    }
}
