//! The operator that carries probabilities from one row to the next.

mod interval;
mod ladder;
mod series;
mod shared;
mod sizes;

use fearless_simd::Simd;

pub use shared::{Shared, Tabulator};

use super::chain::Chain;
use super::lanes::Block;
use super::vector::{Lanewise, Number, Shape};
use interval::Interval;
use sizes::{Ledger, Setting, Slots};

/// One step of a block, under given values.
#[derive(Clone, Copy)]
pub struct Step<'a, N: Lanewise> {
    pub chain: &'a Chain,
    pub values: &'a [f64],
    /// The matrix of a uniform chain.
    pub matrix: &'a [N::Scalar],
    pub block: &'a Block,
    pub index: usize,
}

pub trait Transition<S: Simd, N: Number<S>>: Send + 'static {
    type Shape: Shape;

    fn shape(&self) -> &Self::Shape;

    /// to = from · operator
    fn advance(&mut self, simd: S, step: Step<N>, from: &[N], to: &mut [N]);

    /// to = operator · from, for a step that last advanced `before`.
    ///
    /// The derivative of before · operator · from is counted either here, if `count` is set, or by
    /// `count_tile`.
    fn retreat(
        &mut self,
        simd: S,
        step: Step<N>,
        before: &[N],
        from_to: (&[N], &mut [N]),
        count: bool,
    );

    /// Takes the `before` and `from` of several steps.
    fn count_tile(&mut self, simd: S, steps: usize, pairs: (&[N], &[N]));

    /// Hands over what was counted, either by adding to the chain's sums or as the gradient in the
    /// shared matrix.
    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar>;
}

/// Steps by an operator that is built for each row.
pub struct Varying<S: Simd, N, H> {
    slots: Slots<H>,
    ledger: Ledger<S, N>,
    /// The first steps of a block each keep their interval for the backward pass. All later ones
    /// share the last, so it comes with the step that it holds.
    intervals: Vec<(usize, Interval<S, N>)>,
    most_kept: usize,
    /// Without effects all intervals have the same sizes, so any one can settle for them all.
    unsettled: Option<usize>,
}

impl<S: Simd, N: Number<S>, H: Shape> Varying<S, N, H> {
    pub fn new(simd: S, chain: &Chain, shape: H) -> Self {
        Self {
            ledger: Ledger::new(simd, chain, &shape),
            slots: Slots::new(chain, shape),
            intervals: Vec::new(),
            unsettled: None,
            most_kept: (512 / chain.states.pow(2)).clamp(1, 32),
        }
    }
}

impl<S: Simd, N: Number<S>, H: Shape> Transition<S, N> for Varying<S, N, H> {
    type Shape = H;

    fn shape(&self) -> &H {
        &self.slots.shape
    }

    #[inline(always)]
    fn advance(&mut self, simd: S, step: Step<N>, from: &[N], to: &mut [N]) {
        let Step {
            chain,
            values,
            block,
            index,
            ..
        } = step;
        let slots = &self.slots;
        let position = index.min(self.most_kept - 1);
        while self.intervals.len() <= position {
            self.intervals
                .push((0, Interval::new(simd, chain, &slots.shape)));
        }
        let (held, interval) = &mut self.intervals[position];
        *held = index;
        let at = (block.cell + index, block.following(simd, index));
        interval.prepare(
            simd,
            &Setting {
                chain,
                values,
                slots,
            },
            at,
            &mut self.ledger,
        );
        interval.advance(simd, &slots.shape, (from, to), &mut self.ledger);
    }

    #[inline(always)]
    fn retreat(
        &mut self,
        simd: S,
        step: Step<N>,
        before: &[N],
        (from, to): (&[N], &mut [N]),
        count: bool,
    ) {
        let position = step.index.min(self.most_kept - 1);
        if self.intervals[position].0 != step.index {
            self.advance(simd, step, before, to);
        }
        let (chain, shape, ledger) = (step.chain, &self.slots.shape, &mut self.ledger);
        let interval = &mut self.intervals[position].1;
        interval.retreat(simd, (chain, shape), (from, to), ledger, count);
        if count {
            interval.close(simd, shape, ledger);
            match chain.effects.is_empty() {
                true => self.unsettled = Some(position),
                false => interval.sizes.settle(simd, chain, &self.slots, ledger),
            }
        }
    }

    #[inline(always)]
    fn count_tile(&mut self, _: S, _: usize, _: (&[N], &[N])) {}

    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar> {
        if let Some(position) = self.unsettled.take() {
            (self.intervals[position].1.sizes).settle(simd, chain, &self.slots, &mut self.ledger);
        }
        self.ledger.drain(simd, sums);
        Vec::new()
    }
}
