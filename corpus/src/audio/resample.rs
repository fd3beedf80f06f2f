//! torchaudio's `resample(lowpass_filter_width=32, rolloff=0.96)`, as a stream.
//!
//! Output `n` is a Hann-windowed sinc centred on the input at exactly `n / 16000` seconds, so there is no delay.

use std::f64::consts::PI;
use std::sync::{Arc, Mutex, PoisonError};

use crate::RATE;

const ZERO_CROSSINGS: f64 = 32.0;
const ROLLOFF: f64 = 0.96;
/// Partial sums in a dot product. Their number is fixed, so the result does not depend on the CPU.
const SUMS: usize = 16;

/// `outputs` samples come from every `inputs`, each by its own row of `taps` weights.
struct Kernel {
    rate: u32,
    inputs: u64,
    outputs: u64,
    taps: usize,
    weights: Vec<f32>,
}

impl Kernel {
    fn new(rate: u32) -> Self {
        let common = (1..=RATE).rfind(|&it| RATE.is_multiple_of(it) && rate.is_multiple_of(it)).unwrap_or(1);
        let (inputs, outputs) = (u64::from(rate / common), u64::from(RATE / common));
        let cutoff = ROLLOFF * f64::from(rate.min(RATE)) / f64::from(rate);
        let taps = (2 * (ZERO_CROSSINGS / cutoff) as usize + 4).next_multiple_of(SUMS);
        let weight = |phase: u64, tap: usize| {
            let t = (tap as f64 - (taps / 2) as f64 - phase as f64 / outputs as f64) * cutoff;
            let sinc = if t == 0.0 { 1.0 } else { libm::sin(PI * t) / (PI * t) };
            let hann = 0.5 + 0.5 * libm::cos(PI * (t / ZERO_CROSSINGS).clamp(-1.0, 1.0));
            (cutoff * sinc * hann) as f32
        };
        let weights = (0..outputs).flat_map(|phase| (0..taps).map(move |tap| weight(phase, tap))).collect();
        Self { rate, inputs, outputs, taps, weights }
    }

    /// A kernel costs more than a short file does, and a corpus has few rates.
    fn shared(rate: u32) -> Arc<Self> {
        static RECENT: Mutex<Vec<Arc<Kernel>>> = Mutex::new(Vec::new());
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        recent.iter().find(|it| it.rate == rate).cloned().unwrap_or_else(|| {
            recent.truncate(3);
            recent.insert(0, Arc::new(Self::new(rate)));
            recent[0].clone()
        })
    }
}

pub struct Resampler {
    kernel: Arc<Kernel>,
    /// The input from the first tap of the next output.
    pending: Vec<f32>,
    phase: u64,
}

impl Resampler {
    pub fn new(rate: u32) -> Self {
        let kernel = Kernel::shared(rate);
        Self { pending: vec![0.0; kernel.taps / 2], kernel, phase: 0 }
    }

    pub fn push(&mut self, input: &[f32], output: &mut Vec<f32>) {
        let Kernel { inputs, outputs, taps, ref weights, .. } = *self.kernel;
        self.pending.extend(input);
        let mut first = 0;
        while let Some(samples) = self.pending.get(first..first + taps) {
            let mut sums = [0.0; SUMS];
            let weights = weights[self.phase as usize * taps..].as_chunks::<SUMS>().0;
            for (samples, weights) in samples.as_chunks::<SUMS>().0.iter().zip(weights) {
                sums = std::array::from_fn(|it| sums[it] + samples[it] * weights[it]);
            }
            output.push(sums.iter().sum());
            first += ((self.phase + inputs) / outputs) as usize;
            self.phase = (self.phase + inputs) % outputs;
        }
        self.pending.drain(..first);
    }
}
