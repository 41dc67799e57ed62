//! The operator that carries probabilities from one row to the next.

mod interval;
mod ladder;
mod series;
mod shared;
mod sizes;
mod squares;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

pub use shared::{Shared, Tabulator};

use super::chain::Chain;
use super::lanes::Block;
use super::vector::{Lanewise, Mask, Number, Shape};
use interval::Interval;
use sizes::{Ledger, Sizes};

/// One step of a block, under given values.
#[derive(Clone, Copy)]
pub struct Step<'a, N: Lanewise> {
    pub chain: &'a Chain,
    /// The matrix of a uniform chain.
    pub matrix: &'a [N::Scalar],
    pub block: &'a Block,
    pub index: usize,
}

impl<N: Lanewise> Step<'_, N> {
    /// The cell in the packed columns, and the lanes that have an interval there.
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S) -> (usize, Mask<S>) {
        (
            self.block.cell + self.index,
            self.block.following(simd, self.index),
        )
    }
}

pub trait Transition<S: Simd, N: Number<S>>: Send + 'static {
    type Shape: Shape;

    fn shape(&self) -> &Self::Shape;

    /// Takes the model's values, before a run of steps forward.
    fn adopt(&mut self, _values: &[f64]) {}

    /// Gives `visit` each entry of from · operator, by position. `scratch` has room for a vector.
    fn advance(
        &mut self,
        simd: S,
        step: Step<N>,
        from_and_scratch: (&[N], &mut [N]),
        visit: impl FnMut(usize, N),
    );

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
    /// Those of the latest step. Steps whose covariates are the same share them.
    sizes: Sizes<S, N, H>,
    ledger: Ledger<S, N>,
    /// The first steps of a block each keep their interval for the backward pass. All later ones
    /// share the last, so it comes with the step that it holds.
    intervals: Vec<(usize, Interval<S, N>)>,
    most_kept: usize,
    /// Whether the ledger holds gradients that were counted under the current sizes.
    is_unsettled: bool,
}

impl<S: Simd, N: Number<S>, H: Shape> Varying<S, N, H> {
    pub fn new(simd: S, chain: &Chain, shape: H) -> Self {
        let d = chain.states;
        // Two squarings repay their cost within a step if there are few states, and else need sharing.
        let has_long_series = !chain.discrete && !chain.moves_at_most_once();
        let pays =
            has_long_series && shape.slots() == d * d && (d <= 8 || chain.effects.is_empty());
        let sizes = Sizes::new(simd, chain, shape, if pays { 2 } else { 0 });
        Self {
            ledger: Ledger::new(simd, chain, &sizes),
            sizes,
            intervals: Vec::new(),
            is_unsettled: false,
            most_kept: (512 / d).min(4096 / (d * d)).max(1),
        }
    }

    fn settle(&mut self, simd: S, chain: &Chain) {
        if std::mem::take(&mut self.is_unsettled) {
            self.sizes.settle(simd, chain, &mut self.ledger);
        }
    }

    /// Makes the sizes those of a step.
    #[inline(always)]
    fn update(&mut self, simd: S, step: Step<N>) {
        if !self.sizes.serve(simd, step.chain, step.at(simd)) {
            self.settle(simd, step.chain);
            self.sizes.compute(simd, step.chain, step.at(simd));
        }
    }

    /// Builds a step's interval, and applies it.
    #[simd]
    fn travel(&mut self, simd: S, step: Step<N>, from: &[N], to: &mut [N]) {
        let position = step.index.min(self.most_kept - 1);
        while self.intervals.len() <= position {
            self.intervals
                .push((0, Interval::new(simd, &self.sizes.shape)));
        }
        let (held, interval) = &mut self.intervals[position];
        *held = step.index;
        interval.prepare(simd, (step.chain, &self.sizes), step.at(simd));
        interval.advance(simd, &self.sizes, from, to);
    }
}

impl<S: Simd, N: Number<S>, H: Shape> Transition<S, N> for Varying<S, N, H> {
    type Shape = H;

    fn shape(&self) -> &H {
        &self.sizes.shape
    }

    fn adopt(&mut self, values: &[f64]) {
        self.sizes.adopt(values);
    }

    #[inline(always)]
    fn advance(
        &mut self,
        simd: S,
        step: Step<N>,
        (from, to): (&[N], &mut [N]),
        mut visit: impl FnMut(usize, N),
    ) {
        // Settling between blocks keeps the order of the sums from depending on earlier work.
        if !step.chain.covariates.is_empty() {
            self.settle(simd, step.chain);
        }
        self.update(simd, step);
        self.travel(simd, step, from, to);
        for (j, &entry) in to[..self.sizes.shape.states()].iter().enumerate() {
            visit(j, entry);
        }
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
        self.update(simd, step);
        if self.intervals[position].0 != step.index {
            self.travel(simd, step, before, to);
        }
        let (interval, ledger) = (&mut self.intervals[position].1, &mut self.ledger);
        interval.retreat(simd, (step.chain, &self.sizes), (from, to), ledger, count);
        if count {
            interval.close(simd, &self.sizes, ledger);
            self.is_unsettled = true;
        }
    }

    #[inline(always)]
    fn count_tile(&mut self, _: S, _: usize, _: (&[N], &[N])) {}

    fn drain(&mut self, simd: S, chain: &Chain, sums: &mut [f64]) -> Vec<N::Scalar> {
        self.settle(simd, chain);
        self.ledger.drain(simd, sums);
        Vec::new()
    }
}
