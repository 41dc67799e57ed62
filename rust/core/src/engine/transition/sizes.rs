//! The size of each move in one interval, and the way back from a gradient in those sizes to the
//! chain's sums.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::series::Walk;
use super::squares::{descend, square};
use crate::engine::chain::Chain;
use crate::engine::vector::{BATCH, Mask, Number, Shape, Vector, exp, only, power_of_two, splat};

/// The rate of uniformisation if no state has a way out.
const SLOWEST: f64 = power_of_two(-200);

/// Only the flow of a move whose base is zero can reach this bound, which keeps their product zero.
const MOST_FLOW: f64 = 1e300;

/// Where a chain's moves lie in a matrix of some shape.
pub struct Slots {
    pub moves: Vec<usize>,
    pub diagonal: Vec<usize>,
    /// The chance that a state keeps without any move: 1 if a discrete chain gives it none.
    inert: Vec<f64>,
}

impl Slots {
    fn new(chain: &Chain, shape: &impl Shape) -> Self {
        let mut inert = vec![f64::from(chain.discrete); chain.states];
        for &(i, _) in &chain.moves {
            inert[i] = 0.0;
        }
        Self {
            moves: chain.moves.iter().map(|&(i, j)| shape.slot(i, j)).collect(),
            diagonal: (0..chain.states).map(|i| shape.slot(i, i)).collect(),
            inert,
        }
    }
}

/// Gradients in the parts of an operator, until [`Sizes::settle`] turns them into sums.
pub struct Ledger<S: Simd, N> {
    /// In each entry of [`Sizes::walk`].
    pub walk: Vec<N>,
    /// In each move's size, by any other way.
    pub direct: Vec<N>,
    /// For each state, the expected time that it was watched without a change.
    pub waited: Vec<Vector<S>>,
    pub scratch: Vec<N>,
    flows: Vec<Vector<S>>,
    /// As [`Chain::sums`], by lane.
    sums: Vec<Vector<S>>,
}

impl<S: Simd, N: Number<S>> Ledger<S, N> {
    pub fn new<H>(simd: S, chain: &Chain, sizes: &Sizes<S, N, H>) -> Self {
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        Self {
            walk: vec![zero; sizes.walk.len()],
            direct: vec![zero; chain.moves.len()],
            waited: vec![nothing; chain.states],
            scratch: vec![zero; chain.states],
            flows: vec![nothing; chain.moves.len()],
            sums: vec![nothing; chain.sums()],
        }
    }

    /// Adds the settled sums to `totals`, and starts again from zero.
    #[simd]
    pub fn drain(&mut self, simd: S, totals: &mut [f64]) {
        for (total, sum) in totals.iter_mut().zip(&mut self.sums) {
            *total += std::mem::replace(sum, splat(simd, 0.0)).reduce_sum();
        }
    }
}

/// Rates, or in discrete time probabilities. All are zero in a lane where any is out of range.
pub struct Sizes<S: Simd, N, H> {
    pub shape: H,
    pub slots: Slots,
    /// The chain's values.
    pub values: Vec<f64>,
    /// Whether the sizes were computed from those, and from `covariates`.
    is_current: bool,
    covariates: Vec<Vector<S>>,
    /// For each move, its size over its base.
    pub multipliers: Vec<Vector<S>>,
    /// For each state, the total size of the moves that leave it.
    pub exits: Vec<Vector<S>>,
    /// For each state, the size of staying put.
    pub stays: Vec<Vector<S>>,
    pub in_range: Mask<S>,
    /// The rate q at which the uniformised chain steps, or 1 in discrete time.
    pub pace: Vector<S>,
    /// 1 / q, which is the derivative of the walk in a size.
    slope: N,
    /// The stochastic matrix of one step: I + A / q, or a discrete chain's own. Its repeated
    /// squares follow.
    walk: Vec<N>,
    squarings: usize,
}

impl<S: Simd, N: Number<S>, H: Shape> Sizes<S, N, H> {
    pub fn new(simd: S, chain: &Chain, shape: H, squarings: usize) -> Self {
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        Self {
            slots: Slots::new(chain, &shape),
            values: vec![0.0; chain.values()],
            is_current: false,
            covariates: vec![nothing; chain.covariates.len()],
            multipliers: vec![nothing; chain.moves.len()],
            exits: vec![nothing; chain.states],
            stays: vec![nothing; chain.states],
            in_range: Mask::splat(simd, true),
            pace: nothing,
            slope: zero,
            walk: vec![zero; (1 + squarings) * shape.slots()],
            squarings,
            shape,
        }
    }

