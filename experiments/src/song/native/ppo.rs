//! Proximal policy optimisation (Schulman et al.) with a Gaussian policy of fixed width and a separate critic.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::network::Network;
use crate::maths::{clamp, exp};
use crate::song::{Episode, Estimates, Parameters, PerNote, Role, Weights};

pub struct Ppo<S: Simd> {
    simd: S,
    parameters: Parameters,
    pub actor: Network<S>,
    pub critic: Network<S>,
    estimates: Estimates,
    /// Each sample's squared distance from the mean that it was drawn around.
    old_distances: PerNote,
    actor_gradient: PerNote,
    critic_gradient: PerNote,
}

impl<S: Simd> Ppo<S> {
    pub fn new(simd: S, parameters: &Parameters, seed: u64) -> Self {
        let network =
            |role| Network::new(simd, parameters, role, &Weights::initial(simd.level(), parameters, role, seed));
        Self {
            simd,
            parameters: parameters.clone(),
            actor: network(Role::Actor),
            critic: network(Role::Critic),
            estimates: Estimates::new(parameters),
            old_distances: PerNote::zeros(parameters.notes, 1),
            actor_gradient: PerNote::zeros(parameters.notes, parameters.dims),
            critic_gradient: PerNote::zeros(parameters.notes, 1),
        }
    }

    /// Runs both networks on a state. [`Self::learn`] does so itself for the next one.
    pub fn observe(&mut self, state: &PerNote) {
        self.actor.forward(state);
        self.critic.forward(state);
    }

    /// The networks share nothing, so each takes all its epochs in a row, while it is in the cache.
    #[inline(always)]
    pub fn learn(&mut self, episode: &Episode, next_state: &PerNote) {
        let epochs = self.parameters.epochs;
        let state_after = |epoch| if epoch == epochs { next_state } else { &episode.state };
        self.estimates.update(episode.rewards.column(), self.critic.outputs().column());
        for epoch in 1..=epochs {
            self.differentiate_squared_error();
            self.critic.learn(&episode.state, &mut self.critic_gradient, state_after(epoch));
        }
        for epoch in 1..=epochs {
            self.differentiate_surrogate(&episode.sample, epoch == 1);
            self.actor.learn(&episode.state, &mut self.actor_gradient, state_after(epoch));
        }
    }

    /// The loss is the mean of (value − target)².
    #[inline(always)]
    fn differentiate_squared_error(&mut self) {
        let factor = 2.0 / self.parameters.notes as f32;
        let pairs = self.critic.outputs().column().iter().zip(self.estimates.targets.column());
        for (gradient, (value, target)) in self.critic_gradient.column_mut().iter_mut().zip(pairs) {
            *gradient = factor * (value - target);
        }
    }

    /// The loss is minus the mean of min(ratio · advantage, clip(ratio, 1 ± ε) · advantage).
    #[inline(always)]
    fn differentiate_surrogate(&mut self, samples: &PerNote, first_epoch: bool) {
        let Parameters { notes, sigma, clip, mean_limit, .. } = self.parameters;
        let (simd, precision) = (self.simd, (1.0 / (sigma * sigma)) as f32);
        let zero = f32x8::splat(simd, 0.0);
        for (group, old_distance) in self.old_distances.lanes_mut().iter_mut().enumerate() {
            let (gradients, mut distance) = (self.actor_gradient.group_mut(group), zero);
            for ((gradient, &output), &sample) in
                gradients.iter_mut().zip(self.actor.outputs().group(group)).zip(samples.group(group))
            {
                let output = f32x8::simd_from(simd, output);
                let offset = clamp(output, mean_limit) - f32x8::simd_from(simd, sample);
                distance = offset.mul_add_precise(offset, distance);
                *gradient = *output.abs().simd_le(mean_limit).select(offset, zero);
            }
            if first_epoch {
                *old_distance = *distance;
            }
            let ratio = exp((f32x8::simd_from(simd, *old_distance) - distance) * (precision / 2.0));
            let advantage = f32x8::simd_from(simd, self.estimates.advantages.lanes()[group]);
            let unclipped = (advantage.simd_gt(0.0) & ratio.simd_le(1.0 + clip))
                | (advantage.simd_lt(0.0) & ratio.simd_ge(1.0 - clip));
            let factor = unclipped.select(ratio * (advantage * (precision / notes as f32)), zero);
            for gradient in gradients {
                *gradient = *(f32x8::simd_from(simd, *gradient) * factor);
            }
        }
    }
}
