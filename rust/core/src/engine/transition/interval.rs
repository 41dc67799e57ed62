//! The operator of one interval in each lane, and its adjoint.
//!
//! Every kind of row is a *travel*, in which the chain moves freely, followed by an *ending*: a
//! wait without a change, and then perhaps one move. Either part may be the identity. In discrete
//! time the ending takes the last step, and the travel or the wait all the others.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::ladder::Ladder;
use super::series::{Moves, Series};
use super::sizes::{Ledger, Sizes};
use crate::engine::chain::{Chain, kind};
use crate::engine::vector::{Mask, Number, Shape, Vector, each, only, power_of_two, splat};

/// Rates that would move more often than this in one gap are out of range.
const MOST_MOVES: f64 = power_of_two(64);

/// The weights of a longer Poisson series would leave the range of doubles.
const MOST_TERMS: usize = 700;

#[derive(Clone, Copy, PartialEq)]
enum Travel {
    None,
    Series,
    Ladder,
}

pub struct Interval<S: Simd, N> {
    travel: Travel,
    /// The law of the series: for the whole travel, or for the lowest rung of the ladder.
    moves: Moves<S>,
    series: Series<N>,
    ladder: Ladder<N>,

    has_ending: bool,
    wait: Vector<S>,
    /// The lanes in which the last instant or step may bring a change, and may bring none.
    changes: Mask<S>,
    stays: Mask<S>,
    /// For each state, the chance of lasting through the wait.
    survival: Vec<N>,
    ending: Vec<N>,
    /// The last vector to be advanced, between the travel and the ending.
    travelled: Vec<N>,
}

impl<S: Simd, N: Number<S>> Interval<S, N> {
    pub fn new(simd: S, shape: &impl Shape) -> Self {
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        Self {
            travel: Travel::None,
            moves: Moves::new(nothing, nothing, nothing),
            series: Series::new(),
            ladder: Ladder::new(shape.states()),
            has_ending: false,
            wait: nothing,
            changes: Mask::splat(simd, false),
            stays: Mask::splat(simd, false),
            survival: vec![zero; shape.states()],
            ending: vec![zero; shape.slots()],
            travelled: vec![zero; shape.states()],
        }
    }

    /// Builds the operator for one cell of the packed columns. It is the identity in lanes that
    /// are not `active`, and zero where the values are out of range.
    #[inline(always)]
    pub fn prepare<H: Shape>(
        &mut self,
        simd: S,
        (chain, sizes): (&Chain, &Sizes<S, N, H>),
        (cell, active): (usize, Mask<S>),
    ) {
        let gap = only(active, chain.gaps.load(simd, cell));
        let sound = !active | (sizes.in_range & (gap * sizes.pace).simd_le(MOST_MOVES));
        let (gap, kinds) = (only(sound, gap), only(active, chain.kinds.load(simd, cell)));

        let entry = kinds.simd_eq(f64::from(kind::ENTRY));
        let continuous = kinds.simd_eq(f64::from(kind::CONTINUOUS));
        let unchanged = kinds.simd_eq(f64::from(kind::UNCHANGED));
        let waits = continuous | unchanged;
        let (span, changes, stays) = if chain.discrete {
            let steps = gap.simd_gt(0.0);
            ((gap - 1.0).max(0.0), steps & !unchanged, steps & !entry)
        } else {
            (gap, entry | continuous, !entry)
        };

        let (mean, nothing) = (only(!waits, span * sizes.pace), splat(simd, 0.0));
        let unrecorded = kinds.simd_eq(f64::from(kind::POISSON));
        self.moves = match chain.discrete {
            true => Moves::new(nothing, nothing, mean),
            false => Moves::new(only(!unrecorded, mean), only(unrecorded, mean), nothing),
        };
        // A ladder costs about as much as one short series for each state.
        self.travel = if mean.simd_eq(0.0).all_true() {
            Travel::None
        } else if self.moves.terms <= (32 * (sizes.shape.states() + 1)).min(MOST_TERMS) {
            Travel::Series
        } else {
            self.build_ladder(simd, sizes);
            Travel::Ladder
        };

        self.has_ending = chain.discrete || (entry | waits | !sound).any_true();
        if self.has_ending {
            (self.wait, self.changes, self.stays) =
                (only(waits, span), changes & sound, stays & sound);
            self.prepare_ending(simd, (chain, sizes), gap.simd_eq(0.0) & sound);
        }
    }

    #[cold]
    fn build_ladder<H: Shape>(&mut self, simd: S, sizes: &Sizes<S, N, H>) {
        self.moves = self.ladder.plan(simd, &self.moves);
        for i in 0..sizes.shape.states() {
            self.advance_unit(simd, sizes, i);
            self.ladder.base_row(i).copy_from_slice(&self.travelled);
        }
        self.ladder.build(simd);
    }

    /// Makes `travelled` row `i` of the series.
    fn advance_unit<H: Shape>(&mut self, simd: S, sizes: &Sizes<S, N, H>, i: usize) {
        self.travelled.fill(N::constant(simd, 0.0));
        self.travelled[i] = N::constant(simd, 1.0);
        (self.series).advance(simd, sizes.walk(), &self.moves, &mut self.travelled);
    }

