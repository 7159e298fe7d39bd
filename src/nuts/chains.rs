//! Chains of NUTS on the whitened posterior, in teams that each fill the lanes of one thread, and the draws they keep.

use std::sync::Arc;

use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::numeric::random::{self, Stream};
use crate::nuts::coordinates::Whitening;
use crate::nuts::density::Whitened;
use crate::nuts::trajectory::{Nuts, Point, Tally, Target};
use crate::nuts::warmup::{Axis, Warmup};

/// Each team pays for its own warm-up, so more of them would slow small machines down.
const N_TEAMS: usize = 2;
pub const N_CHAINS: usize = N_TEAMS * LANES;

#[derive(Clone, Copy)]
pub struct Settings {
    pub warmup: usize,
    pub target_accept: f64,
    /// The angle at which a trajectory ends.
    pub turn: f64,
    pub seed: u64,
    /// Whether a draw is the whitened position itself, and not the parameters there.
    pub keeps_positions: bool,
}

/// The whitened density on the axes that the warm-up tunes.
struct Rescaled<S: Simd> {
    whitened: Whitened<S>,
    axes: Vec<Axis>,
    position: Vec<Lanes<S>>,
}

impl<S: Simd> Rescaled<S> {
    #[inline(always)]
    fn place(&mut self, at: &Point<S>) {
        for ((out, x), axis) in self.position.iter_mut().zip(&at.position).zip(&self.axes) {
            *out = x.mul_add(axis.scale, axis.centre);
        }
    }
}

impl<S: Simd> Target<S> for Rescaled<S> {
    #[simd]
    fn evaluate(&mut self, simd: S, at: &mut Point<S>) {
        self.place(at);
        at.log_density = self.whitened.log_density(simd, &self.position, &mut at.force);
        for ((force, &x), axis) in at.force.iter_mut().zip(&at.position).zip(&self.axes) {
            *force = force.mul_add(axis.scale, x);
        }
    }
}

/// One iteration of a team: each coordinate's value in each chain.
type Draw = Vec<[f64; LANES]>;

/// A [`Team`] at any instruction set.
trait Sampler: Send + Sync {
    fn iterate(&mut self) -> Tally;
    fn draw(&mut self) -> Draw;
}

struct Team<S: Simd> {
    simd: S,
    settings: Settings,
    target: Rescaled<S>,
    point: Point<S>,
    nuts: Nuts<S>,
    warmup: Warmup,
    stream: Stream,
}

impl<S: Simd> Team<S> {
    /// Each chain starts from a draw of the approximation, or nearer to its centre if the density vanishes there.
    #[simd]
    fn new(simd: S, whitening: &Arc<Whitening>, settings: Settings, mut stream: Stream) -> Self {
        let (dimension, whitened) = (whitening.dimension(), Whitened::new(simd, whitening.clone()));
        let mut point = Point::origin(simd, dimension);
        let axes = vec![Axis { centre: 0.0, scale: 1.0 }; dimension];
        let mut target = Rescaled { whitened, axes, position: point.position.clone() };
        target.evaluate(simd, &mut point);
        // A standard normal falls by half the dimension, on average.
        let lowest = point.log_density - (2 * dimension + 10) as f64;
        random::fill_normal_lanes(&mut stream, &mut point.position);
        for _ in 0..50 {
            target.evaluate(simd, &mut point);
            let is_placed = point.log_density.simd_gt(lowest);
            if is_placed.all_true() {
                break;
            }
            for x in &mut point.position {
                *x = is_placed.select(*x, *x * 0.7);
            }
        }
        let warmup = Warmup::new(settings.warmup, settings.target_accept, dimension);
        Self { simd, settings, target, point, nuts: Nuts::new(simd, dimension), warmup, stream }
    }
}

