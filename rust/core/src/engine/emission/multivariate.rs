//! Correlated Normal outcomes, of which any may be missing.
//!
//! All the work is on standardised residuals z, with correlation matrix R. For a row, K is the
//! inverse of the part of R that was seen, padded with zeros, and r = K z. Then Σ r and
//! Σ (r rᵀ - K) give both the gradient and, by Fisher's identity, the expected moments of the
//! complete data.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Family;
use super::normal::{SMALLEST_SD, recentred};
use super::regression::Regression;
use crate::engine::em::{Limits, Scale};
use crate::engine::lanes::{Lanes, Tile};
use crate::engine::vector::level::dispatch;
use crate::engine::vector::{Mask, NO_WEIGHT, Vector, each, only, splat};
use crate::{Error, Result};

/// The M-step keeps each column's variance given the others above this share of its own.
const LEAST_PIVOT: f64 = 1e-10;

/// Each state's sums are its weight, its weight in each column, Σ r, Σ (r rᵀ - K), and Σ r times
/// each covariate. Its constants are the means, 1 / sd, the log heights, R, R⁻¹, ln det R, and the
/// effects.
pub struct Multivariate(pub Regression);

/// Splits a slice into runs of the given lengths, and the rest.
fn runs<T, const N: usize>(mut all: &[T], lengths: [usize; N]) -> ([&[T]; N], &[T]) {
    let parts = lengths.map(|length| {
        let (part, rest) = all.split_at(length);
        all = rest;
        part
    });
    (parts, all)
}

/// Fills `inverse` with K for each lane, by Gauss-Jordan elimination. Returns ln det and the
/// smallest pivot, which is positive if the matrix is positive definite.
#[simd]
fn invert<S: Simd>(
    simd: S,
    matrix: &[f64],
    seen: &[Mask<S>],
    inverse: &mut [Vector<S>],
) -> (Vector<S>, Vector<S>) {
    let (p, one) = (seen.len(), splat(simd, 1.0));
    for a in 0..p {
        for b in 0..p {
            inverse[a * p + b] = only(seen[a] & seen[b], splat(simd, matrix[a * p + b]));
        }
    }
    let (mut ln_det, mut product, mut least) = (splat(simd, 0.0), one, one);
    for k in 0..p {
        let pivot = seen[k].select(inverse[k * p + k], one);
        least = pivot.simd_gt(0.0).select(least.min(pivot), -one);
        product *= pivot;
        // Sixteen pivots that are above rounding error cannot underflow.
        if k % 16 == 15 || k + 1 == p {
            ln_det += each(std::mem::replace(&mut product, one), f64::ln);
        }
        let scale = only(seen[k], pivot.recip());
        inverse[k * p + k] = one;
        for entry in &mut inverse[k * p..][..p] {
            *entry *= scale;
        }
        for a in (0..k).chain(k + 1..p) {
            let factor = -std::mem::replace(&mut inverse[a * p + k], splat(simd, 0.0));
            for b in 0..p {
                inverse[a * p + b] = factor.mul_add(inverse[k * p + b], inverse[a * p + b]);
            }
        }
    }
    (ln_det, least)
}

/// The inverse, ln det and smallest pivot of one whole matrix of `p` rows.
fn invert_whole(matrix: &[f64], p: usize) -> (Vec<f64>, f64, f64) {
    dispatch!(simd => {
        let mut inverse = vec![splat(simd, 0.0); p * p];
        let (ln_det, least) = invert(simd, matrix, &vec![Mask::splat(simd, true); p], &mut inverse);
        (inverse.iter().map(|entry| entry[0]).collect(), ln_det[0], least[0])
    })
}

/// One step of one state.
struct Row<S: Simd> {
    seen: Vec<Mask<S>>,
    any_seen: Mask<S>,
    z: Vec<Vector<S>>,
    r: Vec<Vector<S>>,
    inverse: Vec<Vector<S>>,
    /// Whether `inverse` now holds R⁻¹ in every lane.
    whole: bool,
}

impl<S: Simd> Row<S> {
    fn new(simd: S, p: usize) -> Self {
        let (none, zero) = (Mask::splat(simd, false), splat(simd, 0.0));
        Self {
            seen: vec![none; p],
            any_seen: none,
            z: vec![zero; p],
            r: vec![zero; p],
            inverse: vec![zero; p * p],
            whole: false,
        }
    }

