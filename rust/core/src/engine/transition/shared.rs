//! The one matrix of a chain whose intervals are all alike.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::interval::Interval;
use super::sizes::{Ledger, Sizes};
use super::{Step, Transition};
use crate::engine::chain::Chain;
use crate::engine::vector::{LANES, Mask, Number, Pooled, Shape, Sparse, Vector};

/// Reads an interval's operator out as a matrix, by applying it to unit vectors.
pub struct Tabulator<S: Simd, N> {
    simd: S,
    sizes: Sizes<S, N, Sparse>,
    interval: Interval<S, N>,
    ledger: Ledger<S, N>,
    units: Vec<N>,
    rows: Vec<N>,
}

impl<S: Simd, N: Number<S>> Tabulator<S, N> {
    pub fn new(simd: S, chain: &Chain, pattern: &Sparse) -> Self {
        let zeros = vec![N::constant(simd, 0.0); chain.states];
        let sizes = Sizes::new(simd, chain, pattern.clone(), 0);
        Self {
            simd,
            interval: Interval::new(simd, pattern),
            ledger: Ledger::new(simd, chain, &sizes),
            sizes,
            units: zeros.clone(),
            rows: zeros,
        }
    }

    #[simd]
    fn prepare(&mut self, simd: S, chain: &Chain, values: &[f64], at: (usize, Mask<S>)) {
        self.sizes.adopt(values);
        if !self.sizes.serve(simd, chain, at) {
            self.sizes.compute(simd, chain, at);
        }
        self.interval.prepare(simd, (chain, &self.sizes), at);
    }

    #[simd]
    fn advance_units(&mut self, simd: S) {
        (self.interval).advance(simd, &self.sizes, &self.units, &mut self.rows);
    }

    /// Fills `logs` with the logarithm of each lane's matrix for one cell. If `earlier` is not
    /// empty, it is the logarithm of a matrix to multiply by on the left.
    #[simd]
    pub fn logs(
        &mut self,
        simd: S,
        (chain, values): (&Chain, &[f64]),
        at: (usize, Mask<S>),
        earlier: &[Vector<S>],
        logs: &mut [Vector<S>],
    ) {
        let d = chain.states;
        self.prepare(simd, chain, values, at);
        for (i, row) in logs.chunks_mut(d).enumerate() {
            self.units.fill(N::constant(simd, 0.0));
            self.units[i] = N::constant(simd, 1.0);
            for (unit, &log) in self.units.iter_mut().zip(earlier.iter().skip(i * d)) {
                *unit = N::exp(log);
            }
            self.advance_units(simd);
            for (log, entry) in row.iter_mut().zip(&self.rows) {
                *log = entry.ln();
            }
        }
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
        self.prepare(self.simd, chain, values, (0, Mask::splat(self.simd, true)));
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
            let (layout, vectors) = ((chain, &self.sizes), (&self.rows[..], &mut self.units[..]));
            (self.interval).retreat(simd, layout, vectors, &mut self.ledger, true);
        }
        self.interval.close(simd, &self.sizes, &mut self.ledger);
        self.sizes.settle(simd, chain, &mut self.ledger);
        self.ledger.drain(simd, sums);
    }
}

/// Steps by a matrix that all rows share.
pub struct Shared<S: Simd, N, H> {
    shape: H,
    pairs: Pairs<S, N>,
}

/// The gradient in the matrix.
enum Pairs<S: Simd, N> {
    ByLane(Vec<N>),
    Pooled(Pooled<S>),
}

impl<S: Simd, N: Number<S>, H: Shape> Shared<S, N, H> {
    pub fn new(simd: S, shape: H) -> Self {
        let d = shape.states();
        let pairs = match !N::EXACT && d > LANES && shape.slots() == d * d {
            true => Pairs::Pooled(Pooled::new(simd, d)),
            false => Pairs::ByLane(vec![N::constant(simd, 0.0); shape.slots()]),
        };
        Self { shape, pairs }
    }
}

impl<S: Simd, N: Number<S>, H: Shape> Transition<S, N> for Shared<S, N, H> {
    type Shape = H;

    fn shape(&self) -> &H {
        &self.shape
    }

    #[inline(always)]
    fn advance(
        &mut self,
        simd: S,
        step: Step<N>,
        (from, _): (&[N], &mut [N]),
        visit: impl FnMut(usize, N),
    ) {
        self.shape
            .advance_each(simd, (step.matrix, broadcast(simd)), from, visit);
    }

    #[inline(always)]
    fn retreat(&mut self, simd: S, step: Step<N>, _: &[N], (from, to): (&[N], &mut [N]), _: bool) {
        self.shape
            .retreat(simd, (step.matrix, broadcast(simd)), from, to);
    }

    #[inline(always)]
    fn count_tile(&mut self, simd: S, steps: usize, pairs: (&[N], &[N])) {
        match &mut self.pairs {
            Pairs::ByLane(sums) => self.shape.add_outer(simd, steps, pairs, sums),
            Pairs::Pooled(sums) => sums.add(simd, steps, pairs),
        }
    }

    fn drain(&mut self, simd: S, _: &Chain, _: &mut [f64]) -> Vec<N::Scalar> {
        match &mut self.pairs {
            Pairs::ByLane(sums) => drain(simd, sums),
            Pairs::Pooled(sums) => sums.drain::<N>(simd),
        }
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
