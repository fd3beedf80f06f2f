//! The experiments, each behind [`Experiment`], and the engines that need no libtorch.

mod experiment;

pub use experiment::{
    Blob, Curve, Engine, Experiment, Host, Inputs, Outcome, Report, Setup, Signal, Trainer, new_blob,
};

pub const EXPERIMENTS: &[&dyn Experiment] = &[];

pub const ENGINES: &[Engine] = &[];
