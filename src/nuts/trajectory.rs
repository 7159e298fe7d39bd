//! One iteration of the No-U-Turn sampler, with a chain in each lane.
//!
//! Hoffman and Gelman (2014), with the multinomial choice of Betancourt (2017). Three departures suit a target that is
//! nearly a standard normal:
//!
//! - Each step follows that normal's orbit exactly, so its length is limited only by the rest of the density
//!   (Shahbaba et al. 2014).
//! - A trajectory may end before a full U-turn, because a quarter of an orbit already gives an independent draw.
//! - Lanes double their trajectories together. One that has ended stands still until the others have.

use std::f64::consts::PI;

use crate::numeric::lanes::*;
use crate::numeric::math::exp;
use crate::numeric::random::{self, Stream};

/// A trajectory doubles at most this often, which bounds an iteration's cost. Stan's default is the same.
const DEEPEST: u32 = 10;
/// Runs of at least 2 to this power states are checked for turns. One step is too short to make a turn.
const SHALLOWEST_CHECK: u32 = 2;
/// A step diverges if the energy has risen by this much, which is Hoffman and Gelman's limit.
const DIVERGENT_ERROR: f64 = 1000.0;
/// Log weights are capped here, so that a trajectory's total weight cannot overflow.
const LARGEST_LOG_WEIGHT: f64 = 600.0;

/// A density to sample.
pub trait Target<S: Simd> {
    /// Sets a state's log density and force from its position.
    fn evaluate(&mut self, simd: S, at: &mut State<S>);
}

/// Where the chains are, and what the target says there.
#[derive(Clone)]
pub struct State<S: Simd> {
    pub position: Vec<Lanes<S>>,
    /// The force that the target exerts beyond a standard normal's: the log density's gradient plus the position.
    pub force: Vec<Lanes<S>>,
    pub log_density: Lanes<S>,
}

impl<S: Simd> State<S> {
    pub fn origin(simd: S, dimension: usize) -> Self {
        let zero = splat(simd, 0.0);
        Self { position: vec![zero; dimension], force: vec![zero; dimension], log_density: zero }
    }

    #[inline(always)]
    fn copy_where(&mut self, mask: Mask<S>, other: &Self) {
        copy_where(mask, &mut self.position, &other.position);
        copy_where(mask, &mut self.force, &other.force);
        self.log_density = mask.select(other.log_density, self.log_density);
    }
}

#[inline(always)]
fn copy_where<S: Simd>(mask: Mask<S>, to: &mut [Lanes<S>], from: &[Lanes<S>]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = mask.select(from, *to);
    }
}

#[inline(always)]
fn swap_where<S: Simd>(mask: Mask<S>, left: &mut [Lanes<S>], right: &mut [Lanes<S>]) {
    for (left, right) in left.iter_mut().zip(right) {
        (*left, *right) = (mask.select(*right, *left), mask.select(*left, *right));
    }
}

/// An end of a trajectory. Its momentum points outwards.
#[derive(Clone)]
struct End<S: Simd> {
    state: State<S>,
    momentum: Vec<Lanes<S>>,
}

impl<S: Simd> End<S> {
    /// Moves to where `other` is, facing the opposite way.
    #[inline(always)]
    fn set_to_reverse_of(&mut self, other: &Self) {
        self.state.position.copy_from_slice(&other.state.position);
        self.state.force.copy_from_slice(&other.state.force);
        for (mine, &theirs) in self.momentum.iter_mut().zip(&other.momentum) {
            *mine = -theirs;
        }
    }

    #[inline(always)]
    fn swap_where(&mut self, mask: Mask<S>, other: &mut Self) {
        swap_where(mask, &mut self.state.position, &mut other.state.position);
        swap_where(mask, &mut self.state.force, &mut other.state.force);
        swap_where(mask, &mut self.momentum, &mut other.momentum);
    }

    /// Takes one step outwards in the lanes that are `moving`, and returns the energy there.
    ///
    /// A step is half a kick from the force, a rotation along the standard normal's orbit, and another half kick.
    #[inline(always)]
    fn leap(&mut self, simd: S, target: &mut impl Target<S>, step: f64, moving: Mask<S>) -> Lanes<S> {
        let zero = splat(simd, 0.0);
        let (sine, cosine) = step.sin_cos();
        let sine = moving.select(splat(simd, sine), zero);
        let cosine = moving.select(splat(simd, cosine), splat(simd, 1.0));
        let half_step = moving.select(splat(simd, 0.5 * step), zero);
        for ((x, p), force) in self.state.position.iter_mut().zip(&mut self.momentum).zip(&self.state.force) {
            let kicked = force.mul_add(half_step, *p);
            *p = kicked.mul_sub(cosine, *x * sine);
            *x = x.mul_add(cosine, kicked * sine);
        }
        target.evaluate(simd, &mut self.state);
        let mut squares = zero;
        for (p, force) in self.momentum.iter_mut().zip(&self.state.force) {
            *p = force.mul_add(half_step, *p);
            squares = p.mul_add(*p, squares);
        }
        squares.mul_sub(0.5, self.state.log_density)
    }

