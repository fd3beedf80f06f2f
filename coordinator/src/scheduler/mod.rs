//! Which run goes where, as a pure state machine: events in, effects out, time passed in.
//!
//! Each run is in exactly one place: the gate, the queue, a lease, `done` or `set_aside`. Stale events are ordinary.

mod event;
mod gate;
mod losses;
mod queue;
mod worker;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use event::{Effect, Event, FailedAttempt, Fault, LeaseId, WorkerId};
use gate::Gate;
pub use losses::MOST_LOSSES;
use queue::Queue;
use roaring::RoaringBitmap;
use syrinx_sweep::{Plan, RunNumber};
pub use worker::Worker;

#[derive(Debug)]
pub struct Lease {
    pub worker: WorkerId,
    pub runs: RoaringBitmap,
    pub since: Duration,
}

/// Kept only for runs that have had trouble.
#[derive(Debug, Default)]
struct Trouble {
    attempts: u32,
    /// The failed attempts that count against its retries.
    failures: u32,
    losses: u32,
    largest_batch: Option<u64>,
    /// Its failures were once put down to a worker. Only once, or a bad run would go round all of them.
    pardoned: bool,
    /// Kept only for its dependants to quote.
    last_error: String,
}

pub struct Scheduler {
    plan: Arc<Plan>,
    lease_time: Duration,
    gate: Gate,
    queue: Queue,
    leases: BTreeMap<LeaseId, Lease>,
    done: RoaringBitmap,
    set_aside: RoaringBitmap,
    troubles: HashMap<RunNumber, Trouble>,
    /// Unfinished runs that have lost so many workers that they get less company.
    suspects: RoaringBitmap,
    workers: BTreeMap<WorkerId, Worker>,
    /// A worker for each free slot, the longest idle first.
    free_slots: VecDeque<WorkerId>,
    slots: u64,
    paused: bool,
    /// The guessed time of the runs asked for, and of those finished, since the start.
    seconds_wanted: f64,
    seconds_finished: f64,
    random: fastrand::Rng,
    effects: Vec<Effect>,
}

pub fn every_run(plan: &Plan) -> RoaringBitmap {
    let mut runs = RoaringBitmap::new();
    runs.insert_range(0..plan.runs());
    runs
}

impl Scheduler {
    /// Runs outside `wanted` wait for [`Event::Wanted`], unless one inside it needs them.
    /// `seed` must differ from one start to the next, since lease ids come from it.
    pub fn new(plan: Arc<Plan>, done: RoaringBitmap, wanted: RoaringBitmap, lease_time: Duration, seed: u64) -> Self {
        let mut scheduler = Self {
            gate: Gate { withheld: every_run(&plan) - &done, ..Gate::default() },
            queue: Queue::new(plan.clone()),
            plan,
            lease_time,
            leases: BTreeMap::new(),
            done,
            set_aside: RoaringBitmap::new(),
            troubles: HashMap::new(),
            suspects: RoaringBitmap::new(),
            workers: BTreeMap::new(),
            free_slots: VecDeque::new(),
            slots: 0,
            paused: false,
            seconds_wanted: 0.0,
            seconds_finished: 0.0,
            random: fastrand::Rng::with_seed(seed),
            effects: Vec::new(),
        };
        scheduler.want(&wanted);
        scheduler
    }

