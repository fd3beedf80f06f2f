//! The percentile and BCa bootstrap of a trimmed mean, for many samples of one size at once.
//!
//! A resample is a list of positions in the sorted sample, drawn from the seed and the size alone. So a result does not
//! depend on row order, threads or other samples, and one list serves a whole batch of samples, each in a SIMD lane.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::Bounds;
use super::describe::{Moments, Statistic};
use super::distributions::{normal_above, normal_quantile};
use super::interval::{Estimator, Interval};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resampling {
    pub resamples: usize,
    pub seed: u64,
}

impl Default for Resampling {
    fn default() -> Self {
        Self { resamples: 10_000, seed: 0 }
    }
}

/// Positions drawn with replacement.
pub(super) struct Draws(Xoshiro256PlusPlus);

impl Draws {
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed ^ stream.rotate_left(32)))
    }

    /// Visits `n` positions below `n`. Scaling 32 bits favours some by n / 2³², far below the resampling error.
    #[inline(always)]
    pub fn resample(&mut self, n: usize, mut visit: impl FnMut(usize)) {
        let scaled = |bits: u64| (((bits & 0xffff_ffff) * n as u64) >> 32) as usize;
        for _ in 0..n / 2 {
            let bits = self.0.next_u64();
            visit(scaled(bits));
            visit(scaled(bits >> 32));
        }
        if n % 2 == 1 {
            visit(scaled(self.0.next_u64()));
        }
    }
}

/// Interpolates between the two values around the fractional `rank`, reordering `values`.
pub(super) fn at_rank(values: &mut [f64], rank: f64) -> f64 {
    let (_, &mut below, larger) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let above = larger.iter().copied().reduce(|least, it| if it < least { it } else { least }).unwrap_or(below);
    below + rank.fract() * (above - below)
}

const LANES: usize = 4;
/// Eight running sums fill half of AVX2's registers.
const WIDE: usize = 8;
/// Keeping every resample of a wide batch takes 256 bytes each.
const MOST_RESAMPLES_WHEN_WIDE: usize = 50_000;

/// Intervals for sorted samples of one size, which is at least two.
pub(super) fn bounds(samples: &[&[f64]], estimator: &Estimator) -> Vec<Bounds> {
    let tail = (1.0 - estimator.level) / 2.0;
    let only_tails = estimator.interval == Interval::Percentile && estimator.statistic == Statistic::Mean;
    // Room for the error of the approximation that places the cut, and for that of resampling.
    let cut = only_tails.then(|| -normal_quantile((1.4 * tail + 0.003).min(0.5)));
    if samples.len() > LANES && estimator.resampling.resamples <= MOST_RESAMPLES_WHEN_WIDE {
        samples.par_chunks(WIDE * LANES).flat_map_iter(|batch| batch_bounds::<WIDE>(batch, estimator, cut)).collect()
    } else {
        samples.par_chunks(LANES).flat_map_iter(|batch| batch_bounds::<1>(batch, estimator, cut)).collect()
    }
}

/// One sample's resampled sums: those at or below `at_most` and those at or above `at_least`.
struct Lane {
    /// Subtracted from every value, to keep a large offset out of the sums.
    origin: f64,
    at_most: f64,
    at_least: f64,
    sums: Vec<f64>,
}

impl Lane {
    /// With a `cut`, keeps only sums that many standard deviations out, since the middle cannot be an interval's end.
    fn new(sample: &[f64], estimator: &Estimator, cut: Option<f64>) -> Self {
        let origin = if estimator.statistic == Statistic::Median { 0.0 } else { sample[sample.len() / 2] };
        let (at_most, at_least) = match (cut, Moments::of(sample)) {
            (Some(z), Some(moments)) => {
                let skew = moments.skewness() / moments.n.sqrt() * (z * z - 1.0) / 6.0;
                let at = |z: f64| moments.n * (moments.mean - origin) + (z + skew) * moments.squares.sqrt();
                (at(-z), at(z))
            }
            _ => (f64::INFINITY, f64::NEG_INFINITY),
        };
        let expected = estimator.resampling.resamples / if cut.is_some() { 8 } else { 1 };
        Self { origin, at_most, at_least, sums: Vec::with_capacity(expected) }
    }

