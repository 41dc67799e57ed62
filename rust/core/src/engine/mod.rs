//! The one engine behind every model: a first-row law, and then for each row a transition operator
//! and an emission vector. `docs/engine.md` explains how it works.

mod chain;
mod em;
mod emission;
mod lanes;
mod packed;
mod passes;
mod transition;
mod vector;

use std::ops::Range;
use std::sync::Arc;

pub use chain::{Chain, Column, kind};
pub use em::{Climb, Limits, Stopping};
pub use emission::Term;
pub use lanes::Lanes;
pub use packed::{Codes, Numbers};
pub use vector::level::{set_simd_level, simd_levels};

use crate::interrupt::Watch;
use crate::{Error, Result};
use emission::{Emission, Placed};
use passes::{Given, Goal, Pool, Totals, forward_backward};
use vector::{LANES, Sparse};

/// A chunk has at least about this many multiplications, so that handing it out costs little.
const CHUNK_WORK: usize = 30_000;

/// The multiplications that repay waking another thread.
const THREAD_WORK: usize = 1_000_000;

/// Below this share of non-zero entries, a list of them beats the whole matrix.
const SPARSE_DENSITY: f64 = 0.2;

/// A model's structure, bound to data.
pub struct Engine {
    lanes: Arc<Lanes>,
    chain: Chain,
    terms: Vec<Placed>,
    weights: Option<Vec<f64>>,
    /// How many values the model has, and how many sums its E-step has.
    values: usize,
    sums: usize,
    pattern: Sparse,

    /// Runs of blocks that are summed together, whatever the number of threads. A block with seams
    /// is a chunk by itself.
    chunks: Vec<Range<usize>>,
    is_large: bool,
    pool: Pool,
}

/// What the likelihood depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// Each move's base, the effects, the initial law, and then each term's values.
    pub values: &'a [f64],
    /// Further log-densities, `[row, state]`.
    pub block: Option<&'a [f64]>,
    /// Replaces the initial law, as `[subject, state]`.
    pub initial: Option<&'a [f64]>,
}

impl<'a> From<&'a [f64]> for Inputs<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self {
            values,
            block: None,
            initial: None,
        }
    }
}

/// The log-likelihood and its derivatives, which are all zero where it is -∞.
pub struct Score {
    pub loglik: f64,
    /// Every value is treated as free, the entries of a law included.
    pub gradient: Vec<f64>,
    /// What complete data would tell of each value, on its own scale.
    pub information: Vec<f64>,
    /// The gradient in [`Inputs::initial`], or empty.
    pub initial: Vec<f64>,
}

fn require_length(what: &str, length: usize, expected: usize) -> Result<()> {
    if length == expected {
        return Ok(());
    }
    Err(Error::Model(format!(
        "Expected {expected} entries in {what}, not {length}."
    )))
}

impl Engine {
    /// `weights` has a positive number for each subject.
    pub fn new(
        lanes: Arc<Lanes>,
        chain: Chain,
        terms: Vec<Term>,
        weights: Option<Vec<f64>>,
    ) -> Result<Self> {
        chain.validate(&lanes)?;
        if let Some(weights) = &weights {
            require_length("the weights", weights.len(), lanes.subjects())?;
            if let Some(subject) = weights.iter().position(|&w| !(w > 0.0 && w.is_finite())) {
                return Err(Error::Data(format!(
                    "The weight of subject {subject} is not a positive number."
                )));
            }
        }
        let d = chain.states;
        let (mut values, mut sums) = (chain.values() + d, chain.sums() + d);
        let place = |term| {
            let placed = Placed::new(term, &lanes, d, (values, sums))?;
            (values, sums) = (placed.values.end, placed.sums.end);
            Ok(placed)
        };
        let terms: Vec<_> = terms.into_iter().map(place).collect::<Result<_>>()?;

        let pattern = chain.pattern();

        let step_work = match chain.is_uniform() {
            true => d * d + 16 * d * terms.len().max(1),
            false => 64 * (chain.moves.len() + 2 * d),
        };
        // Each chunk returns sums, which must not outweigh its rows.
        let chunk_steps = (CHUNK_WORK / step_work).max(128).max(sums / 64);
        Ok(Self {
            chunks: lanes.chunks(chunk_steps),
            is_large: lanes.cells().saturating_mul(step_work) >= THREAD_WORK,
            pool: Pool::default(),
            lanes,
            chain,
            terms,
            weights,
            values,
            sums,
            pattern,
        })
    }

    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    pub fn states(&self) -> usize {
        self.chain.states
    }

