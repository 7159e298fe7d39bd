//! How algorithms call a family: through a trait object, for a tile or a group of rows at a time.

use std::ops::Range;

use super::likelihood::CellSummary;
use super::rows::Rows;
use crate::numeric::lanes::*;

/// A sum from a cell's summary is accurate in absolute terms only. One that is nearer to zero than this is added up
/// row by row instead, to keep its relative accuracy.
pub const SMALLEST_SUMMARISED: f64 = 1.0;

/// The rows of one level of a term.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// The position of the first row in the model.
    pub first_row: usize,
    pub rows: Rows<'a>,
    /// A cell is a run of rows that the group's effects shift alike. Its positions count from the group's first row.
    pub cells: &'a [Range<usize>],
    /// Cells x `width`: what multiplies each effect.
    pub design: &'a [f64],
    pub width: usize,
}

impl Group<'_> {
    /// The positions of the rows in the model.
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.first_row..self.first_row + self.rows.count()
    }
}

/// Some rows' state under one vector of draws.
pub struct Loaded<S: Simd> {
    /// Predictors x rows, without the group's effects. The caller fills it, and the kernel derives the rest.
    pub eta: Vec<Lanes<S>>,
    /// Rows x the values that the family derives from its further predictors.
    pub(super) linked: Vec<Lanes<S>>,
    /// What the family keeps of each row, beside its cell's summary.
    pub(super) cache: Vec<Lanes<S>>,
    pub(super) summaries: Vec<CellSummary<S>>,
}

impl<S: Simd> Default for Loaded<S> {
    fn default() -> Self {
        Self { eta: Vec::new(), linked: Vec::new(), cache: Vec::new(), summaries: Vec::new() }
    }
}

/// A group with all that its log likelihood depends on, apart from its own effects.
pub struct GroupAt<'a, S: Simd> {
    pub group: &'a Group<'a>,
    pub loaded: &'a Loaded<S>,
    pub prepared: &'a [Lanes<S>],
}

/// A family's loops over rows.
///
/// Every `eta` here is predictors x rows, with the main predictor first. Log likelihoods leave out [`Self::constant`].
pub trait Kernel<S: Simd>: Sync {
    /// The part of the rows' log likelihood that depends on the data alone.
    fn constant(&self, rows: Rows) -> f64;

    /// Turns the auxiliary parameters into the `prepared` values that the other methods take.
    fn prepare(&self, simd: S, auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]);

    /// Replaces each row's main predictor by its log likelihood.
    fn pointwise(&self, simd: S, rows: Rows, eta: &mut [Lanes<S>], prepared: &[Lanes<S>]);

    /// The sum of the rows' log likelihoods. It may overwrite `loaded.eta`.
    fn total(&self, simd: S, rows: Rows, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S>;

    /// Readies `loaded` for the next two methods, and returns the part of the log likelihood that they leave out.
    fn load(&self, simd: S, group: &Group, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S>;

    /// Writes the group's log likelihood at each of several values of its effects, given as nodes x width.
    fn at_nodes(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]);

    /// The group's log likelihood at one value of its effects. Writes the gradient, then the negated Hessian's rows.
    fn expand(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) -> Lanes<S>;

    /// The sum of the rows' log likelihoods. Replaces each predictor by the slope in it, and adds the slopes in the
    /// auxiliary parameters to `auxiliary`.
    fn slopes(
        &self,
        simd: S,
        rows: Rows,
        eta: &mut [Lanes<S>],
        prepared: &[Lanes<S>],
        auxiliary: &mut [Lanes<S>],
    ) -> Lanes<S>;

    /// The sum of the rows' log likelihoods at one parameter point, with rows in the lanes. Replaces each predictor by
    /// the slope in it, and writes `curvature` as pairs of predictors x rows.
    fn along_rows(&self, simd: S, rows: Rows, eta: &mut [f64], prepared: &[Lanes<S>], curvature: &mut [f64]) -> f64;
}
