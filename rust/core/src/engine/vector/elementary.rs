//! Exponentials and logarithms of whole vectors, accurate to rounding.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::hint::black_box;

use fearless_simd::prelude::*;

use super::{MANTISSA_BITS, Vector, power_of_two, roomy, splat};

/// Adding this to a small number rounds it, and leaves the integer in the lowest bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
const EXPONENT_BIAS: f64 = 1023.0;

/// Beyond this in either direction, `exp` is infinite or zero.
const EXP_BOUND: f64 = 709.0;

/// ln 2 in two parts, so that the first times an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// One exponential is a long chain of steps that wait for each other. This many side by side keep
/// the processor busy.
pub const BATCH: usize = 4;

/// 2^k, for whole k in the range of normal numbers.
#[inline(always)]
pub fn exp2_whole<S: Simd>(k: Vector<S>) -> Vector<S> {
    Vector::from_bits((k + (ROUNDER + EXPONENT_BIAS)).to_bits() << MANTISSA_BITS)
}

/// For positive x, the k with 2^k <= x < 2^(k+1), and 2^-k.
#[inline(always)]
pub fn binade<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let field = x.to_bits() & (0x7ff << MANTISSA_BITS);
    let biased = Vector::from_bits((field >> MANTISSA_BITS) | ROUNDER.to_bits());
    let inverse = splat(x.simd, power_of_two(1023)).to_bits() - field;
    (
        biased - (ROUNDER + EXPONENT_BIAS),
        Vector::from_bits(inverse),
    )
}

/// x - k ln 2
#[inline(always)]
pub fn reduce<S: Simd>(x: Vector<S>, k: Vector<S>) -> Vector<S> {
    k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x))
}

/// e^r for |r| <= ln(2) / 2, as 1 + r + r² p(r), where p interpolates at Chebyshev points.
#[inline(always)]
pub fn exp_reduced<S: Simd, const N: usize>(r: [Vector<S>; N]) -> [Vector<S>; N] {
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
    let mut sums = [splat(r[0].simd, COEFFICIENTS[0]); N];
    // Short of registers, the compiler would unroll this loop and finish one chain at a time.
    let rest = &COEFFICIENTS[1..];
    for &coefficient in if N == 1 || roomy::<S>() {
        rest
    } else {
        black_box(rest)
    } {
        for k in 0..N {
            sums[k] = sums[k].mul_add(r[k], coefficient);
        }
    }
    sums
}

/// e^x where it cannot overflow.
#[inline(always)]
pub fn exp_bounded<S: Simd, const N: usize>(x: [Vector<S>; N]) -> [Vector<S>; N] {
    let (mut remainders, mut powers) = (x, x);
    for k in 0..N {
        // At the lower bound, the power has the bits of zero.
        let x = x[k].max(-EXP_BOUND);
        let rounded = x.mul_add(LOG2_E, ROUNDER + EXPONENT_BIAS);
        remainders[k] = reduce(x, rounded - (ROUNDER + EXPONENT_BIAS));
        powers[k] = Vector::from_bits(rounded.to_bits() << MANTISSA_BITS);
    }
    let mut results = exp_reduced(remainders);
    for k in 0..N {
        results[k] *= powers[k];
    }
    results
}

#[inline(always)]
pub fn exp<S: Simd, const N: usize>(x: [Vector<S>; N]) -> [Vector<S>; N] {
    let mut results = exp_bounded(x);
    for k in 0..N {
        results[k] = x[k]
            .simd_lt(EXP_BOUND)
            .select(results[k], splat(x[k].simd, f64::INFINITY));
    }
    results
}

/// ln x, which is -∞ below the normal numbers.
#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    // x = 2^k m with √½ <= m < √2, and ln m = 2 artanh s.
    let shifted = x.to_bits() + (1.0_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let k = binade(Vector::from_bits(shifted)).0;
    let m = Vector::from_bits((shifted & ((1 << MANTISSA_BITS) - 1)) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    let (square, mut series) = (s * s, splat(x.simd, 2.0 / 21.0));
    for n in (0..10).rev() {
        series = series.mul_add(square, 2.0 / f64::from(2 * n + 1));
    }
    let ln = k.mul_add(LN_2_HIGH, s.mul_add(series, k * LN_2_LOW));
    let ln = x.simd_lt(f64::INFINITY).select(ln, x);
    x.simd_lt(f64::MIN_POSITIVE)
        .select(splat(x.simd, f64::NEG_INFINITY), ln)
}
