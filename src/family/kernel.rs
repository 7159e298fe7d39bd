//! The loops over rows, compiled once for each family. Algorithms call them through a trait object, a group at a time.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Digest, Expansion, Likelihood, Row, SMALLEST_DIGESTED, Shift, Traits};
use crate::numeric::lanes::*;
use crate::numeric::math::exp;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub response: &'a [f64],
    pub trials: &'a [f64],
}

impl Rows<'_> {
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { response: &self.response[range.clone()], trials: &self.trials[range] }
    }

    #[inline(always)]
    fn splat<S: Simd>(self, simd: S, row: usize) -> Row<S> {
        Row { response: splat(simd, self.response[row]), trials: splat(simd, self.trials[row]) }
    }
}

/// Neighbouring rows of a group that its effects shift alike, and that share their auxiliary parameters.
#[derive(Clone)]
pub struct Cell {
    /// Positions within the group.
    pub rows: Range<usize>,
    pub stratum: usize,
}

/// The rows of one level of a factor.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// The position of the first row in the model.
    pub first_row: usize,
    pub rows: Rows<'a>,
    pub cells: &'a [Cell],
    /// Cells x `width`: what multiplies each effect.
    pub design: &'a [f64],
    pub width: usize,
}

/// A group's state under one vector of draws. The caller fills `eta`, without the group's effects.
pub struct Loaded<S: Simd> {
    pub eta: Vec<Lanes<S>>,
    cache: Vec<Lanes<S>>,
    digests: Vec<Digest<S>>,
}

impl<S: Simd> Default for Loaded<S> {
    fn default() -> Self {
        Self { eta: Vec::new(), cache: Vec::new(), digests: Vec::new() }
    }
}

/// Log likelihoods here leave out [`Kernel::constant`]. `prepared` holds every stratum's values when a method takes a
/// [`Group`], and one stratum's otherwise.
pub trait Kernel<S: Simd>: Sync {
    fn traits(&self) -> Traits;
    fn constant(&self, response: f64, trials: f64) -> f64;
    fn prepare(&self, simd: S, auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]);

    /// Replaces each row's linear predictor by its log likelihood.
    fn pointwise(&self, simd: S, rows: Rows, eta: &mut [Lanes<S>], prepared: &[Lanes<S>]);

    /// The sum of the rows' log likelihoods. The caller fills `loaded.eta`.
    fn total(&self, simd: S, rows: Rows, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S>;

    /// Readies `loaded` for the next two methods, and returns the part of the log likelihood that they leave out.
    fn load(&self, simd: S, group: &Group, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S>;

    /// The group's log likelihood at each of several values of its effects, given as nodes x width.
    fn at_nodes(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]);

    /// The group's log likelihood at one value of its effects. Writes the gradient, then the negated Hessian's rows.
    fn expand(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) -> Lanes<S>;

    /// The sum of the rows' log likelihoods. Replaces each linear predictor by the slope in it, and adds the slopes in
    /// the auxiliary parameters to `auxiliary`.
    fn slopes(
        &self,
        simd: S,
        rows: Rows,
        eta: &mut [Lanes<S>],
        prepared: &[Lanes<S>],
        auxiliary: &mut [Lanes<S>],
    ) -> Lanes<S>;

    /// The same sum at one parameter point, with rows in the lanes. It too leaves slopes in `eta`, and writes curvatures.
    fn along_rows(&self, simd: S, rows: Rows, eta: &mut [f64], prepared: &[Lanes<S>], curvature: &mut [f64]) -> f64;
}

/// A group with all that its log likelihood depends on, apart from its own effects.
pub struct GroupAt<'a, S: Simd> {
    pub group: &'a Group<'a>,
    pub loaded: &'a Loaded<S>,
    pub prepared: &'a [Lanes<S>],
}

pub struct Loops<F>(pub PhantomData<F>);

impl<F: Likelihood> Loops<F> {
    #[inline(always)]
    fn of_stratum<S: Simd>(prepared: &[Lanes<S>], stratum: usize) -> &[Lanes<S>] {
        &prepared[stratum * F::TRAITS.n_prepared..][..F::TRAITS.n_prepared]
    }

