//! The forward and backward sweeps over whole blocks.
//!
//! A tile ends wherever a piece does. So the recursions need no masks: a lane's α is set aside at
//! its last row, and its β is zero until then.

use std::f64::consts::LN_2;
use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::messages::{differ_anywhere, differ_in_effect, normalise_rows, normalised};
use super::recursion::{Recursion, Rows, Sweep, Tally};
use super::{Ends, Given, Goal, Pass, by_size, unrolls};
use crate::engine::lanes::{Block, Parts, Tile};
use crate::engine::transition::{Shared, Varying};
use crate::engine::vector::{Dense, LANES, Mask, Number, Vector, grow, only, power_of_two, splat};
use crate::engine::{Engine, SPARSE_DENSITY};

/// With Σ β below this, at most 2^-120 of the likelihood passes through the floor.
const MOST_BETA: f64 = power_of_two(480);

/// With every entry of α T above this, the floor is as negligible without a backward sweep.
const LEAST_PREDICTED: f64 = power_of_two(-450);

pub struct SumProduct<'a, S: Simd, N: Number<S>> {
    pub simd: S,
    pub given: &'a Given<'a>,
    pub goal: Goal,
    pub matrix: &'a [N::Scalar],
    pub number: PhantomData<N>,
}

pub struct Space<S: Simd, N> {
    recursion: Box<dyn Recursion<S, N>>,
    /// For a whole block if there is to be a backward sweep, and otherwise for a tile.
    alphas: Vec<N>,
    emitted: Vec<N>,
    scales: Vec<N>,
    /// For a tile: log-densities on the way forward, and posteriors on the way back.
    values: Vec<Vector<S>>,
    weighted: Vec<N>,
    scratch: Vec<N>,
    /// α at each lane's last row.
    last: Vec<N>,
    /// The current β, and then β at each lane's last row.
    beta: Vec<N>,
}

/// What one chunk contributes.
pub struct Outcome<T> {
    /// Whether it passed the guard against underflow.
    pub is_sure: bool,
    pub logliks: Vec<[f64; LANES]>,
    pub sums: Vec<f64>,
    /// The gradient in the shared matrix.
    pub pairs: Vec<T>,
    /// (position, gradient) for entries of the subjects' own initial laws.
    pub initial: Vec<(usize, f64)>,
}

fn recursion<S: Simd, N: Number<S>>(simd: S, engine: &Engine) -> Box<dyn Recursion<S, N>> {
    let (chain, pattern) = (&engine.chain, engine.pattern.clone());
    if !chain.is_uniform() {
        if const { unrolls::<S>() && !N::EXACT } {
            by_size!(
                chain.states,
                [2, 3, 4, 5, 6],
                |shape| return Box::new(Varying::new(simd, chain, shape)),
                ()
            );
            if pattern.density() >= SPARSE_DENSITY {
                return Box::new(Varying::new(simd, chain, Dense(chain.states)));
            }
        }
        return Box::new(Varying::new(simd, chain, pattern));
    }
    if engine.is_sparse(N::EXACT) {
        return Box::new(Shared::new(simd, pattern));
    }
    let dense = || Box::new(Shared::new(simd, Dense(chain.states)));
    if const { unrolls::<S>() && !N::EXACT } {
        return by_size!(
            chain.states,
            [2, 3, 4, 5, 6, 7, 8],
            |shape| Box::new(Shared::new(simd, shape)),
            dense()
        );
    }
    dense()
}

