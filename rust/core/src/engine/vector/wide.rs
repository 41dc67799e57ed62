//! Numbers that cannot underflow, for the rare data on which doubles would.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, Mul};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::elementary::{binade, exp_reduced, exp2_whole, ln, reduce};
use super::{LANES, Lanewise, Mask, Number, Vector, only, power_of_two, splat};

/// The exponent of zero. No other exponent can move it, so zero needs no cases of its own.
const ZERO: f64 = -1e300;

/// A term this many binades below another cannot change their sum.
const VANISHING: f64 = -100.0;

/// mantissa · 2^exponent, with the mantissa in [1, 2) and a whole exponent.
#[derive(Clone, Copy)]
pub struct Wide<S: Simd> {
    mantissa: Vector<S>,
    exponent: Vector<S>,
}

/// One lane of a [`Wide`].
#[derive(Clone, Copy)]
pub struct WideScalar {
    mantissa: f64,
    exponent: f64,
}

impl WideScalar {
    pub fn ln(self) -> f64 {
        if self.exponent > ZERO / 2.0 {
            self.mantissa.ln() + self.exponent * LN_2
        } else {
            f64::NEG_INFINITY
        }
    }
}

impl Default for WideScalar {
    fn default() -> Self {
        Self {
            mantissa: 1.0,
            exponent: ZERO,
        }
    }
}

impl Add for WideScalar {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let top = self.exponent.max(other.exponent);
        let aligned = |x: Self| x.mantissa * power_of_two((x.exponent - top).max(VANISHING) as i32);
        let (fraction, carry) = libm::frexp(aligned(self) + aligned(other));
        Self {
            mantissa: 2.0 * fraction,
            exponent: top + f64::from(carry - 1),
        }
    }
}

impl<S: Simd> Wide<S> {
    #[inline(always)]
    fn normalised(mantissa: Vector<S>, exponent: Vector<S>) -> Self {
        let (carry, inverse) = binade(mantissa);
        Self {
            mantissa: mantissa * inverse,
            exponent: (exponent + carry).max(ZERO),
        }
    }

    /// The mantissa that goes with a larger exponent.
    #[inline(always)]
    fn aligned(self, exponent: Vector<S>) -> Vector<S> {
        self.mantissa * exp2_whole((self.exponent - exponent).max(VANISHING))
    }

    #[inline(always)]
    fn is_positive(self) -> Mask<S> {
        self.exponent.simd_gt(ZERO / 2.0)
    }

    #[inline(always)]
    fn or_zero(self, mask: Mask<S>) -> Self {
        let simd = mask.token();
        Self {
            mantissa: mask.select(self.mantissa, splat(simd, 1.0)),
            exponent: mask.select(self.exponent, splat(simd, ZERO)),
        }
    }
}

impl<S: Simd> ExtractToken for Wide<S> {
    type S = S;

    #[inline(always)]
    fn token(&self) -> S {
        self.mantissa.simd
    }
}

#[inline(always)]
fn sum<S: Simd>(a: Wide<S>, b: Wide<S>) -> Wide<S> {
    let top = a.exponent.max(b.exponent);
    Wide::normalised(a.aligned(top) + b.aligned(top), top)
}

#[inline(always)]
fn product<S: Simd>(a: Wide<S>, b: Wide<S>) -> Wide<S> {
    Wide::normalised(a.mantissa * b.mantissa, a.exponent + b.exponent)
}

impl<S: Simd> Add for Wide<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        sum(self, other)
    }
}

impl<S: Simd> Mul for Wide<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        product(self, other)
    }
}

impl<S: Simd> Lanewise for Wide<S> {
    type Scalar = WideScalar;

    #[inline(always)]
    fn lane(&self, lane: usize) -> WideScalar {
        WideScalar {
            mantissa: self.mantissa[lane],
            exponent: self.exponent[lane],
        }
    }

    #[inline(always)]
    fn set_lane(&mut self, lane: usize, value: WideScalar) {
        self.mantissa[lane] = value.mantissa;
        self.exponent[lane] = value.exponent;
    }
}

impl<S: Simd> Number<S> for Wide<S> {
    const EXACT: bool = true;
    const FLOOR: f64 = 0.0;

    #[simd]
    fn new(value: Vector<S>) -> Self {
        // Subnormal doubles are lifted first, so that they too get a mantissa in [1, 2).
        let tiny = value.simd_lt(f64::MIN_POSITIVE);
        let lifted = tiny.select(value * power_of_two(64), value.min(power_of_two(1022)));
        Self::normalised(lifted, only(tiny, splat(value.simd, -64.0))).or_zero(value.simd_gt(0.0))
    }

    #[simd]
    fn exp(x: Vector<S>) -> Self {
        let k = (x * LOG2_E).round_ties_even();
        // Past 2^53 the remainder is rounding noise, and must only stay in range.
        let remainder = reduce(x, k).max(-1.0).min(1.0);
        Self::normalised(exp_reduced([remainder])[0], k).or_zero(k.simd_gt(ZERO / 2.0))
    }

    #[inline(always)]
    fn splat(simd: S, value: WideScalar) -> Self {
        Self {
            mantissa: splat(simd, value.mantissa),
            exponent: splat(simd, value.exponent),
        }
    }

    #[inline(always)]
    fn value(self) -> Vector<S> {
        // The exponent -1023 has the bits of zero.
        self.mantissa * exp2_whole(self.exponent.max(-1023.0).min(1000.0))
    }

    #[inline(always)]
    fn ln(self) -> Vector<S> {
        let ln = self.exponent.mul_add(LN_2, ln(self.mantissa));
        let never = splat(self.token(), f64::NEG_INFINITY);
        self.is_positive().select(ln, never)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        let unnormalised = Self {
            mantissa: self.mantissa * factor.mantissa,
            exponent: self.exponent + factor.exponent,
        };
        sum(unnormalised, term)
    }

    /// Zero for zero, so that impossible data have no weight anywhere.
    #[inline(always)]
    fn recip(self) -> Self {
        Self::normalised(self.mantissa.recip(), -self.exponent).or_zero(self.is_positive())
    }

    #[inline(always)]
    fn binade(self) -> (Vector<S>, Self) {
        let exponent = only(self.is_positive(), self.exponent);
        let inverse = Self {
            mantissa: splat(self.token(), 1.0),
            exponent: -exponent,
        };
        (exponent, inverse)
    }

    #[inline(always)]
    fn exceeds(self, other: Self) -> Mask<S> {
        let top = self.exponent.max(other.exponent);
        self.aligned(top).simd_gt(other.aligned(top)) & self.is_positive()
    }

    #[inline(always)]
    fn select(mask: Mask<S>, set: Self, unset: Self) -> Self {
        Self {
            mantissa: mask.select(set.mantissa, unset.mantissa),
            exponent: mask.select(set.exponent, unset.exponent),
        }
    }

    fn sum_of_lanes(self) -> WideScalar {
        (1..LANES).fold(self.lane(0), |sum, lane| sum + self.lane(lane))
    }
}
