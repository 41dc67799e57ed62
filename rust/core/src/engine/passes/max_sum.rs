//! The Viterbi recursion over one tile, in logarithms. Ties go to the lowest state.
//!
//! Every state may also be reached by a *leap* from the best one, at a price that may be infinite.
//! The source of a leap is given as the number of states.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;
use fearless_simd_macros::simd;

use super::Given;
use crate::engine::lanes::Tile;
use crate::engine::transition::Tabulator;
use crate::engine::vector::quad::{QUAD, look_up};
use crate::engine::vector::{Dense, LANES, Shape, Vector, Wide, WideScalar, roomy, splat};

const FIELD_BITS: usize = u16::BITS as usize;
const FIELDS: usize = 4;

/// The best sources of four states, in each lane.
pub type Pointers<S> = u64x8<S>;

/// How many [`Pointers`] a step has.
#[inline(always)]
pub fn words(d: usize) -> usize {
    d.div_ceil(FIELDS)
}

/// The best source of each lane's state. That of a leap is a leap.
#[inline(always)]
pub fn follow<S: Simd>(
    d: usize,
    pointers: &[Pointers<S>],
    mut states: [u64; LANES],
) -> [u64; LANES] {
    for (lane, state) in states.iter_mut().enumerate() {
        let j = *state as usize;
        if j < d {
            *state =
                (pointers[j / FIELDS][lane] >> (j % FIELDS * FIELD_BITS)) & u64::from(u16::MAX);
        }
    }
    states
}

/// The logarithm of the operator.
pub enum Matrix {
    /// It is worked out for each row.
    Varying,
    Sparse(Vec<f64>),
    Small(Vec<f64>),
    Retraced(Retraced),
}

impl Matrix {
    pub fn new<S: Simd>(simd: S, &Given { engine, values, .. }: &Given) -> Self {
        let (chain, d) = (&engine.chain, engine.states());
        if !chain.is_uniform() {
            return Self::Varying;
        }
        let make = || Tabulator::<S, Wide<S>>::new(simd, chain, &engine.pattern);
        let mut tabulator = engine.pool.lease(make);
        let logs = |matrix: Vec<_>| matrix.into_iter().map(WideScalar::ln).collect::<Vec<_>>();
        if engine.is_sparse(false) {
            return Self::Sparse(logs(tabulator.matrix(chain, values, &engine.pattern)));
        }
        let matrix = logs(tabulator.matrix(chain, values, &Dense(d)));
        match d {
            2 | 3 => Self::Small(matrix),
            _ => Self::Retraced(Retraced::new(d, &matrix)),
        }
    }
}

/// The highest score, or a finite number if all are -∞.
#[inline(always)]
pub fn highest<S: Simd>(simd: S, scores: &[Vector<S>]) -> Vector<S> {
    let mut top = splat(simd, f64::MIN);
    for &score in scores {
        top = top.max(score);
    }
    top
}

/// Records the best source of every state in `pointers`. `scores` has room for a second vector.
#[simd]
pub fn with_pointers<S: Simd, E: Copy>(
    simd: S,
    (tile, leap): (&Tile, f64),
    (shape, matrix, read): (&impl Shape, &[E], impl Fn(E) -> Vector<S>),
    (logs, pointers): (&[Vector<S>], &mut [Pointers<S>]),
    scores: &mut [Vector<S>],
) {
    let (d, matrix) = (shape.states(), &matrix[..shape.slots()]);
    let (held, mut local) = (
        shape.fits_registers::<S>(),
        (shape.local(scores), shape.local(scores)),
    );
    let (current, next) = match held {
        true => (local.0.as_mut(), local.1.as_mut()),
        false => scores[..2 * d].split_at_mut(d),
    };
    for (k, index) in tile.steps.clone().enumerate() {
        let (logs, pointers) = (
            &logs[k * d..][..d],
            &mut pointers[k * words(d)..][..words(d)],
        );
        let top = highest(simd, current);
        for j in 0..d {
            let (mut best, mut source) = (top - leap, u64x8::splat(simd, d as u64));
            for (i, slot) in shape.column(j) {
                let score = current[i] + read(matrix[slot]);
                source = score
                    .simd_gt(best)
                    .select(u64x8::splat(simd, i as u64), source);
                best = best.max(score);
            }
            let (word, shift) = (&mut pointers[j / FIELDS], (j % FIELDS * FIELD_BITS) as u32);
            *word = if shift == 0 {
                source
            } else {
                *word | source << shift
            };
            next[j] = best;
        }
        if index == 0 {
            for j in 0..d {
                next[j] = tile.block.continued(simd).select(next[j], current[j]);
            }
        }
        for j in 0..d {
            current[j] = (next[j] - top) + logs[j];
        }
    }
    if held {
        scores[..d].copy_from_slice(local.0.as_mut());
    }
}