    /// The lanes in which the trajectory between two ends has not yet turned.
    ///
    /// At each end, the cosine of the angle between the momentum and the chord must be over `least_cosine`.
    #[inline(always)]
    fn goes_on_from(&self, simd: S, other: &Self, least_cosine: f64) -> Mask<S> {
        let zero = splat(simd, 0.0);
        let mut chord_square = zero;
        // Each pair has this end's sum first.
        let mut along_chord = [zero; 2];
        let mut momentum_square = [zero; 2];
        let positions = self.state.position.iter().zip(&other.state.position);
        let momenta = self.momentum.iter().zip(&other.momentum);
        for ((&here, &there), (&mine, &theirs)) in positions.zip(momenta) {
            let chord = here - there;
            chord_square = chord.mul_add(chord, chord_square);
            along_chord[0] = chord.mul_add(mine, along_chord[0]);
            along_chord[1] = (-chord).mul_add(theirs, along_chord[1]);
            momentum_square[0] = mine.mul_add(mine, momentum_square[0]);
            momentum_square[1] = theirs.mul_add(theirs, momentum_square[1]);
        }
        along_chord[0].simd_gt((chord_square * momentum_square[0]).sqrt() * least_cosine)
            & along_chord[1].simd_gt((chord_square * momentum_square[1]).sqrt() * least_cosine)
    }
}

/// The shape of trajectories. Both fields are angles of a standard normal's orbit.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub step: f64,
    /// A trajectory ends once it has bent by this much, which is pi for a U-turn.
    pub turn: f64,
}

impl Path {
    /// The cosine of the angle between an arc's chord and its ends, once the arc has bent far enough to end.
    fn least_cosine(self) -> f64 {
        // Doubling a trajectory must not take it from short of the turn to past a whole orbit, where it would look new.
        (self.turn.min(PI - self.step) / 2.0).cos()
    }
}

/// Counts of what some iterations did, summed over the chains.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub divergences: u64,
    pub gradients: u64,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { divergences: self.divergences + other.divergences, gradients: self.gradients + other.gradients }
    }
}

/// The record of one iteration.
pub struct Iteration {
    pub tally: Tally,
    /// The mean acceptance probability of a chain's steps, averaged over the chains.
    pub acceptance: f64,
}

/// The sampler's working space, which holds nothing from one iteration to the next.
pub struct Nuts<S: Simd> {
    /// The end that is growing.
    front: End<S>,
    back: End<S>,
    /// The inner ends of the subtrees that the front is in.
    marks: Vec<End<S>>,
    /// The draw from the half of the trajectory that is being added.
    candidate: State<S>,
}

impl<S: Simd> Nuts<S> {
    pub fn new(simd: S, dimension: usize) -> Self {
        let end = End { state: State::origin(simd, dimension), momentum: vec![splat(simd, 0.0); dimension] };
        Self { front: end.clone(), back: end, marks: Vec::new(), candidate: State::origin(simd, dimension) }
    }

    /// Puts both ends at `state`, with a new momentum. Returns the energy.
    #[inline(always)]
    fn start(&mut self, simd: S, state: &State<S>, stream: &mut Stream) -> Lanes<S> {
        self.front.state.copy_where(Mask::splat(simd, true), state);
        random::fill_normal_lanes(stream, &mut self.front.momentum);
        self.back.set_to_reverse_of(&self.front);
        let mut energy = -state.log_density;
        for p in &self.front.momentum {
            energy = p.mul_add(*p * 0.5, energy);
        }
        energy
    }

    /// The lanes in which no subtree that ends at the front has turned. The front is state `leaf` of the new half.
    #[inline(always)]
    fn goes_on_within(&mut self, simd: S, leaf: u32, least_cosine: f64) -> Mask<S> {
        // The subtrees that hold a leaf start where its lowest set bits are cleared. Those starts differ in their
        // counts of set bits, so the count can serve as an index into the marks.
        let n_bits = leaf.count_ones() as usize;
        let starts_a_subtree = leaf.trailing_zeros() >= SHALLOWEST_CHECK;
        if starts_a_subtree {
            if self.marks.len() == n_bits {
                self.marks.push(self.front.clone());
            }
            self.marks[n_bits].set_to_reverse_of(&self.front);
        }
        let mut goes_on = Mask::splat(simd, true);
        for depth in SHALLOWEST_CHECK..=leaf.trailing_ones() {
            goes_on &= self.front.goes_on_from(simd, &self.marks[n_bits - depth as usize], least_cosine);
        }
        goes_on
    }

