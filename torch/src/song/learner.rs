//! Proximal policy optimisation (Schulman et al.) with a Gaussian policy of fixed width and a separate critic.
//!
//! A2C is its first epoch alone, and REINFORCE is the same without the critic.

use syrinx_experiments::song::{Episode, Estimates, Parameters, PerNote, Role, Targets};
use syrinx_experiments::tensors::{Damaged, Tensors};
use tch::{Device, Tensor};

use super::network::{Network, Pass};
use crate::arrays::{download, sum, upload};

pub struct Learner {
    parameters: Parameters,
    device: Device,
    actor: Network,
    critic: Option<Network>,
    /// Each member's.
    estimates: Vec<Estimates>,
}

/// The networks' answer to each member's state. The first epoch starts from it.
pub struct Observed {
    /// `[members, notes, dims]`, not yet clamped.
    pub means: Vec<f32>,
    /// `[members, notes, channels]`; zero without a critic.
    pub values: Vec<f32>,
    state: Tensor,
    actor: Option<Pass>,
    critic: Option<Pass>,
}

impl Learner {
    pub fn new(parameters: &Parameters, seeds: &[u64], device: Device) -> Self {
        let network = |role| Network::new(parameters, role, seeds, device);
        Self {
            parameters: parameters.clone(),
            device,
            actor: network(Role::Actor),
            critic: parameters.has_critic().then(|| network(Role::Critic)),
            estimates: seeds.iter().map(|_| Estimates::new(parameters)).collect(),
        }
    }

    pub fn networks(&self) -> impl Iterator<Item = &Network> {
        [&self.actor].into_iter().chain(&self.critic)
    }

    fn per_note(&self, values: &[f32], columns: usize) -> Tensor {
        upload(values, &[self.estimates.len(), self.parameters.notes, columns], self.device)
    }

    fn stacked<'a>(&self, tables: impl Iterator<Item = &'a PerNote>, columns: usize) -> Tensor {
        self.per_note(&Vec::from_iter(tables.flat_map(PerNote::row_major)), columns)
    }

    pub fn observe<'a>(&self, states: impl Iterator<Item = &'a PerNote>) -> Observed {
        let (&Parameters { notes, noise_inputs, .. }, mut rows) = (&self.parameters, Vec::new());
        for (state, note) in states.flat_map(|state| (0..notes).map(move |note| (state, note))) {
            rows.extend((0..noise_inputs).map(|input| state.get(note, input)).chain([1.0]));
        }
        let state = self.per_note(&rows, noise_inputs + 1);
        let (actor, critic) = (self.actor.forward(&state), self.critic.as_ref().map(|it| it.forward(&state)));
        let zeros = || vec![0.0; self.estimates.len() * notes * self.parameters.channels()];
        let values = critic.as_ref().map_or_else(zeros, |pass| download(&pass.output));
        Observed { means: download(&actor.output), values, state, actor: Some(actor), critic }
    }

    /// From each member's episode, which followed `finished` others.
    pub fn learn(&mut self, mut observed: Observed, episodes: &[&Episode], finished: usize) {
        let Parameters { notes, dims, targets, rpe_gain, .. } = self.parameters;
        let (epochs, channels) = (self.parameters.updates(), self.parameters.channels());
        let (rounds, each) = if targets == Some(Targets::Recomputed) { (epochs, 1) } else { (1, epochs) };
        let samples = self.stacked(episodes.iter().map(|it| &it.sample), dims);
        let mut surrogate = Surrogate { samples, sigma: self.parameters.sigma_after(finished), old_distances: None };
        let (state, mut table) = (&observed.state, PerNote::zeros(notes, channels));
        for first in (finished * epochs + 1..).take(rounds) {
            if let (Some(critic), None) = (&self.critic, &observed.critic) {
                observed.values = download(&observed.critic.insert(critic.forward(state)).output);
            }
            for ((estimates, episode), values) in
                self.estimates.iter_mut().zip(episodes).zip(observed.values.chunks(notes * channels))
            {
                table.fill(values);
                estimates.update(&episode.rewards, self.critic.as_ref().map(|_| &table));
            }
            let targets = self.stacked(self.estimates.iter().map(|it| &it.targets), channels);
            let advantages = self.stacked(self.estimates.iter().map(|it| &it.advantages), channels);
            let rates = (rpe_gain > 0.0).then(|| {
                let rates: Vec<_> = self.estimates.iter().map(|it| it.rate as f32).collect();
                upload(&rates, &[rates.len(), 1, 1], self.device)
            });

            // Between estimates the networks share nothing, so each takes those epochs in a row, while it is in the cache.
            if let Some(critic) = &mut self.critic {
                for step in first..first + each {
                    let pass = observed.critic.take().unwrap_or_else(|| critic.forward(state));
                    // The loss is the mean of (value − target)².
                    let gradient = (&pass.output - &targets) * (2.0 / (notes * channels) as f64);
                    critic.learn(state, &pass, &gradient, step, None);
                }
            }
            for step in first..first + each {
                let pass = observed.actor.take().unwrap_or_else(|| self.actor.forward(state));
                let gradient = surrogate.gradient(&self.parameters, &pass.output, &advantages);
                self.actor.learn(state, &pass, &gradient, step, rates.as_ref());
            }
        }
    }

    pub fn save(&self, member: usize, tensors: &mut Tensors) {
        self.networks().for_each(|network| network.save(member, tensors));
        self.estimates[member].save(tensors);
    }

    pub fn restore(&mut self, member: usize, tensors: &Tensors) -> Result<(), Damaged> {
        [&mut self.actor].into_iter().chain(&mut self.critic).try_for_each(|it| it.restore(member, tensors))?;
        self.estimates[member].restore(tensors)
    }
}

/// The actor's loss: minus the mean over notes, and sum over channels, of
/// min(ratio · advantage, clip(ratio, 1 ± ε) · advantage).
struct Surrogate {
    samples: Tensor,
    sigma: f64,
    /// Each sample's squared distance from the mean that it was drawn around, in each channel's dimensions.
    old_distances: Option<Tensor>,
}

impl Surrogate {
    fn gradient(&mut self, parameters: &Parameters, outputs: &Tensor, advantages: &Tensor) -> Tensor {
        let (limit, clip) = (f64::from(parameters.mean_limit), parameters.clip.map_or(f64::INFINITY, f64::from));
        let precision = self.sigma.powi(-2);
        let offsets = outputs.clamp(-limit, limit) - &self.samples;
        let squares = &offsets * &offsets;
        let distances = if parameters.channels() == 1 { sum(&squares, 2) } else { squares };
        let old_distances = self.old_distances.get_or_insert_with(|| distances.shallow_clone());
        let ratios = ((&*old_distances - distances) * (precision / 2.0)).exp_();
        let mut plain = &ratios * advantages;
        let is_clipped = plain.gt_tensor(&(ratios.clamp(1.0 - clip, 1.0 + clip) * advantages));
        let factors = plain.masked_fill_(&is_clipped, 0) * (precision / parameters.notes as f64);
        outputs.hardtanh_backward(&(offsets * factors), -limit, limit)
    }
}
