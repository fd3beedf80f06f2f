//! A folder's Slurm jobs. A live coordinator lists them itself, so Slurm is asked only when there is none.

use std::time::{Duration, Instant};

use anyhow::Result;
use syrinx_coordinator::slurm::{self, COORDINATOR, Job, Owner, Phase, Refusal};
use syrinx_coordinator::status::{LISTED, Status};
use syrinx_coordinator::store::Folder;

use crate::{print, signals};

/// A job that waits may do so for hours. Any other is starting or ending, which shows in a moment.
const WAITING_FRESH_FOR: Duration = Duration::from_secs(30);
const FRESH_FOR: Duration = Duration::from_secs(5);

pub struct Queue {
    owner: Owner,
    listing: Option<(Instant, Result<Vec<Job>, Refusal>)>,
}

impl Queue {
    pub fn of(folder: &Folder) -> Result<Self> {
        Ok(Self { owner: Owner::of(folder)?, listing: None })
    }

    /// Adds what Slurm knows to a stopped sweep's status. Returns whether a coordinator may be on its way.
    pub fn explain(&mut self, status: &mut Status) -> Result<bool> {
        let is_moving = |job: &Job| job.pool == COORDINATOR && matches!(job.phase(), Phase::Running | Phase::Ending);
        let listing = self.listing.take().filter(|(since, jobs)| {
            since.elapsed() < if jobs.iter().flatten().any(is_moving) { FRESH_FOR } else { WAITING_FRESH_FOR }
        });
        if status.live || status.done == status.runs || !self.owner.has_used_slurm() {
            return Ok(false);
        }
        let (_, listing) = self.listing.insert(match listing {
            Some(listing) => listing,
            None => (Instant::now(), signals::runtime()?.block_on(slurm::jobs(&self.owner))),
        });
        let log = self.owner.coordinator_log();
        let jobs = match listing {
            Ok(jobs) => jobs,
            Err(refusal) => {
                status.waiting_because.push(format!("Slurm's queue is not known: {refusal}"));
                return Ok(refusal.may_pass() && log.exists());
            }
        };
        status.jobs = jobs.iter().filter(|job| !job.phase().is_over()).cloned().collect();
        let queued = status.jobs.iter().find(|job| job.pool == COORDINATOR);
        if let Some(job) = queued {
            status.waiting_because = vec![format!("the coordinator is Slurm job {}, {}", job.id, job.condition())];
        } else if log.exists() {
            status.waiting_because.push(format!("the last detached coordinator's log is {}", print::shell(&log)));
        }
        Ok(queued.is_some())
    }
}

pub fn table(jobs: &[Job]) -> String {
    let row =
        |it: &Job| vec![it.id.to_string(), it.pool.clone(), it.condition(), it.nodes.clone(), it.time_used.clone()];
    print::table(["Slurm job", "pool", "state", "node", "for"], jobs.iter().take(LISTED).map(row))
}