/// The logarithm of a full matrix that all rows share. Its recursion keeps scores, not pointers,
/// and the way back works out the source of only the one state that it needs.
pub struct Retraced {
    states: usize,
    /// By source; the rows are padded to whole strips.
    from: Vec<f64>,
    /// By target, with a last row for the source of a leap; the rows are padded to whole quads.
    into: Vec<f64>,
}

impl Retraced {
    pub fn new(d: usize, matrix: &[f64]) -> Self {
        let (long, short) = (d.next_multiple_of(LANES), d.next_multiple_of(QUAD));
        let mut from = vec![f64::NEG_INFINITY; d * long];
        let mut into = vec![f64::NEG_INFINITY; (d + 1) * short];
        for (i, row) in matrix.chunks(d).enumerate() {
            for (j, &entry) in row.iter().enumerate() {
                (from[i * long + j], into[j * short + i]) = (entry, entry);
            }
        }
        Self {
            states: d,
            from,
            into,
        }
    }

    /// `scores` starts with those before the tile, and gets those of each step.
    #[simd]
    pub fn advance<S: Simd>(
        &self,
        simd: S,
        (tile, leap): (&Tile, f64),
        logs: &[Vector<S>],
        scores: &mut [Vector<S>],
    ) {
        let d = self.states;
        for (k, index) in tile.steps.clone().enumerate() {
            let (current, next) = scores[k * d..][..2 * d].split_at_mut(d);
            let (top, logs) = (highest(simd, current), &logs[k * d..][..d]);
            match const { roomy::<S>() } {
                true => self.product::<S, LANES>(current, (top, leap), logs, next),
                false => self.product::<S, QUAD>(current, (top, leap), logs, next),
            }
            if index == 0 {
                for j in 0..d {
                    next[j] =
                        (tile.block.continued(simd)).select(next[j], (current[j] - top) + logs[j]);
                }
            }
        }
    }

    #[inline(always)]
    fn product<S: Simd, const WIDTH: usize>(
        &self,
        current: &[Vector<S>],
        (top, leap): (Vector<S>, f64),
        logs: &[Vector<S>],
        next: &mut [Vector<S>],
    ) {
        let (strips, stride) = (
            self.from.as_chunks::<WIDTH>().0,
            self.states.next_multiple_of(LANES) / WIDTH,
        );
        for strip in 0..self.states.div_ceil(WIDTH) {
            let mut best = [top - leap; WIDTH];
            for (i, &score) in current.iter().enumerate() {
                for (best, &entry) in best.iter_mut().zip(&strips[i * stride + strip]) {
                    *best = best.max(score + entry);
                }
            }
            for (k, &best) in best.iter().enumerate() {
                if let Some(next) = next.get_mut(strip * WIDTH + k) {
                    *next = (best - top) + logs[strip * WIDTH + k];
                }
            }
        }
    }

    /// The best source of each lane's state, given the scores at the step before.
    #[inline(always)]
    pub fn sources<S: Simd>(
        &self,
        simd: S,
        leap: f64,
        scores: &[Vector<S>],
        states: [u64; LANES],
    ) -> [u64; LANES] {
        let (d, scores) = (self.states, &scores[..self.states]);
        let (mut best, mut source) = (highest(simd, scores) - leap, u64x8::splat(simd, d as u64));
        look_up(
            simd,
            (&self.into, d),
            states.map(|state| state as usize),
            #[inline(always)]
            |i, entry| {
                let score = scores[i] + entry;
                source = score
                    .simd_gt(best)
                    .select(u64x8::splat(simd, i as u64), source);
                best = best.max(score);
            },
        );
        source.to_array()
    }
}
