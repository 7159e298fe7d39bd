//! The scales' part of the map in [`crate::nuts::coordinates`]. Each lane holds its own position.

use crate::draws::funnel;
use crate::numeric::lanes::*;
use crate::numeric::math::ln;
use crate::numeric::matrix::add_product;
use crate::nuts::coordinates::Coordinates;

/// The step of the finite differences that differentiate this small, smooth map. Their error, of about this size, can
/// only lower the acceptance rate, because the density itself is exact.
pub const NUDGE: f64 = 1e-7;

/// The Cholesky roots and auxiliary parameters at one position.
pub struct ScaleState<S: Simd> {
    /// The scales' unconstrained coordinates, as the model takes them.
    pub unconstrained: Vec<Lanes<S>>,
    /// The entries of the roots, and then the auxiliary parameters.
    pub values: Vec<Lanes<S>>,
    /// The multiplier of the coefficients' spread along each of the funnel's directions.
    pub stretches: Vec<Lanes<S>>,
    /// The scales' log prior, plus the log Jacobians of their transforms, their bends and the stretches.
    pub log_density: Lanes<S>,
}

impl<S: Simd> ScaleState<S> {
    pub fn new(simd: S, coordinates: &Coordinates) -> Self {
        let scales = &coordinates.model.priors.scales;
        let zero = splat(simd, 0.0);
        Self {
            unconstrained: vec![zero; scales.n_coordinates()],
            values: vec![zero; scales.n_values()],
            stretches: vec![zero; coordinates.funnel_shares.len()],
            log_density: zero,
        }
    }

    /// Moves to `standard`, which is the scales' part of a position, or [`NUDGE`] beyond it along `nudged_axis`.
    #[simd]
    pub fn move_to(&mut self, simd: S, coordinates: &Coordinates, standard: &[Lanes<S>], nudged_axis: Option<usize>) {
        let normal = &coordinates.scales;
        for (index, deviation) in self.unconstrained.iter_mut().enumerate() {
            *deviation = splat(simd, nudged_axis.map_or(0.0, |axis| NUDGE * normal.root_columns[axis][index]));
        }
        add_product(simd, &normal.root_columns, standard, &mut self.unconstrained);

        let mut log_jacobian = splat(simd, 0.0);
        for ((value, bend), &mean) in self.unconstrained.iter_mut().zip(&coordinates.bends).zip(&normal.mean) {
            if let Some(bend) = bend {
                let bent = bend.apply(*value);
                *value = bent.deviation;
                log_jacobian += bent.log_jacobian;
            }
            *value += mean;
        }

        for (stretch, shares) in self.stretches.iter_mut().zip(&coordinates.funnel_shares) {
            *stretch = funnel::stretch(simd, shares, &self.unconstrained, &normal.mean);
            log_jacobian += ln(*stretch);
        }

        let density = coordinates.model.priors.scales.evaluate(simd, &self.unconstrained, &mut self.values);
        self.log_density = density.prior + density.jacobian + log_jacobian;
    }
}
