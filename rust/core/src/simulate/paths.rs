//! Whole paths by Gillespie's method: a holding time, then a jump.
//!
//! A discrete chain is the same with its holding times rounded up to whole steps, since that turns
//! an exponential time into a geometric one. Paths are drawn twice from the same streams, first
//! only to be measured, so that the result is allocated once and a huge one not at all.

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::Rng;
use rand_distr::{Distribution, Exp1};

use super::{Laws, ROWS_TO_SPREAD, check_indices, parts, run_size, runs, stream};
use crate::offsets::Offsets;
use crate::{Error, Result, parallel};

/// How a chain moves under each of its regimes, such as the patterns of its covariates.
#[derive(Debug)]
pub struct Dynamics {
    states: usize,
    discrete: bool,
    /// `[regime, state]`: the mean holding time before rounding, infinite where the state absorbs.
    holding: Vec<f64>,
    jumps: Laws,
}

impl Dynamics {
    /// `targets[state, slot]` are the other states that can come next. `sizes[regime, state, slot]`
    /// are the rates of those moves, or their probabilities in discrete time.
    pub fn new(sizes: &[f64], targets: &[i32], states: usize, discrete: bool) -> Result<Self> {
        let width = targets.len().checked_div(states).unwrap_or(0);
        check_indices(targets, states * width, states, "targets")?;
        let target = |state, slot| targets[state * width + slot] as u32;
        let jumps = Laws::with_outcomes(sizes, states, width, target)?;
        let holding = sizes.chunks(width).map(|sizes| {
            let exit: f64 = sizes.iter().sum();
            let rate = if discrete {
                (-exit.min(1.0)).ln_1p()
            } else {
                exit
            };
            1.0 / rate.abs()
        });
        Ok(Self {
            states,
            discrete,
            holding: holding.collect(),
            jumps,
        })
    }
}

/// Where and when each subject starts, and the stretches of time over which it is followed.
#[derive(Debug, Clone, Copy)]
pub struct Schedule<'a> {
    pub first: &'a [i32],
    pub starts: &'a [f64],
    /// Which of `ends` and `regimes` belong to each subject.
    pub stretches: Offsets<'a>,
    pub ends: &'a [f64],
    pub regimes: &'a [i32],
    /// A path stops after this many jumps.
    pub most_jumps: usize,
}

#[derive(Debug)]
pub struct Simulator<'a> {
    dynamics: &'a Dynamics,
    schedule: Schedule<'a>,
    seed: u64,
}

impl<'a> Simulator<'a> {
    pub fn new(dynamics: &'a Dynamics, schedule: Schedule<'a>, seed: u64) -> Result<Self> {
        let (subjects, states) = (schedule.stretches.subjects(), dynamics.states);
        let regimes = dynamics.holding.len() / states;
        check_indices(schedule.first, subjects, states, "first states")?;
        check_indices(schedule.regimes, schedule.ends.len(), regimes, "regimes")?;
        if schedule.starts.len() != subjects {
            return Err(Error::Model("Each subject needs one starting time.".into()));
        }
        Ok(Self {
            dynamics,
            schedule,
            seed,
        })
    }

    /// Calls `record(jump, time, state)` for at most `most` jumps, and returns how many it made.
    fn follow(&self, subject: usize, most: usize, record: impl FnMut(usize, f64, usize)) -> usize {
        if self.dynamics.discrete {
            self.follow_in::<true>(subject, most, record)
        } else {
            self.follow_in::<false>(subject, most, record)
        }
    }

