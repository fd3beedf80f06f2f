//! Every number of the stimuli, the game and the learners. ‡ is from the authors' repository, and † is our choice.

use std::sync::Arc;

use syrinx_sweep::{Invalid, Kind, Parameter, Value, choices, parameters};

use super::dqn::Settings;
use super::game::{CATEGORIES, Rules, Shots, Start, Terminal};
use super::stimuli::{NUMBERS, TOKENS};

choices! {
    pub enum Model {
        Dqn = "dqn",
        Supervised = "supervised",
    }
}

choices! {
    pub enum Condition {
        Experimental = "experimental",
        Control = "control",
    }
}

fn of_dqn(parameter: Parameter) -> Parameter {
    parameter.only_when("model", &[Model::Dqn.name()])
}

fn of_our_tracks(parameter: Parameter) -> Parameter {
    Parameter { only_when: Some(("tracks".to_owned(), vec![Value::Null])), ..parameter }
}

fn hertz(name: &str, default: f64) -> Parameter {
    of_our_tracks(Parameter::float(name, default, 0.0..=1e5))
}

parameters! {
    pub struct Parameters {
        /// The learner: rewarded in the game, or told each category.
        model: Model = Parameter::choice("model", "dqn", Model::NAMES),
        /// Whether the two onset categories are coherent, or have `swapped_tokens` swapped.
        condition: Condition = Parameter::choice("condition", "experimental", Condition::NAMES),
        /// Episodes of training.
        episodes: usize = Parameter::integer("episodes", 1000, 1..=1_000_000),
        /// What does the arithmetic.
        engine: Arc<str> = Parameter::choice("engine", crate::torch::NAME, &[crate::torch::NAME]),
        /// With "one", a miss ends the token. The paper tried both; the default is ours†.
        shots: Option<Shots> = of_dqn(Parameter::choice("shots", "many", Shots::NAMES)),
        /// Steps before an alien gets away.
        presentations: Option<usize> = of_dqn(Parameter::integer("presentations", 8, 1..=1000)),
        /// The ship's facing at the start of an episode‡.
        start: Option<Start> = of_dqn(Parameter::choice("start", "random", Start::NAMES)),
        /// Whose last step is terminal‡.
        terminal: Option<Terminal> = of_dqn(Parameter::choice("terminal", "episode", Terminal::NAMES)),
        /// The chance that a hit in training is paid. The curves and the test count every hit.
        reward_probability: Option<f64> = of_dqn(Parameter::float("reward_probability", 1.0, 0.0..=1.0).neutral_at(1.0)),
        /// An episode is the training tokens, shuffled, this many times‡.
        repeats: usize = Parameter::integer("repeats", 8, 1..=100),
        /// Step size of plain gradient descent.
        learning_rate: f32 = Parameter::float("learning_rate", 0.05, 0.0..=1e30),
        /// Tokens or transitions in an update‡.
        batch_size: usize = Parameter::integer("batch_size", 32, 1..=4096),
        /// Discount on the next step's value.
        gamma: Option<f32> = of_dqn(Parameter::float("gamma", 0.9, 0.0..=1.0)),
        /// Transitions in the replay memory‡.
        memory: Option<usize> = of_dqn(Parameter::integer("memory", 10_000, 1..=1_000_000)),
        /// Episodes between copies to the target network‡.
        target_interval: Option<usize> = of_dqn(Parameter::integer("target_interval", 5, 1..=1_000_000)),
        /// The chance of a random action in the first episode‡.
        epsilon_start: Option<f64> = of_dqn(Parameter::float("epsilon_start", 0.99, 0.0..=1.0)),
        /// What that chance falls toward‡.
        epsilon_floor: Option<f64> = of_dqn(Parameter::float("epsilon_floor", 0.05, 0.0..=1.0)),
        /// Episodes in which its excess over the floor falls by a factor of e‡.
        epsilon_decay: Option<f64> = of_dqn(Parameter::float("epsilon_decay", 150.0, 0.001..=1e9)),
        /// Episodes of greedy play in the test.
        test_episodes: Option<usize> = of_dqn(Parameter::integer("test_episodes", 500, 1..=10_000)),
        /// A test episode is all 44 tokens, shuffled, this many times.
        test_repeats: Option<usize> = of_dqn(Parameter::integer("test_repeats", 4, 1..=20)),
        /// Channels of the first convolution‡.
        channels_1: usize = Parameter::integer("channels_1", 16, 1..=512),
        /// Channels of the second convolution‡.
        channels_2: usize = Parameter::integer("channels_2", 32, 1..=512),
        /// Height and width of both kernels‡.
        kernel: usize = Parameter::integer("kernel", 5, 1..=32),
        /// Stride of both convolutions‡.
        stride: usize = Parameter::integer("stride", 2, 1..=32),
        /// Units between the encoder and the outputs‡.
        hidden: usize = Parameter::integer("hidden", 20, 1..=4096),
        /// Weights and biases start uniform within plus or minus this over the root of the fan-in, as in PyTorch‡.
        init_scale: f32 = Parameter::float("init_scale", 1.0, 0.0..=100.0),
        /// The numbers, from 0 to 10, of each category's training tokens†. The rest are novel.
        trained_tokens: Arc<str> = Parameter::new("trained_tokens", Kind::Text, "0,3,7,10"),
        /// The numbers of the tokens that the two onset categories swap†.
        swapped_tokens: Option<Arc<str>> =
            Parameter::new("swapped_tokens", Kind::Text, "1,3,4,6,9,10").only_when("condition", &["control"]),
        /// Frequencies in a token, from 0 Hz‡.
        frequencies: usize = Parameter::integer("frequencies", 81, 1..=1024),
        /// Hertz between them‡.
        frequency_step: f64 = Parameter::float("frequency_step", 50.0, 0.1..=1e4),
        /// Frames in a token†.
        frames: usize = Parameter::integer("frames", 25, 2..=1024),
        /// Milliseconds between them†.
        frame_ms: f64 = Parameter::float("frame_ms", 10.0, 0.01..=1e4),
        /// Height of each Gaussian peak.
        peak_height: f64 = Parameter::float("peak_height", 10.0, 0.0..=1e4),
        /// Its standard deviation in hertz‡, which the paper calls the variance.
        peak_width: f64 = Parameter::float("peak_width", 150.0, 0.1..=1e5),
        /// Spectra are rounded to this many decimals‡.
        decimals: usize = Parameter::integer("decimals", 3, 0..=12),
        /// A CSV table of peak tracks to use instead of our reconstruction, which the parameters below describe.
        tracks: Option<Arc<str>> = Parameter::file("tracks"),
        /// The steady upper peak of token 0†.
        upper_hz: Option<f64> = hertz("upper_hz", 950.0),
        /// How much higher each next token's is†.
        upper_step_hz: Option<f64> = hertz("upper_step_hz", 200.0),
        /// The steady lower peak†.
        lower_hz: Option<f64> = hertz("lower_hz", 600.0),
        /// The far end of its movement†.
        lower_far_hz: Option<f64> = hertz("lower_far_hz", 300.0),
        /// When onset tokens stop moving, and offset tokens start†.
        turn_ms: Option<f64> = of_our_tracks(Parameter::float("turn_ms", 150.0, 0.001..=1e6)),
        /// What the upper peak of `offset_falling` moves toward†.
        offset_falling_hz: Option<f64> = hertz("offset_falling_hz", 350.0),
        /// What that of `offset_rising` moves toward†.
        offset_rising_hz: Option<f64> = hertz("offset_rising_hz", 3550.0),
        /// The share of the way that they go†.
        offset_reach: Option<f64> = of_our_tracks(Parameter::float("offset_reach", 0.8, 0.0..=1.0)),
        /// What the upper peak of `onset_low` comes from†.
        onset_low_hz: Option<f64> = hertz("onset_low_hz", 1450.0),
        /// What that of `onset_high` comes from†.
        onset_high_hz: Option<f64> = hertz("onset_high_hz", 2450.0),
        /// The share of the way to there at which they start†.
        onset_reach: Option<f64> = of_our_tracks(Parameter::float("onset_reach", 0.5, 0.0..=1.0)),
    }
}

