//! Columns of data, copied into the order in which the engine reads them.

use std::sync::{Arc, OnceLock};

use fearless_simd::prelude::*;

use super::lanes::Lanes;
use super::vector::{LANES, Vector};
use crate::{Error, Result};

impl Lanes {
    /// A copy of one number for each row; NaN is missing.
    pub fn pack(self: &Arc<Self>, column: &[f64]) -> Result<Arc<Numbers>> {
        self.interleave(column, f64::NAN)
    }

    /// A copy of one code for each row; -1 is missing.
    pub fn pack_codes(self: &Arc<Self>, column: &[i32]) -> Result<Arc<Codes>> {
        self.interleave(column, -1)
    }

    fn interleave<T: Copy>(self: &Arc<Self>, column: &[T], missing: T) -> Result<Arc<Packed<T>>> {
        if column.len() != self.rows() {
            let (given, rows) = (column.len(), self.rows());
            return Err(Error::Data(format!(
                "A column has {given} entries for {rows} rows."
            )));
        }
        let mut cells = Vec::with_capacity(self.cells());
        for block in &self.blocks {
            let lanes = block
                .pieces
                .map(|piece| &column[piece.row..][..piece.length]);
            let cell = |step| Cell(lanes.map(|lane| *lane.get(step).unwrap_or(&missing)));
            cells.extend((0..block.steps()).map(cell));
        }
        Ok(Arc::new(Packed {
            lanes: Arc::clone(self),
            cells,
            log_factorials: OnceLock::new(),
        }))
    }
}

/// One step of a block.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Cell<T>(pub [T; LANES]);

impl<T: Copy + Into<f64>> Cell<T> {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        Vector::load_array(simd, self.0.map(Into::into))
    }
}

/// A column in the order in which the engine reads it. Unused lanes are missing.
pub struct Packed<T> {
    lanes: Arc<Lanes>,
    pub(super) cells: Vec<Cell<T>>,
    /// Kept with the column, since every model fitted to it needs the same ones.
    log_factorials: OnceLock<Vec<Cell<f64>>>,
}

pub type Numbers = Packed<f64>;
pub type Codes = Packed<i32>;

impl<T: Copy> Packed<T> {
    pub(super) fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    pub(super) fn require_lanes(&self, lanes: &Lanes) -> Result<()> {
        if std::ptr::eq(self.lanes(), lanes) || self.lanes.offsets == lanes.offsets {
            return Ok(());
        }
        Err(Error::Data(
            "A column was packed for other sequences.".into(),
        ))
    }

    /// Fails unless every row passes `test`, which is given the row's cell, lane and entry.
    pub(super) fn require(
        &self,
        rows: Rows,
        complaint: &str,
        test: impl Fn(usize, usize, T) -> bool,
    ) -> Result<()> {
        for block in &self.lanes.blocks {
            let cells = &self.cells[block.cell..][..block.steps()];
            for (step, Cell(entries)) in cells.iter().enumerate() {
                let passes = |lane: usize| test(block.cell + step, lane, entries[lane]);
                if (0..LANES).fold(true, |all, lane| all & passes(lane)) {
                    continue;
                }
                for (lane, piece) in block.pieces.iter().enumerate() {
                    if passes(lane) || step >= piece.length {
                        continue;
                    }
                    let row = piece.row + step;
                    if rows == Rows::All || row > self.lanes.offsets[piece.subject] {
                        return Err(Error::Data(format!("Sorted row {row} has {complaint}.")));
                    }
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rows {
    All,
    ExceptFirsts,
}

impl Numbers {
    pub(super) fn log_factorials(&self) -> &[Cell<f64>] {
        self.log_factorials.get_or_init(|| {
            let exact = |y: f64| libm::lgamma(y + 1.0);
            let tabled = self.cells.len().min(256);
            let table: Vec<_> = (0..tabled).map(|y| exact(y as f64)).collect();
            let quick = |y: f64| match table.get(y as usize) {
                Some(&known) if y as usize as f64 == y => known,
                _ => exact(y),
            };
            let cells = self.cells.iter();
            cells.map(|cell| Cell(cell.0.map(quick))).collect()
        })
    }
}
