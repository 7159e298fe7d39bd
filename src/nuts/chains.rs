//! Chains of NUTS on the posterior, and the draws that they keep.
//!
//! Chains run in teams. A team fills the lanes of one thread, and shares its warm-up.

use std::sync::Arc;

use crate::numeric::lanes::*;
use crate::numeric::parallel::{self, Interrupted};
use crate::numeric::random::{self, Stream};
use crate::nuts::coordinates::Coordinates;
use crate::nuts::density::Density;
use crate::nuts::trajectory::{Nuts, Path, State, Tally, Target};
use crate::nuts::warmup::{Axis, Warmup};

/// Each team pays for its own warm-up, so more of them would slow small machines down.
const N_TEAMS: usize = 2;
pub const N_CHAINS: usize = N_TEAMS * LANES;

/// For each axis, a start's log density may fall this far below the centre's. A standard normal's mean fall is 1/2.
const START_FALL_PER_AXIS: usize = 2;
/// It may also fall by this much in all, since with few axes the fall varies widely about its average.
const START_FALL: usize = 10;
/// A start that lies too low moves towards the centre by this ratio. One nearer to 1 would keep the starts further
/// apart, and take more evaluations.
const START_SHRINKAGE: f64 = 0.7;
/// After this many moves a start is practically at the centre, so more could not help.
const MOST_START_MOVES: usize = 50;
/// The entries that one task of [`Chains::take`] copies. They share a buffer, and are neighbours in each draw's memory.
const TAKE_TASK_LEN: usize = 8;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The number of iterations in the warm-up.
    pub warmup: usize,
    pub target_accept: f64,
    /// See [`Path::turn`].
    pub turn: f64,
    pub seed: u64,
    /// Whether a draw is the position itself, and not the parameters there.
    pub keeps_positions: bool,
}

/// The posterior density on the axes that the warm-up tunes.
struct Rescaled<S: Simd> {
    density: Density<S>,
    axes: Vec<Axis>,
    /// The position that `density` takes.
    position: Vec<Lanes<S>>,
}

impl<S: Simd> Rescaled<S> {
    fn new(simd: S, coordinates: &Arc<Coordinates>) -> Self {
        Self {
            density: Density::new(simd, coordinates.clone()),
            axes: vec![Axis { centre: 0.0, sd: 1.0 }; coordinates.dimension()],
            position: vec![splat(simd, 0.0); coordinates.dimension()],
        }
    }

    #[inline(always)]
    fn move_to(&mut self, at: &State<S>) {
        for ((out, x), axis) in self.position.iter_mut().zip(&at.position).zip(&self.axes) {
            *out = x.mul_add(axis.sd, axis.centre);
        }
    }

    /// Starts each chain from a draw of the approximation, or nearer to its centre if the density vanishes there.
    #[inline(always)]
    fn first_state(&mut self, simd: S, stream: &mut Stream) -> State<S> {
        let dimension = self.axes.len();
        let mut state = State::origin(simd, dimension);
        self.evaluate(simd, &mut state);
        let lowest = state.log_density - (START_FALL_PER_AXIS * dimension + START_FALL) as f64;
        random::fill_normal_lanes(stream, &mut state.position);
        for _ in 0..MOST_START_MOVES {
            self.evaluate(simd, &mut state);
            let is_high_enough = state.log_density.simd_gt(lowest);
            if is_high_enough.all_true() {
                break;
            }
            for x in &mut state.position {
                *x = is_high_enough.select(*x, *x * START_SHRINKAGE);
            }
        }
        state
    }
}

impl<S: Simd> Target<S> for Rescaled<S> {
    #[simd]
    fn evaluate(&mut self, simd: S, at: &mut State<S>) {
        self.move_to(at);
        at.log_density = self.density.evaluate(simd, &self.position, &mut at.force);
        for ((force, &x), axis) in at.force.iter_mut().zip(&at.position).zip(&self.axes) {
            *force = force.mul_add(axis.sd, x);
        }
    }
}

/// One iteration of a team: for each entry of a position or of the parameters, its value in each chain.
type Draw = Vec<[f64; LANES]>;

/// Hides a [`TeamSampler`]'s instruction set, so that it can be stored between calls.
trait Sampler: Send + Sync {
    /// Runs one iteration. Those of the warm-up return an empty tally.
    fn iterate(&mut self) -> Tally;
    fn draw(&mut self) -> Draw;
}

struct TeamSampler<S: Simd> {
    simd: S,
    settings: Settings,
    target: Rescaled<S>,
    state: State<S>,
    nuts: Nuts<S>,
    warmup: Warmup,
    stream: Stream,
}

