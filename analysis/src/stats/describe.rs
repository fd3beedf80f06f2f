//! Centres and spreads.

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Statistic {
    #[default]
    Mean,
    Median,
    /// The mean of the middle half
    Iqm,
}

impl Statistic {
    /// Each statistic is a mean of what is left after dropping this many of `n` values from each end.
    pub fn trimmed(self, n: usize) -> usize {
        match self {
            Statistic::Mean => 0,
            Statistic::Median => n.saturating_sub(1) / 2,
            Statistic::Iqm => n / 4,
        }
    }

    /// `None` for no values.
    pub fn of(self, sorted: &[f64]) -> Option<f64> {
        let trimmed = self.trimmed(sorted.len());
        Moments::of(&sorted[trimmed..sorted.len() - trimmed]).map(|moments| moments.mean)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    pub n: f64,
    pub mean: f64,
    /// The sum of squared deviations: exactly zero for copies of one number.
    pub squares: f64,
    cubes: f64,
}

impl Moments {
    /// `None` for no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        // Measuring from one of the values keeps a large offset out of the sums, and a constant sample exact.
        let origin = *values.get(values.len() / 2)?;
        let n = values.len() as f64;
        let shift = values.iter().map(|value| value - origin).sum::<f64>() / n;
        let deviations = values.iter().map(|value| value - origin - shift);
        let (squares, cubes) = deviations.fold((0.0, 0.0), |(two, three), it| (two + it * it, three + it * it * it));
        Some(Self { n, mean: origin + shift, squares, cubes })
    }

    /// What a paper prints of a sample.
    pub fn from_summary(n: f64, mean: f64, sd: f64) -> Self {
        Self { n, mean, squares: sd * sd * (n - 1.0), cubes: 0.0 }
    }

    /// `None` for one value.
    pub fn sd(&self) -> Option<f64> {
        (self.n > 1.0).then(|| (self.squares / (self.n - 1.0)).sqrt())
    }

    /// The third standardised moment, taken as zero for a constant sample.
    pub fn skewness(&self) -> f64 {
        let skewness = self.cubes * self.n.sqrt() / (self.squares * self.squares.sqrt());
        if skewness.is_finite() { skewness } else { 0.0 }
    }
}
