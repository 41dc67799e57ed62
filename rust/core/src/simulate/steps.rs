//! A chain stepped from row to row by transition matrices.

use rand::Rng;

use super::laws::Matrix;
use super::{Laws, ROWS_TO_SPREAD, Stream, check_indices, parts, run_size, stream};
use crate::offsets::Offsets;
use crate::{Result, parallel};

/// Not inlined, so that the stream and the state have the registers to themselves.
#[inline(never)]
fn step<'a>(
    out: &mut [i32],
    mut state: usize,
    matrices: impl Iterator<Item = Matrix<'a>>,
    mut stream: Stream,
) {
    for (value, matrix) in out.iter_mut().zip(matrices) {
        *value = state as i32;
        state = matrix.draw(state, stream.next_u64());
    }
}

/// Fills in the state at each row, from each subject's `first`.
///
/// `choices` names the matrix that leads from each row to the next; without it all use the first.
pub fn walk(
    out: &mut [i32],
    offsets: Offsets,
    first: &[i32],
    laws: &Laws,
    choices: Option<&[i32]>,
    seed: u64,
) -> Result<()> {
    check_indices(first, offsets.subjects(), laws.rows(), "first states")?;
    if let Some(choices) = choices {
        check_indices(choices, out.len(), laws.matrices(), "matrices")?;
    }
    let spread = out.len() > ROWS_TO_SPREAD;
    let runs = parts(out, offsets, run_size(first.len()));
    parallel::for_each(runs, spread, |(run, mut out)| {
        for subject in run {
            let rows = offsets.rows(subject);
            let own;
            (own, out) = out.split_at_mut(rows.len());
            let (state, stream) = (first[subject] as usize, stream(seed, subject));
            match choices {
                None => step(own, state, std::iter::repeat(laws.matrix(0)), stream),
                Some(choices) => {
                    let matrices = choices[rows].iter().map(|&k| laws.matrix(k as usize));
                    step(own, state, matrices, stream);
                }
            }
        }
    })
}
