//! Standard deviations, correlations and auxiliary parameters, as functions of unconstrained coordinates.
//!
//! Coordinates run factor by factor and block by block: the logarithms of a block's sds, then the inverse hyperbolic
//! tangents of its canonical partial correlations, row by row. Auxiliary parameters come last.

use std::f64::consts::{LN_2, PI};

use crate::model::prior::Prior;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, logistic};

/// Effects of one factor that are correlated with each other, and with no others.
pub struct Block {
    pub sds: Vec<Prior>,
    /// The LKJ prior's eta.
    pub concentration: f64,
}

impl Block {
    /// Under LKJ, the partial correlations z in `column` have densities proportional to (1 - z^2)^(alpha - 1).
    ///
    /// Lewandowski, Kurowicka and Joe (2009). The part beyond eta is the Jacobian from z to the correlation matrix.
    fn alpha(&self, column: usize) -> f64 {
        self.concentration + 0.5 * (self.sds.len() - column - 2) as f64
    }

    fn log_normaliser(&self) -> f64 {
        let columns = (1..self.sds.len()).flat_map(|row| 0..row);
        let ln_beta = |alpha: f64| 0.5 * PI.ln() + libm::lgamma(alpha) - libm::lgamma(alpha + 0.5);
        -columns.map(|column| ln_beta(self.alpha(column))).sum::<f64>()
    }
}

pub struct Scales {
    pub factors: Vec<Vec<Block>>,
    /// Those with a Beta prior are probabilities, on the logit scale. The rest are positive, on the log scale.
    pub auxiliary: Vec<Prior>,
}

/// Their sum is the log prior density of the coordinates.
pub struct LogDensity<S: Simd> {
    /// Of the sds, correlations and auxiliary parameters themselves.
    pub prior: Lanes<S>,
    pub jacobian: Lanes<S>,
}

pub fn width(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.sds.len()).sum()
}

impl Scales {
    pub fn n_coordinates(&self) -> usize {
        self.sd_powers().count()
    }

    /// For each coordinate that is a logarithm, the power of its parameter that acts like an sd and may be near zero.
    pub fn sd_powers(&self) -> impl Iterator<Item = Option<f64>> {
        let sizes = self.factors.iter().flatten().map(|block| block.sds.len());
        let blocks = sizes.flat_map(|size| (0..size * (size + 1) / 2).map(move |index| (index < size).then_some(1.0)));
        blocks.chain(self.auxiliary.iter().map(|prior| match prior {
            Prior::Beta { .. } => None,
            Prior::InverseRootExponential { .. } => Some(-0.5),
            _ => Some(1.0),
        }))
    }

    /// The number of entries in all factors' Cholesky roots.
    pub fn n_root_entries(&self) -> usize {
        self.factors.iter().map(|blocks| width(blocks).pow(2)).sum()
    }

    pub fn n_values(&self) -> usize {
        self.n_root_entries() + self.auxiliary.len()
    }

    /// The LKJ priors' share of the model's constant.
    pub fn log_normaliser(&self) -> f64 {
        self.factors.iter().flatten().map(Block::log_normaliser).sum()
    }

    /// Writes each factor's lower Cholesky root of its effects' covariance, by rows, then the auxiliary parameters.
    #[simd]
    pub fn evaluate<S: Simd>(&self, simd: S, coordinates: &[Lanes<S>], values: &mut [Lanes<S>]) -> LogDensity<S> {
        let zero = splat(simd, 0.0);
        let mut density = LogDensity { prior: zero, jacobian: zero };
        let (mut read, mut written) = (0, 0);
        values.fill(zero);
        for blocks in &self.factors {
            let (width, mut first) = (width(blocks), 0);
            for block in blocks {
                let mut partial = read + block.sds.len();
                for (row, prior) in block.sds.iter().enumerate() {
                    let mut unexplained = exp(coordinates[read + row]);
                    density.prior += prior.expand(unexplained).value;
                    density.jacobian += coordinates[read + row];
                    let entries = &mut values[written + (first + row) * width + first..][..=row];
                    for (column, entry) in entries[..row].iter_mut().enumerate() {
                        let at = logistic(coordinates[partial] * 2.0);
                        let ln_complement = at.ln_p + at.ln_q + 2.0 * LN_2;
                        *entry = unexplained * (at.p - at.q);
                        unexplained *= exp(ln_complement * 0.5);
                        density.prior += ln_complement * (block.concentration - 1.0);
                        density.jacobian += ln_complement * (block.alpha(column) - block.concentration + 1.0);
                        partial += 1;
                    }
                    entries[row] = unexplained;
                }
                (read, first) = (partial, first + block.sds.len());
            }
            written += width * width;
        }
        for ((prior, &coordinate), value) in self.auxiliary.iter().zip(&coordinates[read..]).zip(&mut values[written..])
        {
            if let Prior::Beta { .. } = prior {
                let at = logistic(coordinate);
                *value = at.p;
                density.jacobian += at.ln_p + at.ln_q;
            } else {
                *value = exp(coordinate);
                density.jacobian += coordinate;
            }
            density.prior += prior.expand(*value).value;
        }
        density
    }
}
