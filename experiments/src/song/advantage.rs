//! What the critic should have said, and how much better each note went than it did say.

use super::{Parameters, PerNote};

/// Both stay fixed through an episode's epochs.
pub struct Estimates {
    pub targets: PerNote,
    pub advantages: PerNote,
    gamma: f32,
}

impl Estimates {
    pub fn new(parameters: &Parameters) -> Self {
        let column = PerNote::zeros(parameters.notes, 1);
        Self { targets: column.clone(), advantages: column, gamma: parameters.gamma }
    }

    /// One-step temporal differences, with no value after the last note.
    pub fn update(&mut self, rewards: &[f32], values: &[f32]) {
        let (targets, advantages) = (self.targets.column_mut(), self.advantages.column_mut());
        let mut next_value = 0.0;
        for note in (0..rewards.len()).rev() {
            targets[note] = rewards[note] + self.gamma * next_value;
            advantages[note] = targets[note] - values[note];
            next_value = values[note];
        }
    }
}
