//! The 44 tokens of a condition, as spectra, and the order in which they are heard.

use std::io;

use super::game::{CATEGORIES, Deck, Sound};
use super::tracks::{Track, reconstruct};
use super::{Dice, Parameters, table};
use crate::{Inputs, sheet};

/// Tokens in a category.
pub(super) const NUMBERS: usize = 11;
/// They are numbered category by category.
pub const TOKENS: usize = CATEGORIES * NUMBERS;

pub(super) fn sound(token: usize) -> Sound {
    Sound { token, category: token / NUMBERS }
}

pub struct Stimuli {
    pub(super) tracks: Vec<Track>,
    /// Of shape `[TOKENS, frequencies, frames]`.
    pub spectra: Vec<f32>,
}

impl Stimuli {
    pub fn new(parameters: &Parameters, inputs: &mut dyn Inputs) -> io::Result<Self> {
        let Some(file) = &parameters.tracks else { return Ok(Self::reconstructed(parameters)) };
        Ok(Self::of_tracks(
            parameters,
            sheet::read(file, "a table of tracks", inputs, |text| table::read(text, parameters))?,
        ))
    }

    /// For parameters that name no table.
    pub fn reconstructed(parameters: &Parameters) -> Self {
        Self::of_tracks(parameters, reconstruct(parameters).expect("without a table, our tracks' parameters apply"))
    }

    fn of_tracks(parameters: &Parameters, mut tracks: Vec<Track>) -> Self {
        let Parameters { frequencies, frequency_step, frames, frame_ms, peak_height, peak_width, .. } = *parameters;
        parameters.swapped().into_iter().for_each(|number| tracks.swap(2 * NUMBERS + number, 3 * NUMBERS + number));
        let unit = 10u64.pow(parameters.decimals as u32) as f64;
        let energy = |track: &Track, place: usize| {
            let (hertz, ms) = ((place / frames) as f64 * frequency_step, (place % frames) as f64 * frame_ms);
            let distances = track.at(ms).map(|peak| (hertz - peak) / peak_width);
            let sum: f64 = distances.iter().map(|it| peak_height * libm::exp(-it * it / 2.0)).sum();
            ((sum * unit).round() / unit) as f32
        };
        let spectra =
            tracks.iter().flat_map(|it| (0..frequencies * frames).map(move |place| energy(it, place))).collect();
        Self { tracks, spectra }
    }
}

/// Each of some tokens once in a random order, and that several times.
pub struct Shuffled {
    pub tokens: Vec<usize>,
    pub repeats: usize,
}

impl Shuffled {
    pub fn training(parameters: &Parameters) -> Self {
        let trained = parameters.trained();
        let tokens = (0..TOKENS).filter(|token| trained.contains(&(token % NUMBERS))).collect();
        Self { tokens, repeats: parameters.repeats }
    }
}

impl Deck for Shuffled {
    fn deal(&self, dice: &mut Dice) -> Vec<Sound> {
        let mut tokens = self.tokens.repeat(self.repeats);
        tokens.chunks_mut(self.tokens.len()).for_each(|round| dice.shuffle(round));
        tokens.into_iter().map(sound).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sums are of `stimuli` in benchmarks/peers/alien_torch.py, each number weighted by the sine of its place.
    #[test]
    fn spectra_are_the_references() {
        for (condition, expected) in [("experimental", -256.9053), ("control", -376.1879)] {
            let spectra = Stimuli::reconstructed(&Parameters::with(&[("condition", condition.into())])).spectra;
            let weighted = |(place, &energy): (usize, &f32)| f64::from(energy) * (place as f64).sin();
            let sum: f64 = spectra.iter().enumerate().map(weighted).sum();
            assert!((sum - expected).abs() < 0.05, "{condition}: {sum}");
        }
    }

    #[test]
    fn an_episode_is_eight_rounds_of_the_sixteen_training_tokens() {
        let sounds = Shuffled::training(&Parameters::with(&[])).deal(&mut Dice::new(0, "test"));
        let mut rounds: Vec<Vec<_>> = sounds.chunks(16).map(|it| it.iter().map(|it| it.token).collect()).collect();
        assert_ne!(rounds[0], rounds[1]);
        rounds.iter_mut().for_each(|round| round.sort_unstable());
        assert_eq!(rounds, [[0, 3, 7, 10, 11, 14, 18, 21, 22, 25, 29, 32, 33, 36, 40, 43]; 8]);
    }
}
