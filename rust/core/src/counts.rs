//! Transition counts of chains that are seen directly.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::offsets::Offsets;
use crate::{Error, Result};

/// A chain that stays put adds to one cell again and again, and each addition would wait for the
/// last. So neighbouring pairs go to different copies of the cell.
const COPIES: usize = 4;

/// With up to this many states, it is quicker to search the data for each kind of step.
const FEW_STATES: usize = 8;

/// The steps `[from][to]`, from a bit for each row that says whether it is in a state.
#[inline(always)]
fn by_search<S: Simd>(simd: S, codes: &[i32], states: usize) -> [[u64; FEW_STATES]; FEW_STATES] {
    let (mut counts, mut rows_in) = ([[0; FEW_STATES]; FEW_STATES], [0; FEW_STATES]);
    let rows_in = &mut rows_in[..states];
    let (whole, rest) = codes.as_chunks::<64>();
    let last = std::array::from_fn(|row| rest.get(row).copied().unwrap_or(-1));
    for codes in whole.iter().chain([&last]) {
        let (mut bytes, mut rows_after) = ([0; 64], [0; FEW_STATES]);
        for (byte, &code) in bytes.iter_mut().zip(codes) {
            *byte = code as u8;
        }
        let bytes = u8x64::from_slice(simd, &bytes);
        for (state, (rows, after)) in rows_in.iter_mut().zip(&mut rows_after).enumerate() {
            let carried = *rows >> 63;
            *rows = bytes.simd_eq(state as u8).to_bitmask();
            *after = *rows << 1 | carried;
        }
        for (counts, after) in counts.iter_mut().zip(&rows_after[..states]) {
            for (count, rows) in counts.iter_mut().zip(&*rows_in) {
                *count += u64::from((after & rows).count_ones());
            }
        }
    }
    counts
}

/// The weighted number of steps `[from, to]`, with one weight for each subject.
///
/// A code of -1 is a missed look, and the pairs that hold one are not counted.
pub fn transitions(
    codes: &[i32],
    offsets: Offsets,
    states: usize,
    weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    // Shifted by one, a missed look has a row and a column of its own, and needs no branch.
    let shifted = |code: i32| code.wrapping_add(1) as u32;
    let is_stray = |code| shifted(code) > states as u32;
    if codes.iter().fold(false, |any, &code| any | is_stray(code)) {
        return Err(Error::Data(format!(
            "A code is not one of {states} states."
        )));
    }
    let side = states + 1;
    let cell = |from: i32, to: i32| shifted(from) as usize * side + shifted(to) as usize;
    let mut table = vec![[0.0; COPIES]; side * side];
    let mut add = |sequence: &[i32], weight: f64| {
        let (from, last_from) = sequence[..sequence.len().saturating_sub(1)].as_chunks::<COPIES>();
        let (to, last_to) = sequence.get(1..).unwrap_or_default().as_chunks::<COPIES>();
        for (from, to) in from.iter().zip(to) {
            for copy in 0..COPIES {
                table[cell(from[copy], to[copy])][copy] += weight;
            }
        }
        for (copy, (&from, &to)) in last_from.iter().zip(last_to).enumerate() {
            table[cell(from, to)][copy] += weight;
        }
    };

    match weights {
        Some(weights) if weights.len() != offsets.subjects() => {
            return Err(Error::Data("Each subject needs one weight.".into()));
        }
        Some(weights) => (offsets.iter().zip(weights)).for_each(|(rows, &w)| add(&codes[rows], w)),
        None => {
            // Whole numbers cancel exactly: count straight through, and take back the seams.
            for rows in offsets.iter().filter(|r| r.start > 0 && !r.is_empty()) {
                add(&codes[rows.start - 1..=rows.start], -1.0);
            }
            if states > FEW_STATES {
                add(codes, 1.0);
            } else {
                let counts = dispatch!(Level::new(), simd => by_search(simd, codes, states));
                for (row, counts) in table.chunks_mut(side).skip(1).zip(counts) {
                    for (copies, count) in row[1..].iter_mut().zip(counts) {
                        copies[0] += count as f64;
                    }
                }
            }
        }
    }
    let seen = table.chunks(side).skip(1).flat_map(|row| &row[1..]);
    Ok(seen.map(|copies| copies.iter().sum()).collect())
}
