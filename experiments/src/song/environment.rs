//! The task: a drifting tutor, noisy states, exploration and reward. Every engine trains against this.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8};

use super::{Parameters, PerNote};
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
    /// The mean plus exploration noise, before clipping.
    pub sample: PerNote,
    pub errors: PerNote,
    pub rewards: PerNote,
    pub total_error: f32,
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
    state: PerNote,
    episode: Episode,
}

/// The tutor before any drift.
pub fn first_tutor(parameters: &Parameters) -> PerNote {
    let Parameters { notes, dims, tutor_amplitude, .. } = *parameters;
    let mut tutor = PerNote::zeros(notes, dims);
    for note in 0..notes {
        let ramp = 2.0 * note as f64 / (notes - 1).max(1) as f64 - 1.0;
        (0..dims).for_each(|dimension| tutor.set(note, dimension, tutor_amplitude * ramp as f32));
    }
    tutor
}

impl Environment {
    pub fn new(level: Level, parameters: &Parameters, seed: u64) -> Self {
        let table = |columns| PerNote::zeros(parameters.notes, columns);
        let (mut state, mut state_noise) = (table(parameters.noise_inputs), Stream::new(level, seed, "state"));
        state_noise.normal(parameters.state_noise, state.lanes_mut());
        Self {
            level,
            parameters: parameters.clone(),
            tutor: first_tutor(parameters),
            drift: Stream::new(level, seed, "drift"),
            state_noise,
            exploration: Stream::new(level, seed, "exploration"),
            state,
            episode: Episode {
                state: table(parameters.noise_inputs),
                sample: table(parameters.dims),
                errors: table(1),
                rewards: table(1),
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
        let Parameters { drift_interval, state_noise, sigma, .. } = self.parameters;
        if phase == Phase::Training && finished > 0 && finished.is_multiple_of(drift_interval) {
            self.move_tutor();
        }
        match phase {
            Phase::Training => self.exploration.normal(sigma as f32, self.episode.sample.lanes_mut()),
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
        let Parameters { mean_limit, note_limit, .. } = self.parameters;
        for (group, error) in self.episode.errors.lanes_mut().iter_mut().enumerate() {
            let mut squares = f32x8::splat(simd, 0.0);
            let samples = self.episode.sample.group_mut(group);
            for ((sample, &output), &tutor) in samples.iter_mut().zip(output.group(group)).zip(self.tutor.group(group))
            {
                let sung = clamp(output.simd_into(simd), mean_limit) + f32x8::simd_from(simd, *sample);
                let miss = clamp(sung, note_limit) - f32x8::simd_from(simd, tutor);
                squares = miss.mul_add_precise(miss, squares);
                *sample = *sung;
            }
            *error = *squares.sqrt();
        }
    }

    fn reward(&mut self) {
        let Parameters { notes, segments, bonus, bonus_threshold, .. } = self.parameters;
        let Episode { errors, rewards, total_error, total_reward, .. } = &mut self.episode;
        let (length, rewards) = (notes / segments, rewards.column_mut());
        let mut total = 0.0;
        for (errors, rewards) in errors.column().chunks(length).zip(rewards.chunks_mut(length)) {
            let error: f32 = errors.iter().sum();
            rewards[length - 1] = -error;
            total += error;
        }
        let bonus = if total < bonus_threshold * notes as f32 { bonus } else { 0.0 };
        rewards[notes - 1] += bonus;
        (*total_error, *total_reward) = (total, bonus - total);
    }

    pub fn save(&self, tensors: &mut Tensors) {
        for (name, table) in [("tutor", &self.tutor), ("state", &self.state)] {
            let values = table.lanes().as_flattened();
            tensors.insert(name, &[values.len()], values);
        }
        [&self.drift, &self.state_noise, &self.exploration].iter().for_each(|stream| stream.save(tensors));
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        tensors.copy_to("tutor", self.tutor.lanes_mut().as_flattened_mut())?;
        tensors.copy_to("state", self.state.lanes_mut().as_flattened_mut())?;
        [&mut self.drift, &mut self.state_noise, &mut self.exploration]
            .into_iter()
            .try_for_each(|it| it.restore(tensors))
    }
}
