//! The M-step, and the EM loop around it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::vector::NO_WEIGHT;
use super::{Engine, require_length};
use crate::{Error, Result, interrupt};

/// Extrapolation changes no logarithm by more than this, so that no value is lost to zero.
const LONGEST_LEAP: f64 = 8.0;

/// The factor by which the bound on an extrapolation's length grows or shrinks.
const STRIDE_FACTOR: f64 = 4.0;

/// What the M-step may change, with an entry for each value.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// A value of group -1 is held, as effects always are. The rates of a group keep their ratios.
    pub groups: &'a [i64],
    /// No sd falls below its entry.
    pub floors: &'a [f64],
}

impl Limits<'_> {
    pub(super) fn is_free(&self, value: usize) -> bool {
        self.groups[value] >= 0
    }

    fn of(&self, values: &Range<usize>) -> Self {
        Self {
            groups: &self.groups[values.clone()],
            floors: &self.floors[values.clone()],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stopping {
    pub max_iter: usize,
    /// The gain in log-likelihood still to come that counts as converged.
    pub tol: f64,
    /// Whether to extrapolate, by SQUAREM (Varadhan and Roland, 2008).
    pub accelerate: bool,
}

/// Where EM ended.
pub struct Climb {
    pub values: Vec<f64>,
    /// That of `values`; or `None` after plain steps with no tolerance, which do not need it.
    pub loglik: Option<f64>,
    /// The number of E-steps.
    pub iterations: usize,
    pub converged: bool,
}

/// Where a value is extrapolated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Linear,
    Log,
    /// A log scale with a floor.
    Spread,
}

/// Shares among the free entries of a law what the held ones leave, in proportion to `count`,
/// which is given a position and its value. Zeros stay zero, and without weight nothing changes.
pub(super) fn share_out(
    values: &mut [f64],
    law: &[usize],
    limits: Limits,
    count: impl Fn(usize, f64) -> f64,
) {
    let (mut left, mut total) = (1.0, 0.0);
    for &k in law {
        match limits.is_free(k) {
            true if values[k] > 0.0 => total += count(k, values[k]),
            _ => left -= values[k],
        }
    }
    if total > NO_WEIGHT && left > 0.0 {
        for &k in law {
            if limits.is_free(k) && values[k] > 0.0 {
                values[k] = left * (count(k, values[k]) / total);
            }
        }
    }
}

/// A model with its limits, arranged for repeated M-steps.
struct Climber<'a> {
    engine: &'a Engine,
    limits: Limits<'a>,
    /// The free rates of each group.
    groups: Vec<Vec<usize>>,
    /// The moves out of each state of a discrete chain.
    rows: Vec<Vec<usize>>,
    initial: Vec<usize>,
}

/// One E-step and M-step.
struct Point {
    values: Vec<f64>,
    loglik: f64,
    sums: Vec<f64>,
    next: Vec<f64>,
}

impl Point {
    /// The gain up to `later`, or zero if that is within rounding error.
    fn gain(&self, later: &Self) -> f64 {
        let gain = later.loglik - self.loglik;
        if gain > 4.0 * f64::EPSILON * self.loglik.abs() {
            gain
        } else {
            0.0
        }
    }
}

/// A climb so far.
struct Path {
    here: Point,
    iterations: usize,
    converged: bool,
}

impl<'a> Climber<'a> {
    fn new(engine: &'a Engine, values: &[f64], limits: Limits<'a>) -> Result<Self> {
        require_length("the values", values.len(), engine.values)?;
        require_length("the groups", limits.groups.len(), engine.values)?;
        require_length("the floors", limits.floors.len(), engine.values)?;
        let chain = &engine.chain;
        let (mut groups, mut rows) = (BTreeMap::<_, Vec<_>>::new(), vec![Vec::new(); chain.states]);
        for (m, &(from, _)) in chain.moves.iter().enumerate() {
            if chain.discrete {
                rows[from].push(m);
            } else if limits.is_free(m) {
                groups.entry(limits.groups[m]).or_default().push(m);
            }
        }
        Ok(Self {
            engine,
            limits,
            groups: groups.into_values().collect(),
            rows,
            initial: engine.initial_values().collect(),
        })
    }