    pub fn step(&mut self, event: Event, now: Duration) -> Vec<Effect> {
        match event {
            Event::Heartbeat { worker, slots } => {
                self.hear(worker, slots, now);
                return Vec::new();
            }
            Event::Joined { worker, name, engines, held } => {
                self.workers.insert(worker, Worker::new(name, engines, now));
                held.into_iter().for_each(|(lease, runs)| self.adopt(worker, lease, runs, now));
            }
            Event::Ready { worker } => self.free_slots.extend(self.workers.contains_key(&worker).then_some(worker)),
            Event::Leaving { worker } => self.workers.get_mut(&worker).into_iter().for_each(|it| it.leaving = true),
            Event::Disconnected { worker } => self.lose(worker),
            Event::Delivered { lease, finished, failed, seconds } => {
                self.deliver(lease, finished, failed, seconds, now)
            }
            Event::Rejected { lease, reason } => self.reject(lease, reason, now),
            Event::Checkpointed { run } => self.acquit(run),
            Event::Wanted { runs } => self.want(&runs),
            Event::Pause => self.paused = true,
            Event::Clock => self.evict_silent(now),
        }
        self.dispatch(now);
        std::mem::take(&mut self.effects)
    }

    fn hear(&mut self, worker: WorkerId, slots: u32, now: Duration) {
        if let Some(worker) = self.workers.get_mut(&worker) {
            self.slots = self.slots + u64::from(slots) - u64::from(worker.slots);
            (worker.heard, worker.slots) = (now, slots);
        }
    }

    /// A worker that comes back keeps its runs, unless someone else has had them for a while.
    fn adopt(&mut self, worker: WorkerId, lease: LeaseId, runs: RoaringBitmap, now: Duration) {
        if let Some(known) = self.leases.get_mut(&lease) {
            known.worker = worker;
            return;
        }
        // Only the connection was lost, so the runs are not to blame.
        for run in &runs {
            self.troubles.get_mut(&run).into_iter().for_each(|it| it.losses = it.losses.saturating_sub(1));
        }
        let overtaken = |_: &LeaseId, it: &mut Lease| now < it.since + self.lease_time && !it.runs.is_disjoint(&runs);
        for (lease, Lease { worker, runs, .. }) in self.leases.extract_if(.., overtaken) {
            self.queue.push(runs);
            self.effects.push(Effect::Revoke { worker, lease });
        }
        match self.queue.take(&runs) {
            runs if runs.is_empty() => self.effects.push(Effect::Revoke { worker, lease }),
            runs => drop(self.leases.insert(lease, Lease { worker, runs, since: now })),
        }
    }

    fn evict_silent(&mut self, now: Duration) {
        let silent = self.workers.iter().filter(|(_, worker)| now >= worker.heard + self.lease_time);
        for (worker, name) in silent.map(|(id, worker)| (*id, worker.name.clone())).collect::<Vec<_>>() {
            self.effects.push(Effect::Evict { worker, name });
            self.lose(worker);
        }
    }

    fn give_up(&mut self, run: RunNumber, error: String) {
        self.set_aside.insert(run);
        self.suspects.remove(run);
        if self.plan.dependants(run).next().is_some() {
            self.troubles.entry(run).or_default().last_error = error;
            self.tell_dependants(run);
        }
    }

    fn reject(&mut self, id: LeaseId, reason: String, now: Duration) {
        let Some(Lease { runs, .. }) = self.leases.get(&id) else { return };
        if runs.len() == 1 {
            let failed = runs.iter().map(|run| (run, Fault { error: reason.clone(), log: String::new() })).collect();
            self.deliver(id, RoaringBitmap::new(), failed, 0.0, now);
        } else if let Some(lease) = self.leases.remove(&id) {
            self.retry_in_pieces(lease.runs);
        }
    }

    fn deliver(
        &mut self,
        id: LeaseId,
        finished: RoaringBitmap,
        failed: Vec<(RunNumber, Fault)>,
        seconds: f64,
        now: Duration,
    ) {
        self.queue.learn(&finished, seconds);
        let lease = self.leases.remove(&id);
        let held = lease.as_ref().map(|lease| &lease.runs & &finished).unwrap_or_default();
        self.withdraw(&(&finished - &held));
        let fresh = finished - &self.done;
        self.seconds_finished += self.queue.guessed_seconds(&fresh);
        if !self.troubles.is_empty() {
            fresh.iter().for_each(|run| _ = self.troubles.remove(&run));
            self.suspects -= &fresh;
        }
        self.done |= &fresh;
        fresh.iter().for_each(|run| self.tell_dependants(run));

        let Some(Lease { worker, runs, .. }) = lease else { return };
        let mut unfinished = runs - &held;
        let mut any_failed = false;
        for (run, fault) in failed {
            if unfinished.remove(run) {
                self.fail(run, fault, worker);
                any_failed = true;
            }
        }
        self.queue.push(unfinished);
        match self.workers.get_mut(&worker) {
            Some(worker) if !held.is_empty() => worker.succeed(held.len()),
            Some(_) if any_failed => self.judge(worker, now),
            _ => {}
        }
    }