impl<S: Simd, N: Number<S>> SumProduct<'_, S, N> {
    fn states(&self) -> usize {
        self.given.engine.chain.states
    }

    /// Enough to repay the reading and writing of the sums over pairs of states.
    fn backward_tile_steps(&self) -> usize {
        self.given.tile_steps().max(24)
    }

    fn sweep<'a>(&'a self, tile: &'a Tile) -> Sweep<'a, N> {
        Sweep {
            given: self.given,
            matrix: self.matrix,
            tile,
        }
    }

    /// Returns the tally at each lane's last row. `filtered` gets the normalised α of every row.
    #[simd]
    fn forward(
        &self,
        simd: S,
        space: &mut Space<S, N>,
        Tile { block, steps }: Tile,
        start: Option<&[N]>,
        mut filtered: Option<&mut Parts<f64>>,
    ) -> Tally<S> {
        let (d, most) = (self.states(), self.given.tile_steps());
        let keeps = steps.start == 0 && self.goes_backward();
        let room = if keeps {
            steps.end
        } else {
            most.min(steps.len())
        };
        let (zero, one) = (splat(simd, 0.0), N::constant(simd, 1.0));
        grow(&mut space.alphas, (room + 1) * d, one);
        grow(&mut space.emitted, room * d, one);
        grow(&mut space.scales, room, one);
        for i in 0..d {
            space.alphas[i] = start.map_or(one, |start| start[i]);
            if steps.start == 0 {
                let initial = N::new(self.given.initial(simd, block, i));
                space.alphas[i] = N::select(block.continued(simd), space.alphas[i], initial);
            }
            space.last[i] = one;
        }

        let ends = block.lengths(simd).min(steps.end as f64);
        let mut tally = Tally {
            shift: zero,
            exponent: zero,
            least: splat(simd, 1.0),
        };
        let (mut at_end, mut next) = (tally, steps.start);
        while next < steps.end && !self.given.is_stopped() {
            let steps = block.first_tile(next..steps.end, most);
            let (offset, length) = (if keeps { next } else { 0 }, steps.len() * d);
            let tile = Tile { block, steps };
            next = tile.steps.end;
            let alphas = &mut space.alphas[offset * d..][..length + d];
            let emitted = &mut space.emitted[offset * d..][..length];
            let values = &mut space.values[..length];
            tally.shift += self.given.emission.densities(simd, &tile, values, emitted);
            let (scales, scratch) = (&mut space.scales[offset..], &mut space.scratch);
            let rows = Rows {
                alphas,
                emitted,
                scales,
                scratch,
            };
            space
                .recursion
                .forward(simd, &self.sweep(&tile), rows, &mut tally);

            let ended = ends.simd_eq(next as f64);
            if ended.any_true() {
                for (last, &alpha) in space.last.iter_mut().zip(&alphas[length..]) {
                    *last = N::select(ended, alpha, *last);
                }
                at_end.shift = ended.select(tally.shift, at_end.shift);
                at_end.exponent = ended.select(tally.exponent, at_end.exponent);
                at_end.least = ended.select(tally.least, at_end.least);
            }
            if let Some(parts) = &mut filtered {
                normalise_rows(simd, d, &alphas[d..], values);
                tile.write(simd, (d, 1.0), values, parts);
            }
            if !keeps {
                alphas.copy_within(length.., 0);
            }
        }
        at_end
    }

    /// Returns Σ β over the weight. With `sums` it counts, and `smoothed` gets the posteriors.
    #[simd]
    fn backward(
        &self,
        simd: S,
        space: &mut Space<S, N>,
        (block, steps): (&Block, usize),
        end: Option<&[N]>,
        (mut sums, mut smoothed): (Option<&mut [f64]>, Option<&mut Parts<f64>>),
    ) -> Vector<S> {
        let (d, most) = (self.states(), self.backward_tile_steps());
        let weights = match &self.given.engine.weights {
            Some(weights) if sums.is_some() => {
                Vector::load_array(simd, block.pieces.map(|piece| weights[piece.subject]))
            }
            _ => splat(simd, 1.0),
        };
        let unfinished = Mask::from_bitmask(simd, block.unfinished.into());
        let (one, mut total) = (N::constant(simd, 1.0), N::constant(simd, 0.0));
        let (beta, closing) = space.beta.split_at_mut(d);
        for i in 0..d {
            closing[i] = N::select(unfinished, end.map_or(one, |end| end[i]), one);
            beta[i] = total;
        }
        let scale = N::dot(closing, &space.last).recip() * N::new(weights);

        let (ends, mut next) = (block.lengths(simd).min(steps as f64), steps);
        while next > 0 && !self.given.is_stopped() {
            let ended = ends.simd_eq(next as f64);
            if ended.any_true() {
                for (beta, &closing) in beta.iter_mut().zip(&*closing) {
                    *beta = N::select(ended, closing * scale, *beta);
                }
            }
            let steps = block.last_tile(next, most);
            let tile = Tile { block, steps };
            next = tile.steps.start;
            let length = tile.steps.len() * d;
            let rows = Rows {
                alphas: &mut space.alphas[next * d..][..length + d],
                emitted: &space.emitted[next * d..][..length],
                scales: &mut space.scales[next..],
                scratch: &mut space.scratch,
            };
            let posteriors = &mut space.values[..length];
            let (sweep, filled) = (
                self.sweep(&tile),
                (&mut *posteriors, &mut space.weighted[..]),
            );
            total = total
                + (space.recursion).backward(simd, &sweep, rows, beta, filled, sums.is_some());
            if let Some(sums) = &mut sums {
                self.given.emission.count(simd, &tile, posteriors, sums);
            }
            if let Some(parts) = &mut smoothed {
                // Weighted posteriors have no bound.
                let most = if sums.is_some() { f64::INFINITY } else { 1.0 };
                tile.write(simd, (d, most), posteriors, parts);
            }
        }
        total.value() / weights
    }

    #[simd]
    fn solve_block(
        &self,
        simd: S,
        space: &mut Space<S, N>,
        (block, received): (&Block, Option<&Ends<N>>),
        mut parts: Option<&mut Parts<f64>>,
        outcome: &mut Outcome<N::Scalar>,
    ) {
        let (d, steps) = (self.states(), block.steps());
        let filtered = parts.take_if(|_| self.goal == Goal::Filter);
        let (tile, start) = (
            Tile {
                block,
                steps: 0..steps,
            },
            received.map(|ends| &ends.start[..]),
        );
        let tally = self.forward(simd, space, tile, start, filtered);
        let mass = N::sum(&space.last);
        let logliks = tally.exponent.mul_add(LN_2, mass.ln()) + tally.shift;
        let used = block.lengths(simd).simd_gt(0.0);
        outcome.logliks.push(only(used, logliks).to_array());

        let mut sure = tally.least.min(mass.value()).simd_gt(LEAST_PREDICTED);
        if self.goes_backward() {
            let sums = (self.goal == Goal::Sums).then_some(&mut outcome.sums[..]);
            let end = received.map(|ends| &ends.end[..]);
            let total = self.backward(simd, space, (block, steps), end, (sums, parts));
            sure = total.simd_lt(MOST_BETA);
        }
        outcome.is_sure &= N::EXACT || (!used | (sure & logliks.is_finite())).all_true();
        if self.goal != Goal::Sums {
            return;
        }

        let first = used & !block.continued(simd);
        let sums = &mut outcome.sums[self.given.engine.initial_sums()];
        for (state, (sum, beta)) in sums.iter_mut().zip(&space.beta).enumerate() {
            let gradient = only(first, beta.value());
            if self.given.initial.is_none() {
                *sum += gradient.reduce_sum();
                continue;
            }
            for (lane, piece) in block.pieces.iter().enumerate() {
                if first.test(lane) {
                    outcome
                        .initial
                        .push((piece.subject * d + state, gradient[lane]));
                }
            }
        }
    }
}

