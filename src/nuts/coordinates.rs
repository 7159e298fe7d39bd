//! Coordinates in which the whole posterior is close to a standard normal, for any value of the scales.
//!
//! A position holds one coordinate for each entry of the latent vector, and then one for each of the scales'.
//! The Cholesky factor of the Laplace approximation writes the latent vector as a chain of conditionals, last level
//! first. In that chain, a level's effects have the prior covariance L L', and a normal pseudo-likelihood with
//! precision H and score r. The factor supplies H, and r as a linear function of the later entries; both are kept
//! fixed. L follows the scales, so that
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
use crate::numeric::lanes::*;
use crate::numeric::math::{HALF_LN_2PI, ln, logistic};
use crate::numeric::sparse::SparseRows;

/// A normal distribution, as its mean and the columns of a root of its covariance.
pub struct Normal {
    pub mean: Vec<f64>,
    pub root_columns: Vec<Vec<f64>>,
}

impl Normal {
    /// For a Cholesky root.
    fn log_determinant(&self) -> f64 {
        self.root_columns.iter().enumerate().map(|(index, column)| column[index].ln()).sum()
    }
}

/// Turns a deviation in the logarithm of an sd into one on a softplus scale, which is linear above a knee.
///
/// An sd that may be near zero has a long left tail on the log scale. Here that tail is about as short as the bulk.
#[derive(Clone, Copy)]
pub struct Bend {
    /// The sd is this power of the parameter.
    power: f64,
    /// The softplus's argument, value and inverse log slope at the mode.
    argument: f64,
    value: f64,
    gain: f64,
}

impl Bend {
    /// Puts the knee two thirds of a posterior sd above zero. `spread` is the sd of the logarithm.
    fn new(power: f64, spread: f64) -> Self {
        let value = (1.5 / (spread * power.abs())).max(0.5);
        let slope = -(-value).exp_m1();
        Self { power, argument: value + slope.ln(), value, gain: value / slope }
    }

    /// The deviation of the logarithm, and the log Jacobian.
    #[inline(always)]
    pub fn apply<S: Simd>(self, deviation: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
        let at = logistic(deviation.mul_add(self.gain * self.power, self.argument));
        let bent = ln(at.ln_q * (-1.0 / self.value));
        (bent * self.power.recip(), at.ln_p - bent + (self.gain / self.value).ln())
    }
}

/// How the coefficients' spread grows with the scales.
pub struct Funnel {
    /// The columns of an orthogonal matrix that rotates the coefficients' root, so that its first columns stretch.
    pub rotation_columns: Vec<Vec<f64>>,
    /// For each of those and each scale, the share of its variance that is in proportion to the scale's square.
    pub shares: Vec<Vec<f64>>,
}

pub struct Whitening {
    pub model: Arc<Model>,
    pub layout: Layout,
    pub scales: Normal,
    /// For each of the scales' coordinates that is a logarithm.
    pub bends: Vec<Option<Bend>>,
    pub coefficients: Normal,
    pub funnel_shares: Vec<Vec<f64>>,
    /// Each level's H.
    pub information: Vec<f64>,
    /// For each effect, r where the later effects are zero and the coefficients are at their mode.
    pub scores: Vec<f64>,
    /// How each effect's score falls as later effects rise.
    pub couplings: SparseRows,
    /// For each coefficient, how it lowers every effect's score.
    pub borders: Vec<Vec<f64>>,
    /// For each of the scales' coordinates, the drift of w that the chain of conditionals leaves unexplained.
    pub drifts: Vec<Vec<f64>>,
    pub log_constant: f64,
}

