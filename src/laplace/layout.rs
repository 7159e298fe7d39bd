//! The latent vector: every effect, and then the coefficients.

use std::ops::Range;

use crate::model::Model;
use crate::numeric::lanes::Number;

/// A factor's run of the latent vector, level by level.
#[derive(Clone, Copy)]
pub struct Span {
    pub factor: usize,
    pub n_levels: usize,
    pub width: usize,
    pub first: usize,
    /// The position of the factor's Cholesky root among the scales' values.
    pub root: usize,
    /// Where it starts in an array that holds a square matrix for every level.
    pub first_square: usize,
}

impl Span {
    #[inline(always)]
    pub fn position(self, level: usize) -> usize {
        self.first + level * self.width
    }

    #[inline(always)]
    pub fn square(self, level: usize) -> Range<usize> {
        let first = self.first_square + level * self.width * self.width;
        first..first + self.width * self.width
    }

    pub fn range(self) -> Range<usize> {
        self.first..self.position(self.n_levels)
    }
}

/// One component of a factor's effects, for all its levels.
pub struct Slot {
    pub span: Span,
    pub component: usize,
    is_intercept: bool,
}

/// Spans are in the order of elimination: the factor with the most levels first, which keeps nested factors free of fill.
pub struct Layout {
    pub spans: Vec<Span>,
    pub slots: Vec<Slot>,
    pub n_effects: usize,
    pub n_latent: usize,
}

impl Layout {
    pub fn new(model: &Model) -> Self {
        let mut order: Vec<usize> = (0..model.factors.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(model.factors[index].n_levels));
        let (mut spans, mut slots, mut first, mut first_square) = (Vec::new(), Vec::new(), 0, 0);
        for factor in order {
            let (n_levels, width) = (model.factors[factor].n_levels, model.factors[factor].width());
            let root = model.factors[..factor].iter().map(|earlier| earlier.width().pow(2)).sum();
            let span = Span { factor, n_levels, width, first, root, first_square };
            for (component, column) in model.factors[factor].design.iter().enumerate() {
                slots.push(Slot { span, component, is_intercept: column.iter().all(|&value| value == 1.0) });
            }
            spans.push(span);
            (first, first_square) = (span.position(n_levels), span.square(n_levels).start);
        }
        Self { spans, slots, n_effects: first, n_latent: first + model.n_coefficients }
    }
}

impl Slot {
    #[inline(always)]
    pub fn position(&self, level: u32) -> usize {
        self.span.position(level as usize) + self.component
    }

    /// The levels of some rows, and what multiplies this component there.
    #[inline(always)]
    pub fn design<'a>(&self, model: &'a Model, rows: Range<usize>) -> (&'a [u32], &'a [f64]) {
        let factor = &model.factors[self.span.factor];
        (&factor.levels[rows.clone()], &factor.design[self.component][rows])
    }

    /// Adds each row's effect, times the design, to its entry of `eta`.
    #[inline(always)]
    pub fn gather<T: Number>(&self, model: &Model, rows: Range<usize>, latent: &[T], eta: &mut [T]) {
        let (levels, design) = self.design(model, rows);
        if self.is_intercept {
            for (&level, eta) in levels.iter().zip(eta) {
                *eta += latent[self.position(level)];
            }
        } else {
            for ((&level, &z), eta) in levels.iter().zip(design).zip(eta) {
                *eta += latent[self.position(level)] * z;
            }
        }
    }

    /// Adds each row's value, times the design, to its level's entry of `sums`.
    #[inline(always)]
    pub fn scatter<T: Number>(&self, model: &Model, rows: Range<usize>, values: &[T], sums: &mut [T]) {
        let (levels, design) = self.design(model, rows);
        if self.is_intercept {
            for (&level, &value) in levels.iter().zip(values) {
                sums[self.position(level)] += value;
            }
        } else {
            for ((&level, &z), &value) in levels.iter().zip(design).zip(values) {
                sums[self.position(level)] += value * z;
            }
        }
    }
}
