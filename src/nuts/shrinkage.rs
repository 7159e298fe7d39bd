//! The effects' part of the whitening: from standard normal w to the effects, one level at a time, and back again for
//! the gradient. It follows the notation of [`crate::nuts::coordinates`], and each lane holds its own position.

#![allow(clippy::needless_range_loop, reason = "each loop walks many parallel arrays")]

use crate::laplace::layout::Span;
use crate::numeric::cholesky::{factor, solve, solve_transposed, times, times_transposed};
use crate::numeric::lanes::*;
use crate::numeric::math::ln;
use crate::nuts::coordinates::Whitening;

/// This many pivots share one logarithm. None is beyond 1e30 where the density matters.
const PRODUCT_LEN: usize = 8;
/// The vectors, each as long as a factor is wide, that one level needs as working space.
const N_SPARE: usize = 4;

/// What the forward pass leaves for the backward pass, for each effect. A name ending in `_bar` is the density's
/// derivative in it.
pub struct Shrinkage<S: Simd> {
    /// The caller fills in r, apart from the later effects' share. The backward pass leaves minus `r_bar` here.
    pub scores: Vec<Lanes<S>>,
    /// C^-1 L' r.
    pulls: Vec<Lanes<S>>,
    v: Vec<Lanes<S>>,
    /// Each level's C.
    factors: Vec<Lanes<S>>,
    spare: Vec<Lanes<S>>,
}

impl<S: Simd> Shrinkage<S> {
    pub fn new(simd: S, whitening: &Whitening) -> Self {
        let (layout, zeros) = (&whitening.layout, |len| vec![splat(simd, 0.0); len]);
        Self {
            scores: zeros(layout.n_effects),
            pulls: zeros(layout.n_effects),
            v: zeros(layout.n_effects),
            factors: zeros(whitening.information.len()),
            spare: zeros(N_SPARE * layout.spans.iter().map(|span| span.width).max().unwrap_or(0)),
        }
    }

    /// Writes the effects. Returns their log density, with the Jacobian.
    #[simd]
    pub fn forward(
        &mut self,
        simd: S,
        whitening: &Whitening,
        roots: &[Lanes<S>],
        w: &[Lanes<S>],
        effects: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let mut total = splat(simd, 0.0);
        for &span in whitening.layout.spans.iter().rev() {
            // Stating the usual width lets the compiler drop the inner loops.
            total += match span.width {
                1 => self.place(simd, whitening, Span { width: 1, ..span }, roots, w, effects),
                _ => self.place(simd, whitening, span, roots, w, effects),
            };
        }
        total
    }

    #[inline(always)]
    fn place(
        &mut self,
        simd: S,
        whitening: &Whitening,
        span: Span,
        roots: &[Lanes<S>],
        w: &[Lanes<S>],
        effects: &mut [Lanes<S>],
    ) -> Lanes<S> {
        let (width, root, zero) = (span.width, &roots[span.root..][..span.width.pow(2)], splat(simd, 0.0));
        let (mut product, mut log_jacobian, mut squares) = (splat(simd, 1.0), zero, zero);
        for level in (0..span.n_levels).rev() {
            let (first, square) = (span.position(level), span.square(level));
            let (lower, pull) = (&mut self.factors[square.clone()], &mut self.pulls[first..][..width]);
            factor(simd, width, root, &whitening.information[square], lower);
            for a in 0..width {
                let mut score = self.scores[first + a];
                for (other, weight) in whitening.couplings.of(first + a) {
                    score = effects[other].mul_add(-weight, score);
                }
                (self.scores[first + a], pull[a]) = (score, score);
            }
            times_transposed(root, pull);
            solve(lower, pull);
            let (v, effects) = (&mut self.v[first..][..width], &mut effects[first..][..width]);
            for a in 0..width {
                v[a] = pull[a] + w[first + a];
            }
            solve_transposed(lower, v);
            for a in (0..width).rev() {
                (effects[a], squares, product) = (v[a], v[a].mul_add(v[a], squares), product * lower[a * width + a]);
                if (level * width + a).is_multiple_of(PRODUCT_LEN) {
                    (log_jacobian, product) = (log_jacobian + ln(product), splat(simd, 1.0));
                }
            }
            times(root, effects);
        }
        squares.mul_add(-0.5, log_jacobian)
    }

