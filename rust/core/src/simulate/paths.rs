//! Whole paths by Gillespie's method: a holding time, then a jump.
//!
//! A discrete chain is the same with its holding times rounded up to whole steps, since that turns
//! an exponential time into a geometric one. Unless there is a good bound on their size, paths are
//! drawn twice from the same streams, first only to be measured, so that the result is allocated
//! once and a huge one not at all.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::Rng;
use rand_distr::{Distribution, Exp1};

use super::{Laws, ROWS_TO_SPREAD, check_indices, parts, run_size, runs, stream};
use crate::offsets::Offsets;
use crate::{Error, Result, interrupt, parallel};

/// Room for this many rows may be set aside and not used. Until it is written it takes no memory.
const SPARE_ROWS: f64 = 1e7;

/// A long path checks for an interrupt after this many jumps.
const JUMPS_BETWEEN_CHECKS: usize = 1 << 20;

/// How a chain moves under each of its regimes, such as the patterns of its covariates.
#[derive(Debug)]
pub struct Dynamics {
    states: usize,
    discrete: bool,
    /// `[regime, state]`: the mean holding time before rounding, infinite where the state absorbs.
    holding: Vec<f64>,
    /// `[regime]`: the lowest and the highest mean number of jumps in a unit of time.
    pace: Vec<[f64; 2]>,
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
        let exits: Vec<f64> = sizes.chunks(width).map(|own| own.iter().sum()).collect();
        let pace = (exits.chunks(states)).map(|exits| {
            [f64::min, f64::max].map(|pick| exits.iter().copied().fold(exits[0], pick))
        });
        let holding = exits.iter().map(|&exit| {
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
            pace: pace.collect(),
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
    fn follow(
        &self,
        subject: usize,
        most: usize,
        record: impl FnMut(usize, f64, usize),
    ) -> Result<usize> {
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
    ) -> Result<usize> {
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
                if made % JUMPS_BETWEEN_CHECKS == 0 {
                    interrupt::check()?;
                }
            }
            // Holding times have no memory, so the one that overshot is drawn afresh from here.
            now = end;
        }
        Ok(made)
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

    /// Numbers between which the rows of all paths lie, but for a chance of about 1e-15.
    fn bounds(&self) -> [f64; 2] {
        let (schedule, mut means) = (self.schedule, [0.0; 2]);
        for (own, &start) in schedule.stretches.iter().zip(schedule.starts) {
            let mut now = start;
            for stretch in own {
                let (end, regime) = (schedule.ends[stretch], schedule.regimes[stretch] as usize);
                for (mean, pace) in means.iter_mut().zip(self.dynamics.pace[regime]) {
                    // Taking the maximum also turns 0 · ∞ into 0.
                    *mean += (pace * (end - now)).max(0.0);
                }
                now = end;
            }
        }
        let ([low, high], subjects) = (means, schedule.first.len() as f64);
        let most = schedule.most_jumps as f64;
        let fewest = (low.sqrt() - 4.0).max(0.0).powi(2) - 16.0;
        [
            fewest.min(most),
            (high.sqrt() + 5.0).powi(2).min(subjects * most),
        ]
        .map(|jumps| jumps + subjects)
    }

    /// Room for all rows, if it is quicker to set that aside than to measure the paths first.
    pub fn room(&self, limit: usize) -> Option<usize> {
        // Paths that are not measured are written by one thread, which is as quick as two.
        let alone = parallel::threads().min(self.schedule.first.len()) <= 2;
        let [low, high] = self.bounds();
        let is_modest = high < (SPARE_ROWS + 2.0 * low).min(limit as f64);
        (alone && is_modest && !self.never_stops_early()).then_some(high as usize + 1)
    }

    /// The offsets of the paths, with a row for each start and jump, or `None` past `limit` rows.
    pub fn measure(&self, limit: usize) -> Result<Option<Vec<i64>>> {
        if self.bounds()[0] > limit as f64 {
            return Ok(None);
        }
        let (subjects, most) = (
            self.schedule.first.len(),
            self.schedule.most_jumps.min(limit),
        );
        let mut offsets = vec![most as i64 + 1; subjects + 1];
        offsets[0] = 0;
        if !self.never_stops_early() {
            let (used, size) = (AtomicUsize::new(0), run_size(subjects));
            let runs = runs(subjects, size).zip(offsets[1..].chunks_mut(size));
            try_each(runs, subjects > 1000, |(run, lengths)| {
                let (room, mut rows) = (limit.saturating_sub(used.load(Ordering::Relaxed)), 0);
                for (subject, length) in run.zip(lengths) {
                    let most = most.min(room.saturating_sub(rows));
                    *length = 1 + self.follow(subject, most, |_, _, _| ())? as i64;
                    rows += *length as usize;
                }
                used.fetch_add(rows, Ordering::Relaxed);
                Ok(())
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
        try_each(runs, spread, |((run, times), (_, states))| {
            let room = |subject| offsets.rows(subject).len() - 1;
            self.write(run, times, states, room, |_| ())
        })
    }

    /// Writes the paths one after another, and returns their offsets, or `None` if they overflow.
    pub fn fill_unmeasured(
        &self,
        times: &mut [f64],
        states: &mut [i32],
    ) -> Result<Option<Vec<i64>>> {
        let (subjects, most) = (self.schedule.first.len(), self.schedule.most_jumps);
        let mut offsets = Vec::with_capacity(subjects + 1);
        offsets.push(0);
        self.write(
            0..subjects,
            times,
            states,
            |_| most,
            |end| offsets.push(end as i64),
        )?;
        Ok((offsets.last() < Some(&(times.len() as i64))).then_some(offsets))
    }

    /// Writes paths of at most `most(subject)` jumps while there is room, and reports each end.
    fn write(
        &self,
        subjects: Range<usize>,
        times: &mut [f64],
        states: &mut [i32],
        most: impl Fn(usize) -> usize,
        mut ended: impl FnMut(usize),
    ) -> Result<()> {
        let (mut start, mut checked) = (0, 0);
        for subject in subjects {
            let ([time, times @ ..], [state, states @ ..]) =
                (&mut times[start..], &mut states[start..])
            else {
                break;
            };
            (*time, *state) = (self.schedule.starts[subject], self.schedule.first[subject]);
            let most = most(subject).min(times.len());
            start += 1 + self.follow(subject, most, move |jump, time, state| {
                (times[jump], states[jump]) = (time, state as i32);
            })?;
            ended(start);
            if start > checked + JUMPS_BETWEEN_CHECKS {
                checked = start;
                interrupt::check()?;
            }
        }
        Ok(())
    }
}

/// [`parallel::for_each`] for work that may be interrupted part of the way through an item.
fn try_each<I: ExactSizeIterator + Send>(
    items: I,
    spread: bool,
    work: impl Fn(I::Item) -> Result<()> + Sync,
) -> Result<()> {
    let stopped = OnceLock::new();
    parallel::for_each(items, spread, |item| {
        if stopped.get().is_none()
            && let Err(error) = work(item)
        {
            stopped.get_or_init(|| error);
        }
    })?;
    stopped.into_inner().map_or(Ok(()), Err)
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
