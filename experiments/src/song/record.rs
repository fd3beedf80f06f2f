//! How far a run has got, and what it reports: the curve and the final metrics.

use syrinx_sweep::{Metric, Value};

use super::{Episode, Parameters, Phase};
use crate::tensors::{Damaged, Tensors};
use crate::{Curve, Report};

pub(super) const CURVE: &str = "reward";

/// In the order of [`Record::report`]'s values.
const METRICS: [&str; 8] = [
    "final_reward",
    "episodes_to_criterion",
    "episodes_to_fixed_criterion",
    "note_error",
    "note_error_deterministic",
    "criterion_reward",
    "fixed_criterion_reward",
    "noise_floor",
];

pub(super) fn metrics() -> Vec<Metric> {
    let [reward, criterion, fixed_criterion, error, deterministic_error, level, fixed_level, floor] = METRICS;
    vec![
        Metric::float(reward, "Mean reward of the last `final_window` episodes."),
        Metric::time(criterion, "episodes", "First episode at which the running mean exceeds `criterion_reward`."),
        Metric::time(fixed_criterion, "episodes", "The same against `fixed_criterion_reward`."),
        Metric::float(error, "Mean error per note in the last `final_window` episodes."),
        Metric::float(deterministic_error, "Mean error per note in the evaluation episodes, without exploration."),
        Metric::reference(level, "The reward that counts as learned: T times `criterion_per_note`."),
        Metric::reference(fixed_level, "The reward that counts as learned at any T: `fixed_criterion`."),
        Metric::reference(floor, "Mean error per note from exploration noise alone, ignoring clipping."),
    ]
}

pub struct Record {
    parameters: Parameters,
    rewards: Vec<f32>,
    /// Summed over the final window.
    final_error: f64,
    evaluated: usize,
    evaluation_error: f64,
    diverged: bool,
}

impl Record {
    pub fn new(parameters: &Parameters) -> Self {
        Self {
            parameters: parameters.clone(),
            rewards: Vec::with_capacity(parameters.episodes),
            final_error: 0.0,
            evaluated: 0,
            evaluation_error: 0.0,
            diverged: false,
        }
    }

    /// Episodes so far, of both phases.
    pub fn finished(&self) -> usize {
        self.rewards.len() + self.evaluated
    }

    /// That of the next episode; `None` when the run is over.
    pub fn phase(&self) -> Option<Phase> {
        if self.diverged {
            None
        } else if self.rewards.len() < self.parameters.episodes {
            Some(Phase::Training)
        } else {
            (self.evaluated < self.parameters.evaluation_episodes).then_some(Phase::Evaluation)
        }
    }

    pub fn add(&mut self, episode: &Episode) {
        match self.phase() {
            _ if !episode.total_error.is_finite() => self.diverge(),
            Some(Phase::Training) => {
                self.rewards.push(episode.total_reward);
                if self.rewards.len() + self.parameters.final_window > self.parameters.episodes {
                    self.final_error += f64::from(episode.total_error);
                }
            }
            Some(Phase::Evaluation) => {
                self.evaluated += 1;
                self.evaluation_error += f64::from(episode.total_error);
            }
            None => {}
        }
    }

    /// Ends the run: its measured floats, and the rest of its curve, will be NaN.
    pub fn diverge(&mut self) {
        self.diverged = true;
    }

    pub fn report(&self) -> Report {
        let Parameters { notes, episodes, final_window, criterion_per_note, fixed_criterion, .. } = self.parameters;
        let last = &self.rewards[self.rewards.len().saturating_sub(final_window)..];
        // CPUs disagree about the bits of a NaN that arithmetic makes.
        let mean = |sum: f64, count: usize| Value::Float(if self.diverged { NAN } else { sum / count as f64 });
        let criterion = criterion_per_note * notes as f64;
        let values = [
            mean(sum(last), last.len()),
            self.first_above(criterion).into(),
            self.first_above(fixed_criterion).into(),
            mean(self.final_error, last.len() * notes),
            mean(self.evaluation_error, self.evaluated * notes),
            criterion.into(),
            fixed_criterion.into(),
            noise_floor(&self.parameters).into(),
        ];
        let mut rewards: Vec<_> = self.rewards.iter().map(|&reward| Some(reward.into())).collect();
        rewards.resize(episodes, Some(NAN));
        Report {
            metrics: METRICS.into_iter().map(Into::into).zip(values).collect(),
            curve: Curve {
                steps: (1..episodes as i64 + 1).collect(),
                columns: vec![(CURVE.into(), rewards)],
                labels: Vec::new(),
            },
            ..Report::default()
        }
    }

    /// The first episode, counting from 1, that ends a full window with a mean reward above `level`.
    fn first_above(&self, level: f64) -> Option<i64> {
        let window = self.parameters.criterion_window;
        let mut total = sum(self.rewards.get(..window - 1)?);
        for (index, (&oldest, &newest)) in self.rewards.iter().zip(&self.rewards[window - 1..]).enumerate() {
            total += f64::from(newest);
            if total > level * window as f64 {
                return Some((index + window) as i64);
            }
            total -= f64::from(oldest);
        }
        None
    }

    /// Only an unfinished run is saved.
    pub fn save(&self, tensors: &mut Tensors) {
        tensors.insert("record.rewards", &[self.rewards.len()], &self.rewards);
        tensors.insert_scalar("record.final_error", self.final_error);
        tensors.insert_scalar("record.evaluated", self.evaluated as u64);
        tensors.insert_scalar("record.evaluation_error", self.evaluation_error);
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.rewards.clear();
        self.rewards.extend(tensors.get::<f32>("record.rewards")?);
        self.final_error = tensors.scalar("record.final_error")?;
        self.evaluated = tensors.scalar::<u64>("record.evaluated")? as usize;
        self.evaluation_error = tensors.scalar("record.evaluation_error")?;
        Ok(())
    }
}

const NAN: f64 = f64::from_bits(0x7ff8 << 48);

fn sum(rewards: &[f32]) -> f64 {
    rewards.iter().map(|&reward| f64::from(reward)).sum()
}

/// The mean of a chi distribution with `dims` degrees of freedom, times the last σ.
fn noise_floor(parameters: &Parameters) -> f64 {
    let half = parameters.dims as f64 / 2.0;
    let sigma = parameters.sigma_after(parameters.episodes - 1);
    sigma * std::f64::consts::SQRT_2 * libm::exp(libm::lgamma(half + 0.5) - libm::lgamma(half))
}