    /// Whether a shared matrix is stored by `pattern`, which always pays if products are costly.
    fn is_sparse(&self, costly: bool) -> bool {
        self.chain.moves_at_most_once() && (costly || self.pattern.density() < SPARSE_DENSITY)
    }

    fn initial_values(&self) -> Range<usize> {
        self.chain.values()..self.chain.values() + self.states()
    }

    /// Where the gradient in the initial law lies among the sums.
    fn initial_sums(&self) -> Range<usize> {
        self.chain.sums()..self.chain.sums() + self.states()
    }

    /// `None` if the inputs are out of range.
    fn given<'a>(&'a self, inputs: Inputs<'a>) -> Result<Option<Given<'a>>> {
        let (
            Inputs {
                values,
                block,
                initial,
            },
            d,
        ) = (inputs, self.states());
        require_length("the values", values.len(), self.values)?;
        if let Some(block) = block {
            require_length("the block", block.len(), self.lanes.rows() * d)?;
        }
        if let Some(laws) = initial {
            require_length("the initial laws", laws.len(), self.lanes.subjects() * d)?;
        }
        let laws = initial.unwrap_or(&values[self.initial_values()]);
        let in_range = values.iter().all(|value| value.is_finite())
            && laws.iter().all(|p| (0.0..f64::INFINITY).contains(p))
            && self.chain.in_range(values);
        let emission = in_range.then(|| Emission::new(d, &self.terms, values, block));
        Ok(emission.flatten().map(|emission| Given {
            engine: self,
            values,
            emission,
            initial,
            watch: (d > if self.chain.is_uniform() { 64 } else { 8 }).then(Watch::default),
        }))
    }

    fn run(&self, inputs: Inputs, goal: Goal, out: Option<&mut [f64]>) -> Result<Option<Totals>> {
        if let Some(out) = &out {
            require_length("the output", out.len(), self.lanes.rows() * self.states())?;
        }
        let given = self.given(inputs)?;
        given
            .map(|given| forward_backward(&given, goal, out))
            .transpose()
    }

    /// The weighted sum over all pieces.
    fn total(&self, logliks: &[[f64; LANES]]) -> f64 {
        let mut sums = [0.0; LANES];
        for (block, logliks) in self.lanes.blocks.iter().zip(logliks) {
            for (lane, piece) in block.pieces.iter().enumerate() {
                let weight = self.weights.as_ref().map_or(1.0, |w| w[piece.subject]);
                sums[lane] += weight * logliks[lane];
            }
        }
        let total: f64 = sums.iter().sum();
        if total.is_finite() {
            total
        } else {
            f64::NEG_INFINITY
        }
    }

    /// Adds up each subject's pieces. With none to add, every subject is impossible.
    fn by_subject(&self, logliks: Option<&[[f64; LANES]]>) -> Vec<f64> {
        let Some(logliks) = logliks else {
            return vec![f64::NEG_INFINITY; self.lanes.subjects()];
        };
        let mut sums = vec![0.0; self.lanes.subjects()];
        for (block, logliks) in self.lanes.blocks.iter().zip(logliks) {
            for (piece, &loglik) in block.pieces.iter().zip(logliks) {
                sums[piece.subject] += if loglik.is_finite() {
                    loglik
                } else {
                    f64::NEG_INFINITY
                };
            }
        }
        sums
    }

    /// Overwrites the rows of impossible subjects.
    fn blank<T: Copy>(&self, logliks: Option<&[[f64; LANES]]>, out: &mut [T], blank: T) {
        let width = out.len() / self.lanes.rows().max(1);
        for (loglik, rows) in self
            .by_subject(logliks)
            .iter()
            .zip(self.lanes.offsets.windows(2))
        {
            if !loglik.is_finite() {
                out[rows[0] * width..rows[1] * width].fill(blank);
            }
        }
    }

