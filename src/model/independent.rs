//! The prior of a term whose levels are independent: each level's effects are normal, with one shared covariance.
//!
//! [`Independent`] turns the term's coordinates into that covariance's Cholesky root. [`InverseRoot`] then gives the
//! effects' density and precision.

use std::f64::consts::{LN_2, PI};

use crate::model::prior::{LogDensity, Prior};
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, logistic};

/// Effects of a level that are correlated with each other, and with no others.
///
/// Its coordinates are the logarithms of its sds, then the inverse hyperbolic tangents of its canonical partial
/// correlations, row by row.
#[derive(Clone)]
pub struct Block {
    pub sds: Vec<Prior>,
    /// The LKJ prior's eta.
    pub concentration: f64,
}

impl Block {
    fn size(&self) -> usize {
        self.sds.len()
    }

    fn n_coordinates(&self) -> usize {
        self.size() * (self.size() + 1) / 2
    }

    /// Under LKJ, the partial correlations z in `column` have densities proportional to (1 - z^2)^(alpha - 1).
    ///
    /// Lewandowski, Kurowicka and Joe (2009). The part beyond eta is the Jacobian from z to the correlation matrix.
    fn alpha(&self, column: usize) -> f64 {
        self.concentration + 0.5 * (self.size() - column - 2) as f64
    }

    fn log_normaliser(&self) -> f64 {
        let columns = (1..self.size()).flat_map(|row| 0..row);
        let ln_beta = |alpha: f64| 0.5 * PI.ln() + libm::lgamma(alpha) - libm::lgamma(alpha + 0.5);
        -columns.map(|column| ln_beta(self.alpha(column))).sum::<f64>()
    }

    /// Writes one row of the block's root, up to its diagonal, and adds the density of that row's coordinates.
    #[inline(always)]
    fn write_row<S: Simd>(
        &self,
        row: usize,
        coordinates: &[Lanes<S>],
        entries: &mut [Lanes<S>],
        density: &mut LogDensity<S>,
    ) {
        let log_sd = coordinates[row];
        let partials = &coordinates[self.size() + row * row.saturating_sub(1) / 2..][..row];
        // The sd that is left once the columns so far have explained their part.
        let mut unexplained = exp(log_sd);
        density.prior += self.sds[row].expand(unexplained).value;
        density.jacobian += log_sd;
        for (column, &partial) in partials.iter().enumerate() {
            // z = tanh(partial) = p - q, and 1 - z^2 = 4 p q.
            let at = logistic(partial * 2.0);
            let ln_complement = at.ln_p + at.ln_q + 2.0 * LN_2;
            entries[column] = unexplained * (at.p - at.q);
            unexplained *= exp(ln_complement * 0.5);
            density.prior += ln_complement * (self.concentration - 1.0);
            density.jacobian += ln_complement * (self.alpha(column) - self.concentration + 1.0);
        }
        entries[row] = unexplained;
    }
}

/// The covariance is block diagonal. Its coordinates run block by block.
#[derive(Clone)]
pub struct Independent {
    pub blocks: Vec<Block>,
}

impl Independent {
    /// The number of effects that each level has.
    pub fn width(&self) -> usize {
        self.blocks.iter().map(Block::size).sum()
    }

    pub fn n_coordinates(&self) -> usize {
        self.blocks.iter().map(Block::n_coordinates).sum()
    }

    pub fn n_root_entries(&self) -> usize {
        self.width().pow(2)
    }

    /// For each coordinate, whether it is the logarithm of an sd.
    pub fn are_log_sds(&self) -> impl Iterator<Item = bool> {
        self.blocks.iter().flat_map(|block| (0..block.n_coordinates()).map(|index| index < block.size()))
    }

    /// The logarithm of each block's LKJ constant.
    pub fn log_normalisers(&self) -> impl Iterator<Item = f64> {
        self.blocks.iter().map(Block::log_normaliser)
    }

    /// Writes the lower Cholesky root by rows, into zeros, and adds the coordinates' density.
    #[inline(always)]
    pub fn write_root<S: Simd>(
        &self,
        mut coordinates: &[Lanes<S>],
        root: &mut [Lanes<S>],
        density: &mut LogDensity<S>,
    ) {
        let width = self.width();
        let mut first = 0;
        for block in &self.blocks {
            for row in 0..block.size() {
                block.write_row(row, coordinates, &mut root[(first + row) * width + first..], density);
            }
            coordinates = &coordinates[block.n_coordinates()..];
            first += block.size();
        }
    }
}

/// The inverse of the covariance's root at one point. It turns a level's effects into what is standard normal a priori.
pub struct InverseRoot {
    width: usize,
    /// Row by row.
    entries: Vec<f64>,
}

impl InverseRoot {
    pub fn new(width: usize, root: &[f64]) -> Self {
        let mut entries = vec![0.0; width * width];
        for a in 0..width {
            let diagonal = root[a * width + a];
            let (earlier_rows, row) = entries[..(a + 1) * width].split_at_mut(a * width);
            row[a] = 1.0 / diagonal;
            for (b, earlier) in earlier_rows.chunks(width).enumerate() {
                add_scaled(row, -root[a * width + b] / diagonal, earlier);
            }
        }
        Self { width, entries }
    }

    /// The prior precision between two components of one level. Between different levels it is zero.
    pub fn precision(&self, a: usize, b: usize) -> f64 {
        self.entries.chunks(self.width).map(|row| row[a] * row[b]).sum()
    }

    /// The log density of all the term's effects, without its powers of 2 pi. Adds to its gradient.
    pub fn log_density(&self, effects: &[f64], gradient: &mut [f64]) -> f64 {
        let n_levels = effects.len() / self.width;
        let mut total = 0.0;
        for (a, row) in self.entries.chunks(self.width).enumerate() {
            total += n_levels as f64 * row[a].ln();
            for (effects, gradient) in effects.chunks(self.width).zip(gradient.chunks_mut(self.width)) {
                let standard: f64 = effects.iter().zip(row).map(|(effect, weight)| effect * weight).sum();
                total -= 0.5 * standard * standard;
                add_scaled(gradient, -standard, row);
            }
        }
        total
    }
}
