//! The worker: it takes leases from a coordinator, trains them in slots, and sends back shards and checkpoints.

mod capacity;
mod courier;
mod host;
mod link;
mod session;
mod shard;
mod slot;

use std::time::Duration;

pub use capacity::{Capacity, Device, NO_GPU, granted_gpus};
pub use link::Link;
pub use session::work;
use syrinx_experiments::Engine;

pub struct Options {
    pub link: Link,
    pub engines: &'static [Engine],
    /// The cores that it may use. A run takes one, unless the sweep says more.
    pub cores: u32,
    pub device: Device,
    /// How long the coordinator may stay away.
    pub patience: Duration,
}

/// What the worker's own process asks of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Checkpoint every run, and go on.
    Checkpoint,
    /// Checkpoint every run, hand it back, and end.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    SweepFinished,
    Left,
}

/// The coordinator will not have this worker, and trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);
