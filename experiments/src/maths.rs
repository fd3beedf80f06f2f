//! Elementary functions on eight lanes, from operations that IEEE 754 specifies, so that every CPU gives the same bits.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// Lets NaN through, where the CPUs' own `min` and `max` disagree about it.
#[inline(always)]
pub fn clamp<S: Simd>(x: f32x8<S>, limit: f32) -> f32x8<S> {
    let limit = f32x8::splat(x.simd, limit);
    x.simd_gt(limit).select(limit, x.simd_lt(-limit).select(-limit, x))
}

/// The coefficients run from the highest power down.
#[inline(always)]
fn polynomial<S: Simd, const TERMS: usize>(x: f32x8<S>, coefficients: [f32; TERMS]) -> f32x8<S> {
    let mut sum = f32x8::splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add_precise(x, coefficient);
    }
    sum
}

/// Zero below about 1e-38, so never subnormal by more than a bit, and infinite above about 2e38.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const ROUNDER: f32 = (3 << (MANTISSA_BITS - 1)) as f32 + 127.0;
    const LN_2_REST: f32 = (std::f64::consts::LN_2 - LN_2 as f64) as f32;
    let x = clamp(x, 88.38);
    let shifted = x.mul_add_precise(LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add_precise(-LN_2_REST, power.mul_add_precise(-LN_2, x));
    let series = polynomial(rest, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    let biased = shifted.bitcast::<i32x8<S>>() - (ROUNDER - 127.0).to_bits() as i32;
    series * (biased.max(0).min(255) << MANTISSA_BITS).bitcast::<f32x8<S>>()
}

/// For positive, normal numbers.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    let bits = x.bitcast::<i32x8<S>>();
    let power = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> MANTISSA_BITS;
    let near_one = (bits - (power << MANTISSA_BITS)).bitcast::<f32x8<S>>();
    let tanh = (near_one - 1.0) / (near_one + 1.0);
    let series = tanh * polynomial(tanh * tanh, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    power.to_float::<f32x8<S>>().mul_add_precise(LN_2, series)
}

/// For angles within ±π/4.
#[inline(always)]
pub fn sin_cos<S: Simd>(angle: f32x8<S>) -> (f32x8<S>, f32x8<S>) {
    let square = angle * angle;
    (
        angle * polynomial(square, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]),
        polynomial(square, [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]),
    )
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    /// `[exp, ln, sin, cos]`
    fn all(x: f32) -> [f32; 4] {
        dispatch!(Level::baseline(), simd => {
            let x = f32x8::splat(simd, x);
            [exp(x)[0], ln(x)[0], sin_cos(x).0[0], sin_cos(x).1[0]]
        })
    }

    #[test]
    fn functions_are_good_to_a_few_roundings() {
        let check = |function: usize, x: f32, exact: fn(f64) -> f64| {
            let (found, exact) = (f64::from(all(x)[function]), exact(x.into()));
            assert!((found - exact).abs() <= 3e-7 * exact.abs(), "function {function} at {x}: {found} for {exact}");
        };
        for step in -1000..=1000 {
            let unit = step as f32 / 1000.0;
            check(0, 87.0 * unit, f64::exp);
            check(1, (22.0 * unit * unit * unit).exp(), f64::ln);
            check(2, std::f32::consts::FRAC_PI_4 * unit, f64::sin);
            check(3, std::f32::consts::FRAC_PI_4 * unit, f64::cos);
        }
    }

    #[test]
    fn exp_handles_its_extremes() {
        for (x, expected) in [(0.0, 1.0), (-88.0, 0.0), (f32::NEG_INFINITY, 0.0), (1e9, f32::INFINITY)] {
            assert_eq!(all(x)[0], expected, "{x}");
        }
        assert!(all(f32::NAN)[0].is_nan());
    }
}
