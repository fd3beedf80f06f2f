//! Workers as Slurm jobs. `minder` decides, `client` calls Slurm, and `launcher` joins the two to a coordinator.
//!
//! No list of jobs is stored. A job's name says which folder it serves, so Slurm's queue is the only record.

mod client;
mod job;
mod launcher;
mod minder;
mod site;
mod submission;

pub use client::{Refusal, cancel_all, is_requeued, jobs, requeue_own_job, submit, try_out};
pub use job::{Job, Phase};
pub use launcher::{Launcher, Minding, Pool};
pub use site::{Gpus, Request, SbatchOption, Site, TimeLimit};
pub use submission::{COORDINATOR, Owner, Submission};
