//! Which jobs to submit and to cancel, as a pure state machine: observations in, actions out, time passed in.
//!
//! It acts only on a fresh listing of the queue, so a failed `squeue` or a lost answer from `sbatch` doubles no job.

mod health;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

pub use health::Setback;
use health::{GRAVE, Health, SLIGHT};

use super::{Job, Phase, Refusal};

/// After a change the queue is looked at this many times as often, and then ever more rarely.
const EAGERNESS: u32 = 8;
const MOST_SUBMISSIONS_AT_ONCE: usize = 32;

/// These four are counted in polls. How long a new job may be missing from the listing:
const LISTING_LAG: u32 = 2;
/// How long a job that is ending holds its place, in case it is being requeued.
const ENDING_TIME: u32 = 1;
/// How long a worker must last to count as sound if it finishes nothing, and how long one may sit idle.
const SETTLING_TIME: u32 = 2;
/// How long `squeue` may fail while no worker is connected.
const LONGEST_OUTAGE: u32 = 120;

#[derive(Clone, Debug)]
pub struct Pool {
    pub label: String,
    /// What its jobs are called today.
    pub job_name: String,
    pub slots: u64,
    pub most: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Worker {
    pub running: u64,
    pub finished: u64,
    /// Why it can take no run.
    pub unfit: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    /// Grows with each run that finishes and each checkpoint that is saved.
    pub progress: u64,
    pub running: u64,
    pub ready: u64,
    /// The ready runs, those that wait for others, and those that a later round may ask for.
    pub waiting: u64,
    /// Of every connected worker, whoever started it, with its job if it has one.
    pub slots: Vec<(Option<u64>, u64)>,
    pub workers: HashMap<u64, Worker>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Submit { pool: usize },
    Cancel { id: u64, name: String, waiting_only: bool },
    Warn(Setback),
    GiveUp(Setback),
}

#[derive(Default)]
struct Tracked {
    job: Job,
    /// When it was last listed, or submitted.
    heard: Duration,
    listed: bool,
    /// Since when its phase, and its worker's presence, have been as they are.
    since: Duration,
    connected: bool,
    busy_at: Duration,
    has_joined: bool,
    /// The sweep's progress when its worker began to train.
    began_at: Option<u64>,
    has_finished: bool,
    is_proven: bool,
    /// We asked for its end, so that end is no news.
    dismissed: bool,
}

impl Tracked {
    fn new(job: Job, now: Duration) -> Self {
        Self { job, heard: now, since: now, busy_at: now, ..Self::default() }
    }
}

pub struct Minder {
    pools: Vec<Pool>,
    health: Vec<Health>,
    progress: u64,
    jobs: BTreeMap<u64, Tracked>,
    poll: Duration,
    patience: Duration,
    pause: Duration,
    next_look: Duration,
    outage: Option<(Duration, Refusal)>,
    actions: Vec<Action>,
}

impl Minder {
    pub fn new(pools: Vec<Pool>, poll: Duration, patience: Duration) -> Self {
        let health = pools.iter().map(|_| Health::default()).collect();
        let (progress, jobs, next_look, outage, actions) = Default::default();
        Self { pools, health, progress, jobs, poll, patience, pause: poll / EAGERNESS, next_look, outage, actions }
    }

    /// Notes what the workers do, which costs Slurm nothing. Returns whether it is time to list the queue.
    pub fn observe(&mut self, work: &Work, now: Duration) -> bool {
        if std::mem::replace(&mut self.progress, work.progress) != work.progress {
            self.health.iter_mut().for_each(Health::note_progress);
        }
        let mut has_changed = false;
        for (id, it) in &mut self.jobs {
            let worker = work.workers.get(id);
            if it.connected != worker.is_some() {
                (it.connected, it.since, it.busy_at, has_changed) = (worker.is_some(), now, now, true);
            }
            let Some(worker) = worker else { continue };
            it.has_joined = true;
            it.began_at = it.began_at.or((worker.running > 0).then_some(work.progress));
            it.has_finished |= worker.finished > 0;
            if worker.running > 0 || work.ready > 0 {
                it.busy_at = now;
            }
            let has_lasted = now >= it.since + SETTLING_TIME * self.poll && worker.unfit.is_none();
            if (worker.finished > 0 || has_lasted) && !std::mem::replace(&mut it.is_proven, true) {
                let pool = self.pools.iter().position(|pool| pool.label == it.job.pool);
                pool.into_iter().for_each(|pool| self.health[pool].note_sound_worker());
            }
        }
        if has_changed {
            self.look_soon(now);
        }
        now >= self.next_look
    }