    #[inline(always)]
    fn normaliser<S: Simd>(simd: S, rows: Rows, prepared: &[Lanes<S>]) -> Lanes<S> {
        let mut sum = splat(simd, 0.0);
        if F::TRAITS.n_auxiliary > 0 {
            for row in 0..rows.response.len() {
                sum += F::normaliser(rows.splat(simd, row), prepared);
            }
        }
        sum
    }

    /// A single row has no digest, and so no use for the factor.
    #[inline(always)]
    fn shift<S: Simd>(design: &[f64], effects: &[Lanes<S>], has_digest: bool) -> Shift<S> {
        let mut size = effects[0] * design[0];
        for a in 1..design.len() {
            size = effects[a].mul_add(design[a], size);
        }
        Shift { size, factor: if has_digest { exp(size) } else { size } }
    }

    /// Calls `visit` with the expansion of one cell's log likelihood at each node.
    #[inline(always)]
    fn over_nodes<S: Simd>(
        simd: S,
        at: &GroupAt<S>,
        index: usize,
        effects: &[Lanes<S>],
        n_nodes: usize,
        mut visit: impl FnMut(usize, Expansion<S>),
    ) {
        let (cell, width) = (&at.group.cells[index], at.group.width);
        let design = &at.group.design[index * width..][..width];
        let (rows, prepared) = (at.group.rows.slice(cell.rows.clone()), Self::of_stratum(at.prepared, cell.stratum));
        let (eta, cache) = (&at.loaded.eta[cell.rows.clone()], &at.loaded.cache[cell.rows.clone()]);
        let digest = &at.loaded.digests[index];
        let mut next = Self::shift(design, effects, eta.len() > 1);
        for node in 0..n_nodes {
            // One node ahead, so that its long chain of arithmetic overlaps with this one's.
            let shift = next;
            if node + 1 < n_nodes {
                next = Self::shift(design, &effects[(node + 1) * width..], eta.len() > 1);
            }
            let shortcut = if eta.len() > 1 { F::expand_digest(rows, digest, cache, shift, prepared) } else { None };
            let mut sum = Expansion::zero(simd);
            match shortcut {
                Some(whole) => sum = whole,
                None => {
                    for (row, &eta) in eta.iter().enumerate() {
                        sum = sum.plus(splat(simd, 1.0), F::expand(rows.splat(simd, row), eta + shift.size, prepared));
                    }
                }
            }
            visit(node, sum);
        }
    }
}

/// Families have at most this many auxiliary parameters, so that their slopes stay in registers.
const MOST_AUXILIARY: usize = 16;
/// With no shift to try, fewer rows than this do not repay a digest.
const SHORTEST_DIGEST: usize = 16;

impl<S: Simd, F: Likelihood> Kernel<S> for Loops<F> {
    fn traits(&self) -> Traits {
        F::TRAITS
    }

    fn constant(&self, response: f64, trials: f64) -> f64 {
        F::constant(response, trials)
    }

    #[simd]
    fn prepare(&self, _simd: S, auxiliary: &[Lanes<S>], prepared: &mut [Lanes<S>]) {
        F::prepare(auxiliary, prepared);
    }

    #[simd]
    fn pointwise(&self, simd: S, rows: Rows, eta: &mut [Lanes<S>], prepared: &[Lanes<S>]) {
        let (rows, prepared) = (rows.slice(0..eta.len()), Self::of_stratum(prepared, 0));
        for (row, eta) in eta.iter_mut().enumerate() {
            let row = rows.splat(simd, row);
            *eta = F::expand(row, *eta, prepared).value + F::normaliser(row, prepared);
        }
    }

    #[simd]
    fn total(&self, simd: S, rows: Rows, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        let (zero, prepared) = (splat(simd, 0.0), Self::of_stratum(prepared, 0));
        if loaded.eta.len() >= SHORTEST_DIGEST {
            loaded.cache.resize(loaded.eta.len(), zero);
            let digest = F::digest(simd, rows, &loaded.eta, &mut loaded.cache);
            if let Some(sum) =
                F::expand_digest(rows, &digest, &loaded.cache, Shift { size: zero, factor: zero + 1.0 }, prepared)
                && sum.value.abs().simd_gt(SMALLEST_DIGESTED).all_true()
            {
                return sum.value + Self::normaliser(simd, rows, prepared);
            }
        }
        self.pointwise(simd, rows, &mut loaded.eta, prepared);
        let mut sum = zero;
        for &value in &loaded.eta {
            sum += value;
        }
        sum
    }

