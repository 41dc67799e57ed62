//! Many finite laws, each drawn from with one random word and no branch: Walker's alias method.

use std::hint::select_unpredictable;

use crate::{Error, Result};

/// One of a law's equally likely slots, which it shares between two outcomes.
#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    threshold: u64,
    /// The outcome below the threshold in the low half, and the other in the high half. As two
    /// fields they would be loaded only after the comparison.
    outcomes: u64,
}

/// Matrices whose rows are laws.
#[derive(Debug)]
pub struct Laws {
    /// `[matrix, slot, row]`: in a chain each draw waits for its row, so the row is applied last.
    slots: Vec<Slot>,
    rows: usize,
    width: usize,
}

/// One matrix of [`Laws`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix<'a> {
    slots: &'a [Slot],
    rows: usize,
    width: usize,
}

impl Laws {
    /// Laws on the outcomes `0..width`, from `weights[matrix, row, outcome]`.
    pub fn new(weights: &[f64], rows: usize, width: usize) -> Result<Self> {
        Self::with_outcomes(weights, rows, width, |_, position| position as u32)
    }

    /// Laws on the outcomes `outcome(row, position)`. One of weight zero is never drawn, unless its
    /// whole law has no weight.
    pub(super) fn with_outcomes(
        weights: &[f64],
        rows: usize,
        width: usize,
        outcome: impl Fn(usize, usize) -> u32,
    ) -> Result<Self> {
        let in_range = weights.iter().all(|w| (0.0..f64::INFINITY).contains(w));
        if !in_range || weights.is_empty() || !weights.len().is_multiple_of(rows * width) {
            let message = "Rates and probabilities must be finite and not negative to simulate.";
            return Err(Error::Model(message.into()));
        }
        let mut slots = vec![Slot::default(); weights.len()];
        let (mut short, mut tall) = (Vec::new(), Vec::new());
        for (law, weights) in weights.chunks(width).enumerate() {
            let (matrix, row, total) = (law / rows, law % rows, weights.iter().sum::<f64>());
            let mut set = |position, height: f64, donor| {
                let (own, other) = (outcome(row, position), outcome(row, donor));
                slots[(matrix * width + position) * rows + row] = Slot {
                    threshold: (height * 2f64.powi(64)) as u64,
                    outcomes: u64::from(other) << 32 | u64::from(own),
                };
            };
            for (position, weight) in weights.iter().enumerate() {
                let height = weight / total * width as f64;
                let group = if height < 1.0 { &mut short } else { &mut tall };
                group.push((position, height));
                set(position, 1.0, position);
            }
            // Top up each short slot from a tall one. What rounding leaves over is full already.
            while let (Some((position, height)), Some((donor, spare))) = (short.pop(), tall.pop()) {
                set(position, height, donor);
                let left = (spare - 1.0) + height;
                let group = if left < 1.0 { &mut short } else { &mut tall };
                group.push((donor, left));
            }
            short.clear();
            tall.clear();
        }
        Ok(Self { slots, rows, width })
    }

    /// A draw from the one law, where there is only one.
    #[inline]
    pub(crate) fn draw(&self, word: u64) -> usize {
        let (slots, rows, width) = (&self.slots, 1, self.slots.len());
        Matrix { slots, rows, width }.draw(0, word)
    }

    pub(super) fn matrices(&self) -> usize {
        self.slots.len() / (self.rows * self.width)
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub(super) fn matrix(&self, index: usize) -> Matrix<'_> {
        let (rows, width) = (self.rows, self.width);
        Matrix {
            slots: &self.slots[index * rows * width..],
            rows,
            width,
        }
    }
}

impl Matrix<'_> {
    #[inline]
    pub(super) fn draw(self, row: usize, word: u64) -> usize {
        // The whole part of word · width / 2⁶⁴ picks the slot, and the fraction is still uniform.
        let product = u128::from(word) * self.width as u128;
        let slot = self.slots[(product >> 64) as usize * self.rows..][row];
        let (below, above) = (slot.outcomes & u64::from(u32::MAX), slot.outcomes >> 32);
        select_unpredictable((product as u64) < slot.threshold, below, above) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::Laws;

    #[test]
    fn evenly_spaced_words_give_the_weights() {
        let weights = [0.0, 3.0, 1.0, 0.0, 4.0];
        let laws = Laws::new(&weights, 1, 5).unwrap();
        let mut counts = [0.0; 5];
        for k in 0..1_u64 << 16 {
            counts[laws.matrix(0).draw(0, k << 48)] += 8.0 / 65536.0;
        }
        assert_eq!((counts[0], counts[3]), (0.0, 0.0));
        assert!(
            counts
                .iter()
                .zip(weights)
                .all(|(c, w)| (c - w).abs() < 1e-3)
        );
    }
}
