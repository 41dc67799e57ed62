//! Arithmetic on eight lanes at once. There are eight on every instruction set, so that the layout
//! of packed data does not depend on the machine.
//!
//! Small functions are `#[inline(always)]` and large ones `#[simd]`: any other would be compiled
//! without the instruction set of its caller.

mod elementary;
mod full;
pub mod level;
mod number;
pub mod quad;
mod shape;
mod wide;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

pub use elementary::{BATCH, exp};
pub use full::{Dense, Pooled, Small};
pub use number::{Lanewise, Number, Plain};
pub use shape::{Shape, Sparse};
pub use wide::{Wide, WideScalar};

pub const LANES: usize = 8;

pub type Vector<S> = f64x8<S>;
pub type Mask<S> = mask64x8<S>;

/// A probability or an expected count below this is no more than the guard against underflow may
/// have lent.
pub const NO_WEIGHT: f64 = power_of_two(-400);

const MANTISSA_BITS: u32 = 52;

pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << MANTISSA_BITS)
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Vector<S> {
    Vector::splat(simd, value)
}

/// Whether there are 32 registers of eight lanes each, and others for masks.
pub const fn roomy<S: Simd>() -> bool {
    <S::f64s as SimdBase<S>>::LEN >= LANES
}

/// `value` where `mask` is set, and zero elsewhere.
#[inline(always)]
pub fn only<S: Simd>(mask: Mask<S>, value: Vector<S>) -> Vector<S> {
    if const { roomy::<S>() } {
        return mask.select(value, splat(value.simd, 0.0));
    }
    Vector::from_bits(value.to_bits() & mask.to_vector().cast_unsigned())
}

/// Applies a scalar function to each lane, for work that is too rare to vectorise.
#[inline(always)]
pub fn each<S: Simd>(x: Vector<S>, function: impl Fn(f64) -> f64) -> Vector<S> {
    Vector::load_array(x.simd, x.to_array().map(function))
}

/// Compiles `work` once for each value of `flag`, so that its loops do not test it.
#[inline(always)]
pub fn for_both(flag: bool, mut work: impl FnMut(bool)) {
    if flag { work(true) } else { work(false) }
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

    use super::elementary::ln;
    use super::level::dispatch;
    use super::{Number, Wide, exp, splat};

    proptest! {
        #[test]
        fn exp_is_accurate_to_rounding(x in -707.0..708.0_f64) {
            let got = dispatch!(simd => exp([splat(simd, x)])[0][0]);
            prop_assert!((got / x.exp() - 1.0).abs() < 2.0 * f64::EPSILON);
        }

        #[test]
        fn ln_is_accurate_to_rounding(x in prop_oneof![0.5..2.0_f64, proptest::num::f64::POSITIVE]) {
            let got = dispatch!(simd => ln(splat(simd, x))[0]);
            prop_assert!((got - x.ln()).abs() <= 3.0 * f64::EPSILON * x.ln().abs());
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
