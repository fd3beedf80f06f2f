//! Every number of the listeners and their training. ‡ is from the authors' repository, and † is our choice.

use std::sync::{Arc, LazyLock};

use syrinx_sweep::{Invalid, Kind, Parameter, Value, choices, parameters};

use crate::alien::{self, dqn};

choices! {
    pub enum Native {
        /// The network as it starts.
        None = "none",
        Japanese = "japanese",
        English = "english",
    }
}

choices! {
    pub enum Model {
        None = "none",
        Dqn = "dqn",
        Supervised = "supervised",
    }
}

choices! {
    pub enum Tokens {
        Four = "four",
        All = "all",
    }
}

choices! {
    pub enum Normalise {
        None = "none",
        Speaker = "speaker",
    }
}

choices! {
    pub enum Loss {
        SmoothL1 = "smooth-l1",
        CrossEntropy = "cross-entropy",
    }
}

fn of_natives(parameter: Parameter) -> Parameter {
    parameter.only_when("native", &[Native::Japanese.name(), Native::English.name()])
}

fn of_learners(parameter: Parameter) -> Parameter {
    parameter.only_when("model", &[Model::Dqn.name(), Model::Supervised.name()])
}

fn speakers(name: &str) -> Parameter {
    Parameter::new(name, Kind::Text, "")
}

parameters! {
    pub struct Parameters {
        /// A folder of aligned English and Japanese speech.
        corpus: Option<Arc<str>> = Parameter::file("corpus"),
        /// The listener's first language; "none" is the untrained network†.
        native: Native = Parameter::choice("native", "japanese", Native::NAMES),
        /// How that listener then learns English: not at all, rewarded in the game, or told r from l.
        model: Model = Parameter::choice("model", "none", Model::NAMES),
        /// What it hears then: four fixed tokens of each phone, or a fresh one each time.
        tokens: Option<Tokens> = of_learners(Parameter::choice("tokens", "all", Tokens::NAMES)),
        /// Speakers or their folders, with commas. Empty takes those that the corpus marks, or else the one with the most r and l.
        test_speakers: Arc<str> = speakers("test_speakers"),
        /// Speakers kept out of both training and test, for `validation_accuracy`.
        validation_speakers: Arc<str> = speakers("validation_speakers"),
        /// Empty takes all the others.
        training_speakers: Arc<str> = speakers("training_speakers"),
        /// With "speaker"†, each coefficient is standardised within its speaker.
        normalise: Normalise = Parameter::choice("normalise", "none", Normalise::NAMES),
        /// Channels of each of the three convolutions‡.
        channels: usize = Parameter::integer("channels", 32, 1..=256),
        /// Tokens or transitions in an update‡.
        batch_size: Option<usize> = of_natives(Parameter::integer("batch_size", 32, 2..=1024)),
        /// Passes over the native language.
        epochs: Option<usize> = of_natives(Parameter::integer("epochs", 25, 1..=10_000)),
        /// Of native training: Smooth L1 on the phone layer‡, or cross-entropy on its logits†.
        loss_function: Option<Loss> = of_natives(Parameter::choice("loss_function", "smooth-l1", Loss::NAMES)),
        /// Step size of gradient descent in native training‡.
        native_rate: Option<f64> = of_natives(Parameter::float("native_rate", 0.09, 0.0..=1e30)),
        /// Native tokens that the Fisher information is estimated from†.
        fisher_tokens: Option<usize> = of_natives(Parameter::integer("fisher_tokens", 1000, 1..=100_000)),
        /// Episodes of English.
        episodes: Option<usize> = of_learners(Parameter::integer("episodes", 1500, 1..=1_000_000)),
        /// Tokens of each phone in an episode.
        tokens_each: Option<usize> = of_learners(Parameter::integer("tokens_each", 32, 1..=1024)),
        /// Step size of gradient descent on English.
        learning_rate: Option<f64> = of_learners(Parameter::float("learning_rate", 0.1, 0.0..=1e30)),
        /// λ‡ of elastic weight consolidation, which adds λ·Σ F·(θ − θ_native)² to the loss. It never pulls past θ_native.
        ewc: Option<f64> = of_learners(Parameter::float("ewc", 1.0, 0.0..=1e30)),
        /// How many convolutions, from the first, stay as they are, with their batch norms.
        frozen_layers: Option<usize> = of_learners(Parameter::integer("frozen_layers", 0, 0..=3)),
        /// Units between the phone layer and the actions‡.
        hidden: Option<usize> = Parameter::integer("hidden", 40, 1..=4096).only_when("model", &[Model::Dqn.name()]),
    }
}

