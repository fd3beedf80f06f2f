//! A running coordinator's Slurm jobs: its workers', and its own if it was detached.

use std::time::Duration;

use anyhow::Result;
use syrinx_coordinator::Coordinator;
use syrinx_coordinator::slurm::{self, Launcher, Minding, Owner};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Exit;

/// Without a launcher it does nothing.
pub struct Jobs {
    minding: Option<Minding>,
    detached: Option<Owner>,
}

impl Jobs {
    pub fn start(launcher: Option<Launcher>, coordinator: &Coordinator, as_job: bool) -> Result<Self> {
        let detached = launcher.as_ref().filter(|_| as_job).map(|it| it.owner.clone());
        if detached.is_some() {
            tokio::spawn(requeue_when_warned(signal(SignalKind::user_defined1())?));
        }
        Ok(Self { minding: launcher.map(|it| it.start(coordinator)).transpose()?, detached })
    }

    pub async fn failure(&mut self) -> anyhow::Error {
        match &mut self.minding {
            Some(minding) => minding.failure().await,
            None => std::future::pending().await,
        }
    }

    /// An orderly stop would take the workers' runs and jobs away. It is as safe to leave them to the next coordinator.
    pub async fn leave_if_requeued(&self) {
        let Some(owner) = &self.detached else { return };
        if slurm::is_requeued(owner).await != Ok(false) {
            tracing::info!("leaving the workers to this job's next start");
            std::process::exit(Exit::Interrupted as i32);
        }
    }

    pub async fn end(self) {
        if let Some(minding) = self.minding {
            minding.end().await;
        }
    }
}

/// Slurm does not requeue a job that reaches its time limit, so the job asks before it does.
async fn requeue_when_warned(mut warnings: Signal) {
    warnings.recv().await;
    tracing::info!("the time limit is near: requeueing this job");
    while let Err(refusal) = slurm::requeue_own_job().await {
        tracing::warn!("{refusal}");
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}
