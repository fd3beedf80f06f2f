//! What an experiment implements, and what a worker gives it in return.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use syrinx_sweep::{Declaration, Demand, Exhibit, Invalid, Value};

/// The description of an experiment. It needs no engine, so any build can plan any sweep.
///
/// A *condition* is one accepted value for each declared parameter, in the declaration's order.
pub trait Experiment: Send + Sync {
    fn declaration(&self) -> Declaration;

    /// Checks what no single parameter's range can. It is called for every condition of a grid, so keep it quick.
    fn assess(&self, condition: &[Value]) -> Result<Demand, Invalid>;

    fn exhibits(&self, _condition: &[Value], _inputs: &mut dyn Inputs) -> io::Result<Vec<Exhibit>> {
        Ok(Vec::new())
    }
}

/// One way of training one experiment. A worker announces those that its executable has.
#[derive(Clone, Copy)]
pub struct Engine {
    pub experiment: &'static dyn Experiment,
    pub name: &'static str,
    /// Called once for each slot, on the slot's own thread.
    pub start: fn(&Setup) -> Result<Box<dyn Trainer>, String>,
}

/// What is the same for all the runs in a slot, and never changes their numbers beyond rounding.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The sweep file's `keep_weights`; `None` leaves it to the experiment.
    pub keep_weights: Option<bool>,
}

pub trait Trainer {
    /// Trains at most [`Demand::together`] seeds of a condition, and returns an outcome for each, in order.
    fn train(&mut self, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> Vec<Outcome>;
}

/// The files that a sweep names.
pub trait Inputs {
    /// Where this machine has the content that a file parameter's value stands for.
    fn input(&mut self, value: &str) -> io::Result<PathBuf>;
}

/// The worker, as a run sees it.
pub trait Host: Inputs {
    /// Costs about as much as reading the clock. Call it at least every few hundred milliseconds.
    fn poll(&mut self) -> Signal;

    /// What an earlier attempt at this seed last saved, on whichever worker.
    fn restore(&mut self, seed: u64) -> io::Result<Option<Blob>>;

    /// `state` must hold all that the rest of the run depends on, and the curve so far.
    fn save(&mut self, seed: u64, state: Blob);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Continue,
    /// Save every unfinished seed, and go on.
    Checkpoint,
    /// Save every unfinished seed, and return [`Outcome::Stopped`] for it.
    Stop,
}

/// Bytes that move from memory to a nameless file when they grow large. Whoever reads one rewinds it first.
pub type Blob = tempfile::SpooledTempFile;

pub fn new_blob() -> Blob {
    Blob::new(8 << 20)
}

pub enum Outcome {
    Finished(Report),
    Failed { error: String, log: String },
    Stopped,
}

impl Outcome {
    pub fn failed(error: impl ToString) -> Self {
        Outcome::Failed { error: error.to_string(), log: String::new() }
    }
}

/// A run that diverged has finished: its metrics are NaN, and the analysis counts it.
#[derive(Default)]
pub struct Report {
    /// A declared metric that is left out is null.
    pub metrics: Vec<(Cow<'static, str>, Value)>,
    pub curve: Curve,
    /// Files by relative path, such as `weights.safetensors`.
    pub artifacts: Vec<(String, Blob)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curve {
    pub steps: Vec<i64>,
    /// Each as long as `steps`. A declared column that is left out is null.
    pub columns: Vec<(Cow<'static, str>, Vec<Option<f64>>)>,
}
