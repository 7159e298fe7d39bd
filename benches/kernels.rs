//! Each hot loop on one thread, at each vector instruction set.
//!
//! A loop's throughput is counted in the floating-point instructions that its formulas need for each lane, with a fused
//! multiply-add as one. After criterion's report comes each loop's share of the rate of bare multiply-adds.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use reweigh::draws::psis;
use reweigh::draws::resample::{Scheme, resample};
use reweigh::draws::summary;
use reweigh::family::{Family, Rows};
use reweigh::laplace::mode;
use reweigh::laplace::pattern::Pattern;
use reweigh::model::coefficient_prior::{CoefficientPrior, CombinationPrior};
use reweigh::model::independent::{Block, Independent};
use reweigh::model::points::Points;
use reweigh::model::predictor::Design;
use reweigh::model::prior::Prior;
use reweigh::model::scales::{Auxiliary, Scales};
use reweigh::model::term::Term;
use reweigh::model::{Data, Model, Priors};
use reweigh::numeric::lanes::*;
use reweigh::numeric::parallel;
use reweigh::numeric::random;
use reweigh::nuts::coordinates::{Coordinates, Funnel, Normal};
use reweigh::nuts::density;
use reweigh::quadrature::conditional::{ROUGH_DECREMENT, Rule};
use reweigh::quadrature::effects::{Wanted, effects};
use reweigh::quadrature::grid;
use reweigh::quadrature::marginal;

const N_ROWS: usize = 2000;
const N_COLUMNS: usize = 5;
const N_POINTS: usize = 256;
const N_DRAWS: usize = 4000;
const GROUP_LEN: usize = 10;
// The numbers of instructions in two functions of `math`.
const EXP: usize = 20;
const LN: usize = 20;

fn normals(key: u64, count: usize, sd: f64) -> Vec<f64> {
    let mut values = vec![0.0; count];
    random::fill_normal(&mut random::stream(1, key), &mut values);
    values.iter().map(|value| value * sd).collect()
}

const EXPONENTIAL: Prior = Prior::Gamma { shape: 1.0, rate: 1.0 };

/// An intercept for each level.
fn term(nest: usize, n_levels: usize, level_of: impl Fn(usize) -> usize) -> Term {
    Term {
        predictor: 0,
        levels: (0..N_ROWS).map(|row| level_of(row) as u32).collect(),
        n_levels,
        nest,
        design: vec![vec![1.0; N_ROWS]],
        structure: Independent { blocks: vec![Block { sds: vec![EXPONENTIAL], concentration: 1.0 }] },
        has_steps: false,
    }
}

/// Binary data, with no term, one, or two that are crossed.
fn model(family: &str, n_terms: usize) -> Model {
    let family = Family::named(family).expect("a known family");
    let response: Vec<f64> = normals(0, N_ROWS, 1.0).iter().map(|&value| f64::from(value > 0.0)).collect();
    let rows = Rows { response: &response, trials: &[1.0; N_ROWS], known: &[] };
    let columns: Vec<_> = (1..=N_COLUMNS as u64).map(|key| normals(key, N_ROWS, 1.0)).collect();
    let design = Design { offset: &[0.0; N_ROWS], columns: columns.iter().map(Vec::as_slice).collect() };
    let mut terms = vec![term(0, N_ROWS / GROUP_LEN, |row| row / GROUP_LEN), term(1, 23, |row| row % 23)];
    terms.truncate(n_terms);

    let identity = (0..N_COLUMNS * N_COLUMNS).map(|at| f64::from(at % (N_COLUMNS + 1) == 0)).collect();
    let flat = CombinationPrior { shape: Prior::Flat, parent: None };
    let auxiliary = Auxiliary { prior: EXPONENTIAL, sd_power: 1.0 };
    let priors = Priors {
        coefficients: CoefficientPrior { combinations: identity, priors: vec![flat; N_COLUMNS] },
        scales: Scales::new(&terms, vec![auxiliary; family.traits().n_auxiliary]),
        log_normaliser: 0.0,
    };
    Model::new(family, Data { rows, designs: vec![design], terms }, priors)
}

/// As many independent chains of multiply-adds as the registers hold.
const N_CHAINS: usize = 12;
const MULTIPLY_ADDS_A_CHAIN: usize = 8000;

