//! The emission vector of each row: a product of terms.

mod multivariate;
mod normal;
mod poisson;
mod regression;
mod table;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::em::{Limits, Scale};
use super::lanes::{Lanes, Tile};
use super::packed::{Codes, Numbers};
use super::vector::{BATCH, Number, Vector, splat};
use crate::Result;
use multivariate::Multivariate;
use normal::Normal;
use poisson::Poisson;
use regression::Regression;
use table::Table;

/// What a family does once for each evaluation. `d` is the chain's number of states.
pub(super) trait Family {
    fn values(&self) -> usize;
    fn sums(&self, d: usize) -> usize;
    fn validate(&self, lanes: &Lanes, d: usize) -> Result<()>;
    /// What the loops over rows need, or `None` if the values are out of range.
    fn constants(&self, d: usize, values: &[f64]) -> Option<Vec<f64>>;
    fn score(&self, values: &[f64], sums: &[f64], gradient: &mut [f64], information: &mut [f64]);
    fn maximise(&self, values: &mut [f64], sums: &[f64], limits: Limits) -> Result<()>;
    fn scale(&self, value: usize) -> Scale;
    /// The positions of the values that must sum to one, for each such law.
    fn laws(&self) -> &[Vec<usize>] {
        &[]
    }
}

enum Kind {
    Normal(Normal),
    Poisson(Poisson),
    Multivariate(Multivariate),
    Table(Table),
}

/// One factor of the emission vector. It is 1 for other states, and where the outcome is missing.
#[derive(Clone)]
pub struct Term(Arc<Kind>);

impl Term {
    /// Values: `mean[state]`, `sd[state]`, effects on the mean `[state, covariate]`.
    pub fn normal(
        y: Arc<Numbers>,
        states: Vec<usize>,
        covariates: Vec<Arc<Numbers>>,
    ) -> Result<Self> {
        let data = Regression::new(vec![y], states, covariates)?;
        Ok(Self(Arc::new(Kind::Normal(Normal(data)))))
    }

    /// Values: `mean[state]`, effects on the log mean `[state, covariate]`.
    pub fn poisson(
        y: Arc<Numbers>,
        states: Vec<usize>,
        covariates: Vec<Arc<Numbers>>,
    ) -> Result<Self> {
        let data = Regression::new(vec![y], states, covariates)?;
        Ok(Self(Arc::new(Kind::Poisson(Poisson::new(data)?))))
    }

    /// Values: `mean[column, state]`, `sd[column, state]`, `correlation[pair, state]`, and effects
    /// on the mean `[column, state, covariate]`. Pairs run along the rows of the upper triangle.
    pub fn multivariate_normal(
        y: Vec<Arc<Numbers>>,
        states: Vec<usize>,
        covariates: Vec<Arc<Numbers>>,
    ) -> Result<Self> {
        let data = Regression::new(y, states, covariates)?;
        Ok(Self(Arc::new(Kind::Multivariate(Multivariate(data)))))
    }

    /// Values: the probability of each (state, symbol) entry. A state with an entry cannot emit
    /// the symbols for which it has none.
    pub fn categorical(
        y: Arc<Codes>,
        symbols: usize,
        entries: Vec<(usize, usize)>,
    ) -> Result<Self> {
        let table = Table::categorical(y, symbols, entries)?;
        Ok(Self(Arc::new(Kind::Table(table))))
    }

    /// No values: 1 where `sets[code][state]`, and 0 elsewhere.
    pub fn allowed(y: Arc<Codes>, sets: Vec<Vec<bool>>) -> Result<Self> {
        Ok(Self(Arc::new(Kind::Table(Table::allowed(y, sets)?))))
    }

    fn family(&self) -> &dyn Family {
        match &*self.0 {
            Kind::Normal(family) => family,
            Kind::Poisson(family) => family,
            Kind::Multivariate(family) => family,
            Kind::Table(family) => family,
        }
    }
}

