//! Tells the minder what the coordinator and Slurm see, and carries out what it decides.

use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use syrinx_proto::coordinator_message::Kind;
use syrinx_sweep::counted;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::minder::{self, Action, Minder, Setback, Work, Worker};
use super::{COORDINATOR, Job, Owner, Submission, client};
use crate::Coordinator;
use crate::hub::Hub;

/// Only the coordinator's own memory is read this often.
const GLANCE: Duration = Duration::from_millis(250);

/// How long the sweep's end waits for a call that is under way. With a full queue, sbatch retries for minutes.
const LAST_CALL: Duration = Duration::from_secs(10);

/// Jobs of one shape.
pub struct Pool {
    pub label: String,
    pub submission: Submission,
    pub slots: usize,
    pub most: u32,
}

pub struct Launcher {
    pub owner: Owner,
    pub pools: Vec<Pool>,
    pub poll: Duration,
    pub patience: Duration,
}

pub struct Minding {
    ended: watch::Sender<bool>,
    failure: oneshot::Receiver<anyhow::Error>,
    task: JoinHandle<()>,
}

impl Minding {
    /// Ends when no worker is to be had.
    pub async fn failure(&mut self) -> anyhow::Error {
        (&mut self.failure).await.unwrap_or_else(|_| anyhow!("the Slurm jobs are no longer being minded"))
    }

    /// Cancels the workers' jobs.
    pub async fn end(self) {
        self.ended.send_replace(true);
        let _ = self.task.await;
    }
}

impl Launcher {
    /// It holds the folder's lock until it has ended, so it can never cancel the next coordinator's jobs.
    pub fn start(self, coordinator: &Coordinator) -> anyhow::Result<Minding> {
        fs_err::create_dir_all(&self.owner.logs)?;
        let (hub, (ended, mut has_ended)) = (coordinator.hub.clone(), watch::channel(false));
        let (fail, failure) = oneshot::channel();
        let task = tokio::spawn(async move {
            let overdue = async {
                let _ = has_ended.clone().changed().await;
                tokio::time::sleep(LAST_CALL).await;
            };
            let outcome = tokio::select! {
                outcome = self.mind(&hub, &has_ended) => outcome,
                () = overdue => Ok(()),
            };
            if let Err(error) = outcome {
                let _ = fail.send(error);
            }
            let _ = has_ended.wait_for(|it| *it).await;
            let is_finished = matches!(hub.state().farewell, Some(Kind::Finished(_)));
            if is_finished && !hub.state().jobs.is_empty() {
                self.let_workers_exit().await;
            }
            self.cancel_workers().await;
            drop(hub);
        });
        Ok(Minding { ended, failure, task })
    }

    async fn mind(&self, hub: &Arc<Hub>, ended: &watch::Receiver<bool>) -> anyhow::Result<()> {
        let pool = |it: &Pool| minder::Pool {
            label: it.label.clone(),
            job_name: it.submission.name.clone(),
            slots: it.slots as u64,
            most: it.most as usize,
        };
        let mut minder = Minder::new(self.pools.iter().map(pool).collect(), self.poll, self.patience);
        let is_over = || *ended.borrow() || ended.has_changed().is_err() || hub.state().farewell.is_some();
        let (started, mut own, mut is_first) = (Instant::now(), Vec::<Job>::new(), true);
        while !is_over() {
            if minder.observe(&work(hub), started.elapsed()) {
                // A listing changes nothing, so the sweep's end need not wait for a slow one.
                let mut ended = ended.clone();
                let mut listing = tokio::select! {
                    listing = client::jobs(&self.owner) => listing,
                    _ = ended.changed() => break,
                };
                if let Ok(jobs) = &mut listing {
                    own = jobs.extract_if(.., |job| job.pool == COORDINATOR).collect();
                    own.retain(|job| !job.phase().is_over());
                    let found = jobs.iter().filter(|job| !job.phase().is_leaving()).count();
                    if std::mem::take(&mut is_first) && found > 0 {
                        tracing::info!("adopting {} of an earlier coordinator", counted(found, "Slurm job"));
                    }
                }
                let actions = minder.decide(listing, &work(hub), started.elapsed());
                self.carry_out(actions, &mut minder, started, is_over).await?;
            }
            {
                let mut state = hub.state();
                (state.jobs, state.hindrances) = ([own.clone(), minder.jobs()].concat(), minder.hindrances());
            }
            let _ = tokio::time::timeout(GLANCE, ended.clone().changed()).await;
        }
        Ok(())
    }

