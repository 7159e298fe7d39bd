//! The latent vector's sparse precision matrix: its assembly, and solves with it.
//!
//! Where only its blocks are factored, they precondition conjugate gradients.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SparseColMatRef;
use faer::sparse::linalg::cholesky::simplicial::{self, SimplicialLltRef};
use faer::{Conj, MatMut, Par};

use crate::laplace::layout::{Layout, Span};
use crate::laplace::pattern::Pattern;
use crate::model::{Model, TILE_LEN};
use crate::numeric::lanes::*;
use crate::numeric::parallel;

const MOST_CONJUGATE_STEPS: usize = 300;

/// Adds the likelihood's part to the dense columns of the upper triangle that belong to some of the coefficients.
#[simd]
fn fill_borders<S: Simd>(
    simd: S,
    model: &Model,
    layout: &Layout,
    curvature: &[f64],
    borders: &mut [(usize, &mut [f64])],
) {
    let mut weighted = [0.0; TILE_LEN];
    for tile in &model.tiles {
        let (rows, weighted) = (|| tile.rows.clone(), &mut weighted[..tile.rows.len()]);
        for (index, border) in borders.iter_mut() {
            for ((out, weight), value) in
                weighted.iter_mut().zip(&curvature[rows()]).zip(&model.columns[*index][rows()])
            {
                *out = weight * value;
            }
            for slot in &layout.slots {
                slot.scatter(model, rows(), weighted, border);
            }
            for (entry, other) in border[layout.n_effects..].iter_mut().zip(&model.columns) {
                *entry += dot(simd, weighted, &other[rows()]);
            }
        }
    }
}

pub struct Precision<'a> {
    pattern: &'a Pattern,
    values: Vec<f64>,
    /// The entries of the lower Cholesky factor. Each column starts with its diagonal.
    pub factor: Vec<f64>,
}

impl<'a> Precision<'a> {
    pub fn new(pattern: &'a Pattern) -> Self {
        Self { pattern, values: vec![0.0; pattern.upper.compute_nnz()], factor: vec![0.0; pattern.cholesky.len_val()] }
    }

    /// A coefficient's entries with those up to itself, which end its column of the upper triangle.
    #[inline(always)]
    fn among_coefficients(&mut self, coefficient: usize) -> &mut [f64] {
        let end = self.pattern.upper.col_range(self.pattern.layout.n_effects + coefficient).end;
        &mut self.values[end - coefficient - 1..end]
    }

    /// Starts afresh from the likelihood's part: design' diag(curvature) design.
    #[simd]
    pub fn assemble<S: Simd>(&mut self, simd: S, model: &Model, curvature: &[f64]) {
        let layout = &self.pattern.layout;
        self.values.fill(0.0);
        for pair in &self.pattern.pairs {
            let (early, late) = (&layout.slots[pair.slots.0], &layout.slots[pair.slots.1]);
            let ((levels, left), (_, right)) =
                (early.design(model, 0..curvature.len()), late.design(model, 0..curvature.len()));
            for row in 0..curvature.len() {
                let key = if early.span.factor == late.span.factor { levels[row] as usize } else { row };
                self.values[pair.positions[key]] += curvature[row] * left[row] * right[row];
            }
        }
        // Each column's sums are its own, so here the cut may follow the thread count.
        let (size, mut rest) =
            (model.columns.len(), &mut self.values[self.pattern.upper.col_ptr()[layout.n_effects]..]);
        let mut shares: Vec<Vec<_>> = (0..parallel::threads().min(size)).map(|_| Vec::new()).collect();
        for (index, share) in (0..size).zip((0..shares.len()).cycle()) {
            shares[share].extend(rest.split_off_mut(..=layout.n_effects + index).map(|border| (index, border)));
        }
        parallel::pass(shares.into_iter(), curvature.len() * size * (size + 4) / 16, |mut borders| {
            fill_borders(simd, model, layout, curvature, &mut borders);
        });
        if !model.sparse_columns.is_zero() {
            self.add_sparse_columns(model, curvature);
        }
    }

    fn add_sparse_columns(&mut self, model: &Model, curvature: &[f64]) {
        let (pattern, mut positions) = (self.pattern, self.pattern.sparse_positions.iter());
        for (row, curvature) in curvature.iter().enumerate() {
            for (coefficient, value) in model.sparse_columns.of(row) {
                let weight = curvature * value;
                for (slot, &position) in pattern.layout.slots.iter().zip(&mut positions) {
                    self.values[position] += weight * slot.design(model, row..row + 1).1[0];
                }
                let entries = self.among_coefficients(coefficient);
                entries.iter_mut().zip(&model.columns).for_each(|(entry, dense)| *entry += weight * dense[row]);
                for (other, value) in model.sparse_columns.of(row).take_while(|&(other, _)| other <= coefficient) {
                    entries[other] += weight * value;
                }
            }
        }
    }

