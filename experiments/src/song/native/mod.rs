//! The native engine: forward, backward and Adam, written once over portable SIMD and chosen at run time.
//!
//! Its numbers are the same at every SIMD level, because lanes hold different hidden units and never meet, except in
//! sums of one fixed shape, and because it uses only operations whose results IEEE 754 specifies.

mod adam;
mod layout;
mod learner;
mod network;
mod pair;
mod products;
mod run;

use fearless_simd::{Level, dispatch};
use syrinx_sweep::{Demand, Value};

use super::{EngineName, Parameters, Song, first_tutor};
use crate::{Engine, Host, Outcome, Setup, Trainer};

pub const ENGINE: Engine =
    Engine { experiment: &Song, name: "native", start: |setup| Ok(Box::new(Native::new(Level::new(), setup))) };

pub struct Native {
    level: Level,
    keep_weights: bool,
}

impl Native {
    pub fn new(level: Level, setup: &Setup) -> Self {
        Self { level, keep_weights: setup.keep_weights == Some(true) }
    }
}

impl Trainer for Native {
    fn train(&mut self, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> Vec<Outcome> {
        let parameters = Parameters::from_values(condition);
        let tutor = match first_tutor(&parameters, host) {
            Ok(tutor) => tutor,
            Err(error) => return seeds.iter().map(|_| Outcome::failed(&error)).collect(),
        };
        let train =
            |&seed| dispatch!(self.level, simd => run::train(simd, &parameters, &tutor, seed, self.keep_weights, host));
        seeds.iter().map(train).map(|outcome| outcome.unwrap_or_else(Outcome::failed)).collect()
    }
}

/// The rates are those of one core with AVX2.
pub(super) fn demand(parameters: &Parameters) -> Demand {
    let (weights, epochs) = (parameters.weights() as f64, parameters.updates() as f64);
    let products = parameters.multiply_adds() as f64 * 30e-12;
    let training = 1.0e-6 + products + epochs * weights * 0.22e-9;
    let evaluation = 0.2e-6 + products / (3.0 * epochs);
    let episodes = parameters.episodes as f64 * training + parameters.evaluation_episodes as f64 * evaluation;
    Demand::new(EngineName::Native.name(), 5e-6 + weights * 1.5e-9 + episodes)
}
