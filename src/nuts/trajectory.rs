//! One iteration of the No-U-Turn sampler, with a chain in each lane.
//!
//! Hoffman and Gelman (2014), with the multinomial choice of Betancourt (2017). Three departures suit a target that is
//! nearly a standard normal:
//!
//! - Each step follows that normal's orbit exactly, so its length is limited only by the rest of the density
//!   (Shahbaba et al. 2014).
//! - A trajectory may end before a full U-turn, because a quarter of an orbit already gives an independent draw.
//! - Lanes double their trajectories together. One that has ended stands still until the others have.

use crate::numeric::lanes::*;
use crate::numeric::math::exp;
use crate::numeric::random::{self, Stream};

const DEEPEST: u32 = 10;
/// Trajectories are checked for turns from this many points on, as a power of two.
const SHALLOWEST_CHECK: u32 = 2;
const DIVERGENT_ERROR: f64 = 1000.0;

/// A log density, and the force that it exerts beyond a standard normal's: its gradient plus the position.
pub trait Target<S: Simd> {
    fn evaluate(&mut self, simd: S, at: &mut Point<S>);
}

#[derive(Clone)]
pub struct Point<S: Simd> {
    pub position: Vec<Lanes<S>>,
    pub force: Vec<Lanes<S>>,
    pub log_density: Lanes<S>,
}

impl<S: Simd> Point<S> {
    pub fn origin(simd: S, dimension: usize) -> Self {
        let zero = splat(simd, 0.0);
        Self { position: vec![zero; dimension], force: vec![zero; dimension], log_density: zero }
    }

    #[inline(always)]
    fn copy_where(&mut self, mask: Mask<S>, other: &Self) {
        for (mine, theirs) in [(&mut self.position, &other.position), (&mut self.force, &other.force)] {
            for (mine, &theirs) in mine.iter_mut().zip(theirs) {
                *mine = mask.select(theirs, *mine);
            }
        }
        self.log_density = mask.select(other.log_density, self.log_density);
    }
}

/// An end of a trajectory. Its momentum points outwards.
#[derive(Clone)]
struct End<S: Simd> {
    point: Point<S>,
    momentum: Vec<Lanes<S>>,
}

impl<S: Simd> End<S> {
    #[inline(always)]
    fn reverse_of(&mut self, other: &Self) {
        self.point.position.copy_from_slice(&other.point.position);
        self.point.force.copy_from_slice(&other.point.force);
        for (mine, &theirs) in self.momentum.iter_mut().zip(&other.momentum) {
            *mine = -theirs;
        }
    }

    #[inline(always)]
    fn swap_where(&mut self, mask: Mask<S>, other: &mut Self) {
        for (mine, theirs) in [
            (&mut self.point.position, &mut other.point.position),
            (&mut self.point.force, &mut other.point.force),
            (&mut self.momentum, &mut other.momentum),
        ] {
            for (mine, theirs) in mine.iter_mut().zip(theirs) {
                (*mine, *theirs) = (mask.select(*theirs, *mine), mask.select(*mine, *theirs));
            }
        }
    }

    /// Steps outwards in the lanes that are `moving`. Returns the energy.
    #[inline(always)]
    fn leap(&mut self, simd: S, target: &mut impl Target<S>, step: f64, moving: Mask<S>) -> Lanes<S> {
        let (zero, (sine, cosine)) = (splat(simd, 0.0), step.sin_cos());
        let (half, sine) = (moving.select(splat(simd, 0.5 * step), zero), moving.select(splat(simd, sine), zero));
        let cosine = moving.select(splat(simd, cosine), splat(simd, 1.0));
        for ((x, p), force) in self.point.position.iter_mut().zip(&mut self.momentum).zip(&self.point.force) {
            let kicked = force.mul_add(half, *p);
            (*x, *p) = (x.mul_add(cosine, kicked * sine), kicked.mul_sub(cosine, *x * sine));
        }
        target.evaluate(simd, &mut self.point);
        let mut squares = zero;
        for (p, force) in self.momentum.iter_mut().zip(&self.point.force) {
            *p = force.mul_add(half, *p);
            squares = p.mul_add(*p, squares);
        }
        squares.mul_sub(0.5, self.point.log_density)
    }

