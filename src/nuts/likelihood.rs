//! The log likelihood and its gradient in the latent vector, with a value of that vector in each lane.

use crate::laplace::layout::Layout;
use crate::model::Model;
use crate::model::points::prepare;
use crate::numeric::lanes::*;
use crate::numeric::matrix::add_transposed_product;

/// Working space, and the derivatives from the last evaluation.
pub struct Joint<S: Simd> {
    /// One tile's linear predictors, which then give way to the likelihood's slopes in them.
    tile: Vec<Lanes<S>>,
    prepared: Vec<Lanes<S>>,
    pub gradient: Vec<Lanes<S>>,
    pub auxiliary_gradient: Vec<Lanes<S>>,
}

impl<S: Simd> Joint<S> {
    pub fn new(simd: S, model: &Model, layout: &Layout) -> Self {
        let (n_auxiliary, zero) = (model.priors.scales.auxiliary.len(), splat(simd, 0.0));
        Self {
            tile: Vec::new(),
            prepared: vec![zero; model.family.traits().n_prepared_for(n_auxiliary)],
            gradient: vec![zero; layout.n_latent],
            auxiliary_gradient: vec![zero; n_auxiliary],
        }
    }

    #[simd]
    pub fn evaluate(
        &mut self,
        simd: S,
        model: &Model,
        layout: &Layout,
        latent: &[Lanes<S>],
        auxiliary: &[Lanes<S>],
    ) -> Lanes<S> {
        let (kernel, mut total) = (model.family.kernel::<S>(), splat(simd, model.constant));
        let traits = kernel.traits();
        prepare(simd, kernel, auxiliary, &mut self.prepared);
        self.gradient.fill(splat(simd, 0.0));
        self.auxiliary_gradient.fill(splat(simd, 0.0));
        for tile in &model.tiles {
            let (first, rows) = (tile.rows.start, || tile.rows.clone());
            model.fixed_predictor(simd, (first, rows().len()), &latent[layout.n_effects..], &mut self.tile);
            for slot in &layout.slots {
                slot.gather(model, rows(), latent, &mut self.tile);
            }
            let prepared = &self.prepared[tile.stratum * traits.n_prepared..];
            let auxiliary_gradient = &mut self.auxiliary_gradient[tile.stratum * traits.n_auxiliary..];
            total += kernel.slopes(simd, model.rows(rows()), &mut self.tile, prepared, auxiliary_gradient);
            let coefficient_gradient = &mut self.gradient[layout.n_effects..];
            add_transposed_product(simd, &model.columns, first, &self.tile, coefficient_gradient);
            model.sparse_columns.add_transposed_product(first, &self.tile, coefficient_gradient);
            for slot in &layout.slots {
                slot.scatter(model, rows(), &self.tile, &mut self.gradient);
            }
        }
        total
    }
}