    #[simd]
    fn load(&self, simd: S, group: &Group, loaded: &mut Loaded<S>, prepared: &[Lanes<S>]) -> Lanes<S> {
        let mut normaliser = splat(simd, 0.0);
        loaded.cache.resize(loaded.cache.len().max(loaded.eta.len()), normaliser);
        loaded.digests.resize(loaded.digests.len().max(group.cells.len()), [normaliser; 3]);
        for (cell, digest) in group.cells.iter().zip(&mut loaded.digests) {
            let (range, prepared) = (cell.rows.clone(), Self::of_stratum(prepared, cell.stratum));
            let rows = group.rows.slice(range.clone());
            normaliser += Self::normaliser(simd, rows, prepared);
            if range.len() > 1 {
                *digest = F::digest(simd, rows, &loaded.eta[range.clone()], &mut loaded.cache[range]);
            }
        }
        normaliser
    }

    #[simd]
    fn at_nodes(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) {
        out.fill(splat(simd, 0.0));
        for cell in 0..at.group.cells.len() {
            Self::over_nodes(
                simd,
                at,
                cell,
                effects,
                out.len(),
                #[inline(always)]
                |node, sum| out[node] += sum.value,
            );
        }
    }

    #[simd]
    fn expand(&self, simd: S, at: &GroupAt<S>, effects: &[Lanes<S>], out: &mut [Lanes<S>]) -> Lanes<S> {
        let (width, mut value) = (at.group.width, splat(simd, 0.0));
        out.fill(value);
        for cell in 0..at.group.cells.len() {
            let design = &at.group.design[cell * width..][..width];
            Self::over_nodes(
                simd,
                at,
                cell,
                effects,
                1,
                #[inline(always)]
                |_, sum| {
                    value += sum.value;
                    // A likelihood that is not log-concave here counts as flat, so Newton's steps still go uphill.
                    let curvature = sum.curvature.max(0.0);
                    for a in 0..width {
                        out[a] = sum.slope.mul_add(design[a], out[a]);
                        for b in 0..width {
                            let entry = &mut out[(a + 1) * width + b];
                            *entry = curvature.mul_add(design[a] * design[b], *entry);
                        }
                    }
                },
            );
        }
        value
    }

    #[simd]
    fn slopes(
        &self,
        simd: S,
        rows: Rows,
        eta: &mut [Lanes<S>],
        prepared: &[Lanes<S>],
        auxiliary: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let (zero, rows, prepared) = (splat(simd, 0.0), rows.slice(0..eta.len()), Self::of_stratum(prepared, 0));
        if let Some(total) = F::quick_slopes(simd, rows, eta) {
            return total;
        }
        let (mut total, mut sums, mut slopes) = (zero, [zero; MOST_AUXILIARY], [zero; MOST_AUXILIARY]);
        for (row, eta) in eta.iter_mut().enumerate() {
            let row = rows.splat(simd, row);
            let expansion = F::expand(row, *eta, prepared);
            total += expansion.value + F::normaliser(row, prepared);
            F::auxiliary_slopes(row, *eta, prepared, &mut slopes);
            for k in 0..F::TRAITS.n_auxiliary {
                sums[k] += slopes[k];
            }
            *eta = expansion.slope;
        }
        for (out, &sum) in auxiliary.iter_mut().zip(&sums[..F::TRAITS.n_auxiliary]) {
            *out += sum;
        }
        total
    }

    #[simd]
    fn along_rows(&self, simd: S, rows: Rows, eta: &mut [f64], prepared: &[Lanes<S>], curvature: &mut [f64]) -> f64 {
        let (zero, rows, prepared) = (splat(simd, 0.0), rows.slice(0..eta.len()), Self::of_stratum(prepared, 0));
        let mut total = zero;
        for first in (0..eta.len()).step_by(LANES) {
            let row = Row { response: load(simd, &rows.response[first..]), trials: load(simd, &rows.trials[first..]) };
            let is_row = Lanes::from_fn(simd, |lane| lane as f64).simd_lt((eta.len() - first) as f64);
            let expansion = F::expand(row, load(simd, &eta[first..]), prepared);
            total += is_row.select(expansion.value + F::normaliser(row, prepared), zero);
            store(expansion.slope, &mut eta[first..]);
            store(expansion.curvature.max(0.0), &mut curvature[first..]);
        }
        total.reduce_sum()
    }
}
