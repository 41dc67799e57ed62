//! A vector times a power series in a stochastic matrix P: v Σ c_k P^k, where c is the law of the
//! number of moves in an interval. No term is negative, so nothing cancels.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::engine::vector::{Number, Shape, Vector, grow};

/// The series ends at the first term that is below this share of the sum in every entry.
const NEGLIGIBLE: f64 = 1e-14;

/// The law of the number of moves. In each lane at most one of the three is not zero.
#[derive(Clone, Copy)]
pub struct Moves<S: Simd> {
    /// The mean of a Poisson number.
    pub poisson: Vector<S>,
    /// The mean of a geometric number.
    pub geometric: Vector<S>,
    pub fixed: Vector<S>,
    /// About how many terms the slowest lane needs.
    pub terms: usize,
}

impl<S: Simd> Moves<S> {
    #[inline(always)]
    pub fn new(poisson: Vector<S>, geometric: Vector<S>, fixed: Vector<S>) -> Self {
        let mean = poisson + geometric;
        let random = geometric.mul_add(31.0, mean + mean.sqrt().mul_add(9.5, 5.0));
        let terms = mean.simd_gt(0.0).select(random, fixed).reduce_max() as usize;
        Self {
            poisson,
            geometric,
            fixed,
            terms,
        }
    }
}

/// The terms of the last series, which its adjoint needs.
pub struct Series<N> {
    /// v P^k, end to end.
    powers: Vec<N>,
    /// c_k, before scaling.
    weights: Vec<N>,
    /// The last k, and the scale.
    end: Option<(usize, N)>,
}

impl<N> Series<N> {
    pub fn new() -> Self {
        Self {
            powers: Vec::new(),
            weights: Vec::new(),
            end: None,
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

        let (zero, one) = (N::constant(simd, 0.0), N::constant(simd, 1.0));
        let Moves {
            poisson,
            geometric,
            fixed,
            terms,
        } = *moves;
        let ratio = geometric / (geometric + 1.0);
        let (mut chance, mut total) = (one.only(fixed.simd_eq(0.0)), zero);
        let (mut weights, mut powers) = (&mut self.weights[..], &mut self.powers[..]);
        let (mut k, mut count, matrix) = (0, 0.0, &matrix[..shape.slots()]);
        sum.fill(zero);
        loop {
            if k >= weights.len() {
                self.weights.resize(terms.max(k) + 8, zero);
                self.powers.resize(self.weights.len() * d, zero);
                (weights, powers) = (&mut self.weights, &mut self.powers);
            }
            weights[k] = chance;
            total = total + chance;
            powers[k * d..][..d].copy_from_slice(power);
            for (sum, &entry) in sum.iter_mut().zip(&*power) {
                *sum = chance.mul_add(entry, *sum);
            }
            if k >= terms && is_negligible(simd, chance.only(fixed.simd_eq(0.0)), power, sum) {
                break;
            }
            (k, count) = (k + 1, count + 1.0);
            let next_chance = chance * N::new(poisson.mul_add(1.0 / count, ratio));
            chance = N::select(fixed.simd_eq(count), one, next_chance);
            shape.advance(simd, (matrix, |entry| entry), power, next);
            power.copy_from_slice(next);
        }
        // Dividing by the weights' own total needs no exponential, and keeps the mass exactly.
        let scale = total.recip();
        for (entry, &sum) in power.iter_mut().zip(&*sum) {
            *entry = sum * scale;
        }
        drop(local_sum);
        vector.copy_from_slice(power);
        self.end = Some((k, scale));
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
        let Some((last, scale)) = self.end else {
            return;
        };
        grow(scratch, (last + 2) * d, N::constant(simd, 0.0));
        let (tail, rest) = scratch.split_at_mut(d);
        let (next, tails) = rest.split_at_mut(d);
        let (mut tail, mut next) = (shape.local(tail), shape.local(next));
        let (tail, next) = (tail.as_mut(), next.as_mut());
        let matrix = &matrix[..shape.slots()];

        // Horner's rule. The tail from term k + 1 on is what multiplies v P^k in the derivative.
        for (tail, &entry) in tail.iter_mut().zip(&*vector) {
            *tail = self.weights[last] * scale * entry;
        }
        for (k, &weight) in self.weights[..last].iter().enumerate().rev() {
            tails[k * d..][..d].copy_from_slice(tail);
            shape.retreat(simd, (matrix, |entry| entry), tail, next);
            for i in 0..d {
                tail[i] = (weight * scale).mul_add(vector[i], next[i]);
            }
        }
        vector.copy_from_slice(tail);
        if let Some(gradient) = gradient {
            shape.add_outer(simd, last, (&self.powers, tails), gradient);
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
