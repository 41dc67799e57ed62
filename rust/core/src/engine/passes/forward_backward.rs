//! Likelihoods, posteriors and sums, behind the guard against underflow.
//!
//! The forward recursion adds a floor δ to every probability, which is more than underflow can
//! take away. So the true likelihood lies between the computed one and the part of it that does not
//! pass through any δ. The share that does is at most δ Σ β, summed over rows and states. Where
//! that is negligible the answer is right, and elsewhere the work is done again in [`Wide`].

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use super::Given;
use super::sum_product::SumProduct;
use crate::Result;
use crate::engine::SPARSE_DENSITY;
use crate::engine::lanes::Parts;
use crate::engine::transition::Tabulator;
use crate::engine::vector::level::dispatch;
use crate::engine::vector::{Dense, LANES, Number, Plain, Wide};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Log-likelihoods from the forward sweep alone.
    Likelihood,
    /// Log-likelihoods, with a backward sweep only for the guard.
    GuardedLikelihood,
    Filter,
    Smooth,
    /// The model's sums. An output by row gets the weighted posteriors.
    Sums,
}

pub struct Totals {
    /// The log-likelihood of each piece, by block and lane.
    pub logliks: Vec<[f64; LANES]>,
    pub sums: Vec<f64>,
    /// The gradient in each subject's own initial law, if those were given.
    pub initial: Vec<f64>,
}

/// `out` is `[row, state]`.
pub fn forward_backward(given: &Given, goal: Goal, out: Option<&mut [f64]>) -> Result<Totals> {
    let engine = given.engine;
    let counted = |length| vec![0.0; if goal == Goal::Sums { length } else { 0 }];
    let mut job = Job {
        given,
        chunks: (0..engine.chunks.len()).collect(),
        parts: out.map_or(Vec::new(), |out| {
            engine.lanes.deal(engine.chain.states, out)
        }),
        totals: Totals {
            logliks: vec![[0.0; LANES]; engine.lanes.blocks.len()],
            sums: counted(engine.sums),
            initial: counted(given.initial.map_or(0, <[f64]>::len)),
        },
    };
    dispatch!(simd => {
        job.attempt::<_, Plain<_>>(simd, goal)?;
        if goal == Goal::Likelihood {
            job.attempt::<_, Plain<_>>(simd, Goal::GuardedLikelihood)?;
        }
        job.attempt::<_, Wide<_>>(simd, goal)?;
    });
    Ok(job.totals)
}

struct Job<'a> {
    given: &'a Given<'a>,
    /// Those that are still to do.
    chunks: Vec<usize>,
    parts: Vec<Parts<'a, f64>>,
    totals: Totals,
}

impl Job<'_> {
    /// Takes into the totals the chunks whose answers pass the guard.
    fn attempt<S: Simd, N: Number<S>>(&mut self, simd: S, goal: Goal) -> Result<()> {
        if self.chunks.is_empty() {
            return Ok(());
        }
        let Given { engine, values, .. } = *self.given;
        let (chain, dense) = (&engine.chain, Dense(engine.chain.states));
        let is_sparse = engine.is_sparse(N::EXACT);
        let make = || Tabulator::<S, N>::new(simd, chain, &engine.pattern);
        let mut tabulator = chain.is_uniform().then(|| engine.pool.lease(make));
        let matrix = match &mut tabulator {
            Some(tabulator) if is_sparse => tabulator.matrix(chain, values, &engine.pattern),
            Some(tabulator) => tabulator.matrix(chain, values, &dense),
            None => Vec::new(),
        };
        // Without a backward sweep, the guard needs every state to be within reach at every row.
        let is_zero = |&entry: &N::Scalar| N::splat(simd, entry).value()[0] == 0.0;
        let is_narrow = match chain.is_uniform() {
            true => is_sparse || matrix.iter().any(is_zero),
            false => engine.pattern.density() < SPARSE_DENSITY,
        };
        if !N::EXACT && goal == Goal::Likelihood && is_narrow {
            return Ok(());
        }

        let pass = SumProduct::<S, N> {
            simd,
            given: self.given,
            goal,
            matrix: &matrix,
            number: PhantomData,
        };
        let outcomes = super::solve(&pass, &self.chunks, &mut self.parts)?;
        let seamed = self
            .chunks
            .partition_point(|&chunk| chunk < engine.lanes.neighbours.len());
        let seams_are_sure = outcomes[..seamed].iter().all(|outcome| outcome.is_sure);
        let mut pairs = vec![N::Scalar::default(); matrix.len()];
        for (k, (chunk, outcome)) in std::mem::take(&mut self.chunks)
            .into_iter()
            .zip(outcomes)
            .enumerate()
        {
            if !outcome.is_sure || (k < seamed && !seams_are_sure) {
                self.chunks.push(chunk);
                continue;
            }
            self.totals.logliks[engine.chunks[chunk].clone()].copy_from_slice(&outcome.logliks);
            add(&mut self.totals.sums, &outcome.sums);
            add(&mut pairs, &outcome.pairs);
            for (position, gradient) in outcome.initial {
                self.totals.initial[position] = gradient;
            }
        }
        match (&mut tabulator, goal, &mut self.totals.sums) {
            (Some(tabulator), Goal::Sums, sums) if is_sparse => {
                tabulator.pull_back(simd, chain, (&engine.pattern, &pairs), sums);
            }
            (Some(tabulator), Goal::Sums, sums) => {
                tabulator.pull_back(simd, chain, (&dense, &pairs), sums);
            }
            _ => {}
        }
        Ok(())
    }
}

fn add<T: Copy + std::ops::Add<Output = T>>(totals: &mut [T], parts: &[T]) {
    for (total, &part) in totals.iter_mut().zip(parts) {
        *total = *total + part;
    }
}
