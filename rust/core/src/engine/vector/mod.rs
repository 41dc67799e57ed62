//! Arithmetic on eight lanes at once. There are eight on every instruction set, so that the layout
//! of packed data does not depend on the machine.
//!
//! Small functions are `#[inline(always)]` and large ones `#[simd]`: any other would be compiled
//! without the instruction set of its caller.

pub mod level;
mod number;
mod shape;
mod wide;

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

pub use number::{Lanewise, Number, Plain};
pub use shape::{Dense, Shape, Small, Sparse};
pub use wide::Wide;

pub const LANES: usize = 8;

pub type Vector<S> = f64x8<S>;
pub type Mask<S> = mask64x8<S>;

/// Adding this to a small number rounds it, and leaves the integer in the lowest bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: f64 = 1023.0;

/// The range in which `exp` is a normal number.
const EXP_RANGE: (f64, f64) = (-708.0, 709.0);

pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << MANTISSA_BITS)
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Vector<S> {
    Vector::splat(simd, value)
}

/// `value` where `mask` is set, and zero elsewhere.
#[inline(always)]
pub fn only<S: Simd>(mask: Mask<S>, value: Vector<S>) -> Vector<S> {
    mask.select(value, splat(value.simd, 0.0))
}

/// Applies a scalar function to each lane, for work that is too rare to vectorise.
#[inline(always)]
pub fn each<S: Simd>(x: Vector<S>, function: impl Fn(f64) -> f64) -> Vector<S> {
    Vector::load_array(x.simd, x.to_array().map(function))
}

/// 2^k, for whole k in the range of normal numbers.
#[inline(always)]
fn exp2_whole<S: Simd>(k: Vector<S>) -> Vector<S> {
    Vector::from_bits((k + (ROUNDER + EXPONENT_BIAS)).to_bits() << MANTISSA_BITS)
}

/// For positive x, the k with 2^k <= x < 2^(k+1), and 2^-k.
#[inline(always)]
fn binade<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let field = x.to_bits() & (0x7ff << MANTISSA_BITS);
    let biased = Vector::from_bits((field >> MANTISSA_BITS) | ROUNDER.to_bits());
    let inverse = splat(x.simd, power_of_two(1023)).to_bits() - field;
    (
        biased - (ROUNDER + EXPONENT_BIAS),
        Vector::from_bits(inverse),
    )
}

/// x - k ln 2, with ln 2 in two parts so that the first product is exact.
#[inline(always)]
fn reduce<S: Simd>(x: Vector<S>, k: Vector<S>) -> Vector<S> {
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x))
}

/// e^r for |r| <= ln(2) / 2, as 1 + r + r² p(r), where p interpolates at Chebyshev points.
#[inline(always)]
fn exp_reduced<S: Simd>(r: Vector<S>) -> Vector<S> {
    const COEFFICIENTS: [f64; 12] = [
        2.510_047_250_569_499_6e-8,
        2.762_020_159_103_154_7e-7,
        2.755_726_827_690_569_6e-6,
        2.480_152_105_786_820_4e-5,
        1.984_126_986_317_155_7e-4,
        1.388_888_891_736_708_1e-3,
        8.333_333_333_330_039e-3,
        4.166_666_666_662_382_4e-2,
        0.166_666_666_666_666_69,
        0.500_000_000_000_000_1,
        1.0,
        1.0,
    ];
    let mut sum = splat(r.simd, COEFFICIENTS[0]);
    for &coefficient in &COEFFICIENTS[1..] {
        sum = sum.mul_add(r, coefficient);
    }
    sum
}

/// e^x where it cannot overflow. Results too small to be normal numbers are zero.
#[inline(always)]
fn exp_bounded<S: Simd>(x: Vector<S>) -> Vector<S> {
    let rounded = x.mul_add(LOG2_E, ROUNDER + EXPONENT_BIAS);
    let k = rounded - (ROUNDER + EXPONENT_BIAS);
    let power = Vector::from_bits(rounded.to_bits() << MANTISSA_BITS);
    only(x.simd_gt(EXP_RANGE.0), exp_reduced(reduce(x, k)) * power)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    let infinity = splat(x.simd, f64::INFINITY);
    x.simd_lt(EXP_RANGE.1).select(exp_bounded(x), infinity)
}

/// Swaps the vectors and the lanes.
#[inline(always)]
pub fn transpose<S: Simd>(mut square: [Vector<S>; LANES]) -> [Vector<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let old = square;
        for k in 0..LANES / 2 {
            (square[2 * k], square[2 * k + 1]) = old[k].interleave(old[k + LANES / 2]);
        }
    }
    square
}

/// Lengthens a reused buffer if it is too short.
pub fn grow<T: Clone>(buffer: &mut Vec<T>, length: usize, filler: T) {
    if buffer.len() < length {
        buffer.resize(length, filler);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::level::dispatch;
    use super::{Number, Wide, exp, splat};

    proptest! {
        #[test]
        fn exp_is_accurate_to_rounding(x in -707.0..708.0_f64) {
            let got = dispatch!(simd => exp(splat(simd, x))[0]);
            prop_assert!((got / x.exp() - 1.0).abs() < 2.0 * f64::EPSILON);
        }

        #[test]
        fn wide_numbers_add_and_multiply_far_below_doubles(x in -1e5..0.0_f64, y in -50.0..0.0_f64) {
            let got = dispatch!(simd => {
                let (a, b) = (Wide::exp(splat(simd, x)), Wide::exp(splat(simd, y)));
                a.mul_add(b, a).ln()[0]
            });
            prop_assert!((got - (x + y.exp().ln_1p())).abs() < 1e-15 * (1.0 - x));
        }
    }
}
