//! The non-negative numbers in which probabilities are carried.

use std::ops::{Add, Mul};

use fearless_simd::prelude::*;

use super::elementary::{binade, exp_bounded, ln};
use super::{BATCH, Mask, Vector, only, power_of_two, splat};

/// Something with one value in each lane.
pub trait Lanewise: Copy + Send + Sync + 'static {
    type Scalar: Copy + Default + Add<Output = Self::Scalar> + Send + Sync;

    fn lane(&self, lane: usize) -> Self::Scalar;
    fn set_lane(&mut self, lane: usize, value: Self::Scalar);
}

/// Eight non-negative numbers.
pub trait Number<S: Simd>: Lanewise + Add<Output = Self> + Mul<Output = Self> {
    /// Whether the type is free of underflow.
    const EXACT: bool;
    /// What the forward pass adds to every probability, to bound what underflow can lose.
    const FLOOR: f64;

    fn new(value: Vector<S>) -> Self;
    /// e^x, for x <= 0.
    fn exp(x: Vector<S>) -> Self;
    fn splat(simd: S, value: Self::Scalar) -> Self;
    /// The nearest finite doubles.
    fn value(self) -> Vector<S>;
    fn ln(self) -> Vector<S>;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn recip(self) -> Self;
    /// The k with 2^k <= self < 2^(k+1), and 2^-k.
    fn binade(self) -> (Vector<S>, Self);
    fn exceeds(self, other: Self) -> Mask<S>;
    fn select(mask: Mask<S>, set: Self, unset: Self) -> Self;
    fn sum_of_lanes(self) -> Self::Scalar;

    #[inline(always)]
    fn value_in(&self, lane: usize) -> f64 {
        self.value()[lane]
    }

    #[inline(always)]
    fn constant(simd: S, value: f64) -> Self {
        Self::new(splat(simd, value))
    }

    #[inline(always)]
    fn exp_batch(x: [Vector<S>; BATCH]) -> [Self; BATCH] {
        x.map(Self::exp)
    }

    /// `self` where `mask` is set, and zero elsewhere.
    #[inline(always)]
    fn only(self, mask: Mask<S>) -> Self {
        Self::select(mask, self, Self::constant(mask.token(), 0.0))
    }

    /// The sum of at least one number.
    #[inline(always)]
    fn sum(numbers: &[Self]) -> Self {
        let mut sum = numbers[0];
        for &number in &numbers[1..] {
            sum = sum + number;
        }
        sum
    }

    /// The inner product of at least one pair.
    #[inline(always)]
    fn dot(left: &[Self], right: &[Self]) -> Self {
        let mut sum = left[0] * right[0];
        for (&a, &b) in left[1..].iter().zip(&right[1..]) {
            sum = a.mul_add(b, sum);
        }
        sum
    }

    #[inline(always)]
    fn normalise(numbers: &mut [Self]) {
        let inverse = Self::sum(numbers).recip();
        for number in numbers {
            *number = *number * inverse;
        }
    }
}

impl<S: Simd> Lanewise for Vector<S> {
    type Scalar = f64;

    #[inline(always)]
    fn lane(&self, lane: usize) -> f64 {
        self[lane]
    }

    #[inline(always)]
    fn set_lane(&mut self, lane: usize, value: f64) {
        self[lane] = value;
    }
}

/// Doubles: fast, and right whenever the underflow guard says so.
#[derive(Clone, Copy)]
pub struct Plain<S: Simd>(Vector<S>);

impl<S: Simd> Add for Plain<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl<S: Simd> Mul for Plain<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }
}

impl<S: Simd> Lanewise for Plain<S> {
    type Scalar = f64;

    #[inline(always)]
    fn lane(&self, lane: usize) -> f64 {
        self.0[lane]
    }

    #[inline(always)]
    fn set_lane(&mut self, lane: usize, value: f64) {
        self.0[lane] = value;
    }
}

impl<S: Simd> Number<S> for Plain<S> {
    const EXACT: bool = false;
    const FLOOR: f64 = power_of_two(-600);

    #[inline(always)]
    fn new(value: Vector<S>) -> Self {
        Self(value)
    }

    #[inline(always)]
    fn exp(x: Vector<S>) -> Self {
        Self(exp_bounded([x])[0])
    }

    #[inline(always)]
    fn exp_batch(x: [Vector<S>; BATCH]) -> [Self; BATCH] {
        exp_bounded(x).map(Self)
    }

    #[inline(always)]
    fn only(self, mask: Mask<S>) -> Self {
        Self(only(mask, self.0))
    }

    #[inline(always)]
    fn splat(simd: S, value: f64) -> Self {
        Self(splat(simd, value))
    }

    #[inline(always)]
    fn value(self) -> Vector<S> {
        self.0
    }

    #[inline(always)]
    fn value_in(&self, lane: usize) -> f64 {
        self.0[lane]
    }

    #[inline(always)]
    fn ln(self) -> Vector<S> {
        ln(self.0)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add(factor.0, term.0))
    }

    #[inline(always)]
    fn recip(self) -> Self {
        Self(self.0.recip())
    }

    #[inline(always)]
    fn binade(self) -> (Vector<S>, Self) {
        let (exponent, inverse) = binade(self.0);
        (exponent, Self(inverse))
    }

    #[inline(always)]
    fn exceeds(self, other: Self) -> Mask<S> {
        self.0.simd_gt(other.0)
    }

    #[inline(always)]
    fn select(mask: Mask<S>, set: Self, unset: Self) -> Self {
        Self(mask.select(set.0, unset.0))
    }

    #[inline(always)]
    fn sum_of_lanes(self) -> f64 {
        self.0.reduce_sum()
    }
}