    /// The sums at two shares of the way through all `resamples`. `None` if the cut dropped either.
    fn quantiles(&mut self, [low, high]: [f64; 2], resamples: usize) -> Option<[f64; 2]> {
        let dropped = resamples - self.sums.len();
        let [low, high] = [low, high].map(|share| share * (resamples - 1) as f64);
        if dropped == 0 {
            return Some([low, high].map(|rank| at_rank(&mut self.sums, rank)));
        }
        let mut lower = 0;
        for index in 0..self.sums.len() {
            let is_lower = self.sums[index] <= self.at_most;
            self.sums.swap(lower, index);
            lower += usize::from(is_lower);
        }
        let (below, above) = self.sums.split_at_mut(lower);
        let skipped = (lower + dropped) as f64;
        (low + 1.0 < lower as f64 && high >= skipped).then(|| [at_rank(below, low), at_rank(above, high - skipped)])
    }
}

fn batch_bounds<const VECTORS: usize>(samples: &[&[f64]], estimator: &Estimator, cut: Option<f64>) -> Vec<Bounds> {
    let n = samples[0].len();
    let trimmed = estimator.statistic.trimmed(n);
    let mut lanes: Vec<Lane> = samples.iter().map(|sample| Lane::new(sample, estimator, cut)).collect();
    let values: Vec<_> = (0..n).map(|at| across(&lanes, |index, lane| samples[index][at] - lane.origin)).collect();
    dispatch!(Level::new(), simd => resample::<_, VECTORS>(simd, &values, trimmed, estimator.resampling, &mut lanes));

    let tail = (1.0 - estimator.level) / 2.0;
    let finish = |(mut lane, &sample): (Lane, &&[f64])| {
        let shares = match estimator.interval {
            Interval::Bca => bca_shares(sample, estimator.statistic, &lane, tail),
            _ => [tail, 1.0 - tail],
        };
        match lane.quantiles(shares, estimator.resampling.resamples) {
            Some(sums) => {
                let [low, high] = sums.map(|sum| lane.origin + sum / (n - 2 * trimmed) as f64);
                Bounds { low, high }
            }
            None => batch_bounds::<1>(&[sample], estimator, None)[0],
        }
    };
    lanes.into_iter().zip(samples).map(finish).collect()
}

/// A number per lane. Spare lanes hold NaN, which passes no cut.
fn across<const VECTORS: usize>(lanes: &[Lane], number: impl Fn(usize, &Lane) -> f64) -> [[f64; LANES]; VECTORS] {
    let of_lane = |index: usize| lanes.get(index).map_or(f64::NAN, |lane| number(index, lane));
    std::array::from_fn(|vector| std::array::from_fn(|lane| of_lane(vector * LANES + lane)))
}

#[inline(always)]
fn resample<S: Simd, const VECTORS: usize>(
    simd: S,
    values: &[[[f64; LANES]; VECTORS]],
    trimmed: usize,
    resampling: Resampling,
    lanes: &mut [Lane],
) {
    let n = values.len();
    let at_most = across::<VECTORS>(lanes, |_, lane| lane.at_most);
    let at_least = across::<VECTORS>(lanes, |_, lane| lane.at_least);
    let mut draws = Draws::new(resampling.seed, n as u64);
    let (mut positions, mut counts) = (vec![0; n], vec![0u32; n]);
    for _ in 0..resampling.resamples {
        if trimmed == 0 {
            let mut slots = positions.iter_mut();
            draws.resample(n, |position| slots.next().into_iter().for_each(|slot| *slot = position));
        } else {
            draw_ascending(&mut draws, &mut counts, &mut positions);
        }
        let mut sums = [f64x4::splat(simd, 0.0); VECTORS];
        for &position in &positions[trimmed..n - trimmed] {
            for (sum, value) in sums.iter_mut().zip(&values[position]) {
                *sum += f64x4::from_slice(simd, value);
            }
        }
        let (mut kept, mut stored) = (0, [[0.0; LANES]; VECTORS]);
        for (vector, sum) in sums.into_iter().enumerate() {
            let below = sum.simd_le(f64x4::from_slice(simd, &at_most[vector]));
            let above = sum.simd_ge(f64x4::from_slice(simd, &at_least[vector]));
            kept |= (below | above).to_bitmask() << (vector * LANES);
            sum.store_slice(&mut stored[vector]);
        }
        while kept != 0 {
            let lane = kept.trailing_zeros() as usize;
            lanes[lane].sums.push(stored.as_flattened()[lane]);
            kept &= kept - 1;
        }
    }
}

