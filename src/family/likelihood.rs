//! What a family implements.
//!
//! A likelihood has one or more predictors. The first is the main one, whose value is `eta`. Any others are its
//! further predictors.

use super::rows::{Columns, Row, Rows};
use crate::numeric::lanes::*;

// The loops keep a row's values in arrays of these fixed sizes, so that the compiler can hold them in registers.
pub const MOST_PREDICTORS: usize = 4;
pub const MOST_AUXILIARY: usize = 16;
pub const MOST_LINKED: usize = 8;

/// The shape of a row's log likelihood, as a function of `eta`.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Effects are exactly normal given the scales, so one Newton step finds their mode and no quadrature is needed.
    Quadratic,
    /// Only rounding can make the curvature negative, so Newton's method works with the true curvature.
    Concave,
    /// The curvature can be negative. It then counts as zero, and Laplace's method checks its steps more strictly.
    Neither,
}

/// What algorithms may know about a family.
#[derive(Clone, Copy)]
pub struct Traits {
    pub shape: Shape,
    /// The number of auxiliary parameters, such as a residual sd.
    pub n_auxiliary: usize,
    /// The number of values that [`Likelihood::prepare`] derives from them.
    pub n_prepared: usize,
    /// The number of predictors, with the main one.
    pub n_predictors: usize,
    /// The number of values that [`Likelihood::link`] derives from a row's further predictors.
    pub n_linked: usize,
    /// Whether rows must have the column `known`.
    pub reads_known: bool,
    /// For successes out of trials: roughly the `eta` at which the link has given log odds. Quadrature places its
    /// nodes by it for rows where every trial had the same outcome.
    pub eta_at_log_odds: Option<fn(f64) -> f64>,
}

impl Traits {
    /// One predictor, no auxiliary parameters, and no promise about the shape.
    pub const DEFAULT: Self = Self {
        shape: Shape::Neither,
        n_auxiliary: 0,
        n_prepared: 0,
        n_predictors: 1,
        n_linked: 0,
        reads_known: false,
        eta_at_log_odds: None,
    };

    /// The number of pairs of predictors, counting each predictor with itself.
    pub const fn n_pairs(self) -> usize {
        pair_index(self.n_predictors, 0)
    }
}

/// The position of a pair of predictors in the lower triangle of a symmetric matrix, row by row.
#[inline(always)]
pub const fn pair_index(a: usize, b: usize) -> usize {
    if a >= b { a * (a + 1) / 2 + b } else { b * (b + 1) / 2 + a }
}

/// A function's value, its first derivative, and its second derivative negated.
#[derive(Clone, Copy)]
pub struct Expansion<S: Simd> {
    pub value: Lanes<S>,
    pub slope: Lanes<S>,
    pub curvature: Lanes<S>,
}

impl<S: Simd> Expansion<S> {
    #[inline(always)]
    pub(super) fn zero(simd: S) -> Self {
        let zero = splat(simd, 0.0);
        Self { value: zero, slope: zero, curvature: zero }
    }

    /// `self + weight * other`.
    #[inline(always)]
    pub(super) fn plus(self, weight: Lanes<S>, other: Self) -> Self {
        Self {
            value: weight.mul_add(other.value, self.value),
            slope: weight.mul_add(other.slope, self.slope),
            curvature: weight.mul_add(other.curvature, self.curvature),
        }
    }
}

/// The parameters that a row's likelihood depends on, apart from `eta`.
#[derive(Clone, Copy)]
pub struct Given<'a, S: Simd> {
    /// What [`Likelihood::prepare`] made of the auxiliary parameters.
    pub prepared: &'a [Lanes<S>],
    /// What [`Likelihood::link`] made of this row's further predictors.
    pub linked: &'a [Lanes<S>],
}

/// What a group's effects add to `eta` in every row of a cell.
#[derive(Clone, Copy)]
pub struct Shift<S: Simd> {
    pub size: Lanes<S>,
    /// exp(size).
    pub multiplier: Lanes<S>,
}

