//! Times to an event that some runs never reach: Kaplan-Meier and the log-rank test.

use super::Bounds;
use super::describe::Moments;
use super::distributions::chi_square_above;
use super::interval::widened_for_skew;
use super::linear::solve;

/// One run: it had its event at `time`, or was last seen without it then.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub time: f64,
    pub event: bool,
}

/// A time at which events happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub time: f64,
    /// The share estimated to be still without the event after this time.
    pub waiting: f64,
    at_risk: f64,
    events: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KaplanMeier {
    pub steps: Vec<Step>,
    /// The last time at which any run was seen.
    pub followed_until: f64,
}

impl KaplanMeier {
    pub fn of(observations: &[Observation]) -> Self {
        let mut sorted = observations.to_vec();
        sorted.sort_by(|a, b| a.time.total_cmp(&b.time));
        let (mut steps, mut at_risk, mut waiting) = (Vec::new(), sorted.len() as f64, 1.0);
        for together in sorted.chunk_by(|a, b| a.time == b.time) {
            let events = together.iter().filter(|it| it.event).count() as f64;
            if events > 0.0 {
                waiting *= (at_risk - events) / at_risk;
                steps.push(Step { time: together[0].time, waiting, at_risk, events });
            }
            at_risk -= together.len() as f64;
        }
        Self { steps, followed_until: sorted.last().map_or(0.0, |last| last.time) }
    }

    /// Whether the curve has reached zero, and so is known for all later times.
    pub fn is_complete(&self) -> bool {
        self.steps.last().is_some_and(|step| step.waiting == 0.0)
    }

    pub fn median(&self) -> Option<f64> {
        // A product of fractions that is exactly a half may come out a few roundings above it.
        self.steps.iter().find(|step| step.waiting <= 0.5 + 1e-11).map(|step| step.time)
    }

    /// The area under the curve up to `horizon`, and Greenwood's standard error of that area.
    pub fn restricted_mean(&self, horizon: f64) -> (f64, f64) {
        let (mut area, mut variance, mut until) = (0.0, 0.0, horizon);
        for step in self.steps.iter().rev().filter(|step| step.time < horizon) {
            area += step.waiting * (until - step.time);
            until = step.time;
            if step.at_risk > step.events {
                variance += area * area * step.events / (step.at_risk * (step.at_risk - step.events));
            }
        }
        (area + until, variance.sqrt())
    }

    /// Around the restricted mean of the curve's `runs`, given Student's `t` for their number. With no censoring before
    /// the horizon it is the default interval for a mean. `None` where it would have no width, and claim certainty.
    pub fn restricted_bounds(&self, runs: &[Observation], horizon: f64, t: f64) -> Option<Bounds> {
        let (mean, error) = Some(self.restricted_mean(horizon)).filter(|&(_, error)| error > 0.0)?;
        let times: Vec<f64> = runs.iter().map(|run| run.time.min(horizon)).collect();
        let moments = Moments::of(&super::sorted(&times))?;
        let Bounds { low, high } = widened_for_skew(mean, error * (moments.n / (moments.n - 1.0)).sqrt(), t, &moments);
        Some(Bounds { low: low.max(0.0), high: high.min(horizon) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogRank {
    pub chi2: f64,
    pub df: usize,
    pub p: f64,
}

/// `None` unless some event happened while at least two groups were at risk.
pub fn log_rank(groups: &[&[Observation]]) -> Option<LogRank> {
    let labelled = groups.iter().enumerate().flat_map(|(group, runs)| runs.iter().map(move |&run| (run, group)));
    let mut pooled: Vec<(Observation, usize)> = labelled.collect();
    pooled.sort_by(|a, b| a.0.time.total_cmp(&b.0.time));
    let mut at_risk: Vec<f64> = groups.iter().map(|runs| runs.len() as f64).collect();
    let mut total = pooled.len() as f64;
    let mut excess = vec![0.0; groups.len()];
    let mut covariance = vec![vec![0.0; groups.len()]; groups.len()];
    for together in pooled.chunk_by(|a, b| a.0.time == b.0.time) {
        let events = together.iter().filter(|(run, _)| run.event).count() as f64;
        if events > 0.0 && events < total {
            together.iter().filter(|(run, _)| run.event).for_each(|&(_, group)| excess[group] += 1.0);
            let spread = events * (total - events) / ((total - 1.0) * total * total);
            for (group, row) in covariance.iter_mut().enumerate() {
                excess[group] -= events * at_risk[group] / total;
                for (other, entry) in row.iter_mut().enumerate() {
                    *entry += spread * at_risk[group] * (if other == group { total } else { 0.0 } - at_risk[other]);
                }
            }
        }
        together.iter().for_each(|&(_, group)| at_risk[group] -= 1.0);
        total -= together.len() as f64;
    }
    let (solution, df) = solve(covariance, excess.clone());
    let chi2 = solution.iter().zip(&excess).map(|(a, b)| a * b).sum::<f64>().max(0.0);
    (df > 0).then(|| LogRank { chi2, df, p: chi_square_above(chi2, df) })
}
