//! From data to a position along an axis, and where its ticks go.

use super::Axis;
use crate::table::number::fixed;

#[derive(Clone, Debug)]
pub struct Scale<'a> {
    axis: &'a Axis,
    /// After taking logarithms, if the axis does.
    low: f64,
    high: f64,
}

impl<'a> Scale<'a> {
    /// A range that holds `values`, with `padding` of its length to spare at each end that is not zero.
    pub fn fitting(axis: &'a Axis, values: impl Iterator<Item = f64>, padding: f64) -> Self {
        let (low, high) = match axis {
            Axis::Categories(labels) => (-0.5, labels.len().max(1) as f64 - 0.5),
            Axis::Share => (-0.03, 1.03),
            Axis::Linear | Axis::Logarithmic => {
                let values = values.map(|value| straightened(axis, value)).filter(|value| value.is_finite());
                let (low, high) =
                    values.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
                // Halved first, since a diverged run's range may be too long for a float.
                let margin = (high / 2.0 - low / 2.0) * 2.0 * padding;
                match *axis == Axis::Linear {
                    _ if high - low <= high.abs() * 1e-13 => {
                        (low - low.abs().max(1.0) * 0.1, high + high.abs().max(1.0) * 0.1)
                    }
                    true if (0.0..0.02 * high).contains(&low) => (0.0, high + margin),
                    true if high == 0.0 => (low - margin, 0.0),
                    _ => (low - margin, high + margin),
                }
            }
        };
        Self { axis, low: low.max(-1e307), high: high.min(1e307) }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let share = (straightened(self.axis, value) - self.low) / (self.high - self.low);
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    /// At most about `most` values with their labels.
    pub fn ticks(&self, most: f64) -> Vec<(f64, String)> {
        let wanted = (self.high - self.low) / most.max(2.5);
        let multiples = |step: f64| {
            let indices = (self.low / step - 1e-9).ceil() as i64..=(self.high / step + 1e-9).floor() as i64;
            indices.take(100).map(move |index| index as f64 * step)
        };
        let ticks: Vec<(f64, String)> = match self.axis {
            Axis::Categories(labels) => {
                let every = (labels.len() as f64 / most.max(1.0)).ceil().max(1.0) as usize;
                return labels
                    .iter()
                    .enumerate()
                    .step_by(every)
                    .map(|(at, label)| (at as f64, label.clone()))
                    .collect();
            }
            Axis::Logarithmic => {
                let label = |power: f64| {
                    if power.abs() < 4.0 { fixed(10f64.powf(power), -power as usize) } else { format!("1e{power}") }
                };
                multiples(wanted.ceil()).map(|power| (10f64.powf(power), label(power + 0.0))).collect()
            }
            Axis::Linear | Axis::Share => {
                let power = 10f64.powf(wanted.log10().floor());
                let step = power * [1.0, 2.0, 5.0].into_iter().find(|it| it * power >= wanted).unwrap_or(10.0);
                let finest = (step.log10() + 1e-9).floor();
                let label = |value: f64| match finest {
                    _ if value == 0.0 => "0".to_owned(),
                    -5.0..6.0 => fixed(value, -finest as usize),
                    _ => format!("{value:.*e}", ((value.abs().log10() + 1e-9).floor() - finest) as usize),
                };
                multiples(step).map(|value| (value, label(value))).collect()
            }
        };
        ticks.into_iter().map(|(value, label)| (value, label.replace('-', "−"))).collect()
    }
}

fn straightened(axis: &Axis, value: f64) -> f64 {
    if *axis == Axis::Logarithmic { value.log10() } else { value }
}
