//! The log likelihood at one value of the latent vector, with its gradient and each row's curvature.

use std::ops::Range;

use crate::family::{MOST_PREDICTORS, pair_index};
use crate::laplace::layout::Layout;
use crate::model::{Model, TILE_LEN};
use crate::numeric::lanes::*;
use crate::numeric::parallel;

/// Long data is cut into segments, each with its own sums, so that threads can share it. A segment has at least this
/// many rows, to repay waking a thread.
const SHORTEST_SEGMENT: usize = 25_000;
/// More segments would occupy more threads, but each needs a gradient of its own.
const MOST_SEGMENTS: usize = 16;
/// A rough guess, which only decides whether to wake threads.
const NANOSECONDS_A_ROW: usize = 10;

/// Each row's curvature between every two predictors.
pub struct RowCurvatures {
    n_pairs: usize,
    /// Tile after tile, each as pairs of predictors x rows.
    values: Vec<f64>,
}

impl RowCurvatures {
    pub fn new(model: &Model) -> Self {
        let n_pairs = model.family.traits().n_pairs();
        Self { n_pairs, values: vec![0.0; n_pairs * model.n_rows()] }
    }

    /// The curvature between two predictors, in each row of one of the model's tiles.
    #[inline(always)]
    pub fn between(&self, a: usize, b: usize, tile: &Range<usize>) -> &[f64] {
        &self.values[self.n_pairs * tile.start + pair_index(a, b) * tile.len()..][..tile.len()]
    }
}

/// The likelihood at fixed auxiliary parameters.
pub struct Likelihood<'a, S: Simd> {
    pub model: &'a Model,
    pub layout: &'a Layout,
    pub prepared: Vec<Lanes<S>>,
}

/// Some tiles, and what they add up to.
struct Segment<'a> {
    tiles: &'a [Range<usize>],
    curvatures: &'a mut [f64],
    value: f64,
    gradient: Vec<f64>,
}

impl<S: Simd> Likelihood<'_, S> {
    /// The log likelihood. Writes its gradient and the rows' curvatures.
    pub fn expand(&self, simd: S, latent: &[f64], gradient: &mut [f64], curvatures: &mut RowCurvatures) -> f64 {
        let model = self.model;
        // A segment with fewer rows than the gradient has entries would spend its time adding gradients up.
        let n_segments = (model.n_rows() / SHORTEST_SEGMENT.max(latent.len())).clamp(1, MOST_SEGMENTS);
        let mut segments = Vec::new();
        let mut rest = &mut curvatures.values[..];
        for tiles in model.tiles.chunks(model.tiles.len().div_ceil(n_segments).max(1)) {
            let n_rows: usize = tiles.iter().map(Range::len).sum();
            let own = rest.split_off_mut(..curvatures.n_pairs * n_rows).expect("every row has curvatures");
            segments.push(Segment { tiles, curvatures: own, value: 0.0, gradient: vec![0.0; latent.len()] });
        }
        parallel::pass(segments.iter_mut(), NANOSECONDS_A_ROW * model.n_rows(), |segment| {
            self.sum_segment(simd, latent, segment);
        });
        let mut total = model.constant;
        gradient.fill(0.0);
        for segment in &segments {
            total += segment.value;
            add_scaled(gradient, 1.0, &segment.gradient);
        }
        total
    }

    #[simd]
    fn sum_segment(&self, simd: S, latent: &[f64], segment: &mut Segment) {
        let Self { model, layout, .. } = *self;
        let kernel = model.family.kernel::<S>();
        let n_pairs = model.family.traits().n_pairs();
        let mut space = [0.0; MOST_PREDICTORS * TILE_LEN];
        for tile in segment.tiles {
            let of_predictor = |index: usize| index * tile.len()..(index + 1) * tile.len();
            let eta = &mut space[..model.predictors.len() * tile.len()];
            for (index, predictor) in model.predictors.iter().enumerate() {
                predictor.write_at_point(tile.clone(), &latent[layout.n_effects..], &mut eta[of_predictor(index)]);
            }
            for slot in &layout.slots {
                slot.gather(model, tile.clone(), latent, &mut eta[of_predictor(slot.predictor)]);
            }

            let curvatures = segment.curvatures.split_off_mut(..n_pairs * tile.len()).expect("every row has some");
            segment.value += kernel.along_rows(simd, model.rows(tile.clone()), eta, &self.prepared, curvatures);

            let slopes = &*eta;
            for (index, predictor) in model.predictors.iter().enumerate() {
                let gradient = &mut segment.gradient[layout.n_effects..];
                predictor.add_gradient_at_point(simd, tile.start, &slopes[of_predictor(index)], gradient);
            }
            for slot in &layout.slots {
                slot.scatter(model, tile.clone(), &slopes[of_predictor(slot.predictor)], &mut segment.gradient);
            }
        }
    }
}