    /// Takes runs that finished under a lapsed lease from wherever they have gone since.
    fn withdraw(&mut self, runs: &RoaringBitmap) {
        if runs.is_empty() {
            return;
        }
        self.seconds_wanted += self.queue.guessed_seconds(&(runs & &self.gate.withheld));
        self.gate.remove(runs);
        self.queue.take(runs);
        self.set_aside -= runs;
        let emptied = |_: &LeaseId, lease: &mut Lease| {
            lease.runs -= runs;
            lease.runs.is_empty()
        };
        let revoked =
            self.leases.extract_if(.., emptied).map(|(lease, it)| Effect::Revoke { worker: it.worker, lease });
        self.effects.extend(revoked);
    }

    fn fail(&mut self, run: RunNumber, fault: Fault, worker: WorkerId) {
        let trouble = self.troubles.entry(run).or_default();
        trouble.attempts += 1;
        trouble.failures += 1;
        let error = fault.error.clone();
        if let Some(worker) = self.workers.get_mut(&worker) {
            // A run that has failed before is no evidence against this worker.
            worker.streak.extend((trouble.attempts == 1).then_some(run));
            let (attempt, worker) = (trouble.attempts, worker.name.clone());
            self.effects.push(Effect::Record(FailedAttempt { run, attempt, worker, fault }));
        }
        if trouble.failures > self.plan.settings.retries {
            self.give_up(run, error);
        } else {
            self.queue.push([run]);
        }
    }

    /// Benches a worker that fails everything, and gives the runs that it failed their retries back.
    fn judge(&mut self, id: WorkerId, now: Duration) {
        let Some(worker) = self.workers.get(&id) else { return };
        if !worker.deserves_bench(self.workers.values().any(|other| other.can_replace(worker))) {
            return;
        }
        for run in worker.streak.clone() {
            if let Some(trouble) = self.troubles.get_mut(&run).filter(|trouble| !trouble.pardoned) {
                (trouble.failures, trouble.pardoned) = (0, true);
                self.queue.push(self.set_aside.remove(run).then_some(run));
                self.tell_dependants(run);
            }
        }
        if let Some(worker) = self.workers.get_mut(&id).filter(|worker| !worker.is_benched(now)) {
            worker.bench(now);
            self.effects.push(Effect::Benched { name: worker.name.clone(), failures: worker.streak.len() });
        }
    }

    fn dispatch(&mut self, now: Duration) {
        let (mut place, mut crowds) = (0, self.crowds());
        while place < self.free_slots.len() && !self.paused && !self.queue.is_empty() {
            let id = self.free_slots[place];
            let worker = self.workers.get(&id).filter(|worker| !worker.leaving && !worker.is_benched(now));
            let offer = worker.and_then(|it| Some((it, self.queue.next_engine(&it.engines)?)));
            let has_room = |&(_, engine): &_| crowds.has_room(id, self.losses_of_first(self.queue.waiting(engine)));
            let Some((worker, engine)) = offer.filter(has_room) else {
                place += 1;
                continue;
            };
            let limit = |run| self.troubles.get(&run).and_then(|it| it.largest_batch).unwrap_or(u64::MAX);
            let runs = match worker.is_doubtful() {
                true => self.queue.take_any(engine, &mut self.random),
                false => self.queue.take_batch(engine, self.slots, limit),
            };
            crowds.add(id, self.losses_of_first(&runs));
            let lease = self.random.u64(..);
            self.leases.insert(lease, Lease { worker: id, runs: runs.clone(), since: now });
            self.effects.push(Effect::Assign { worker: id, lease, runs });
            self.free_slots.remove(place);
        }
    }
}

