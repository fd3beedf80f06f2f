//! `syrinx stop`. It asks through the folder, since a signal reaches only this machine.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use syrinx_coordinator::kubernetes;
use syrinx_coordinator::slurm::{self, COORDINATOR, Owner};
use syrinx_coordinator::store::{Folder, Lock};
use syrinx_sweep::{Problem, counted};

use crate::print::{note, shell};
use crate::{Exit, load, signals};

const GLANCE: Duration = Duration::from_millis(250);

/// NFS may hide the request for a minute, and workers then get two to send their checkpoints.
const LONGEST_WAIT: Duration = Duration::from_secs(240);

#[derive(clap::Args)]
pub struct Arguments {
    /// The results folder
    dir: PathBuf,
}

fn request(folder: &Folder) -> PathBuf {
    folder.state().join("stop")
}

/// Ends when someone asks this coordinator to stop.
pub async fn requested(folder: &Folder) {
    // It may be left from an earlier coordinator. Whoever still means it writes it again.
    let _ = tokio::fs::remove_file(request(folder)).await;
    while !tokio::fs::try_exists(request(folder)).await.unwrap_or(false) {
        tokio::time::sleep(2 * GLANCE).await;
    }
    tracing::info!("stopping after a checkpoint, as `syrinx stop` asks");
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let folder = load::results_folder(&arguments.dir)?;
    let (owner, runtime) = (Owner::of(&folder)?, signals::runtime()?);
    let was_live = Lock::is_held(&folder);
    if let Some(name) = kubernetes::origin(folder.root()).filter(|_| !was_live && !owner.has_used_slurm()) {
        let selector = shell(format!("app.kubernetes.io/instance={name}").as_ref());
        let message = format!("{} is only a copy of a sweep on Kubernetes", folder.root().display());
        return Err(Problem::new(message, format!("to stop it there: kubectl delete jobs -l {selector}")).into());
    }
    let stopped = wait_for_stop(&folder);
    // A coordinator cancels its workers, but not if it was killed, is frozen, or is itself still in the queue.
    let mut cancelled = 0;
    if owner.has_used_slurm() {
        // The coordinator's job goes first, so that it cannot replace the others.
        for coordinator in [true, false] {
            let chosen = |job: &slurm::Job| (job.pool == COORDINATOR) == coordinator;
            match runtime.block_on(slurm::cancel_all(&owner, &[], chosen)) {
                // The folder has been copied to a machine with no Slurm.
                Err(refusal) if refusal.0.starts_with("cannot run squeue") => {
                    tracing::warn!("no Slurm job was looked for: {refusal}");
                    break;
                }
                count => cancelled += count.context("this folder's Slurm jobs may still be there")?,
            }
        }
    }
    stopped?;
    note(match (was_live, cancelled) {
        (true, _) => "Stopped. The command that started the sweep resumes it.".to_owned(),
        (false, 0) => "Nothing to stop: no coordinator is at work on this folder.".to_owned(),
        (false, _) => format!("No coordinator was at work. Cancelled {}.", counted(cancelled, "Slurm job")),
    });
    Ok(Exit::Success)
}

fn wait_for_stop(folder: &Folder) -> Result<()> {
    let (started, mut has_said) = (Instant::now(), false);
    while Lock::is_held(folder) && started.elapsed() < LONGEST_WAIT {
        fs_err::write(request(folder), "")?;
        if started.elapsed() > 8 * GLANCE && !std::mem::replace(&mut has_said, true) {
            tracing::info!("waiting for the workers' checkpoints");
        }
        std::thread::sleep(GLANCE);
    }
    if started.elapsed() >= LONGEST_WAIT && Lock::is_held(folder) {
        let holder = fs_err::read_to_string(folder.lock()).unwrap_or_default();
        bail!("the coordinator ({holder}) has not stopped in {LONGEST_WAIT:?}; it is safe to kill it");
    }
    let _ = fs_err::remove_file(request(folder));
    Ok(())
}