/// A counting sort without a branch on the counts: the position at a place is how many positions end before it.
fn draw_ascending(draws: &mut Draws, counts: &mut [u32], positions: &mut [usize]) {
    counts.fill(0);
    positions.fill(0);
    draws.resample(counts.len(), |position| counts[position] += 1);
    let mut end = 0;
    for &count in counts.iter() {
        end += count as usize;
        positions.get_mut(end).into_iter().for_each(|ended| *ended += 1);
    }
    let mut ended = 0;
    for position in positions {
        ended += *position;
        *position = ended;
    }
}

/// The shares of the resamples at which Efron's BCa interval ends.
fn bca_shares(sample: &[f64], statistic: Statistic, lane: &Lane, tail: f64) -> [f64; 2] {
    let n = sample.len();
    let centred: Vec<f64> = sample.iter().map(|value| value - lane.origin).collect();
    let kept = &centred[statistic.trimmed(n)..n - statistic.trimmed(n)];
    let observed: f64 = kept.iter().sum();
    // A resample with the observed sum may differ from it by the rounding of its values and of the order of adding.
    let rounding = f64::EPSILON * kept.iter().map(|it| lane.origin.abs() + kept.len() as f64 * it.abs()).sum::<f64>();
    let halves =
        lane.sums.iter().map(|&sum| usize::from(sum < observed - rounding) + usize::from(sum <= observed + rounding));
    let all_halves = 2 * lane.sums.len();
    let bias = normal_quantile(halves.sum::<usize>().clamp(1, all_halves - 1) as f64 / all_halves as f64);

    // Leaving a value out changes the kept sum by minus that value, clamped to the kept range.
    let trimmed = statistic.trimmed(n - 1);
    let influence: Vec<f64> = centred.iter().map(|it| it.clamp(centred[trimmed], centred[n - 1 - trimmed])).collect();
    let acceleration = Moments::of(&influence).map_or(0.0, |it| it.skewness() / (6.0 * it.n.sqrt()));

    let z = normal_quantile(tail);
    [z, -z].map(|z| normal_above(-bias - (bias + z) / (1.0 - acceleration * (bias + z)).max(0.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_and_batching_change_no_bit() {
        let mut draws = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut uniform = || draws.next_u32() as f64 / u32::MAX as f64;
        let shapes: [fn(f64) -> f64; 4] = [|u| u, |u| 1.0 / (u * u), |u| (u * 1.3).floor(), |_| 0.1];
        let samples: Vec<Vec<f64>> = (0..70)
            .map(|index| crate::stats::sorted(&std::array::from_fn::<_, 9, _>(|_| shapes[index % 4](uniform()))))
            .collect();
        let samples: Vec<&[f64]> = samples.iter().map(Vec::as_slice).collect();
        let resampling = Resampling { resamples: 2000, seed: 3 };
        let estimator =
            Estimator { statistic: Statistic::Mean, interval: Interval::Percentile, level: 0.95, resampling };
        let alone: Vec<Bounds> =
            samples.iter().map(|sample| batch_bounds::<1>(&[sample], &estimator, None)[0]).collect();
        assert_eq!(bounds(&samples, &estimator), alone);
    }
}
