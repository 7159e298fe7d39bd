//! The distribution of one group's effects given the parameters, with a draw of the parameters in each lane.
//!
//! Effects are u = root v, where v is standard normal a priori. Newton's method finds the mode of v and the curvature
//! there, which define standard coordinates x: v = mode + L^-T x. Quadrature and sampling both work in x.

#![allow(clippy::needless_range_loop, reason = "small fixed-size matrices read best with indices")]

use crate::family::{Family, Group, GroupAt, Kernel, Loaded, Shape};
use crate::model::points::Draw;
use crate::numeric::cholesky;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln};

/// Product rules grow too fast beyond this many effects for each level.
pub const WIDEST: usize = 3;
/// Enough for sampling: Newton's last step is shorter than a tenth of an sd, and leaves an error near its square.
pub const ROUGH_DECREMENT: f64 = 0.01;
/// A lane that has not settled after this many steps keeps the best point that it has reached.
const MOST_NEWTON_STEPS: usize = 200;
/// A first guess from the last draw is dropped if it lies this many prior sds out. That draw was too unlike this one.
const FARTHEST_GUESS: f64 = 30.0;
/// A step must gain this share of what the slope promises.
const LEAST_GAIN: f64 = 0.1;
/// A refused step shrinks to this share. All lanes wait for the slowest, so it shrinks faster than by the usual half.
const SHRINKAGE: f64 = 0.25;
/// A normal target's peak is its value at zero plus the climb from there. Beyond this climb, the two cancel so much
/// that fewer than ten decimals are left.
const LONGEST_EXACT_CLIMB: f64 = 1e6;

/// Evaluates an expression with the constant `Q` set to a width of at most [`WIDEST`].
macro_rules! with_width {
    ($width:expr, $q:ident => $body:expr) => {
        match $width {
            1 => {
                const $q: usize = 1;
                $body
            }
            2 => {
                const $q: usize = 2;
                $body
            }
            _ => {
                const $q: usize = $crate::quadrature::conditional::WIDEST;
                $body
            }
        }
    };
}
pub(crate) use with_width;

/// A quadrature rule for the standard normal distribution.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    /// Nodes x width.
    pub nodes: &'a [f64],
    /// ln(weight) + |node|^2 / 2.
    pub log_weights: &'a [f64],
    /// The squared length of Newton's last step. Where the search began shows through in the result, in proportion to
    /// that length and to the rule's own error, so finite differences need a shorter one than sampling does.
    pub decrement: f64,
}

impl Rule<'_> {
    /// About how often a group's rows are evaluated: once at each node, and a few times to find the mode.
    pub fn n_passes(&self) -> usize {
        4 + self.log_weights.len()
    }
}

pub type Vector<S, const Q: usize> = [Lanes<S>; Q];
type Matrix<S, const Q: usize> = [[Lanes<S>; Q]; Q];

/// The gradient and the negated Hessian of a group's log likelihood in u.
#[derive(Clone, Copy)]
struct Quadratic<S: Simd, const Q: usize> {
    gradient: Vector<S, Q>,
    hessian: Matrix<S, Q>,
}

impl<S: Simd, const Q: usize> Quadratic<S, Q> {
    #[inline(always)]
    fn flat(simd: S) -> Self {
        let zero = splat(simd, 0.0);
        Self { gradient: [zero; Q], hessian: [[zero; Q]; Q] }
    }
}

/// L, the Cholesky root of v's precision, with its diagonal's reciprocals on the diagonal.
#[derive(Clone, Copy)]
struct PrecisionRoot<S: Simd, const Q: usize>(Matrix<S, Q>);

impl<S: Simd, const Q: usize> PrecisionRoot<S, Q> {
    #[inline(always)]
    fn new(simd: S, root: &Matrix<S, Q>, hessian: &Matrix<S, Q>) -> Self {
        let mut lower = [[splat(simd, 0.0); Q]; Q];
        cholesky::precision_root(simd, Q, root.as_flattened(), hessian.as_flattened(), lower.as_flattened_mut());
        Self(lower)
    }

    #[inline(always)]
    fn solve_transposed(&self, mut x: Vector<S, Q>) -> Vector<S, Q> {
        cholesky::solve_transposed(self.0.as_flattened(), &mut x);
        x
    }
}

struct NewtonStep<S: Simd, const Q: usize> {
    step: Vector<S, Q>,
    precision_root: PrecisionRoot<S, Q>,
    /// The step's squared length in standard coordinates, which is twice the gain that it promises.
    decrement: Lanes<S>,
}

/// A rule's weights at its nodes.
pub struct Weights<S: Simd> {
    /// The logarithm of the largest.
    pub peak: Lanes<S>,
    /// Their sum, relative to the largest.
    pub mass: Lanes<S>,
}

#[inline(always)]
fn times<S: Simd, const Q: usize>(root: &Matrix<S, Q>, mut v: Vector<S, Q>) -> Vector<S, Q> {
    cholesky::times(root.as_flattened(), &mut v);
    v
}

