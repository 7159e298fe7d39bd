//! Standard deviations, correlations and auxiliary parameters, as functions of unconstrained coordinates.
//!
//! Coordinates run term by term, and the auxiliary parameters come last.

use crate::model::independent::Independent;
use crate::model::prior::{LogDensity, Prior};
use crate::model::term::Term;
use crate::numeric::lanes::*;
use crate::numeric::math::exp;

/// One of a family's own parameters. It is positive, and its coordinate is its logarithm.
#[derive(Clone, Copy)]
pub struct Auxiliary {
    pub prior: Prior,
    /// The power of the parameter that acts like an sd and may be near zero: 1 for sigma, and -0.5 for a shape.
    pub sd_power: f64,
}

pub struct Scales {
    /// Each term's.
    structures: Vec<Independent>,
    pub auxiliary: Vec<Auxiliary>,
}

impl Scales {
    pub fn new(terms: &[Term], auxiliary: Vec<Auxiliary>) -> Self {
        Self { structures: terms.iter().map(|term| term.structure.clone()).collect(), auxiliary }
    }

    pub fn n_coordinates(&self) -> usize {
        self.structures.iter().map(Independent::n_coordinates).sum::<usize>() + self.auxiliary.len()
    }

    /// For each coordinate that is a logarithm, the power of its parameter that acts like an sd and may be near zero.
    pub fn sd_powers(&self) -> impl Iterator<Item = Option<f64>> {
        let of_terms = self.structures.iter().flat_map(Independent::are_log_sds).map(|is_sd| is_sd.then_some(1.0));
        of_terms.chain(self.auxiliary.iter().map(|auxiliary| Some(auxiliary.sd_power)))
    }

    /// Where a term's Cholesky root starts among the values that [`Self::evaluate`] writes.
    pub fn root_position(&self, term: usize) -> usize {
        self.structures[..term].iter().map(Independent::n_root_entries).sum()
    }

    /// The number of entries in all terms' Cholesky roots.
    pub fn n_root_entries(&self) -> usize {
        self.root_position(self.structures.len())
    }

    pub fn n_values(&self) -> usize {
        self.n_root_entries() + self.auxiliary.len()
    }

    /// The LKJ priors' share of the model's constant.
    pub fn log_normaliser(&self) -> f64 {
        self.structures.iter().flat_map(Independent::log_normalisers).sum()
    }

    /// Writes each term's lower Cholesky root of its effects' covariance, by rows, then the auxiliary parameters.
    #[simd]
    pub fn evaluate<S: Simd>(&self, simd: S, coordinates: &[Lanes<S>], values: &mut [Lanes<S>]) -> LogDensity<S> {
        let zero = splat(simd, 0.0);
        let mut density = LogDensity { prior: zero, jacobian: zero };
        let mut n_read = 0;
        let mut n_written = 0;
        values.fill(zero);
        for structure in &self.structures {
            structure.write_root(&coordinates[n_read..], &mut values[n_written..], &mut density);
            n_read += structure.n_coordinates();
            n_written += structure.n_root_entries();
        }
        for (index, auxiliary) in self.auxiliary.iter().enumerate() {
            let coordinate = coordinates[n_read + index];
            let value = exp(coordinate);
            values[n_written + index] = value;
            density.jacobian += coordinate;
            density.prior += auxiliary.prior.expand(value).value;
        }
        density
    }
}
