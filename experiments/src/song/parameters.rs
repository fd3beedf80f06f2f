//! Every number of the task and its learner. A dagger marks a value that the paper leaves unsaid.

use syrinx_sweep::{Invalid, Parameter, choices, parameters};

choices! {
    pub enum Model {
        Ppo = "ppo",
    }
}

choices! {
    pub enum EngineName {
        Native = "native",
        Torch = "torch",
    }
}

parameters! {
    pub struct Parameters {
        /// The learning algorithm.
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
        /// The tutor's notes run evenly from minus this to this, the same in every dimension†.
        tutor_amplitude: f32 = Parameter::float("tutor_amplitude", 1.0, 0.0..=100.0),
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
        /// The actor's mean is clamped to plus or minus this.
        mean_limit: f32 = Parameter::float("mean_limit", 3.0, 0.001..=1000.0),
        /// Sung notes and the drifting tutor are clipped to plus or minus this.
        note_limit: f32 = Parameter::float("note_limit", 1.0, 0.001..=1000.0),
        /// Extra reward on the last note of an accurate song.
        bonus: f32 = Parameter::float("bonus", 1.0, 0.0..=1000.0),
        /// A song earns the bonus if its mean error per note is under this†.
        bonus_threshold: f32 = Parameter::float("bonus_threshold", 0.1, 0.0..=1000.0),
        /// Weights and biases start uniform within plus or minus this over the root of the fan-in†.
        init_scale: f32 = Parameter::float("init_scale", 1.0, 0.0..=100.0),
        /// Updates after each episode, each on all of its notes as one batch†.
        epochs: usize = Parameter::integer("epochs", 4, 1..=1000),
        /// Discount on the next note's value.
        gamma: f32 = Parameter::float("gamma", 0.99, 0.0..=1.0),
        /// PPO clips the probability ratio to one plus or minus this.
        clip: f32 = Parameter::float("clip", 0.2, 0.001..=1000.0),
        /// Adam's step size for the actor.
        actor_learning_rate: f64 = Parameter::float("actor_learning_rate", 3e-4, 0.0..=1000.0),
        /// Adam's step size for the critic.
        critic_learning_rate: f64 = Parameter::float("critic_learning_rate", 1e-3, 0.0..=1000.0),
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
    /// In the actor and the critic together.
    pub fn weights(&self) -> u64 {
        (self.hidden * (2 * (self.notes + self.noise_inputs + 1) + self.dims + 1) + self.dims + 1) as u64
    }

    /// In one episode of training, with the one-hot input as a look-up.
    pub fn multiply_adds(&self) -> u64 {
        let each_note = self.hidden * (4 * self.noise_inputs + 3 * (self.dims + 1));
        self.epochs as u64 * self.notes as u64 * each_note as u64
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
        if self.tutor_amplitude > self.note_limit {
            let problem =
                format!("the tutor reaches {}, but notes are clipped to {}", self.tutor_amplitude, self.note_limit);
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
        let work = self.multiply_adds() + 16 * self.epochs as u64 * self.weights();
        if work > MOST_MULTIPLY_ADDS {
            let problem = format!("an episode would cost {work} multiply-adds, and the limit is {MOST_MULTIPLY_ADDS}");
            let remedy = "lower `hidden`, `T`, `epochs`, `dims` or `noise_inputs`";
            return Err(Invalid::new(&["hidden", "T", "epochs", "dims", "noise_inputs"], problem, remedy));
        }
        Ok(())
    }
}