impl<S: Simd> TeamSampler<S> {
    #[simd]
    fn new(simd: S, coordinates: &Arc<Coordinates>, settings: Settings, mut stream: Stream) -> Self {
        let mut target = Rescaled::new(simd, coordinates);
        let state = target.first_state(simd, &mut stream);
        let nuts = Nuts::new(simd, coordinates.dimension());
        let warmup = Warmup::new(settings.warmup, settings.target_accept, coordinates.dimension());
        Self { simd, settings, target, state, nuts, warmup, stream }
    }
}

impl<S: Simd> Sampler for TeamSampler<S> {
    fn iterate(&mut self) -> Tally {
        let simd = self.simd;
        let path = Path { step: self.warmup.step, turn: self.settings.turn };
        let iteration = self.nuts.iterate(simd, &mut self.target, &mut self.state, path, &mut self.stream);
        if self.warmup.is_over() {
            return iteration.tally;
        }
        let has_new_axes = self.warmup.learn(simd, &mut self.state, iteration.acceptance, &mut self.target.axes);
        if has_new_axes {
            self.target.evaluate(simd, &mut self.state);
        }
        Tally::default()
    }

    fn draw(&mut self) -> Draw {
        self.simd.vectorize(
            #[inline(always)]
            || self.target.move_to(&self.state),
        );
        let Rescaled { density, position, .. } = &mut self.target;
        if self.settings.keeps_positions {
            position.iter().map(|lanes| *lanes.as_array()).collect()
        } else {
            density.parameters(self.simd, position).map(|lanes| *lanes.as_array()).collect()
        }
    }
}

struct Team {
    sampler: Box<dyn Sampler>,
    kept: Vec<Draw>,
}

pub struct Chains {
    teams: Vec<Team>,
    /// A rough guess at the time that an iteration takes.
    nanoseconds: usize,
}

impl Chains {
    pub fn new(coordinates: &Arc<Coordinates>, settings: Settings) -> Result<Self, Interrupted> {
        let nanoseconds = 20_000 + 50 * coordinates.model.n_rows();
        let teams = parallel::map(0..N_TEAMS, nanoseconds, |index| {
            let stream = random::stream(settings.seed, index as u64);
            let sampler = dispatch!(instruction_set(), simd => {
                Box::new(TeamSampler::new(simd, coordinates, settings, stream)) as Box<dyn Sampler>
            });
            Team { sampler, kept: Vec::new() }
        })?;
        Ok(Self { teams, nanoseconds })
    }

    /// The number of draws that each chain holds.
    pub fn n_kept(&self) -> usize {
        self.teams[0].kept.len()
    }

    /// Runs one iteration for each of `keeps`, which say whether to keep its draw.
    pub fn advance(&mut self, keeps: &[bool]) -> Result<Tally, Interrupted> {
        let tallies = parallel::map(self.teams.iter_mut(), self.nanoseconds * keeps.len(), |team| {
            let mut tally = Tally::default();
            for &keep in keeps {
                tally = tally + team.sampler.iterate();
                if keep {
                    team.kept.push(team.sampler.draw());
                }
            }
            tally
        })?;
        Ok(tallies.into_iter().fold(Tally::default(), |total, tally| total + tally))
    }

    /// Drops every other draw, from the first on.
    pub fn halve(&mut self) {
        for team in &mut self.teams {
            team.kept = std::mem::take(&mut team.kept).into_iter().skip(1).step_by(2).collect();
        }
    }

    /// Writes some entries of some draws, as entries x picks. The draws are numbered chain after chain.
    pub fn take(&self, entries: &[u32], picks: &[u32], out: &mut [f64]) -> Result<(), Interrupted> {
        let n_kept = self.n_kept() as u32;
        let place_by_iteration = |&pick: &u32| {
            let chain = pick / n_kept;
            let iteration = pick % n_kept;
            iteration * N_CHAINS as u32 + chain
        };
        let places: Vec<u32> = picks.iter().map(place_by_iteration).collect();
        let nanoseconds = out.len();
        let tasks = entries.chunks(TAKE_TASK_LEN).zip(out.chunks_mut(TAKE_TASK_LEN * picks.len()));
        parallel::for_each(tasks, nanoseconds, |(entries, out)| {
            // An entry is gathered first, because the picks would read each iteration's memory once for every chain.
            let mut by_iteration = vec![[[0.0; LANES]; N_TEAMS]; self.n_kept()];
            for (&entry, out) in entries.iter().zip(out.chunks_mut(picks.len())) {
                for (index, team) in self.teams.iter().enumerate() {
                    for (gathered, draw) in by_iteration.iter_mut().zip(&team.kept) {
                        gathered[index] = draw[entry as usize];
                    }
                }
                let values = by_iteration.as_flattened().as_flattened();
                for (out, &place) in out.iter_mut().zip(&places) {
                    *out = values[place as usize];
                }
            }
        })
    }
}
