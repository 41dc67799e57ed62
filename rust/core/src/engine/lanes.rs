//! How sequences are dealt into lanes.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::quad::{QUAD, to_rows};
use super::vector::{LANES, Mask, NO_WEIGHT, Vector, only, splat};
use crate::{Error, Result};

/// The bounds on the length of the pieces into which a long sequence is cut. Short pieces spend
/// too much on their seams, and long ones outgrow the cache.
const PIECE_LENGTH: (usize, usize) = (256, 2048);

/// Consecutive rows of one subject, which run in one lane. An unused lane has length zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub subject: usize,
    pub row: usize,
    pub length: usize,
}

/// Pieces that run side by side, longest first.
pub(super) struct Block {
    /// Where its first step lies in a packed column.
    pub cell: usize,
    pub pieces: [Piece; LANES],
    /// A bit for each lane whose piece does not begin its sequence.
    pub continued: u8,
    /// A bit for each lane whose piece does not end its sequence.
    pub unfinished: u8,
}

impl Block {
    pub fn steps(&self) -> usize {
        self.pieces[0].length
    }

    #[inline(always)]
    pub fn lengths<S: Simd>(&self, simd: S) -> Vector<S> {
        Vector::load_array(simd, self.pieces.map(|piece| piece.length as u32 as f64))
    }

    #[inline(always)]
    pub fn continued<S: Simd>(&self, simd: S) -> Mask<S> {
        Mask::from_bitmask(simd, self.continued.into())
    }

    /// The lanes in which `step` is a row that follows another.
    #[inline(always)]
    pub fn following<S: Simd>(&self, simd: S, step: usize) -> Mask<S> {
        if step == 0 {
            self.continued(simd)
        } else if step < self.pieces[LANES - 1].length {
            Mask::splat(simd, true)
        } else {
            self.lengths(simd).simd_gt(step as f64)
        }
    }

    /// At most `most` steps from the start of `steps`, within which no piece ends.
    pub fn first_tile(&self, steps: Range<usize>, most: usize) -> Range<usize> {
        let mut ends = self.pieces.iter().rev().map(|piece| piece.length);
        let next = ends.find(|&end| end > steps.start).unwrap_or(steps.end);
        steps.start..next.min(steps.end).min(steps.start + most)
    }

    /// At most `most` steps before `end`, within which no piece ends.
    pub fn last_tile(&self, end: usize, most: usize) -> Range<usize> {
        let mut ends = self.pieces.iter().map(|piece| piece.length);
        let previous = ends.find(|&length| length < end).unwrap_or(0);
        previous.max(end.saturating_sub(most))..end
    }
}

/// Consecutive steps of a block, within which no piece ends.
#[derive(Clone)]
pub(super) struct Tile<'a> {
    pub block: &'a Block,
    pub steps: Range<usize>,
}

impl Tile<'_> {
    /// Where the steps lie in a packed column.
    #[inline(always)]
    pub fn cells(&self) -> Range<usize> {
        self.block.cell + self.steps.start..self.block.cell + self.steps.end
    }

    /// Fills `vectors` from a table of `width` entries a row. Lanes without rows get zeros.
    #[simd]
    pub fn read<S: Simd>(&self, simd: S, width: usize, table: &[f64], vectors: &mut [Vector<S>]) {
        vectors.fill(splat(simd, 0.0));
        for (lane, piece) in self.block.pieces.iter().enumerate() {
            if piece.length >= self.steps.end {
                let entries = &table[(piece.row + self.steps.start) * width..];
                for (vector, &entry) in vectors.iter_mut().zip(entries) {
                    vector[lane] = entry;
                }
            }
        }
    }

    /// Writes probabilities to each lane's part of a table of `width` entries a row. None exceeds
    /// `most`, and what the floor lends to a state that is ruled out is written as zero.
    #[simd]
    pub fn write<S: Simd>(
        &self,
        simd: S,
        (width, most): (usize, f64),
        vectors: &[Vector<S>],
        parts: &mut Parts<f64>,
    ) {
        let range = self.steps.start * width..self.steps.end * width;
        let mut parts = parts
            .each_mut()
            .map(|part| part.get_mut(range.clone()).unwrap_or_default());
        let (quads, rest) = vectors.as_chunks::<QUAD>();
        for (k, &(mut quad)) in quads.iter().enumerate() {
            for vector in &mut quad {
                *vector = tidy(*vector, most);
            }
            let runs = to_rows(simd, &quad);
            for lane in 0..LANES {
                if let Some(entries) = parts[lane].as_chunks_mut().0.get_mut(k) {
                    runs[lane].store_array(entries);
                }
            }
        }
        for (k, &vector) in (QUAD * quads.len()..).zip(rest) {
            for (part, entry) in parts.iter_mut().zip(tidy(vector, most).to_array()) {
                if let Some(slot) = part.get_mut(k) {
                    *slot = entry;
                }
            }
        }
    }
}

