//! The coefficients' prior: a density for each of as many linear combinations of them.

use crate::model::prior::Prior;
use crate::numeric::lanes::*;
use crate::numeric::math::ln;
use crate::numeric::matrix::weighted_sum;

/// Makes a prior's width follow another combination, its parent.
///
/// With L = sqrt(bend^2 + parent^2), it is u = x / L that has the prior's shape, so x has the log density
/// shape(u) - ln L.
#[derive(Clone, Copy)]
pub struct Parent {
    /// The position of the parent's prior.
    pub index: usize,
    pub bend: f64,
}

/// The prior of one combination.
#[derive(Clone, Copy)]
pub struct CombinationPrior {
    pub shape: Prior,
    pub parent: Option<Parent>,
}

/// One combination's log density, and its derivatives in that combination and in its parent.
struct Local<S: Simd> {
    value: Lanes<S>,
    slope: Lanes<S>,
    parent_slope: Lanes<S>,
    curvature: Curvature<Lanes<S>>,
}

/// One prior's part of the precision: `size` times the square of a direction, which is its own weights plus
/// `parent_share` times its parent's.
///
/// With a parent, this is the Gauss-Newton approximation: the shape's curvature, along the gradient of u.
#[derive(Clone, Copy)]
pub struct Curvature<T = f64> {
    size: T,
    parent_share: T,
}

impl CombinationPrior {
    /// `parent` is the parent's value, and is ignored if there is none.
    #[inline(always)]
    fn expand<S: Simd>(self, x: Lanes<S>, parent: Lanes<S>) -> Local<S> {
        let zero = splat(x.simd, 0.0);
        let mut u = x;
        let mut inverse_width = zero;
        if let Some(Parent { bend, .. }) = self.parent {
            inverse_width = parent.mul_add(parent, bend * bend).sqrt().recip();
            u *= inverse_width;
        }
        let shape = self.shape.expand(u);
        if self.parent.is_none() {
            let curvature = Curvature { size: shape.curvature, parent_share: zero };
            return Local { value: shape.value, slope: shape.slope, parent_slope: zero, curvature };
        }
        let width_slope = parent * inverse_width;
        Local {
            value: shape.value + ln(inverse_width),
            slope: shape.slope * inverse_width,
            parent_slope: -shape.slope.mul_add(u, 1.0) * width_slope * inverse_width,
            curvature: Curvature {
                size: shape.curvature * inverse_width * inverse_width,
                parent_share: -u * width_slope,
            },
        }
    }
}

pub struct CoefficientPrior {
    /// A square matrix, with one row of weights for each prior.
    pub combinations: Vec<f64>,
    pub priors: Vec<CombinationPrior>,
}

impl CoefficientPrior {
    pub fn has_parents(&self) -> bool {
        self.priors.iter().any(|prior| prior.parent.is_some())
    }

    /// Whether the log density is a quadratic in the coefficients.
    pub fn is_quadratic(&self) -> bool {
        !self.has_parents() && self.priors.iter().all(|prior| prior.shape.is_quadratic())
    }

    #[inline(always)]
    fn weights(&self, index: usize) -> &[f64] {
        &self.combinations[index * self.priors.len()..][..self.priors.len()]
    }

    /// The log density, with a draw of the coefficients in each lane. Adds to `gradient`, which may be empty.
    #[inline(always)]
    pub fn log_density<S: Simd>(&self, simd: S, coefficients: &[Lanes<S>], gradient: &mut [Lanes<S>]) -> Lanes<S> {
        let mut total = splat(simd, 0.0);
        for (index, prior) in self.priors.iter().enumerate() {
            let x = weighted_sum(simd, self.weights(index), coefficients);
            let parent = match prior.parent {
                Some(parent) => weighted_sum(simd, self.weights(parent.index), coefficients),
                None => x,
            };
            let local = prior.expand(x, parent);
            total += local.value;
            for (out, &weight) in gradient.iter_mut().zip(self.weights(index)) {
                *out = local.slope.mul_add(weight, *out);
            }
            if let Some(parent) = prior.parent {
                for (out, &weight) in gradient.iter_mut().zip(self.weights(parent.index)) {
                    *out = local.parent_slope.mul_add(weight, *out);
                }
            }
        }
        total
    }

    /// The log density at one point. Adds to its gradient, and replaces `curvatures` by each prior's.
    #[inline(always)]
    pub fn expand<S: Simd>(
        &self,
        simd: S,
        coefficients: &[f64],
        gradient: &mut [f64],
        curvatures: &mut Vec<Curvature>,
    ) -> f64 {
        let mut total = 0.0;
        curvatures.clear();
        for (index, prior) in self.priors.iter().enumerate() {
            let x = dot(simd, self.weights(index), coefficients);
            let parent = prior.parent.map_or(x, |parent| dot(simd, self.weights(parent.index), coefficients));
            let local = prior.expand(splat(simd, x), splat(simd, parent));
            total += local.value[0];
            add_scaled(gradient, local.slope[0], self.weights(index));
            if let Some(parent) = prior.parent {
                add_scaled(gradient, local.parent_slope[0], self.weights(parent.index));
            }
            curvatures.push(Curvature { size: local.curvature.size[0], parent_share: local.curvature.parent_share[0] });
        }
        total
    }

    /// Calls `visit(direction, size)` for each prior. The precision is the sum of `size * direction direction'`.
    pub fn for_each_direction(&self, curvatures: &[Curvature], mut visit: impl FnMut(&[f64], f64)) {
        for (index, (prior, curvature)) in self.priors.iter().zip(curvatures).enumerate() {
            match prior.parent {
                None => visit(self.weights(index), curvature.size),
                Some(parent) => {
                    let mut direction = self.weights(index).to_vec();
                    add_scaled(&mut direction, curvature.parent_share, self.weights(parent.index));
                    visit(&direction, curvature.size);
                }
            }
        }
    }
}