    #[inline(never)]
    fn follow_in<const STEPS: bool>(
        &self,
        subject: usize,
        most: usize,
        mut record: impl FnMut(usize, f64, usize),
    ) -> usize {
        let Self {
            dynamics,
            schedule,
            seed,
        } = self;
        let mut stream = stream(*seed, subject);
        let (mut state, mut now) = (schedule.first[subject] as usize, schedule.starts[subject]);
        // An infinite holding time must overshoot even an endless stretch.
        let never = if STEPS { 2f64.powi(53) } else { f64::MAX };
        let mut made = 0;
        for stretch in schedule.stretches.rows(subject) {
            let end = schedule.ends[stretch].min(never);
            let regime = schedule.regimes[stretch] as usize;
            let (holding, jumps) = (
                &dynamics.holding[regime * dynamics.states..],
                dynamics.jumps.matrix(regime),
            );
            while made < most {
                let unit: f64 = Exp1.sample(&mut stream);
                let held = unit * holding[state];
                now += if STEPS {
                    held as i64 as f64 + 1.0
                } else {
                    held
                };
                if now > end {
                    break;
                }
                state = jumps.draw(state, stream.next_u64());
                record(made, now, state);
                made += 1;
            }
            // Holding times have no memory, so the one that overshot is drawn afresh from here.
            now = end;
        }
        made
    }

    /// Whether every path is sure to make the most jumps allowed.
    fn never_stops_early(&self) -> bool {
        let Schedule {
            stretches, ends, ..
        } = self.schedule;
        // With longer holding times than this, a clock could run past the end of its range.
        let brisk = self.dynamics.holding.iter().all(|&mean| mean < 1e6);
        brisk
            && stretches
                .iter()
                .all(|own| ends[own].last() == Some(&f64::INFINITY))
    }

    /// The offsets of the paths, with a row for each start and jump, or `None` past `limit` rows.
    pub fn measure(&self, limit: usize) -> Result<Option<Vec<i64>>> {
        let (subjects, most) = (
            self.schedule.first.len(),
            self.schedule.most_jumps.min(limit),
        );
        let mut offsets = vec![most as i64 + 1; subjects + 1];
        offsets[0] = 0;
        if !self.never_stops_early() {
            let (used, size) = (AtomicUsize::new(0), run_size(subjects));
            let runs = runs(subjects, size).zip(offsets[1..].chunks_mut(size));
            parallel::for_each(runs, subjects > 1000, |(run, lengths)| {
                let (room, mut rows) = (limit.saturating_sub(used.load(Ordering::Relaxed)), 0);
                for (subject, length) in run.zip(lengths) {
                    let most = most.min(room.saturating_sub(rows));
                    *length = 1 + self.follow(subject, most, |_, _, _| ()) as i64;
                    rows += *length as usize;
                }
                used.fetch_add(rows, Ordering::Relaxed);
            })?;
        }
        for subject in 0..subjects {
            offsets[subject + 1] += offsets[subject];
        }
        Ok((offsets[subjects] as usize <= limit).then_some(offsets))
    }

    /// Writes the paths whose offsets [`Self::measure`] gave.
    pub fn fill(&self, offsets: Offsets, times: &mut [f64], states: &mut [i32]) -> Result<()> {
        let (spread, size) = (times.len() > ROWS_TO_SPREAD, run_size(offsets.subjects()));
        let runs = parts(times, offsets, size).zip(parts(states, offsets, size));
        parallel::for_each(runs, spread, |((run, times), (_, states))| {
            let mut start = 0;
            for subject in run {
                let end = start + offsets.rows(subject).len();
                times[start] = self.schedule.starts[subject];
                states[start] = self.schedule.first[subject];
                let (times, states) = (&mut times[start + 1..end], &mut states[start + 1..end]);
                self.follow(subject, times.len(), move |jump, time, state| {
                    (times[jump], states[jump]) = (time, state as i32);
                });
                start = end;
            }
        })
    }
}

/// For each look, the row of its subject's path that holds then. Both rise in time.
pub fn locate(
    out: &mut [i64],
    (paths, jump_times): (Offsets, &[f64]),
    (looks, look_times): (Offsets, &[f64]),
) -> Result<()> {
    if paths.subjects() != looks.subjects() {
        return Err(Error::Data("Each path needs its own looks.".into()));
    }
    for (path, looks) in paths.iter().zip(looks.iter()) {
        let mut row = path.start;
        for look in looks {
            while row + 1 < path.end && jump_times[row + 1] <= look_times[look] {
                row += 1;
            }
            out[look] = row as i64;
        }
    }
    Ok(())
}