    #[inline(always)]
    pub fn walk(&self) -> Walk<'_, H, N> {
        Walk {
            shape: &self.shape,
            matrices: &self.walk,
            stride: 1 << self.squarings,
        }
    }

    /// Takes the chain's values from the start of a model's.
    pub fn adopt(&mut self, values: &[f64]) {
        let values = &values[..self.values.len()];
        if self.values != values {
            self.values.copy_from_slice(values);
            self.is_current = false;
        }
    }

    /// Whether these are already the sizes for one cell, in the lanes that are `active`.
    #[inline(always)]
    pub fn serve(&self, simd: S, chain: &Chain, (cell, active): (usize, Mask<S>)) -> bool {
        let mut changed = Mask::splat(simd, false);
        for (x, column) in self.covariates.iter().zip(&chain.covariates) {
            changed |= x.simd_ne(column.cells[cell].load(simd));
        }
        self.is_current && (changed & active).all_false()
    }

    /// Computes the sizes for one cell. Lanes that are not `active` keep their covariates.
    #[simd]
    pub fn compute(&mut self, simd: S, chain: &Chain, at: (usize, Mask<S>)) {
        self.multiply(simd, chain, at);
        self.is_current = true;

        let (slots, values) = (&self.slots, &self.values[..]);
        let (d, one) = (self.shape.states(), splat(simd, 1.0));
        let (exits, stays) = (&mut self.exits[..d], &mut self.stays[..d]);
        let multipliers = &mut self.multipliers[..];
        for i in 0..d {
            (exits[i], stays[i]) = (splat(simd, 0.0), splat(simd, slots.inert[i]));
        }
        for ((&(i, j), multiplier), &base) in chain.moves.iter().zip(&*multipliers).zip(values) {
            let total = if i == j { &mut stays[i] } else { &mut exits[i] };
            *total += *multiplier * base;
        }
        let least = if chain.discrete {
            f64::MIN_POSITIVE
        } else {
            0.0
        };
        let (mut in_range, mut fastest) = (Mask::splat(simd, true), splat(simd, SLOWEST));
        for i in 0..d {
            let total = exits[i] + stays[i];
            in_range &= total.simd_ge(least) & total.simd_lt(f64::INFINITY);
            fastest = fastest.max(total);
        }
        if chain.discrete {
            for (multiplier, &(i, _)) in multipliers.iter_mut().zip(&chain.moves) {
                *multiplier /= exits[i] + stays[i];
            }
            for i in 0..d {
                let inverse = (exits[i] + stays[i]).recip();
                (exits[i], stays[i]) = (exits[i] * inverse, stays[i] * inverse);
            }
            fastest = one;
        }
        if in_range.any_false() {
            for sizes in [&mut *multipliers, exits, stays] {
                for size in sizes {
                    *size = only(in_range, *size);
                }
            }
        }

        let pace = in_range.select(fastest, one);
        let (inverse, walk) = (pace.recip(), &mut self.walk[..self.shape.slots()]);
        for (i, &slot) in slots.diagonal[..d].iter().enumerate() {
            walk[slot] = N::new(if chain.discrete {
                stays[i]
            } else {
                (pace - exits[i]) * inverse
            });
        }
        let slope = N::new(inverse);
        for ((&slot, &multiplier), &base) in slots.moves.iter().zip(&*multipliers).zip(values) {
            walk[slot] = N::new(multiplier * base) * slope;
        }
        for rung in 0..self.squarings {
            square(
                simd,
                &self.shape,
                &mut self.walk[rung * self.shape.slots()..],
            );
        }
        (self.in_range, self.pace, self.slope) = (in_range, pace, slope);
    }

    #[inline(always)]
    fn multiply(&mut self, simd: S, chain: &Chain, (cell, active): (usize, Mask<S>)) {
        let (multipliers, covariates) = (&mut self.multipliers[..], &mut self.covariates[..]);
        for (x, column) in covariates.iter_mut().zip(&chain.covariates) {
            *x = active.select(column.cells[cell].load(simd), *x);
        }
        if chain.effects.is_empty() {
            return multipliers.fill(splat(simd, 1.0));
        }
        multipliers.fill(splat(simd, 0.0));
        let effects = &self.values[chain.moves.len()..];
        for (&(m, covariate), &effect) in chain.effects.iter().zip(effects) {
            multipliers[m] = covariates[covariate].mul_add(effect, multipliers[m]);
        }
        let (batches, rest) = multipliers.as_chunks_mut::<BATCH>();
        for batch in batches {
            *batch = exp(*batch);
        }
        for multiplier in rest {
            [*multiplier] = exp([*multiplier]);
        }
    }

    /// Empties into the ledger's sums the gradients that were counted under these sizes.
    #[simd]
    pub fn settle(&self, simd: S, chain: &Chain, ledger: &mut Ledger<S, N>) {
        if self.squarings > 0 {
            descend(
                simd,
                &self.shape,
                &self.walk,
                &mut ledger.walk,
                &mut ledger.scratch,
            );
        }
        let (slots, bases) = (&self.slots, &self.values);
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        let (d, count) = (self.shape.states(), chain.moves.len());
        let (walk, exposures) = (
            &mut ledger.walk[..self.shape.slots()],
            &mut ledger.waited[..d],
        );
        let (direct, flows) = (&mut ledger.direct[..count], &mut ledger.flows[..count]);
        let (multipliers, bases) = (&self.multipliers[..count], &bases[..count]);
        for (m, &slot) in slots.moves[..count].iter().enumerate() {
            let by_size = walk[slot].mul_add(self.slope, std::mem::replace(&mut direct[m], zero));
            flows[m] = (by_size * N::new(multipliers[m])).value().min(MOST_FLOW);
        }
        if chain.discrete {
            for (m, &(i, _)) in chain.moves.iter().enumerate() {
                exposures[i] = flows[m].mul_add(bases[m], exposures[i]);
            }
        } else {
            for (exposure, &slot) in exposures.iter_mut().zip(&slots.diagonal) {
                *exposure += (walk[slot] * self.slope).value();
            }
        }

        let (flow_sums, rest) = ledger.sums.split_at_mut(count);
        let (exposure_sums, effect_sums) = rest.split_at_mut(count);
        for (m, &(i, _)) in chain.moves.iter().enumerate() {
            let exposure = exposures[i] * multipliers[m];
            flow_sums[m] += flows[m];
            exposure_sums[m] += exposure;
            flows[m] = (flows[m] - exposure) * bases[m];
        }
        let covariates = &self.covariates[..];
        for (sum, &(m, covariate)) in effect_sums.iter_mut().zip(&chain.effects) {
            *sum = flows[m].mul_add(covariates[covariate], *sum);
        }
        exposures.fill(nothing);
        ledger.walk.fill(zero);
    }
}
