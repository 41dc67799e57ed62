//! Random paths, states and outcomes.
//!
//! Each subject, or each fixed run of rows, has a random stream of its own. So neither the number
//! of threads nor the subjects that come later change what is drawn.

mod laws;
pub mod outcomes;
pub mod paths;
pub mod steps;

use std::ops::Range;

use rand::SeedableRng;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

pub use laws::Laws;

use crate::offsets::Offsets;
use crate::{Error, Result};

pub(crate) type Stream = Xoshiro256PlusPlus;

/// Fewer rows than this do not repay waking a thread.
pub(crate) const ROWS_TO_SPREAD: usize = 50_000;

#[inline]
pub(crate) fn stream(seed: u64, index: usize) -> Stream {
    // Seeding takes four steps of SplitMix64. Each index skips those of the streams before it.
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    let skipped = STEP.wrapping_mul(4).wrapping_mul(index as u64);
    Stream::from_rng(&mut SplitMix64::seed_from_u64(seed.wrapping_add(skipped)))
}

/// Consecutive runs of `size` subjects.
pub(crate) fn runs(subjects: usize, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..subjects)
        .step_by(size)
        .map(move |start| start..subjects.min(start + size))
}

/// A size of run that shares out a few long subjects, and costs many short ones little.
fn run_size(subjects: usize) -> usize {
    (subjects / 64).clamp(1, 4096)
}

/// Cuts `rows` into the parts that belong to each run of `size` subjects.
pub(crate) fn parts<'a, T>(
    mut rows: &'a mut [T],
    offsets: Offsets<'a>,
    size: usize,
) -> impl ExactSizeIterator<Item = (Range<usize>, &'a mut [T])> {
    runs(offsets.subjects(), size).map(move |run| {
        let (part, rest) = std::mem::take(&mut rows).split_at_mut(offsets.span(run.clone()).len());
        rows = rest;
        (run, part)
    })
}

/// Fails unless there are `length` indices, all below `count`.
fn check_indices(indices: &[i32], length: usize, count: usize, what: &str) -> Result<()> {
    let largest = indices.iter().map(|&index| index as u32).max();
    if indices.len() == length && largest.is_none_or(|index| (index as usize) < count) {
        return Ok(());
    }
    Err(Error::Model(format!(
        "Expected {length} {what}, each below {count}."
    )))
}
