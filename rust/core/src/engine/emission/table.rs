//! Outcomes that are codes, whose factor is looked up in a table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Family;
use crate::engine::em::{Limits, Scale, share_out};
use crate::engine::lanes::{Lanes, Tile};
use crate::engine::packed::{Codes, Rows};
use crate::engine::vector::quad::{QUAD, Quad, look_up, to_rows};
use crate::engine::vector::{Vector, for_both};
use crate::{Error, Result};

const MOST_SYMBOLS: usize = 100_000;

/// Its constants and its sums have a row of one entry a state for a missed look, and then such a
/// row for each symbol. Rows are padded to whole quads.
pub struct Table {
    codes: Arc<Codes>,
    symbols: usize,
    /// The (state, symbol) of each value.
    entries: Vec<(usize, usize)>,
    /// The values of each state that has any.
    laws: Vec<Vec<usize>>,
    /// The states that each symbol allows; or none, if the table is of probabilities.
    sets: Vec<Vec<bool>>,
}

impl Table {
    pub fn categorical(
        codes: Arc<Codes>,
        symbols: usize,
        entries: Vec<(usize, usize)>,
    ) -> Result<Self> {
        if symbols > MOST_SYMBOLS {
            return Err(Error::Model(format!(
                "That is {symbols} symbols; the limit is {MOST_SYMBOLS}."
            )));
        }
        let known = |_, _, code: i32| (-1..symbols as i32).contains(&code);
        codes.require(Rows::All, "a code that is not in the table", known)?;
        let (mut seen, mut laws) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
        for (k, &(state, symbol)) in entries.iter().enumerate() {
            if symbol >= symbols || !seen.insert((state, symbol)) {
                return Err(Error::Model(format!(
                    "The entry ({state}, {symbol}) is repeated, or is not in the table."
                )));
            }
            laws.entry(state).or_default().push(k);
        }
        Ok(Self {
            codes,
            symbols,
            entries,
            laws: laws.into_values().collect(),
            sets: Vec::new(),
        })
    }

    pub fn allowed(codes: Arc<Codes>, sets: Vec<Vec<bool>>) -> Result<Self> {
        let table = Self::categorical(codes, sets.len(), Vec::new())?;
        Ok(Self { sets, ..table })
    }

    /// The sum that belongs to a value.
    fn count_of(&self, sums: &[f64], value: usize) -> f64 {
        let (state, symbol) = self.entries[value];
        sums[(symbol + 1) * (sums.len() / (self.symbols + 1)) + state]
    }

    /// Merges each row's entries into `out`.
    #[simd]
    pub fn combine<S: Simd, T: Copy>(
        &self,
        simd: S,
        (tile, d, table): (&Tile, usize, &[f64]),
        out: &mut [T],
        merge: impl Fn(T, Vector<S>) -> T,
    ) {
        let cells = &self.codes.cells[tile.cells()];
        for_both(
            d <= QUAD,
            #[inline(always)]
            |is_narrow| {
                let d = if is_narrow { d.clamp(1, QUAD) } else { d };
                for (step, codes) in cells.iter().enumerate() {
                    let out = &mut out[step * d..][..d];
                    look_up(
                        simd,
                        (table, d),
                        codes.0.map(row),
                        #[inline(always)]
                        |state, entries| out[state] = merge(out[state], entries),
                    );
                }
            },
        );
    }

    #[simd]
    pub fn count<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        d: usize,
        posteriors: &[Vector<S>],
        sums: &mut [f64],
    ) {
        if self.entries.is_empty() {
            return;
        }
        let (sums, width) = (sums.as_chunks_mut().0, d.div_ceil(QUAD));
        for (step, codes) in self.codes.cells[tile.cells()].iter().enumerate() {
            let posteriors = &posteriors[step * d..][..d];
            for k in 0..width {
                let weights = to_rows(simd, &posteriors[k * QUAD..]);
                for (lane, &code) in codes.0.iter().enumerate() {
                    let sum = &mut sums[row(code) * width + k];
                    (Quad::load_array(simd, *sum) + weights[lane]).store_array(sum);
                }
            }
        }
    }
}

#[inline(always)]
fn row(code: i32) -> usize {
    (code + 1) as u32 as usize
}

impl Family for Table {
    fn values(&self) -> usize {
        self.entries.len()
    }

    fn sums(&self, d: usize) -> usize {
        if self.entries.is_empty() {
            0
        } else {
            (self.symbols + 1) * d.next_multiple_of(QUAD)
        }
    }

    fn validate(&self, lanes: &Lanes, d: usize) -> Result<()> {
        let stray = self.entries.iter().any(|&(state, _)| state >= d);
        if stray || self.sets.iter().any(|set| set.len() != d) {
            return Err(Error::Model(format!(
                "A table does not fit a chain of {d} states."
            )));
        }
        self.codes.require_lanes(lanes)
    }

    fn constants(&self, d: usize, values: &[f64]) -> Option<Vec<f64>> {
        let width = d.next_multiple_of(QUAD);
        let mut table = vec![1.0; (self.symbols + 1) * width];
        for (row, set) in table[width..].chunks_mut(width).zip(&self.sets) {
            (row.iter_mut().zip(set)).for_each(|(entry, &allowed)| *entry = f64::from(allowed));
        }
        for law in &self.laws {
            let state = self.entries[law[0]].0;
            (table[width..].chunks_mut(width)).for_each(|row| row[state] = 0.0);
        }
        for (&(state, symbol), &value) in self.entries.iter().zip(values) {
            table[(symbol + 1) * width + state] = value;
        }
        values.iter().all(|&value| value >= 0.0).then_some(table)
    }

    fn score(&self, values: &[f64], sums: &[f64], gradient: &mut [f64], information: &mut [f64]) {
        for (k, &value) in values.iter().enumerate() {
            if value > 0.0 {
                information[k] = self.count_of(sums, k);
                gradient[k] = information[k] / value;
            }
        }
    }

    fn maximise(&self, values: &mut [f64], sums: &[f64], limits: Limits) -> Result<()> {
        for law in &self.laws {
            share_out(values, law, limits, |k, _| self.count_of(sums, k));
        }
        Ok(())
    }

    fn scale(&self, _: usize) -> Scale {
        Scale::Log
    }

    fn laws(&self) -> &[Vec<usize>] {
        &self.laws
    }
}