    /// `gradient` is the likelihood's, in the effects, and gathers earlier effects' shares. `w` gives way to `w_bar`.
    #[simd]
    pub fn backward(
        &mut self,
        simd: S,
        whitening: &Whitening,
        roots: (&[Lanes<S>], &mut [Lanes<S>]),
        w: &mut [Lanes<S>],
        gradient: &mut [Lanes<S>],
    ) {
        let ((roots, roots_bar), mut spare, zero) = (roots, std::mem::take(&mut self.spare), splat(simd, 0.0));
        roots_bar.fill(zero);
        for &span in &whitening.layout.spans {
            let (root, root_bar) = (&roots[span.root..], &mut roots_bar[span.root..]);
            match span.width {
                1 => self.unwind(
                    whitening,
                    Span { width: 1, ..span },
                    (root, root_bar),
                    w,
                    gradient,
                    &mut [zero; N_SPARE],
                ),
                _ => self.unwind(whitening, span, (root, root_bar), w, gradient, &mut spare),
            }
        }
        self.spare = spare;
    }

    #[inline(always)]
    fn unwind(
        &mut self,
        whitening: &Whitening,
        span: Span,
        (root, root_bar): (&[Lanes<S>], &mut [Lanes<S>]),
        w: &mut [Lanes<S>],
        gradient: &mut [Lanes<S>],
        spare: &mut [Lanes<S>],
    ) {
        let (width, zero) = (span.width, splat(root[0].simd, 0.0));
        let (vectors, rows) = spare[..N_SPARE * width].split_at_mut(2 * width);
        let ((w_bar, pull_bar), (row, row_bar)) = (vectors.split_at_mut(width), rows.split_at_mut(width));
        for level in 0..span.n_levels {
            let (first, square) = (span.position(level), span.square(level));
            let (lower, information) = (&self.factors[square.clone()], &whitening.information[square]);
            let (v, pull, w) = (&self.v[first..][..width], &self.pulls[first..][..width], &mut w[first..][..width]);
            w_bar.copy_from_slice(&gradient[first..][..width]);
            times_transposed(root, w_bar);
            for a in 0..width {
                w_bar[a] -= v[a];
            }
            solve(lower, w_bar);
            // From here on, the derivative in L' r.
            pull_bar.copy_from_slice(w_bar);
            solve_transposed(lower, pull_bar);
            for i in 0..width {
                // Through C, row i of `root_bar` gains that of H L C^-T M C^-1 (Murray 2016). M is symmetric, and its
                // lower triangle is that of -(pull + w) w_bar' - w_bar pull' - I.
                for a in 0..width {
                    row[a] = zero + information[i * width + a];
                }
                times_transposed(root, row);
                solve(lower, row);
                for a in 0..width {
                    row_bar[a] = -row[a];
                    for b in 0..width {
                        let (late, early) = (a.max(b), a.min(b));
                        row_bar[a] -= (pull[late] + w[late]).mul_add(w_bar[early], w_bar[late] * pull[early]) * row[b];
                    }
                }
                solve_transposed(lower, row_bar);
                for a in 0..=i {
                    let direct = gradient[first + i].mul_add(v[a], self.scores[first + i] * pull_bar[a]);
                    root_bar[i * width + a] += direct + row_bar[a];
                }
            }
            times(root, pull_bar);
            for a in 0..width {
                (w[a], self.scores[first + a]) = (w_bar[a], -pull_bar[a]);
                for (other, weight) in whitening.couplings.of(first + a) {
                    gradient[other] = pull_bar[a].mul_add(-weight, gradient[other]);
                }
            }
        }
    }
}