#[inline(always)]
fn plus<S: Simd, const Q: usize>(mut left: Vector<S, Q>, right: Vector<S, Q>) -> Vector<S, Q> {
    for a in 0..Q {
        left[a] += right[a];
    }
    left
}

#[inline(always)]
fn squared_length<S: Simd, const Q: usize>(v: &Vector<S, Q>) -> Lanes<S> {
    let mut sum = v[0] * v[0];
    for a in 1..Q {
        sum = v[a].mul_add(v[a], sum);
    }
    sum
}

/// Working space for one group and one vector of draws at a time. `Q` is the number of effects that a group has.
pub struct Conditional<S: Simd, const Q: usize> {
    simd: S,
    kernel: &'static dyn Kernel<S>,
    /// Whether the effects are exactly normal given the parameters.
    pub is_normal: bool,
    /// Fill its `eta` before [`Self::locate`].
    pub loaded: Loaded<S>,
    /// The Cholesky root of the effects' prior covariance.
    root: Matrix<S, Q>,
    mode: Vector<S, Q>,
    precision_root: PrecisionRoot<S, Q>,
    /// The part of the log likelihood that does not depend on the effects.
    normaliser: Lanes<S>,
    /// The log density at the mode, on the scale of `log_densities`.
    pub peak: Lanes<S>,
    /// How much of that Newton's last step gained.
    climb: Lanes<S>,
    /// The last draw's log likelihood, as a quadratic about u = 0. It gives the next draw's first guess.
    previous: Quadratic<S, Q>,
    /// The last draw's predictor, in a group of one row.
    previous_eta: Lanes<S>,
    /// The effects at each point that [`Self::push`] added.
    pub effects: Vec<Vector<S, Q>>,
    /// Those points' log densities, which lack the likelihood until [`Self::evaluate`] adds it.
    pub log_densities: Vec<Lanes<S>>,
    likelihoods: Vec<Lanes<S>>,
}

impl<S: Simd, const Q: usize> Conditional<S, Q> {
    #[inline(always)]
    pub fn new(simd: S, family: Family) -> Self {
        let zero = splat(simd, 0.0);
        Self {
            simd,
            kernel: family.kernel(),
            is_normal: family.traits().shape == Shape::Quadratic,
            loaded: Loaded::default(),
            root: [[zero; Q]; Q],
            mode: [zero; Q],
            precision_root: PrecisionRoot([[zero; Q]; Q]),
            normaliser: zero,
            peak: zero,
            climb: zero,
            previous: Quadratic::flat(simd),
            previous_eta: zero,
            effects: Vec::new(),
            log_densities: Vec::new(),
            likelihoods: Vec::new(),
        }
    }

