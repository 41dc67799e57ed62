//! The blocks of two-state sequences: ones, then missed looks, then twos.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};
use rustc_hash::FxHashMap;

use crate::offsets::Offsets;

/// Looks are read this many at a time, which covers most subjects at one go.
const WINDOW: usize = 32;

/// A byte of -1, which may fill the rest of a row.
const PADDING: u8 = u8::MAX;

/// The most slots in the cache of short sequences.
const SLOTS: usize = 1 << 15;

/// All that a sequence says about the chain and about the chances of a miss.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Block {
    pub looks: u32,
    /// The looks up to and including the last 1.
    pub through_last_one: u32,
    /// The looks before the first 2, or all of them if there is none.
    pub before_first_two: u32,
    pub ones: u32,
    pub twos: u32,
}

/// The number of bits up to and including the highest that is set.
#[inline(always)]
fn through_last(bits: u32) -> u32 {
    u32::BITS - bits.leading_zeros()
}

impl Block {
    /// The block of a window's first `length` bytes, and how many of them are a 0, a 1 or a 2.
    #[inline(always)]
    fn of_window<S: Simd>(simd: S, window: &[u8; WINDOW], length: usize) -> (Self, u32) {
        let window = u8x32::from_slice(simd, window);
        let own = ((1_u64 << length) - 1) as u32;
        let zeros = window.simd_eq(0).to_bitmask() as u32 & own;
        let ones = window.simd_eq(1).to_bitmask() as u32 & own;
        let twos = window.simd_eq(2).to_bitmask() as u32 & own;
        let looks = through_last(!window.simd_eq(PADDING).to_bitmask() as u32 & own);
        let block = Self {
            looks,
            through_last_one: through_last(ones),
            before_first_two: twos.trailing_zeros().min(looks),
            ones: ones.count_ones(),
            twos: twos.count_ones(),
        };
        (block, (zeros | ones | twos).count_ones())
    }

    /// With the block of the looks from `start` on appended.
    #[inline(always)]
    fn then(self, start: u32, later: Self) -> Self {
        let place = |found: bool, own, earlier| if found { start + own } else { earlier };
        let still_open = self.twos == 0 && later.looks > 0;
        Self {
            looks: place(later.looks > 0, later.looks, self.looks),
            through_last_one: place(
                later.ones > 0,
                later.through_last_one,
                self.through_last_one,
            ),
            before_first_two: place(still_open, later.before_first_two, self.before_first_two),
            ones: self.ones + later.ones,
            twos: self.twos + later.twos,
        }
    }

    /// The block of the first `length` bytes, or `None` if the model cannot produce them.
    #[inline(always)]
    fn read<S: Simd>(simd: S, bytes: &[u8], length: usize) -> Option<Self> {
        let (mut block, mut proper, mut start) = (Self::default(), 0, 0);
        while start < length {
            let window = bytes[start..].first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|k| bytes.get(start + k).copied().unwrap_or(PADDING))
            });
            let (later, more) = Self::of_window(simd, &window, WINDOW.min(length - start));
            block = block.then(u32::try_from(start).ok()?, later);
            (proper, start) = (proper + more, start + WINDOW);
        }
        let ordered = block.through_last_one <= block.before_first_two;
        (proper == block.looks && ordered && length > 0 && bytes[0] == 1).then_some(block)
    }

    /// The lengths, in the order of the fields.
    #[inline(always)]
    pub fn lengths(self) -> [u32; 5] {
        [
            self.looks,
            self.through_last_one,
            self.before_first_two,
            self.ones,
            self.twos,
        ]
    }
}

/// All that [`Block::read`] would find in looks that fit a window, as a number from 1.
#[inline(always)]
fn summary<S: Simd>(simd: S, bytes: &[u8], length: usize) -> Option<u64> {
    let only_padding = |rest: &[u8]| rest.iter().fold(PADDING, |all, look| all & look) == PADDING;
    let window = bytes.first_chunk()?;
    if length > WINDOW && !only_padding(&bytes[WINDOW..length]) {
        return None;
    }
    let (block, proper) = Block::of_window(simd, window, length.min(WINDOW));
    let append = |key: u32, length: u32| key << 6 | length;
    let lengths = block.lengths().into_iter().fold(0, append);
    Some(u64::from(lengths) << 32 | u64::from(1 << 16 | proper << 8 | u32::from(window[0])))
}

/// The distinct blocks, in order of first appearance.
#[derive(Debug, Default)]
struct Table {
    blocks: Vec<Block>,
    rows: FxHashMap<Block, i32>,
}

impl Table {
    #[inline(never)]
    fn row<S: Simd>(&mut self, simd: S, bytes: &[u8], length: usize) -> i32 {
        let block = simd.vectorize(
            #[inline(always)]
            || Block::read(simd, bytes, length),
        );
        block.map_or(-1, |block| {
            *self.rows.entry(block).or_insert_with(|| {
                self.blocks.push(block);
                self.blocks.len() as i32 - 1
            })
        })
    }
}

/// The distinct blocks with their numbers of subjects. Each subject's place among them goes into
/// `rows`, or -1 if the model cannot produce its sequence. A sequence may end in padding.
pub fn tabulate(rows: &mut [i32], looks: &[u8], offsets: Offsets) -> Vec<(Block, i64)> {
    let mut table = Table::default();
    // The summary and the row of the last short sequence to fall in each slot.
    let mask = SLOTS.min(rows.len().next_power_of_two()) - 1;
    let cache = &mut vec![(0, 0); mask + 1][..=mask];
    dispatch!(Level::new(), simd => {
        for (row, own) in rows.iter_mut().zip(offsets.iter()) {
            let (bytes, length) = (&looks[own.start..], own.end - own.start);
            let Some(summary) = summary(simd, bytes, length) else {
                *row = table.row(simd, bytes, length);
                continue;
            };
            let hash = summary.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2());
            let slot = &mut cache[hash as usize & mask];
            if slot.0 != summary {
                *slot = (summary, table.row(simd, bytes, length));
            }
            *row = slot.1;
        }
    });
    let mut counts = vec![0; table.blocks.len()];
    for row in rows.iter().filter_map(|&row| usize::try_from(row).ok()) {
        counts[row] += 1;
    }
    table.blocks.into_iter().zip(counts).collect()
}
