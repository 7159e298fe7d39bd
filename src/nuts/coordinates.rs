//! Coordinates in which the whole posterior is close to a standard normal, for any value of the scales.
//!
//! A position has one entry for each entry of the latent vector, which together are called w, and then one for each
//! scale. The Cholesky root of the Laplace approximation's precision writes the latent vector as a chain of
//! conditionals, last level first. In that chain, a level's effects have the prior covariance L L', and a normal
//! pseudo-likelihood with precision H and score r. The root supplies H, and r as a linear function of the later
//! entries; both are kept fixed. L follows the scales, so that
//!
//! ```text
//! C C' = I + L' H L,   v = C^-T (C^-1 L' r + w),   effects = L v
//! ```
//!
//! turns a standard normal w into the conditional. Effects are thus centred where data outweigh their prior and
//! non-centred where they do not, and they move between the two as their sds and correlations move.

use std::sync::Arc;

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use crate::laplace::layout::Layout;
use crate::laplace::mode::{self, Laplace};
use crate::laplace::pattern::Pattern;
use crate::model::Model;
use crate::numeric::lanes::add_scaled;
use crate::numeric::math::HALF_LN_2PI;
use crate::numeric::sparse::SparseRows;
use crate::nuts::bend::Bend;

/// A normal distribution, as its mean and the columns of a root of its covariance.
pub struct Normal {
    pub mean: Vec<f64>,
    pub root_columns: Vec<Vec<f64>>,
}

impl Normal {
    /// The log determinant of the root, which must be triangular.
    fn log_determinant(&self) -> f64 {
        self.root_columns.iter().enumerate().map(|(index, column)| column[index].ln()).sum()
    }

    fn sd(&self, index: usize) -> f64 {
        self.root_columns.iter().map(|column| column[index].powi(2)).sum::<f64>().sqrt()
    }

    /// The same distribution, with its root multiplied on the right by an orthogonal matrix.
    fn rotated(self, rotation_columns: &[Vec<f64>]) -> Self {
        let rotate = |weights: &Vec<f64>| {
            let mut column = vec![0.0; weights.len()];
            for (root_column, &weight) in self.root_columns.iter().zip(weights) {
                add_scaled(&mut column, weight, root_column);
            }
            column
        };
        Self { root_columns: rotation_columns.iter().map(rotate).collect(), mean: self.mean }
    }
}

/// How the coefficients' spread grows with the scales. See [`crate::draws::funnel`].
pub struct Funnel {
    /// The columns of an orthogonal matrix that rotates the coefficients' root, so that its first columns stretch.
    pub rotation_columns: Vec<Vec<f64>>,
    /// For each column that stretches and each scale, the share of its variance that goes with the scale's square.
    pub shares: Vec<Vec<f64>>,
}

/// The normal pseudo-likelihoods in the chain of conditionals.
pub struct Conditionals {
    /// Each level's H.
    pub information: Vec<f64>,
    /// For each effect, r where the later effects are zero and the coefficients are at their mode.
    pub scores: Vec<f64>,
    /// How each effect's score falls as later effects rise.
    pub couplings: SparseRows,
    /// For each coefficient, how it lowers every effect's score.
    pub borders: Vec<Vec<f64>>,
}

/// The fixed numbers that define the map from a position to the model's parameters.
pub struct Coordinates {
    pub model: Arc<Model>,
    pub layout: Layout,
    /// Approximates the posterior of the scales' unconstrained coordinates.
    pub scales: Normal,
    /// For each scale, its bend if its coordinate is a logarithm.
    pub bends: Vec<Option<Bend>>,
    /// Approximates the coefficients' posterior at the scales' mean. The funnel stretches its root's first columns.
    pub coefficients: Normal,
    /// See [`Funnel::shares`].
    pub funnel_shares: Vec<Vec<f64>>,
    pub conditionals: Conditionals,
    /// For each scale, how it shifts w. See [`crate::nuts::drifts`].
    pub drifts: Vec<Vec<f64>>,
    /// The part of the log prior and the log Jacobian that is the same at every position.
    pub log_constant: f64,
}

