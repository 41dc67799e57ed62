//! The most probable path.
//!
//! A chain that cannot return to a state would never forget how far behind that state has fallen,
//! and no seam would hold. So a path may at first *leap* from the best state to any other, at a high
//! price. That also covers any move whose probability underflows. A best path that takes no leap is
//! the best of the real chain too, and the others are found again without leaps.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::max_sum::{Matrix, Pointers, follow, highest, with_pointers, words};
use super::{Ends, Given, Pass, by_size};
use crate::Result;
use crate::engine::Engine;
use crate::engine::lanes::{Block, Parts, Tile};
use crate::engine::transition::Tabulator;
use crate::engine::vector::level::dispatch;
use crate::engine::vector::{Dense, LANES, Mask, Number, Plain, Vector, Wide, grow, splat};

/// The difference in log score, relative to its size, within which two messages are the same.
const SEAM_TOLERANCE: f64 = 1e-12;

/// The price of a leap, in log probability.
const LEAP: f64 = 80.0;

/// Fills `out` with each row's state, and returns -∞ for the impossible pieces of each block. The
/// emission must give logarithms.
pub fn viterbi(given: &Given, out: &mut [i64]) -> Result<Vec<[f64; LANES]>> {
    dispatch!(simd => decode(simd, given, out))
}

fn decode<S: Simd>(simd: S, given: &Given, out: &mut [i64]) -> Result<Vec<[f64; LANES]>> {
    let engine = given.engine;
    let mut pass = MaxSum {
        simd,
        given,
        matrix: Matrix::new(simd, given),
        may_leap: true,
    };
    let mut chunks: Vec<_> = (0..engine.chunks.len()).collect();
    let mut parts = engine.lanes.deal(1, out);
    let mut verdicts = super::solve(&pass, &chunks, &mut parts)?;

    let leapt = |parts: &[Parts<i64>]| {
        let marked = |path: &&mut [i64]| path.first() == Some(&(engine.states() as i64));
        parts.iter().flatten().any(marked)
    };
    let seamed = engine.lanes.neighbours.len();
    let seams_leapt = leapt(&parts[..seamed]);
    chunks.retain(|&k| match k < seamed {
        true => seams_leapt,
        false => leapt(&parts[engine.chunks[k].clone()]),
    });
    pass.may_leap = false;
    for (&k, verdict) in chunks.iter().zip(super::solve(&pass, &chunks, &mut parts)?) {
        verdicts[k] = verdict;
    }
    Ok(verdicts.concat())
}

/// The message behind is a state. The one ahead is each state's best score and then, if the chain
/// has passing rows, the logarithm of the operator since the last row that is not one.
struct MaxSum<'a, S> {
    simd: S,
    given: &'a Given<'a>,
    matrix: Matrix,
    may_leap: bool,
}

/// What a chain that is not uniform needs to work out one step's matrix.
struct Varying<S: Simd> {
    quick: Tabulator<S, Plain<S>>,
    exact: Tabulator<S, Wide<S>>,
    matrix: Vec<Vector<S>>,
}

struct Space<S: Simd> {
    varying: Option<Varying<S>>,
    logs: Vec<Vector<S>>,
    /// The current scores and room for the next; or, to be retraced, those before every step.
    scores: Vec<Vector<S>>,
    /// The second part of the message ahead.
    pending: Vec<Vector<S>>,
    pointers: Vec<Pointers<S>>,
    /// The message ahead at each lane's last row.
    last: Vec<Vector<S>>,
    /// The states at the row before each lane's first, and then at each step.
    trail: Vec<[u64; LANES]>,
}

/// An entry of the logarithm of the identity.
#[inline(always)]
fn identity<S: Simd>(simd: S, d: usize, slot: usize) -> Vector<S> {
    splat(
        simd,
        if slot.is_multiple_of(d + 1) {
            0.0
        } else {
            f64::NEG_INFINITY
        },
    )
}

