//! torchaudio's `MFCC(16000, 13, log_mels=True)` with frames of 400, a hop of 160 and 40 bands, and its deltas.
//!
//! Eight tokens go through together, one in each SIMD lane. Only exactly rounded operations are used, in a fixed
//! order, so a digest stands for the same bits on every CPU.

use std::array::from_fn;
use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8};

use crate::RATE;

pub const CEPSTRA: usize = 13;
/// The cepstra, their deltas, and the deltas of those.
pub const COEFFICIENTS: usize = 3 * CEPSTRA;
pub const FRAMES: usize = 21;
/// Samples in a token.
pub const WINDOW: usize = 3200;
pub const LANES: usize = 8;
const FRAME: usize = 400;
const HALF: usize = FRAME / 2;
const HOP: usize = 160;
const BANDS: usize = 40;

pub type Cepstra = [f32; CEPSTRA * FRAMES];

struct Tables {
    hann: [f32; FRAME],
    /// e^(−2πik/400)
    turns: [[f32; 2]; FRAME],
    /// Each band's first bin, and its weights from there.
    bands: [(usize, Vec<f32>); BANDS],
    cosines: [[f32; BANDS]; CEPSTRA],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let angle = |k: usize| TAU * k as f64 / FRAME as f64;
    let nyquist = f64::from(RATE / 2);
    let corner = |it: usize| 700.0 * (libm::pow(1.0 + nyquist / 700.0, it as f64 / (BANDS + 1) as f64) - 1.0);
    let band = |band| {
        let [low, peak, high] = [band, band + 1, band + 2].map(corner);
        let weight = |hertz: f64| ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
        let weights = (1..HALF).map(|bin| weight(nyquist * bin as f64 / HALF as f64) as f32);
        (1 + weights.clone().take_while(|&it| it <= 0.0).count(), weights.filter(|&it| it > 0.0).collect())
    };
    let cosine = |k: usize, band: usize| {
        let scale = (if k == 0 { 1.0 } else { 2.0 } / BANDS as f64).sqrt();
        (scale * libm::cos(PI * (band as f64 + 0.5) * k as f64 / BANDS as f64)) as f32
    };
    Tables {
        hann: from_fn(|k| (0.5 - 0.5 * libm::cos(angle(k))) as f32),
        turns: from_fn(|k| [libm::cos(angle(k)) as f32, -libm::sin(angle(k)) as f32]),
        bands: from_fn(band),
        cosines: from_fn(|k| from_fn(|band| cosine(k, band))),
    }
});

pub struct Mfcc {
    level: Level,
    /// The windows side by side, with room for half a frame of reflection at each end.
    samples: Vec<[f32; LANES]>,
    cepstra: [Cepstra; LANES],
}

impl Mfcc {
    pub fn new() -> Self {
        Self { level: Level::new(), samples: vec![[0.0; LANES]; WINDOW + FRAME], cepstra: [[0.0; _]; LANES] }
    }

    pub fn load(&mut self, lane: usize, window: &[f32]) {
        assert!(lane < LANES && window.len() == WINDOW);
        self.samples[HALF..].iter_mut().zip(window).for_each(|(lanes, sample)| lanes[lane] = *sample);
    }

    /// Of the window last loaded into each lane.
    pub fn cepstra(&mut self) -> &[Cepstra; LANES] {
        let last = HALF + WINDOW - 1;
        for step in 1..=HALF {
            self.samples[HALF - step] = self.samples[HALF + step];
            self.samples[last + step] = self.samples[last - step];
        }
        dispatch!(self.level, simd => self.transform(simd));
        &self.cepstra
    }

