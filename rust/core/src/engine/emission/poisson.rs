//! Poisson counts.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Family;
use super::regression::Regression;
use crate::Result;
use crate::engine::em::{Limits, Scale};
use crate::engine::lanes::{Lanes, Tile};
use crate::engine::packed::Rows;
use crate::engine::vector::{NO_WEIGHT, Vector, exp, for_both, only, splat};

/// Its sums, each by state, are the weighted count, the weighted factor by which the covariates
/// multiply the mean, and the gradient in each effect.
pub struct Poisson(Regression);

impl Family for Poisson {
    fn values(&self) -> usize {
        self.0.states.len() * (1 + self.0.covariates.len())
    }

    fn sums(&self, _: usize) -> usize {
        self.0.states.len() + self.values()
    }

    fn validate(&self, lanes: &Lanes, d: usize) -> Result<()> {
        self.0.validate(lanes, d)
    }

    /// The logarithm of each mean, and then the values.
    fn constants(&self, _: usize, values: &[f64]) -> Option<Vec<f64>> {
        let means = &values[..self.0.states.len()];
        let logs = means.iter().map(|mean| mean.ln());
        let in_range = means.iter().all(|&mean| mean >= 0.0);
        in_range.then(|| logs.chain(values.iter().copied()).collect())
    }

    fn score(&self, values: &[f64], sums: &[f64], gradient: &mut [f64], information: &mut [f64]) {
        let n = self.0.states.len();
        for k in 0..n {
            let pull = if values[k] > 0.0 {
                sums[k] / values[k]
            } else {
                0.0
            };
            gradient[k] = pull - sums[n + k];
            information[k] = values[k] * sums[n + k];
        }
        gradient[n..].copy_from_slice(&sums[2 * n..]);
    }

    fn maximise(&self, values: &mut [f64], sums: &[f64], limits: Limits) -> Result<()> {
        let n = self.0.states.len();
        for k in 0..n {
            if limits.is_free(k) && sums[n + k] > 0.0 && values[k] > 0.0 {
                values[k] = sums[k] / sums[n + k];
            }
        }
        Ok(())
    }

    fn scale(&self, value: usize) -> Scale {
        match value / self.0.states.len() {
            0 => Scale::Log,
            _ => Scale::Linear,
        }
    }
}

impl Poisson {
    pub fn new(data: Regression) -> Result<Self> {
        let is_count = |_, _, y: f64| y.is_nan() || (0.0..f64::INFINITY).contains(&y);
        data.outcomes[0].require(Rows::All, "a negative or infinite count", is_count)?;
        Ok(Self(data))
    }

    /// The linear predictor of the log mean, without its constant, and its exponential.
    #[inline(always)]
    fn factor<S: Simd>(&self, simd: S, effects: &[f64], cell: usize) -> (Vector<S>, Vector<S>) {
        let linear = self.0.predict(splat(simd, 0.0), effects, cell);
        let factor = if effects.is_empty() {
            splat(simd, 1.0)
        } else {
            exp([linear])[0]
        };
        (linear, factor)
    }

    #[simd]
    pub fn add_logs<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        d: usize,
        constants: &[f64],
        logs: &mut [Vector<S>],
    ) {
        let (data, cells) = (&self.0, tile.cells());
        let (n, outcomes) = (data.states.len(), &data.outcomes[0].cells[cells.clone()]);
        let log_factorials = &data.outcomes[0].log_factorials()[cells.clone()];
        for (k, &state) in data.states.iter().enumerate() {
            let (log_mean, mean) = (constants[k], constants[n + k]);
            let effects = data.effects(&constants[2 * n..], k);
            for_both(
                effects.is_empty(),
                #[inline(always)]
                |is_plain| {
                    let effects = if is_plain { &[] } else { effects };
                    for (step, (y, log_factorial)) in
                        outcomes.iter().zip(log_factorials).enumerate()
                    {
                        let y = y.load(simd);
                        let (linear, factor) = self.factor(simd, effects, cells.start + step);
                        let power = only(y.simd_gt(0.0), y * (linear + log_mean));
                        let log = power - factor.mul_add(mean, log_factorial.load(simd));
                        logs[step * d + state] += only(!y.is_nan(), log);
                    }
                },
            );
        }
    }

    #[simd]
    pub fn count<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        (d, constants): (usize, &[f64]),
        posteriors: &[Vector<S>],
        sums: &mut [f64],
    ) {
        let (data, cells) = (&self.0, tile.cells());
        let (n, outcomes) = (data.states.len(), &data.outcomes[0].cells[cells.clone()]);
        let mut residuals = Vec::new();
        for (k, &state) in data.states.iter().enumerate() {
            let (mean, effects) = (constants[n + k], data.effects(&constants[2 * n..], k));
            let (mut counts, mut factors) = (splat(simd, 0.0), splat(simd, 0.0));
            if !effects.is_empty() {
                residuals.resize(outcomes.len(), splat(simd, 0.0));
            }
            for_both(
                effects.is_empty(),
                #[inline(always)]
                |is_plain| {
                    let effects = if is_plain { &[] } else { effects };
                    for (step, y) in outcomes.iter().enumerate() {
                        let (y, weight) = (y.load(simd), posteriors[step * d + state]);
                        let factor = self.factor(simd, effects, cells.start + step).1;
                        // A state whose mean is vast has no weight, though the underflow guard lends it some.
                        let counted = !y.is_nan() & weight.simd_gt(NO_WEIGHT);
                        let (count, factor) =
                            (only(counted, weight * y), only(counted, weight * factor));
                        counts += count;
                        factors += factor;
                        if !effects.is_empty() {
                            residuals[step] = factor.mul_add(-mean, count);
                        }
                    }
                },
            );
            sums[k] += counts.reduce_sum();
            sums[n + k] += factors.reduce_sum();
            data.count_effects(simd, (cells.start, &residuals), &mut sums[2 * n..], k);
        }
    }
}
