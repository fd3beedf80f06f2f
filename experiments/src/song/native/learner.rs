//! Proximal policy optimisation (Schulman et al.) with a Gaussian policy of fixed width and a separate critic.
//!
//! In its first epoch every ratio is 1, and the gradient is the plain policy gradient. So A2C is that epoch alone, and
//! REINFORCE is the same without the critic.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, mask32x8};

use super::network::Network;
use crate::maths::{clamp, exp};
use crate::song::per_note::LANES;
use crate::song::{Episode, Estimates, Parameters, PerNote, Role, Targets, Weights};
use crate::tensors::{Damaged, Tensors};

pub struct Learner<S: Simd> {
    simd: S,
    parameters: Parameters,
    pub actor: Network<S>,
    critic: Option<Network<S>>,
    estimates: Estimates,
    /// Each sample's squared distance from the mean that it was drawn around, in each channel's dimensions.
    old_distances: PerNote,
    actor_gradient: PerNote,
    critic_gradient: PerNote,
}

impl<S: Simd> Learner<S> {
    pub fn new(simd: S, parameters: &Parameters, seed: u64) -> Self {
        let network =
            |role| Network::new(simd, parameters, role, &Weights::initial(simd.level(), parameters, role, seed));
        Self {
            simd,
            parameters: parameters.clone(),
            actor: network(Role::Actor),
            critic: parameters.has_critic().then(|| network(Role::Critic)),
            estimates: Estimates::new(parameters),
            old_distances: PerNote::zeros(parameters.notes, parameters.channels()),
            actor_gradient: PerNote::zeros(parameters.notes, parameters.dims),
            critic_gradient: PerNote::zeros(parameters.notes, parameters.channels()),
        }
    }

    pub fn networks(&self) -> impl Iterator<Item = &Network<S>> {
        [&self.actor].into_iter().chain(&self.critic)
    }

    pub fn networks_mut(&mut self) -> impl Iterator<Item = &mut Network<S>> {
        [&mut self.actor].into_iter().chain(&mut self.critic)
    }

    /// Runs the networks on a state. [`Self::learn`] does so itself for the next one.
    pub fn observe(&mut self, state: &PerNote) {
        self.networks_mut().for_each(|network| network.forward(state));
    }

    /// Between estimates the networks share nothing, so each takes those epochs in a row, while it is in the cache.
    #[inline(always)]
    pub fn learn(&mut self, episode: &Episode, next_state: &PerNote) {
        let epochs = self.parameters.updates();
        let (rounds, each) =
            if self.parameters.targets == Some(Targets::Recomputed) { (epochs, 1) } else { (1, epochs) };
        let state_after = |epoch| if epoch + 1 == epochs { next_state } else { &episode.state };
        for round in 0..rounds {
            self.estimates.update(&episode.rewards, self.critic.as_ref().map(Network::outputs));
            if let Some(critic) = &mut self.critic {
                for epoch in round..round + each {
                    let gradient = &mut self.critic_gradient;
                    differentiate_squared_error(self.simd, critic.outputs(), &self.estimates.targets, gradient);
                    critic.learn(&episode.state, gradient, 1.0, state_after(epoch));
                }
            }
            for epoch in round..round + each {
                self.differentiate_surrogate(episode, epoch == 0);
                self.actor.learn(&episode.state, &mut self.actor_gradient, self.estimates.rate, state_after(epoch));
            }
        }
    }

    /// The loss is minus the mean over notes, and sum over channels, of min(ratio · advantage, clip(ratio, 1 ± ε) · advantage).
    #[inline(always)]
    fn differentiate_surrogate(&mut self, episode: &Episode, first_epoch: bool) {
        let Parameters { notes, dims, clip, mean_limit, .. } = self.parameters;
        let (simd, precision) = (self.simd, (1.0 / (episode.sigma * episode.sigma)) as f32);
        let (zero, clip) = (f32x8::splat(simd, 0.0), clip.unwrap_or(f32::INFINITY));
        let width = if self.parameters.channels() == 1 { dims } else { 1 };
        let advantages = self.estimates.advantages.lanes();
        for (place, (old_distance, &advantage)) in self.old_distances.lanes_mut().iter_mut().zip(advantages).enumerate()
        {
            let (channel, mut distance) = (place * width..(place + 1) * width, zero);
            let gradients = &mut self.actor_gradient.lanes_mut()[channel.clone()];
            let (outputs, samples) = (&self.actor.outputs().lanes()[channel.clone()], &episode.sample.lanes()[channel]);
            for ((gradient, &output), &sample) in gradients.iter_mut().zip(outputs).zip(samples) {
                let output = f32x8::simd_from(simd, output);
                let offset = clamp(output, mean_limit) - f32x8::simd_from(simd, sample);
                distance = offset.mul_add_precise(offset, distance);
                *gradient = *output.abs().simd_le(mean_limit).select(offset, zero);
            }
            if first_epoch {
                *old_distance = *distance;
            }
            let ratio = exp((f32x8::simd_from(simd, *old_distance) - distance) * (precision / 2.0));
            let advantage = f32x8::simd_from(simd, advantage);
            let unclipped = (advantage.simd_gt(0.0) & ratio.simd_le(1.0 + clip))
                | (advantage.simd_lt(0.0) & ratio.simd_ge(1.0 - clip));
            let factor = unclipped.select(ratio * (advantage * (precision / notes as f32)), zero);
            for gradient in gradients {
                *gradient = *(f32x8::simd_from(simd, *gradient) * factor);
            }
        }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        self.networks().for_each(|network| network.save(tensors));
        self.estimates.save(tensors);
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.networks_mut().try_for_each(|network| network.restore(tensors))?;
        self.estimates.restore(tensors)
    }
}

/// The loss is the mean of (value − target)².
#[inline(always)]
fn differentiate_squared_error<S: Simd>(simd: S, values: &PerNote, targets: &PerNote, gradient: &mut PerNote) {
    let (notes, zero) = (values.notes(), f32x8::splat(simd, 0.0));
    let factor = 2.0 / (notes * values.columns()) as f32;
    for group in 0..notes.div_ceil(LANES) {
        let is_note = mask32x8::from_bitmask(simd, (1 << (notes - group * LANES).min(LANES)) - 1);
        let pairs = values.group(group).iter().zip(targets.group(group));
        for (gradient, (&value, &target)) in gradient.group_mut(group).iter_mut().zip(pairs) {
            *gradient =
                *is_note.select((f32x8::simd_from(simd, value) - f32x8::simd_from(simd, target)) * factor, zero);
        }
    }
}
