//! A vector times a power series in a stochastic matrix P: v Σ c_k P^k, where c is the law of the
//! number of moves in an interval. No term is negative, so nothing cancels.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::engine::vector::{Number, Shape, Vector, grow, only, splat};

/// The series ends at the first term that is below this share of the sum in every entry.
const NEGLIGIBLE: f64 = 1e-14;

/// The law of the number of moves in each lane: Poisson, geometric or one fixed number.
#[derive(Clone, Copy)]
pub struct Moves<S: Simd> {
    /// The mean where it is Poisson, and 0 elsewhere.
    pub poisson: Vector<S>,
    /// The mean where it is geometric, and 0 elsewhere.
    pub geometric: Vector<S>,
    /// The number where it is fixed, and -1 elsewhere.
    pub fixed: Vector<S>,
}

impl<S: Simd> Moves<S> {
    /// About how many terms the slowest lane needs.
    #[inline(always)]
    pub fn terms(&self) -> f64 {
        let mean = self.poisson + self.geometric;
        let random = self
            .geometric
            .mul_add(31.0, mean + mean.sqrt().mul_add(9.5, 5.0));
        let terms = self.fixed.simd_lt(0.0).select(random, self.fixed);
        terms.reduce_max()
    }
}

/// The terms of the last series, which its adjoint needs.
pub struct Series<N> {
    /// v P^k, end to end.
    powers: Vec<N>,
    weights: Vec<N>,
    last: usize,
}

impl<N> Series<N> {
    pub fn new() -> Self {
        Self {
            powers: Vec::new(),
            weights: Vec::new(),
            last: 0,
        }
    }

    /// Replaces `vector` by vector · Σ c_k P^k. `scratch` holds two vectors or more.
    #[simd]
    pub fn advance<S: Simd, H: Shape>(
        &mut self,
        simd: S,
        (shape, matrix): (&H, &[N]),
        moves: &Moves<S>,
        vector: &mut [N],
        scratch: &mut [N],
    ) where
        N: Number<S>,
    {
        let d = shape.states();
        let vector = &mut vector[..d];
        let (power, next) = scratch.split_at_mut(d);
        power.copy_from_slice(vector);
        let (mut power, mut next) = (shape.local(power), shape.local(next));
        let (power, next) = (power.as_mut(), next.as_mut());
        let mut local_sum = shape.local(vector);
        let sum = local_sum.as_mut();

        let (zero, one) = (N::constant(simd, 0.0), splat(simd, 1.0));
        let stop = (moves.geometric + 1.0).recip();
        let go_on = moves.geometric * stop;
        let mut chance = (N::exp(-moves.poisson) * N::new(stop)).only(moves.fixed.simd_lt(0.0));
        let expected = moves.terms() as usize;
        sum.fill(zero);
        let (mut k, mut count) = (0, 0.0);
        loop {
            if k == self.weights.len() {
                self.weights.resize(expected.max(k) + 8, zero);
                self.powers.resize(self.weights.len() * d, zero);
            }
            let weight = chance + N::new(only(moves.fixed.simd_eq(count), one));
            self.weights[k] = weight;
            self.powers[k * d..][..d].copy_from_slice(power);
            for (sum, &entry) in sum.iter_mut().zip(&*power) {
                *sum = weight.mul_add(entry, *sum);
            }
            if k >= expected && is_negligible(simd, chance, power, sum) {
                break;
            }
            (k, count) = (k + 1, count + 1.0);
            chance = chance * N::new(moves.poisson.mul_add(1.0 / count, go_on));
            shape.advance(simd, (matrix, |entry| entry), power, next);
            power.copy_from_slice(next);
        }
        self.last = k;
        power.copy_from_slice(sum);
        drop(local_sum);
        vector.copy_from_slice(power);
    }

    /// Replaces `vector` by Σ c_k P^k · vector, and adds to `gradient` the derivative in P of the
    /// product with the vector last advanced.
    #[simd]
    pub fn retreat<S: Simd, H: Shape>(
        &self,
        simd: S,
        (shape, matrix): (&H, &[N]),
        vector: &mut [N],
        scratch: &mut Vec<N>,
        gradient: Option<&mut [N]>,
    ) where
        N: Number<S>,
    {
        let d = shape.states();
        let vector = &mut vector[..d];
        grow(scratch, (self.last + 2) * d, N::constant(simd, 0.0));
        let (tail, rest) = scratch.split_at_mut(d);
        let (next, tails) = rest.split_at_mut(d);
        let (mut tail, mut next) = (shape.local(tail), shape.local(next));
        let (tail, next) = (tail.as_mut(), next.as_mut());

        // Horner's rule. The tail from term k + 1 on is what multiplies v P^k in the derivative.
        for (tail, &entry) in tail.iter_mut().zip(&*vector) {
            *tail = self.weights[self.last] * entry;
        }
        for (k, &weight) in self.weights[..self.last].iter().enumerate().rev() {
            tails[k * d..][..d].copy_from_slice(tail);
            shape.retreat(simd, (matrix, |entry| entry), tail, next);
            for i in 0..d {
                tail[i] = weight.mul_add(vector[i], next[i]);
            }
        }
        vector.copy_from_slice(tail);
        if let Some(gradient) = gradient {
            shape.add_outer(simd, self.last, (&self.powers, tails), gradient);
        }
    }
}

/// Judging each entry by itself keeps small probabilities, such as of several moves in a short
/// gap, accurate relative to their own size.
#[inline(always)]
fn is_negligible<S: Simd, N: Number<S>>(simd: S, chance: N, power: &[N], sum: &[N]) -> bool {
    let magnified = chance * N::constant(simd, 1.0 / NEGLIGIBLE);
    let mut matters = (magnified * power[0]).exceeds(sum[0]);
    for (&entry, &sum) in power[1..].iter().zip(&sum[1..]) {
        matters |= (magnified * entry).exceeds(sum);
    }
    matters.all_false()
}
