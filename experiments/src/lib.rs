//! The experiments, each behind [`Experiment`], and the engines that need no libtorch.

pub mod alien;
pub mod command;
mod exit;
mod experiment;
mod maths;
pub mod random;
mod scratch;
mod sheet;
pub mod song;
pub mod speech;
pub mod tensors;
pub mod torch;

pub use experiment::{
    Blob, Curve, Engine, Experiment, Folders, Host, Inputs, Outcome, Report, Setup, Signal, Trainer, new_blob,
};
pub use fearless_simd::Level;
pub use scratch::{OwnedFolder, private_folder};

pub const EXPERIMENTS: &[&dyn Experiment] = &[&song::Song, &alien::Alien, &speech::Speech, &command::Command];

pub const ENGINES: &[Engine] = &[song::native::ENGINE, torch::SONG, torch::ALIEN, torch::SPEECH, command::ENGINE];
