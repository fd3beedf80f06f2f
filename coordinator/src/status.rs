//! Where a sweep stands. A live coordinator keeps this in a file, so any machine that sees the folder can read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use roaring::{MultiOps, RoaringBitmap};
use serde::{Deserialize, Serialize};
use syrinx_sweep::format::{RUN_ID, SEED, Table};
use syrinx_sweep::{Plan, RunNumber, rows};

use crate::hub::State;
use crate::map::{Map, Places};
use crate::store::{Folder, Inventory, Lock, Store, Survey};

/// How many running or failed runs are listed. All are counted.
pub const LISTED: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub experiment: String,
    /// Whether a coordinator is at work on the folder.
    pub live: bool,
    pub runs: u64,
    pub done: u64,
    pub running: u64,
    pub waiting: u64,
    /// The waiting runs that a free slot could take now.
    pub ready: u64,
    /// Runs that the sweep allows and has not asked for. They are not among `runs`.
    pub spared: u64,
    pub failed: u64,
    pub waiting_because: Vec<String>,
    pub seconds_elapsed: Option<f64>,
    pub seconds_left: Option<f64>,
    pub runs_per_second: Option<f64>,
    /// Workers given up for silence since the coordinator started.
    pub expired_leases: u64,
    pub workers: Vec<WorkerStatus>,
    /// With `--on slurm`.
    #[serde(default)]
    pub jobs: Vec<crate::slurm::Job>,
    pub running_now: Vec<Running>,
    pub failures: Vec<Failed>,
    /// Of the latest failed attempt, even if its run will be tried again.
    pub last_error: Option<String>,
    /// Files that the next `syrinx run` will set aside.
    pub damaged: Vec<String>,
    /// Only the status file has it, since it would drown what people and scripts read.
    #[serde(default, skip_serializing)]
    pub map: Map,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub name: String,
    pub state: String,
    pub slots: u32,
    pub running: u64,
    pub finished: u64,
}

/// A slot's batch, by its first run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub point: String,
    pub runs: u64,
    pub worker: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failed {
    pub run_id: String,
    pub point: String,
    pub error: String,
}

fn failed(plan: &Plan, run: RunNumber, error: &str) -> Failed {
    Failed { run_id: plan.point(run).id().to_string(), point: plan.label(run), error: error.to_owned() }
}

impl Status {
    pub(crate) fn of_coordinator(plan: &Plan, state: &State, kept: u64) -> Self {
        let (scheduler, running) = (&state.scheduler, state.scheduler.running());
        let workers = scheduler.workers().iter().map(|(id, worker)| {
            let running = running.get(id).copied().unwrap_or(0);
            let unfit = state.sessions.get(id).map_or("", |session| &session.unfit);
            let state = match () {
                () if !unfit.is_empty() => unfit,
                () if worker.leaving => "leaving",
                () if worker.is_benched(state.now) => "benched",
                () if running > 0 => "busy",
                () => "idle",
            };
            WorkerStatus {
                name: worker.name.clone(),
                state: state.to_owned(),
                slots: worker.slots,
                running,
                finished: worker.finished,
            }
        });
        let mut workers: Vec<_> = workers.collect();
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        let mut leases: Vec<_> = scheduler.leases().values().collect();
        leases.sort_by_key(|lease| lease.since);
        let running_now = leases.iter().take(LISTED).filter_map(|lease| {
            let (point, worker) = (plan.label(lease.runs.min()?), scheduler.workers().get(&lease.worker)?.name.clone());
            Some(Running { point, runs: lease.runs.len(), worker, seconds: (state.now - lease.since).as_secs_f64() })
        });
        let failures = state.errors.iter().filter(|(run, _)| scheduler.set_aside().contains(**run));

        let (done, running, failed_runs) =
            (scheduler.done().len(), running.values().sum(), scheduler.set_aside().len());
        let (elapsed, finished) = (state.now.as_secs_f64(), scheduler.seconds_finished());
        let (spared, blocked) = (scheduler.withheld().len(), scheduler.blocked().len());
        let runs = u64::from(plan.runs()) - spared;
        let waiting = runs - done - running - failed_runs;
        let for_others = (blocked > 0).then(|| format!("other runs must finish before {blocked} of them can start"));
        Self {
            experiment: plan.declaration.name.clone(),
            live: true,
            runs,
            done,
            running,
            waiting,
            ready: waiting - blocked,
            spared,
            failed: failed_runs,
            waiting_because: (0..plan.engines.len())
                .filter_map(|engine| why_waiting(plan, state, engine))
                .chain(for_others)
                .collect(),
            seconds_elapsed: Some(elapsed),
            seconds_left: (finished > 0.0).then(|| scheduler.seconds_left() * elapsed / finished),
            runs_per_second: (done > kept).then(|| (done - kept) as f64 / elapsed),
            expired_leases: state.expired_leases,
            workers,
            jobs: state.jobs.clone(),
            running_now: running_now.collect(),
            failures: failures.map(|(run, error)| failed(plan, *run, error)).collect(),
            last_error: state.last_error.clone(),
            damaged: Vec::new(),
            map: Map::of(
                plan,
                Places {
                    done: scheduler.done(),
                    running: &leases.iter().map(|lease| &lease.runs).union(),
                    failed: scheduler.set_aside(),
                    spared: scheduler.withheld(),
                },
            ),
        }
    }

