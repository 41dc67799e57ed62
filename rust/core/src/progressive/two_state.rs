//! Simulates the chain that starts in state 1, ends in state 2, and is seen only at some looks.
//!
//! A run of subjects is written in sweeps that do not branch on the data: first the true states,
//! subject by subject, and then the misses, eight looks at a time.

use rand::Rng;
use rand_distr::{Distribution, Exp1};

use crate::offsets::Offsets;
use crate::simulate::{Laws, ROWS_TO_SPREAD, Stream, parts, runs, stream};
use crate::{Result, parallel};

/// Subjects take only nanoseconds each, so a fixed run of them shares its random streams.
const RUN: usize = 4096;

/// States are written this many at a time, which covers most subjects at one go.
const WINDOW: usize = 16;

/// Between the sweeps, a state that is sure to be seen is held this many bits higher.
const SURE: u8 = 2;

/// The lowest bit of each of eight bytes.
const LOW_BITS: u64 = u64::MAX / 255;

/// Two independent geometric numbers, of failures before a success, from one random word.
struct Waits {
    /// The joint law, with each number cut off at [`Self::CUT`].
    head: Laws,
    failure: [f64; 2],
}

impl Waits {
    const CUT: usize = 31;
    const SIDE: usize = Self::CUT + 1;

    fn new(failure: [f64; 2]) -> Result<Self> {
        let [first, second] = failure.map(|chance| {
            let success = |k| if k < Self::CUT { 1.0 - chance } else { 1.0 };
            std::array::from_fn::<_, { Self::SIDE }, _>(|k| chance.powi(k as i32) * success(k))
        });
        let joint: Vec<_> = first.iter().flat_map(|a| second.map(|b| a * b)).collect();
        let head = Laws::new(&joint, 1, joint.len())?;
        Ok(Self { head, failure })
    }

    #[inline(always)]
    fn draw(&self, stream: &mut Stream) -> [usize; 2] {
        let both = self.head.draw(stream.next_u64());
        let waits = [both / Self::SIDE, both % Self::SIDE];
        if waits[0] < Self::CUT && waits[1] < Self::CUT {
            return waits;
        }
        // The stream goes by value, so that the usual case can keep it in registers.
        let continued;
        (continued, *stream) = self.continued(waits, stream.clone());
        continued
    }

    /// A wait has no memory, so one that was cut off goes on as a new one. That saturates, so that
    /// sums of a few cannot overflow.
    #[cold]
    fn continued(&self, mut waits: [usize; 2], mut stream: Stream) -> ([usize; 2], Stream) {
        for (wait, failure) in waits.iter_mut().zip(self.failure) {
            if *wait == Self::CUT {
                let unit: f64 = Exp1.sample(&mut stream);
                *wait += (unit / failure.ln().abs()) as u32 as usize;
            }
        }
        (waits, stream)
    }
}

/// Which of eight looks are seen, from one random word.
struct Sightings {
    patterns: Laws,
    /// Each pattern with a byte for each of its bits.
    bytes: [u64; 256],
}

impl Sightings {
    fn new(miss: f64) -> Result<Self> {
        let chances: [f64; 256] = std::array::from_fn(|pattern| {
            let seen = pattern.count_ones() as i32;
            (1.0 - miss).powi(seen) * miss.powi(8 - seen)
        });
        let spread = |pattern: usize| std::array::from_fn(|bit| (pattern >> bit) as u8 & 1);
        Ok(Self {
            patterns: Laws::new(&chances, 1, chances.len())?,
            bytes: std::array::from_fn(|pattern| u64::from_le_bytes(spread(pattern))),
        })
    }

    #[inline(always)]
    fn draw(&self, stream: &mut Stream) -> u64 {
        self.bytes[self.patterns.draw(stream.next_u64()) % 256]
    }
}