/// The coefficients' marginal distribution, and the regression of the effects on each of them.
fn marginal_coefficients(laplace: &Laplace, n_effects: usize) -> Option<(Normal, Mat<f64>)> {
    let columns = laplace.precision.coefficient_covariances();
    let size = columns.len();
    let cholesky = Mat::from_fn(size, size, |a, b| columns[b][n_effects + a]).llt(Side::Lower).ok()?;
    let root_columns = cholesky.L().col_iter().map(|column| column.iter().copied().collect()).collect();
    let regressions = cholesky.solve(Mat::from_fn(size, n_effects, |coefficient, effect| columns[coefficient][effect]));
    Some((Normal { mean: laplace.mode[n_effects..].to_vec(), root_columns }, regressions))
}

/// Row `a` of the precision of the level that starts at `first`, once all earlier levels are integrated out: the
/// positions from `first` on, with their entries. `sums` is working space, and stays zero.
fn conditional_row(laplace: &Laplace, first: usize, a: usize, sums: &mut [f64]) -> Vec<(usize, f64)> {
    for b in 0..=a {
        let (rows, values) = laplace.precision.column(first + b);
        rows.iter().zip(values).for_each(|(&row, value)| sums[row] += values[a - b] * value);
    }
    // Within a level, each column of the factor has all the later rows that those before it have.
    let positions = (first..first + a).chain(laplace.precision.column(first + a).0.iter().copied());
    positions.map(|position| (position, std::mem::take(&mut sums[position]))).collect()
}

impl Whitening {
    /// `scales` approximates the posterior of the scales' coordinates. Drifts start at zero.
    pub fn new(model: Arc<Model>, pattern: &Pattern, scales: Normal, funnel: Funnel, start: &[f64]) -> Option<Self> {
        let laplace = mode::approximate(&model, pattern, &scales.mean, start)?;
        let layout = Layout::new(&model);
        let (mut coefficients, regressions) = marginal_coefficients(&laplace, layout.n_effects)?;
        let (mut information, mut scores) = (Vec::new(), Vec::new());
        let (mut couplings, mut borders) = (SparseRows::default(), vec![Vec::new(); model.n_coefficients]);
        let mut sums = vec![0.0; layout.n_latent];
        for &span in &layout.spans {
            for (level, a) in (0..span.n_levels).flat_map(|level| (0..span.width).map(move |a| (level, a))) {
                let row = conditional_row(&laplace, span.position(level), a, &mut sums);
                let row = &row[..row.partition_point(|&(other, _)| other < layout.n_effects)];
                let (own, later) = row.split_at(span.width);
                information
                    .extend(own.iter().enumerate().map(|(b, own)| own.1 - laplace.inverse_roots.precision(span, a, b)));
                couplings.push(later.iter().copied());
                scores.push(row.iter().map(|&(other, weight)| weight * laplace.mode[other]).sum());
                for (coefficient, border) in borders.iter_mut().enumerate() {
                    border.push(row.iter().map(|&(other, weight)| -weight * regressions[(coefficient, other)]).sum());
                }
            }
        }
        let log_constant = model.priors.log_normaliser + scales.log_determinant() + coefficients.log_determinant()
            - layout.n_effects as f64 * HALF_LN_2PI;
        let rotate = |weights: &Vec<f64>| {
            let mut column = vec![0.0; weights.len()];
            for (root_column, &weight) in coefficients.root_columns.iter().zip(weights) {
                add_scaled(&mut column, weight, root_column);
            }
            column
        };
        coefficients.root_columns = funnel.rotation_columns.iter().map(rotate).collect();
        let drifts = vec![vec![0.0; layout.n_latent]; scales.mean.len()];
        let spread = |index: usize| scales.root_columns.iter().map(|column| column[index].powi(2)).sum::<f64>().sqrt();
        let bends =
            model.priors.scales.sd_powers().enumerate().map(|(index, power)| Some(Bend::new(power?, spread(index))));
        Some(Self {
            bends: bends.collect(),
            funnel_shares: funnel.shares,
            model,
            layout,
            scales,
            coefficients,
            information,
            scores,
            couplings,
            borders,
            drifts,
            log_constant,
        })
    }

    pub fn dimension(&self) -> usize {
        self.layout.n_latent + self.scales.mean.len()
    }
}