impl<S: Simd, N: Number<S>> Pass for SumProduct<'_, S, N> {
    type Cell = N;
    type Space = Space<S, N>;
    type Output = f64;
    type Outcome = Outcome<N::Scalar>;

    fn given(&self) -> &Given<'_> {
        self.given
    }

    fn space(&self) -> Self::Space {
        let (d, zero) = (self.states(), N::constant(self.simd, 0.0));
        let tile = self.backward_tile_steps() * d;
        Space {
            recursion: recursion(self.simd, self.engine()),
            alphas: Vec::new(),
            emitted: Vec::new(),
            scales: Vec::new(),
            values: vec![splat(self.simd, 0.0); tile],
            weighted: vec![zero; tile],
            scratch: vec![zero; d],
            last: vec![zero; d],
            beta: vec![zero; 2 * d],
        }
    }

    fn goes_backward(&self) -> bool {
        !matches!(self.goal, Goal::Likelihood | Goal::Filter)
    }

    fn ahead(
        &self,
        space: &mut Self::Space,
        block: &Block,
        steps: Range<usize>,
        start: Option<&[N]>,
    ) -> Vec<N> {
        self.forward(self.simd, space, Tile { block, steps }, start, None);
        normalised(self.simd, &space.last)
    }

    fn behind(
        &self,
        space: &mut Self::Space,
        block: &Block,
        steps: usize,
        end: Option<&[N]>,
    ) -> Vec<N> {
        self.backward(self.simd, space, (block, steps), end, (None, None));
        self.sent(space).start
    }

    fn solve(
        &self,
        space: &mut Self::Space,
        blocks: &[Block],
        received: Option<&Ends<N>>,
        parts: &mut [Parts<f64>],
    ) -> Self::Outcome {
        let counts = self.goal == Goal::Sums;
        let mut outcome = Outcome {
            is_sure: true,
            logliks: Vec::with_capacity(blocks.len()),
            sums: vec![0.0; if counts { self.engine().sums } else { 0 }],
            pairs: Vec::new(),
            initial: Vec::new(),
        };
        for (k, block) in blocks.iter().enumerate() {
            self.solve_block(
                self.simd,
                space,
                (block, received),
                parts.get_mut(k),
                &mut outcome,
            );
            if !outcome.is_sure {
                break;
            }
        }
        if counts {
            outcome.pairs =
                space
                    .recursion
                    .drain(self.simd, &self.engine().chain, &mut outcome.sums);
        }
        outcome
    }

    fn sent(&self, space: &Self::Space) -> Ends<N> {
        Ends {
            start: normalised(self.simd, &space.beta[..self.states()]),
            end: normalised(self.simd, &space.last),
        }
    }

    fn differ_ahead(&self, a: &[N], b: &[N]) -> u8 {
        differ_anywhere(self.simd, a, b)
    }

    fn differ_behind(&self, a: &[N], b: &[N], ahead: &[N]) -> u8 {
        differ_in_effect(self.simd, a, b, ahead)
    }
}
