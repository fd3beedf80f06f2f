//! A network's weights as PyTorch lays them out: what every engine starts from, and what it hands back.

use fearless_simd::Level;

use super::Parameters;
use crate::random::{LANES, Stream};
use crate::tensors::{Damaged, Tensors};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Actor,
    Critic,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Actor => "actor",
            Role::Critic => "critic",
        }
    }

    pub fn outputs(self, parameters: &Parameters) -> usize {
        match self {
            Role::Actor => parameters.dims,
            Role::Critic => parameters.channels(),
        }
    }

    pub fn learning_rate(self, parameters: &Parameters) -> f64 {
        match self {
            Role::Actor => parameters.actor_learning_rate,
            Role::Critic => parameters.critic_learning_rate.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    /// Of shape `[outputs, inputs]`.
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Linear {
    pub fn inputs(&self) -> usize {
        self.weight.len() / self.bias.len()
    }
}

/// `Sequential(Linear, ReLU, Linear)`. The first layer's inputs are the one-hot position, then the noise.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    pub hidden: Linear,
    pub output: Linear,
}

impl Weights {
    pub fn initial(level: Level, parameters: &Parameters, role: Role, seed: u64) -> Self {
        let mut stream = Stream::new(level, seed, role.name());
        let mut linear = |inputs: usize, outputs: usize| {
            let mut uniform = |count: usize| {
                let mut draws = vec![[0.0; LANES]; count.div_ceil(LANES)];
                stream.uniform(parameters.init_scale / (inputs as f32).sqrt(), &mut draws);
                let mut draws = draws.into_flattened();
                draws.truncate(count);
                draws
            };
            Linear { weight: uniform(outputs * inputs), bias: uniform(outputs) }
        };
        Self {
            hidden: linear(parameters.notes + parameters.noise_inputs, parameters.hidden),
            output: linear(parameters.hidden, role.outputs(parameters)),
        }
    }

    /// Under the names in the `state_dict` of a `Sequential` called `name`.
    pub fn export(&self, name: &str, tensors: &mut Tensors) {
        for (index, layer) in [(0, &self.hidden), (2, &self.output)] {
            let outputs = layer.bias.len();
            tensors.insert(format!("{name}.{index}.weight"), &[outputs, layer.inputs()], &layer.weight);
            tensors.insert(format!("{name}.{index}.bias"), &[outputs], &layer.bias);
        }
    }

    /// Takes values of the sizes that it already has.
    pub fn import(&mut self, name: &str, tensors: &Tensors) -> Result<(), Damaged> {
        for (index, layer) in [(0, &mut self.hidden), (2, &mut self.output)] {
            tensors.copy_to(&format!("{name}.{index}.weight"), &mut layer.weight)?;
            tensors.copy_to(&format!("{name}.{index}.bias"), &mut layer.bias)?;
        }
        Ok(())
    }
}
