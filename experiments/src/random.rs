//! Random streams that depend on a seed and a purpose alone, and give the same bits on every CPU.

use std::f32::consts::FRAC_PI_4;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, i32x8, u32x8};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::maths::{ln, sin_cos};
use crate::tensors::{Damaged, Tensors};

/// Numbers are drawn this many at a time.
pub const LANES: usize = 8;

/// Eight xoshiro128++ generators (Blackman and Vigna) side by side.
#[derive(Clone)]
pub struct Stream {
    level: Level,
    purpose: &'static str,
    state: [[u32; LANES]; 4],
}

impl Stream {
    pub fn new(level: Level, seed: u64, purpose: &'static str) -> Self {
        let key = xxh3_128_with_seed(purpose.as_bytes(), 0);
        let mut state = [[0; LANES]; 4];
        for lane in 0..LANES {
            let name = [key, seed.into(), lane as u128].map(u128::to_le_bytes);
            let hash = xxh3_128_with_seed(name.as_flattened(), 0);
            for (word, lanes) in state.iter_mut().enumerate() {
                lanes[lane] = (hash >> (32 * word)) as u32;
            }
        }
        Self { level, purpose, state }
    }

    /// Draws from U(−limit, limit).
    pub fn uniform(&mut self, limit: f32, draws: &mut [[f32; LANES]]) {
        dispatch!(self.level, simd => {
            let mut state = Generators::load(simd, &self.state);
            for draw in draws {
                *draw = *(centred(state.next()) * limit);
            }
            self.state = state.store();
        })
    }

    /// Draws from N(0, deviation²) by the Box-Muller transform, whose tails here end at 6.66 deviations.
    pub fn normal(&mut self, deviation: f32, draws: &mut [[f32; LANES]]) {
        dispatch!(self.level, simd => {
            let mut state = Generators::load(simd, &self.state);
            for pair in draws.chunks_mut(2) {
                let (first, second) = box_muller(state.next(), state.next(), deviation);
                pair[0] = *first;
                if let Some(draw) = pair.get_mut(1) {
                    *draw = *second;
                }
            }
            self.state = state.store();
        })
    }

    pub fn save(&self, tensors: &mut Tensors) {
        tensors.insert(self.name(), &[4, LANES], self.state.as_flattened());
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        tensors.copy_to(&self.name(), self.state.as_flattened_mut())
    }

    fn name(&self) -> String {
        format!("stream.{}", self.purpose)
    }
}

struct Generators<S: Simd>([u32x8<S>; 4]);

impl<S: Simd> Generators<S> {
    #[inline(always)]
    fn load(simd: S, &[a, b, c, d]: &[[u32; LANES]; 4]) -> Self {
        Self([a.simd_into(simd), b.simd_into(simd), c.simd_into(simd), d.simd_into(simd)])
    }

    #[inline(always)]
    fn store(self) -> [[u32; LANES]; 4] {
        let [a, b, c, d] = self.0;
        [*a, *b, *c, *d]
    }

    #[inline(always)]
    fn next(&mut self) -> u32x8<S> {
        let [a, b, c, d] = self.0;
        self.0 = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), rotate_left(b ^ d, 11)];
        rotate_left(a + d, 7) + a
    }
}

#[inline(always)]
fn rotate_left<S: Simd>(bits: u32x8<S>, by: u32) -> u32x8<S> {
    (bits << by) | (bits >> (32 - by))
}

/// The top 24 bits as a number in (−1, 1), symmetric about zero.
#[inline(always)]
fn centred<S: Simd>(bits: u32x8<S>) -> f32x8<S> {
    ((bits.bitcast::<i32x8<S>>() >> 7) | 1).to_float::<f32x8<S>>() * (1.0 / (1 << 24) as f32)
}

#[inline(always)]
fn box_muller<S: Simd>(radial: u32x8<S>, angular: u32x8<S>, deviation: f32) -> (f32x8<S>, f32x8<S>) {
    let unit = ((radial >> 1).bitcast::<i32x8<S>>().to_float::<f32x8<S>>() + 0.5) * (1.0 / (1u32 << 31) as f32);
    let radius = (ln(unit) * -2.0).sqrt() * deviation;
    // The angle covers a quarter of the circle. Its two spare bits choose which, by a sign and a swap.
    let radius = (radius.bitcast::<u32x8<S>>() ^ (angular << 31)).bitcast::<f32x8<S>>();
    let swap = (angular & 2).simd_eq(0);
    let (sin, cos) = sin_cos(centred(angular) * FRAC_PI_4);
    (radius * swap.select(sin, cos), radius * swap.select(cos, sin))
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::Xoshiro128PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    fn draws(seed: u64, purpose: &'static str, draw: fn(&mut Stream, f32, &mut [[f32; LANES]])) -> Vec<f64> {
        let mut draws = vec![[0.0; LANES]; 25_000];
        draw(&mut Stream::new(Level::new(), seed, purpose), 1.0, &mut draws);
        draws.as_flattened().iter().map(|&draw| draw.into()).collect()
    }

    #[test]
    fn each_lane_is_xoshiro128_plus_plus() {
        let state = Stream::new(Level::new(), 7, "test").state;
        for lane in 0..LANES {
            let seed = state.map(|word| word[lane].to_le_bytes());
            let mut reference = Xoshiro128PlusPlus::from_seed(seed.as_flattened().try_into().unwrap());
            dispatch!(Level::new(), simd => {
                let mut generators = Generators::load(simd, &state);
                (0..100).for_each(|_| assert_eq!(generators.next()[lane], reference.next_u32()));
            });
        }
    }

    #[test]
    fn draws_pass_a_kolmogorov_smirnov_test() {
        let check = |mut draws: Vec<f64>, distribution: fn(f64) -> f64| {
            draws.sort_by(f64::total_cmp);
            let count = draws.len() as f64;
            let gaps = draws.iter().enumerate().map(|(rank, &draw)| (distribution(draw) - rank as f64 / count).abs());
            let statistic = gaps.fold(0.0, f64::max) * count.sqrt();
            assert!(statistic < 1.95, "{statistic} is past the 0.1% point");
        };
        check(draws(0, "test", Stream::uniform), |x| (x + 1.0) / 2.0);
        check(draws(0, "test", Stream::normal), |x| libm::erfc(-x / 2f64.sqrt()) / 2.0);
    }

    #[test]
    fn seeds_purposes_lanes_and_pairs_are_uncorrelated() {
        let base = draws(0, "test", Stream::normal);
        for (case, other) in [
            ("next seed", &draws(1, "test", Stream::normal)[..]),
            ("other purpose", &draws(0, "tests", Stream::normal)),
            ("next lane", &base[1..]),
            ("other half of a pair", &base[LANES..]),
        ] {
            let plain: fn(f64) -> f64 = |x| x;
            for standardised in [plain, |x| (x * x - 1.0) / 2f64.sqrt()] {
                let sum: f64 = base.iter().zip(other).map(|(&a, &b)| standardised(a) * standardised(b)).sum();
                assert!(sum.abs() < 4.0 * (other.len() as f64).sqrt(), "{case}: {sum}");
            }
        }
    }
}
