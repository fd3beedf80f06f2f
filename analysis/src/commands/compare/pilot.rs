//! What a pilot's runs say about the runs to come, and how surely.

use super::Test;
use crate::stats::describe::{Moments, Statistic};
use crate::stats::distributions::{normal_quantile, t_critical};
use crate::stats::interval::{Estimator, Interval};
use crate::stats::power::{Model, spread_factors};
use crate::stats::sorted;

pub struct Pilot {
    /// As estimated, and at the easy and the hard end of its interval.
    pub models: [Model; 3],
    /// The mean of a less that of b, and how much larger and smaller its true size may be.
    pub difference: f64,
    pub margins: [f64; 2],
    pub is_far_from_normal: bool,
}

impl Pilot {
    pub fn of(a: &[f64], b: &[f64], test: Test, level: f64) -> Option<Self> {
        if test == Test::Fisher {
            return Self::of_rates(a, b, level);
        }
        let differences: Vec<f64> = a.iter().zip(b).map(|(a, b)| a - b).collect();
        let samples = if test.is_paired() { vec![differences.as_slice()] } else { vec![a, b] };
        let spreads: Vec<Spread> = samples.into_iter().map(Spread::of).collect::<Option<_>>()?;
        let (first, last) = (spreads[0].sd, spreads[spreads.len() - 1].sd);
        let model = match test {
            Test::Student => Model::Student([first, last]),
            Test::Welch => Model::Welch([first, last]),
            Test::PairedT => Model::PairedT(first),
            Test::Wilcoxon => Model::Wilcoxon(first),
            Test::MannWhitney | Test::Fisher => Model::MannWhitney([first, last]),
        };
        let variance: f64 = spreads.iter().map(|it| it.sd * it.sd).sum();
        if !variance.is_normal() {
            return None;
        }
        let df = 1.0 / spreads.iter().map(|it| (it.sd * it.sd / variance).powi(2) / it.df).sum::<f64>();
        let factors = spread_factors(df, level);
        let [easy, hard] = factors.map(|factor| model.scaled(factor));
        let difference = Moments::of(a)?.mean - Moments::of(b)?.mean;
        let error = spreads.iter().map(|it| it.sd * it.sd / it.n).sum::<f64>().sqrt();
        // The seeds follow from the difference over the spread, so the spread's error adds to the difference's.
        let margin = t_critical((1.0 - level) / 2.0, df) * error;
        let margins = factors.map(|factor| margin.hypot(difference / factor - difference));
        Some(Self {
            models: [model, easy, hard],
            difference,
            margins,
            is_far_from_normal: spreads.iter().any(|it| it.is_far_from_normal),
        })
    }

    /// A difference of rates is hardest to find where they are near a half.
    fn of_rates(a: &[f64], b: &[f64], level: f64) -> Option<Self> {
        let (of_a, of_b) = (Moments::of(a).filter(|it| it.n > 1.0)?, Moments::of(b).filter(|it| it.n > 1.0)?);
        let estimator = Estimator {
            statistic: Statistic::Mean,
            interval: Interval::Binomial,
            level,
            resampling: Default::default(),
        };
        let (middle, range) = (of_a.mean.midpoint(of_b.mean), estimator.bounds(&[&[a, b].concat()])[0]?);
        let (low, high) = (range.low.min(middle), range.high.max(middle));
        let easiest = if low < 1.0 - high { low } else { high };
        // Agresti and Caffo's imagined success and failure keep a rate of 0 or 1 from claiming certainty.
        let variance = |it: Moments| {
            let rate = (it.mean * it.n + 1.0) / (it.n + 2.0);
            rate * (1.0 - rate) / (it.n + 2.0)
        };
        Some(Self {
            models: [middle, easiest, 0.5f64.clamp(low, high)].map(Model::Fisher),
            difference: of_a.mean - of_b.mean,
            margins: [normal_quantile((1.0 + level) / 2.0) * (variance(of_a) + variance(of_b)).sqrt(); 2],
            is_far_from_normal: false,
        })
    }
}

struct Spread {
    n: f64,
    sd: f64,
    /// Fewer than n - 1 where heavy tails make the standard deviation less sure.
    df: f64,
    is_far_from_normal: bool,
}

impl Spread {
    fn of(values: &[f64]) -> Option<Self> {
        let moments = Moments::of(values)?;
        let (n, sd) = (moments.n, moments.sd()?);
        let fourth: f64 = values.iter().map(|value| ((value - moments.mean) / sd).powi(4)).sum();
        let unbiased = (n * (n + 1.0) / (n - 1.0) * fourth - 3.0 * (n - 1.0).powi(2)) / ((n - 2.0) * (n - 3.0));
        let kurtosis = if n > 3.0 && sd > 0.0 { unbiased.max(0.0) } else { 0.0 };
        let distinct = sorted(values).chunk_by(|a, b| a == b).count();
        let is_far_from_normal =
            moments.skewness().abs() > 1.0f64.max(2.0 * (6.0 / n).sqrt()) || distinct < values.len().min(20) / 2;
        Some(Self { n, sd, df: 2.0 / (2.0 / (n - 1.0) + kurtosis / n), is_far_from_normal })
    }
}
