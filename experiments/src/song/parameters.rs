//! Every number of the task and its learner. A dagger marks a value that the paper leaves unsaid.

use std::sync::Arc;

use syrinx_sweep::{Invalid, Parameter, Value, choices, parameters};

choices! {
    pub enum Model {
        Ppo = "ppo",
        A2c = "a2c",
        Reinforce = "reinforce",
    }
}

choices! {
    pub enum Advantage {
        Td = "td",
        Gae = "gae",
        MonteCarlo = "mc",
    }
}

choices! {
    pub enum Targets {
        Fixed = "fixed",
        Recomputed = "recomputed",
    }
}

choices! {
    pub enum LogProbability {
        Unclipped = "unclipped",
        Clipped = "clipped",
    }
}

choices! {
    pub enum RewardPer {
        Note = "note",
        Dimension = "dimension",
    }
}

choices! {
    pub enum Tutor {
        Ramp = "ramp",
        DimensionRamp = "dimension_ramp",
        Sine = "sine",
        Random = "random",
    }
}

choices! {
    pub enum EngineName {
        Native = "native",
        Torch = "torch",
    }
}

fn of_ppo(parameter: Parameter) -> Parameter {
    parameter.only_when("model", &[Model::Ppo.name()])
}

fn of_critics(parameter: Parameter) -> Parameter {
    parameter.only_when("model", &[Model::Ppo.name(), Model::A2c.name()])
}

fn of_our_tutors(parameter: Parameter) -> Parameter {
    Parameter { only_when: Some(("tutor_file".to_owned(), vec![Value::Null])), ..parameter }
}

