//! The latent vector: every effect, and then the coefficients.

use std::ops::Range;

use crate::model::Model;
use crate::numeric::lanes::Number;

/// A term's run of the latent vector, level by level.
#[derive(Clone, Copy)]
pub struct Span {
    /// The index of the term in the model.
    pub term: usize,
    pub n_levels: usize,
    pub width: usize,
    /// The position of its first effect in the latent vector.
    pub first: usize,
    /// The position of the term's Cholesky root among the scales' values.
    pub root: usize,
    /// Where it starts in an array that holds a square matrix for every level.
    pub first_square: usize,
}

impl Span {
    /// The position of a level's first effect in the latent vector.
    #[inline(always)]
    pub fn position(self, level: usize) -> usize {
        self.first + level * self.width
    }

    /// A level's entries in an array that holds a square matrix for every level.
    #[inline(always)]
    pub fn square(self, level: usize) -> Range<usize> {
        let first = self.first_square + level * self.width * self.width;
        first..first + self.width * self.width
    }

    pub fn range(self) -> Range<usize> {
        self.first..self.position(self.n_levels)
    }
}

/// One component of a term's effects, for all its levels.
pub struct Slot {
    pub span: Span,
    pub component: usize,
    /// The index of the predictor that it is added to.
    pub predictor: usize,
    /// Whether its design is all 1, which spares a multiplication.
    is_intercept: bool,
}

/// Spans are in the order of elimination. The term with the most levels comes first, so that nested terms add no
/// entries to the precision's Cholesky root.
pub struct Layout {
    pub spans: Vec<Span>,
    pub slots: Vec<Slot>,
    pub n_effects: usize,
    pub n_latent: usize,
}

impl Layout {
    pub fn new(model: &Model) -> Self {
        let mut order: Vec<usize> = (0..model.terms.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(model.terms[index].n_levels));
        let mut spans = Vec::new();
        let mut slots = Vec::new();
        let mut first = 0;
        let mut first_square = 0;
        for index in order {
            let term = &model.terms[index];
            let root = model.priors.scales.root_position(index);
            let span = Span { term: index, n_levels: term.n_levels, width: term.width(), first, root, first_square };
            for (component, column) in term.design.iter().enumerate() {
                let is_intercept = column.iter().all(|&value| value == 1.0);
                slots.push(Slot { span, component, predictor: term.predictor, is_intercept });
            }
            spans.push(span);
            first = span.position(term.n_levels);
            first_square = span.square(term.n_levels).start;
        }
        Self { spans, slots, n_effects: first, n_latent: first + model.n_coefficients }
    }
}

impl Slot {
    /// The position of a level's effect in the latent vector.
    #[inline(always)]
    pub fn position(&self, level: u32) -> usize {
        self.span.position(level as usize) + self.component
    }

    /// Each row's level.
    #[inline(always)]
    pub fn levels<'a>(&self, model: &'a Model) -> &'a [u32] {
        &model.terms[self.span.term].levels
    }

    /// What multiplies this component in each row.
    #[inline(always)]
    pub fn design<'a>(&self, model: &'a Model) -> &'a [f64] {
        &model.terms[self.span.term].design[self.component]
    }

    /// Adds each row's effect, times the design, to its entry of `eta`.
    #[inline(always)]
    pub fn gather<T: Number>(&self, model: &Model, rows: Range<usize>, latent: &[T], eta: &mut [T]) {
        let levels = &self.levels(model)[rows.clone()];
        let design = &self.design(model)[rows];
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
        let levels = &self.levels(model)[rows.clone()];
        let design = &self.design(model)[rows];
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
