//! The effects' part of the map in [`crate::nuts::coordinates`], whose notation this follows.
//!
//! A forward pass turns a standard normal w into the effects, one level at a time, and a backward pass carries the
//! gradient back. Each lane holds its own position. A name ending in `_bar` is the log density's derivative in the
//! thing named.

#![allow(clippy::needless_range_loop, reason = "each loop walks many parallel arrays")]

use crate::laplace::layout::Span;
use crate::numeric::cholesky::{self, solve, solve_transposed, times, times_transposed};
use crate::numeric::lanes::*;
use crate::numeric::math::ln;
use crate::nuts::coordinates::{Conditionals, Coordinates};

/// This many pivots share one logarithm. None is beyond 1e30 where the density matters, so the product is in range.
const PRODUCT_LEN: usize = 8;
/// The number of vectors, each as long as a term is wide, that the backward pass needs as working space.
const N_SPARE: usize = 4;

/// What the forward pass leaves for the backward pass.
pub struct Shrinkage<S: Simd> {
    /// The caller fills in each effect's r, without the later effects' share. The backward pass leaves `-r_bar` here.
    pub scores: Vec<Lanes<S>>,
    /// C^-1 L' r, for each effect.
    pulls: Vec<Lanes<S>>,
    v: Vec<Lanes<S>>,
    /// Each level's C, in the form that [`solve`] takes.
    precision_roots: Vec<Lanes<S>>,
    spare: Vec<Lanes<S>>,
}

/// The log density's derivatives, which the backward pass updates.
pub struct Derivatives<'a, S: Simd> {
    /// In the entries of each L. These are overwritten.
    pub roots: &'a mut [Lanes<S>],
    /// This comes in holding w itself, and leaves holding `w_bar`.
    pub w: &'a mut [Lanes<S>],
    /// This comes in holding the likelihood's gradient. Each effect gains what it does through earlier effects' scores.
    pub effects: &'a mut [Lanes<S>],
}

impl<S: Simd> Shrinkage<S> {
    pub fn new(simd: S, coordinates: &Coordinates) -> Self {
        let layout = &coordinates.layout;
        let widest = layout.spans.iter().map(|span| span.width).max().unwrap_or(0);
        let zeros = |len| vec![splat(simd, 0.0); len];
        Self {
            scores: zeros(layout.n_effects),
            pulls: zeros(layout.n_effects),
            v: zeros(layout.n_effects),
            precision_roots: zeros(coordinates.conditionals.information.len()),
            spare: zeros(N_SPARE * widest),
        }
    }

    /// Writes the effects. Returns their log prior, without its constant, plus the log Jacobian.
    #[simd]
    pub fn forward(
        &mut self,
        simd: S,
        coordinates: &Coordinates,
        roots: &[Lanes<S>],
        w: &[Lanes<S>],
        effects: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let conditionals = &coordinates.conditionals;
        let mut total = splat(simd, 0.0);
        for &span in coordinates.layout.spans.iter().rev() {
            // Stating the usual width lets the compiler drop the inner loops.
            total += match span.width {
                1 => self.forward_span(simd, conditionals, Span { width: 1, ..span }, roots, w, effects),
                _ => self.forward_span(simd, conditionals, span, roots, w, effects),
            };
        }
        total
    }

    #[inline(always)]
    fn forward_span(
        &mut self,
        simd: S,
        conditionals: &Conditionals,
        span: Span,
        roots: &[Lanes<S>],
        w: &[Lanes<S>],
        effects: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let width = span.width;
        let root = &roots[span.root..][..width * width];
        let mut squares = splat(simd, 0.0);
        let mut log_jacobian = splat(simd, 0.0);
        let mut inverse_pivots = splat(simd, 1.0);
        for level in (0..span.n_levels).rev() {
            let first = span.position(level);

            // C C' = I + L' H L
            let lower = &mut self.precision_roots[span.square(level)];
            cholesky::precision_root(simd, width, root, &conditionals.information[span.square(level)], lower);

            // pull = C^-1 L' r
            let pull = &mut self.pulls[first..][..width];
            for a in 0..width {
                let mut score = self.scores[first + a];
                for (other, weight) in conditionals.couplings.of(first + a) {
                    score = effects[other].mul_add(-weight, score);
                }
                self.scores[first + a] = score;
                pull[a] = score;
            }
            times_transposed(root, pull);
            solve(lower, pull);

            // v = C^-T (pull + w)
            let v = &mut self.v[first..][..width];
            for a in 0..width {
                v[a] = pull[a] + w[first + a];
            }
            solve_transposed(lower, v);

            // effects = L v
            let effects = &mut effects[first..][..width];
            effects.copy_from_slice(v);
            times(root, effects);

            // The Jacobian from w to v is 1 / det C. The loops end at index 0, which empties the product.
            for a in (0..width).rev() {
                squares = v[a].mul_add(v[a], squares);
                inverse_pivots *= lower[a * width + a];
                if (level * width + a).is_multiple_of(PRODUCT_LEN) {
                    log_jacobian += ln(inverse_pivots);
                    inverse_pivots = splat(simd, 1.0);
                }
            }
        }
        squares.mul_add(-0.5, log_jacobian)
    }

