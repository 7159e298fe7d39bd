//! A single factor's effects given each draw of the parameters: exact conditional draws, and means by quadrature.

use crate::conditional::{Conditional, ROUGH_DECREMENT, Rule, Vector, with_width};
use crate::family::Group;
use crate::lanes::*;
use crate::math::exp;
use crate::model::Model;
use crate::parallel::{self, Interrupted};
use crate::points::{Draw, Draws, Points};
use crate::random::{self, Stream};

const CANDIDATES_A_ROUND: usize = 8;
const MOST_ROUNDS: i32 = 64;
/// Sampling stops when the chance that a chain still remembers its start is below this.
const LARGEST_REMAINDER: f64 = 1e-4;

#[inline(always)]
fn uniform<S: Simd>(simd: S, stream: &mut Stream) -> Lanes<S> {
    let mut values = [0.0; LANES];
    for value in &mut values {
        *value = random::open_uniform(stream);
    }
    Lanes::load_array(simd, values)
}

/// One draw in each lane, by independence Metropolis with Student t(2) candidates in standard coordinates.
///
/// The target's tails are lighter, so the weights are bounded and each step couples the chain to an exact draw with
/// probability mean weight / largest weight (Mengersen and Tweedie 1996). A normal target is drawn directly.
#[inline(always)]
fn sample<S: Simd, const Q: usize>(
    simd: S,
    conditional: &mut Conditional<S, Q>,
    (group, draw): (&Group, Draw<S>),
    stream: &mut Stream,
) -> Vector<S, Q> {
    let zero = splat(simd, 0.0);
    let mut state = [zero; Q];
    conditional.locate(group, draw, ROUGH_DECREMENT);
    if conditional.is_normal {
        for x in &mut state {
            random::fill_normal(stream, x.as_mut_slice());
        }
        conditional.clear();
        conditional.push(state, 0.0);
        return conditional.effects[0];
    }
    let (mut reference, mut held, mut total, mut largest) = (None, zero, zero, zero);
    for round in 1..=MOST_ROUNDS {
        let mut densities = [splat(simd, 1.0); CANDIDATES_A_ROUND];
        conditional.clear();
        for density in &mut densities {
            let mut candidate = [zero; Q];
            for x in &mut candidate {
                let u = uniform(simd, stream);
                let spread = (u * (1.0 - u) * 2.0).sqrt();
                *x = (u - 0.5) * 1.8 / spread;
                *density *= spread * spread * spread;
            }
            conditional.push(candidate, 0.0);
        }
        let peak = conditional.evaluate(group, draw);
        let reference = *reference.get_or_insert(peak);
        for ((&density, &target), candidate) in
            densities.iter().zip(&conditional.log_densities).zip(&conditional.effects)
        {
            let weight = exp((target - reference).min(600.0)) / density;
            let accepted = (uniform(simd, stream) * held).simd_le(weight);
            for (state, &effect) in state.iter_mut().zip(candidate) {
                *state = accepted.select(effect, *state);
            }
            (held, total, largest) = (accepted.select(weight, held), total + weight, largest.max(weight));
        }
        let steps = round * CANDIDATES_A_ROUND as i32;
        let coupling = (total / largest).reduce_min() / f64::from(steps);
        if (1.0 - coupling).powi(steps) < LARGEST_REMAINDER {
            break;
        }
    }
    state
}

#[inline(always)]
fn mean<S: Simd, const Q: usize>(
    simd: S,
    conditional: &mut Conditional<S, Q>,
    (group, draw): (&Group, Draw<S>),
    rule: Rule,
) -> Vector<S, Q> {
    conditional.integrate(group, draw, rule);
    let (mut moments, mut mass, mut peak) = ([splat(simd, 0.0); Q], splat(simd, 0.0), splat(simd, f64::MIN));
    for &density in &conditional.log_densities {
        peak = peak.max(density);
    }
    for (&density, effects) in conditional.log_densities.iter().zip(&conditional.effects) {
        let weight = exp(density - peak);
        mass += weight;
        for (moment, &effect) in moments.iter_mut().zip(effects) {
            *moment = weight.mul_add(effect, *moment);
        }
    }
    for moment in &mut moments {
        *moment /= mass;
    }
    moments
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// From a stream that depends on the seed and the level alone.
    Draws {
        seed: u64,
    },
    Means(Rule<'a>),
}

#[simd]
fn of_level<S: Simd, const Q: usize>(
    simd: S,
    model: &Model,
    draws: &Draws<S>,
    level: usize,
    wanted: Wanted,
    out: &mut [f64],
) {
    let (group, n_draws) = (model.group(level), out.len() / Q);
    let mut conditional = Conditional::<S, Q>::new(simd, model.family.kernel());
    let mut stream = random::stream(if let Wanted::Draws { seed } = wanted { seed } else { 0 }, level as u64);
    for index in 0..draws.count {
        let (draw, rows) = (draws.get(index), (group.first_row, group.rows.response.len()));
        model.fixed_predictor(simd, rows, draw.coefficients, &mut conditional.loaded.eta);
        let effects = match wanted {
            Wanted::Draws { .. } => sample(simd, &mut conditional, (&group, draw), &mut stream),
            Wanted::Means(rule) => mean(simd, &mut conditional, (&group, draw), rule),
        };
        for (effect, out) in effects.into_iter().zip(out.chunks_mut(n_draws)) {
            store(effect, &mut out[index * LANES..]);
        }
    }
}

/// Writes levels x width x points.
pub fn effects<S: Simd>(
    simd: S,
    model: &Model,
    points: Points,
    levels: &[u32],
    wanted: Wanted,
    out: &mut [f64],
) -> Result<(), Interrupted> {
    let (draws, width) = (Draws::new(simd, model, points, 0..points.count()), model.factors[0].width());
    let cost = 40 * out.len();
    parallel::for_each(levels.iter().zip(out.chunks_mut(width * points.count())), cost, |(&level, out)| {
        with_width!(width, Q => of_level::<S, Q>(simd, model, &draws, level as usize, wanted, out));
    })
}
