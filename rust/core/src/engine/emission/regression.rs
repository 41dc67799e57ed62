//! Numeric outcomes, the states that emit them, and the covariates of their means.

use std::sync::Arc;

use fearless_simd::prelude::*;

use crate::engine::lanes::Lanes;
use crate::engine::packed::{Numbers, Rows};
use crate::engine::vector::{Vector, only, splat};
use crate::{Error, Result};

pub struct Regression {
    pub outcomes: Vec<Arc<Numbers>>,
    pub states: Vec<usize>,
    pub covariates: Vec<Arc<Numbers>>,
}

impl Regression {
    pub fn new(
        outcomes: Vec<Arc<Numbers>>,
        states: Vec<usize>,
        covariates: Vec<Arc<Numbers>>,
    ) -> Result<Self> {
        let first = outcomes.first();
        let first = first.ok_or_else(|| Error::Model("A term needs an outcome column.".into()))?;
        for column in outcomes.iter().chain(&covariates) {
            column.require_lanes(first.lanes())?;
        }
        for column in &covariates {
            let complaint = "an outcome but a non-finite covariate";
            column.require(Rows::All, complaint, |cell, lane, x| {
                x.is_finite() || outcomes.iter().all(|y| y.cells[cell].0[lane].is_nan())
            })?;
        }
        Ok(Self {
            outcomes,
            states,
            covariates,
        })
    }

    pub fn validate(&self, lanes: &Lanes, d: usize) -> Result<()> {
        for (k, state) in self.states.iter().enumerate() {
            if *state >= d || self.states[..k].contains(state) {
                return Err(Error::Model(format!(
                    "A term's state {state} is repeated, or is not in the chain."
                )));
            }
        }
        self.outcomes[0].require_lanes(lanes)
    }

    /// Run `k` of some values that come in runs of one for each covariate.
    #[inline(always)]
    pub fn effects<'a>(&self, all: &'a [f64], k: usize) -> &'a [f64] {
        &all[k * self.covariates.len()..][..self.covariates.len()]
    }

    /// start + Σ effect · covariate
    #[inline(always)]
    pub fn predict<S: Simd>(&self, start: Vector<S>, effects: &[f64], cell: usize) -> Vector<S> {
        let mut sum = start;
        for (column, &effect) in self.covariates.iter().zip(effects) {
            sum = column.cells[cell].load(start.simd).mul_add(effect, sum);
        }
        sum
    }

    /// Adds Σ residual · covariate to run `k` of `sums`, for residuals from `first_cell` on that
    /// are zero wherever a covariate is missing.
    #[inline(always)]
    pub fn count_effects<S: Simd>(
        &self,
        simd: S,
        (first_cell, residuals): (usize, &[Vector<S>]),
        sums: &mut [f64],
        k: usize,
    ) {
        for (column, total) in self
            .covariates
            .iter()
            .zip(&mut sums[k * self.covariates.len()..])
        {
            let mut sum = splat(simd, 0.0);
            for (x, &residual) in column.cells[first_cell..].iter().zip(residuals) {
                let x = x.load(simd);
                sum = only(x.is_finite(), x).mul_add(residual, sum);
            }
            *total += sum.reduce_sum();
        }
    }
}
