//! Laplace's approximation to the latent vector given the scales. It is exact for a Gaussian model with normal priors.

use crate::family::Shape;
use crate::laplace::likelihood::{Likelihood, RowCurvatures};
use crate::laplace::pattern::Pattern;
use crate::laplace::precision::Precision;
use crate::model::Model;
use crate::model::coefficient_prior::Curvature;
use crate::model::independent::InverseRoot;
use crate::numeric::lanes::*;
use crate::numeric::math::HALF_LN_2PI;

/// A search that needs more Newton steps than this is taken to have no mode to find.
const MOST_STEPS: usize = 200;
/// The decrement is twice the gain that Newton's next step promises, or that step's squared length in posterior sds.
/// Below this, the step would be shorter than a thousandth of an sd.
const CONVERGED_DECREMENT: f64 = 1e-6;
/// After this many halvings, a step is below the rounding error of its first length.
const MOST_HALVINGS: i32 = 60;
/// A step must gain this share of what the slope promises. It is the usual constant of Armijo's rule.
const LEAST_GAIN: f64 = 1e-4;
/// The same share where the curvature is only a stand-in. One that is half the true curvature sends each step to the
/// far side of the mode, where it gains next to nothing. Such a step is better halved. A perfect step gains 0.5.
const LEAST_GAIN_WITH_STAND_IN: f64 = 0.25;

pub struct Laplace<'a> {
    pub mode: Vec<f64>,
    pub precision: Precision<'a>,
    /// Each term's, in the model's order.
    pub inverse_roots: Vec<InverseRoot>,
    /// The log posterior density of the scales' coordinates, up to the marginal likelihood.
    pub log_density: f64,
}

/// The latent vector's log density at fixed scales, with its derivatives at the point evaluated last.
struct Objective<'a, S: Simd> {
    simd: S,
    likelihood: Likelihood<'a, S>,
    inverse_roots: Vec<InverseRoot>,
    gradient: Vec<f64>,
    row_curvatures: RowCurvatures,
    prior_curvatures: Vec<Curvature>,
}

impl<'a, S: Simd> Objective<'a, S> {
    /// `scale_values` are the same in every lane.
    fn new(simd: S, model: &'a Model, pattern: &'a Pattern, scale_values: &[Lanes<S>]) -> Self {
        let scales = &model.priors.scales;
        let (roots, auxiliary) = scale_values.split_at(scales.n_root_entries());
        let roots: Vec<f64> = roots.iter().map(|entry| entry[0]).collect();
        let invert = |term: usize| InverseRoot::new(model.terms[term].width(), &roots[scales.root_position(term)..]);
        let mut prepared = vec![splat(simd, 0.0); model.family.traits().n_prepared];
        model.family.kernel().prepare(simd, auxiliary, &mut prepared);
        Self {
            simd,
            likelihood: Likelihood { model, layout: &pattern.layout, prepared },
            inverse_roots: (0..model.terms.len()).map(invert).collect(),
            gradient: vec![0.0; pattern.layout.n_latent],
            row_curvatures: RowCurvatures::new(model),
            prior_curvatures: Vec::new(),
        }
    }

    fn evaluate(&mut self, latent: &[f64]) -> f64 {
        let Likelihood { model, layout, .. } = self.likelihood;
        let mut value = self.likelihood.expand(self.simd, latent, &mut self.gradient, &mut self.row_curvatures);
        for span in &layout.spans {
            value += self.inverse_roots[span.term].log_density(&latent[span.range()], &mut self.gradient[span.range()]);
        }
        let coefficients = &latent[layout.n_effects..];
        let gradient = &mut self.gradient[layout.n_effects..];
        value + model.priors.coefficients.expand(self.simd, coefficients, gradient, &mut self.prior_curvatures)
    }

    /// Assembles and factorises the precision at the point evaluated last. Returns its log determinant.
    fn factorize(&self, precision: &mut Precision) -> Option<f64> {
        let model = self.likelihood.model;
        precision.assemble(self.simd, model, &self.row_curvatures);
        precision.add_within_levels(|term, a, b| self.inverse_roots[term].precision(a, b));
        model.priors.coefficients.for_each_direction(&self.prior_curvatures, |direction, size| {
            precision.add_among_coefficients(direction, size);
        });
        precision.factorize()
    }

    /// Moves `latent` along `step`, halving it until the value rises enough. Returns the new value.
    fn climb(&mut self, latent: &mut Vec<f64>, step: &[f64], value: f64, decrement: f64) -> Option<f64> {
        let least_gain = if has_stand_in(self.likelihood.model) { LEAST_GAIN_WITH_STAND_IN } else { LEAST_GAIN };
        for halvings in 0..MOST_HALVINGS {
            let length = 0.5f64.powi(halvings);
            let mut trial = latent.clone();
            add_scaled(&mut trial, length, step);
            let reached = self.evaluate(&trial);
            if reached > value + least_gain * length * decrement {
                *latent = trial;
                return Some(reached);
            }
        }
        None
    }
}

/// Whether the precision holds a stand-in for some curvature, which may be smaller than the true one.
fn has_stand_in(model: &Model) -> bool {
    let traits = model.family.traits();
    traits.shape == Shape::Neither || traits.n_predictors > 1 || model.priors.coefficients.has_parents()
}

/// Whether the latent vector is exactly normal given the scales, and its whole precision is factorised.
pub fn is_exact(model: &Model, pattern: &Pattern) -> bool {
    let traits = model.family.traits();
    let has_quadratic_likelihood = traits.shape == Shape::Quadratic && traits.n_predictors == 1;
    pattern.is_exact() && has_quadratic_likelihood && model.priors.coefficients.is_quadratic()
}

fn search<'a, S: Simd>(
    simd: S,
    model: &Model,
    pattern: &'a Pattern,
    coordinates: &[f64],
    start: &[f64],
) -> Option<Laplace<'a>> {
    let coordinates: Vec<_> = coordinates.iter().map(|&coordinate| splat(simd, coordinate)).collect();
    let mut scale_values = vec![splat(simd, 0.0); model.priors.scales.n_values()];
    let of_scales = model.priors.scales.evaluate(simd, &coordinates, &mut scale_values);
    let mut objective = Objective::new(simd, model, pattern, &scale_values);

    let mut mode = start.to_vec();
    let mut precision = Precision::new(pattern);
    let mut value = objective.evaluate(&mode);
    for _ in 0..MOST_STEPS {
        let log_determinant = objective.factorize(&mut precision)?;
        let step = precision.solve(&objective.gradient);
        let decrement = dot(simd, &step, &objective.gradient);
        // A step that cannot rise has met rounding error, which is as close as the mode can be found.
        if decrement > CONVERGED_DECREMENT
            && let Some(reached) = objective.climb(&mut mode, &step, value, decrement)
        {
            value = reached;
            if !is_exact(model, pattern) {
                continue;
            }
        }
        let constant = model.priors.log_normaliser + model.n_coefficients as f64 * HALF_LN_2PI;
        let log_density = value - 0.5 * log_determinant + of_scales.prior[0] + of_scales.jacobian[0] + constant;
        let laplace = Laplace { mode, precision, inverse_roots: objective.inverse_roots, log_density };
        return log_density.is_finite().then_some(laplace);
    }
    None
}

/// The approximation at the scales' `coordinates`, if Newton's method finds a mode from `start`.
pub fn approximate<'a>(model: &Model, pattern: &'a Pattern, coordinates: &[f64], start: &[f64]) -> Option<Laplace<'a>> {
    dispatch!(instruction_set(), simd => search(simd, model, pattern, coordinates, start))
}
