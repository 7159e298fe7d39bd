//! Laplace's approximation to the latent vector given the scales. It is exact for a Gaussian model with normal priors.

use crate::family::Cell;
use crate::laplace::layout::{Layout, Span};
use crate::laplace::pattern::Pattern;
use crate::laplace::precision::Precision;
use crate::model::points::prepare;
use crate::model::prior::Prior;
use crate::model::{Model, TILE_LEN};
use crate::numeric::lanes::*;
use crate::numeric::math::HALF_LN_2PI;
use crate::numeric::parallel;

const MOST_STEPS: usize = 200;
const SHORTEST_SEGMENT: usize = 25_000;
const MOST_SEGMENTS: usize = 16;
/// Twice the gain that Newton's next step promises.
const CONVERGED_DECREMENT: f64 = 1e-6;

/// The inverses of the factors' Cholesky roots, at the roots' own positions.
pub struct InverseRoots(Vec<f64>);

impl InverseRoots {
    fn new(layout: &Layout, roots: &[f64]) -> Self {
        let mut inverses = vec![0.0; roots.len()];
        for span in &layout.spans {
            let (root, inverse, width) = (&roots[span.root..], &mut inverses[span.root..], span.width);
            for a in 0..width {
                let (earlier, row) = inverse[..(a + 1) * width].split_at_mut(a * width);
                row[a] = 1.0 / root[a * width + a];
                for (b, earlier) in earlier.chunks(width).enumerate() {
                    add_scaled(row, -root[a * width + b] / root[a * width + a], earlier);
                }
            }
        }
        Self(inverses)
    }

    /// Each turns a level's effects into what is standard normal a priori.
    fn rows(&self, span: Span) -> impl Iterator<Item = &[f64]> {
        self.0[span.root..].chunks(span.width).take(span.width)
    }

    /// The prior precision between two components of a level.
    pub fn precision(&self, span: Span, a: usize, b: usize) -> f64 {
        self.rows(span).map(|row| row[a] * row[b]).sum()
    }

    /// The log density of a factor's effects, up to a constant. Adds to its gradient.
    fn log_density(&self, span: Span, effects: &[f64], gradient: &mut [f64]) -> f64 {
        let mut total = 0.0;
        for (a, row) in self.rows(span).enumerate() {
            total += span.n_levels as f64 * row[a].ln();
            for (effects, gradient) in effects.chunks(span.width).zip(gradient.chunks_mut(span.width)) {
                let standard: f64 = effects.iter().zip(row).map(|(effect, weight)| effect * weight).sum();
                total -= 0.5 * standard * standard;
                add_scaled(gradient, -standard, row);
            }
        }
        total
    }
}

pub struct Laplace<'a> {
    pub mode: Vec<f64>,
    pub precision: Precision<'a>,
    pub inverse_roots: InverseRoots,
    /// The log posterior density of the scales' coordinates, up to the marginal likelihood.
    pub log_density: f64,
}

/// The log likelihood of some tiles. Writes their rows' curvatures, and adds to the gradient.
#[simd]
fn of_tiles<S: Simd>(
    simd: S,
    (model, layout): (&Model, &Layout),
    (latent, prepared): (&[f64], &[Lanes<S>]),
    (tiles, curvature): (&[Cell], &mut [f64]),
    gradient: &mut [f64],
) -> f64 {
    let (kernel, coefficients) = (model.family.kernel::<S>(), &latent[layout.n_effects..]);
    let (mut total, mut tile_values, n_prepared) = (0.0, [0.0; TILE_LEN], kernel.traits().n_prepared);
    for tile in tiles {
        let (first, rows, eta) = (tile.rows.start, || tile.rows.clone(), &mut tile_values[..tile.rows.len()]);
        eta.copy_from_slice(&model.offset[rows()]);
        for (column, &coefficient) in model.columns.iter().zip(coefficients) {
            add_scaled(eta, coefficient, &column[rows()]);
        }
        model.sparse_columns.add_product(first, coefficients, eta);
        for slot in &layout.slots {
            slot.gather(model, rows(), latent, eta);
        }
        let curvature = &mut curvature[first - tiles[0].rows.start..][..eta.len()];
        total += kernel.along_rows(simd, model.rows(rows()), eta, &prepared[tile.stratum * n_prepared..], curvature);
        let slopes = &*eta;
        for (column, gradient) in model.columns.iter().zip(&mut gradient[layout.n_effects..]) {
            *gradient += dot(simd, slopes, &column[rows()]);
        }
        model.sparse_columns.add_transposed_product(first, slopes, &mut gradient[layout.n_effects..]);
        for slot in &layout.slots {
            slot.scatter(model, rows(), slopes, gradient);
        }
    }
    total
}

/// The latent vector's log density and its derivatives, at fixed scales.
struct Objective<'a, S: Simd> {
    simd: S,
    model: &'a Model,
    layout: &'a Layout,
    inverse_roots: InverseRoots,
    prepared: Vec<Lanes<S>>,
    gradient: Vec<f64>,
    curvature: Vec<f64>,
    prior_curvature: Vec<f64>,
}

