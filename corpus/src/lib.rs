//! Aligned speech corpora: from audio and label files to one file of features.

mod alignment;
mod audio;
mod cache;
mod describe;
mod extract;
mod fault;
mod features;
mod labels;
mod layout;
mod mfcc;
mod phones;
mod sources;
mod stamps;
mod survey;
mod synthesis;
#[cfg(test)]
mod tests;
mod units;

pub use cache::{digest, prepare};
pub use describe::file::{FileDescription, describe_file};
pub use describe::{Description, describe};
pub use fault::Fault;
pub use features::{Features, SILENCE, Speaker, Token};
pub use mfcc::{COEFFICIENTS, FRAMES};
pub use phones::Language;
pub use synthesis::synthesise;

/// Part of every digest. Raise it with any change to the numbers that come from the same samples and labels.
const FEATURE_VERSION: u32 = 1;

/// Samples a second, after resampling.
const RATE: u32 = 16_000;