    /// `None` if no coordinator holds the folder.
    pub fn live(folder: &Folder) -> Option<Self> {
        let starting =
            || Self { live: true, waiting_because: vec!["the coordinator is starting".to_owned()], ..Self::default() };
        let read = || serde_json::from_slice(&fs_err::read(folder.status()).ok()?).ok();
        // On NFS, a file that is replaced while it is being read gives an error.
        Lock::is_held(folder).then(|| read().or_else(read).unwrap_or_else(starting))
    }

    /// From the results alone. Given those and the failed runs, `wanted` says which runs the sweep has asked for.
    pub fn stored(
        folder: &Folder,
        plan: &Arc<Plan>,
        wanted: impl FnOnce(&Inventory, &RoaringBitmap) -> Result<RoaringBitmap>,
    ) -> Result<Self> {
        let Survey { inventory, stored, .. } = Survey::take(folder, plan, true)?;
        let (mut failed_runs, mut errors) = (RoaringBitmap::new(), BTreeMap::new());
        for source in inventory.sources(Table::Failures) {
            for batch in source.read(&[RUN_ID, SEED, "error"])? {
                let batch = batch?;
                for (point, error) in rows::points(&batch)?.into_iter().zip(rows::texts(&batch, "error")?) {
                    let Some(run) = plan.locate(point).filter(|run| !stored.planned.contains(*run)) else { continue };
                    failed_runs.insert(run);
                    if errors.len() < LISTED || errors.contains_key(&run) {
                        errors.insert(run, error.unwrap_or_default().to_owned());
                    }
                }
            }
        }
        let counted = wanted(&inventory, &failed_runs)? | &stored.planned | &failed_runs;
        let (runs, done) = (counted.len(), stored.planned.len());
        let waiting = runs - done - failed_runs.len();
        Ok(Self {
            experiment: plan.declaration.name.clone(),
            runs,
            done,
            waiting,
            spared: u64::from(plan.runs()) - runs,
            failed: failed_runs.len(),
            waiting_because: Vec::from_iter(
                (waiting > 0).then(|| "no coordinator is running: `syrinx run` resumes".to_owned()),
            ),
            failures: errors.iter().map(|(run, error)| failed(plan, *run, error)).collect(),
            damaged: inventory.damage.iter().map(|it| format!("{}: {}", it.path.display(), it.reason)).collect(),
            map: Map::of(
                plan,
                Places {
                    done: &stored.planned,
                    running: &RoaringBitmap::new(),
                    failed: &failed_runs,
                    spared: &(crate::scheduler::every_run(plan) - counted),
                },
            ),
            ..Self::default()
        })
    }

    /// It is only a view, so it is not made durable.
    pub(crate) fn write(&self, store: &Store) -> Result<()> {
        store.lock.confirm()?;
        let folder = &store.folder;
        let draft = folder.scratch().join("status.json");
        let mut json = serde_json::to_value(self)?;
        json["map"] = serde_json::to_value(&self.map)?;
        fs_err::write(&draft, serde_json::to_vec(&json)?)?;
        Ok(fs_err::rename(draft, folder.status())?)
    }
}

fn why_waiting(plan: &Plan, state: &State, engine: usize) -> Option<String> {
    let workers = state.scheduler.workers();
    let able: Vec<_> = workers.values().filter(|it| it.engines.contains(&engine) && !it.leaving).collect();
    Some(match () {
        () if state.scheduler.waiting(engine).is_empty() => return None,
        () if state.farewell.is_some() => "the coordinator is stopping".to_owned(),
        () if workers.is_empty() && !state.hindrances.is_empty() => state.hindrances.join("; "),
        () if workers.is_empty() => "no worker is connected".to_owned(),
        () if able.is_empty() => format!("no worker has the engine `{}`", plan.engines[engine]),
        () if able.iter().all(|it| it.slots == 0) => {
            format!("no worker can take a run: {}", state.why_nobody_fits().unwrap_or("none has announced a slot yet"))
        }
        () if able.iter().all(|it| it.slots == 0 || it.is_benched(state.now)) => {
            "every worker is benched for failing".to_owned()
        }
        () if state.scheduler.has_suspects() => "runs whose workers kept dying get fewer others beside them".to_owned(),
        () => [&["every slot is busy".to_owned()], &state.hindrances[..]].concat().join("; "),
    })
}
