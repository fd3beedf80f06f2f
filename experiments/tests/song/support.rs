//! Conditions from text, and a worker that follows a script.

use std::io::{self, Read, Seek};
use std::path::PathBuf;

use syrinx_experiments::song::Song;
use syrinx_experiments::song::native::Native;
use syrinx_experiments::{Blob, Experiment, Host, Inputs, Level, Outcome, Report, Setup, Signal, Trainer};
use syrinx_sweep::Value;

/// A use of each parameter that departs from the paper. Where two set the same one, the later wins.
pub const OPTIONS: [&str; 17] = [
    "model=a2c",
    "model=reinforce baseline_rate=0",
    "model=reinforce baseline_rate=0.3",
    "advantage=mc",
    "advantage=gae gae_lambda=0.6",
    "targets=recomputed",
    "normalise_advantages=true",
    "log_probability=clipped",
    "final_sigma_ratio=0.3",
    "rpe_gain=0.5",
    "reward_per=dimension",
    "reward_delay=30",
    "reward_delay=3",
    "reward_probability=0.7",
    "tutor=dimension_ramp",
    "tutor=sine",
    "tutor=random tutor_seed=4",
];

/// From settings such as `"T=4 K=2"`.
pub fn condition(settings: &str) -> Vec<Value> {
    let declaration = Song.declaration();
    let mut condition = declaration.defaults();
    for (name, value) in settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()) {
        let position = declaration.position(name).unwrap();
        let value = value.parse().map(Value::Float).or(value.parse().map(Value::Bool)).unwrap_or(value.into());
        condition[position] = declaration.parameters[position].accept(&value).unwrap();
    }
    declaration.clear_inapplicable(&mut condition);
    condition
}

/// Answers every poll with one signal, and keeps the last checkpoint.
pub struct Worker {
    pub signal: Signal,
    pub checkpoint: Option<Blob>,
}

impl Worker {
    pub fn always(signal: Signal) -> Self {
        Self { signal, checkpoint: None }
    }
}

impl Inputs for Worker {
    fn input(&mut self, value: &str) -> io::Result<PathBuf> {
        Ok(value.into())
    }
}

impl Host for Worker {
    fn poll(&mut self) -> Signal {
        self.signal
    }

    fn restore(&mut self, _seed: u64) -> io::Result<Option<Blob>> {
        Ok(self.checkpoint.take())
    }

    fn save(&mut self, _seed: u64, state: Blob) {
        self.checkpoint = Some(state);
    }
}

/// `None` if it was stopped.
pub fn attempt(level: Level, settings: &str, seed: u64, worker: &mut Worker) -> Option<Report> {
    let condition = condition(settings);
    Song.assess(&condition).unwrap();
    match Native::new(level, &Setup { keep_weights: Some(true), ..Setup::default() })
        .train(&condition, &[seed], worker)
        .remove(0)
    {
        Outcome::Finished(report) => Some(report),
        Outcome::Stopped { .. } => None,
        Outcome::Failed { error, .. } | Outcome::Unfit(error) => panic!("{settings}: {error}"),
    }
}

pub fn run(settings: &str, seed: u64) -> Report {
    attempt(Level::new(), settings, seed, &mut Worker::always(Signal::Continue)).unwrap()
}

pub fn metric(report: &Report, name: &str) -> Option<f64> {
    report.metrics.iter().find(|(it, _)| it == name).unwrap().1.as_float()
}

pub fn rewards(report: &Report) -> Vec<f64> {
    report.curve.columns[0].1.iter().map(|reward| reward.unwrap()).collect()
}

pub fn bytes(blob: &mut Blob) -> Vec<u8> {
    let mut bytes = Vec::new();
    blob.rewind().unwrap();
    blob.read_to_end(&mut bytes).unwrap();
    bytes
}
