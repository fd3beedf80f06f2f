//! Squared Euclidean distances between all pairs of rows.
//!
//! Each is the plain sum in double precision, in one order. So equal rows are at equal distances, which a matrix
//! product does not promise, and ties in ABX are real ties.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

const LANES: usize = 8;
const ROWS: usize = 4;

/// `values` are `count` rows of one length. The result is `count` by `count`.
pub fn squared(values: &[f32], count: usize) -> Vec<f64> {
    let width = values.len() / count.max(1);
    // Past the end the last row stands in, and its results are the same again.
    let clamp = |place: usize| place.min(count - 1);
    let row = |place: usize| &values[clamp(place) * width..][..width];
    let (mut distances, mut block) = (vec![0.0; count * count], vec![[0.0; LANES]; width]);
    for first in (0..count).step_by(LANES) {
        for lane in 0..LANES {
            block.iter_mut().zip(row(first + lane)).for_each(|(lanes, value)| lanes[lane] = f64::from(*value));
        }
        for other in (first..count).step_by(ROWS) {
            let rows = std::array::from_fn(|it| row(other + it));
            for (place, sums) in dispatch!(Level::new(), simd => tile(simd, &block, rows)).into_iter().enumerate() {
                for (lane, sum) in sums.into_iter().enumerate() {
                    let (a, b) = (clamp(first + lane), clamp(other + place));
                    (distances[a * count + b], distances[b * count + a]) = (sum, sum);
                }
            }
        }
    }
    distances
}

#[inline(always)]
fn tile<S: Simd>(simd: S, block: &[[f64; LANES]], rows: [&[f32]; ROWS]) -> [[f64; LANES]; ROWS] {
    let mut sums = [f64x8::splat(simd, 0.0); ROWS];
    for (column, lanes) in block.iter().enumerate() {
        let lanes = f64x8::from_slice(simd, lanes);
        for place in 0..ROWS {
            let gap = lanes - f64::from(rows[place][column]);
            sums[place] += gap * gap;
        }
    }
    sums.map(|sum| *sum)
}
