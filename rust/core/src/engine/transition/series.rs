//! A vector times a power series in a stochastic matrix P: v Σ c_k P^k, where c is the law of the
//! number of moves in an interval. No term is negative, so nothing cancels.
//!
//! Given M = P^s, it is summed as Σ_r (Σ_j c_{sj+r} v M^j) P^r, which takes about one product for
//! every s terms (Paterson and Stockmeyer, 1973).

use std::convert::identity;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::engine::vector::{Number, Shape, Vector, grow, splat};

/// The series ends before a term that is below this share of the sum in every entry.
const NEGLIGIBLE: f64 = 2e-15;

/// P and perhaps its repeated squares, end to end. The last is M.
pub struct Walk<'a, H, N> {
    pub shape: &'a H,
    pub matrices: &'a [N],
    /// s
    pub stride: usize,
}

impl<'a, H: Shape, N> Walk<'a, H, N> {
    /// P and M.
    #[inline(always)]
    fn ends(&self) -> (&'a [N], &'a [N]) {
        let (all, slots) = (self.matrices, self.shape.slots());
        (&all[..slots], &all[all.len() - slots..][..slots])
    }
}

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
        let random = geometric.mul_add(31.0, mean + mean.sqrt().mul_add(9.5, 7.0));
        let terms = mean.simd_gt(0.0).select(random, fixed).reduce_max() as usize;
        Self {
            poisson,
            geometric,
            fixed,
            terms,
        }
    }
}

/// The terms of the last series, which its adjoint needs. Vectors lie end to end.
pub struct Series<N> {
    /// v M^j
    powers: Vec<N>,
    /// c_k, before scaling.
    weights: Vec<N>,
    /// The inner sum for each r, and then the outer sum from each r on.
    sums: Vec<N>,
    /// The number of values of j, and the scale.
    end: Option<(usize, N)>,
}

impl<N: Copy> Series<N> {
    pub fn new() -> Self {
        Self {
            powers: Vec::new(),
            weights: Vec::new(),
            sums: Vec::new(),
            end: None,
        }
    }

    /// Replaces `vector` by vector · Σ c_k P^k.
    #[simd]
    pub fn advance<S: Simd, H: Shape>(
        &mut self,
        simd: S,
        walk: Walk<H, N>,
        moves: &Moves<S>,
        vector: &mut [N],
    ) where
        N: Number<S>,
    {
        let (shape, stride, (single, long)) = (walk.shape, walk.stride, walk.ends());
        let (d, zero, one) = (
            shape.states(),
            N::constant(simd, 0.0),
            N::constant(simd, 1.0),
        );
        let Moves {
            poisson,
            geometric,
            fixed,
            terms,
        } = *moves;
        let ratio = geometric / (geometric + 1.0);
        let certain = fixed.simd_gt(0.0).select(fixed, splat(simd, -1.0));
        let is_random = (poisson + geometric).simd_gt(0.0).any_true();
        grow(&mut self.sums, 2 * stride * d, zero);
        let (inner, outer) = self.sums[..2 * stride * d].split_at_mut(stride * d);
        inner.fill(zero);

        // `chance` is that of the first term that is not yet summed.
        let (mut chance, mut total) = (one.only(fixed.simd_eq(0.0)), zero);
        let (mut done, mut groups, mut count) = (0, terms / stride + 1, 0.0);
        loop {
            grow(&mut self.weights, groups * stride, zero);
            grow(&mut self.powers, (groups + 1) * d, zero);
            if done == 0 {
                self.powers[..d].copy_from_slice(&vector[..d]);
            }
            for j in done..groups - 1 + usize::from(is_random) {
                let (from, to) = self.powers[j * d..][..2 * d].split_at_mut(d);
                shape.advance(simd, (long, identity), from, to);
            }
            let weights = &mut self.weights[done * stride..groups * stride];
            for weight in &mut *weights {
                *weight = N::select(certain.simd_eq(count), one, chance);
                total = total + *weight;
                count += 1.0;
                chance = chance * N::new(poisson.mul_add(1.0 / count, ratio));
            }
            let powers = &self.powers[done * d..groups * d];
            for r in (0..stride).rev() {
                let sum = &mut inner[r * d..][..d];
                add_multiples(shape, (&weights[r..], stride), powers, sum);
                let (to, from) = outer[r * d..].split_at_mut(d);
                if r + 1 == stride {
                    to.copy_from_slice(sum);
                    continue;
                }
                shape.advance(simd, (single, identity), from, to);
                for (to, &sum) in to.iter_mut().zip(&*sum) {
                    *to = *to + sum;
                }
            }
            if !is_random
                || is_negligible(simd, chance, &self.powers[groups * d..][..d], &outer[..d])
            {
                break;
            }
            (done, groups) = (groups, groups + 1 + groups / 8);
        }
        // Dividing by the weights' own total needs no exponential, and keeps the mass exactly.
        let scale = total.recip();
        for (entry, &sum) in vector[..d].iter_mut().zip(&*outer) {
            *entry = sum * scale;
        }
        self.end = Some((groups, scale));
    }