/// NaN stays NaN.
#[inline(always)]
fn tidy<S: Simd>(probability: Vector<S>, most: f64) -> Vector<S> {
    let capped = probability
        .simd_gt(most)
        .select(splat(probability.simd, most), probability);
    only(!probability.simd_lt(NO_WEIGHT), capped)
}

/// Where a piece runs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub block: usize,
    pub lane: usize,
}

/// The pieces on either side of each lane's.
#[derive(Clone, Default)]
pub(super) struct Neighbours {
    pub before: [Option<Place>; LANES],
    pub after: [Option<Place>; LANES],
}

/// How sequences are dealt into lanes. It depends on their lengths alone.
pub struct Lanes {
    pub(super) offsets: Vec<usize>,
    pub(super) blocks: Vec<Block>,
    /// One for each of the first blocks, which hold the pieces of the sequences that were cut.
    pub(super) neighbours: Vec<Neighbours>,
    /// The place of every piece, in the order of the rows.
    pub(super) places: Vec<Place>,
}

impl Lanes {
    /// Sequence k has the rows `offsets[k]..offsets[k + 1]`.
    pub fn new(offsets: &[i64]) -> Result<Arc<Self>> {
        if offsets.first() != Some(&0) || !offsets.is_sorted_by(|a, b| a < b) {
            return Err(Error::Data("Offsets must start at 0 and increase.".into()));
        }
        let offsets: Vec<_> = offsets.iter().map(|&offset| offset as usize).collect();
        let rows = offsets[offsets.len() - 1];
        // This length lets a single sequence fill every lane of every block.
        let full_blocks = rows.div_ceil(LANES * PIECE_LENGTH.1).max(1);
        let length = rows.div_ceil(LANES * full_blocks).max(PIECE_LENGTH.0);
        let longest_whole = (length + length / 2).max(2 * PIECE_LENGTH.0);

        // Each piece carries its rank in the order of the rows.
        let (mut cut, mut whole) = (Vec::new(), Vec::with_capacity(offsets.len()));
        for (subject, bounds) in offsets.windows(2).enumerate() {
            let (start, end) = (bounds[0], bounds[1]);
            let piece = |row, length| Piece {
                subject,
                row,
                length,
            };
            if end - start <= longest_whole {
                whole.push((cut.len() + whole.len(), piece(start, end - start)));
                continue;
            }
            for row in (start..end).step_by(length) {
                cut.push((cut.len() + whole.len(), piece(row, length.min(end - row))));
            }
        }
        cut.sort_by_key(|(_, piece)| Reverse(piece.length));
        // Full pieces are dealt so that each lane goes on from one block to the next. One sweep
        // over the blocks then carries a message across nearly all of the seams.
        let columns = cut
            .partition_point(|(_, piece)| piece.length == length)
            .div_ceil(LANES);
        let (full, tails) = cut.split_at(cut.len().min(columns * LANES));
        whole.sort_by_key(|(_, piece)| Reverse(piece.length));

        let mut lanes = Self {
            offsets,
            blocks: Vec::new(),
            neighbours: vec![Neighbours::default(); cut.len().div_ceil(LANES)],
            places: vec![Place { block: 0, lane: 0 }; cut.len() + whole.len()],
        };
        for first in 0..columns {
            lanes.add_block(full[first..].iter().step_by(columns));
        }
        for pieces in tails.chunks(LANES).chain(whole.chunks(LANES)) {
            lanes.add_block(pieces.iter());
        }
        for &(rank, piece) in &cut {
            if piece.row > lanes.offsets[piece.subject] {
                lanes.join(lanes.places[rank - 1], lanes.places[rank]);
            }
        }
        Ok(Arc::new(lanes))
    }

