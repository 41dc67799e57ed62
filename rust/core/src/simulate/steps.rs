//! A chain stepped from row to row by transition matrices.

use std::ops::Range;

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

/// The joint law of the next `STEPS` states, one to a byte.
///
/// Each draw has to wait for the one before, so a small chain takes several steps with each.
struct Strides<const STEPS: usize>(Laws);

impl<const STEPS: usize> Strides<STEPS> {
    fn new(matrix: &[f64], states: usize) -> Result<Self> {
        let mut routes: Vec<_> = (0..states).map(|start| (start, 0, 1.0)).collect();
        for step in 0..STEPS {
            let extended = routes.iter().flat_map(|&(last, bytes, chance)| {
                let moves = matrix[last * states..][..states].iter().enumerate();
                moves.map(move |(next, p)| (next, bytes | (next as u32) << (8 * step), chance * p))
            });
            routes = extended.collect();
        }
        let chances: Vec<_> = routes.iter().map(|route| route.2).collect();
        let width = routes.len() / states;
        Laws::with_outcomes(&chances, states, width, |_, route| routes[route].1).map(Self)
    }

    #[inline(never)]
    fn step(&self, out: &mut [i32], mut state: usize, mut stream: Stream) {
        let Some((first, later)) = out.split_first_mut() else {
            return;
        };
        *first = state as i32;
        let matrix = self.0.matrix(0);
        let mut stride = || -> [i32; STEPS] {
            let route = matrix.draw(state, stream.next_u64());
            state = route >> (8 * (STEPS - 1));
            std::array::from_fn(|step| (route >> (8 * step)) as u8 as i32)
        };
        let (whole, rest) = later.as_chunks_mut::<STEPS>();
        for states in whole {
            *states = stride();
        }
        for (value, state) in rest.iter_mut().zip(stride()) {
            *value = state;
        }
    }
}

/// Writes one subject's states, given its rows, its first state and its stream.
type Fill<'a> = dyn Fn(&mut [i32], Range<usize>, usize, Stream) + Sync + 'a;

/// Fills in the state at each row, from each subject's `first`.
///
/// `choices` names the one of `matrices[choice, from, to]` that leads from each row to the next;
/// without it all use the first.
pub fn walk(
    out: &mut [i32],
    offsets: Offsets,
    first: &[i32],
    (matrices, states): (&[f64], usize),
    choices: Option<&[i32]>,
    seed: u64,
) -> Result<()> {
    let laws = Laws::new(matrices, states, states)?;
    check_indices(first, offsets.subjects(), states, "first states")?;
    let each_subject = |out: &mut [i32], fill: &Fill<'_>| {
        let spread = out.len() > ROWS_TO_SPREAD;
        let runs = parts(out, offsets, run_size(first.len()));
        parallel::for_each(runs, spread, |(run, mut out)| {
            for subject in run {
                let rows = offsets.rows(subject);
                let own;
                (own, out) = out.split_at_mut(rows.len());
                fill(own, rows, first[subject] as usize, stream(seed, subject));
            }
        })
    };
    match (choices, states) {
        (Some(choices), _) => {
            check_indices(choices, out.len(), laws.matrices(), "matrices")?;
            each_subject(out, &|own, rows, state, stream| {
                let matrices = choices[rows].iter().map(|&k| laws.matrix(k as usize));
                step(own, state, matrices, stream);
            })
        }
        // The tables of strides have states^(steps + 1) entries, and must stay in cache.
        (None, ..=4) => {
            let strides = Strides::<4>::new(matrices, states)?;
            each_subject(out, &|own, _, state, stream| {
                strides.step(own, state, stream)
            })
        }
        (None, 5..=12) => {
            let strides = Strides::<2>::new(matrices, states)?;
            each_subject(out, &|own, _, state, stream| {
                strides.step(own, state, stream)
            })
        }
        (None, _) => each_subject(out, &|own, _, state, stream| {
            step(own, state, std::iter::repeat(laws.matrix(0)), stream);
        }),
    }
}