    pub fn decide(&mut self, listing: Result<Vec<Job>, Refusal>, work: &Work, now: Duration) -> Vec<Action> {
        self.next_look = now + self.pause;
        self.pause = (self.pause * 2).min(self.poll);
        self.health.iter_mut().for_each(Health::begin_round);
        match listing {
            Ok(listing) => {
                self.outage = None;
                self.reconcile(listing, work, now);
                self.observe(work, now);
                let useful = self.weed(work, now);
                self.balance(&useful, work, now);
                if useful.is_empty() {
                    self.give_up_if_hopeless(work);
                }
            }
            Err(refusal) => self.endure(refusal, work, now),
        }
        std::mem::take(&mut self.actions)
    }

    /// After a refusal, the caller drops that pool's remaining submissions.
    pub fn submitted(&mut self, pool: usize, answer: Result<u64, Refusal>, now: Duration) -> Vec<Action> {
        match answer {
            Ok(id) => {
                let Pool { label, job_name, .. } = self.pools[pool].clone();
                let job = Job { id, name: job_name, pool: label, state: "PENDING".to_owned(), ..Job::default() };
                self.jobs.insert(id, Tracked::new(job, now));
                self.health[pool].note_submission();
            }
            Err(refusal) => {
                let weight = if refusal.may_pass() { SLIGHT } else { GRAVE };
                self.strike(pool, weight, Setback { what: refusal.0, job: None }, now);
            }
        }
        self.look_soon(now);
        std::mem::take(&mut self.actions)
    }

    fn look_soon(&mut self, now: Duration) {
        self.pause = self.poll / EAGERNESS;
        self.next_look = self.next_look.min(now + self.pause);
    }

    fn pool_of(&self, job: &Job) -> Option<usize> {
        self.pools.iter().position(|pool| pool.label == job.pool)
    }

    fn endure(&mut self, refusal: Refusal, work: &Work, now: Duration) {
        let setback = Setback { what: format!("squeue fails: {refusal}"), job: None };
        match self.outage.get_or_insert((now, refusal)).0 {
            since if since == now => self.actions.push(Action::Warn(setback)),
            since if now >= since + LONGEST_OUTAGE * self.poll && work.slots.is_empty() => {
                self.actions.push(Action::GiveUp(setback))
            }
            _ => {}
        }
    }

    /// Adopts the jobs that it did not know, and judges those that have ended.
    fn reconcile(&mut self, listing: Vec<Job>, work: &Work, now: Duration) {
        for job in listing {
            if job.phase().is_leaving() && !self.jobs.contains_key(&job.id) {
                continue;
            }
            let is_new = !self.jobs.contains_key(&job.id);
            let it = self.jobs.entry(job.id).or_insert_with(|| Tracked::new(job.clone(), now));
            let has_moved = (it.job.phase(), it.job.restarts) != (job.phase(), job.restarts);
            if has_moved && !it.connected {
                it.since = now;
            }
            if (has_moved || is_new) && job.phase() == Phase::Stuck {
                let what = format!("a job of pool `{}` cannot start as things are: {}", job.pool, job.condition());
                let warning = Action::Warn(Setback { what, job: None });
                self.actions.extend((!self.actions.contains(&warning)).then_some(warning));
            }
            (it.job, it.heard, it.listed) = (job, now, true);
        }
        let lag = LISTING_LAG * self.poll;
        let is_gone = |id: &u64, it: &mut Tracked| {
            let has_vanished = it.heard < now && (it.listed || now >= it.heard + lag) && !work.workers.contains_key(id);
            it.job.phase().is_over() || has_vanished
        };
        for (id, it) in self.jobs.extract_if(.., is_gone).collect::<Vec<_>>() {
            let is_wasted = it.is_proven && !it.has_finished && it.began_at == Some(work.progress);
            let how = match it.job.phase() {
                Phase::Ended if is_wasted && !it.dismissed => {
                    self.note_waste(&it.job);
                    continue;
                }
                _ if it.dismissed || it.is_proven => continue,
                Phase::Removed => continue,
                Phase::Ended => format!("ended as {}", it.job.condition()),
                _ => "vanished from the queue".to_owned(),
            };
            let (weight, when) = if it.has_joined { (SLIGHT, "finished a run") } else { (GRAVE, "joined") };
            self.blame(&it.job, weight, format!("job {id} {how} before its worker had {when}"), now);
        }
    }

