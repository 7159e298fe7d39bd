//! The prior at many points, and the scales' values there.

use crate::model::Model;
use crate::model::points::Points;
use crate::numeric::lanes::*;

pub struct PriorTable {
    /// The density of the coefficients, sds, correlations and auxiliary parameters.
    pub log_prior: Vec<f64>,
    /// What to add to it for the density of the point's coordinates.
    pub log_jacobian: Vec<f64>,
    /// Values x points: the result of [`crate::model::scales::Scales::evaluate`].
    pub scale_values: Vec<f64>,
}

#[simd]
pub fn prior_table<S: Simd>(simd: S, model: &Model, points: Points) -> PriorTable {
    let priors = &model.priors;
    let n_points = points.count();
    let mut point = vec![splat(simd, 0.0); model.n_parameters()];
    let mut values = vec![splat(simd, 0.0); priors.scales.n_values()];
    let mut table = PriorTable {
        log_prior: vec![0.0; n_points],
        log_jacobian: vec![0.0; n_points],
        scale_values: vec![0.0; values.len() * n_points],
    };
    for first in (0..n_points).step_by(LANES) {
        points.load(first, &mut point);
        let (coefficients, coordinates) = point.split_at(model.n_coefficients);
        let of_scales = priors.scales.evaluate(simd, coordinates, &mut values);
        let of_coefficients = priors.coefficients.log_density(simd, coefficients, &mut []);
        store(of_scales.prior + of_coefficients + priors.log_normaliser, &mut table.log_prior[first..]);
        store(of_scales.jacobian, &mut table.log_jacobian[first..]);
        for (&value, out) in values.iter().zip(table.scale_values.chunks_mut(n_points)) {
            store(value, &mut out[first..]);
        }
    }
    table
}
