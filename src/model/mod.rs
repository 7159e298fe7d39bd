//! A model's data and priors, arranged for the kernels.

pub mod coefficient_prior;
mod groups;
pub mod independent;
mod order;
pub mod points;
pub mod predictor;
pub mod prior;
pub mod prior_table;
pub mod scales;
pub mod term;

use std::ops::Range;

pub use predictor::SPARSENESS;

use crate::family::{Columns, Family, Group, Rows};
use crate::model::coefficient_prior::CoefficientPrior;
use crate::model::groups::Groups;
use crate::model::predictor::{Design, Predictor};
use crate::model::scales::Scales;
use crate::model::term::Term;
use crate::numeric::lanes::*;

/// A tile is a run of at most this many rows: as many as a first-level cache holds, with draws in the lanes.
pub const TILE_LEN: usize = 128;

/// What [`Model::new`] takes, in the caller's order of rows.
pub struct Data<'a> {
    pub rows: Rows<'a>,
    /// One for each of the family's predictors, the main one first.
    pub designs: Vec<Design<'a>>,
    pub terms: Vec<Term>,
}

pub struct Priors {
    pub coefficients: CoefficientPrior,
    pub scales: Scales,
    /// What to add to the priors' log densities so that they integrate to 1.
    pub log_normaliser: f64,
}

/// A point holds the coefficients, predictor after predictor, and then the coordinates of [`Scales`].
pub struct Model {
    pub family: Family,
    pub priors: Priors,
    /// The part of the log likelihood that depends on the data alone.
    pub constant: f64,
    /// The caller's position of each row. Everything else here is in the model's own order.
    pub order: Vec<usize>,
    /// The main predictor comes first.
    pub predictors: Vec<Predictor>,
    pub n_coefficients: usize,
    pub terms: Vec<Term>,
    pub tiles: Vec<Range<usize>>,
    rows: Columns<Vec<f64>>,
    /// Empty unless there is exactly one term.
    groups: Groups,
}

fn constant<S: Simd>(_: S, family: Family, rows: Rows) -> f64 {
    family.kernel::<S>().constant(rows)
}

impl Model {
    pub fn new(family: Family, data: Data, mut priors: Priors) -> Self {
        let order = order::of_rows(data.rows, &data.terms);
        let n_rows = order.len();
        let terms: Vec<Term> = data.terms.iter().map(|term| term.in_order(&order)).collect();
        let mut predictors = Vec::new();
        let mut n_coefficients = 0;
        for design in &data.designs {
            predictors.push(Predictor::new(design, n_coefficients, &order));
            n_coefficients += design.columns.len();
        }
        priors.log_normaliser += priors.scales.log_normaliser();
        Self {
            family,
            priors,
            constant: dispatch!(instruction_set(), simd => constant(simd, family, data.rows)),
            predictors,
            n_coefficients,
            tiles: (0..n_rows).step_by(TILE_LEN).map(|first| first..n_rows.min(first + TILE_LEN)).collect(),
            rows: data.rows.map(|_, values| if values.is_empty() { Vec::new() } else { order::gather(values, &order) }),
            groups: if let [term] = &terms[..] { Groups::new(term) } else { Groups::default() },
            terms,
            order,
        }
    }

    pub fn n_rows(&self) -> usize {
        self.order.len()
    }

    /// The number of runs of rows that the only term's effects shift alike.
    pub fn n_cells(&self) -> usize {
        self.groups.n_cells()
    }

    pub fn n_parameters(&self) -> usize {
        self.n_coefficients + self.priors.scales.n_coordinates()
    }

    #[inline(always)]
    pub fn rows(&self, range: Range<usize>) -> Rows<'_> {
        self.rows.map(|_, values| values.as_slice()).slice(range)
    }

    /// One level's rows, in a model with a single term.
    #[inline(always)]
    pub fn group(&self, level: usize) -> Group<'_> {
        self.groups.get(level, self.rows(0..self.n_rows()))
    }

    /// Sets `eta` to predictors x rows: each predictor's offset plus its coefficients' part, without any effects.
    #[inline(always)]
    pub fn fixed_predictors<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        coefficients: &[Lanes<S>],
        eta: &mut Vec<Lanes<S>>,
    ) {
        eta.clear();
        for predictor in &self.predictors {
            predictor.append_for_draws(simd, rows.clone(), coefficients, eta);
        }
    }
}