    #[inline(always)]
    fn transform<S: Simd>(&mut self, simd: S) {
        let (tables, zero) = (&*TABLES, f32x8::splat(simd, 0.0));
        let (mut here, mut there) = ([Complex(zero, zero); HALF], [Complex(zero, zero); HALF]);
        let (mut power, mut logs) = ([zero; HALF], [zero; BANDS]);
        for frame in 0..FRAMES {
            // A real transform of 400 is a complex one of 200, with the odd samples as imaginary parts.
            let pairs = self.samples[frame * HOP..][..FRAME].as_chunks().0.iter().zip(tables.hann.as_chunks().0);
            for (point, ([even, odd], [first, second])) in here.iter_mut().zip(pairs) {
                *point = Complex(f32x8::from_slice(simd, even) * *first, f32x8::from_slice(simd, odd) * *second);
            }
            pass::<S, 5, 1>(&here, &mut there, tables);
            pass::<S, 5, 5>(&there, &mut here, tables);
            pass::<S, 4, 25>(&here, &mut there, tables);
            pass::<S, 2, 100>(&there, &mut here, tables);
            for bin in 1..=HALF / 2 {
                let (point, mirror) = (here[bin], Complex(here[HALF - bin].0, -here[HALF - bin].1));
                let (even, odd) = (point.plus(mirror), point.minus(mirror).over_i().turned(tables.turns[bin]));
                power[bin] = even.plus(odd).power() * 0.25;
                power[HALF - bin] = even.minus(odd).power() * 0.25;
            }
            for (log, (first, weights)) in logs.iter_mut().zip(&tables.bands) {
                let mut energy = zero;
                for (power, weight) in power[*first..].iter().zip(weights) {
                    energy += *power * *weight;
                }
                *log = ln(simd, energy + 1e-6);
            }
            let mut sums = [zero; CEPSTRA];
            for (band, log) in logs.iter().enumerate() {
                for (sum, cosines) in sums.iter_mut().zip(&tables.cosines) {
                    *sum += *log * cosines[band];
                }
            }
            for (coefficient, sum) in sums.iter().enumerate() {
                for (cepstra, value) in self.cepstra.iter_mut().zip(sum.as_slice()) {
                    cepstra[coefficient * FRAMES + frame] = *value;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Complex<S: Simd>(f32x8<S>, f32x8<S>);

impl<S: Simd> Complex<S> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }

    #[inline(always)]
    fn times(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }

    #[inline(always)]
    fn over_i(self) -> Self {
        Self(self.1, -self.0)
    }

    #[inline(always)]
    fn turned(self, [cos, sin]: [f32; 2]) -> Self {
        Self(self.0 * cos - self.1 * sin, self.0 * sin + self.1 * cos)
    }

    #[inline(always)]
    fn power(self) -> f32x8<S> {
        self.0 * self.0 + self.1 * self.1
    }
}

/// One pass of Stockham's FFT. `STRIDE` is the product of the earlier passes' radices.
#[inline(always)]
fn pass<S: Simd, const RADIX: usize, const STRIDE: usize>(
    from: &[Complex<S>; HALF],
    to: &mut [Complex<S>; HALF],
    tables: &Tables,
) {
    let ([cos1, sin1], [cos2, sin2]) = (tables.turns[FRAME - FRAME / 5], tables.turns[FRAME - 2 * FRAME / 5]);
    for group in 0..HALF / RADIX / STRIDE {
        for offset in 0..STRIDE {
            let x = |term: usize| from[offset + STRIDE * group + term * (HALF / RADIX)];
            let mut y = [x(0); 5];
            match RADIX {
                2 => (y[0], y[1]) = (x(0).plus(x(1)), x(0).minus(x(1))),
                4 => {
                    let (a, b, c, d) = (x(0).plus(x(2)), x(0).minus(x(2)), x(1).plus(x(3)), x(1).minus(x(3)).over_i());
                    (y[0], y[1], y[2], y[3]) = (a.plus(c), b.plus(d), a.minus(c), b.minus(d));
                }
                _ => {
                    let (a, b, c, d) = (x(1).plus(x(4)), x(2).plus(x(3)), x(1).minus(x(4)), x(2).minus(x(3)));
                    let near = x(0).plus(a.times(cos1)).plus(b.times(cos2));
                    let far = x(0).plus(a.times(cos2)).plus(b.times(cos1));
                    let near_turn = c.times(sin1).plus(d.times(sin2)).over_i();
                    let far_turn = c.times(sin2).minus(d.times(sin1)).over_i();
                    (y[0], y[1], y[2]) = (x(0).plus(a).plus(b), near.plus(near_turn), far.plus(far_turn));
                    (y[3], y[4]) = (far.minus(far_turn), near.minus(near_turn));
                }
            }
            for (term, y) in y[..RADIX].iter().enumerate() {
                let is_unturned = term == 0 || RADIX * STRIDE == HALF;
                to[offset + STRIDE * (RADIX * group + term)] =
                    if is_unturned { *y } else { y.turned(tables.turns[2 * group * term * STRIDE]) };
            }
        }
    }
}

/// For positive normal numbers: the exponent's share, and the series of 2·atanh for a mantissa between √½ and √2.
#[inline(always)]
fn ln<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    let (mut exponents, mut mantissas) = ([0.0; LANES], [0.0; LANES]);
    for (lane, x) in x.as_slice().iter().enumerate() {
        let exponent = (x.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
        exponents[lane] = exponent as f32;
        mantissas[lane] = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    }
    let mantissa = f32x8::from_slice(simd, &mantissas);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let z = s * s;
    let series = (((z * (2.0 / 9.0) + 2.0 / 7.0) * z + 2.0 / 5.0) * z + 2.0 / 3.0) * z + 2.0;
    f32x8::from_slice(simd, &exponents) * std::f32::consts::LN_2 + s * series
}

/// Fills the last two thirds from the cepstra in the first, as `compute_deltas` would, twice.
pub fn add_deltas(values: &mut [f32; COEFFICIENTS * FRAMES]) {
    let rows = values.as_chunks_mut::<FRAMES>().0;
    for row in CEPSTRA..COEFFICIENTS {
        let source = &rows[row - CEPSTRA];
        let x: [f32; FRAMES + 4] = from_fn(|frame| source[frame.saturating_sub(2).min(FRAMES - 1)]);
        rows[row] = from_fn(|it| (x[it + 3] - x[it + 1] + 2.0 * (x[it + 4] - x[it])) / 10.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bits_depend_on_neither_the_instructions_nor_the_lane() {
        let window: Vec<_> = (0..WINDOW).map(|it| libm::sinf((it * it) as f32 / 4000.0)).collect();
        let [best, plainest] = [(Level::new(), 0), (Level::baseline(), 5)].map(|(level, lane)| {
            let mut mfcc = Mfcc { level, ..Mfcc::new() };
            mfcc.load(lane, &window);
            mfcc.cepstra()[lane].map(f32::to_bits)
        });
        assert_eq!(best, plainest);
    }
}