impl<S: Simd> Sampler for Team<S> {
    /// The warm-up's tally is left at zero.
    fn iterate(&mut self) -> Tally {
        let (simd, path) = (self.simd, (self.warmup.step, self.settings.turn));
        let (tally, acceptance) = self.nuts.iterate(simd, &mut self.target, &mut self.point, path, &mut self.stream);
        if self.warmup.is_over() {
            return tally;
        }
        if self.warmup.learn(simd, &mut self.point, acceptance, &mut self.target.axes) {
            self.target.evaluate(simd, &mut self.point);
        }
        Tally::default()
    }

    fn draw(&mut self) -> Draw {
        self.simd.vectorize(
            #[inline(always)]
            || self.target.place(&self.point),
        );
        let Rescaled { whitened, position, .. } = &mut self.target;
        if self.settings.keeps_positions {
            position.iter().map(|lanes| *lanes.as_array()).collect()
        } else {
            whitened.parameters(self.simd, position).map(|lanes| *lanes.as_array()).collect()
        }
    }
}

pub struct Chains {
    teams: Vec<(Box<dyn Sampler>, Vec<Draw>)>,
    /// A rough guess at the nanoseconds that an iteration takes.
    cost: usize,
}

impl Chains {
    pub fn new(whitening: &Arc<Whitening>, settings: Settings) -> Result<Self, Interrupted> {
        let cost = 20_000 + 50 * whitening.model.n_rows();
        let teams = parallel::map(0..N_TEAMS, cost, |index| {
            let stream = random::stream(settings.seed, index as u64);
            let team =
                dispatch!(level(), simd => Box::new(Team::new(simd, whitening, settings, stream)) as Box<dyn Sampler>);
            (team, Vec::new())
        })?;
        Ok(Self { teams, cost })
    }

    /// The number of draws that each chain holds.
    pub fn n_kept(&self) -> usize {
        self.teams[0].1.len()
    }

    /// Runs one iteration for each of `keeps`, which say whether to keep its draw.
    pub fn advance(&mut self, keeps: &[bool]) -> Result<Tally, Interrupted> {
        let tallies = parallel::map(self.teams.iter_mut(), self.cost * keeps.len(), |(team, kept)| {
            keeps.iter().fold(Tally::default(), |total, &keep| {
                let tally = team.iterate();
                kept.extend(keep.then(|| team.draw()));
                total + tally
            })
        })?;
        Ok(tallies.into_iter().fold(Tally::default(), |total, tally| total + tally))
    }

    /// Drops every other draw, from the first on.
    pub fn halve(&mut self) {
        for (_, kept) in &mut self.teams {
            *kept = std::mem::take(kept).into_iter().skip(1).step_by(2).collect();
        }
    }

    /// Writes coordinates x picks, where the draws are numbered chain after chain.
    pub fn take(&self, coordinates: &[u32], picks: &[u32], out: &mut [f64]) -> Result<(), Interrupted> {
        const RUN: usize = 8;
        let place = |&pick: &u32| pick % self.n_kept() as u32 * N_CHAINS as u32 + pick / self.n_kept() as u32;
        let (places, cost): (Vec<_>, _) = (picks.iter().map(place).collect(), out.len());
        parallel::for_each(
            coordinates.chunks(RUN).zip(out.chunks_mut(RUN * picks.len())),
            cost,
            |(coordinates, out)| {
                // Gathered first, because the picks would read each iteration's memory once for every chain.
                let mut by_iteration = vec![[[0.0; LANES]; N_TEAMS]; self.n_kept()];
                for (&coordinate, out) in coordinates.iter().zip(out.chunks_mut(picks.len())) {
                    for (index, (_, kept)) in self.teams.iter().enumerate() {
                        by_iteration
                            .iter_mut()
                            .zip(kept)
                            .for_each(|(out, draw)| out[index] = draw[coordinate as usize]);
                    }
                    let values = by_iteration.as_flattened().as_flattened();
                    out.iter_mut().zip(&places).for_each(|(out, &place)| *out = values[place as usize]);
                }
            },
        )
    }
}