    /// Adds `entry(span, a, b)` to each level's entry between every two components of one factor.
    pub fn add_within_levels(&mut self, entry: impl Fn(Span, usize, usize) -> f64) {
        for pair in &self.pattern.pairs {
            let [early, late] = [pair.slots.0, pair.slots.1].map(|index| &self.pattern.layout.slots[index]);
            if early.span.factor == late.span.factor {
                let value = entry(early.span, early.component, late.component);
                pair.positions.iter().for_each(|&position| self.values[position] += value);
            }
        }
    }

    /// Adds `curvature * weights weights'` among the coefficients.
    pub fn add_among_coefficients(&mut self, weights: &[f64], curvature: f64) {
        for (index, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            add_scaled(self.among_coefficients(index), curvature * weight, weights);
        }
    }

    /// Returns the log determinant of what was factored, or nothing if it is not positive definite.
    pub fn factorize(&mut self) -> Option<f64> {
        let (pattern, size) = (self.pattern, self.pattern.layout.n_latent);
        let kept: Vec<f64>;
        let matrix = match &pattern.blocks {
            None => SparseColMatRef::new(pattern.upper.as_ref(), &self.values),
            Some((blocks, positions)) => {
                kept = positions.iter().map(|&position| self.values[position]).collect();
                SparseColMatRef::new(blocks.as_ref(), &kept)
            }
        };
        let mut memory = MemBuffer::new(simplicial::factorize_simplicial_numeric_llt_scratch::<usize, f64>(size));
        let stack = MemStack::new(&mut memory);
        simplicial::factorize_simplicial_numeric_llt(
            &mut self.factor,
            matrix,
            Default::default(),
            &pattern.cholesky,
            stack,
        )
        .ok()?;
        let log_determinant: f64 =
            pattern.cholesky.col_ptr()[..size].iter().map(|&at| 2.0 * self.factor[at].ln()).sum();
        log_determinant.is_finite().then_some(log_determinant)
    }

    fn precondition(&self, vector: &mut [f64]) {
        let size = vector.len();
        let mut memory = MemBuffer::new(self.pattern.cholesky.solve_in_place_scratch::<f64>(1));
        let vector = MatMut::from_column_major_slice_mut(vector, size, 1);
        let factor = SimplicialLltRef::new(&self.pattern.cholesky, &self.factor);
        factor.solve_in_place_with_conj(Conj::No, vector, Par::Seq, MemStack::new(&mut memory));
    }

    fn times(&self, vector: &[f64]) -> Vec<f64> {
        let (upper, mut product) = (&self.pattern.upper, vec![0.0; vector.len()]);
        for column in 0..vector.len() {
            let (range, mut sum) = (upper.col_range(column), 0.0);
            let (diagonal, above) = self.values[range.clone()].split_last().expect("each column has its diagonal");
            for (&row, value) in upper.row_idx()[range].iter().zip(above) {
                product[row] += value * vector[column];
                sum += value * vector[row];
            }
            product[column] += sum + diagonal * vector[column];
        }
        product
    }

    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let preconditioned = |vector: &[f64]| {
            let mut result = vector.to_vec();
            self.precondition(&mut result);
            result
        };
        let mut direction = preconditioned(right);
        if self.pattern.is_exact() {
            return direction;
        }
        let inner = |a: &[f64], b: &[f64]| dispatch!(level(), simd => dot(simd, a, b));
        let (mut solution, mut residual) = (vec![0.0; right.len()], right.to_vec());
        let mut size = inner(&residual, &direction);
        let enough = size * 1e-10;
        for _ in 0..MOST_CONJUGATE_STEPS {
            if size <= enough {
                break;
            }
            let image = self.times(&direction);
            let step = size / inner(&direction, &image);
            add_scaled(&mut solution, step, &direction);
            add_scaled(&mut residual, -step, &image);
            let mut next = preconditioned(&residual);
            let next_size = inner(&residual, &next);
            add_scaled(&mut next, next_size / size, &direction);
            (direction, size) = (next, next_size);
        }
        solution
    }

    /// The factor's column `index`: its rows and values, diagonal first.
    pub fn column(&self, index: usize) -> (&[usize], &[f64]) {
        let range = self.pattern.cholesky.factor().col_range(index);
        (&self.pattern.cholesky.row_idx()[range.clone()], &self.factor[range])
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
