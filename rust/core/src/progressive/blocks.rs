//! The blocks of two-state sequences: ones, then missed looks, then twos.

use rustc_hash::FxHashMap;

use super::WINDOW;
use crate::offsets::Offsets;
use crate::{Result, interrupt};

/// The lowest bit of each byte of a window.
const LOW_BITS: u128 = u128::MAX / 255;

/// All that a sequence says about the chain and about the chances of a miss.
#[derive(Debug, Clone, Copy, Default)]
pub struct Block {
    pub looks: u32,
    /// The looks up to and including the last 1.
    pub through_last_one: u32,
    /// The looks before the first 2, or all of them if there is none.
    pub before_first_two: u32,
    pub ones: u32,
    pub twos: u32,
}

/// The number of bytes that are 1, where the others are 0.
fn count(bytes: u128) -> u32 {
    let halves = bytes as u64 + (bytes >> 64) as u64;
    (halves.wrapping_mul(LOW_BITS as u64) >> 56) as u32
}

/// The first `length` looks, or as many as fit, one to a byte.
fn window(looks: &[u8], length: usize) -> u128 {
    let bytes = looks.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; WINDOW];
        padded[..looks.len()].copy_from_slice(looks);
        padded
    });
    u128::from_le_bytes(bytes) & (u128::MAX >> (8 * WINDOW.saturating_sub(length)))
}

impl Block {
    /// The block of the first `length` looks, or `None` if the model cannot produce them.
    #[inline]
    fn read(looks: &[u8], length: usize) -> Option<Self> {
        let total = u32::try_from(length).ok()?;
        let mut block = Self {
            looks: total,
            before_first_two: total,
            ..Self::default()
        };
        let (mut strays, mut start) = (0, 0);
        while start < length {
            let bytes = window(&looks[start..], length - start);
            let (ones, twos) = (bytes & LOW_BITS, (bytes >> 1) & LOW_BITS);
            strays |= bytes & !(3 * LOW_BITS);
            if ones != 0 {
                block.through_last_one = (start + WINDOW) as u32 - ones.leading_zeros() / 8;
            }
            let first_two = if twos == 0 {
                total
            } else {
                start as u32 + twos.trailing_zeros() / 8
            };
            block.before_first_two = block.before_first_two.min(first_two);
            block.ones += count(ones);
            block.twos += count(twos);
            start += WINDOW;
        }
        // A look of 3 reads as both a 1 and a 2, and so is out of order too.
        let ordered = block.through_last_one <= block.before_first_two;
        (strays == 0 && ordered && length > 0 && looks[0] == 1).then_some(block)
    }
}

/// The distinct blocks and how many subjects have each, in order of first appearance.
#[derive(Debug, Default)]
pub struct Table {
    pub blocks: Vec<Block>,
    pub counts: Vec<i64>,
}

/// Tabulates the blocks, and writes each subject's row of the table into `rows`.
///
/// A sequence that the model cannot produce gets the row -1.
pub fn tabulate(rows: &mut [i32], looks: &[u8], offsets: Offsets) -> Result<Table> {
    let (mut table, mut known) = (Table::default(), FxHashMap::default());
    for (subject, (row, own)) in rows.iter_mut().zip(offsets.iter()).enumerate() {
        if subject.is_multiple_of(1 << 16) {
            interrupt::check()?;
        }
        let Some(block) = Block::read(&looks[own.start..], own.len()) else {
            *row = -1;
            continue;
        };
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let ends = pair(block.through_last_one, block.before_first_two);
        let key = (ends, pair(block.ones, block.twos), block.looks);
        *row = known.get(&key).copied().unwrap_or_else(|| {
            let new = table.blocks.len() as i32;
            known.insert(key, new);
            table.blocks.push(block);
            table.counts.push(0);
            new
        });
        table.counts[*row as usize] += 1;
    }
    Ok(table)
}