    /// Carries the gradient in the effects back to w, the roots and the scores, at the last forward pass's position.
    #[simd]
    pub fn backward(&mut self, simd: S, coordinates: &Coordinates, roots: &[Lanes<S>], bars: Derivatives<S>) {
        let conditionals = &coordinates.conditionals;
        let zero = splat(simd, 0.0);
        let mut spare = std::mem::take(&mut self.spare);
        bars.roots.fill(zero);
        for &span in &coordinates.layout.spans {
            let root = &roots[span.root..];
            let bars = Derivatives { roots: &mut bars.roots[span.root..], w: bars.w, effects: bars.effects };
            // At the usual width, the working space fits in registers.
            match span.width {
                1 => self.backward_span(conditionals, Span { width: 1, ..span }, root, bars, &mut [zero; N_SPARE]),
                _ => self.backward_span(conditionals, span, root, bars, &mut spare),
            }
        }
        self.spare = spare;
    }

    /// `root` and `bars.roots` start at this span's L.
    #[inline(always)]
    fn backward_span(
        &mut self,
        conditionals: &Conditionals,
        span: Span,
        root: &[Lanes<S>],
        bars: Derivatives<S>,
        spare: &mut [Lanes<S>],
    ) {
        let width = span.width;
        let zero = splat(root[0].simd, 0.0);
        let (w_bar, spare) = spare[..N_SPARE * width].split_at_mut(width);
        let (score_bar, spare) = spare.split_at_mut(width);
        let (row, row_bar) = spare.split_at_mut(width);
        for level in 0..span.n_levels {
            let first = span.position(level);
            let lower = &self.precision_roots[span.square(level)];
            let information = &conditionals.information[span.square(level)];
            let v = &self.v[first..][..width];
            let pull = &self.pulls[first..][..width];
            let w = &mut bars.w[first..][..width];

            // w_bar = C^-1 (L' effects_bar - v)
            w_bar.copy_from_slice(&bars.effects[first..][..width]);
            times_transposed(root, w_bar);
            for a in 0..width {
                w_bar[a] -= v[a];
            }
            solve(lower, w_bar);

            // For now, `score_bar` is the derivative in L' r.
            score_bar.copy_from_slice(w_bar);
            solve_transposed(lower, score_bar);

            for i in 0..width {
                // Through C, row i of L's derivative gains that of H L C^-T M C^-1 (Murray 2016). M is symmetric, and
                // its lower triangle is that of -(pull + w) w_bar' - w_bar pull' - I.
                for a in 0..width {
                    row[a] = zero + information[i * width + a];
                }
                times_transposed(root, row);
                solve(lower, row);
                for a in 0..width {
                    row_bar[a] = -row[a];
                    for b in 0..width {
                        let late = a.max(b);
                        let early = a.min(b);
                        row_bar[a] -= (pull[late] + w[late]).mul_add(w_bar[early], w_bar[late] * pull[early]) * row[b];
                    }
                }
                solve_transposed(lower, row_bar);
                // L also appears directly, in L v and in L' r.
                for a in 0..=i {
                    let direct = bars.effects[first + i].mul_add(v[a], self.scores[first + i] * score_bar[a]);
                    bars.roots[i * width + a] += direct + row_bar[a];
                }
            }

            // Now it becomes the derivative in r, which passes on to the later effects that r depends on.
            times(root, score_bar);
            for a in 0..width {
                w[a] = w_bar[a];
                self.scores[first + a] = -score_bar[a];
                for (other, weight) in conditionals.couplings.of(first + a) {
                    bars.effects[other] = score_bar[a].mul_add(-weight, bars.effects[other]);
                }
            }
        }
    }
}
