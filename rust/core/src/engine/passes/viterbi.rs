//! The most probable path, in logarithms.
//!
//! A chain that cannot return to a state would never forget how far behind that state has fallen,
//! and no seam would hold. So pieces with seams may also *leap* from the best state to any other,
//! at a high price. A best path that takes no leap is the best of the real chain too.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;
use fearless_simd_macros::simd;

use super::{Ends, Given, Pass, by_size, unrolls};
use crate::Result;
use crate::engine::Engine;
use crate::engine::lanes::{Block, Parts, Tile};
use crate::engine::transition::Tabulator;
use crate::engine::vector::level::dispatch;
use crate::engine::vector::{Dense, LANES, Mask, Number, Shape, Vector, Wide, each, grow, splat};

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
    let Given { engine, values, .. } = *given;
    let chain = &engine.chain;
    let make = || Tabulator::<S, Wide<S>>::new(simd, chain, &engine.pattern);
    let matrix = match chain.is_uniform().then(|| engine.pool.lease(make)) {
        Some(mut tabulator) if engine.is_sparse(false) => {
            tabulator.matrix(chain, values, &engine.pattern)
        }
        Some(mut tabulator) => tabulator.matrix(chain, values, &Dense(chain.states)),
        None => Vec::new(),
    };
    let mut pass = MaxSum {
        simd,
        leap: LEAP,
        given,
        matrix: matrix.into_iter().map(|entry| entry.ln()).collect(),
    };
    let chunks: Vec<_> = (0..engine.chunks.len()).collect();
    let mut parts = engine.lanes.deal(1, out);
    let mut verdicts = super::solve(&pass, &chunks, &mut parts)?;
    let seamed = engine.lanes.neighbours.len();
    let leapt = |path: &&mut [i64]| path.first() == Some(&(chain.states as i64));
    if parts[..seamed].iter().flatten().any(leapt) {
        pass.leap = f64::INFINITY;
        verdicts.splice(
            ..seamed,
            super::solve(&pass, &chunks[..seamed], &mut parts)?,
        );
    }
    Ok(verdicts.concat())
}

/// The message ahead is each state's best score, and the one behind is a state.
struct MaxSum<'a, S> {
    simd: S,
    given: &'a Given<'a>,
    /// The logarithm of a uniform chain's matrix.
    matrix: Vec<f64>,
    leap: f64,
}

struct Space<S: Simd> {
    /// The operator of a chain that is not uniform, and the logarithm of one step's matrix.
    varying: Option<Tabulator<S, Wide<S>>>,
    matrix: Vec<Vector<S>>,
    logs: Vec<Vector<S>>,
    /// The current scores, and room for the next.
    scores: Vec<Vector<S>>,
    /// By step and state, the best state at the step before; or the number of states, for a leap.
    pointers: Vec<[u16; LANES]>,
    /// The scores at each lane's last row.
    last: Vec<Vector<S>>,
    /// The state at the row before each lane's first.
    origins: [usize; LANES],
}

/// The highest score, or a finite number if all are -∞.
#[inline(always)]
fn highest<S: Simd>(simd: S, scores: &[Vector<S>]) -> Vector<S> {
    let mut top = splat(simd, f64::MIN);
    for &score in scores {
        top = top.max(score);
    }
    top
}

/// The recursion over one tile. Ties go to the lowest state.
#[simd]
fn recur<S: Simd, E: Copy>(
    simd: S,
    (tile, leap): (&Tile, f64),
    (shape, matrix, read): (&impl Shape, &[E], impl Fn(E) -> Vector<S>),
    (logs, pointers): (&[Vector<S>], &mut [[u16; LANES]]),
    carried: &mut [Vector<S>],
) {
    let (d, matrix) = (shape.states(), &matrix[..shape.slots()]);
    let (kept, next) = carried.split_at_mut(d);
    let mut next = shape.local(next);
    let mut local_scores = shape.local(kept);
    let (scores, next) = (local_scores.as_mut(), next.as_mut());
    for (k, index) in tile.steps.clone().enumerate() {
        let (logs, pointers) = (&logs[k * d..][..d], &mut pointers[k * d..][..d]);
        let top = highest(simd, scores);
        for j in 0..d {
            let (mut best, mut source) = (top - leap, u64x8::splat(simd, d as u64));
            for (i, slot) in shape.column(j) {
                let score = scores[i] + read(matrix[slot]);
                source = score
                    .simd_gt(best)
                    .select(u64x8::splat(simd, i as u64), source);
                best = best.max(score);
            }
            (next[j], pointers[j]) = (best, source.to_array().map(|state| state as u16));
        }
        if index == 0 {
            for j in 0..d {
                next[j] = tile.block.continued(simd).select(next[j], scores[j]);
            }
        }
        for j in 0..d {
            scores[j] = (next[j] - top) + logs[j];
        }
    }
    next.copy_from_slice(scores);
    drop(local_scores);
    kept.copy_from_slice(next);
}

