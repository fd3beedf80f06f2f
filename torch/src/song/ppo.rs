//! Proximal policy optimisation (Schulman et al.) with a Gaussian policy of fixed width and a separate critic.

use syrinx_experiments::song::{Episode, Estimates, Parameters, PerNote, Role};
use tch::{Device, Tensor};

use super::network::{Network, Pass};
use crate::arrays::{download, sum, upload};

pub struct Ppo {
    parameters: Parameters,
    members: usize,
    device: Device,
    pub actor: Network,
    pub critic: Network,
}

/// Both networks' answer to each member's state. The first epoch starts from it.
pub struct Observed {
    /// `[members, notes, dims]`, not yet clamped.
    pub means: Vec<f32>,
    /// `[members, notes]`.
    pub values: Vec<f32>,
    state: Tensor,
    actor: Pass,
    critic: Pass,
}

impl Ppo {
    pub fn new(parameters: &Parameters, seeds: &[u64], device: Device) -> Self {
        let [actor, critic] = [Role::Actor, Role::Critic].map(|role| Network::new(parameters, role, seeds, device));
        Self { parameters: parameters.clone(), members: seeds.len(), device, actor, critic }
    }

    fn per_note(&self, values: &[f32], columns: usize) -> Tensor {
        upload(values, &[self.members, self.parameters.notes, columns], self.device)
    }

    pub fn observe<'a>(&self, states: impl Iterator<Item = &'a PerNote>) -> Observed {
        let (&Parameters { notes, noise_inputs, .. }, mut rows) = (&self.parameters, Vec::new());
        for (state, note) in states.flat_map(|state| (0..notes).map(move |note| (state, note))) {
            rows.extend((0..noise_inputs).map(|input| state.get(note, input)).chain([1.0]));
        }
        let state = self.per_note(&rows, noise_inputs + 1);
        let (actor, critic) = (self.actor.forward(&state), self.critic.forward(&state));
        Observed { means: download(&actor.output), values: download(&critic.output), state, actor, critic }
    }

    /// From each member's episode, which followed `finished` others.
    pub fn learn<'a>(&mut self, observed: Observed, episodes: impl Iterator<Item = &'a Episode>, finished: usize) {
        let Parameters { notes, dims, epochs, .. } = self.parameters;
        let Observed { values, state, actor, critic, .. } = observed;
        let (mut samples, mut targets, mut advantages) = (Vec::new(), Vec::new(), Vec::new());
        let mut estimates = Estimates::new(&self.parameters);
        for (episode, values) in episodes.zip(values.chunks(notes)) {
            estimates.update(episode.rewards.column(), values);
            samples.extend(episode.sample.row_major());
            targets.extend(estimates.targets.column());
            advantages.extend(estimates.advantages.column());
        }
        let (samples, targets) = (self.per_note(&samples, dims), self.per_note(&targets, 1));
        let mut surrogate = Surrogate { samples, advantages: self.per_note(&advantages, 1), old_distances: None };

        // The networks share nothing, so each takes all its epochs in a row, while it is in the cache.
        let (steps, mut first) = (finished * epochs + 1..=(finished + 1) * epochs, Some(critic));
        for step in steps.clone() {
            let pass = first.take().unwrap_or_else(|| self.critic.forward(&state));
            // The loss is the mean of (value − target)².
            self.critic.learn(&state, &pass, &((&pass.output - &targets) * (2.0 / notes as f64)), step);
        }
        first = Some(actor);
        for step in steps {
            let pass = first.take().unwrap_or_else(|| self.actor.forward(&state));
            self.actor.learn(&state, &pass, &surrogate.gradient(&self.parameters, &pass.output), step);
        }
    }
}

/// The actor's loss: minus the mean of min(ratio · advantage, clip(ratio, 1 ± ε) · advantage).
struct Surrogate {
    samples: Tensor,
    advantages: Tensor,
    /// Each sample's squared distance from the mean that it was drawn around.
    old_distances: Option<Tensor>,
}

impl Surrogate {
    fn gradient(&mut self, parameters: &Parameters, outputs: &Tensor) -> Tensor {
        let (limit, clip) = (f64::from(parameters.mean_limit), f64::from(parameters.clip));
        let precision = parameters.sigma.powi(-2);
        let offsets = outputs.clamp(-limit, limit) - &self.samples;
        let distances = sum(&(&offsets * &offsets), 2);
        let old_distances = self.old_distances.get_or_insert_with(|| distances.shallow_clone());
        let ratios = ((&*old_distances - distances) * (precision / 2.0)).exp_();
        let mut plain = &ratios * &self.advantages;
        let is_clipped = plain.gt_tensor(&(ratios.clamp(1.0 - clip, 1.0 + clip) * &self.advantages));
        let factors = plain.masked_fill_(&is_clipped, 0) * (precision / parameters.notes as f64);
        outputs.hardtanh_backward(&(offsets * factors), -limit, limit)
    }
}