/// Those that are declared by `alien`, whose game this is.
const OF_THE_GAME: [&str; 11] = [
    "shots",
    "presentations",
    "start",
    "terminal",
    "reward_probability",
    "gamma",
    "memory",
    "target_interval",
    "epsilon_start",
    "epsilon_floor",
    "epsilon_decay",
];

pub(super) fn declared() -> &'static [Parameter] {
    static DECLARED: LazyLock<Vec<Parameter>> = LazyLock::new(|| {
        let borrowed = alien::Parameters::parameters().into_iter().filter(|it| OF_THE_GAME.contains(&it.name.as_str()));
        let slower =
            |it: Parameter| if it.name == "epsilon_decay" { Parameter { default: 300.0.into(), ..it } } else { it };
        Parameters::parameters().into_iter().chain(borrowed.map(slower)).collect()
    });
    &DECLARED
}

/// `None` unless the model is DQN.
pub fn dqn_settings(condition: &[Value]) -> Option<dqn::Settings> {
    if Parameters::from_values(condition).model != Model::Dqn {
        return None;
    }
    let named = declared().iter().map(|it| it.name.as_str()).zip(condition.iter().cloned());
    let shared: Vec<_> =
        named.filter(|(name, _)| OF_THE_GAME.contains(name) || ["episodes", "batch_size"].contains(name)).collect();
    alien::Parameters::from_values(&crate::torch::condition(&alien::Alien, &shared)).dqn()
}

/// The native listener that has all of a condition's settings.
pub fn listener_of(condition: &[Value], native: Native) -> Vec<Value> {
    let value = |(parameter, value): (&Parameter, &Value)| match (parameter.name.as_str(), &parameter.only_when) {
        ("native", _) => native.name().into(),
        ("model", _) => Model::None.name().into(),
        (_, Some((other, _))) if other == "model" => Value::Null,
        _ => value.clone(),
    };
    declared().iter().zip(condition).map(value).collect()
}

pub(super) fn check(condition: &[Value]) -> Result<(), Invalid> {
    let parameters = Parameters::from_values(condition);
    if parameters.corpus.is_none() {
        let remedy = "add `--set corpus=FOLDER`; if you have none, `syrinx corpus synthesise FOLDER` makes one to try";
        return Err(Invalid::new(&[], "`speech` needs a corpus", remedy));
    }
    if parameters.native == Native::None && parameters.model != Model::None {
        let remedy = "list the untrained network in a [[union]] of its own, with model = \"none\"";
        return Err(Invalid::new(&["native", "model"], "English can only be taught to a native listener", remedy));
    }
    dqn_settings(condition).map_or(Ok(()), |settings| settings.check())
}

impl Parameters {
    pub(super) fn guessed_seconds(&self) -> f64 {
        // An hour of speech has about this many tokens.
        let native = self.epochs.unwrap_or(0) * 40_000;
        let dealt = self.episodes.unwrap_or(0) * self.tokens_each.unwrap_or(0);
        let heard = match self.model {
            Model::None => native,
            Model::Supervised => 2 * dealt,
            Model::Dqn => 4 * dealt * 5 * self.batch_size.unwrap_or(0),
        };
        1.0 + heard as f64 * (5e-5 + 8e-7 * self.channels.pow(2) as f64)
    }
}