parameters! {
    pub struct Parameters {
        /// The learning algorithm. "a2c" takes one unclipped step an episode, and "reinforce" does so without a critic.
        model: Model = Parameter::choice("model", "ppo", Model::NAMES),
        /// Notes in a song.
        notes: usize = Parameter::integer("T", 8, 1..=4096),
        /// Rewards in a song, one at the end of each of K equal segments. It must divide T.
        segments: usize = Parameter::integer("K", 8, 1..=4096),
        /// Episodes of training. Each sings the song once.
        episodes: usize = Parameter::integer("episodes", 5000, 1..=5_000_000),
        /// Episodes after training, without exploration, learning or drift.
        evaluation_episodes: usize = Parameter::integer("evaluation_episodes", 100, 1..=1_000_000),
        /// What does the arithmetic.
        engine: EngineName = Parameter::choice("engine", "native", EngineName::NAMES),
        /// Numbers in a note.
        dims: usize = Parameter::integer("dims", 10, 1..=1024),
        /// Hidden units in the actor, and in the critic.
        hidden: usize = Parameter::integer("hidden", 128, 1..=16_384),
        /// A CSV table of the tutor's song, with T rows of `dims` numbers, to use instead of one of ours.
        tutor_file: Option<Arc<str>> = Parameter::file("tutor_file"),
        /// The tutor's song†: a ramp over time or over the dimensions, a sine wave over both, or uniform draws.
        tutor: Option<Tutor> = of_our_tutors(Parameter::choice("tutor", "ramp", Tutor::NAMES).neutral_at("ramp")),
        /// Chooses the random song, which is the same for every seed of a run.
        tutor_seed: Option<usize> =
            Parameter::integer("tutor_seed", 0, 0..=1_000_000_000).only_when("tutor", &[Tutor::Random.name()]),
        /// The tutor's numbers lie within plus or minus this†.
        tutor_amplitude: Option<f32> = of_our_tutors(Parameter::float("tutor_amplitude", 1.0, 0.0..=100.0)),
        /// Episodes between the tutor's drifts.
        drift_interval: usize = Parameter::integer("drift_interval", 500, 1..=1_000_000_000),
        /// A drift moves each of the tutor's numbers uniformly within plus or minus this.
        drift: f32 = Parameter::float("drift", 0.03, 0.0..=100.0),
        /// Noise inputs in the state, after the one-hot position.
        noise_inputs: usize = Parameter::integer("noise_inputs", 10, 0..=1024),
        /// Standard deviation of the noise inputs.
        state_noise: f32 = Parameter::float("state_noise", 0.1, 0.0..=100.0),
        /// Standard deviation of the exploration noise.
        sigma: f64 = Parameter::float("sigma", 0.2, 0.0001..=100.0),
        /// Annealing: `sigma` falls geometrically, to this share of itself in the last episode of training.
        final_sigma_ratio: f64 = Parameter::float("final_sigma_ratio", 1.0, 0.001..=1.0).neutral_at(1.0),
        /// The actor's mean is clamped to plus or minus this.
        mean_limit: f32 = Parameter::float("mean_limit", 3.0, 0.001..=1000.0),
        /// Sung notes and the drifting tutor are clipped to plus or minus this.
        note_limit: f32 = Parameter::float("note_limit", 1.0, 0.001..=1000.0),
        /// Extra reward on the last note of an accurate song.
        bonus: f32 = Parameter::float("bonus", 1.0, 0.0..=1000.0),
        /// A song earns the bonus if its mean error per note is under this†.
        bonus_threshold: f32 = Parameter::float("bonus_threshold", 0.1, 0.0..=1000.0),
        /// With "dimension", each has its own reward, value and advantage, from its absolute error.
        reward_per: RewardPer = Parameter::choice("reward_per", "note", RewardPer::NAMES).neutral_at("note"),
        /// Notes by which each reward is late.
        reward_delay: usize = Parameter::integer("reward_delay", 0, 0..=4096).neutral_at(0),
        /// The chance that each reward is given. The curve and the metrics count those that are not.
        reward_probability: f32 = Parameter::float("reward_probability", 1.0, 0.0..=1.0).neutral_at(1.0),
        /// Weights and biases start uniform within plus or minus this over the root of the fan-in†.
        init_scale: f32 = Parameter::float("init_scale", 1.0, 0.0..=100.0),
        /// Updates after each episode, each on all of its notes as one batch†.
        epochs: Option<usize> = of_ppo(Parameter::integer("epochs", 4, 1..=1000)),
        /// Whether targets and advantages are fixed before the first epoch†, or recomputed before each.
        targets: Option<Targets> = of_ppo(Parameter::choice("targets", "fixed", Targets::NAMES).neutral_at("fixed")),
        /// The estimate of a note's return: one-step temporal difference, generalised (GAE) or Monte-Carlo.
        advantage: Option<Advantage> = of_critics(Parameter::choice("advantage", "td", Advantage::NAMES).neutral_at("td")),
        /// GAE's λ: 0 is "td", and 1 is "mc".
        gae_lambda: Option<f32> = Parameter::float("gae_lambda", 0.95, 0.0..=1.0).only_when("advantage", &[Advantage::Gae.name()]),
        /// REINFORCE subtracts a running mean of each note's return, which moves at this rate. 0 is no baseline.
        baseline_rate: Option<f32> = Parameter::float("baseline_rate", 0.1, 0.0..=1.0).only_when("model", &[Model::Reinforce.name()]),
        /// Whether an episode's advantages are scaled to mean 0 and standard deviation 1†.
        normalise_advantages: bool = Parameter::bool("normalise_advantages", false).neutral_at(false),
        /// Whether the policy's density is taken at the sample or at the clipped note that was sung†.
        log_probability: LogProbability = Parameter::choice("log_probability", "unclipped", LogProbability::NAMES).neutral_at("unclipped"),
        /// Discount on the next note's value.
        gamma: f32 = Parameter::float("gamma", 0.99, 0.0..=1.0),
        /// PPO clips the probability ratio to one plus or minus this.
        clip: Option<f32> = of_ppo(Parameter::float("clip", 0.2, 0.001..=1000.0)),
        /// Adam's step size for the actor.
        actor_learning_rate: f64 = Parameter::float("actor_learning_rate", 3e-4, 0.0..=1000.0),
        /// That step size is multiplied by 1 plus this times the episode's mean absolute reward prediction error.
        rpe_gain: f64 = Parameter::float("rpe_gain", 0.0, 0.0..=1000.0).neutral_at(0.0),
        /// Adam's step size for the critic.
        critic_learning_rate: Option<f64> = of_critics(Parameter::float("critic_learning_rate", 1e-3, 0.0..=1000.0)),
        /// Decay of Adam's mean gradient†.
        adam_beta1: f64 = Parameter::float("adam_beta1", 0.9, 0.0..=0.9999),
        /// Decay of Adam's mean squared gradient†.
        adam_beta2: f64 = Parameter::float("adam_beta2", 0.999, 0.5..=0.999_999),
        /// Added to the root in Adam's denominator†.
        adam_epsilon: f64 = Parameter::float("adam_epsilon", 1e-8, 1e-9..=1.0),
        /// `final_reward` and `note_error` average this many last episodes, or all if there are fewer.
        final_window: usize = Parameter::integer("final_window", 100, 1..=5_000_000),
        /// The criteria are tested on the mean reward of this many episodes in a row.
        criterion_window: usize = Parameter::integer("criterion_window", 50, 1..=5_000_000),
        /// The criterion is a reward above T times this.
        criterion_per_note: f64 = Parameter::float("criterion_per_note", -1.5, -1e6..=1e6),
        /// The fixed criterion is a reward above this, at any T.
        fixed_criterion: f64 = Parameter::float("fixed_criterion", -12.0, -1e9..=1e9),
    }
}

