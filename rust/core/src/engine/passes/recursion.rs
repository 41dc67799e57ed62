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
    /// Room for a vector.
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
        let held = shape.fits_registers::<S>();
        let (mut local, mut next) = (shape.local(rows.alphas), shape.local(rows.alphas));
        let (local, next) = (local.as_mut(), next.as_mut());
        self.adopt(sweep.given.values);
        let Tally {
            mut exponent,
            mut least,
            ..
        } = *tally;
        let mut mass = N::sum(&rows.alphas[..d]);

        for (k, index) in sweep.tile.steps.clone().enumerate() {
            let (halvings, scale) = mass.binade();
            // In proportion to the mass, the floor leaves the recursion linear, so that seams can agree.
            let floor = mass * scale * N::constant(simd, N::FLOOR);
            (exponent, rows.scales[k]) = (exponent + halvings, scale);
            let (before, stored) = rows.alphas[k * d..][..2 * d].split_at_mut(d);
            let before = if held { &*local } else { &*before };
            let alpha = if held { &mut *next } else { &mut *stored };
            let emitted = &rows.emitted[k * d..][..d];
            if index > 0 || block.continued != 0 {
                mass = zero;
                self.advance(
                    simd,
                    sweep.step(index),
                    (before, rows.scratch),
                    #[inline(always)]
                    |j, predicted| {
                        let entry = predicted.mul_add(emitted[j] * scale, floor);
                        (alpha[j], mass) = (entry, mass + entry);
                        least = least.min(predicted.value());
                    },
                );
            }
            if index == 0 {
                let continued = block.continued(simd);
                for j in 0..d {
                    let first = before[j].mul_add(emitted[j] * scale, floor);
                    alpha[j] = N::select(continued, alpha[j], first);
                }
                // A zero in the initial law is exact.
                (mass, least) = (N::sum(alpha), continued.select(least, splat(simd, 1.0)));
            }
            if held {
                stored.copy_from_slice(next);
                local.copy_from_slice(next);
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
        let held = shape.fits_registers::<S>();
        let (mut local_beta, mut local) = (shape.local(carried), shape.local(carried));
        let beta = if held {
            local_beta.as_mut()
        } else {
            &mut carried[..d]
        };
        let local = local.as_mut();
        let mut total = N::constant(simd, 0.0);

        for (k, index) in sweep.tile.steps.clone().enumerate().rev() {
            let (before, alpha) = rows.alphas[k * d..][..2 * d].split_at(d);
            let (emitted, scale) = (&rows.emitted[k * d..][..d], rows.scales[k]);
            let posteriors = &mut posteriors[k * d..][..d];
            let stored = &mut all_weighted[k * d..][..d];
            for i in 0..d {
                let product = beta[i] * (emitted[i] * scale);
                let posterior = (alpha[i] * beta[i]).value();
                total = total + beta[i];
                (stored[i], posteriors[i]) = (product, posterior);
                if held {
                    local[i] = product;
                }
            }
            let weighted = if held { &*local } else { &*stored };
            if index > 0 || block.continued != 0 {
                self.retreat(simd, sweep.step(index), before, (weighted, beta), count);
            }
            if index == 0 {
                let continued = block.continued(simd);
                for i in 0..d {
                    beta[i] = N::select(continued, beta[i], stored[i]);
                    stored[i] = stored[i].only(continued);
                }
            }
        }
        if count {
            self.count_tile(simd, sweep.tile.steps.len(), (rows.alphas, all_weighted));
        }
        if held {
            carried.copy_from_slice(local_beta.as_mut());
        }
        total
    }

    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar> {
        Transition::drain(self, simd, chain, sums)
    }
}