/// A term, and where its values and sums lie among the model's.
pub(super) struct Placed {
    term: Term,
    pub values: Range<usize>,
    pub sums: Range<usize>,
}

impl Placed {
    pub fn new(
        term: Term,
        lanes: &Lanes,
        d: usize,
        (values, sums): (usize, usize),
    ) -> Result<Self> {
        let family = term.family();
        family.validate(lanes, d)?;
        Ok(Self {
            values: values..values + family.values(),
            sums: sums..sums + family.sums(d),
            term,
        })
    }

    pub fn family(&self) -> &dyn Family {
        self.term.family()
    }
}

/// The terms under given values. A tile's buffers are indexed by step and then by state.
pub(super) struct Emission<'a> {
    states: usize,
    terms: Vec<(&'a Placed, Vec<f64>)>,
    /// Further log-densities, `[row, state]`.
    block: Option<&'a [f64]>,
    /// Whether tables hold logarithms, as every other term gives.
    all_logs: bool,
}

impl<'a> Emission<'a> {
    /// `None` if the values are out of range.
    pub fn new(
        states: usize,
        terms: &'a [Placed],
        values: &[f64],
        block: Option<&'a [f64]>,
    ) -> Option<Self> {
        let prepare = |placed: &'a Placed| {
            let constants = placed
                .family()
                .constants(states, &values[placed.values.clone()])?;
            Some((placed, constants))
        };
        Some(Self {
            states,
            terms: terms.iter().map(prepare).collect::<Option<_>>()?,
            block,
            all_logs: false,
        })
    }

    /// Makes [`Self::logs`] include the tables.
    pub fn take_logs(&mut self) {
        for (placed, constants) in &mut self.terms {
            if let Kind::Table(_) = *placed.term.0 {
                constants.iter_mut().for_each(|entry| *entry = entry.ln());
            }
        }
        self.all_logs = true;
    }

    /// Fills `logs` with the sum of the terms that give logarithms.
    #[simd]
    pub fn logs<S: Simd>(&self, simd: S, tile: &Tile, logs: &mut [Vector<S>]) {
        let d = self.states;
        let mut terms = &self.terms[..];
        // The commonest terms write where the others add, which saves a pass.
        match (
            self.block,
            terms
                .first()
                .map(|(placed, constants)| (&*placed.term.0, constants)),
        ) {
            (Some(block), _) => read_block(simd, tile, d, block, logs),
            (None, Some((Kind::Table(term), table))) if self.all_logs => {
                term.combine(
                    simd,
                    (tile, d, table),
                    logs,
                    #[inline(always)]
                    |_, log| log,
                );
                terms = &terms[1..];
            }
            (None, Some((Kind::Normal(term), constants))) if term.0.states.len() == d => {
                term.combine(
                    simd,
                    (tile, d, constants),
                    logs,
                    #[inline(always)]
                    |_, log| log,
                );
                terms = &terms[1..];
            }
            _ => logs.fill(splat(simd, 0.0)),
        }
        for (placed, constants) in terms {
            match &*placed.term.0 {
                Kind::Normal(term) => term.combine(
                    simd,
                    (tile, d, constants),
                    logs,
                    #[inline(always)]
                    |sum, log| sum + log,
                ),
                Kind::Poisson(term) => term.add_logs(simd, tile, d, constants, logs),
                Kind::Multivariate(term) => term.add_logs(simd, tile, d, constants, logs),
                Kind::Table(term) if self.all_logs => term.combine(
                    simd,
                    (tile, d, constants),
                    logs,
                    #[inline(always)]
                    |sum, log| sum + log,
                ),
                Kind::Table(_) => {}
            }
        }
    }

    /// Fills `densities`, each row divided by a factor that keeps it in range, and returns the sum
    /// of the logarithms of those factors.
    #[simd]
    pub fn densities<S: Simd, N: Number<S>>(
        &self,
        simd: S,
        tile: &Tile,
        logs: &mut [Vector<S>],
        densities: &mut [N],
    ) -> Vector<S> {
        let d = self.states;
        let is_table = |(placed, _): &(&Placed, _)| matches!(*placed.term.0, Kind::Table(_));
        let mut shift = splat(simd, 0.0);
        let mut tables =
            self.terms
                .iter()
                .filter_map(|(placed, constants)| match &*placed.term.0 {
                    Kind::Table(term) => Some((term, (tile, d, &constants[..]))),
                    _ => None,
                });
        let only_tables = self.block.is_none() && self.terms.iter().all(is_table);
        if let Some((term, at)) = only_tables.then(|| tables.next()).flatten() {
            term.combine(
                simd,
                at,
                densities,
                #[inline(always)]
                |_, factor| N::new(factor),
            );
        } else {
            self.logs(simd, tile, logs);
            shift = exponentiate(simd, d, logs, densities);
        }
        for (term, at) in tables {
            term.combine(
                simd,
                at,
                densities,
                #[inline(always)]
                |product, factor| product * N::new(factor),
            );
        }
        shift
    }

    /// Adds to each term's part of the model's sums.
    pub fn count<S: Simd>(&self, simd: S, tile: &Tile, posteriors: &[Vector<S>], sums: &mut [f64]) {
        let d = self.states;
        for (placed, constants) in &self.terms {
            let sums = &mut sums[placed.sums.clone()];
            match &*placed.term.0 {
                Kind::Normal(term) => term.count(simd, tile, (d, constants), posteriors, sums),
                Kind::Poisson(term) => term.count(simd, tile, (d, constants), posteriors, sums),
                Kind::Multivariate(term) => {
                    term.count(simd, tile, (d, constants), posteriors, sums)
                }
                Kind::Table(term) => term.count(simd, tile, d, posteriors, sums),
            }
        }
    }
}