    /// Whether the chord between two ends makes an angle with both their momenta whose cosine is over `straightness`.
    #[inline(always)]
    fn goes_on_from(&self, simd: S, other: &Self, straightness: f64) -> Mask<S> {
        let zero = splat(simd, 0.0);
        let (mut chord_square, mut along, mut squares) = (zero, [zero; 2], [zero; 2]);
        let positions = self.point.position.iter().zip(&other.point.position);
        for ((&here, &there), (&mine, &theirs)) in positions.zip(self.momentum.iter().zip(&other.momentum)) {
            let chord = here - there;
            chord_square = chord.mul_add(chord, chord_square);
            along = [chord.mul_add(mine, along[0]), (-chord).mul_add(theirs, along[1])];
            squares = [mine.mul_add(mine, squares[0]), theirs.mul_add(theirs, squares[1])];
        }
        along[0].simd_gt((chord_square * squares[0]).sqrt() * straightness)
            & along[1].simd_gt((chord_square * squares[1]).sqrt() * straightness)
    }
}

/// What an iteration took, summed over the lanes.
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

/// Working space.
pub struct Nuts<S: Simd> {
    front: End<S>,
    back: End<S>,
    /// The inner ends of the subtrees that the front is in.
    marks: Vec<End<S>>,
    candidate: Point<S>,
}

impl<S: Simd> Nuts<S> {
    pub fn new(simd: S, dimension: usize) -> Self {
        let end = End { point: Point::origin(simd, dimension), momentum: vec![splat(simd, 0.0); dimension] };
        Self { front: end.clone(), back: end, marks: Vec::new(), candidate: Point::origin(simd, dimension) }
    }

    /// After the front has reached `leaf` of a subtree: whether none of the smaller ones that end there has turned.
    #[inline(always)]
    fn goes_on_within(&mut self, simd: S, leaf: u32, straightness: f64) -> Mask<S> {
        // The subtrees that hold a leaf start where its lowest set bits are cleared, so their counts of bits differ.
        if leaf.trailing_zeros() >= SHALLOWEST_CHECK {
            if self.marks.len() == leaf.count_ones() as usize {
                self.marks.push(self.front.clone());
            }
            self.marks[leaf.count_ones() as usize].reverse_of(&self.front);
        }
        let mut goes_on = Mask::splat(simd, true);
        for depth in SHALLOWEST_CHECK..=leaf.trailing_ones() {
            goes_on &= self.front.goes_on_from(simd, &self.marks[(leaf.count_ones() - depth) as usize], straightness);
        }
        goes_on
    }

