//! What the critic should have said, and how much better each note went than it did say.

use super::{Advantage, Parameters, PerNote};
use crate::tensors::{Damaged, Tensors};

const BASELINE: &str = "baseline";

/// Keeps equal advantages from being divided by zero.
const LEAST_DEVIATION: f32 = 1e-8;

/// Its tables have a column for each of [`Parameters::channels`].
pub struct Estimates {
    pub targets: PerNote,
    pub advantages: PerNote,
    /// What the actor's learning rate is multiplied by.
    pub rate: f64,
    parameters: Parameters,
    /// REINFORCE's running mean of each note's return, which stands in for a critic.
    baseline: PerNote,
}

impl Estimates {
    pub fn new(parameters: &Parameters) -> Self {
        let table = PerNote::zeros(parameters.notes, parameters.channels());
        let (targets, advantages) = (table.clone(), table.clone());
        Self { targets, advantages, rate: 1.0, parameters: parameters.clone(), baseline: table }
    }

    /// `values` are the critic's, if there is one. If not, call this once for each episode.
    pub fn update(&mut self, rewards: &PerNote, values: Option<&PerNote>) {
        let Parameters { notes, gamma, advantage, gae_lambda, rpe_gain, .. } = self.parameters;
        let values = values.unwrap_or(&self.baseline);
        // The λ-return, with no value after the last note.
        for channel in 0..rewards.columns() {
            let mut future = 0.0;
            for note in (0..notes).rev() {
                let (target, value) = (rewards.get(note, channel) + gamma * future, values.get(note, channel));
                self.targets.set(note, channel, target);
                self.advantages.set(note, channel, target - value);
                future = match (advantage, gae_lambda) {
                    (Some(Advantage::Td), _) => value,
                    (Some(Advantage::Gae), Some(lambda)) => (1.0 - lambda) * value + lambda * target,
                    _ => target,
                };
            }
        }
        if let Some(rate) = self.parameters.baseline_rate {
            let errors = self.advantages.lanes().as_flattened();
            let means = self.baseline.lanes_mut().as_flattened_mut();
            means.iter_mut().zip(errors).for_each(|(mean, error)| *mean += rate * error);
        }
        if rpe_gain > 0.0 {
            let surprise: f32 = self.advantages.lanes().as_flattened().iter().map(|error| error.abs()).sum();
            self.rate = 1.0 + rpe_gain * f64::from(surprise) / (notes * rewards.columns()) as f64;
        }
        if self.parameters.normalise_advantages {
            (0..rewards.columns()).for_each(|channel| standardise(&mut self.advantages, channel));
        }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        if self.parameters.baseline_rate.is_some() {
            self.baseline.save(BASELINE, tensors);
        }
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.parameters.baseline_rate.map_or(Ok(()), |_| self.baseline.restore(BASELINE, tensors))
    }
}

/// With the sample's standard deviation, as PyTorch's `std` has it.
fn standardise(table: &mut PerNote, column: usize) {
    let notes = table.notes();
    let values = || (0..notes).map(|note| table.get(note, column));
    let mean = values().sum::<f32>() / notes as f32;
    let variance = values().map(|value| (value - mean) * (value - mean)).sum::<f32>() / (notes - 1) as f32;
    let factor = 1.0 / (variance.sqrt() + LEAST_DEVIATION);
    (0..notes).for_each(|note| table.set(note, column, (table.get(note, column) - mean) * factor));
}
