//! Simulates the chain that starts in state 1, ends in state 2, and is seen only at some looks.

use rand::Rng;
use rand_distr::{Distribution, Exp1};

use super::WINDOW;
use crate::offsets::Offsets;
use crate::simulate::{ROWS_TO_SPREAD, Stream, parts, runs, stream};
use crate::{Result, parallel};

/// Subjects take only nanoseconds each, so a fixed run of them shares its random streams.
const RUN: usize = 8192;

/// The number of failures before a success.
#[derive(Debug, Clone, Copy)]
struct Geometric {
    scale: f64,
}

impl Geometric {
    fn new(failure: f64) -> Self {
        Self {
            scale: 1.0 / failure.ln().abs(),
        }
    }

    /// Saturates, so that sums of a few draws cannot overflow.
    #[inline]
    fn draw(self, stream: &mut Stream) -> usize {
        let unit: f64 = Exp1.sample(stream);
        (unit * self.scale) as u32 as usize
    }
}

/// A supply of independent looks at one state.
struct Looks {
    state: u8,
    /// The chance of a miss, times 2⁶⁴.
    miss: u64,
    stream: Stream,
    drawn: [u8; 1024],
    used: usize,
}

impl Looks {
    fn new(state: u8, miss: f64, stream: Stream) -> Self {
        let (miss, drawn) = ((miss * 2f64.powi(64)) as u64, [0; 1024]);
        Self {
            state,
            miss,
            stream,
            drawn,
            used: drawn.len(),
        }
    }

    /// Compares 64 uniform numbers with the chance of a miss at once, a binary digit at a time.
    /// Each digit settles half of those left, so that this takes about eight words.
    fn sightings(miss: u64, stream: &mut Stream) -> u64 {
        let (mut seen, mut tied) = (0, u64::MAX);
        for place in (0..64).rev() {
            let digit = ((miss >> place) & 1).wrapping_neg();
            let digits = stream.next_u64();
            seen |= tied & digits & !digit;
            tied &= !(digits ^ digit);
            // Testing only now and then makes the number of rounds predictable.
            if place % 4 == 0 && place < 56 && tied == 0 {
                break;
            }
        }
        seen | tied
    }

    #[cold]
    fn restock(&mut self) {
        const LOW_BITS: u64 = u64::MAX / 255;
        for looks in self.drawn.as_chunks_mut::<64>().0 {
            let seen = Self::sightings(self.miss, &mut self.stream);
            for (shift, eight) in looks.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                *eight = (((seen >> shift) & LOW_BITS) * u64::from(self.state)).to_le_bytes();
            }
        }
        self.used = 0;
    }

    /// Writes `count` looks at the start of `out`, and may overwrite the rest of it.
    #[inline]
    fn write(&mut self, mut out: &mut [u8], mut count: usize) {
        loop {
            if self.used + WINDOW > self.drawn.len() {
                self.restock();
            }
            let (source, taken) = (&self.drawn[self.used..][..WINDOW], count.min(WINDOW));
            match out.first_chunk_mut::<WINDOW>() {
                Some(window) => window.copy_from_slice(source),
                None => out[..taken].copy_from_slice(&source[..taken]),
            }
            self.used += taken;
            if count <= WINDOW {
                return;
            }
            (out, count) = (&mut out[WINDOW..], count - WINDOW);
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct TwoState {
    /// The chance of staying in state 1.
    pub stay: f64,
    /// The chance that a look is missed, in each state.
    pub miss: [f64; 2],
    pub seed: u64,
}

impl TwoState {
    /// One of a run's streams: 0 for the stays, 1 and 2 for the looks at those states.
    fn stream(self, first_subject: usize, purpose: usize) -> Stream {
        stream(self.seed, first_subject / RUN * 3 + purpose)
    }

    /// Writes the offsets of sequences that each run until state 2 is seen.
    pub fn measure_uncensored(self, offsets: &mut [i64]) {
        let (stay, wait) = (Geometric::new(self.stay), Geometric::new(self.miss[1]));
        for run in runs(offsets.len().saturating_sub(1), RUN) {
            let (mut stays, mut waits) = (self.stream(run.start, 0), self.stream(run.start, 2));
            for subject in run {
                let looks = 2 + stay.draw(&mut stays) + wait.draw(&mut waits);
                offsets[subject + 1] = offsets[subject] + looks as i64;
            }
        }
    }

    /// Writes every look. Unless `censored`, the offsets are from [`Self::measure_uncensored`].
    pub fn fill(self, out: &mut [u8], offsets: Offsets, censored: bool) -> Result<()> {
        let (stay, spread) = (Geometric::new(self.stay), out.len() > 10 * ROWS_TO_SPREAD);
        parallel::for_each(parts(out, offsets, RUN), spread, |(run, mut out)| {
            let mut stays = self.stream(run.start, 0);
            let mut ones = Looks::new(1, self.miss[0], self.stream(run.start, 1));
            // The wait for a 2 has been drawn already if the sequence ends with it.
            let miss = if censored { self.miss[1] } else { 1.0 };
            let mut twos = Looks::new(2, miss, self.stream(run.start, 2));
            for subject in run {
                let looks = offsets.rows(subject).len();
                let in_one = looks.min(1 + stay.draw(&mut stays));
                ones.write(out, in_one);
                twos.write(&mut out[in_one..], looks - in_one);
                let own;
                (own, out) = out.split_at_mut(looks);
                if let Some(first) = own.first_mut() {
                    *first = 1;
                }
                if let Some(last) = own.last_mut().filter(|_| !censored) {
                    *last = 2;
                }
            }
        })
    }
}