impl<S: Simd> MaxSum<'_, S> {
    fn states(&self) -> usize {
        self.given.engine.chain.states
    }

    #[simd]
    fn tile(&self, simd: S, space: &mut Space<S>, tile: &Tile) {
        let (engine, d) = (self.given.engine, self.states());
        let logs = &mut space.logs[..tile.steps.len() * d];
        self.given.emission.logs(simd, tile, logs);
        let (pointers, scores) = (
            &mut space.pointers[tile.steps.start * d..],
            &mut space.scores,
        );
        let has_seams = tile.block.continued | tile.block.unfinished != 0;
        let (rows, at) = (
            (&*logs, pointers),
            (tile, if has_seams { self.leap } else { f64::INFINITY }),
        );
        if let Some(tabulator) = &mut space.varying {
            let matrix = &mut space.matrix;
            let cell = (
                tile.cells().start,
                tile.block.following(simd, tile.steps.start),
            );
            tabulator.prepare(&engine.chain, self.given.values, cell);
            for (i, row) in matrix.chunks_mut(d).enumerate() {
                for (log, entry) in row.iter_mut().zip(tabulator.row(i)) {
                    *log = entry.ln();
                }
            }
            return recur(simd, at, (&Dense(d), matrix, |entry| entry), rows, scores);
        }
        let (matrix, read) = (&self.matrix[..], |entry| splat(simd, entry));
        if engine.is_sparse(false) {
            return recur(simd, at, (&engine.pattern, matrix, read), rows, scores);
        }
        if const { unrolls::<S>() } {
            by_size!(
                d,
                [2, 3, 4, 5, 6, 7, 8],
                |shape| return recur(simd, at, (&shape, matrix, read), rows, scores),
                ()
            );
        }
        recur(simd, at, (&Dense(d), matrix, read), rows, scores);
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
        grow(&mut space.pointers, steps.end * d, [0; LANES]);
        for i in 0..d {
            space.scores[i] = start.map_or(zero, |start| start[i]);
            if steps.start == 0 {
                let initial = each(self.given.initial(simd, block, i), f64::ln);
                space.scores[i] = block.continued(simd).select(space.scores[i], initial);
            }
            space.last[i] = zero;
        }
        let most = if space.varying.is_some() {
            1
        } else {
            self.given.tile_steps()
        };
        let (ends, mut next) = (block.lengths(simd).min(steps.end as f64), steps.start);
        while next < steps.end {
            let steps = block.first_tile(next..steps.end, most);
            next = steps.end;
            self.tile(simd, space, &Tile { block, steps });
            let ended = ends.simd_eq(next as f64);
            if ended.any_true() {
                let top = highest(simd, &space.scores[..d]);
                for (last, &score) in space.last.iter_mut().zip(&space.scores) {
                    *last = ended.select(score - top, *last);
                }
            }
        }
    }

    /// Follows the pointers back from each lane's last row, and writes the states to `paths`.
    fn backward(
        &self,
        space: &mut Space<S>,
        (block, steps): (&Block, usize),
        end: Option<&[Vector<S>]>,
        paths: &mut Parts<i64>,
    ) {
        let d = self.states();
        let (mut states, mut next) = ([0; LANES], steps);
        while next > 0 {
            for (lane, piece) in block.pieces.iter().enumerate() {
                if piece.length.min(steps) == next {
                    states[lane] = match end {
                        Some(end) if block.unfinished >> lane & 1 == 1 => end[0][lane] as usize,
                        _ => (0..d).position(|i| space.last[i][lane] == 0.0).unwrap_or(0),
                    };
                }
            }
            let tile = block.last_tile(next, next);
            next = tile.start;
            for step in tile.rev() {
                let pointers = &space.pointers[step * d..][..d];
                for (lane, (state, path)) in states.iter_mut().zip(&mut *paths).enumerate() {
                    if let Some(entry) = path.get_mut(step) {
                        *entry = *state as i64;
                    }
                    // All of a path before a leap is marked, so that its first row tells.
                    *state = pointers
                        .get(*state)
                        .map_or(d, |sources| sources[lane].into());
                }
            }
        }
        space.origins = states;
    }
}

impl<S: Simd> Pass for MaxSum<'_, S> {
    type Cell = Vector<S>;
    type Space = Space<S>;
    type Output = i64;
    type Outcome = Vec<[f64; LANES]>;

    fn engine(&self) -> &Engine {
        self.given.engine
    }

    fn space(&self) -> Space<S> {
        let Engine { chain, pattern, .. } = self.engine();
        let (d, zeros) = (chain.states, |length| vec![splat(self.simd, 0.0); length]);
        let varying = || Tabulator::new(self.simd, chain, pattern);
        Space {
            varying: (!chain.is_uniform()).then(varying),
            matrix: zeros(if chain.is_uniform() { 0 } else { d * d }),
            logs: zeros(self.given.tile_steps() * d),
            scores: zeros(2 * d),
            pointers: Vec::new(),
            last: zeros(d),
            origins: [0; LANES],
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
        self.backward(space, (block, steps), end, &mut Parts::default());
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
            self.backward(space, (block, block.steps()), end, paths);
            let is_possible = |lane| space.last.iter().any(|score| score[lane] == 0.0);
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
                space.origins.map(|state| state as f64),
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