impl<S: Simd> Objective<'_, S> {
    /// Long data is cut into segments, each with its own sums, so that threads can share it.
    fn log_likelihood(&mut self, latent: &[f64]) -> f64 {
        let (simd, model, layout, prepared) = (self.simd, self.model, self.layout, &self.prepared[..]);
        let count = (model.n_rows() / SHORTEST_SEGMENT.max(latent.len())).clamp(1, MOST_SEGMENTS);
        let (mut sums, mut rest) = (vec![(0.0, vec![0.0; latent.len()]); count], &mut self.curvature[..]);
        let segments = model
            .tiles
            .chunks(model.tiles.len().div_ceil(count).max(1))
            .filter_map(|tiles| Some((tiles, rest.split_off_mut(..tiles.iter().map(|tile| tile.rows.len()).sum())?)));
        let cost = if count > 1 { 10 * model.n_rows() } else { 0 };
        parallel::pass(segments.zip(&mut sums), cost, |(segment, (value, gradient))| {
            *value = of_tiles(simd, (model, layout), (latent, prepared), segment, gradient);
        });
        self.gradient.fill(0.0);
        sums.iter().for_each(|(_, gradient)| add_scaled(&mut self.gradient, 1.0, gradient));
        sums.iter().fold(model.constant, |total, (value, _)| total + value)
    }

    fn evaluate(&mut self, latent: &[f64]) -> f64 {
        let (simd, layout, first) = (self.simd, self.layout, self.layout.n_effects);
        let mut value = self.log_likelihood(latent);
        let gradient = &mut self.gradient;
        for &span in &layout.spans {
            value += self.inverse_roots.log_density(span, &latent[span.range()], &mut gradient[span.range()]);
        }
        self.prior_curvature.clear();
        let remember = |curvature| self.prior_curvature.push(curvature);
        value + self.model.priors.coefficients.expand(simd, &latent[first..], &mut gradient[first..], remember)
    }

    /// Assembles and factors the precision at the point evaluated last.
    fn factorize(&self, precision: &mut Precision) -> Option<f64> {
        precision.assemble(self.simd, self.model, &self.curvature);
        precision.add_within_levels(|span, a, b| self.inverse_roots.precision(span, a, b));
        for ((_, weights), &curvature) in self.model.priors.coefficients.each().zip(&self.prior_curvature) {
            precision.add_among_coefficients(weights, curvature);
        }
        precision.factorize()
    }

    /// Moves `latent` along `step`, halving it until the value rises. Returns the new value.
    fn climb(&mut self, latent: &mut Vec<f64>, step: &[f64], value: f64, decrement: f64) -> Option<f64> {
        (0..60).map(|halvings| 0.5f64.powi(halvings)).find_map(|length| {
            let mut trial = latent.clone();
            add_scaled(&mut trial, length, step);
            let reached = self.evaluate(&trial);
            (reached > value + 1e-4 * length * decrement).then(|| {
                *latent = trial;
                reached
            })
        })
    }
}

/// Whether the latent vector is exactly normal given the scales, and its precision is factored exactly.
pub fn is_exact(model: &Model, pattern: &Pattern) -> bool {
    let is_normal = |prior: &Prior| matches!(prior, Prior::Flat | Prior::Normal { .. });
    pattern.is_exact() && model.family.traits().quadratic && model.priors.coefficients.priors.iter().all(is_normal)
}

fn search<'a, S: Simd>(
    simd: S,
    model: &Model,
    pattern: &'a Pattern,
    coordinates: &[f64],
    start: &[f64],
) -> Option<Laplace<'a>> {
    let (layout, priors) = (&pattern.layout, &model.priors);
    let coordinates: Vec<_> = coordinates.iter().map(|&coordinate| splat(simd, coordinate)).collect();
    let mut values = vec![splat(simd, 0.0); priors.scales.n_values()];
    let density = priors.scales.evaluate(simd, &coordinates, &mut values);
    let inverse_roots = InverseRoots::new(layout, &values.iter().map(|value| value[0]).collect::<Vec<_>>());
    let mut prepared = vec![splat(simd, 0.0); model.family.traits().n_prepared_for(priors.scales.auxiliary.len())];
    prepare(simd, model.family.kernel(), &values[priors.scales.n_root_entries()..], &mut prepared);
    let (gradient, curvature, prior_curvature) = (vec![0.0; layout.n_latent], vec![0.0; model.n_rows()], Vec::new());
    let mut objective =
        Objective { simd, model, layout, inverse_roots, prepared, gradient, curvature, prior_curvature };

    let (mut mode, mut precision) = (start.to_vec(), Precision::new(pattern));
    let mut value = objective.evaluate(&mode);
    for _ in 0..MOST_STEPS {
        let log_determinant = objective.factorize(&mut precision)?;
        let step = precision.solve(&objective.gradient);
        let decrement = dot(simd, &step, &objective.gradient);
        // A step that cannot rise has met rounding error, which is as close as the mode can be found.
        let reached =
            (decrement > CONVERGED_DECREMENT).then(|| objective.climb(&mut mode, &step, value, decrement)).flatten();
        value = reached.unwrap_or(value);
        if reached.is_none() || is_exact(model, pattern) {
            let constant = priors.log_normaliser + model.n_coefficients as f64 * HALF_LN_2PI;
            let log_density = value - 0.5 * log_determinant + density.prior[0] + density.jacobian[0] + constant;
            return log_density.is_finite().then_some(Laplace {
                mode,
                precision,
                inverse_roots: objective.inverse_roots,
                log_density,
            });
        }
    }
    None
}

/// The approximation at the scales' `coordinates`, if Newton's method finds a mode from `start`.
pub fn approximate<'a>(model: &Model, pattern: &'a Pattern, coordinates: &[f64], start: &[f64]) -> Option<Laplace<'a>> {
    dispatch!(level(), simd => search(simd, model, pattern, coordinates, start))
}
