//! Sequences lie end to end, and `offsets[s]..offsets[s + 1]` are the rows of subject `s`.

use std::ops::Range;

use crate::{Error, Result};

/// Offsets that are known to rise from zero to the number of rows.
#[derive(Debug, Clone, Copy)]
pub struct Offsets<'a>(&'a [i64]);

impl<'a> Offsets<'a> {
    pub fn new(offsets: &'a [i64], rows: usize) -> Result<Self> {
        let covers = offsets.first() == Some(&0) && offsets.last() == Some(&(rows as i64));
        if covers && offsets.is_sorted() {
            Ok(Self(offsets))
        } else {
            Err(Error::Data(format!("Offsets must rise from 0 to {rows}.")))
        }
    }

    pub fn subjects(self) -> usize {
        self.0.len() - 1
    }

    /// The rows of a run of subjects.
    pub fn span(self, subjects: Range<usize>) -> Range<usize> {
        self.0[subjects.start] as usize..self.0[subjects.end] as usize
    }

    pub fn rows(self, subject: usize) -> Range<usize> {
        self.span(subject..subject + 1)
    }

    /// The number of rows of each of a run of subjects.
    pub fn lengths(self, subjects: Range<usize>) -> impl ExactSizeIterator<Item = usize> + 'a {
        let ends = &self.0[subjects.start..=subjects.end];
        ends.windows(2).map(|w| (w[1] - w[0]) as usize)
    }

    /// The rows of each subject in turn.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Range<usize>> + 'a {
        self.0.windows(2).map(|w| w[0] as usize..w[1] as usize)
    }
}