impl<S: Simd> MaxSum<'_, S> {
    fn states(&self) -> usize {
        self.given.engine.chain.states
    }

    fn leap(&self, block: &Block) -> f64 {
        let is_useful =
            block.continued | block.unfinished != 0 || matches!(self.matrix, Matrix::Varying);
        if self.may_leap && is_useful {
            LEAP
        } else {
            f64::INFINITY
        }
    }

    /// Works out the matrix of a tile's one step. A passing row leaves it pending, so that the
    /// state there is summed over.
    #[simd]
    fn tabulate(&self, simd: S, varying: &mut Varying<S>, pending: &mut [Vector<S>], tile: &Tile) {
        let (chain, cell) = (&self.given.engine.chain, tile.cells().start);
        let model = (chain, self.given.values);
        let at = (cell, tile.block.following(simd, tile.steps.start));
        match self.may_leap {
            true => varying
                .quick
                .logs(simd, model, at, pending, &mut varying.matrix),
            false => varying
                .exact
                .logs(simd, model, at, pending, &mut varying.matrix),
        }
        let Some(marks) = &chain.passing else { return };
        let passes = marks.cells[cell].load(simd).simd_gt(0.0);
        for (slot, (entry, pending)) in varying.matrix.iter_mut().zip(pending).enumerate() {
            let nothing = identity(simd, chain.states, slot);
            (*entry, *pending) = (
                passes.select(nothing, *entry),
                passes.select(*entry, nothing),
            );
        }
    }

    /// Returns where the scores after the tile start.
    #[inline(always)]
    fn tile(&self, simd: S, space: &mut Space<S>, tile: &Tile) -> usize {
        let (d, first) = (self.states(), tile.steps.start * self.states());
        let logs = &mut space.logs[..tile.steps.len() * d];
        self.given.emission.logs(simd, tile, logs);
        let (at, scores) = ((tile, self.leap(tile.block)), &mut space.scores);
        let rows = (
            &*logs,
            space
                .pointers
                .get_mut(tile.steps.start * words(d)..)
                .unwrap_or_default(),
        );
        let read = |entry| splat(simd, entry);
        match (&self.matrix, &mut space.varying) {
            (Matrix::Retraced(matrix), _) => {
                matrix.advance(simd, at, logs, &mut scores[first..]);
                return tile.steps.end * d;
            }
            (Matrix::Small(matrix), _) => by_size!(
                d,
                [2, 3],
                |shape| with_pointers(simd, at, (&shape, matrix, read), rows, scores),
                unreachable!("no other size is small")
            ),
            (Matrix::Sparse(matrix), _) => {
                let pattern = &self.given.engine.pattern;
                with_pointers(simd, at, (pattern, matrix, read), rows, scores);
            }
            (Matrix::Varying, varying) => {
                let varying = varying.get_or_insert_with(|| self.varying());
                self.tabulate(simd, varying, &mut space.pending, tile);
                with_pointers(
                    simd,
                    at,
                    (&Dense(d), &varying.matrix, |entry| entry),
                    rows,
                    scores,
                );
            }
        }
        0
    }

    fn varying(&self) -> Varying<S> {
        let Engine { chain, pattern, .. } = self.given.engine;
        Varying {
            quick: Tabulator::new(self.simd, chain, pattern),
            exact: Tabulator::new(self.simd, chain, pattern),
            matrix: vec![splat(self.simd, 0.0); chain.states.pow(2)],
        }
    }

    #[simd]
    fn forward(
        &self,
        simd: S,
        space: &mut Space<S>,
        Tile { block, steps }: Tile,
        start: Option<&[Vector<S>]>,
    ) {
        let (d, zero) = (self.states(), splat(simd, 0.0));
        let mut first = 0;
        if let Matrix::Retraced(_) = self.matrix {
            grow(&mut space.scores, (steps.end + 1) * d, zero);
            first = steps.start * d;
        } else {
            grow(
                &mut space.pointers,
                steps.end * words(d),
                Pointers::splat(simd, 0),
            );
        }
        let continued = block.continued(simd);
        for (i, score) in space.scores[first..][..d].iter_mut().enumerate() {
            *score = start.map_or(zero, |start| start[i]);
            if steps.start == 0 {
                let initial = Wide::new(self.given.initial(simd, block, i)).ln();
                *score = continued.select(*score, initial);
            }
        }
        for (slot, entry) in space.pending.iter_mut().enumerate() {
            *entry = identity(simd, d, slot);
            if let Some(start) = start {
                *entry = continued.select(start[d + slot], *entry);
            }
        }
        space.last.fill(zero);

        let most = match self.matrix {
            Matrix::Varying => 1,
            _ => self.given.tile_steps(),
        };
        let (ends, mut next) = (block.lengths(simd).min(steps.end as f64), steps.start);
        while next < steps.end && !self.given.is_stopped() {
            let steps = block.first_tile(next..steps.end, most);
            next = steps.end;
            let first = self.tile(simd, space, &Tile { block, steps });
            let ended = ends.simd_eq(next as f64);
            if ended.any_true() {
                let scores = &space.scores[first..][..d];
                let top = highest(simd, scores);
                for (last, &score) in space.last.iter_mut().zip(scores) {
                    *last = ended.select(score - top, *last);
                }
                for (last, &entry) in space.last[d..].iter_mut().zip(&space.pending) {
                    *last = ended.select(entry, *last);
                }
            }
        }
    }

    /// Follows the best sources back from each lane's last row, and writes the states to `paths`.
    #[simd]
    fn backward(
        &self,
        simd: S,
        space: &mut Space<S>,
        (block, steps): (&Block, usize),
        end: Option<&[Vector<S>]>,
        paths: &mut Parts<i64>,
    ) {
        let (d, leap) = (self.states(), self.leap(block));
        let (mut states, mut next) = ([0; LANES], steps);
        grow(&mut space.trail, steps + 1, states);
        while next > 0 {
            for (lane, piece) in block.pieces.iter().enumerate() {
                if piece.length.min(steps) == next {
                    states[lane] = match end {
                        // A leap that was only guessed must not spread to every earlier piece.
                        Some(end)
                            if block.unfinished >> lane & 1 == 1 && end[0][lane] < d as f64 =>
                        {
                            end[0][lane] as u64
                        }
                        _ => (0..d).position(|i| space.last[i][lane] == 0.0).unwrap_or(0) as u64,
                    };
                }
            }
            let tile = block.last_tile(next, next);
            next = tile.start;
            // All of a piece before a leap is marked, so that its first row tells.
            for step in tile.rev() {
                space.trail[step + 1] = states;
                states = match &self.matrix {
                    Matrix::Retraced(matrix) => {
                        matrix.sources(simd, leap, &space.scores[step * d..], states)
                    }
                    _ => follow(d, &space.pointers[step * words(d)..], states),
                };
            }
        }
        space.trail[0] = states;
        for (lane, path) in paths.iter_mut().enumerate() {
            for (entry, states) in path.iter_mut().zip(&space.trail[1..]) {
                *entry = states[lane] as i64;
            }
            if block.continued >> lane & 1 == 1
                && states[lane] == d as u64
                && let Some(first) = path.first_mut()
            {
                *first = d as i64;
            }
        }
    }
}