/// Writes `count` copies of `state` at the start of `out`, and may overwrite the rest of it.
#[inline(always)]
fn repeat(out: &mut [u8], state: u8, count: usize) {
    // Out of line, or the two cases would be merged into one call.
    #[cold]
    #[inline(never)]
    fn exactly(out: &mut [u8], state: u8, count: usize) {
        out[..count].fill(state);
    }
    match out.first_chunk_mut() {
        Some(window) if count <= WINDOW => *window = [state; WINDOW],
        _ => exactly(out, state, count),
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
    /// The law of the further looks in state 1, and of the misses before state 2 is seen.
    fn waits(self) -> Result<Waits> {
        Waits::new([self.stay, self.miss[1]])
    }

    /// A run's streams for its waits and for its sightings.
    fn streams(self, first_subject: usize) -> [Stream; 2] {
        [0, 1].map(|purpose| stream(self.seed, first_subject / RUN * 2 + purpose))
    }

    /// Writes the offsets of sequences that each run until state 2 is seen.
    pub fn measure_uncensored(self, offsets: &mut [i64]) -> Result<()> {
        let (waits, mut total) = (self.waits()?, 0);
        let ends = offsets.get_mut(1..).unwrap_or_default();
        for run in runs(ends.len(), RUN) {
            let [mut stream, _] = self.streams(run.start);
            for end in &mut ends[run] {
                let [stays, unseen] = waits.draw(&mut stream);
                total += (2 + stays + unseen) as i64;
                *end = total;
            }
        }
        Ok(())
    }

    /// Writes every look. Unless `censored`, the offsets are from [`Self::measure_uncensored`].
    pub fn fill(self, out: &mut [u8], offsets: Offsets, censored: bool) -> Result<()> {
        let (waits, spread) = (self.waits()?, out.len() > 10 * ROWS_TO_SPREAD);
        let (ones, twos) = (Sightings::new(self.miss[0])?, Sightings::new(self.miss[1])?);
        parallel::for_each(parts(out, offsets, RUN), spread, |(run, out)| {
            let [mut stays, sightings] = self.streams(run.start);
            let in_one = &mut [0; RUN][..run.len()];
            for looks in in_one.iter_mut() {
                *looks = 1 + waits.draw(&mut stays)[0];
            }
            let lengths = offsets.lengths(run);
            if censored {
                write_states::<true>(out, lengths, in_one);
            } else {
                write_states::<false>(out, lengths, in_one);
            }
            if censored && self.miss[0] != self.miss[1] {
                hide(out, sightings, |stream| {
                    ones.draw(stream) | twos.draw(stream) << 1
                });
            } else {
                hide(out, sightings, |stream| ones.draw(stream) * 3);
            }
        })
    }
}

/// Without censoring a sequence ends with the first 2 seen, so the 2s before it are missed already.
#[inline(never)]
fn write_states<const CENSORED: bool>(
    mut out: &mut [u8],
    lengths: impl Iterator<Item = usize>,
    in_one: &[usize],
) {
    for (looks, &in_one) in lengths.zip(in_one).filter(|&(looks, _)| looks > 0) {
        let in_one = looks.min(in_one);
        repeat(out, 1, in_one);
        repeat(&mut out[in_one..], 2 * u8::from(CENSORED), looks - in_one);
        out[0] = 1 << SURE;
        if !CENSORED {
            out[looks - 1] = 2 << SURE;
        }
        out = &mut out[looks..];
    }
}

/// Keeps the states that are sure to be seen, and those whose bit is set in what `seen` gives.
#[inline(always)]
fn hide(out: &mut [u8], mut stream: Stream, seen: impl Fn(&mut Stream) -> u64) {
    let (words, rest) = out.as_chunks_mut::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut apply = |word: &mut [u8; 8]| {
        let states = u64::from_le_bytes(*word);
        *word = ((states >> SURE | states & seen(&mut stream)) & (3 * LOW_BITS)).to_le_bytes();
    };
    for word in words {
        apply(word);
    }
    apply(&mut last);
    rest.copy_from_slice(&last[..rest.len()]);
}