    /// -∞ if the inputs are out of range, or the data impossible.
    pub fn loglik(&self, inputs: Inputs) -> Result<f64> {
        let totals = self.run(inputs, Goal::Likelihood, None)?;
        Ok(totals.map_or(f64::NEG_INFINITY, |totals| self.total(&totals.logliks)))
    }

    /// One for each subject, without its weight.
    pub fn subject_logliks(&self, inputs: Inputs) -> Result<Vec<f64>> {
        let totals = self.run(inputs, Goal::Likelihood, None)?;
        Ok(self.by_subject(totals.as_ref().map(|totals| &totals.logliks[..])))
    }

    /// Fills `out`, as `[row, state]`. It is NaN from a subject's first impossible row on.
    pub fn filter(&self, inputs: Inputs, out: &mut [f64]) -> Result<()> {
        if self.run(inputs, Goal::Filter, Some(out))?.is_none() {
            out.fill(f64::NAN);
        }
        Ok(())
    }

    /// Fills `out`, as `[row, state]`. It is NaN throughout an impossible subject.
    pub fn smooth(&self, inputs: Inputs, out: &mut [f64]) -> Result<()> {
        let totals = self.run(inputs, Goal::Smooth, Some(out))?;
        self.blank(
            totals.as_ref().map(|totals| &totals.logliks[..]),
            out,
            f64::NAN,
        );
        Ok(())
    }

    /// Fills `out` with the most probable path. It is -1 throughout an impossible subject.
    pub fn viterbi(&self, inputs: Inputs, out: &mut [i64]) -> Result<()> {
        require_length("the output", out.len(), self.lanes.rows())?;
        let decode = |mut given: Given| {
            given.emission.take_logs();
            passes::viterbi(&given, out)
        };
        let verdicts = self.given(inputs)?.map(decode).transpose()?;
        self.blank(verdicts.as_deref(), out, -1);
        Ok(())
    }

    /// The log-likelihood, the sums and the gradient in the subjects' own initial laws.
    fn expect(
        &self,
        inputs: Inputs,
        mut out: Option<&mut [f64]>,
    ) -> Result<(f64, Vec<f64>, Vec<f64>)> {
        if let Some(totals) = self.run(inputs, Goal::Sums, out.as_deref_mut())? {
            let loglik = self.total(&totals.logliks);
            if loglik.is_finite() {
                return Ok((loglik, totals.sums, totals.initial));
            }
        }
        out.unwrap_or_default().fill(0.0);
        let initial = vec![0.0; inputs.initial.map_or(0, <[f64]>::len)];
        Ok((f64::NEG_INFINITY, vec![0.0; self.sums], initial))
    }

    /// The log-likelihood and the E-step's sums. Both add up over sets of subjects.
    pub fn statistics(&self, values: &[f64]) -> Result<(f64, Vec<f64>)> {
        let (loglik, sums, _) = self.expect(values.into(), None)?;
        Ok((loglik, sums))
    }

    /// `by_block` gets the gradient in [`Inputs::block`].
    pub fn score(&self, inputs: Inputs, by_block: Option<&mut [f64]>) -> Result<Score> {
        let (loglik, sums, initial) = self.expect(inputs, by_block)?;
        let (gradient, information) = match loglik.is_finite() {
            true => self.derivatives(inputs.values, &sums),
            false => (vec![0.0; self.values], vec![0.0; self.values]),
        };
        Ok(Score {
            loglik,
            gradient,
            information,
            initial,
        })
    }

    /// The gradient and the information.
    fn derivatives(&self, values: &[f64], sums: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (mut gradient, mut information) = (vec![0.0; self.values], vec![0.0; self.values]);
        let (own, own_sums) = (..self.chain.values(), &sums[..self.chain.sums()]);
        (self.chain).score(values, own_sums, &mut gradient[own], &mut information);
        for (k, &sum) in self.initial_values().zip(&sums[self.initial_sums()]) {
            (gradient[k], information[k]) = (sum, values[k] * sum);
        }
        for term in &self.terms {
            let (own, sums) = (|| term.values.clone(), &sums[term.sums.clone()]);
            (term.family()).score(
                &values[own()],
                sums,
                &mut gradient[own()],
                &mut information[own()],
            );
        }
        (gradient, information)
    }
}