/// Questions about the state.
impl Scheduler {
    /// Nothing that was asked for is left to try.
    pub fn is_finished(&self) -> bool {
        self.leases.is_empty() && self.queue.is_empty()
    }

    /// Runs are waiting, and every worker that could take them fails everything.
    pub fn is_stalled(&self) -> bool {
        let mut able =
            self.workers.values().filter(|it| it.slots > 0 && self.queue.next_engine(&it.engines).is_some()).peekable();
        able.peek().is_some() && able.all(Worker::is_distrusted)
    }

    /// Whether slots may be left idle for the sake of a run that has lost several workers.
    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    pub fn holds(&self, lease: LeaseId, run: RunNumber) -> bool {
        self.leases.get(&lease).is_some_and(|lease| lease.runs.contains(run))
    }

    pub fn done(&self) -> &RoaringBitmap {
        &self.done
    }

    pub fn set_aside(&self) -> &RoaringBitmap {
        &self.set_aside
    }

    /// Not asked for, and not done.
    pub fn withheld(&self) -> &RoaringBitmap {
        &self.gate.withheld
    }

    /// Waiting for runs that they need.
    pub fn blocked(&self) -> &RoaringBitmap {
        &self.gate.blocked
    }

    /// Waiting only for a slot.
    pub fn waiting(&self, engine: usize) -> &RoaringBitmap {
        self.queue.waiting(engine)
    }

    pub fn leases(&self) -> &BTreeMap<LeaseId, Lease> {
        &self.leases
    }

    /// How many runs each busy worker holds.
    pub fn running(&self) -> HashMap<WorkerId, u64> {
        let mut running = HashMap::new();
        self.leases.values().for_each(|lease| *running.entry(lease.worker).or_default() += lease.runs.len());
        running
    }

    pub fn workers(&self) -> &BTreeMap<WorkerId, Worker> {
        &self.workers
    }

    pub fn seconds_finished(&self) -> f64 {
        self.seconds_finished
    }

    /// The guessed time of the runs that are asked for and neither done nor set aside.
    pub fn seconds_left(&self) -> f64 {
        (self.seconds_wanted - self.seconds_finished - self.queue.guessed_seconds(&self.set_aside)).max(0.0)
    }

    /// Compares the indexes with each other. The simulation calls it after every step.
    pub fn check(&self) -> Result<(), String> {
        self.check_gate()?;
        let places = [&self.done, &self.set_aside, &self.gate.withheld, &self.gate.blocked];
        let mut seen = places.iter().fold(RoaringBitmap::new(), |seen, place| seen | *place);
        let mut count = places.iter().map(|place| place.len()).sum::<u64>() + self.queue.len();
        (0..self.plan.engines.len()).for_each(|engine| seen |= self.queue.waiting(engine));
        for (id, lease) in &self.leases {
            if lease.runs.is_empty() || !self.workers.contains_key(&lease.worker) {
                return Err(format!("lease {id} is empty or has no worker: {lease:?}"));
            }
            seen |= &lease.runs;
            count += lease.runs.len();
        }
        let runs = u64::from(self.plan.runs());
        if (seen.len(), count) != (runs, runs) {
            return Err(format!("of {runs} runs, {} are somewhere, in {count} places", seen.len()));
        }
        match self.workers.values().map(|worker| u64::from(worker.slots)).sum::<u64>() {
            slots if slots == self.slots => Ok(()),
            slots => Err(format!("workers have {slots} slots, but {} are counted", self.slots)),
        }
    }
}