    /// Otherwise a run that outlasts the time limit and never checkpoints would start again for ever.
    fn note_waste(&mut self, job: &Job) {
        let Some(pool) = self.pools.iter().position(|pool| pool.job_name == job.name) else { return };
        let what = format!(
            "job {} ended after {} with no run finished or checkpointed: raise `--time`, or have the program checkpoint",
            job.id, job.time_used
        );
        let setback = Setback { what, job: Some(job.id) };
        if self.health[pool].note_waste(&setback) {
            self.actions.push(Action::Warn(setback));
        }
    }

    /// Cancels the jobs that are of no use, and returns the others.
    fn weed(&mut self, work: &Work, now: Duration) -> Vec<u64> {
        let mut useful = Vec::new();
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            let it = &self.jobs[&id];
            let (job, phase, pool) = (it.job.clone(), it.job.phase(), self.pool_of(&it.job));
            let is_outdated = pool.is_none_or(|pool| self.pools[pool].job_name != job.name);
            let fault = match (phase, work.workers.get(&id).and_then(|it| it.unfit.as_ref())) {
                (Phase::Ending, _) => {
                    let may_return = !it.dismissed && pool.is_some() && now < it.since + ENDING_TIME * self.poll;
                    useful.extend(may_return.then_some(id));
                    continue;
                }
                _ if pool.is_none() => None,
                (Phase::Waiting | Phase::Stuck, _) if is_outdated => None,
                (Phase::Stranded, _) => Some(format!("job {id} is {}", job.condition())),
                (_, Some(reason)) => Some(format!("the worker of job {id} can take no run: {reason}")),
                (Phase::Running, _) if !it.connected && now >= it.since + self.patience => {
                    Some(format!("job {id} has run for {:?} without a word from its worker", self.patience))
                }
                (Phase::Running, _) if it.connected && now >= it.busy_at + SETTLING_TIME * self.poll => None,
                _ => {
                    useful.push(id);
                    continue;
                }
            };
            if let Some(what) = fault.filter(|_| !it.dismissed) {
                self.blame(&job, GRAVE, what, now);
            }
            self.dismiss(id, false);
        }
        useful
    }

    fn dismiss(&mut self, id: u64, waiting_only: bool) {
        if let Some(it) = self.jobs.get_mut(&id) {
            it.dismissed = true;
            self.actions.push(Action::Cancel { id, name: it.job.name.clone(), waiting_only });
        }
    }

