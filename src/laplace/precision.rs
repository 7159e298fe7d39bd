//! The latent vector's sparse precision matrix: its assembly, and solves with it.
//!
//! Where only its blocks are factorised, they precondition conjugate gradients.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SparseColMatRef;
use faer::sparse::linalg::cholesky::simplicial::{self, SimplicialLltRef};
use faer::{Conj, MatMut, Par};

use crate::laplace::layout::Layout;
use crate::laplace::likelihood::RowCurvatures;
use crate::laplace::pattern::Pattern;
use crate::model::{Model, TILE_LEN};
use crate::numeric::lanes::*;
use crate::numeric::parallel;

/// Bounds the time of a solve. An unfinished solve still points uphill, so Newton's method can use it.
const MOST_CONJUGATE_STEPS: usize = 300;
/// Conjugate gradients stop when the squared residual has shrunk by this much, which leaves about five digits.
const CONJUGATE_TOLERANCE: f64 = 1e-10;

/// The column of the upper triangle that belongs to a dense column's coefficient.
struct Border<'a> {
    predictor: usize,
    /// The column of the design.
    design: &'a [f64],
    /// Its entries with every effect, and then with the coefficients up to itself.
    entries: &'a mut [f64],
}

/// Adds the likelihood's part to some borders.
#[simd]
fn fill_borders<S: Simd>(simd: S, model: &Model, layout: &Layout, curvatures: &RowCurvatures, borders: &mut [Border]) {
    let mut space = [0.0; TILE_LEN];
    for tile in &model.tiles {
        let weighted = &mut space[..tile.len()];
        for border in borders.iter_mut() {
            for (index, other) in model.predictors.iter().enumerate() {
                let curvature = curvatures.between(border.predictor, index, tile);
                for ((out, weight), value) in weighted.iter_mut().zip(curvature).zip(&border.design[tile.clone()]) {
                    *out = weight * value;
                }
                for slot in layout.slots.iter().filter(|slot| slot.predictor == index) {
                    slot.scatter(model, tile.clone(), weighted, border.entries);
                }
                let with_coefficients = &mut border.entries[layout.n_effects..];
                if index < border.predictor {
                    other.add_gradient_at_point(simd, tile.start, weighted, with_coefficients);
                } else if index == border.predictor {
                    for (entry, column) in with_coefficients[other.coefficients.start..].iter_mut().zip(&other.dense) {
                        *entry += dot(simd, weighted, &column[tile.clone()]);
                    }
                }
            }
        }
    }
}

pub struct Precision<'a> {
    pattern: &'a Pattern,
    /// The entries of the upper triangle.
    values: Vec<f64>,
    /// The entries of the lower Cholesky root. Each column starts with its diagonal.
    root: Vec<f64>,
}

/// Assembly.
impl<'a> Precision<'a> {
    pub fn new(pattern: &'a Pattern) -> Self {
        Self { pattern, values: vec![0.0; pattern.upper.compute_nnz()], root: vec![0.0; pattern.cholesky.len_val()] }
    }

    /// A coefficient's entries with those up to itself, which end its column of the upper triangle.
    #[inline(always)]
    fn among_coefficients(&mut self, coefficient: usize) -> &mut [f64] {
        let end = self.pattern.upper.col_range(self.pattern.layout.n_effects + coefficient).end;
        &mut self.values[end - coefficient - 1..end]
    }

    /// Starts afresh from the likelihood's part: the sum of design' diag(curvature) design over pairs of predictors.
    pub(super) fn assemble<S: Simd>(&mut self, simd: S, model: &Model, curvatures: &RowCurvatures) {
        self.values.fill(0.0);
        self.add_slot_pairs(model, curvatures);
        self.add_dense_columns(simd, model, curvatures);
        self.add_sparse_columns(model, curvatures);
    }

    fn add_slot_pairs(&mut self, model: &Model, curvatures: &RowCurvatures) {
        let slots = &self.pattern.layout.slots;
        for pair in &self.pattern.pairs {
            let early = &slots[pair.early];
            let late = &slots[pair.late];
            let is_by_level = early.span.term == late.span.term;
            for tile in &model.tiles {
                let curvature = curvatures.between(early.predictor, late.predictor, tile);
                let levels = &early.levels(model)[tile.clone()];
                let left = &early.design(model)[tile.clone()];
                let right = &late.design(model)[tile.clone()];
                for at in 0..tile.len() {
                    let key = if is_by_level { levels[at] as usize } else { tile.start + at };
                    self.values[pair.positions[key]] += curvature[at] * left[at] * right[at];
                }
            }
        }
    }