impl<S: Simd> Shift<S> {
    /// Up to this size, exp(eta) exp(size) is right even where exp(eta) has underflowed.
    const LARGEST_MULTIPLIED: f64 = 600.0;

    /// The lanes in which the multiplier may stand in for the shift.
    #[inline(always)]
    pub(super) fn can_multiply(self) -> Mask<S> {
        self.size.abs().simd_lt(Self::LARGEST_MULTIPLIED)
    }
}

/// The sums that a family keeps of a cell's rows, to evaluate them quickly under any shift.
pub type CellSummary<S> = [Lanes<S>; 3];

/// A row's log likelihood is `constant + normaliser + expand().value`. Only the first and the last are required.
///
/// Lanes hold draws in some algorithms and rows in others. All methods are inlined into their loops, so whatever a
/// loop ignores costs nothing, and whatever two methods share is computed once.
pub trait Likelihood: Sync + 'static {
    const TRAITS: Traits = Traits::DEFAULT;

    /// The part that depends on the data alone.
    fn constant(row: Columns<f64>) -> f64;

    /// The part that depends on `eta`, with its derivatives in `eta`.
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, given: Given<S>) -> Expansion<S>;

    /// The part that depends on parameters but not on `eta`, so quadrature needs it only once.
    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, _given: Given<S>) -> Lanes<S> {
        splat(row.response.simd, 0.0)
    }

    // For a family with auxiliary parameters.

    /// Derives from the auxiliary parameters whatever rows would otherwise compute again and again.
    #[inline(always)]
    fn prepare<S: Simd>(_auxiliary: &[Lanes<S>], _prepared: &mut [Lanes<S>]) {}

    /// Writes the whole log likelihood's derivative in each auxiliary parameter.
    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(_row: Row<S>, _eta: Lanes<S>, _given: Given<S>, _out: &mut [Lanes<S>]) {}

    // For a family with further predictors.

    /// Applies the further predictors' inverse links. It runs once for each row and draw, however many nodes follow.
    #[inline(always)]
    fn link<S: Simd>(_further: &[Lanes<S>], _linked: &mut [Lanes<S>]) {}

    /// Writes the whole log likelihood's derivative in each further predictor.
    #[inline(always)]
    fn further_slopes<S: Simd>(_row: Row<S>, _eta: Lanes<S>, _given: Given<S>, _out: &mut [Lanes<S>]) {}

    /// Writes the negated Hessian in all the predictors, or a stand-in such as Fisher's information, at each
    /// [`pair_index`]. The matrix must be positive semi-definite.
    #[inline(always)]
    fn information<S: Simd>(_row: Row<S>, _eta: Lanes<S>, _given: Given<S>, _out: &mut [Lanes<S>]) {}

    // Optional shortcuts, for a family with one predictor.

    /// A shortcut for [`super::Kernel::slopes`], which leaves `eta` alone where it returns `None`.
    #[inline(always)]
    fn quick_slopes<S: Simd>(_simd: S, _rows: Rows, _eta: &mut [Lanes<S>]) -> Option<Lanes<S>> {
        None
    }

    /// Sums up a cell's rows for [`Self::expand_at_shift`]. It may also keep a value for each row in `cache`.
    #[inline(always)]
    fn summarise<S: Simd>(simd: S, _rows: Rows, _eta: &[Lanes<S>], _cache: &mut [Lanes<S>]) -> CellSummary<S> {
        [splat(simd, 0.0); 3]
    }

    /// The sum of [`Self::expand`] over a cell's rows at `eta + shift`, or `None` where the shortcut would overflow.
    #[inline(always)]
    fn expand_at_shift<S: Simd>(
        _rows: Rows,
        _summary: &CellSummary<S>,
        _cache: &[Lanes<S>],
        _shift: Shift<S>,
        _prepared: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        None
    }
}

pub fn ln_factorial(count: f64) -> f64 {
    if count < 2.0 { 0.0 } else { libm::lgamma(count + 1.0) }
}
