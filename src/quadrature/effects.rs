//! A single term's effects given each draw of the parameters: exact conditional draws, and means by quadrature.

use crate::family::Group;
use crate::model::Model;
use crate::model::points::{Draw, Draws, Points};
use crate::numeric::lanes::*;
use crate::numeric::math::exp;
use crate::numeric::parallel::{self, Interrupted};
use crate::numeric::random::{self, Stream, uniform};
use crate::quadrature::conditional::{Conditional, ROUGH_DECREMENT, Rule, Vector, Weights, with_width};

/// Candidates are evaluated this many at a time. More share the overhead better, and waste more after the one accepted.
const CANDIDATES_A_ROUND: usize = 4;
/// Candidates are this multiple of (u - 1/2) / sqrt(4 u (1 - u)), for a uniform u. Student t(2) itself has sqrt(8), so
/// their scale is close to the target's sd of 1.
const CANDIDATE_SCALE: f64 = 2.8;
/// A candidate's log density counts as at most this far above the mode's. That keeps the weights finite where Newton's
/// method has missed the mode.
const LARGEST_LOG_EXCESS: f64 = 40.0;
/// This many rounds of candidates give a level its first bound, before any is accepted.
const PILOT_ROUNDS: usize = 24;
/// After this many rounds, the level's bound evidently comes from some far more awkward draw. Each lane then has seen
/// enough candidates to use its own.
const PATIENT_ROUNDS: usize = 100;
/// A lane's own bound is a weight that it has seen, so it accepts about once in `PATIENT_ROUNDS` rounds at worst.
const MOST_ROUNDS: usize = 20_000;
/// A larger level's draws are cut into runs, so that threads can share it and Ctrl-C can stop it.
const MOST_ROWS_UNCUT: usize = 2000;
/// Each run pays for its own pilot rounds, so it should not be much shorter than this.
const DRAWS_A_CUT: usize = 64 * LANES;

/// Puts Student t(2) candidates in `conditional.effects`, and returns their weights relative to the target's peak.
#[inline(always)]
fn propose<S: Simd, const Q: usize>(
    simd: S,
    conditional: &mut Conditional<S, Q>,
    group: &Group,
    draw: Draw<S>,
    stream: &mut Stream,
) -> [Lanes<S>; CANDIDATES_A_ROUND] {
    let mut weights = [splat(simd, 1.0); CANDIDATES_A_ROUND];
    conditional.clear();
    for weight in &mut weights {
        let mut candidate = [splat(simd, 0.0); Q];
        for x in &mut candidate {
            let u = uniform(simd, stream);
            let inverse = (u * (1.0 - u) * 4.0).sqrt().recip();
            *x = (u - 0.5) * CANDIDATE_SCALE * inverse;
            // The candidate's density is in proportion to this product's reciprocal.
            *weight *= inverse * inverse * inverse;
        }
        conditional.push(candidate, 0.0);
    }
    conditional.evaluate(group, draw);
    for (weight, &log_density) in weights.iter_mut().zip(&conditional.log_densities) {
        *weight *= exp((log_density - conditional.peak).min(LARGEST_LOG_EXCESS));
    }
    weights
}

/// One draw in each lane, by rejection sampling in standard coordinates. A normal target is drawn directly.
///
/// The candidates' tails are the heavier, so their weights have a bound. `bound` is the largest weight seen so far for
/// this level, under any draw of the parameters, which soon makes the sampler exact (Caffo, Booth and Davison 2002).
/// A lane that accepts no candidate gives NaN.
#[inline(always)]
fn sample<S: Simd, const Q: usize>(
    simd: S,
    conditional: &mut Conditional<S, Q>,
    group: &Group,
    draw: Draw<S>,
    stream: &mut Stream,
    bound: &mut f64,
) -> Vector<S, Q> {
    conditional.locate(group, draw, ROUGH_DECREMENT);
    if conditional.is_normal {
        let mut noise = [splat(simd, 0.0); Q];
        random::fill_normal_lanes(stream, &mut noise);
        conditional.clear();
        conditional.push(noise, 0.0);
        return conditional.effects[0];
    }
    let n_pilots = if *bound == 0.0 { PILOT_ROUNDS } else { 0 };
    let mut is_open = Mask::splat(simd, true);
    let mut own_bounds = splat(simd, 0.0);
    let mut chosen = [splat(simd, f64::NAN); Q];
    for round in 0..MOST_ROUNDS {
        let weights = propose(simd, conditional, group, draw, stream);
        for &weight in &weights {
            own_bounds = own_bounds.max(weight);
        }
        *bound = bound.max(own_bounds.reduce_max());
        if round < n_pilots {
            continue;
        }
        let ceiling = if round < PATIENT_ROUNDS { splat(simd, *bound) } else { own_bounds };
        for (weight, candidate) in weights.iter().zip(&conditional.effects) {
            let is_accepted = is_open & weight.simd_gt(uniform(simd, stream) * ceiling);
            for (chosen, &effect) in chosen.iter_mut().zip(candidate) {
                *chosen = is_accepted.select(effect, *chosen);
            }
            is_open &= !is_accepted;
        }
        if is_open.all_false() {
            break;
        }
    }
    chosen
}