    /// Reads a cell, and returns its log-density.
    #[simd]
    fn read(&mut self, simd: S, data: &Regression, constants: &[f64], cell: usize) -> Vector<S> {
        let p = self.z.len();
        let ([means, scales, heights, matrix, inverse, ln_det], effects) =
            runs(constants, [p, p, p, p * p, p * p, 1]);
        let (mut log, mut all_seen) = (splat(simd, 0.0), Mask::splat(simd, true));
        self.any_seen = !all_seen;
        for (a, column) in data.outcomes.iter().enumerate() {
            let y = column.cells[cell].load(simd);
            let seen = !y.is_nan();
            let excess = data.predict(-y + means[a], data.effects(effects, a), cell);
            (self.seen[a], self.z[a]) = (seen, only(seen, excess * -scales[a]));
            log += only(seen, splat(simd, heights[a]));
            all_seen &= seen;
            self.any_seen |= seen;
        }
        let mut square = splat(simd, ln_det[0]);
        if (self.any_seen & !all_seen).any_true() {
            square = invert(simd, matrix, &self.seen, &mut self.inverse).0;
            self.whole = false;
        } else if !std::mem::replace(&mut self.whole, true) {
            for (entry, &value) in self.inverse.iter_mut().zip(inverse) {
                *entry = splat(simd, value);
            }
        }
        for a in 0..p {
            let mut r = splat(simd, 0.0);
            for (&entry, &z) in self.inverse[a * p..][..p].iter().zip(&self.z) {
                r = entry.mul_add(z, r);
            }
            self.r[a] = r;
            square = r.mul_add(self.z[a], square);
        }
        only(self.any_seen, square.mul_add(-0.5, log))
    }
}

impl Multivariate {
    fn columns(&self) -> usize {
        self.0.outcomes.len()
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let p = self.columns();
        (0..p).flat_map(move |a| (a + 1..p).map(move |b| (a, b)))
    }

    fn mean(&self, column: usize, k: usize) -> usize {
        column * self.0.states.len() + k
    }

    fn sd(&self, column: usize, k: usize) -> usize {
        self.mean(self.columns() + column, k)
    }

    fn correlation(&self, pair: usize, k: usize) -> usize {
        self.sd(self.columns() + pair, k)
    }

    fn effect(&self, column: usize, k: usize) -> usize {
        let pairs = self.columns() * (self.columns() - 1) / 2;
        self.correlation(pairs, 0) + self.mean(column, k) * self.0.covariates.len()
    }

    fn sums_of_a_state(&self) -> usize {
        1 + self.columns() * (2 + self.columns() + self.0.covariates.len())
    }

    fn constants_of_a_state(&self) -> usize {
        1 + self.columns() * (3 + 2 * self.columns() + self.0.covariates.len())
    }

    fn matrix(&self, values: &[f64], k: usize) -> Vec<f64> {
        let p = self.columns();
        let mut matrix = vec![1.0; p * p];
        for (pair, (a, b)) in self.pairs().enumerate() {
            let value = values[self.correlation(pair, k)];
            (matrix[a * p + b], matrix[b * p + a]) = (value, value);
        }
        matrix
    }

    /// Whether state `k`'s means are free, and whether its covariance is.
    fn freedom(&self, k: usize, limits: Limits) -> Result<(bool, bool)> {
        let p = self.columns();
        let all_or_none = |rows: std::ops::Range<usize>| {
            let mut free = rows.map(|row| limits.is_free(self.mean(row, k)));
            let first = free.next() == Some(true);
            free.all(|free| free == first).then_some(first)
        };
        let freedom = all_or_none(0..p).zip(all_or_none(p..2 * p + p * (p - 1) / 2));
        freedom.ok_or_else(|| {
            let message = "EM can hold a multivariate Normal state's means only all together, \
                and likewise its sds and correlations.";
            Error::Model(message.into())
        })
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
        let mut row = Row::new(simd, self.columns());
        let constants = constants.chunks(self.constants_of_a_state());
        for (&state, constants) in self.0.states.iter().zip(constants) {
            row.whole = false;
            for (step, cell) in tile.cells().enumerate() {
                logs[step * d + state] += row.read(simd, &self.0, constants, cell);
            }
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
        let (p, steps) = (self.columns(), tile.steps.len());
        let mut row = Row::new(simd, p);
        let mut moments = vec![splat(simd, 0.0); 1 + p * (2 + p)];
        let mut weighted = vec![splat(simd, 0.0); p * steps];
        let constants = constants.chunks(self.constants_of_a_state());
        let sums = sums.chunks_mut(self.sums_of_a_state());
        for ((&state, constants), sums) in self.0.states.iter().zip(constants).zip(sums) {
            row.whole = false;
            for (step, cell) in tile.cells().enumerate() {
                row.read(simd, &self.0, constants, cell);
                let weight = only(row.any_seen, posteriors[step * d + state]);
                moments[0] += weight;
                for a in 0..p {
                    let product = weight * row.r[a];
                    weighted[a * steps + step] = product;
                    moments[1 + a] += only(row.seen[a], weight);
                    moments[1 + p + a] += product;
                    for (b, sum) in moments[1 + (2 + a) * p..][..p].iter_mut().enumerate() {
                        *sum += product.mul_sub(row.r[b], weight * row.inverse[a * p + b]);
                    }
                }
            }
            for (sum, moment) in sums.iter_mut().zip(&mut moments) {
                *sum += std::mem::replace(moment, splat(simd, 0.0)).reduce_sum();
            }
            for (a, weighted) in weighted.chunks(steps).enumerate() {
                let residuals = (tile.cells().start, weighted);
                self.0
                    .count_effects(simd, residuals, &mut sums[moments.len()..], a);
            }
        }
    }
}

impl Family for Multivariate {
    fn values(&self) -> usize {
        self.effect(self.columns(), 0)
    }