    async fn carry_out(
        &self,
        actions: Vec<Action>,
        minder: &mut Minder,
        started: Instant,
        is_over: impl Fn() -> bool,
    ) -> anyhow::Result<()> {
        let (mut unwanted, mut wanted) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for action in actions {
            match action {
                Action::Submit { pool } => wanted.push(pool),
                Action::Cancel { id, name, waiting_only } => unwanted.entry((name, waiting_only)).or_default().push(id),
                Action::Warn(setback) => tracing::warn!("{}", self.explain(&setback)),
                Action::GiveUp(setback) => {
                    let (what, log) = (self.explain(&setback), self.end_of_log(&setback));
                    return Err(anyhow!("Slurm jobs keep failing: {what}{log}"));
                }
            }
        }
        // Cancelling first makes room under a limit on submitted jobs.
        for ((name, waiting_only), ids) in unwanted {
            match client::cancel(&name, &ids, waiting_only).await {
                Ok(()) => tracing::info!("cancelled {}: {}", counted(ids.len(), "Slurm job"), list(&ids)),
                Err(refusal) => tracing::debug!("the next listing will show what is left: {refusal}"),
            }
        }
        let (mut refused, mut ids) = (HashSet::new(), Vec::new());
        for pool in wanted {
            if refused.contains(&pool) || is_over() {
                continue;
            }
            let answer = client::submit(&self.pools[pool].submission).await;
            match answer {
                Ok(id) => ids.push(id),
                Err(_) => _ = refused.insert(pool),
            }
            if let Some(Action::Warn(setback)) = minder.submitted(pool, answer, started.elapsed()).first() {
                tracing::warn!("{}", self.explain(setback));
            }
        }
        if !ids.is_empty() {
            tracing::info!("submitted {}: {}", counted(ids.len(), "Slurm job"), list(&ids));
        }
        Ok(())
    }

    fn explain(&self, Setback { what, job }: &Setback) -> String {
        match job.map(|job| self.owner.log(job)) {
            Some(log) if log.exists() => format!("{what}; its log is {}", log.display()),
            Some(_) => format!("{what}; it left no log, so check that the nodes can write to the results folder"),
            None => what.clone(),
        }
    }

    fn end_of_log(&self, setback: &Setback) -> String {
        let read = |job| -> std::io::Result<String> {
            let (mut file, mut bytes) = (fs_err::File::open(self.owner.log(job))?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1000)))?;
            file.read_to_end(&mut bytes)?;
            let lines = String::from_utf8_lossy(&bytes).into_owned();
            Ok(lines.lines().flat_map(|line| ["\n  ".to_owned(), line.replace(char::is_control, " ")]).collect())
        };
        setback.job.and_then(|job| read(job).ok()).unwrap_or_default()
    }

    /// They have been dismissed. In a moment Slurm records their jobs as completed, and not as cancelled.
    async fn let_workers_exit(&self) {
        for pool in &self.pools {
            let _ = client::cancel(&pool.submission.name, &[], true).await;
        }
        tokio::time::sleep((self.poll / 30).min(Duration::from_secs(1))).await;
    }

    async fn cancel_workers(&self) {
        let submissions: Vec<_> = self.pools.iter().map(|pool| &pool.submission).collect();
        for tries_left in (0..3).rev() {
            match client::cancel_all(&self.owner, &submissions, |job| job.pool != COORDINATOR).await {
                Ok(_) => return,
                Err(_) if tries_left > 0 => tokio::time::sleep(Duration::from_secs(1)).await,
                Err(refusal) => tracing::warn!("Slurm jobs may be left, which `syrinx stop DIR` cancels: {refusal}"),
            }
        }
    }
}

fn list(ids: &[u64]) -> String {
    ids.iter().map(u64::to_string).collect::<Vec<_>>().join(" ")
}

fn work(hub: &Hub) -> Work {
    let state = hub.state();
    let (scheduler, running) = (&state.scheduler, state.scheduler.running());
    let ready = (0..hub.plan.engines.len()).map(|engine| scheduler.waiting(engine).len()).sum();
    let mut work = Work {
        progress: scheduler.done().len() + state.checkpoints_saved,
        running: running.values().sum(),
        ready,
        waiting: ready + scheduler.blocked().len() + scheduler.withheld().len(),
        ..Work::default()
    };
    for (id, worker) in scheduler.workers() {
        let job = worker.name.rsplit_once(":job").and_then(|(_, id)| id.parse().ok());
        work.slots.push((job, worker.slots.into()));
        let unfit = state.sessions.get(id).map(|session| session.unfit.clone()).filter(|it| !it.is_empty());
        let running = running.get(id).copied().unwrap_or(0);
        work.workers.extend(job.map(|job| (job, Worker { running, finished: worker.finished, unfit })));
    }
    work
}