/// The effects' conditional mean, by quadrature.
#[inline(always)]
fn mean<S: Simd, const Q: usize>(
    simd: S,
    conditional: &mut Conditional<S, Q>,
    group: &Group,
    draw: Draw<S>,
    rule: Rule,
) -> Vector<S, Q> {
    conditional.locate(group, draw, rule.decrement);
    let Weights { peak, mass } = conditional.weigh(group, draw, rule);
    let mut moments = [splat(simd, 0.0); Q];
    for (&density, effects) in conditional.log_densities.iter().zip(&conditional.effects) {
        let weight = exp(density - peak) / mass;
        for (moment, &effect) in moments.iter_mut().zip(effects) {
            *moment = weight.mul_add(effect, *moment);
        }
    }
    moments
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// Each level's draws depend on the seed and the level, and not on which other levels are wanted.
    Draws {
        seed: u64,
    },
    Means(Rule<'a>),
}

/// A level's effects under a run of the draws: `out` has a slice for each component.
struct Task<'a> {
    level: usize,
    first_draw: usize,
    out: Vec<&'a mut [f64]>,
}

#[simd]
fn run<S: Simd, const Q: usize>(simd: S, model: &Model, draws: &Draws<S>, wanted: Wanted, mut task: Task) {
    let group = model.group(task.level);
    let mut conditional = Conditional::<S, Q>::new(simd, model.family);
    let key = (task.first_draw as u64) << 32 | task.level as u64;
    let seed = match wanted {
        Wanted::Draws { seed } => seed,
        Wanted::Means(_) => 0,
    };
    let mut stream = random::stream(seed, key);
    let mut bound = 0.0;
    for first in (0..task.out[0].len()).step_by(LANES) {
        let draw = draws.get((task.first_draw + first) / LANES);
        model.fixed_predictors(simd, group.range(), draw.coefficients, &mut conditional.loaded.eta);
        let effects = match wanted {
            Wanted::Draws { .. } => sample(simd, &mut conditional, &group, draw, &mut stream, &mut bound),
            Wanted::Means(rule) => mean(simd, &mut conditional, &group, draw, rule),
        };
        for (effect, out) in effects.into_iter().zip(&mut task.out) {
            store(effect, &mut out[first..]);
        }
    }
}

/// Writes the effects of some levels of a model's only term, as levels x width x points.
pub fn effects<S: Simd>(
    simd: S,
    model: &Model,
    points: Points,
    levels: &[u32],
    wanted: Wanted,
    out: &mut [f64],
) -> Result<(), Interrupted> {
    let draws = Draws::new(simd, model, points, 0..points.count());
    let width = model.terms[0].width();
    let mut tasks = Vec::new();
    let mut nanoseconds = 0;
    for (&level, out) in levels.iter().zip(out.chunks_mut(width * points.count())) {
        let level = level as usize;
        let n_rows = model.group(level).rows.count();
        let len = if n_rows > MOST_ROWS_UNCUT { DRAWS_A_CUT } else { points.count() };
        let mut components: Vec<_> = out.chunks_mut(points.count()).map(|all| all.chunks_mut(len)).collect();
        for first_draw in (0..points.count()).step_by(len) {
            tasks.push(Task { level, first_draw, out: components.iter_mut().filter_map(Iterator::next).collect() });
        }
        nanoseconds += (40 + 3 * n_rows) * points.count();
    }
    parallel::for_each(tasks.into_iter(), nanoseconds, |task| {
        with_width!(width, Q => run::<S, Q>(simd, model, &draws, wanted, task));
    })
}
