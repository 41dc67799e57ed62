//! Normalising and comparing the vectors of the forward and backward sweeps.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::engine::vector::{Mask, Number, Vector, splat};

/// The relative difference within which two messages are the same.
const SEAM_TOLERANCE: f64 = 1e-13;

/// An impossible row is NaN.
#[simd]
pub fn normalise_rows<S: Simd, N: Number<S>>(simd: S, d: usize, rows: &[N], out: &mut [Vector<S>]) {
    for (row, out) in rows.chunks(d).zip(out.chunks_mut(d)) {
        let mass = N::sum(row);
        let (possible, inverse) = (mass.exceeds(N::constant(simd, 0.0)), mass.recip());
        for (&entry, out) in row.iter().zip(out) {
            *out = possible.select((entry * inverse).value(), splat(simd, f64::NAN));
        }
    }
}

#[simd]
pub fn normalised<S: Simd, N: Number<S>>(_: S, message: &[N]) -> Vec<N> {
    let mut message = message.to_vec();
    N::normalise(&mut message);
    message
}

#[simd]
pub fn differ_anywhere<S: Simd, N: Number<S>>(simd: S, a: &[N], b: &[N]) -> u8 {
    let (margin, mut differ) = (
        N::constant(simd, 1.0 + SEAM_TOLERANCE),
        Mask::splat(simd, false),
    );
    for (&a, &b) in a.iter().zip(b) {
        differ |= a.exceeds(b * margin) | b.exceeds(a * margin);
    }
    differ.to_bitmask() as u8
}

/// Compares the posteriors that two messages behind would give. That is enough, since going back
/// from a seam can only bring posteriors closer.
#[simd]
pub fn differ_in_effect<S: Simd, N: Number<S>>(simd: S, a: &[N], b: &[N], ahead: &[N]) -> u8 {
    let (scale_a, scale_b) = (N::dot(a, ahead).recip(), N::dot(b, ahead).recip());
    let mut distance = splat(simd, 0.0);
    for ((&a, &b), &alpha) in a.iter().zip(b).zip(ahead) {
        distance += ((a * alpha * scale_a).value() - (b * alpha * scale_b).value()).abs();
    }
    // NaN is no news, or mending would never end. It fails the guard anyway.
    distance.simd_gt(SEAM_TOLERANCE).to_bitmask() as u8
}
