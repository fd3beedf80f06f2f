//! The task: a drifting tutor, noisy states, exploration and reward. Every engine trains against this.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8};

use super::feedback::Feedback;
use super::{LogProbability, Parameters, PerNote, RewardPer};
use crate::maths::clamp;
use crate::random::Stream;
use crate::tensors::{Damaged, Tensors};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Training,
    /// No exploration, learning or drift.
    Evaluation,
}

/// One singing of the song.
pub struct Episode {
    /// The noise inputs. The rest of a note's state is its one-hot position.
    pub state: PerNote,
    /// The mean plus exploration noise, where the policy's density is taken: before clipping, or after it.
    pub sample: PerNote,
    /// The deviation of that noise.
    pub sigma: f64,
    /// What the learner was given, with a column for each of [`Parameters::channels`].
    pub rewards: PerNote,
    pub total_error: f32,
    /// What the song earned, however it was given, so that all conditions are measured alike.
    pub total_reward: f32,
}

pub struct Environment {
    level: Level,
    parameters: Parameters,
    tutor: PerNote,
    /// Each has one purpose, so that a seed's tutor and noise are the same under every `K`, model and engine.
    drift: Stream,
    state_noise: Stream,
    exploration: Stream,
    feedback: Feedback,
    state: PerNote,
    /// Each note's distance from the tutor's, and each dimension's.
    errors: PerNote,
    misses: PerNote,
    episode: Episode,
}

impl Environment {
    pub fn new(level: Level, parameters: &Parameters, tutor: &PerNote, seed: u64) -> Self {
        let table = |columns| PerNote::zeros(parameters.notes, columns);
        let (mut state, mut state_noise) = (table(parameters.noise_inputs), Stream::new(level, seed, "state"));
        state_noise.normal(parameters.state_noise, state.lanes_mut());
        Self {
            level,
            parameters: parameters.clone(),
            tutor: tutor.clone(),
            drift: Stream::new(level, seed, "drift"),
            state_noise,
            exploration: Stream::new(level, seed, "exploration"),
            feedback: Feedback::new(level, parameters, seed),
            state,
            errors: table(1),
            misses: table(parameters.dims),
            episode: Episode {
                state: table(parameters.noise_inputs),
                sample: table(parameters.dims),
                sigma: parameters.sigma,
                rewards: table(parameters.channels()),
                total_error: 0.0,
                total_reward: 0.0,
            },
        }
    }

    pub fn tutor(&self) -> &PerNote {
        &self.tutor
    }

    /// The [`Episode::state`] of the next episode.
    pub fn state(&self) -> &PerNote {
        &self.state
    }

    /// The last one sung.
    pub fn episode(&self) -> &Episode {
        &self.episode
    }

    /// Sings the episode that follows `finished` others. `output` is the actor's for [`Self::state`], not yet clamped.
    pub fn sing(&mut self, output: &PerNote, finished: usize, phase: Phase) {
        let Parameters { drift_interval, state_noise, final_sigma_ratio, .. } = self.parameters;
        if phase == Phase::Training && finished > 0 && finished.is_multiple_of(drift_interval) {
            self.move_tutor();
        }
        if final_sigma_ratio < 1.0 {
            self.episode.sigma = self.parameters.sigma_after(finished);
        }
        match phase {
            Phase::Training => self.exploration.normal(self.episode.sigma as f32, self.episode.sample.lanes_mut()),
            Phase::Evaluation => self.episode.sample.lanes_mut().fill(Default::default()),
        }
        std::mem::swap(&mut self.state, &mut self.episode.state);
        self.state_noise.normal(state_noise, self.state.lanes_mut());
        dispatch!(self.level, simd => self.compare(simd, output));
        self.reward();
    }

    fn move_tutor(&mut self) {
        let Parameters { drift, note_limit, .. } = self.parameters;
        let mut moves = self.tutor.clone();
        self.drift.uniform(drift, moves.lanes_mut());
        for (value, by) in self.tutor.lanes_mut().as_flattened_mut().iter_mut().zip(moves.lanes().as_flattened()) {
            *value = (*value + by).clamp(-note_limit, note_limit);
        }
    }

    #[inline(always)]
    fn compare<S: Simd>(&mut self, simd: S, output: &PerNote) {
        let Parameters { mean_limit, note_limit, log_probability, .. } = self.parameters;
        for (group, error) in self.errors.lanes_mut().iter_mut().enumerate() {
            let mut squares = f32x8::splat(simd, 0.0);
            let written = self.episode.sample.group_mut(group).iter_mut().zip(self.misses.group_mut(group));
            for ((sample, size), (&output, &tutor)) in
                written.zip(output.group(group).iter().zip(self.tutor.group(group)))
            {
                let drawn = clamp(output.simd_into(simd), mean_limit) + f32x8::simd_from(simd, *sample);
                let sung = clamp(drawn, note_limit);
                let miss = sung - f32x8::simd_from(simd, tutor);
                squares = miss.mul_add_precise(miss, squares);
                *sample = if log_probability == LogProbability::Clipped { *sung } else { *drawn };
                *size = *miss.abs();
            }
            *error = *squares.sqrt();
        }
    }

    fn reward(&mut self) {
        let Parameters { notes, segments, bonus, bonus_threshold, reward_per, .. } = self.parameters;
        let total: f32 = self.errors.column().chunks(notes / segments).map(|errors| errors.iter().sum::<f32>()).sum();
        let bonus = if total < bonus_threshold * notes as f32 { bonus } else { 0.0 };
        (self.episode.total_error, self.episode.total_reward) = (total, bonus - total);
        let errors = if reward_per == RewardPer::Dimension { &self.misses } else { &self.errors };
        self.feedback.give(errors, bonus, &mut self.episode.rewards);
    }

    pub fn save(&self, tensors: &mut Tensors) {
        self.tutor.save("tutor", tensors);
        self.state.save("state", tensors);
        self.feedback.save(tensors);
        [&self.drift, &self.state_noise, &self.exploration].iter().for_each(|stream| stream.save(tensors));
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.tutor.restore("tutor", tensors)?;
        self.state.restore("state", tensors)?;
        self.feedback.restore(tensors)?;
        [&mut self.drift, &mut self.state_noise, &mut self.exploration]
            .into_iter()
            .try_for_each(|it| it.restore(tensors))
    }
}
