//! Joins the scheduler to the world: gives it the time, and carries out its effects.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use roaring::RoaringBitmap;
use syrinx_proto::coordinator_message::Kind;
use syrinx_sweep::{Plan, RunNumber};
use tokio::sync::{Notify, mpsc};

use crate::scheduler::{Effect, Event, FailedAttempt, LeaseId, Scheduler, WorkerId};
use crate::status::LISTED;
use crate::store::Store;

/// The most that the scheduler's clock moves in one step. If the coordinator itself was stopped or its machine slept,
/// its workers' silence meanwhile says nothing about them.
const LONGEST_STEP: Duration = Duration::from_millis(500);

pub enum Outgoing {
    Message(Kind),
    /// Spelt out by the session, outside the lock.
    Task {
        lease: LeaseId,
        runs: RoaringBitmap,
    },
}

pub struct Session {
    pub sender: mpsc::UnboundedSender<Outgoing>,
    /// Why the worker has no slot for this sweep, in its own words.
    pub unfit: String,
}

pub struct Hub {
    pub plan: Arc<Plan>,
    pub store: Store,
    pub lease_time: Duration,
    /// Wakes the coordinator when it may have something to decide.
    pub changed: Notify,
    state: Mutex<State>,
    /// Held while failures are on their way to the inbox, so that the last publication waits for them.
    recording: Mutex<()>,
}

pub struct State {
    pub scheduler: Scheduler,
    pub sessions: HashMap<WorkerId, Session>,
    /// The last error of the first few runs that were set aside.
    pub errors: BTreeMap<RunNumber, String>,
    pub last_error: Option<String>,
    pub unrecorded: Vec<(FailedAttempt, jiff::Timestamp)>,
    pub expired_leases: u64,
    pub checkpoints_saved: u64,
    /// The first error of the store. After it nothing more is acknowledged.
    pub fatal: Option<anyhow::Error>,
    /// What a worker that joins from now on is told at once.
    pub farewell: Option<Kind>,
    /// The Slurm jobs, and why there are not more workers among them.
    pub jobs: Vec<crate::slurm::Job>,
    pub hindrances: Vec<String>,
    pub now: Duration,
    stepped: Instant,
    failed_attempts: usize,
}

impl Hub {
    pub fn new(
        plan: Arc<Plan>,
        store: Store,
        done: RoaringBitmap,
        wanted: RoaringBitmap,
        lease_time: Duration,
    ) -> Self {
        let state = State {
            scheduler: Scheduler::new(plan.clone(), done, wanted, lease_time, fastrand::u64(..)),
            sessions: HashMap::new(),
            errors: BTreeMap::new(),
            last_error: None,
            unrecorded: Vec::new(),
            expired_leases: 0,
            checkpoints_saved: 0,
            fatal: None,
            farewell: None,
            jobs: Vec::new(),
            hindrances: Vec::new(),
            now: Duration::ZERO,
            stepped: Instant::now(),
            failed_attempts: 0,
        };
        Self { plan, store, lease_time, changed: Notify::new(), state: Mutex::new(state), recording: Mutex::new(()) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the scheduler does not panic")
    }

    pub fn step(&self, event: Event) {
        let mut guard = self.state();
        let state = &mut *guard;
        let instant = Instant::now();
        state.now += (instant - std::mem::replace(&mut state.stepped, instant)).min(LONGEST_STEP);
        for effect in state.scheduler.step(event, state.now) {
            self.carry_out(effect, state);
        }
        if state.scheduler.leases().is_empty() {
            self.changed.notify_one();
        }
    }

    fn carry_out(&self, effect: Effect, state: &mut State) {
        match effect {
            Effect::Assign { worker, lease, runs } => state.send(worker, Outgoing::Task { lease, runs }),
            Effect::Revoke { worker, lease } => state.send(worker, Outgoing::Message(Kind::Revoke(lease))),
            Effect::Evict { worker, name } => {
                tracing::warn!("worker {name} has been silent for {:?}: its runs go to others", self.lease_time);
                state.expired_leases += 1;
                state.sessions.remove(&worker);
            }
            Effect::Benched { name, failures } => {
                tracing::warn!("worker {name} is benched: {failures} runs in a row failed on it")
            }
            Effect::Record(attempt) => {
                state.failed_attempts += 1;
                if state.failed_attempts <= 10 && attempt.attempt > 0 {
                    let label = self.plan.label(attempt.run);
                    tracing::warn!("attempt {} at {label} failed: {}", attempt.attempt, attempt.fault.error);
                }
                state.errors.retain(|run, _| state.scheduler.set_aside().contains(*run));
                if state.errors.len() < LISTED {
                    state.errors.insert(attempt.run, attempt.fault.error.clone());
                }
                state.last_error = Some(attempt.fault.error.clone());
                state.unrecorded.push((attempt, jiff::Timestamp::now()));
            }
        }
    }

    /// Stops the sweep, since results can no longer be kept.
    pub fn fail(&self, error: anyhow::Error) {
        self.state().fatal.get_or_insert(error);
        self.changed.notify_one();
    }

    pub fn record_failures(&self) -> anyhow::Result<()> {
        let _recording = self.recording.lock();
        let attempts = std::mem::take(&mut self.state().unrecorded);
        if attempts.is_empty() { Ok(()) } else { self.store.record_failures(attempts) }
    }
}

impl State {
    /// A session that has just closed misses the message, and the scheduler hears of that next.
    pub fn send(&self, worker: WorkerId, outgoing: Outgoing) {
        if let Some(session) = self.sessions.get(&worker) {
            let _ = session.sender.send(outgoing);
        }
    }

    /// One worker's reason, if runs are waiting and no worker can take any.
    pub fn why_nobody_fits(&self) -> Option<&str> {
        let nobody_fits = !self.scheduler.is_finished() && self.sessions.values().all(|it| !it.unfit.is_empty());
        self.sessions.values().next().filter(|_| nobody_fits).map(|session| session.unfit.as_str())
    }

    /// Tells every worker, present or to come.
    pub fn bid_farewell(&mut self, kind: Kind) {
        self.sessions.keys().for_each(|worker| self.send(*worker, Outgoing::Message(kind.clone())));
        self.farewell = Some(kind);
    }
}
