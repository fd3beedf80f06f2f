//! A cascade formant synthesiser: glottal pulses and breath through five resonators, with frication beside them.

use std::f64::consts::{PI, TAU};

use super::Random;
use super::sounds::{Manner, Sound, sound};
use crate::RATE;

/// Samples between updates of the controls: 2.5 ms, so that phone times are exact with four decimals.
const STEP: usize = 40;
const STEP_MILLISECONDS: f64 = 1000.0 * STEP as f64 / RATE as f64;

#[derive(Default)]
struct Resonator {
    weights: [f64; 3],
    past: [f64; 2],
}

impl Resonator {
    /// With a gain of one at 0 Hz.
    fn tune(&mut self, hertz: f64, bandwidth: f64) {
        let radius = libm::exp(-PI * bandwidth / f64::from(RATE));
        let (last, before) = (2.0 * radius * libm::cos(TAU * hertz / f64::from(RATE)), -radius * radius);
        self.weights = [1.0 - last - before, last, before];
    }

    fn filter(&mut self, input: f64) -> f64 {
        let output = self.weights[0] * input + self.weights[1] * self.past[0] + self.weights[2] * self.past[1];
        self.past = [output, self.past[0]];
        output
    }
}

#[derive(Clone, Copy, Default)]
struct Controls {
    formants: [f64; 3],
    voicing: f64,
    breath: f64,
    frication: f64,
    noise_hertz: f64,
    /// Widens the upper formants, as the nose and a closure do.
    damping: f64,
}

/// The controls at a fraction `through` of the sound.
fn controls(Sound { manner, formants, .. }: Sound, through: f64) -> Controls {
    let quiet = Controls { formants, damping: 1.0, noise_hertz: 3000.0, ..Controls::default() };
    let murmur = |is_voiced: bool, voicing: f64| Controls {
        voicing: if is_voiced { voicing } else { 0.0 },
        damping: 3.0,
        ..quiet
    };
    match manner {
        Manner::Silence => quiet,
        Manner::Vowel => Controls { voicing: 1.0, ..quiet },
        Manner::Approximant => Controls { voicing: 0.7, damping: 1.3, ..quiet },
        Manner::Nasal => murmur(true, 0.55),
        Manner::Tap => murmur(true, 0.25),
        Manner::Aspirate => Controls { breath: 0.25, damping: 2.0, ..quiet },
        Manner::Fricative { is_voiced, noise, strength } => {
            Controls { frication: strength, noise_hertz: noise, ..murmur(is_voiced, 0.3) }
        }
        Manner::Stop { is_voiced, noise } => match through - if is_voiced { 0.8 } else { 0.55 } {
            ..0.0 => Controls { noise_hertz: noise, ..murmur(is_voiced, 0.1) },
            ..0.15 => Controls { frication: 0.3, noise_hertz: noise, ..murmur(is_voiced, 0.3) },
            _ => Controls { breath: 0.2, noise_hertz: noise, ..murmur(is_voiced, 0.6) },
        },
    }
}

pub struct Voice {
    pitch: f64,
    /// Of each formant.
    scales: [f64; 5],
    slowness: f64,
    /// The part of a cycle for which the glottis is open.
    openness: f64,
    breathiness: f64,
}

impl Voice {
    pub fn new(pitch: f64, scale: f64, random: &mut Random) -> Self {
        Self {
            pitch,
            scales: [(); 5].map(|()| scale * random.factor(0.02)),
            slowness: random.factor(0.08),
            openness: 0.6 * random.factor(0.1),
            breathiness: 0.03 * random.factor(0.3),
        }
    }

    /// The controls at each step, and the sample at which each phone ends.
    fn plan(&self, phones: &[&str], random: &mut Random) -> (Vec<Controls>, Vec<usize>) {
        let sounds: Vec<_> = phones.iter().map(|it| sound(it)).collect();
        let (mut steps, mut ends, slowness) = (Vec::new(), Vec::new(), self.slowness * random.factor(0.08));
        for (place, mut sound) in sounds.iter().copied().enumerate() {
            let (before, after) = (sounds[place.saturating_sub(1)], sounds[(place + 1).min(sounds.len() - 1)]);
            let (yielding, effort) = ((sound.yielding * random.factor(0.3)).min(1.0), random.factor(0.15));
            for (it, formant) in sound.formants.iter_mut().enumerate() {
                let around = 0.4 * before.formants[it] + 0.6 * after.formants[it];
                *formant = (*formant + yielding * (around - *formant)) * random.factor(0.05);
            }
            let count = (sound.milliseconds * slowness * random.factor(0.15) / STEP_MILLISECONDS) as usize;
            let at = |step: usize| controls(sound, step as f64 / count as f64);
            steps.extend((0..count).map(at).map(|it| Controls { voicing: it.voicing * effort, ..it }));
            ends.push(steps.len() * STEP);
        }
        // The tongue is slow. Smoothing both ways makes a phone colour the one before as well as the one after.
        for _ in 0..2 {
            let mut last = steps[0];
            for step in &mut steps {
                step.formants =
                    std::array::from_fn(|it| last.formants[it] + 0.17 * (step.formants[it] - last.formants[it]));
                step.voicing = last.voicing + 0.6 * (step.voicing - last.voicing);
                step.damping = last.damping + 0.5 * (step.damping - last.damping);
                last = *step;
            }
            steps.reverse();
        }
        (steps, ends)
    }

    /// The samples, and the one at which each phone ends.
    pub fn say(&self, phones: &[&str], random: &mut Random) -> (Vec<i16>, Vec<usize>) {
        let (steps, ends) = self.plan(phones, random);
        let (mut tract, mut hiss) = (<[Resonator; 5]>::default(), Resonator::default());
        let (pitch, melody, gain) =
            (self.pitch * random.factor(0.06), PI * random.uniform(), 3000.0 * random.factor(0.2));
        let (mut samples, mut phase, mut jitter) = (Vec::with_capacity(steps.len() * STEP), 0.0, 1.0);
        for (place, step) in steps.iter().enumerate() {
            let [first, second, third] = step.formants;
            let formants = [(first, 70.0), (second, 90.0), (third, 130.0), (3500.0, 220.0), (4500.0, 300.0)];
            for (it, (hertz, bandwidth)) in formants.into_iter().enumerate() {
                tract[it].tune(
                    hertz * self.scales[it],
                    bandwidth * if it == 0 { step.damping.sqrt() } else { step.damping },
                );
            }
            hiss.tune(step.noise_hertz * self.scales[3], 0.3 * step.noise_hertz);
            // Its gain at the peak, and not at 0 Hz, should be about the same at any frequency.
            hiss.weights[0] = 0.6;
            let declination = 1.1 - 0.2 * place as f64 / steps.len() as f64;
            let hertz = pitch * declination * (1.0 + 0.08 * libm::sin(melody + 0.02 * place as f64));
            for _ in 0..STEP {
                phase += hertz * jitter / f64::from(RATE);
                if phase >= 1.0 {
                    (phase, jitter) = (phase - 1.0, random.factor(0.01));
                }
                // The slope of a cubic pulse of air, which is what the lips radiate.
                let open = phase / self.openness;
                let pulse = if open < 1.0 { open * (2.0 - 3.0 * open) } else { 0.0 };
                let source = step.voicing * pulse + (step.breath + self.breathiness * step.voicing) * random.uniform();
                let voiced = tract.iter_mut().fold(source, |signal, it| it.filter(signal));
                let sample = gain * (voiced + hiss.filter(step.frication * random.uniform())) + 25.0 * random.uniform();
                samples.push(sample as i16);
            }
        }
        (samples, ends)
    }
}