/// The shape of one token at some depth of the encoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub rows: usize,
    pub columns: usize,
    pub channels: usize,
}

impl Grid {
    pub fn positions(self) -> usize {
        self.rows * self.columns
    }
}

/// 1 GB of floats, and a few seconds for an update at most.
const MOST_NUMBERS: usize = 250_000_000;

impl Parameters {
    /// Of the spectrum and after each convolution. A kernel that does not fit leaves no positions.
    pub fn grids(&self) -> [Grid; 3] {
        let side = |side: usize| side.checked_sub(self.kernel).map_or(0, |spare| spare / self.stride + 1);
        let after = |it: Grid, channels| Grid { rows: side(it.rows), columns: side(it.columns), channels };
        let spectrum = Grid { rows: self.frequencies, columns: self.frames, channels: 1 };
        let first = after(spectrum, self.channels_1);
        [spectrum, first, after(first, self.channels_2)]
    }

    /// `None` for the supervised model.
    pub fn dqn(&self) -> Option<Settings> {
        let (presentations, shots, start, terminal) = (self.presentations?, self.shots?, self.start?, self.terminal?);
        Some(Settings {
            rules: Rules { presentations, shots, start, terminal },
            episodes: self.episodes,
            reward_probability: self.reward_probability?,
            gamma: self.gamma?,
            batch_size: self.batch_size,
            memory: self.memory?,
            target_interval: self.target_interval?,
            epsilon_start: self.epsilon_start?,
            epsilon_floor: self.epsilon_floor?,
            epsilon_decay: self.epsilon_decay?,
        })
    }