#[simd]
fn multiply_adds<S: Simd>(simd: S, start: f64) -> f64 {
    let mut chains = [S::f64s::splat(simd, start); N_CHAINS];
    for (index, chain) in chains.iter_mut().enumerate() {
        *chain += index as f64;
    }
    for _ in 0..MULTIPLY_ADDS_A_CHAIN / S::f64s::LEN {
        for chain in &mut chains {
            *chain = chain.mul_add(0.999, 0.001);
        }
    }
    chains.iter().map(|chain| chain[0]).sum()
}

struct Loop {
    name: String,
    /// The floating-point instructions that one call of `work` needs, over all lanes.
    instructions: usize,
    work: Box<dyn FnMut()>,
}

impl Loop {
    fn new(name: &str, instructions: usize, work: impl FnMut() + 'static) -> Self {
        Self { name: name.into(), instructions, work: Box::new(work) }
    }

    /// The shortest of many calls, which other processes have disturbed least.
    fn best_seconds(&mut self) -> f64 {
        let mut best = f64::INFINITY;
        for _ in 0..50 {
            let began = Instant::now();
            (self.work)();
            best = best.min(began.elapsed().as_secs_f64());
        }
        best
    }
}

fn many_points(family: &'static str, n_terms: usize, instructions_a_row: usize) -> Loop {
    let model = model(family, n_terms);
    let values = normals(9, N_POINTS * model.n_parameters(), 0.1);
    let mut out = vec![0.0; N_POINTS];
    // Only the number of nodes matters for the time.
    let rule =
        Rule { nodes: &[-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0], log_weights: &[0.0; 7], decrement: ROUGH_DECREMENT };
    let work = move || {
        marginal::log_likelihood(&model, Points::Scattered { values: &values, count: N_POINTS }, Some(rule), &mut out)
            .unwrap()
    };
    let name = format!("{} {family}", ["likelihood", "quadrature"][n_terms]);
    Loop::new(&name, N_ROWS * N_POINTS * (N_COLUMNS + instructions_a_row), work)
}

fn on_a_grid() -> Loop {
    let mut model = model("binomial/logit", 0);
    model.predictors[0].dense[0].fill(1.0);
    let axis = normals(9, 32, 0.1);
    let mut out = vec![0.0; 32 * 32];
    let rule = Rule { nodes: &[], log_weights: &[0.0], decrement: ROUGH_DECREMENT };
    let work = move || grid::log_likelihood(&model, &[&axis, &axis, &[0.1], &[0.1], &[0.1]], rule, &mut out).unwrap();
    Loop::new("grid binomial/logit", N_ROWS * 32 * (N_COLUMNS + EXP + 32 * 2 + LN), work)
}

fn effect_draws() -> Loop {
    let model = model("binomial/logit", 1);
    let levels: Vec<u32> = (0..(N_ROWS / GROUP_LEN) as u32).collect();
    let values = normals(9, N_POINTS * model.n_parameters(), 0.1);
    let mut out = vec![0.0; N_POINTS * levels.len()];
    let work = move || {
        let points = Points::Scattered { values: &values, count: N_POINTS };
        dispatch!(instruction_set(), simd => effects(simd, &model, points, &levels, Wanted::Draws { seed: 1 }, &mut out))
            .unwrap();
    };
    let a_row = N_COLUMNS + EXP + 2 * 6 + 8 * 2 + 10 * (2 * EXP + LN + 20) / GROUP_LEN;
    Loop::new("effect draws", N_ROWS * N_POINTS * a_row, work)
}