/// Fills `densities` with each row of `logs` less its largest entry, exponentiated. Returns the sum
/// of those entries.
#[simd]
fn exponentiate<S: Simd, N: Number<S>>(
    simd: S,
    d: usize,
    logs: &[Vector<S>],
    densities: &mut [N],
) -> Vector<S> {
    let (mut shift, steps) = (splat(simd, 0.0), logs.len() / d);
    for first in (0..steps).step_by(BATCH) {
        // A batch that reaches past the end repeats the last row.
        let starts: [_; BATCH] = std::array::from_fn(|k| (first + k).min(steps - 1) * d);
        let rows: [_; BATCH] = std::array::from_fn(|k| &logs[starts[k]..][..d]);
        let mut tops = [splat(simd, f64::MIN); BATCH];
        for state in 0..d {
            for (top, row) in tops.iter_mut().zip(rows) {
                *top = top.max(row[state]);
            }
        }
        for state in 0..d {
            let mut batch = tops;
            for (entry, row) in batch.iter_mut().zip(rows) {
                *entry = row[state] - *entry;
            }
            let (batch, out) = (N::exp_batch(batch), &mut densities[state..]);
            for k in 0..BATCH {
                out[starts[k]] = batch[k];
            }
        }
        for &top in tops.iter().take(steps - first) {
            shift += top;
        }
    }
    shift
}

/// A row that has NaN or +∞ for any state is out of range, and so is made impossible.
#[simd]
fn read_block<S: Simd>(simd: S, tile: &Tile, d: usize, block: &[f64], logs: &mut [Vector<S>]) {
    tile.read(simd, d, block, logs);
    for row in logs.chunks_mut(d) {
        let mut wrong = !row[0].simd_lt(f64::INFINITY);
        for log in &*row {
            wrong |= !log.simd_lt(f64::INFINITY);
        }
        if wrong.any_true() {
            for log in row {
                *log = wrong.select(splat(simd, f64::NEG_INFINITY), *log);
            }
        }
    }
}
