//! The stimuli as tables, for the report to draw.

use syrinx_sweep::{Exhibit, Value, ValueType};

use super::stimuli::NUMBERS;
use super::tracks::CATEGORY_NAMES;
use super::{Parameters, Stimuli};

const DEPENDS_ON: &[&str] = &[
    "condition",
    "trained_tokens",
    "swapped_tokens",
    "frequencies",
    "frequency_step",
    "frames",
    "frame_ms",
    "peak_height",
    "peak_width",
    "decimals",
    "tracks",
    "upper_hz",
    "upper_step_hz",
    "lower_hz",
    "lower_far_hz",
    "turn_ms",
    "offset_falling_hz",
    "offset_rising_hz",
    "offset_reach",
    "onset_low_hz",
    "onset_high_hz",
    "onset_reach",
];

pub fn describe(parameters: &Parameters, stimuli: &Stimuli) -> Vec<Exhibit> {
    use ValueType::{Float, Integer, Text};
    let (trained, mut peaks, mut spectra) = (parameters.trained(), Vec::new(), Vec::new());
    let Parameters { frames, frame_ms, frequencies, frequency_step, .. } = *parameters;
    for (token, track) in stimuli.tracks.iter().enumerate() {
        let (category, number) = (CATEGORY_NAMES[token / NUMBERS], token % NUMBERS);
        let role = if trained.contains(&number) { "trained" } else { "novel" };
        for ms in (0..frames).map(|frame| frame as f64 * frame_ms) {
            for (peak, hertz) in ["lower", "upper"].into_iter().zip(track.at(ms)) {
                let number = Value::Integer(number as i64);
                peaks.push(vec![category.into(), number, role.into(), peak.into(), ms.into(), hertz.into()]);
            }
        }
    }
    let area = frequencies * frames;
    for (category, tokens) in CATEGORY_NAMES.into_iter().zip(stimuli.spectra.chunks(NUMBERS * area)) {
        for place in 0..area {
            let sum: f64 = trained.iter().map(|number| f64::from(tokens[number * area + place])).sum();
            let (ms, hertz) = ((place % frames) as f64 * frame_ms, (place / frames) as f64 * frequency_step);
            spectra.push(vec![category.into(), ms.into(), hertz.into(), (sum / trained.len() as f64).into()]);
        }
    }
    let peak_columns =
        &[("category", Text), ("token", Integer), ("role", Text), ("peak", Text), ("ms", Float), ("hz", Float)];
    let spectrum_columns = &[("category", Text), ("ms", Float), ("hz", Float), ("energy", Float)];
    vec![
        Exhibit { name: "peaks", depends_on: DEPENDS_ON, columns: peak_columns, rows: peaks },
        Exhibit { name: "mean_spectrum", depends_on: DEPENDS_ON, columns: spectrum_columns, rows: spectra },
    ]
}
