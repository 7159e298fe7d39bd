//! Integrating a level's effect out where its likelihood is a step, which Gauss-Hermite nodes cannot follow.
//!
//! Take a level with one row, in which every trial succeeded. Its likelihood G(x) rises with its predictor x, over a
//! range that is narrow beside a large sd. Integration by parts gives
//!
//! ```text
//! E[G(eta + sd v)] = G(-inf) + integral of Phi((eta - x) / sd) G'(x) dx
//! ```
//!
//! where G' is a narrow bump and Phi is smooth. A row in which no trial succeeded is the mirror image.
//!
//! The integral is a trapezoid sum over nodes that are evenly spaced in the link's log odds. On that scale the bump is
//! never much narrower than 1, whatever the link, the trials or the further predictors.

use crate::family::{Group, GroupAt, Kernel, Loaded};
use crate::model::Model;
use crate::model::points::Draw;
use crate::numeric::lanes::*;
use crate::numeric::math::{exp, ln, scaled_normal_tail};

// These four are in log odds.

/// From this sd up, Phi is smooth enough for the nodes. Below it, G is smooth enough for Gauss-Hermite nodes.
const LEAST_SD: f64 = 2.0;
/// The bump is at worst a Gumbel density. At this spacing, the sum is good to 0.001 with `eta` up to 7 sds from it.
const SPACING: f64 = 0.5;
/// The sum starts where G is high, this far beyond ln(trials), where the bump is. That leaves out exp(-9) of it.
const HIGH_REACH: f64 = 9.0;
/// The nodes end here on both sides, which is far enough for 1e13 trials.
const FARTHEST_NODE: f64 = 40.0;

/// The sum stops once the nodes that are left can add at most this share. It is far below the sum's own error, so that
/// finite differences do not notice where it stops.
const NEGLIGIBLE_SHARE: f64 = 1e-8;
/// At this predictor every link is 0 or 1 to rounding, and none overflows.
const FAR_PREDICTOR: f64 = 300.0;
/// If the last node holds more than this share of the sum, there is mass beyond it. The row is then so unlikely that
/// its effect stays in G's smooth tail, where Gauss-Hermite nodes do well.
const LARGEST_END_SHARE: f64 = 3e-4;

#[derive(Clone, Copy)]
struct Node {
    predictor: f64,
    /// The predictor's derivative in the log odds.
    weight: f64,
}

/// The nodes for a model's link, in rising order. The middle one has even odds.
pub struct Steps(Vec<Node>);

/// A level whose likelihood is a step.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    nodes: &'a [Node],
    /// 1 if G rises with the predictor, and -1 if it falls.
    direction: f64,
    /// [`LEAST_SD`] on the predictor's scale.
    least_sd: f64,
}

pub struct ByParts<S: Simd> {
    pub log_likelihood: Lanes<S>,
    /// The other lanes need Gauss-Hermite nodes.
    pub is_accurate: Mask<S>,
}

fn n_nodes_within(log_odds: f64) -> usize {
    (log_odds.min(FARTHEST_NODE) / SPACING) as usize
}

impl Steps {
    /// Nothing, unless the model's only term asks for steps.
    pub fn of(model: &Model) -> Option<Self> {
        /// The step of a central difference, which is then good to about nine digits.
        const NUDGE: f64 = 1e-4;
        model.terms.first().filter(|term| term.has_steps)?;
        let eta_at = model.family.traits().eta_at_log_odds?;
        let middle = n_nodes_within(FARTHEST_NODE);
        let node = |index: usize| {
            let log_odds = (index as f64 - middle as f64) * SPACING;
            let weight = (eta_at(log_odds + NUDGE) - eta_at(log_odds - NUDGE)) / (2.0 * NUDGE);
            Node { predictor: eta_at(log_odds), weight }
        };
        Some(Self((0..=2 * middle).map(node).collect()))
    }

