//! One assay's posterior density in coordinates that make it near normal, with and without row effects at once.
//!
//! The model's coefficients are an intercept a, a slope b and any logits. It may have one term, usually the rows'.
//! A point holds a place x, a steepness y, the same logits, and with that term a scatter t:
//!
//! ```text
//! sd = sd_scale sinh(t),   stretch = sqrt(1 + information max(sd, 0)^2),
//! u = position_scale sinh(x0 + stretch x),   v = v0 + stretch y,   a = u bend cosh(v),   b = bend sinh(v).
//! ```
//!
//! The sinh's turn heavy tails into light ones. The more the rows scatter, the less they say of the curve, and the
//! stretch straightens that funnel.
//!
//! A negative t stands for the model without row effects. Its prior mirrors that of a positive one, so each model has a
//! prior probability of one half, and points fall in each in proportion to its marginal likelihood (Carlin and Chib
//! 1995).

use std::f64::consts::LN_2;

use crate::model::Model;
use crate::model::points::Points;
use crate::model::prior_table::prior_table;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln};
use crate::numeric::parallel::Interrupted;
use crate::quadrature::conditional::Rule;
use crate::quadrature::marginal;

/// Beyond this argument of any sinh, the prior has a mass below 1e-10 and the predictor would lose its digits.
const FARTHEST: f64 = 12.0;

#[derive(Clone, Copy)]
pub struct CurveCoordinates {
    pub position_scale: f64,
    pub bend: f64,
    pub sd_scale: f64,
    /// x0.
    pub place_origin: f64,
    /// v0.
    pub steepness_origin: f64,
    /// What a typical row tells of its predictor, as a precision.
    pub information: f64,
    /// A negative t is multiplied by this, which keeps an unlikely model without row effects near the other.
    pub squeeze: f64,
    /// Whether the rows surely have effects. The density is then zero for a negative t.
    pub has_tanks: bool,
}

/// What one vector of points means.
struct Curve<S: Simd> {
    position: Lanes<S>,
    steepness: Lanes<S>,
    intercept: Lanes<S>,
    slope: Lanes<S>,
    /// The rows' sd, with the scatter's sign.
    signed_sd: Lanes<S>,
    /// To the intercept, the slope and the sd. It is -inf where a sinh's argument is beyond [`FARTHEST`].
    log_jacobian: Lanes<S>,
}

#[inline(always)]
fn sinh_and_cosh<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    let rising = exp(x) * 0.5;
    let falling = rising.recip() * 0.25;
    (rising - falling, rising + falling)
}

impl CurveCoordinates {
    #[inline(always)]
    fn curve<S: Simd>(&self, simd: S, model: &Model, point: &[Lanes<S>]) -> Curve<S> {
        let mut scatter = splat(simd, 0.0);
        let mut signed_sd = splat(simd, 0.0);
        let mut jacobian = splat(simd, 1.0);
        if let Some(&coordinate) = point.get(model.n_coefficients) {
            let squeeze = coordinate.simd_lt(0.0).select(splat(simd, self.squeeze), splat(simd, 1.0));
            scatter = coordinate * squeeze;
            let (sinh, cosh) = sinh_and_cosh(scatter);
            signed_sd = sinh * self.sd_scale;
            jacobian = cosh * squeeze * self.sd_scale;
        }
        let sd = signed_sd.max(0.0);
        let squared_stretch = (sd * sd).mul_add(self.information, 1.0);
        let place = squared_stretch.sqrt().mul_add(point[0], self.place_origin);
        let steepness = squared_stretch.sqrt().mul_add(point[1], self.steepness_origin);
        let (place_sinh, place_cosh) = sinh_and_cosh(place);
        let (steepness_sinh, steepness_cosh) = sinh_and_cosh(steepness);
        let position = place_sinh * self.position_scale;
        let length = steepness_cosh * self.bend;
        jacobian *= place_cosh * self.position_scale * length * length * squared_stretch;
        let is_sane = place.abs().max(steepness.abs()).max(scatter.abs()).simd_lt(FARTHEST);
        Curve {
            position,
            steepness,
            intercept: position * length,
            slope: steepness_sinh * self.bend,
            signed_sd,
            log_jacobian: is_sane.select(ln(jacobian), splat(simd, f64::NEG_INFINITY)),
        }
    }

    /// Writes values x points: the position u, the steepness v, the logits, and the signed sd.
    #[simd]
    pub fn values<S: Simd>(&self, simd: S, model: &Model, points: Points, out: &mut [f64]) {
        let mut point = vec![splat(simd, 0.0); model.n_parameters()];
        for first in (0..points.count()).step_by(LANES) {
            points.load(first, &mut point);
            let curve = self.curve(simd, model, &point);
            let logits = point[2..model.n_coefficients].iter().copied();
            let values = [curve.position, curve.steepness].into_iter().chain(logits).chain([curve.signed_sd]);
            for (value, row) in values.zip(out.chunks_mut(points.count())) {
                store(value, &mut row[first..]);
            }
        }
    }

    /// Writes each point's log Jacobian, and sorts the points that have a density: with row effects, then without.
    #[simd]
    fn sorted<S: Simd>(&self, simd: S, model: &Model, points: Points, out: &mut [f64]) -> (Batch, Batch) {
        let mut scattered = Batch::default();
        let mut plain = Batch::default();
        let mut point = vec![splat(simd, 0.0); model.n_parameters()];
        for first in (0..points.count()).step_by(LANES) {
            points.load(first, &mut point);
            let curve = self.curve(simd, model, &point);
            point[0] = curve.intercept;
            point[1] = curve.slope;
            if let Some(log_sd) = point.get_mut(model.n_coefficients) {
                *log_sd = ln(curve.signed_sd.abs());
            }
            for (lane, out) in out[first..].iter_mut().take(LANES).enumerate() {
                let has_effects = curve.signed_sd[lane] > 0.0;
                *out = if self.has_tanks && !has_effects { f64::NEG_INFINITY } else { curve.log_jacobian[lane] };
                if out.is_finite() {
                    let batch = if has_effects { &mut scattered } else { &mut plain };
                    batch.positions.push(first + lane);
                    batch.values.extend(point.iter().map(|value| value[lane]));
                }
            }
        }
        (scattered, plain)
    }

    /// Writes the log posterior density at each point. It integrates to the marginal likelihood.
    pub fn log_density<S: Simd>(
        &self,
        simd: S,
        model: &Model,
        points: Points,
        rule: Rule,
        out: &mut [f64],
    ) -> Result<(), Interrupted> {
        let (scattered, plain) = self.sorted(simd, model, points, out);
        // The sd's prior has a mass of 1 on each side.
        let log_share = if model.terms.is_empty() || self.has_tanks { 0.0 } else { -LN_2 };
        for (batch, rule) in [(scattered, Some(rule)), (plain, None)] {
            if batch.positions.is_empty() {
                continue;
            }
            let points = Points::Scattered { values: &batch.values, count: batch.positions.len() };
            let log_priors = prior_table(simd, model, points).log_prior;
            let mut log_likelihoods = vec![0.0; points.count()];
            marginal::log_likelihood(model, points, rule, &mut log_likelihoods)?;
            for ((&position, log_prior), log_likelihood) in batch.positions.iter().zip(log_priors).zip(log_likelihoods)
            {
                out[position] += log_share + log_prior + log_likelihood;
            }
        }
        Ok(())
    }
}

/// Some of the points, as the model's own.
#[derive(Default)]
struct Batch {
    /// Where each lies among all the points.
    positions: Vec<usize>,
    values: Vec<f64>,
}