    fn sums(&self, _: usize) -> usize {
        self.0.states.len() * self.sums_of_a_state()
    }

    fn validate(&self, lanes: &Lanes, d: usize) -> Result<()> {
        self.0.validate(lanes, d)
    }

    fn constants(&self, _: usize, values: &[f64]) -> Option<Vec<f64>> {
        let p = self.columns();
        let mut constants = Vec::new();
        for k in 0..self.0.states.len() {
            let sds = (0..p).map(|a| values[self.sd(a, k)]);
            let matrix = self.matrix(values, k);
            let (inverse, ln_det, least) = invert_whole(&matrix, p);
            if least <= 0.0 || sds.clone().any(|sd| sd < f64::MIN_POSITIVE) {
                return None;
            }
            constants.extend((0..p).map(|a| values[self.mean(a, k)]));
            constants.extend(sds.clone().map(f64::recip));
            constants.extend(sds.map(|sd| -(sd * TAU.sqrt()).ln()));
            constants.extend(matrix.into_iter().chain(inverse).chain([ln_det]));
            for a in 0..p {
                constants.extend(self.0.effects(&values[self.effect(a, k)..], 0));
            }
        }
        Some(constants)
    }

    fn score(&self, values: &[f64], sums: &[f64], gradient: &mut [f64], information: &mut [f64]) {
        let p = self.columns();
        for (k, sums) in sums.chunks(self.sums_of_a_state()).enumerate() {
            let ([weight, weights, first, second], effects) = runs(sums, [1, p, p, p * p]);
            let matrix = self.matrix(values, k);
            for a in 0..p {
                let sd = values[self.sd(a, k)];
                let spread: f64 = (a * p..(a + 1) * p).map(|ab| second[ab] * matrix[ab]).sum();
                gradient[self.mean(a, k)] = first[a] / sd;
                gradient[self.sd(a, k)] = spread / sd;
                information[self.mean(a, k)] = weights[a] / (sd * sd);
                information[self.sd(a, k)] = 2.0 * weights[a];
                for (c, sum) in self.0.effects(effects, a).iter().enumerate() {
                    gradient[self.effect(a, k) + c] = sum / sd;
                }
            }
            for (pair, (a, b)) in self.pairs().enumerate() {
                gradient[self.correlation(pair, k)] = second[a * p + b];
                information[self.correlation(pair, k)] = weight[0];
            }
        }
    }

    fn maximise(&self, values: &mut [f64], sums: &[f64], limits: Limits) -> Result<()> {
        let p = self.columns();
        for (k, sums) in sums.chunks(self.sums_of_a_state()).enumerate() {
            let (means_are_free, covariance_is_free) = self.freedom(k, limits)?;
            let ([weight, _, first, second], _) = runs(sums, [1, p, p, p * p]);
            if weight[0] <= NO_WEIGHT {
                continue;
            }
            let matrix = self.matrix(values, k);
            let times_r = |a: usize, vector: &[f64]| -> f64 {
                let row = &matrix[a * p..][..p];
                row.iter().zip(vector).map(|(x, y)| x * y).sum()
            };
            let mut shift = vec![0.0; p];
            for a in (0..p).filter(|_| means_are_free) {
                shift[a] = times_r(a, first) / weight[0];
                values[self.mean(a, k)] += shift[a] * values[self.sd(a, k)];
            }
            if !covariance_is_free {
                continue;
            }
            // The mean of z zᵀ is R + R (Σ r rᵀ - K) R / n.
            let half: Vec<_> = (0..p * p)
                .map(|ab| times_r(ab / p, &second[ab % p * p..]))
                .collect();
            let moment = |a, b| matrix[a * p + b] + times_r(b, &half[a * p..]) / weight[0];
            let mut growth = vec![0.0; p];
            for a in 0..p {
                let (at, old) = (self.sd(a, k), values[self.sd(a, k)]);
                let sd = old * recentred(moment(a, a), shift[a]).sqrt();
                values[at] = sd.max(limits.floors[at]).max(SMALLEST_SD);
                growth[a] = values[at] / old;
            }
            for (pair, (a, b)) in self.pairs().enumerate() {
                let correlation = (moment(a, b) - shift[a] * shift[b]) / growth[a] / growth[b];
                values[self.correlation(pair, k)] = correlation.clamp(-1.0, 1.0);
            }
            let mut shrinkage = LEAST_PIVOT;
            while shrinkage < 2.0 && invert_whole(&self.matrix(values, k), p).2 < LEAST_PIVOT {
                for pair in 0..self.pairs().count() {
                    values[self.correlation(pair, k)] *= (1.0 - shrinkage).max(0.0);
                }
                shrinkage *= 2.0;
            }
        }
        Ok(())
    }

    fn scale(&self, value: usize) -> Scale {
        match value / self.sd(0, 0) {
            1 => Scale::Spread,
            _ => Scale::Linear,
        }
    }
}