    fn add_block<'a>(&mut self, ranked: impl Iterator<Item = &'a (usize, Piece)>) {
        let block = self.blocks.len();
        let mut pieces = [Piece::default(); LANES];
        for (lane, &(rank, piece)) in ranked.enumerate() {
            pieces[lane] = piece;
            self.places[rank] = Place { block, lane };
        }
        self.blocks.push(Block {
            cell: self.cells(),
            pieces,
            continued: 0,
            unfinished: 0,
        });
    }

    fn join(&mut self, first: Place, second: Place) {
        self.neighbours[first.block].after[first.lane] = Some(second);
        self.neighbours[second.block].before[second.lane] = Some(first);
        self.blocks[first.block].unfinished |= 1 << first.lane;
        self.blocks[second.block].continued |= 1 << second.lane;
    }

    pub fn rows(&self) -> usize {
        self.offsets[self.subjects()]
    }

    pub fn subjects(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The length of a packed column.
    pub(super) fn cells(&self) -> usize {
        let last = self.blocks.last();
        last.map_or(0, |block| block.cell + block.steps())
    }

    /// Runs of blocks with at least `steps` steps each, except that a block with seams is alone.
    pub(super) fn chunks(&self, steps: usize) -> Vec<Range<usize>> {
        let (mut chunks, mut start) = (Vec::new(), 0);
        for (k, block) in self.blocks.iter().enumerate() {
            let is_full = block.cell + block.steps() - self.blocks[start].cell >= steps;
            if is_full || k < self.neighbours.len() || k + 1 == self.blocks.len() {
                chunks.push(start..k + 1);
                start = k + 1;
            }
        }
        chunks
    }

    /// Cuts an output with `width` entries a row into the part for each lane of each block.
    pub(super) fn deal<'a, T>(&self, width: usize, mut out: &'a mut [T]) -> Vec<Parts<'a, T>> {
        let mut parts: Vec<Parts<T>> = self.blocks.iter().map(|_| Default::default()).collect();
        for &Place { block, lane } in &self.places {
            let length = self.blocks[block].pieces[lane].length * width;
            (parts[block][lane], out) = out.split_at_mut(length);
        }
        parts
    }
}

/// The rows of an output that belong to each lane of a block.
pub(super) type Parts<'a, T> = [&'a mut [T]; LANES];

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn lanes_of(lengths: &[i64]) -> Arc<Lanes> {
        let mut offsets = vec![0];
        for length in lengths {
            offsets.push(offsets[offsets.len() - 1] + length);
        }
        Lanes::new(&offsets).unwrap()
    }

    proptest! {
        #[test]
        fn pieces_cover_the_rows_and_know_their_neighbours(
            lengths in vec(prop_oneof![1..20_i64, 500..30_000_i64], 1..30),
        ) {
            let (lanes, mut row) = (lanes_of(&lengths), 0);
            for &Place { block, lane } in &lanes.places {
                let Block { pieces, continued, unfinished, .. } = lanes.blocks[block];
                let piece = pieces[lane];
                prop_assert!(pieces.is_sorted_by_key(|piece| Reverse(piece.length)));
                prop_assert_eq!(piece.row, row);
                prop_assert_eq!(continued >> lane & 1 == 1, row > lanes.offsets[piece.subject]);
                row += piece.length;
                prop_assert_eq!(unfinished >> lane & 1 == 1, row < lanes.offsets[piece.subject + 1]);
            }
            prop_assert_eq!(row, lanes.rows());
        }

        #[test]
        fn one_long_sequence_fills_the_lanes(length in 10_000..2_000_000_i64) {
            prop_assert!((lanes_of(&[length]).cells() * LANES) < length as usize * 101 / 100);
        }
    }
}
