//! The one matrix of a chain whose intervals are all alike.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::interval::Interval;
use super::sizes::{Ledger, Setting, Slots};
use super::{Step, Transition};
use crate::engine::chain::Chain;
use crate::engine::vector::{LANES, Mask, Number, Shape, Sparse};

/// Reads an interval's operator out as a matrix, by applying it to unit vectors.
pub struct Tabulator<S: Simd, N> {
    simd: S,
    slots: Slots<Sparse>,
    interval: Interval<S, N>,
    ledger: Ledger<S, N>,
    units: Vec<N>,
    rows: Vec<N>,
}

impl<S: Simd, N: Number<S>> Tabulator<S, N> {
    pub fn new(simd: S, chain: &Chain, pattern: &Sparse) -> Self {
        let zeros = vec![N::constant(simd, 0.0); chain.states];
        Self {
            simd,
            slots: Slots::new(chain, pattern.clone()),
            interval: Interval::new(simd, chain, pattern),
            ledger: Ledger::new(simd, chain, pattern),
            units: zeros.clone(),
            rows: zeros,
        }
    }

    pub fn prepare(&mut self, chain: &Chain, values: &[f64], at: (usize, Mask<S>)) {
        let slots = &self.slots;
        let setting = Setting {
            chain,
            values,
            slots,
        };
        self.interval
            .prepare(self.simd, &setting, at, &mut self.ledger);
    }

    #[simd]
    fn advance_units(&mut self, simd: S) {
        let vectors = (&self.units[..], &mut self.rows[..]);
        (self.interval).advance(simd, &self.slots.shape, vectors, &mut self.ledger);
    }

    /// Row `i` of each lane's matrix.
    pub fn row(&mut self, i: usize) -> &[N] {
        self.units.fill(N::constant(self.simd, 0.0));
        self.units[i] = N::constant(self.simd, 1.0);
        self.advance_units(self.simd);
        &self.rows
    }

    /// Puts the rows of a uniform chain's matrix from `first` on into the lanes, and returns the
    /// (lane, row) of each.
    fn deal_rows(&mut self, first: usize) -> impl Iterator<Item = (usize, usize)> + use<S, N> {
        let rows = (first..self.units.len().min(first + LANES)).enumerate();
        self.units.fill(N::constant(self.simd, 0.0));
        for (lane, i) in rows.clone() {
            self.units[i].set_lane(lane, N::constant(self.simd, 1.0).lane(0));
        }
        self.advance_units(self.simd);
        rows
    }

    /// The matrix of a uniform chain.
    pub fn matrix(&mut self, chain: &Chain, values: &[f64], shape: &impl Shape) -> Vec<N::Scalar> {
        self.prepare(chain, values, (0, Mask::splat(self.simd, true)));
        let mut matrix = vec![N::Scalar::default(); shape.slots()];
        for first in (0..chain.states).step_by(LANES) {
            for (lane, i) in self.deal_rows(first) {
                for (j, slot) in shape.row(i) {
                    matrix[slot] = self.rows[j].lane(lane);
                }
            }
        }
        matrix
    }

    /// Adds to the chain's sums, given the gradient in the entries of the last `matrix`.
    #[simd]
    pub fn pull_back(
        &mut self,
        simd: S,
        chain: &Chain,
        (shape, gradient): (&impl Shape, &[N::Scalar]),
        sums: &mut [f64],
    ) {
        for first in (0..chain.states).step_by(LANES) {
            let rows = self.deal_rows(first);
            self.rows.fill(N::constant(simd, 0.0));
            for (lane, i) in rows {
                for (j, slot) in shape.row(i) {
                    self.rows[j].set_lane(lane, gradient[slot]);
                }
            }
            let (layout, vectors) = (
                (chain, &self.slots.shape),
                (&self.rows[..], &mut self.units[..]),
            );
            (self.interval).retreat(simd, layout, vectors, &mut self.ledger, true);
        }
        self.interval
            .close(simd, &self.slots.shape, &mut self.ledger);
        (self.interval.sizes).settle(simd, chain, &self.slots, &mut self.ledger);
        self.ledger.drain(simd, sums);
    }
}

/// Steps by a matrix that all rows share.
pub struct Shared<H, N> {
    shape: H,
    /// The gradient in the matrix, by lane.
    pairs: Vec<N>,
}

impl<H: Shape, N> Shared<H, N> {
    pub fn new<S: Simd>(simd: S, shape: H) -> Self
    where
        N: Number<S>,
    {
        let pairs = vec![N::constant(simd, 0.0); shape.slots()];
        Self { shape, pairs }
    }
}

impl<S: Simd, N: Number<S>, H: Shape> Transition<S, N> for Shared<H, N> {
    type Shape = H;

    fn shape(&self) -> &H {
        &self.shape
    }

    #[inline(always)]
    fn advance(&mut self, simd: S, step: Step<N>, from: &[N], to: &mut [N]) {
        self.shape
            .advance(simd, (step.matrix, broadcast(simd)), from, to);
    }

    #[inline(always)]
    fn retreat(&mut self, simd: S, step: Step<N>, _: &[N], (from, to): (&[N], &mut [N]), _: bool) {
        self.shape
            .retreat(simd, (step.matrix, broadcast(simd)), from, to);
    }

    #[inline(always)]
    fn count_tile(&mut self, simd: S, steps: usize, pairs: (&[N], &[N])) {
        self.shape.add_outer(simd, steps, pairs, &mut self.pairs);
    }

    fn drain(&mut self, simd: S, _: &Chain, _: &mut [f64]) -> Vec<N::Scalar> {
        drain(simd, &mut self.pairs)
    }
}

#[inline(always)]
fn broadcast<S: Simd, N: Number<S>>(simd: S) -> impl Fn(N::Scalar) -> N + Copy {
    std::convert::identity(
        #[inline(always)]
        move |entry| N::splat(simd, entry),
    )
}

#[simd]
fn drain<S: Simd, N: Number<S>>(simd: S, sums: &mut [N]) -> Vec<N::Scalar> {
    let mut totals = Vec::with_capacity(sums.len());
    for sum in sums {
        totals.push(std::mem::replace(sum, N::constant(simd, 0.0)).sum_of_lanes());
    }
    totals
}