    /// Drops the last draw's first guess. Call this on moving to another group.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.previous = Quadratic::flat(self.simd);
    }

    /// Newton's step from `v`, given the likelihood's derivatives there.
    #[inline(always)]
    fn newton(&self, v: &Vector<S, Q>, local: &Quadratic<S, Q>) -> NewtonStep<S, Q> {
        let precision_root = PrecisionRoot::new(self.simd, &self.root, &local.hessian);
        let mut standard = local.gradient;
        cholesky::times_transposed(self.root.as_flattened(), &mut standard);
        for a in 0..Q {
            standard[a] -= v[a];
        }
        cholesky::solve(precision_root.0.as_flattened(), &mut standard);
        NewtonStep {
            step: precision_root.solve_transposed(standard),
            precision_root,
            decrement: squared_length(&standard),
        }
    }

    /// The log density of `v` up to a constant, and the likelihood's derivatives, which it also remembers.
    #[inline(always)]
    fn expand(&mut self, group: &Group, draw: Draw<S>, v: Vector<S, Q>) -> (Lanes<S>, Quadratic<S, Q>) {
        let u = times(&self.root, v);
        let mut out = [splat(self.simd, 0.0); WIDEST * (WIDEST + 1)];
        let at = GroupAt { group, loaded: &self.loaded, prepared: draw.prepared };
        let value = self.kernel.expand(self.simd, &at, &u, &mut out[..Q * (Q + 1)]);
        let mut local = self.previous;
        for a in 0..Q {
            local.gradient[a] = out[a];
            self.previous.gradient[a] = out[a];
            for b in 0..Q {
                local.hessian[a][b] = out[(a + 1) * Q + b];
                self.previous.gradient[a] += local.hessian[a][b] * u[b];
            }
        }
        self.previous.hessian = local.hessian;
        (value - squared_length(&v) * 0.5, local)
    }

    /// A lone row's likelihood depends on its predictor and its effect through their sum. So the last draw's quadratic
    /// can be moved to this draw's predictor, which saves about one Newton step in three.
    #[inline(always)]
    fn follow_lone_row(&mut self, group: &Group) {
        if Q == 1 && group.range().len() == 1 && group.design[0] != 0.0 {
            let eta = self.loaded.eta[0];
            let shift = (eta - self.previous_eta) * group.design[0].recip();
            self.previous.gradient[0] -= self.previous.hessian[0][0] * shift;
            self.previous_eta = eta;
        }
    }

    /// The mode of v if the likelihood were the same as under the last draw.
    #[inline(always)]
    fn first_guess(&self) -> Vector<S, Q> {
        let zero = splat(self.simd, 0.0);
        if self.is_normal {
            return [zero; Q];
        }
        let mut guess = self.newton(&[zero; Q], &self.previous).step;
        for part in &mut guess {
            *part = part.abs().simd_lt(FARTHEST_GUESS).select(*part, zero);
        }
        guess
    }

    /// Finds the standard coordinates for a group under a draw. Each lane backtracks on its own.
    #[inline(always)]
    pub fn locate(&mut self, group: &Group, draw: Draw<S>, converged_decrement: f64) {
        let simd = self.simd;
        let zero = splat(simd, 0.0);
        self.normaliser = self.kernel.load(simd, group, &mut self.loaded, draw.prepared);
        self.root.as_flattened_mut().copy_from_slice(&draw.roots[..Q * Q]);
        self.mode = [zero; Q];
        self.follow_lone_row(group);
        let mut step = self.first_guess();
        let mut best = splat(simd, f64::MIN);
        // The gain that the slope promises for `step`.
        let mut promised = zero;
        let mut settled = Mask::splat(simd, false);
        for _ in 0..MOST_NEWTON_STEPS {
            let trial = plus(self.mode, step);
            let (value, local) = self.expand(group, draw, trial);
            let next = self.newton(&trial, &local);
            let accepted = value.simd_ge(promised.mul_add(LEAST_GAIN, best)) & next.decrement.is_finite();
            for a in 0..Q {
                self.mode[a] = accepted.select(trial[a], self.mode[a]);
                step[a] = accepted.select(next.step[a], step[a] * SHRINKAGE);
                for b in 0..=a {
                    let entry = &mut self.precision_root.0[a][b];
                    *entry = accepted.select(next.precision_root.0[a][b], *entry);
                }
            }
            best = accepted.select(value, best);
            promised = accepted.select(next.decrement, promised * SHRINKAGE);
            settled |= promised.simd_lt(converged_decrement) & best.simd_gt(f64::MIN);
            if self.is_normal || settled.all_true() {
                break;
            }
        }
        self.mode = plus(self.mode, step);
        self.climb = promised * 0.5;
        self.peak = best + self.climb;
    }

    /// Drops the points that were added.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.effects.clear();
        self.log_densities.clear();
    }

    /// Adds a point in standard coordinates, with a log weight to add to its log density.
    #[inline(always)]
    pub fn push(&mut self, x: Vector<S, Q>, log_weight: f64) {
        let v = plus(self.mode, self.precision_root.solve_transposed(x));
        self.effects.push(times(&self.root, v));
        self.log_densities.push(squared_length(&v).mul_add(-0.5, log_weight));
    }

    /// Completes the log densities of the points added, and returns the largest.
    #[inline(always)]
    pub fn evaluate(&mut self, group: &Group, draw: Draw<S>) -> Lanes<S> {
        let mut peak = splat(self.simd, f64::MIN);
        self.likelihoods.resize(self.effects.len(), peak);
        let at = GroupAt { group, loaded: &self.loaded, prepared: draw.prepared };
        self.kernel.at_nodes(self.simd, &at, self.effects.as_flattened(), &mut self.likelihoods);
        for (density, &likelihood) in self.log_densities.iter_mut().zip(&self.likelihoods) {
            *density += likelihood;
            peak = peak.max(*density);
        }
        peak
    }

    /// The logarithm of the group's likelihood with its effects integrated out, by adaptive quadrature.
    #[inline(always)]
    pub fn integrate(&mut self, group: &Group, draw: Draw<S>, rule: Rule) -> Lanes<S> {
        self.locate(group, draw, rule.decrement);
        let needs_no_nodes = self.is_normal && self.climb.simd_lt(LONGEST_EXACT_CLIMB).all_true();
        let Weights { peak, mut mass } = if needs_no_nodes {
            Weights { peak: self.peak, mass: splat(self.simd, 1.0) }
        } else {
            self.weigh(group, draw, rule)
        };
        // The Jacobian from x to v.
        for a in 0..Q {
            mass *= self.precision_root.0[a][a];
        }
        self.normaliser + peak + ln(mass)
    }

    /// Evaluates a rule's nodes after [`Self::locate`].
    #[inline(always)]
    pub fn weigh(&mut self, group: &Group, draw: Draw<S>, rule: Rule) -> Weights<S> {
        self.clear();
        for (node, &log_weight) in rule.nodes.as_chunks::<Q>().0.iter().zip(rule.log_weights) {
            let mut x = self.mode;
            for a in 0..Q {
                x[a] = splat(self.simd, node[a]);
            }
            self.push(x, log_weight);
        }
        let peak = self.evaluate(group, draw);
        let mut mass = splat(self.simd, 0.0);
        for &density in &self.log_densities {
            mass += exp(density - peak);
        }
        Weights { peak, mass }
    }
}
