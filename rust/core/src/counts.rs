//! Transition counts of chains that are seen directly.

use crate::offsets::Offsets;
use crate::{Error, Result};

/// A chain that stays put adds to one cell again and again, and each addition would wait for the
/// last. So neighbouring pairs go to different copies of the cell.
const COPIES: usize = 4;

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
    if codes.iter().map(|&code| shifted(code)).max().unwrap_or(0) as usize > states {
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
            add(codes, 1.0);
            for rows in offsets.iter().filter(|r| r.start > 0 && !r.is_empty()) {
                add(&codes[rows.start - 1..=rows.start], -1.0);
            }
        }
    }
    let seen = table.chunks(side).skip(1).flat_map(|row| &row[1..]);
    Ok(seen.map(|copies| copies.iter().sum()).collect())
}