/// The coefficients' marginal distribution, and the regression of the effects on them, as coefficients x effects.
fn marginal_coefficients(laplace: &Laplace, n_effects: usize) -> Option<(Normal, Mat<f64>)> {
    let columns = laplace.precision.coefficient_covariances();
    let size = columns.len();
    let cholesky = Mat::from_fn(size, size, |a, b| columns[b][n_effects + a]).llt(Side::Lower).ok()?;
    let root_columns = cholesky.L().col_iter().map(|column| column.iter().copied().collect()).collect();
    let regressions = cholesky.solve(Mat::from_fn(size, n_effects, |coefficient, effect| columns[coefficient][effect]));
    Some((Normal { mean: laplace.mode[n_effects..].to_vec(), root_columns }, regressions))
}

/// An entry of a row of a precision matrix.
struct Entry {
    /// Its place in the latent vector.
    column: usize,
    value: f64,
}

/// Row `a` of the precision of the level that starts at `first`, once all earlier levels are integrated out.
///
/// The row holds the columns from `first` on. `sums` is working space, which is zero before and after.
fn conditional_row(laplace: &Laplace, first: usize, a: usize, sums: &mut [f64]) -> Vec<Entry> {
    for b in 0..=a {
        let (rows, values) = laplace.precision.column(first + b);
        for (&row, value) in rows.iter().zip(values) {
            sums[row] += values[a - b] * value;
        }
    }
    // Within a level, each column of the root has all the later rows that those before it have.
    let (later, _) = laplace.precision.column(first + a);
    let columns = (first..first + a).chain(later.iter().copied());
    columns.map(|column| Entry { column, value: std::mem::take(&mut sums[column]) }).collect()
}

impl Conditionals {
    fn new(laplace: &Laplace, layout: &Layout, regressions: &Mat<f64>) -> Self {
        let mut information = Vec::new();
        let mut scores = Vec::new();
        let mut couplings = SparseRows::default();
        let mut borders = vec![Vec::new(); regressions.nrows()];
        let mut sums = vec![0.0; layout.n_latent];
        for &span in &layout.spans {
            for level in 0..span.n_levels {
                for a in 0..span.width {
                    let mut row = conditional_row(laplace, span.position(level), a, &mut sums);
                    row.retain(|entry| entry.column < layout.n_effects);
                    let (own, later) = row.split_at(span.width);
                    for (b, entry) in own.iter().enumerate() {
                        let prior_precision = laplace.inverse_roots[span.term].precision(a, b);
                        information.push(entry.value - prior_precision);
                    }
                    couplings.push(later.iter().map(|entry| (entry.column, entry.value)));
                    scores.push(row.iter().map(|entry| entry.value * laplace.mode[entry.column]).sum());
                    for (coefficient, border) in borders.iter_mut().enumerate() {
                        let products = row.iter().map(|entry| -entry.value * regressions[(coefficient, entry.column)]);
                        border.push(products.sum());
                    }
                }
            }
        }
        Self { information, scores, couplings, borders }
    }
}

fn bends(model: &Model, scales: &Normal) -> Vec<Option<Bend>> {
    let powers = model.priors.scales.sd_powers().enumerate();
    powers.map(|(index, power)| power.map(|power| Bend::new(power, scales.sd(index)))).collect()
}

impl Coordinates {
    /// Builds them from Laplace's approximation at the mean of `scales`, whose root must be triangular.
    ///
    /// The search for the mode begins at `start`, and the result is `None` if it fails. The drifts are left at zero.
    pub fn new(model: Arc<Model>, pattern: &Pattern, scales: Normal, funnel: Funnel, start: &[f64]) -> Option<Self> {
        let laplace = mode::approximate(&model, pattern, &scales.mean, start)?;
        let layout = Layout::new(&model);
        let (coefficients, regressions) = marginal_coefficients(&laplace, layout.n_effects)?;
        let conditionals = Conditionals::new(&laplace, &layout, &regressions);
        let log_constant = model.priors.log_normaliser + scales.log_determinant() + coefficients.log_determinant()
            - layout.n_effects as f64 * HALF_LN_2PI;
        Some(Self {
            bends: bends(&model, &scales),
            coefficients: coefficients.rotated(&funnel.rotation_columns),
            funnel_shares: funnel.shares,
            drifts: vec![vec![0.0; layout.n_latent]; scales.mean.len()],
            model,
            layout,
            scales,
            conditionals,
            log_constant,
        })
    }

    /// The length of a position.
    pub fn dimension(&self) -> usize {
        self.layout.n_latent + self.scales.mean.len()
    }
}