    pub fn trained(&self) -> Vec<usize> {
        numbers(&self.trained_tokens).unwrap_or_default()
    }

    pub fn swapped(&self) -> Vec<usize> {
        self.swapped_tokens.as_deref().and_then(numbers).unwrap_or_default()
    }

    pub fn last_ms(&self) -> f64 {
        (self.frames - 1) as f64 * self.frame_ms
    }

    pub(super) fn guessed_seconds(&self) -> f64 {
        let [_, _, encoded] = self.grids();
        let tokens = CATEGORIES * self.trained().len();
        let products = tokens * encoded.positions() * self.kernel.pow(2) * self.channels_1 * self.channels_2;
        let heard = (self.episodes * self.repeats * tokens) as f64;
        let updates = heard * self.presentations.map_or(1.0 / self.batch_size as f64, |most| most.min(4) as f64);
        0.05 + updates * (2e-4 + products as f64 * 7e-11)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        for (name, text) in
            [("trained_tokens", Some(&self.trained_tokens)), ("swapped_tokens", self.swapped_tokens.as_ref())]
        {
            if let Some(text) = text.filter(|text| numbers(text).is_none()) {
                let remedy =
                    "write numbers from 0 to 10 in rising order, with commas and no spaces, such as \"0,3,7,10\"";
                return Err(Invalid::new(&[name], format!("`{name}` cannot be {text:?}"), remedy));
            }
        }
        if !(1..NUMBERS).contains(&self.trained().len()) {
            let remedy = "list from 1 to 10 of the 11 numbers";
            return Err(Invalid::new(&["trained_tokens"], "some tokens must be trained, and some novel", remedy));
        }
        self.dqn().map_or(Ok(()), |settings| settings.check())?;
        if let Some(turn) = self.turn_ms.filter(|turn| *turn >= self.last_ms()) {
            let problem = format!("offset tokens would start to move at {turn} ms, but end at {} ms", self.last_ms());
            let remedy = "lower `turn_ms`, or raise `frames` or `frame_ms`";
            return Err(Invalid::new(&["turn_ms", "frames", "frame_ms"], problem, remedy));
        }
        self.check_encoder()
    }

    fn check_encoder(&self) -> Result<(), Invalid> {
        let shape = ["kernel", "stride", "frames", "frequencies", "channels_1", "channels_2", "hidden"];
        let [spectrum, first, second] = self.grids();
        // Batch norm needs two values of each channel, even from a batch of one.
        if second.positions() < 2 {
            let problem = format!(
                "two convolutions of kernel {} and stride {} leave too little of {} frequencies by {} frames",
                self.kernel, self.stride, self.frequencies, self.frames
            );
            return Err(Invalid::new(
                &shape,
                problem,
                "lower `kernel` or `stride`, or raise `frames` or `frequencies`",
            ));
        }
        let layer = |from: Grid, to: Grid| TOKENS * to.positions() * (self.kernel.pow(2) * from.channels + to.channels);
        let held = layer(spectrum, first) + layer(first, second) + second.positions() * second.channels * self.hidden;
        if held > MOST_NUMBERS {
            let problem = format!("the network would hold {held} numbers at once, and the limit is {MOST_NUMBERS}");
            return Err(Invalid::new(&shape, problem, "raise `stride`, or make the spectra or the layers smaller"));
        }
        Ok(())
    }

    #[cfg(test)]
    pub(super) fn with(changes: &[(&str, Value)]) -> Self {
        Self::from_values(&crate::torch::condition(&super::Alien, changes))
    }
}

/// A set has one spelling, because the text is part of a run's identity.
fn numbers(text: &str) -> Option<Vec<usize>> {
    let listed: Vec<_> = (0..NUMBERS).filter(|number| text.split(',').any(|it| it == number.to_string())).collect();
    let spelling: Vec<_> = listed.iter().map(usize::to_string).collect();
    (spelling.join(",") == text).then_some(listed)
}
