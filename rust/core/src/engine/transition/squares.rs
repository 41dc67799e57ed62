//! Repeated squares of a full matrix in each lane, and the way back through them.

use std::convert::identity;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::engine::vector::{Number, Shape};

/// Makes the second of `matrices` the square of the first.
#[simd]
pub fn square<S: Simd, N: Number<S>>(simd: S, shape: &impl Shape, matrices: &mut [N]) {
    let (d, (lower, upper)) = (shape.states(), matrices.split_at_mut(shape.slots()));
    for i in 0..d {
        shape.advance(
            simd,
            (lower, identity),
            &lower[i * d..],
            &mut upper[i * d..],
        );
    }
}

/// Moves the gradient in each square into that in the matrix before it, down to the first.
#[simd]
pub fn descend<S: Simd, N: Number<S>>(
    simd: S,
    shape: &impl Shape,
    matrices: &[N],
    gradients: &mut [N],
    scratch: &mut [N],
) {
    let (d, size) = (shape.states(), shape.slots());
    for rung in (0..matrices.len() / size - 1).rev() {
        let matrix = &matrices[rung * size..][..size];
        let (lower, upper) = gradients[rung * size..][..2 * size].split_at_mut(size);
        shape.add_outer(simd, d, (matrix, upper), lower);
        for i in 0..d {
            shape.retreat(simd, (matrix, identity), &upper[i * d..], scratch);
            for (entry, &part) in lower[i * d..][..d].iter_mut().zip(&scratch[..d]) {
                *entry = *entry + part;
            }
        }
    }
}