    fn add_dense_columns<S: Simd>(&mut self, simd: S, model: &Model, curvatures: &RowCurvatures) {
        let Pattern { layout, upper, .. } = self.pattern;
        let mut borders = Vec::new();
        let mut rest = &mut self.values[upper.col_ptr()[layout.n_effects]..];
        for (index, predictor) in model.predictors.iter().enumerate() {
            for (own, coefficient) in predictor.coefficients.clone().enumerate() {
                let len = upper.col_range(layout.n_effects + coefficient).len();
                let entries = rest.split_off_mut(..len).expect("every coefficient has a column");
                if let Some(design) = predictor.dense.get(own) {
                    borders.push(Border { predictor: index, design, entries });
                }
            }
        }
        // Each border's sums are its own, so here the cut may follow the thread count. Later borders are longer, so
        // they are dealt out in turn.
        let n_borders = borders.len();
        let n_shares = parallel::threads().min(n_borders);
        let mut shares: Vec<Vec<Border>> = (0..n_shares).map(|_| Vec::new()).collect();
        for (index, border) in borders.into_iter().enumerate() {
            shares[index % n_shares].push(border);
        }
        let nanoseconds = model.n_rows() * n_borders * (n_borders + 4) / 16;
        parallel::pass(shares.into_iter(), nanoseconds, |mut borders| {
            fill_borders(simd, model, layout, curvatures, &mut borders);
        });
    }

    fn add_sparse_columns(&mut self, model: &Model, curvatures: &RowCurvatures) {
        let pattern = self.pattern;
        let mut positions = pattern.sparse_positions.iter();
        for (index, predictor) in model.predictors.iter().enumerate().filter(|(_, each)| !each.sparse.is_zero()) {
            for (tile, row) in model.tiles.iter().flat_map(|tile| tile.clone().map(move |row| (tile, row))) {
                for (column, value) in predictor.sparse.of(row) {
                    let coefficient = predictor.coefficients.start + column;
                    let weight_with = |other: usize| curvatures.between(index, other, tile)[row - tile.start] * value;
                    for (slot, &position) in pattern.layout.slots.iter().zip(&mut positions) {
                        self.values[position] += weight_with(slot.predictor) * slot.design(model)[row];
                    }
                    for (other_index, other) in model.predictors[..=index].iter().enumerate() {
                        let entries = &mut self.among_coefficients(coefficient)[other.coefficients.start..];
                        other.add_row(row, weight_with(other_index), entries);
                    }
                }
            }
        }
    }

    /// Adds `entry(term, a, b)` between every two components of a term, in each of its levels.
    pub fn add_within_levels(&mut self, entry: impl Fn(usize, usize, usize) -> f64) {
        let slots = &self.pattern.layout.slots;
        for pair in &self.pattern.pairs {
            let early = &slots[pair.early];
            let late = &slots[pair.late];
            if early.span.term == late.span.term {
                let value = entry(early.span.term, early.component, late.component);
                for &position in &pair.positions {
                    self.values[position] += value;
                }
            }
        }
    }

    /// Adds `size * direction direction'` among the coefficients.
    pub fn add_among_coefficients(&mut self, direction: &[f64], size: f64) {
        for (index, &weight) in direction.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            add_scaled(self.among_coefficients(index), size * weight, direction);
        }
    }
}