impl<S: Simd> Pass for MaxSum<'_, S> {
    type Cell = Vector<S>;
    type Space = Space<S>;
    type Output = i64;
    type Outcome = Vec<[f64; LANES]>;

    fn given(&self) -> &Given<'_> {
        self.given
    }

    fn space(&self) -> Space<S> {
        let (d, zeros) = (self.states(), |length| vec![splat(self.simd, 0.0); length]);
        let pending = self.engine().chain.passing.as_ref().map_or(0, |_| d * d);
        Space {
            varying: None,
            logs: zeros(self.given.tile_steps() * d),
            scores: zeros(2 * d),
            pending: zeros(pending),
            pointers: Vec::new(),
            last: zeros(d + pending),
            trail: Vec::new(),
        }
    }

    fn goes_backward(&self) -> bool {
        true
    }

    fn ahead(
        &self,
        space: &mut Space<S>,
        block: &Block,
        steps: Range<usize>,
        start: Option<&[Vector<S>]>,
    ) -> Vec<Vector<S>> {
        self.forward(self.simd, space, Tile { block, steps }, start);
        space.last.clone()
    }

    fn behind(
        &self,
        space: &mut Space<S>,
        block: &Block,
        steps: usize,
        end: Option<&[Vector<S>]>,
    ) -> Vec<Vector<S>> {
        self.backward(self.simd, space, (block, steps), end, &mut Parts::default());
        self.sent(space).start
    }

    fn solve(
        &self,
        space: &mut Space<S>,
        blocks: &[Block],
        received: Option<&Ends<Vector<S>>>,
        parts: &mut [Parts<i64>],
    ) -> Self::Outcome {
        let (start, end) = received
            .map(|ends| (&ends.start[..], &ends.end[..]))
            .unzip();
        let solve_block = |(block, paths): (&Block, _)| {
            let steps = 0..block.steps();
            self.forward(self.simd, space, Tile { block, steps }, start);
            self.backward(self.simd, space, (block, block.steps()), end, paths);
            let is_possible = |lane| {
                space.last[..self.states()]
                    .iter()
                    .any(|score| score[lane] == 0.0)
            };
            std::array::from_fn(|lane| {
                if is_possible(lane) {
                    0.0
                } else {
                    f64::NEG_INFINITY
                }
            })
        };
        blocks.iter().zip(parts).map(solve_block).collect()
    }

    fn sent(&self, space: &Space<S>) -> Ends<Vector<S>> {
        Ends {
            start: vec![Vector::load_array(
                self.simd,
                space.trail[0].map(|state| state as f64),
            )],
            end: space.last.clone(),
        }
    }

    fn differ_ahead(&self, a: &[Vector<S>], b: &[Vector<S>]) -> u8 {
        let mut differ = Mask::splat(self.simd, false);
        for (&a, &b) in a.iter().zip(b) {
            differ |= (a - b).abs().simd_gt((a.max(b) - 1.0) * -SEAM_TOLERANCE);
        }
        differ.to_bitmask() as u8
    }

    fn differ_behind(&self, a: &[Vector<S>], b: &[Vector<S>], _: &[Vector<S>]) -> u8 {
        a[0].simd_ne(b[0]).to_bitmask() as u8
    }
}