    /// Moves `state`, which `target` must have evaluated, to the chains' next draws.
    #[simd]
    pub fn iterate(
        &mut self,
        simd: S,
        target: &mut impl Target<S>,
        state: &mut State<S>,
        path: Path,
        stream: &mut Stream,
    ) -> Iteration {
        let zero = splat(simd, 0.0);
        let least_cosine = path.least_cosine();
        let first_energy = self.start(simd, state, stream);
        let mut moving = Mask::splat(simd, true);
        // The total weight of the trajectory's states, relative to the first one's.
        let mut mass = splat(simd, 1.0);
        let mut n_steps = zero;
        let mut total_acceptance = zero;
        let mut divergences = 0;
        for depth in 0..DEEPEST {
            // Each doubling picks its direction at random. For the first, the new momentum has already done so.
            if depth > 0 {
                self.front.swap_where(random::uniform(simd, stream).simd_lt(0.5), &mut self.back);
            }

            // Add a new half, and draw a candidate from it in proportion to the weights.
            let mut new_mass = zero;
            for leaf in 0..1 << depth {
                let error = self.front.leap(simd, target, path.step, moving) - first_energy;
                n_steps = moving.select(n_steps + 1.0, n_steps);

                let is_sound = error.is_finite() & error.simd_lt(DIVERGENT_ERROR);
                divergences += u64::from((moving & !is_sound).to_bitmask().count_ones());
                moving &= is_sound;

                let weight = moving.select(exp(-error.max(-LARGEST_LOG_WEIGHT)), zero);
                new_mass += weight;
                total_acceptance += weight.min(1.0);
                let is_picked = (random::uniform(simd, stream) * new_mass).simd_lt(weight);
                self.candidate.copy_where(is_picked, &self.front.state);

                if depth >= SHALLOWEST_CHECK {
                    moving &= self.goes_on_within(simd, leaf, least_cosine);
                }
                if moving.all_false() {
                    break;
                }
            }

            // A half that neither diverged nor turned within itself wins with the probability new mass / old mass.
            let new_half_wins = (random::uniform(simd, stream) * mass).simd_lt(new_mass);
            state.copy_where(moving & new_half_wins, &self.candidate);
            mass += new_mass;

            if depth + 1 >= SHALLOWEST_CHECK {
                moving &= self.front.goes_on_from(simd, &self.back, least_cosine);
            }
            if moving.all_false() {
                break;
            }
        }
        Iteration {
            tally: Tally { divergences, gradients: n_steps.reduce_sum() as u64 },
            acceptance: (total_acceptance / n_steps).reduce_sum() / LANES as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SDS: [f64; 2] = [0.4, 5.0];
    const MEAN_LOG_EXPONENTIAL: f64 = -0.577_215_665;
    const N_BATCHES: usize = 40;
    const BATCH_LEN: usize = 100;

    /// The logarithm of an exponential variable, which is skewed, and normals that are much narrower and wider than 1.
    struct Awkward;

    impl<S: Simd> Target<S> for Awkward {
        fn evaluate(&mut self, _: S, at: &mut State<S>) {
            let x = at.position[0];
            at.log_density = x - exp(x);
            at.force[0] = x + 1.0 - exp(x);
            for ((&x, force), sd) in at.position[1..].iter().zip(&mut at.force[1..]).zip(SDS) {
                at.log_density -= x * x / (2.0 * sd * sd);
                *force = x - x / (sd * sd);
            }
        }
    }

    /// For each batch of iterations, the means of four quantities whose expectation is 1.
    fn batch_means<S: Simd>(simd: S, path: Path) -> Vec<[f64; 4]> {
        let mut nuts = Nuts::new(simd, 3);
        let mut state = State::origin(simd, 3);
        let mut stream = random::stream(1, 1);
        Awkward.evaluate(simd, &mut state);
        let batch = |_| {
            let mut means = [0.0; 4];
            for _ in 0..BATCH_LEN {
                nuts.iterate(simd, &mut Awkward, &mut state, path, &mut stream);
                let skewed = state.position[0];
                let narrow = state.position[1] / SDS[0];
                let wide = state.position[2] / SDS[1];
                let values = [exp(skewed), skewed / MEAN_LOG_EXPONENTIAL, narrow * narrow, wide * wide];
                for (mean, value) in means.iter_mut().zip(values) {
                    *mean += value.reduce_sum() / (BATCH_LEN * LANES) as f64;
                }
            }
            means
        };
        // The first batch is a warm-up.
        (0..=N_BATCHES).map(batch).skip(1).collect()
    }

    #[test]
    fn long_and_short_trajectories_keep_the_target() {
        let count = N_BATCHES as f64;
        for path in [Path { step: 0.2, turn: PI }, Path { step: 0.6, turn: PI }, Path { step: 0.6, turn: 0.75 * PI }] {
            let batches = dispatch!(instruction_set(), simd => batch_means(simd, path));
            for quantity in 0..4 {
                let errors = || batches.iter().map(|means| means[quantity] - 1.0);
                let bias = errors().sum::<f64>() / count;
                let variance = errors().map(|error| (error - bias).powi(2)).sum::<f64>() / (count - 1.0);
                let mcse = (variance / count).sqrt();
                assert!(bias.abs() < 4.0 * mcse && mcse < 0.06, "{path:?}, {quantity}: {bias} with an error of {mcse}");
            }
        }
    }
}