    /// Replaces `vector` by Σ c_k P^k · vector. `gradient` is laid out as the walk's matrices, and
    /// gets the derivative of the product with the vector last advanced.
    #[simd]
    pub fn retreat<S: Simd, H: Shape>(
        &self,
        simd: S,
        walk: Walk<H, N>,
        vector: &mut [N],
        scratch: &mut Vec<N>,
        gradient: Option<&mut [N]>,
    ) where
        N: Number<S>,
    {
        let (shape, stride, (single, long)) = (walk.shape, walk.stride, walk.ends());
        let (d, zero) = (shape.states(), N::constant(simd, 0.0));
        let Some((groups, scale)) = self.end else {
            return;
        };
        grow(scratch, (stride + groups) * d, zero);
        let (powers, tails) = scratch.split_at_mut(stride * d);
        for (power, &entry) in powers.iter_mut().zip(&vector[..d]) {
            *power = entry * scale;
        }
        for r in 1..stride {
            let (from, to) = powers[(r - 1) * d..][..2 * d].split_at_mut(d);
            shape.retreat(simd, (single, identity), from, to);
        }
        // Horner's rule. The tail from j + 1 on is what multiplies v M^j in the derivative.
        for j in (0..groups).rev() {
            let (to, from) = tails[j * d..].split_at_mut(d);
            match j + 1 == groups {
                true => to.fill(zero),
                false => shape.retreat(simd, (long, identity), from, to),
            }
            add_multiples(shape, (&self.weights[j * stride..], 1), powers, to);
        }
        vector[..d].copy_from_slice(&tails[..d]);
        let Some(gradient) = gradient else { return };
        let in_long = (
            walk.matrices.len() - shape.slots(),
            groups - 1,
            &self.powers[..],
            &tails[d..],
        );
        let in_single = (0, stride - 1, &self.sums[(stride + 1) * d..], &*powers);
        for &(start, count, left, right) in &[in_long, in_single] {
            shape.add_outer(simd, count, (left, right), &mut gradient[start..]);
        }
    }
}

/// Adds each of `vectors` to `sum`, times weights that lie `spacing` apart.
#[inline(always)]
fn add_multiples<S: Simd, N: Number<S>>(
    shape: &impl Shape,
    (weights, spacing): (&[N], usize),
    mut vectors: &[N],
    sum: &mut [N],
) {
    let (d, held, mut local) = (
        shape.states(),
        shape.fits_registers::<S>(),
        shape.local(sum),
    );
    let (running, mut k) = (if held { local.as_mut() } else { &mut sum[..d] }, 0);
    while let Some(vector) = vectors.split_off(..d) {
        let weight = weights[k];
        for (running, &entry) in running.iter_mut().zip(vector) {
            *running = weight.mul_add(entry, *running);
        }
        k += spacing;
    }
    if held {
        sum[..d].copy_from_slice(local.as_mut());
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
