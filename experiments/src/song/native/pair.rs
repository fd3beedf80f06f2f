//! The unit of all the kernels: two of the CPU's own vectors, holding one number for each hidden unit of a block.

use fearless_simd::prelude::*;

/// Even units are in the first vector and odd ones in the second, so that units 2k and 2k + 1 share a lane at any width.
#[derive(Clone, Copy)]
pub struct Pair<S: Simd>(pub S::f32s, pub S::f32s);

impl<S: Simd> Pair<S> {
    pub const UNITS: usize = 2 * S::f32s::LEN;

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 0.0))
    }

    #[inline(always)]
    pub fn get(&self, unit: usize) -> f32 {
        if unit.is_multiple_of(2) { self.0[unit / 2] } else { self.1[unit / 2] }
    }

    #[inline(always)]
    pub fn set(&mut self, unit: usize, value: f32) {
        if unit.is_multiple_of(2) { self.0[unit / 2] = value } else { self.1[unit / 2] = value }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    /// `self * factor + other`, rounded once.
    #[inline(always)]
    pub fn times_plus(self, factor: f32, other: Self) -> Self {
        Self(self.0.mul_add_precise(factor, other.0), self.1.mul_add_precise(factor, other.1))
    }

    /// Zero wherever `gate` is not positive. With itself as the gate, this is a ReLU that treats NaN alike on all CPUs.
    #[inline(always)]
    pub fn where_positive(self, gate: Self) -> Self {
        let zero = S::f32s::splat(self.0.token(), 0.0);
        Self(gate.0.simd_gt(zero).select(self.0, zero), gate.1.simd_gt(zero).select(self.1, zero))
    }
}