    /// Moves `point` on. A trajectory ends once it has bent by the angle `turn`, which is pi for a U-turn.
    ///
    /// Also returns the mean acceptance probability of the steps.
    #[simd]
    pub fn iterate(
        &mut self,
        simd: S,
        target: &mut impl Target<S>,
        point: &mut Point<S>,
        (step, turn): (f64, f64),
        stream: &mut Stream,
    ) -> (Tally, f64) {
        // Doubling a trajectory must not take it from short of the turn to past a whole orbit, where it would look new.
        let (zero, straightness) = (splat(simd, 0.0), (turn.min(std::f64::consts::PI - step) / 2.0).cos());
        let (mut moving, mut tally) = (Mask::splat(simd, true), Tally::default());
        self.front.point.copy_where(moving, point);
        random::fill_normal_lanes(stream, &mut self.front.momentum);
        self.back.reverse_of(&self.front);
        let mut energy = -point.log_density;
        for p in &self.front.momentum {
            energy = p.mul_add(*p * 0.5, energy);
        }
        let (mut mass, mut accepted, mut steps) = (splat(simd, 1.0), zero, zero);
        for depth in 0..DEEPEST {
            if depth > 0 {
                self.front.swap_where(random::uniform(simd, stream).simd_lt(0.5), &mut self.back);
            }
            let mut new_mass = zero;
            for leaf in 0..1 << depth {
                let error = self.front.leap(simd, target, step, moving) - energy;
                let is_sound = error.is_finite() & error.simd_lt(DIVERGENT_ERROR);
                tally.divergences += u64::from((moving & !is_sound).to_bitmask().count_ones());
                steps = moving.select(steps + 1.0, steps);
                moving &= is_sound;
                let weight = moving.select(exp(-error.max(-600.0)), zero);
                (new_mass, accepted) = (new_mass + weight, accepted + weight.min(1.0));
                self.candidate
                    .copy_where((random::uniform(simd, stream) * new_mass).simd_lt(weight), &self.front.point);
                if depth >= SHALLOWEST_CHECK {
                    moving &= self.goes_on_within(simd, leaf, straightness);
                }
                if moving.all_false() {
                    break;
                }
            }
            point.copy_where(moving & (random::uniform(simd, stream) * mass).simd_lt(new_mass), &self.candidate);
            mass += new_mass;
            if depth + 1 >= SHALLOWEST_CHECK {
                moving &= self.front.goes_on_from(simd, &self.back, straightness);
            }
            if moving.all_false() {
                break;
            }
        }
        tally.gradients = steps.reduce_sum() as u64;
        (tally, (accepted / steps).reduce_sum() / LANES as f64)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    const SDS: [f64; 2] = [0.4, 5.0];

    /// The logarithm of an exponential variable, which is skewed, and normals that are much narrower and wider than 1.
    struct Awkward;

    impl<S: Simd> Target<S> for Awkward {
        fn evaluate(&mut self, _: S, at: &mut Point<S>) {
            let x = at.position[0];
            (at.log_density, at.force[0]) = (x - exp(x), x + 1.0 - exp(x));
            for ((&x, force), sd) in at.position[1..].iter().zip(&mut at.force[1..]).zip(SDS) {
                (at.log_density, *force) = (at.log_density - x * x / (2.0 * sd * sd), x - x / (sd * sd));
            }
        }
    }

    /// For each batch of iterations, the means of four quantities whose expectation is 1.
    fn batch_means<S: Simd>(simd: S, path: (f64, f64)) -> Vec<[f64; 4]> {
        let (mut nuts, mut point, mut stream) = (Nuts::new(simd, 3), Point::origin(simd, 3), random::stream(1, 1));
        Awkward.evaluate(simd, &mut point);
        let batch = |_| {
            let mut means = [0.0; 4];
            for _ in 0..100 {
                nuts.iterate(simd, &mut Awkward, &mut point, path, &mut stream);
                let [x, narrow, wide] = [point.position[0], point.position[1] / SDS[0], point.position[2] / SDS[1]];
                let values = [exp(x), x / -0.577_215_665, narrow * narrow, wide * wide];
                means.iter_mut().zip(values).for_each(|(mean, value)| *mean += value.reduce_sum() / 800.0);
            }
            means
        };
        (0..41).map(batch).skip(1).collect()
    }

    #[test]
    fn long_and_short_trajectories_keep_the_target() {
        for path in [(0.2, PI), (0.6, PI), (0.6, 0.75 * PI)] {
            let batches = dispatch!(level(), simd => batch_means(simd, path));
            for quantity in 0..4 {
                let errors = || batches.iter().map(|means| means[quantity] - 1.0);
                let bias = errors().sum::<f64>() / 40.0;
                let mcse = (errors().map(|error| (error - bias).powi(2)).sum::<f64>() / 39.0 / 40.0).sqrt();
                assert!(bias.abs() < 4.0 * mcse && mcse < 0.06, "{path:?}, {quantity}: {bias} with an error of {mcse}");
            }
        }
    }
}