    /// The group's step, if it is a single row whose trials all had the same outcome.
    pub fn in_group(&self, group: &Group) -> Option<Step<'_>> {
        let ([response], [trials]) = (group.rows.response, group.rows.trials) else { return None };
        if *trials < 1.0 {
            return None;
        }
        let middle = self.0.len() / 2;
        let reach = n_nodes_within(trials.ln() + HIGH_REACH);
        let least_sd = LEAST_SD * self.0[middle].weight;
        if response == trials {
            Some(Step { nodes: &self.0[..=middle + reach], direction: 1.0, least_sd })
        } else if *response == 0.0 {
            Some(Step { nodes: &self.0[middle - reach..], direction: -1.0, least_sd })
        } else {
            None
        }
    }
}

#[inline(always)]
fn normal_cdf<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let tail = exp(x * x * -0.5) * scaled_normal_tail(x.abs());
    x.simd_gt(0.0).select(1.0 - tail, tail)
}

/// ln G at one value of the row's predictor, and its derivative there.
#[inline(always)]
fn ln_g_and_slope<S: Simd>(simd: S, kernel: &dyn Kernel<S>, at: &GroupAt<S>, predictor: f64) -> (Lanes<S>, Lanes<S>) {
    let inverse_design = at.group.design[0].recip();
    let effect = (predictor - at.loaded.eta[0]) * inverse_design;
    let mut derivatives = [splat(simd, 0.0); 2];
    let value = kernel.expand(simd, at, &[effect], &mut derivatives);
    (value, derivatives[0] * inverse_design)
}

impl Step<'_> {
    /// The group's log likelihood with its effect integrated out, or nothing if no lane's sd is large enough.
    ///
    /// The caller fills `loaded.eta`.
    #[simd]
    pub fn integrate<S: Simd>(
        &self,
        simd: S,
        kernel: &dyn Kernel<S>,
        group: &Group,
        loaded: &mut Loaded<S>,
        draw: Draw<S>,
    ) -> Option<ByParts<S>> {
        let sd = draw.roots[0] * group.design[0].abs();
        let is_wide = sd.simd_ge(self.least_sd);
        if is_wide.all_false() {
            return None;
        }
        let normaliser = kernel.load(simd, group, loaded, draw.prepared);
        let at = GroupAt { group, loaded, prepared: draw.prepared };
        // From here on, G is relative to its highest value, so that it cannot underflow as a whole.
        let (ln_highest, _) = ln_g_and_slope(simd, kernel, &at, self.direction * FAR_PREDICTOR);
        let (ln_lowest, _) = ln_g_and_slope(simd, kernel, &at, -self.direction * FAR_PREDICTOR);
        let lowest = exp(ln_lowest - ln_highest);

        let signed_inverse_sd = self.direction / sd;
        let [mut bump_sum, mut product_sum, mut last_product] = [splat(simd, 0.0); 3];
        for from_top in 0..self.nodes.len() {
            let node = self.nodes[if self.direction > 0.0 { self.nodes.len() - 1 - from_top } else { from_top }];
            let (ln_g, slope) = ln_g_and_slope(simd, kernel, &at, node.predictor);
            let g = exp(ln_g - ln_highest);
            let bump = g * slope.abs() * (node.weight * SPACING);
            last_product = bump * normal_cdf((at.loaded.eta[0] - node.predictor) * signed_inverse_sd);
            bump_sum += bump;
            product_sum += last_product;
            // Phi is at most 1, so the rest of the integral is at most the rest of G's fall.
            let is_done = (g - lowest).simd_lt((lowest + product_sum) * NEGLIGIBLE_SHARE);
            if (is_done | !is_wide).all_true() {
                break;
            }
        }
        // The bump's area is known to be G's whole rise. Scaling its sum to that cancels most of the sum's error.
        let multiplier = (1.0 - lowest) / bump_sum;
        let mean = product_sum.mul_add(multiplier, lowest);
        // This is also false where G is flat or the mean has underflowed.
        let is_covered = (last_product * multiplier).simd_lt(mean * LARGEST_END_SHARE) & product_sum.simd_gt(0.0);
        Some(ByParts { log_likelihood: normaliser + ln_highest + ln(mean), is_accurate: is_wide & is_covered })
    }
}