    fn maximise(&self, values: &[f64], sums: &[f64]) -> Result<Vec<f64>> {
        let (engine, limits, mut values) = (self.engine, self.limits, values.to_vec());
        let (flows, exposures) = sums.split_at(engine.chain.moves.len());
        for group in &self.groups {
            let pooled = |sums: &[f64]| group.iter().map(|&m| values[m] * sums[m]).sum::<f64>();
            let (flow, exposure) = (pooled(flows), pooled(exposures));
            if exposure > NO_WEIGHT {
                group.iter().for_each(|&m| values[m] *= flow / exposure);
            }
        }
        for row in &self.rows {
            if row.iter().any(|&m| values[m] * flows[m] > NO_WEIGHT) {
                let share = |m: usize, base| base * flows[m] / exposures[m].max(f64::MIN_POSITIVE);
                share_out(&mut values, row, limits, share);
            }
        }
        let gradient = &sums[engine.initial_sums()];
        let count = |k, chance| chance * gradient[k - self.initial[0]];
        share_out(&mut values, &self.initial, limits, count);
        for term in &engine.terms {
            let (own, sums) = (&mut values[term.values.clone()], &sums[term.sums.clone()]);
            term.family().maximise(own, sums, limits.of(&term.values))?;
        }
        Ok(values)
    }

    /// `None` if the log-likelihood is -∞.
    fn visit(&self, values: Vec<f64>) -> Result<Option<Point>> {
        interrupt::check()?;
        let (loglik, sums) = self.engine.statistics(&values)?;
        if !loglik.is_finite() {
            return Ok(None);
        }
        let next = self.maximise(&values, &sums)?;
        Ok(Some(Point {
            values,
            loglik,
            sums,
            next,
        }))
    }

    /// Takes one plain step, and returns the point left behind.
    fn step(&self, path: &mut Path) -> Result<Option<Point>> {
        path.iterations += 1;
        let next = self.visit(path.here.next.clone())?;
        Ok(next.map(|next| std::mem::replace(&mut path.here, next)))
    }

    /// Gains shrink geometrically near an optimum, so their ratio tells how much is still to come.
    fn climb_plainly(&self, path: &mut Path, stopping: Stopping) -> Result<()> {
        let mut last_gain = 0.0;
        while path.iterations < stopping.max_iter && !path.converged {
            let Some(before) = self.step(path)? else {
                break;
            };
            let gain = before.gain(&path.here);
            let is_small = gain == 0.0 || gain < stopping.tol * (1.0 - gain / last_gain);
            (path.converged, last_gain) = (stopping.tol > 0.0 && is_small, gain);
        }
        Ok(())
    }

    fn climb_by_leaps(&self, path: &mut Path, stopping: Stopping) -> Result<()> {
        let scales = self.scales();
        // `slowest` estimates 1 / (1 - EM's rate of convergence).
        let (mut bound, mut slowest) = (1.0, 1.0_f64);
        while path.iterations < stopping.max_iter && !path.converged {
            let Some(start) = self.step(path)? else { break };
            let plain_gain = start.gain(&path.here);
            if path.iterations == stopping.max_iter {
                break;
            }
            let (values, length) = self.extrapolate(&scales, &start, &path.here, bound);
            path.iterations += 1;
            match self.visit(values)? {
                Some(leap) if leap.loglik >= path.here.loglik => {
                    (path.here, slowest) = (leap, slowest.max(length));
                    bound *= if length == bound { STRIDE_FACTOR } else { 1.0 };
                }
                _ => bound = (length / STRIDE_FACTOR).max(1.0),
            }
            let to_come = start.gain(&path.here).max(plain_gain * slowest);
            path.converged = to_come < stopping.tol;
            if path.iterations < stopping.max_iter && !path.converged && self.step(path)?.is_none()
            {
                break;
            }
        }
        Ok(())
    }

