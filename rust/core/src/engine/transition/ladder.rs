//! Intervals with too many moves for a series, in time that grows with the logarithm of their number.
//!
//! Rung k holds M_k = M_0^(2^k), and the operator is the product of (keep_k I + take_k M_k):
//!
//! - for a fixed number n, M_0 = P and take_k is bit k of n;
//! - for a geometric number with ratio ρ, M_0 = P and take_k / keep_k = ρ^(2^k);
//! - for a Poisson number, M_0 is the series for a small part of the gap, and only the top is taken.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::series::Moves;
use super::squares::{descend, square};
use crate::engine::vector::{Dense, Number, Shape, each, only, power_of_two, splat};

pub struct Ladder<N> {
    shape: Dense,
    /// (keep, take) for each rung.
    weights: Vec<(N, N)>,
    matrices: Vec<N>,
    gradients: Vec<N>,
    /// The vector that each rung was last given.
    inputs: Vec<N>,
    scratch: Vec<N>,
}

impl<N> Ladder<N> {
    pub fn new(states: usize) -> Self {
        Self {
            shape: Dense(states),
            weights: Vec::new(),
            matrices: Vec::new(),
            gradients: Vec::new(),
            inputs: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Chooses the rungs, and returns the law whose series is M_0.
    #[simd]
    pub fn plan<S: Simd>(&mut self, simd: S, moves: &Moves<S>) -> Moves<S>
    where
        N: Number<S>,
    {
        let d = self.shape.states();
        let (is_poisson, is_geometric) = (moves.poisson.simd_gt(0.0), moves.geometric.simd_gt(0.0));
        // A geometric tail is below rounding past 41 means, counted from the farthest state.
        let tail = only(is_geometric, moves.geometric.mul_add(41.0, (41 + d) as f64));
        let most = (moves.poisson * 2.0)
            .max(moves.fixed)
            .max(tail)
            .reduce_max();
        let rungs = most.max(1.0).log2() as i32 + 1;

        let (zero, one) = (N::constant(simd, 0.0), N::constant(simd, 1.0));
        let ln_ratio = each(moves.geometric, |mean| -mean.recip().ln_1p());
        self.weights.clear();
        for rung in 0..rungs {
            let bit = (moves.fixed * power_of_two(-rung - 1)).fract().simd_ge(0.5);
            let taken = if rung + 1 == rungs {
                bit | is_poisson
            } else {
                bit
            };
            let odds = N::exp(ln_ratio * power_of_two(rung));
            let keep = (one + odds).recip();
            let take = N::select(taken, one, odds * keep);
            self.weights.push((keep.only(!taken), take));
        }
        self.matrices.clear();
        self.matrices.resize(self.weights.len() * d * d, zero);
        self.gradients.clear();
        self.inputs.resize(self.weights.len() * d, zero);
        self.scratch.resize(d, zero);
        let single = only(!is_poisson, splat(simd, 1.0));
        Moves::new(
            moves.poisson * power_of_two(1 - rungs),
            splat(simd, 0.0),
            single,
        )
    }

    /// Row `i` of M_0, for the caller to fill.
    pub fn base_row(&mut self, i: usize) -> &mut [N] {
        &mut self.matrices[i * self.shape.0..][..self.shape.0]
    }

    /// Squares M_0 up the ladder. Restoring each row's sum to one stops rounding errors from
    /// doubling at every rung, which would swamp the slow rates of a stiff chain.
    #[simd]
    pub fn build<S: Simd>(&mut self, simd: S)
    where
        N: Number<S>,
    {
        let (d, size) = (self.shape.states(), self.shape.slots());
        for rung in 1..self.weights.len() {
            square(simd, &self.shape, &mut self.matrices[(rung - 1) * size..]);
            for row in self.matrices[rung * size..][..size].chunks_mut(d) {
                N::normalise(row);
            }
        }
    }

    #[simd]
    pub fn advance<S: Simd>(&mut self, simd: S, vector: &mut [N])
    where
        N: Number<S>,
    {
        let (d, size) = (self.shape.states(), self.shape.slots());
        for (rung, &(keep, take)) in self.weights.iter().enumerate() {
            self.inputs[rung * d..][..d].copy_from_slice(vector);
            advance(
                simd,
                &self.matrices[rung * size..],
                vector,
                &mut self.scratch,
            );
            for (entry, &moved) in vector.iter_mut().zip(&self.scratch) {
                *entry = take.mul_add(moved, keep * *entry);
            }
        }
    }

    /// The adjoint of the last `advance`. With `count` it adds to the gradient in each rung.
    #[simd]
    pub fn retreat<S: Simd>(&mut self, simd: S, vector: &mut [N], count: bool)
    where
        N: Number<S>,
    {
        let (d, size) = (self.shape.states(), self.shape.slots());
        if count {
            self.gradients
                .resize(self.matrices.len(), N::constant(simd, 0.0));
        }
        for (rung, &(keep, take)) in self.weights.iter().enumerate().rev() {
            if count {
                for (taken, &entry) in self.scratch.iter_mut().zip(&*vector) {
                    *taken = take * entry;
                }
                let pair = (&self.inputs[rung * d..], &self.scratch[..]);
                self.shape
                    .add_outer(simd, 1, pair, &mut self.gradients[rung * size..]);
            }
            retreat(
                simd,
                &self.matrices[rung * size..],
                vector,
                &mut self.scratch,
            );
            for (entry, &moved) in vector.iter_mut().zip(&self.scratch) {
                *entry = take.mul_add(moved, keep * *entry);
            }
        }
    }

    /// Carries the counted gradients down through the squarings, to M_0.
    pub fn descend<S: Simd>(&mut self, simd: S)
    where
        N: Number<S>,
    {
        descend(
            simd,
            &self.shape,
            &self.matrices,
            &mut self.gradients,
            &mut self.scratch,
        );
    }

    /// Row `i` of the gradient in M_0, after [`Self::descend`].
    pub fn base_gradient(&mut self, i: usize) -> &mut [N] {
        &mut self.gradients[i * self.shape.0..][..self.shape.0]
    }
}

#[simd]
fn advance<S: Simd, N: Number<S>>(simd: S, matrix: &[N], vector: &[N], out: &mut [N]) {
    Dense(vector.len()).advance(simd, (matrix, |entry| entry), vector, out);
}

#[simd]
fn retreat<S: Simd, N: Number<S>>(simd: S, matrix: &[N], vector: &[N], out: &mut [N]) {
    Dense(vector.len()).retreat(simd, (matrix, |entry| entry), vector, out);
}