/// The factorisation and its uses.
impl Precision<'_> {
    /// Returns the log determinant of what was factorised, or nothing if it is not positive definite.
    pub fn factorize(&mut self) -> Option<f64> {
        let pattern = self.pattern;
        let size = pattern.layout.n_latent;
        let kept: Vec<f64>;
        let matrix = match &pattern.blocks {
            None => SparseColMatRef::new(pattern.upper.as_ref(), &self.values),
            Some(blocks) => {
                kept = blocks.positions.iter().map(|&position| self.values[position]).collect();
                SparseColMatRef::new(blocks.upper.as_ref(), &kept)
            }
        };
        let mut memory = MemBuffer::new(simplicial::factorize_simplicial_numeric_llt_scratch::<usize, f64>(size));
        let stack = MemStack::new(&mut memory);
        let no_regularisation = Default::default();
        simplicial::factorize_simplicial_numeric_llt(
            &mut self.root, matrix, no_regularisation, &pattern.cholesky, stack,
        )
        .ok()?;
        let diagonal_positions = &pattern.cholesky.col_ptr()[..size];
        let log_determinant: f64 = diagonal_positions.iter().map(|&at| 2.0 * self.root[at].ln()).sum();
        log_determinant.is_finite().then_some(log_determinant)
    }

    /// Solves with what was factorised, which may be only the blocks.
    fn solve_factorised(&self, right: &[f64]) -> Vec<f64> {
        let mut solution = right.to_vec();
        let mut memory = MemBuffer::new(self.pattern.cholesky.solve_in_place_scratch::<f64>(1));
        let column = MatMut::from_column_major_slice_mut(&mut solution, right.len(), 1);
        let root = SimplicialLltRef::new(&self.pattern.cholesky, &self.root);
        root.solve_in_place_with_conj(Conj::No, column, Par::Seq, MemStack::new(&mut memory));
        solution
    }

    /// The whole matrix times a vector.
    fn times(&self, vector: &[f64]) -> Vec<f64> {
        let upper = &self.pattern.upper;
        let mut product = vec![0.0; vector.len()];
        for column in 0..vector.len() {
            let range = upper.col_range(column);
            let (diagonal, above) = self.values[range.clone()].split_last().expect("each column has its diagonal");
            let mut sum = 0.0;
            for (&row, value) in upper.row_idx()[range].iter().zip(above) {
                product[row] += value * vector[column];
                sum += value * vector[row];
            }
            product[column] += sum + diagonal * vector[column];
        }
        product
    }

    fn conjugate_gradients(&self, right: &[f64]) -> Vec<f64> {
        let inner = |a: &[f64], b: &[f64]| dispatch!(instruction_set(), simd => dot(simd, a, b));
        let mut solution = vec![0.0; right.len()];
        let mut residual = right.to_vec();
        let mut direction = self.solve_factorised(right);
        let mut size = inner(&residual, &direction);
        let small_enough = size * CONJUGATE_TOLERANCE;
        for _ in 0..MOST_CONJUGATE_STEPS {
            if size <= small_enough {
                break;
            }
            let image = self.times(&direction);
            let step = size / inner(&direction, &image);
            add_scaled(&mut solution, step, &direction);
            add_scaled(&mut residual, -step, &image);
            let mut next = self.solve_factorised(&residual);
            let next_size = inner(&residual, &next);
            add_scaled(&mut next, next_size / size, &direction);
            direction = next;
            size = next_size;
        }
        solution
    }

    /// Solves with the whole matrix.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        if self.pattern.is_exact() { self.solve_factorised(right) } else { self.conjugate_gradients(right) }
    }

    /// The root's column `index`: its rows and values, diagonal first.
    pub fn column(&self, index: usize) -> (&[usize], &[f64]) {
        let range = self.pattern.cholesky.factor().col_range(index);
        (&self.pattern.cholesky.row_idx()[range.clone()], &self.root[range])
    }

    /// Turns standard normal noise into a draw with this precision, if the pattern is exact.
    pub fn colour(&self, noise: &mut [f64]) {
        for index in (0..noise.len()).rev() {
            let (rows, values) = self.column(index);
            let known: f64 = rows[1..].iter().zip(&values[1..]).map(|(&row, value)| value * noise[row]).sum();
            noise[index] = (noise[index] - known) / values[0];
        }
    }

    /// The coefficients' columns of the inverse.
    pub fn coefficient_covariances(&self) -> Vec<Vec<f64>> {
        let layout = &self.pattern.layout;
        let unit = |index| (0..layout.n_latent).map(|at| f64::from(at == index)).collect::<Vec<_>>();
        (layout.n_effects..layout.n_latent).map(|index| self.solve(&unit(index))).collect()
    }
}
