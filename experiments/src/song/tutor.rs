//! The tutor's song before any drift: one of ours, or the user's.

use std::f64::consts::TAU;
use std::io;

use fearless_simd::Level;

use super::{Parameters, PerNote, Tutor, table};
use crate::random::Stream;
use crate::{Inputs, sheet};

pub fn first_tutor(parameters: &Parameters, inputs: &mut dyn Inputs) -> io::Result<PerNote> {
    let Parameters { notes, dims, tutor, tutor_seed, tutor_amplitude, .. } = *parameters;
    if let Some(file) = &parameters.tutor_file {
        return sheet::read(file, "a tutor's song", inputs, |text| table::read(text, parameters));
    }
    let mut song = PerNote::zeros(notes, dims);
    if let Some(seed) = tutor_seed {
        Stream::new(Level::new(), seed as u64, "tutor").uniform(1.0, song.lanes_mut());
    }
    let ramp = |place: usize, count: usize| 2.0 * place as f64 / (count - 1).max(1) as f64 - 1.0;
    for (note, dimension) in (0..notes).flat_map(|note| (0..dims).map(move |dimension| (note, dimension))) {
        let shape = match tutor.expect("without a file, `tutor` applies") {
            Tutor::Ramp => ramp(note, notes),
            Tutor::DimensionRamp => ramp(dimension, dims),
            Tutor::Sine => libm::sin(TAU * (note as f64 / notes as f64 + dimension as f64 / dims as f64)),
            Tutor::Random => song.get(note, dimension).into(),
        };
        song.set(note, dimension, tutor_amplitude.unwrap_or(1.0) * shape as f32);
    }
    Ok(song)
}
