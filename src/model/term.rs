//! A set of effects that is added to one predictor.

use crate::model::independent::Independent;
use crate::model::order::gather;

/// Each row has one level, and gains that level's `width` effects, each times its column of the design.
pub struct Term {
    /// The index of the predictor.
    pub predictor: usize,
    /// Each row's level.
    pub levels: Vec<u32>,
    pub n_levels: usize,
    /// Terms with the same number here are nested in one another.
    pub nest: usize,
    /// `width` columns, each as long as the data.
    pub design: Vec<Vec<f64>>,
    /// The structure of the effects' prior.
    pub structure: Independent,
    /// Whether quadrature should look for levels whose likelihood is a step in their effect, and integrate by parts.
    pub has_steps: bool,
}

impl Term {
    pub fn width(&self) -> usize {
        self.design.len()
    }

    pub(super) fn in_order(&self, order: &[usize]) -> Self {
        Self {
            levels: gather(&self.levels, order),
            design: self.design.iter().map(|column| gather(column, order)).collect(),
            structure: self.structure.clone(),
            ..*self
        }
    }
}
