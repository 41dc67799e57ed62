//! Normal outcomes.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Family;
use super::regression::Regression;
use crate::Result;
use crate::engine::em::{Limits, Scale};
use crate::engine::lanes::{Lanes, Tile};
use crate::engine::packed::Cell;
use crate::engine::vector::{Mask, NO_WEIGHT, Vector, for_both, only, splat};

/// Keeps the square of an sd, and of its inverse, in range when the floor is zero.
pub const SMALLEST_SD: f64 = 1e-150;

/// Its sums, each by state, are the weight, the weighted residual and its square, and the residual
/// times each covariate. Residuals are from the current mean, so a large mean costs no accuracy.
pub struct Normal(pub Regression);

/// The variance about a mean that has moved by `shift`. When it has moved far the difference is
/// lost in rounding, and a variance that is too large is the safer error.
pub fn recentred(mean_square: f64, shift: f64) -> f64 {
    (mean_square - shift * shift).max(16.0 * f64::EPSILON * mean_square)
}

impl Family for Normal {
    fn values(&self) -> usize {
        self.0.states.len() * (2 + self.0.covariates.len())
    }

    fn sums(&self, _: usize) -> usize {
        self.0.states.len() + self.values()
    }

    fn validate(&self, lanes: &Lanes, d: usize) -> Result<()> {
        self.0.validate(lanes, d)
    }

    /// The mean, 1 / (sd √2), the log of the density's height, and the effects.
    fn constants(&self, _: usize, values: &[f64]) -> Option<Vec<f64>> {
        let n = self.0.states.len();
        let sds = &values[n..2 * n];
        sds.iter().all(|&sd| sd >= f64::MIN_POSITIVE).then(|| {
            let mut constants = Vec::with_capacity(n + values.len());
            constants.extend(&values[..n]);
            constants.extend(sds.iter().map(|sd| FRAC_1_SQRT_2 / sd));
            constants.extend(sds.iter().map(|sd| -(sd * TAU.sqrt()).ln()));
            constants.extend(&values[2 * n..]);
            constants
        })
    }

    fn score(&self, values: &[f64], sums: &[f64], gradient: &mut [f64], information: &mut [f64]) {
        let (n, covariates) = (self.0.states.len(), self.0.covariates.len());
        for k in 0..n {
            let (weight, sd) = (sums[k], values[n + k]);
            let precision = sd.powi(-2);
            gradient[k] = sums[n + k] * precision;
            gradient[n + k] = (sums[2 * n + k] * precision - weight) / sd;
            information[k] = weight * precision;
            information[n + k] = 2.0 * weight;
            for effect in k * covariates..(k + 1) * covariates {
                gradient[2 * n + effect] = sums[3 * n + effect] * precision;
            }
        }
    }

    fn maximise(&self, values: &mut [f64], sums: &[f64], limits: Limits) -> Result<()> {
        let n = self.0.states.len();
        for k in (0..n).filter(|&k| sums[k] > NO_WEIGHT) {
            let shift = if limits.is_free(k) {
                sums[n + k] / sums[k]
            } else {
                0.0
            };
            values[k] += shift;
            if limits.is_free(n + k) {
                let sd = recentred(sums[2 * n + k] / sums[k], shift).sqrt();
                values[n + k] = sd.max(limits.floors[n + k]).max(SMALLEST_SD);
            }
        }
        Ok(())
    }

    fn scale(&self, value: usize) -> Scale {
        match value / self.0.states.len() {
            1 => Scale::Spread,
            _ => Scale::Linear,
        }
    }
}

impl Normal {
    /// Merges each row's log-densities into `logs`.
    #[simd]
    pub fn combine<S: Simd>(
        &self,
        simd: S,
        (tile, d, constants): (&Tile, usize, &[f64]),
        logs: &mut [Vector<S>],
        merge: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
    ) {
        let (data, cells) = (&self.0, tile.cells());
        let (n, outcomes) = (data.states.len(), &data.outcomes[0].cells[cells.clone()]);
        let is_plain = self.is_plain(simd, outcomes);
        for (k, &state) in data.states.iter().enumerate() {
            let (mean, sharpness, height) = (constants[k], constants[n + k], constants[2 * n + k]);
            let effects = data.effects(&constants[3 * n..], k);
            for_both(
                is_plain,
                #[inline(always)]
                |is_plain| {
                    for (step, y) in outcomes.iter().enumerate() {
                        let (y, log) = (y.load(simd), &mut logs[step * d + state]);
                        let effects = if is_plain { &[] } else { effects };
                        let z = data.predict(-y + mean, effects, cells.start + step) * sharpness;
                        let own = z.mul_add(-z, height);
                        *log = merge(
                            *log,
                            if is_plain {
                                own
                            } else {
                                only(y.simd_eq(y), own)
                            },
                        );
                    }
                },
            );
        }
    }

    /// Whether there are no covariates, and no outcome is missing.
    #[inline(always)]
    fn is_plain<S: Simd>(&self, simd: S, outcomes: &[Cell<f64>]) -> bool {
        let mut seen = Mask::splat(simd, true);
        for y in outcomes {
            seen &= y.load(simd).simd_eq(y.load(simd));
        }
        seen.all_true() && self.0.covariates.is_empty()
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
        let is_plain = self.is_plain(simd, outcomes);
        let mut weighted = vec![
            splat(simd, 0.0);
            if data.covariates.is_empty() {
                0
            } else {
                outcomes.len()
            }
        ];
        for (k, &state) in data.states.iter().enumerate() {
            let (mean, effects) = (constants[k], data.effects(&constants[3 * n..], k));
            let mut moments = [splat(simd, 0.0); 3];
            for_both(
                is_plain,
                #[inline(always)]
                |is_plain| {
                    for (step, y) in outcomes.iter().enumerate() {
                        let y = y.load(simd);
                        let (mut weight, mut residual) = (posteriors[step * d + state], y - mean);
                        if !is_plain {
                            residual = -data.predict(-residual, effects, cells.start + step);
                            (weight, residual) =
                                (only(y.simd_eq(y), weight), only(y.simd_eq(y), residual));
                        }
                        let product = weight * residual;
                        moments[0] += weight;
                        moments[1] += product;
                        moments[2] = product.mul_add(residual, moments[2]);
                        if !is_plain && let Some(weighted) = weighted.get_mut(step) {
                            *weighted = product;
                        }
                    }
                },
            );
            for (order, moment) in moments.iter().enumerate() {
                sums[order * n + k] += moment.reduce_sum();
            }
            data.count_effects(simd, (cells.start, &weighted), &mut sums[3 * n..], k);
        }
    }
}
