//! Where a token's two spectral peaks are at each moment.

use super::Parameters;
use super::stimuli::NUMBERS;

/// In the order of their aliens: north, east, south and west.
pub const CATEGORY_NAMES: [&str; 4] = ["offset_falling", "offset_rising", "onset_low", "onset_high"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Knot {
    pub ms: f64,
    /// The lower and the upper, in hertz.
    pub peaks: [f64; 2],
}

/// Knots in order of time, at least one. The peaks move in straight lines between them, and rest before and after.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track(pub Vec<Knot>);

impl Track {
    pub fn at(&self, ms: f64) -> [f64; 2] {
        let passed = self.0.partition_point(|knot| knot.ms <= ms);
        let (before, after) = (self.0[passed.saturating_sub(1)], self.0[passed.min(self.0.len() - 1)]);
        let share = if after.ms > before.ms { (ms - before.ms) / (after.ms - before.ms) } else { 0.0 };
        [0, 1].map(|peak| before.peaks[peak] + share * (after.peaks[peak] - before.peaks[peak]))
    }
}

/// Our reconstruction of the experimental condition, token by token; `None` if the sweep gives a table instead.
pub fn reconstruct(parameters: &Parameters) -> Option<Vec<Track>> {
    let Parameters { offset_reach, onset_reach, upper_hz, upper_step_hz, lower_hz, lower_far_hz, .. } = *parameters;
    let mut tracks = Vec::new();
    for (locus, reach, far_ms) in [
        (parameters.offset_falling_hz?, offset_reach?, parameters.last_ms()),
        (parameters.offset_rising_hz?, offset_reach?, parameters.last_ms()),
        (parameters.onset_low_hz?, onset_reach?, 0.0),
        (parameters.onset_high_hz?, onset_reach?, 0.0),
    ] {
        for number in 0..NUMBERS {
            let upper = upper_hz? + upper_step_hz? * number as f64;
            let steady = Knot { ms: parameters.turn_ms?, peaks: [lower_hz?, upper] };
            let far = Knot { ms: far_ms, peaks: [lower_far_hz?, upper + reach * (locus - upper)] };
            tracks.push(Track(if far.ms < steady.ms { vec![far, steady] } else { vec![steady, far] }));
        }
    }
    Some(tracks)
}
