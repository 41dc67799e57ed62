//! The forward and backward recursions over one tile.
//!
//! With T the operator, e the emission vector and s the power of two that brings the last row's
//! mass to about one:
//!
//! ```text
//! α_t = (α_{t-1} T_t) ∘ e_t s_t + floor        β_{t-1} = T_t (β_t ∘ e_t s_t)
//! ```
//!
//! β is scaled so that α · β is the subject's weight, and α ∘ β is then the weighted posterior.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Given;
use crate::engine::chain::Chain;
use crate::engine::lanes::Tile;
use crate::engine::transition::{Step, Transition};
use crate::engine::vector::{Lanewise, Number, Shape, Vector, splat};

/// What a tile is swept under.
pub struct Sweep<'a, N: Lanewise> {
    pub given: &'a Given<'a>,
    pub matrix: &'a [N::Scalar],
    pub tile: &'a Tile<'a>,
}

impl<'a, N: Lanewise> Sweep<'a, N> {
    #[inline(always)]
    fn step(&self, index: usize) -> Step<'a, N> {
        Step {
            chain: &self.given.engine.chain,
            values: self.given.values,
            matrix: self.matrix,
            block: self.tile.block,
            index,
        }
    }
}

/// What the forward recursion keeps of the rows so far.
#[derive(Clone, Copy)]
pub struct Tally<S: Simd> {
    /// The sum of the logarithms of the factors taken out of the emission vectors.
    pub shift: Vector<S>,
    /// The number of halvings made by s.
    pub exponent: Vector<S>,
    /// The smallest entry of any α T.
    pub least: Vector<S>,
}

/// The buffers of a tile, each by step and then by state.
pub struct Rows<'a, N> {
    /// It starts one step early.
    pub alphas: &'a mut [N],
    pub emitted: &'a [N],
    /// s, with one entry a step.
    pub scales: &'a mut [N],
    /// Room for two vectors.
    pub scratch: &'a mut [N],
}

/// The recursions, with the operator and the number of states hidden behind one call a tile.
pub trait Recursion<S: Simd, N: Number<S>>: Send {
    fn forward(&mut self, simd: S, sweep: &Sweep<N>, rows: Rows<N>, tally: &mut Tally<S>);

    /// Takes `beta` back through the tile, and returns the sum of all its entries on the way. It
    /// fills `posteriors`, and `weighted` with β ∘ e s. With `count` it counts the moves.
    fn backward(
        &mut self,
        simd: S,
        sweep: &Sweep<N>,
        rows: Rows<N>,
        beta: &mut [N],
        filled: (&mut [Vector<S>], &mut [N]),
        count: bool,
    ) -> N;

    /// As [`Transition::drain`].
    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar>;
}

impl<S: Simd, N: Number<S>, T: Transition<S, N>> Recursion<S, N> for T {
    #[simd]
    fn forward(&mut self, simd: S, sweep: &Sweep<N>, rows: Rows<N>, tally: &mut Tally<S>) {
        let (shape, block) = (self.shape().clone(), sweep.tile.block);
        // Adding to -0 is free, unlike adding to +0.
        let (d, zero) = (shape.states(), N::constant(simd, -0.0));
        let (alpha, predicted) = rows.scratch.split_at_mut(d);
        alpha.copy_from_slice(&rows.alphas[..d]);
        let (mut alpha, mut predicted) = (shape.local(alpha), shape.local(predicted));
        let (alpha, predicted) = (alpha.as_mut(), predicted.as_mut());
        let Tally {
            mut exponent,
            mut least,
            ..
        } = *tally;

        let mut mass = N::sum(alpha);

        for (k, index) in sweep.tile.steps.clone().enumerate() {
            let (halvings, scale) = mass.binade();
            // In proportion to the mass, the floor leaves the recursion linear, so that seams can agree.
            let floor = mass * scale * N::constant(simd, N::FLOOR);
            (exponent, rows.scales[k]) = (exponent + halvings, scale);
            if index > 0 || block.continued != 0 {
                self.advance(simd, sweep.step(index), alpha, predicted);
            }
            if index == 0 {
                for i in 0..d {
                    predicted[i] = N::select(block.continued(simd), predicted[i], alpha[i]);
                }
            }
            let emitted = &rows.emitted[k * d..][..d];
            let stored = &mut rows.alphas[(k + 1) * d..][..d];
            mass = zero;
            for i in 0..d {
                let next = predicted[i].mul_add(emitted[i] * scale, floor);
                (stored[i], alpha[i]) = (next, next);
                (mass, least) = (mass + next, least.min(predicted[i].value()));
            }
            if index == 0 {
                // A zero in the initial law is exact.
                least = block.continued(simd).select(least, splat(simd, 1.0));
            }
        }
        (tally.exponent, tally.least) = (exponent, least);
    }

    #[simd]
    fn backward(
        &mut self,
        simd: S,
        sweep: &Sweep<N>,
        rows: Rows<N>,
        carried: &mut [N],
        (posteriors, all_weighted): (&mut [Vector<S>], &mut [N]),
        count: bool,
    ) -> N {
        let (shape, block) = (self.shape().clone(), sweep.tile.block);
        let d = shape.states();
        let (beta, weighted) = rows.scratch.split_at_mut(d);
        beta.copy_from_slice(carried);
        let (mut beta, mut weighted) = (shape.local(beta), shape.local(weighted));
        let (beta, weighted) = (beta.as_mut(), weighted.as_mut());
        let mut total = N::constant(simd, 0.0);

        for (k, index) in sweep.tile.steps.clone().enumerate().rev() {
            let (before, alpha) = rows.alphas[k * d..][..2 * d].split_at(d);
            let (emitted, scale) = (&rows.emitted[k * d..][..d], rows.scales[k]);
            let posteriors = &mut posteriors[k * d..][..d];
            let stored = &mut all_weighted[k * d..][..d];
            for i in 0..d {
                let product = beta[i] * (emitted[i] * scale);
                let posterior = (alpha[i] * beta[i]).value();
                (weighted[i], stored[i], posteriors[i]) = (product, product, posterior);
                total = total + beta[i];
            }
            if index > 0 || block.continued != 0 {
                self.retreat(simd, sweep.step(index), before, (weighted, beta), count);
            }
            if index == 0 {
                let continued = block.continued(simd);
                for i in 0..d {
                    beta[i] = N::select(continued, beta[i], weighted[i]);
                    stored[i] = weighted[i].only(continued);
                }
            }
        }
        if count {
            self.count_tile(simd, sweep.tile.steps.len(), (rows.alphas, all_weighted));
        }
        carried.copy_from_slice(beta);
        total
    }

    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar> {
        Transition::drain(self, simd, chain, sums)
    }
}
