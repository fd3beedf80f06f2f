//! The three shapes of matrix product, each as a tile of sums that fits in 16 registers.
//!
//! Every sum runs in one fixed order, whatever the tile or the vector width.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::pair::Pair;
use crate::song::PerNote;
use crate::song::per_note::LANES;

/// Notes in a full tile.
const NOTES: usize = 4;

/// Runs the body for tiles that cover `0..count`: of the first size while it fits, then one of the others.
macro_rules! in_tiles {
    ($count:expr, $full:literal, [$($short:literal),+], |$first:ident, $size:ident| $body:block) => {{
        let mut $first = 0;
        while $first + $full <= $count {
            const $size: usize = $full;
            $body
            $first += $full;
        }
        match $count - $first {
            $($short => {
                const $size: usize = $short;
                $body
            })+
            _ => {}
        }
    }};
}
pub(super) use in_tiles;

#[inline(always)]
pub fn tile<T, const SIZE: usize>(items: &[T], first: usize) -> &[T; SIZE] {
    items[first..].first_chunk().expect("tiles lie within their rows")
}

#[inline(always)]
pub fn tile_mut<T, const SIZE: usize>(items: &mut [T], first: usize) -> &mut [T; SIZE] {
    items[first..].first_chunk_mut().expect("tiles lie within their rows")
}

/// For each note from `first`, a multiple of four, adds Σ `table[note, column] · rows[column]` to its sum.
#[inline(always)]
pub fn over_columns<S: Simd, const SIZE: usize>(
    table: &PerNote,
    first: usize,
    rows: &[Pair<S>],
    mut sums: [Pair<S>; SIZE],
) -> [Pair<S>; SIZE] {
    let lane = first / NOTES % (LANES / NOTES) * NOTES;
    for (factors, &row) in table.group(first / LANES).iter().zip(rows) {
        for note in 0..SIZE {
            sums[note] = row.times_plus(factors[lane + note], sums[note]);
        }
    }
    sums
}

/// For each column from `first`, Σ `table[note, column] · rows[note]`.
#[inline(always)]
pub fn over_notes<S: Simd, const SIZE: usize>(
    simd: S,
    table: &PerNote,
    first: usize,
    rows: &[Pair<S>],
) -> [Pair<S>; SIZE] {
    let mut sums = [Pair::zero(simd); SIZE];
    for (group, rows) in rows.chunks(LANES).enumerate() {
        let factors = tile::<_, SIZE>(table.group(group), first);
        for (lane, &row) in (0..LANES).zip(rows) {
            for column in 0..SIZE {
                sums[column] = row.times_plus(factors[column][lane], sums[column]);
            }
        }
    }
    sums
}

/// A sum across hidden units in progress. Units 2k and 2k + 1 go to slot k mod 16, the lanes of the widest vector.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Slots([f32; 16]);

/// Rows that lie `stride` apart from one block of units to the next.
#[derive(Clone, Copy)]
pub struct Blocks<'a, S: Simd> {
    pub rows: &'a [Pair<S>],
    pub stride: usize,
    pub first: usize,
}

/// For each output and note of a tile, Σ over all units of `weights[output] · activations[note]`.
#[inline(always)]
pub fn over_units<S: Simd, const OUTPUTS: usize, const SIZE: usize>(
    simd: S,
    blocks: usize,
    weights: Blocks<S>,
    activations: Blocks<S>,
    slots: &mut [[Slots; LANES]; OUTPUTS],
) {
    let (width, lane) = (S::f32s::LEN, activations.first / NOTES % (LANES / NOTES) * NOTES);
    let parts = 16 / width;
    for part in 0..parts {
        let mut sums = [[S::f32s::splat(simd, 0.0); SIZE]; OUTPUTS];
        let mut block = part;
        while block < blocks {
            let weights = tile::<_, OUTPUTS>(weights.rows, block * weights.stride + weights.first);
            let activations = tile::<_, SIZE>(activations.rows, block * activations.stride + activations.first);
            for note in 0..SIZE {
                for output in 0..OUTPUTS {
                    sums[output][note] = activations[note].0.mul_add_precise(weights[output].0, sums[output][note]);
                }
            }
            for note in 0..SIZE {
                for output in 0..OUTPUTS {
                    sums[output][note] = activations[note].1.mul_add_precise(weights[output].1, sums[output][note]);
                }
            }
            block += parts;
        }
        for output in 0..OUTPUTS {
            for note in 0..SIZE {
                sums[output][note].store_slice(&mut slots[output][lane + note].0[part * width..][..width]);
            }
        }
    }
}

/// Finishes eight sums, each into its own lane.
#[inline(always)]
pub fn total<S: Simd>(simd: S, slots: &[Slots; LANES]) -> f32x8<S> {
    let mut sums = [f32x8::splat(simd, 0.0); LANES];
    for (sum, Slots(slots)) in sums.iter_mut().zip(slots) {
        *sum = f32x8::from_slice(simd, &slots[..LANES]) + f32x8::from_slice(simd, &slots[LANES..]);
    }
    let [a, b, c, d, e, f, g, h] = sums;
    let (low, high) = (
        neighbours(neighbours(a, b), neighbours(c, d)).split(),
        neighbours(neighbours(e, f), neighbours(g, h)).split(),
    );
    (low.0 + low.1).combine(high.0 + high.1)
}

/// Adds neighbouring lanes, moving none between a vector's halves, which is slow.
#[inline(always)]
fn neighbours<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    f32x8::simd_from(a.simd, [a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]])
        + f32x8::simd_from(a.simd, [a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]])
}