/// About 60 MB with Adam's moments, and as much again for a checkpoint.
const MOST_WEIGHTS: u64 = 5_000_000;

/// A run answers its worker between episodes, so one must not take more than a fraction of a second.
const MOST_MULTIPLY_ADDS: u64 = 2_000_000_000;

impl Parameters {
    /// Steps of Adam after an episode.
    pub fn updates(&self) -> usize {
        self.epochs.unwrap_or(1)
    }

    /// Rewards that a note can have, each with its own value and advantage.
    pub fn channels(&self) -> usize {
        if self.reward_per == RewardPer::Dimension { self.dims } else { 1 }
    }

    pub fn has_critic(&self) -> bool {
        self.model != Model::Reinforce
    }

    /// That of the episode of training that follows `finished` others.
    pub fn sigma_after(&self, finished: usize) -> f64 {
        self.sigma * libm::pow(self.final_sigma_ratio, finished as f64 / (self.episodes - 1).max(1) as f64)
    }

    /// The sum over the networks of what depends on their number of outputs.
    fn over_networks(&self, count: impl Fn(usize) -> usize) -> u64 {
        (count(self.dims) + if self.has_critic() { count(self.channels()) } else { 0 }) as u64
    }

    /// In the actor and the critic together.
    pub fn weights(&self) -> u64 {
        self.over_networks(|outputs| self.hidden * (self.notes + self.noise_inputs + 1 + outputs) + outputs)
    }

    /// In one episode of training, with the one-hot input as a look-up.
    pub fn multiply_adds(&self) -> u64 {
        let each_note = self.over_networks(|outputs| self.hidden * (2 * self.noise_inputs + 3 * outputs));
        self.updates() as u64 * self.notes as u64 * each_note
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        let Self { notes, segments, .. } = *self;
        if !notes.is_multiple_of(segments) {
            let divisors: Vec<_> =
                (1..=notes).filter(|&it| notes.is_multiple_of(it)).map(|it| it.to_string()).collect();
            let remedy =
                format!("with T = {notes}, K can be {}; or leave this pair out with [[exclude]]", divisors.join(", "));
            return Err(Invalid::new(&["K", "T"], format!("K = {segments} does not divide T = {notes}"), remedy));
        }
        if self.normalise_advantages && notes == 1 {
            let (problem, remedy) = (
                "one note's advantage has no spread to normalise by",
                "raise `T`, or leave this pair out with [[exclude]]",
            );
            return Err(Invalid::new(&["normalise_advantages", "T"], problem, remedy));
        }
        if let Some(amplitude) = self.tutor_amplitude.filter(|amplitude| *amplitude > self.note_limit) {
            let problem = format!("the tutor reaches {amplitude}, but notes are clipped to {}", self.note_limit);
            let remedy = "lower `tutor_amplitude` or raise `note_limit`";
            return Err(Invalid::new(&["tutor_amplitude", "note_limit"], problem, remedy));
        }
        if self.weights() > MOST_WEIGHTS {
            let problem =
                format!("the networks would have {} weights, and the limit is {MOST_WEIGHTS}", self.weights());
            let remedy = "lower `hidden`, `T`, `dims` or `noise_inputs`";
            return Err(Invalid::new(&["hidden", "T", "dims", "noise_inputs"], problem, remedy));
        }
        // An Adam update takes as long as about 16 multiply-adds.
        let work = self.multiply_adds() + 16 * self.updates() as u64 * self.weights();
        if work > MOST_MULTIPLY_ADDS {
            let problem = format!("an episode would cost {work} multiply-adds, and the limit is {MOST_MULTIPLY_ADDS}");
            let remedy = "lower `hidden`, `T`, `epochs`, `dims` or `noise_inputs`";
            return Err(Invalid::new(&["hidden", "T", "epochs", "dims", "noise_inputs"], problem, remedy));
        }
        Ok(())
    }
}