fn crossed() -> [Loop; 2] {
    let model = Arc::new(model("binomial/logit", 2));
    let pattern = Pattern::new(&model);
    let start = vec![0.0; pattern.layout.n_latent];
    let scales = Normal { mean: vec![-1.0; 2], root_columns: vec![vec![0.2, 0.0], vec![0.0, 0.2]] };
    let unit = |column| (0..N_COLUMNS).map(|row| f64::from(row == column)).collect();
    let funnel = Funnel { rotation_columns: (0..N_COLUMNS).map(unit).collect(), shares: Vec::new() };
    let coordinates = Arc::new(Coordinates::new(model.clone(), &pattern, scales, funnel, &start).expect("a mode"));
    let positions = normals(9, N_POINTS * coordinates.dimension(), 1.0);
    let mut gradients = positions.clone();
    let gradient = move || {
        let points = Points::Scattered { values: &positions, count: N_POINTS };
        let wanted = density::Wanted::Gradients;
        dispatch!(instruction_set(), simd => density::at_positions(simd, &coordinates, points, wanted, &mut gradients))
            .unwrap();
    };
    let start = mode::approximate(&model, &pattern, &[-1.0; 2], &start).expect("a mode").mode;
    let newton = move || drop(black_box(mode::approximate(&model, &pattern, &[-1.0; 2], &start)));
    let a_row = 2 * N_COLUMNS + 4 + EXP + LN + 12;
    let assembly = 3 * N_COLUMNS + N_COLUMNS * N_COLUMNS / 2 + 9 + (GROUP_LEN + N_COLUMNS).pow(2) / 2 / GROUP_LEN;
    [
        Loop::new("NUTS gradient", N_ROWS * N_POINTS * (a_row - LN + 2), gradient),
        Loop::new("Laplace step", N_ROWS * (a_row + assembly), newton),
    ]
}

fn weights() -> [Loop; 3] {
    let ratios = normals(9, N_DRAWS, 1.0);
    let log_weights = ratios.clone();
    let draws = ratios.clone();
    let mut picks = vec![0; N_DRAWS];
    let mut stream = random::stream(1, 1);
    let smooth =
        move || _ = black_box(dispatch!(instruction_set(), simd => psis::smooth(simd, &mut ratios.clone(), 1.0)));
    let pick = move || resample(&log_weights, Scheme::Systematic, &mut stream, &mut picks).unwrap();
    let describe = move || summary::summarize(&draws, N_DRAWS, &[0.025, 0.5, 0.975], black_box(&mut [0.0; 5])).unwrap();
    [
        Loop::new("PSIS", N_DRAWS * (EXP + 8) + 44 * 190 * (LN + 4), smooth),
        Loop::new("resampling", N_DRAWS * (EXP + 6), pick),
        Loop::new("summary", N_DRAWS * 9, describe),
    ]
}

/// Bare multiply-adds come first, because they set the limit for the others.
fn loops() -> Vec<Loop> {
    let peak = || _ = black_box(dispatch!(instruction_set(), simd => multiply_adds(simd, black_box(1.0))));
    let mut loops: Vec<Loop> = vec![
        Loop::new("multiply-adds", N_CHAINS * MULTIPLY_ADDS_A_CHAIN, peak),
        many_points("binomial/logit", 0, EXP + 4),
        many_points("binomial/probit", 0, EXP + 2 * LN + 40),
        many_points("binomial/cloglog", 0, 3 * EXP + 2 * LN + 10),
        many_points("poisson/log", 0, EXP + 3),
        many_points("negative_binomial/log", 0, EXP + 3 * LN + 45),
        many_points("gaussian/identity", 0, 6),
        // Two Newton steps and seven nodes.
        many_points("binomial/logit", 1, EXP + 2 * 6 + 7 * 2 + 9 * (2 * EXP + LN + 10) / GROUP_LEN),
        many_points("poisson/log", 1, EXP + 3 + 9 * (2 * EXP + 10) / GROUP_LEN),
        on_a_grid(),
        effect_draws(),
    ];
    loops.extend(crossed().into_iter().chain(weights()));
    loops
}

fn main() {
    let brief = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    let mut criterion = brief.sample_size(20).configure_from_args();
    let mut table = Vec::new();
    parallel::set_threads(1);
    for (level_name, level) in
        available_instruction_sets().into_iter().filter(|(name, _)| !["sse2", "scalar"].contains(name))
    {
        set_instruction_set(level);
        let mut group = criterion.benchmark_group(level_name);
        let mut limit = None;
        for mut each in loops() {
            group.throughput(Throughput::Elements(each.instructions as u64));
            group.bench_function(&each.name, |bencher| bencher.iter(&mut each.work));
            let seconds = each.best_seconds();
            let rate = each.instructions as f64 / seconds;
            let share = 100.0 * rate / *limit.get_or_insert(rate);
            table.push(format!("{level_name:7} {:34} {:9.1} us {share:4.0}% of the limit", each.name, seconds * 1e6));
        }
        group.finish();
    }
    println!("{}", table.join("\n"));
}