    #[inline(always)]
    fn prepare_ending<H: Shape>(
        &mut self,
        simd: S,
        (chain, sizes): (&Chain, &Sizes<S, N, H>),
        instant: Mask<S>,
    ) {
        let (slots, values) = (&sizes.slots, &sizes.values);
        let (d, one, waits) = (
            sizes.shape.states(),
            N::constant(simd, 1.0),
            self.wait.simd_gt(0.0),
        );
        let (survival, ending) = (
            &mut self.survival[..d],
            &mut self.ending[..sizes.shape.slots()],
        );
        for (i, &slot) in slots.diagonal[..d].iter().enumerate() {
            survival[i] = one;
            if waits.any_true() {
                let ln_rate = match chain.discrete {
                    true => ln_complement(sizes.exits[i], sizes.stays[i]),
                    false => -sizes.exits[i],
                };
                survival[i] = N::exp(only(waits, ln_rate * self.wait));
            }
            ending[slot] = survival[i].only(self.stays);
            if chain.discrete {
                ending[slot] = N::select(instant, one, ending[slot] * N::new(sizes.stays[i]));
            }
        }
        for (m, (&(i, j), &slot)) in chain.moves.iter().zip(&slots.moves).enumerate() {
            if i != j {
                ending[slot] =
                    survival[i] * N::new(only(self.changes, sizes.multipliers[m] * values[m]));
            }
        }
    }

    /// to = from · operator
    #[inline(always)]
    pub fn advance<H: Shape>(&mut self, simd: S, sizes: &Sizes<S, N, H>, from: &[N], to: &mut [N]) {
        let (shape, d) = (&sizes.shape, sizes.shape.states());
        let travelled = &mut self.travelled[..d];
        travelled.copy_from_slice(&from[..d]);
        match self.travel {
            Travel::None => {}
            Travel::Series => (self.series).advance(simd, sizes.walk(), &self.moves, travelled),
            Travel::Ladder => self.ladder.advance(simd, travelled),
        }
        match self.has_ending {
            true => shape.advance(simd, (&self.ending, |entry| entry), travelled, to),
            false => to[..d].copy_from_slice(travelled),
        }
    }

    /// to = operator · from. With `count`, the gradient of the product with the vector last
    /// advanced is kept, for the ledger to have in full after [`Self::close`].
    #[inline(always)]
    pub fn retreat<H: Shape>(
        &mut self,
        simd: S,
        (chain, sizes): (&Chain, &Sizes<S, N, H>),
        (from, to): (&[N], &mut [N]),
        ledger: &mut Ledger<S, N>,
        count: bool,
    ) {
        let shape = &sizes.shape;
        let (from, to) = (&from[..shape.states()], &mut to[..shape.states()]);
        match self.has_ending {
            true => shape.retreat(simd, (&self.ending, |entry| entry), from, to),
            false => to.copy_from_slice(from),
        }
        if count && self.has_ending {
            self.count_ending(simd, (chain, &sizes.stays), (from, to), ledger);
        }
        match self.travel {
            Travel::None => {}
            Travel::Series => {
                let gradient = count.then_some(&mut ledger.walk[..]);
                (self.series).retreat(simd, sizes.walk(), to, &mut ledger.scratch, gradient);
            }
            Travel::Ladder => self.ladder.retreat(simd, to, count),
        }
    }

    /// Takes the backward vector after the ending, and before it.
    #[simd]
    fn count_ending(
        &self,
        simd: S,
        (chain, stays): (&Chain, &[Vector<S>]),
        (after, before): (&[N], &[N]),
        ledger: &mut Ledger<S, N>,
    ) {
        let (travelled, survival) = (&self.travelled[..], &self.survival[..]);
        for (sum, &(i, j)) in ledger.direct.iter_mut().zip(&chain.moves) {
            let open = if i == j { self.stays } else { self.changes };
            *sum = (travelled[i] * survival[i].only(open)).mul_add(after[j], *sum);
        }
        if self.wait.simd_eq(0.0).all_true() {
            return;
        }
        for (i, waited) in ledger.waited.iter_mut().enumerate() {
            *waited = (travelled[i] * before[i])
                .value()
                .mul_add(self.wait, *waited);
        }
        // In discrete time, each step of a wait is a move that stays put.
        for (sum, &(i, j)) in ledger.direct.iter_mut().zip(&chain.moves) {
            if i == j {
                let stay = stays[i];
                *sum = *sum + N::new(only(stay.simd_gt(0.0), ledger.waited[i] / stay));
            }
        }
        if chain.discrete {
            ledger.waited.fill(splat(simd, 0.0));
        }
    }

    /// Ends the counting for this interval.
    #[inline(always)]
    pub fn close<H: Shape>(&mut self, simd: S, sizes: &Sizes<S, N, H>, ledger: &mut Ledger<S, N>) {
        if self.travel == Travel::Ladder {
            self.descend_ladder(simd, sizes, ledger);
        }
    }

    #[cold]
    fn descend_ladder<H: Shape>(
        &mut self,
        simd: S,
        sizes: &Sizes<S, N, H>,
        ledger: &mut Ledger<S, N>,
    ) {
        self.ladder.descend(simd);
        for i in 0..sizes.shape.states() {
            self.advance_unit(simd, sizes, i);
            let (row, gradient) = (self.ladder.base_gradient(i), Some(&mut ledger.walk[..]));
            (self.series).retreat(simd, sizes.walk(), row, &mut ledger.scratch, gradient);
        }
    }
}

/// ln(stay), from whichever of two complementary probabilities holds it more accurately.
#[simd]
fn ln_complement<S: Simd>(leave: Vector<S>, stay: Vector<S>) -> Vector<S> {
    let near_one = each(leave, |leave| (-leave).ln_1p());
    leave.simd_lt(0.5).select(near_one, each(stay, f64::ln))
}