    /// Asks for slots for the runs that could start, and keeps places in the queue for those that will.
    fn balance(&mut self, useful: &[u64], work: &Work, now: Duration) {
        let is_foreign = |job: &Option<u64>| job.is_none_or(|id| !self.jobs.contains_key(&id));
        let mut supply: u64 = work.slots.iter().filter(|it| is_foreign(&it.0)).map(|it| it.1).sum();
        let (mut counts, mut is_barred) = (vec![0; self.pools.len()], vec![false; self.pools.len()]);
        let mut jobs: Vec<_> =
            useful.iter().filter_map(|id| Some((&self.jobs[id], self.pool_of(&self.jobs[id].job)?))).collect();
        // Those that have a node come first, and then the oldest, which are nearest the head of the queue.
        jobs.sort_by_key(|(it, _)| (it.job.phase() == Phase::Stuck, it.job.phase() == Phase::Waiting));
        let mut surplus = Vec::new();
        for (it, pool) in jobs {
            let phase = it.job.phase();
            let is_spare = supply >= work.waiting + work.running || counts[pool] >= self.pools[pool].most;
            if is_spare && matches!(phase, Phase::Waiting | Phase::Stuck) && !it.connected {
                surplus.push(it.job.id);
                continue;
            }
            counts[pool] += 1;
            supply += if phase == Phase::Stuck { 0 } else { self.pools[pool].slots };
            is_barred[pool] |= phase == Phase::Stuck || (self.health[pool].is_on_trial() && !it.is_proven);
        }
        surplus.into_iter().for_each(|id| self.dismiss(id, true));

        for _ in 0..MOST_SUBMISSIONS_AT_ONCE {
            let has_room = |&pool: &usize| {
                !is_barred[pool] && counts[pool] < self.pools[pool].most && self.health[pool].may_submit(now)
            };
            let next = (0..self.pools.len()).filter(has_room).min_by_key(|&pool| counts[pool]);
            let Some(pool) = next.filter(|_| supply < work.ready + work.running) else { break };
            self.actions.push(Action::Submit { pool });
            counts[pool] += 1;
            supply += self.pools[pool].slots;
            is_barred[pool] = self.health[pool].is_on_trial();
        }
    }

    fn blame(&mut self, job: &Job, weight: u32, what: String, now: Duration) {
        // What an earlier coordinator asked for says nothing about today's request.
        if let Some(pool) = self.pools.iter().position(|pool| pool.job_name == job.name) {
            self.strike(pool, weight, Setback { what, job: Some(job.id) }, now);
        }
    }

    fn strike(&mut self, pool: usize, weight: u32, setback: Setback, now: Duration) {
        if self.health[pool].strike(weight, &setback, now, self.poll / EAGERNESS) {
            self.actions.push(Action::Warn(setback));
        }
        self.look_soon(now);
    }

    fn give_up_if_hopeless(&mut self, work: &Work) {
        let has_workers = work.slots.iter().any(|it| it.1 > 0);
        if !has_workers && work.ready > 0 && self.health.iter().all(Health::is_hopeless) {
            self.actions.retain(|it| matches!(it, Action::Cancel { .. }));
            let cause = self.setbacks().next().cloned();
            self.actions.extend(cause.map(Action::GiveUp));
        }
    }

    fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.health.iter().flat_map(Health::setbacks)
    }

    pub fn jobs(&self) -> Vec<Job> {
        self.jobs.values().map(|it| it.job.clone()).collect()
    }

    /// Why there are not more workers.
    pub fn hindrances(&self) -> Vec<String> {
        let mut counts = BTreeMap::new();
        for it in self.jobs.values().filter(|it| !it.connected && !it.dismissed && !it.job.phase().is_leaving()) {
            let condition = match it.job.phase() {
                Phase::Running => "running and not yet connected".to_owned(),
                Phase::Stuck => format!("{}, which waiting will not cure", it.job.condition()),
                _ => it.job.condition(),
            };
            *counts.entry(condition).or_insert(0u64) += 1;
        }
        let jobs = counts.into_iter().map(|(condition, count)| match count {
            1 => format!("1 Slurm job is {condition}"),
            _ => format!("{count} Slurm jobs are {condition}"),
        });
        let outage = self.outage.iter().map(|(_, refusal)| format!("squeue fails: {refusal}"));
        let setbacks = self.setbacks().map(|it| it.what.clone());
        outage.chain(jobs).chain(setbacks).map(|it| it.replace('\n', " ")).collect()
    }
}