    fn scales(&self) -> Vec<Scale> {
        let chain = &self.engine.chain;
        let mut scales = vec![Scale::Log; self.engine.initial_values().end];
        scales[chain.moves.len()..chain.values()].fill(Scale::Linear);
        for term in &self.engine.terms {
            scales.extend((0..term.values.len()).map(|k| term.family().scale(k)));
        }
        scales
    }

    /// Follows the curve through two plain steps, and returns valid values and the length taken.
    ///
    /// Steps are measured by the information. Otherwise a probability on its way to zero, whose
    /// logarithm falls for ever, would set the length for all.
    fn extrapolate(
        &self,
        scales: &[Scale],
        start: &Point,
        second: &Point,
        bound: f64,
    ) -> (Vec<f64>, f64) {
        let information = self.engine.derivatives(&second.values, &second.sums).1;
        let steps = |k: usize| {
            let (a, b, c) = (start.values[k], second.values[k], second.next[k]);
            match scales[k] {
                Scale::Linear => (b - a, c - b),
                _ if a.min(b).min(c) > NO_WEIGHT => ((b / a).ln(), (c / b).ln()),
                _ => (0.0, 0.0),
            }
        };
        let steps: Vec<_> = (0..scales.len()).map(steps).collect();
        let (mut speed, mut bend) = (0.0, f64::MIN_POSITIVE);
        for (&(first, then), weight) in steps.iter().zip(information) {
            speed += weight * first * first;
            bend += weight * (then - first).powi(2);
        }
        let length = (speed / bend).sqrt().max(1.0).min(bound);

        let mut values = second.next.clone();
        for (k, (value, (first, then))) in values.iter_mut().zip(steps).enumerate() {
            let leap = 2.0 * (length - 1.0) * first + (length * length - 1.0) * (then - first);
            match scales[k] {
                Scale::Linear => *value += leap,
                _ => *value *= leap.clamp(-LONGEST_LEAP, LONGEST_LEAP).exp(),
            }
            if scales[k] == Scale::Spread && leap != 0.0 {
                *value = value.max(self.limits.floors[k]);
            }
        }
        for law in self.rows.iter().chain([&self.initial]) {
            share_out(&mut values, law, self.limits, |_, value| value);
        }
        for term in &self.engine.terms {
            let (own, limits) = (
                &mut values[term.values.clone()],
                self.limits.of(&term.values),
            );
            for law in term.family().laws() {
                share_out(own, law, limits, |_, value| value);
            }
        }
        (values, length)
    }
}

impl Engine {
    /// The M-step, given the sums from [`Engine::statistics`].
    pub fn maximise(&self, values: &[f64], sums: &[f64], limits: Limits) -> Result<Vec<f64>> {
        require_length("the sums", sums.len(), self.sums)?;
        Climber::new(self, values, limits)?.maximise(values, sums)
    }

    /// Climbs from `values`, and fails if their log-likelihood is -∞.
    pub fn em(&self, values: &[f64], limits: Limits, stopping: Stopping) -> Result<Climb> {
        let climber = Climber::new(self, values, limits)?;
        let here = climber.visit(values.to_vec())?.ok_or_else(|| {
            Error::Data("The data are impossible under the starting values.".into())
        })?;
        let mut path = Path {
            here,
            iterations: stopping.max_iter.min(1),
            converged: false,
        };
        if stopping.accelerate {
            climber.climb_by_leaps(&mut path, stopping)?;
        } else {
            climber.climb_plainly(&mut path, stopping)?;
        }

        let mut climb = Climb {
            values: path.here.values,
            loglik: Some(path.here.loglik),
            iterations: path.iterations,
            converged: path.converged,
        };
        // At the limit the last M-step is kept, so that n iterations are n steps.
        if !path.converged && path.iterations == stopping.max_iter && stopping.max_iter > 0 {
            let is_wanted = stopping.tol > 0.0 || stopping.accelerate;
            let loglik = is_wanted
                .then(|| self.loglik(path.here.next[..].into()))
                .transpose()?;
            if loglik != Some(f64::NEG_INFINITY) {
                (climb.values, climb.loglik) = (path.here.next, loglik);
            }
        }
        Ok(climb)
    }
}
