//! The log likelihood and its gradient in the latent vector, with a value of that vector in each lane.

use crate::laplace::layout::Layout;
use crate::model::Model;
use crate::numeric::lanes::*;

/// Working space, and the derivatives from the last evaluation.
pub struct Joint<S: Simd> {
    /// One tile's predictors x rows, which then give way to the likelihood's slopes in them.
    eta: Vec<Lanes<S>>,
    prepared: Vec<Lanes<S>>,
    pub gradient: Vec<Lanes<S>>,
    pub auxiliary_gradient: Vec<Lanes<S>>,
}

impl<S: Simd> Joint<S> {
    pub fn new(simd: S, model: &Model, layout: &Layout) -> Self {
        let traits = model.family.traits();
        let zero = splat(simd, 0.0);
        Self {
            eta: Vec::new(),
            prepared: vec![zero; traits.n_prepared],
            gradient: vec![zero; layout.n_latent],
            auxiliary_gradient: vec![zero; traits.n_auxiliary],
        }
    }

    /// The log likelihood. Overwrites both gradients.
    #[simd]
    pub fn evaluate(
        &mut self,
        simd: S,
        model: &Model,
        layout: &Layout,
        latent: &[Lanes<S>],
        auxiliary: &[Lanes<S>],
    ) -> Lanes<S> {
        let kernel = model.family.kernel::<S>();
        kernel.prepare(simd, auxiliary, &mut self.prepared);
        self.gradient.fill(splat(simd, 0.0));
        self.auxiliary_gradient.fill(splat(simd, 0.0));
        let mut total = splat(simd, model.constant);
        for tile in &model.tiles {
            let of_predictor = |index: usize| index * tile.len()..(index + 1) * tile.len();
            model.fixed_predictors(simd, tile.clone(), &latent[layout.n_effects..], &mut self.eta);
            for slot in &layout.slots {
                slot.gather(model, tile.clone(), latent, &mut self.eta[of_predictor(slot.predictor)]);
            }

            let rows = model.rows(tile.clone());
            total += kernel.slopes(simd, rows, &mut self.eta, &self.prepared, &mut self.auxiliary_gradient);

            let slopes = &self.eta;
            for (index, predictor) in model.predictors.iter().enumerate() {
                let gradient = &mut self.gradient[layout.n_effects..];
                predictor.add_gradient_for_draws(simd, tile.start, &slopes[of_predictor(index)], gradient);
            }
            for slot in &layout.slots {
                slot.scatter(model, tile.clone(), &slopes[of_predictor(slot.predictor)], &mut self.gradient);
            }
        }
        total
    }
}
