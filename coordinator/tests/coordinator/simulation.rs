//! Workers, a network and a disk in memory, under seeded schedules of loss, delay, duplication and restart.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use roaring::RoaringBitmap;
use syrinx_coordinator::scheduler::{Effect, Event, Fault, LeaseId, MOST_LOSSES, Scheduler, WorkerId, every_run};
use syrinx_sweep::Plan;

use crate::{LEASE, plan_with_needs};

const SCHEDULES: u64 = 4000;
const STORMY_STEPS: usize = 400;

#[derive(Default)]
struct Machine {
    engines: Vec<usize>,
    slots: usize,
    is_broken: bool,
    frozen_until: Duration,
    session: Option<WorkerId>,
    offered: usize,
    /// Sent to it and not yet read.
    mail: VecDeque<Effect>,
    /// Each lease's runs, and its delivery once it has one. It stays until that is acknowledged.
    leases: BTreeMap<LeaseId, (RoaringBitmap, Option<Event>)>,
}

struct World {
    random: Rng,
    plan: Arc<Plan>,
    scheduler: Scheduler,
    now: Duration,
    durable: RoaringBitmap,
    wanted: RoaringBitmap,
    machines: Vec<Machine>,
    /// Copies of deliveries, and hang-ups, that are still on their way.
    delayed: Vec<Event>,
    failing: RoaringBitmap,
    killer: Option<u32>,
    /// Since the coordinator started.
    free_slots: HashMap<WorkerId, u32>,
    assigned: HashMap<u32, u32>,
    attempts: HashMap<u32, u32>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let seconds: Vec<f64> = (0..random.usize(2..6)).map(|_| [0.001, 0.1, 30.0][random.usize(..3)]).collect();
        let mut need = || (random.usize(2..=seconds.len()), random.usize(1..=seconds.len()));
        let needs: Vec<_> = (0..seed % 7).map(|_| need()).filter(|(dependant, needed)| needed < dependant).collect();
        let plan = plan_with_needs(&seconds, random.u32(1..25), random.u32(0..3), random.bool(), &needs);
        let wanted: RoaringBitmap = (0..plan.runs()).filter(|_| !seed.is_multiple_of(3) || random.bool()).collect();
        let failing = (0..random.usize(..4)).map(|_| random.u32(..plan.runs())).collect();
        let killer = (random.u8(..4) == 0).then(|| random.u32(..plan.runs()));
        let machine = |place| Machine {
            // The first can do everything, so the sweep can always finish.
            engines: (0..plan.engines.len()).filter(|_| place == 0 || random.bool()).collect(),
            slots: random.usize(1..4),
            is_broken: place > 0 && random.u8(..8) == 0,
            ..Machine::default()
        };
        let machines = (0..1 + seed % 4).map(machine).collect();
        let scheduler = Scheduler::new(plan.clone(), RoaringBitmap::new(), wanted.clone(), LEASE, seed);
        let (now, durable, delayed, free_slots, assigned, attempts) = Default::default();
        Self {
            random,
            plan,
            scheduler,
            now,
            durable,
            wanted,
            machines,
            delayed,
            failing,
            killer,
            free_slots,
            assigned,
            attempts,
        }
    }

    /// Every event goes through here, and so every invariant is checked at every step.
    fn tell(&mut self, event: Event) {
        match &event {
            Event::Delivered { finished, .. } => self.durable |= finished,
            Event::Wanted { runs } => self.wanted |= runs,
            Event::Ready { worker } => *self.free_slots.entry(*worker).or_default() += 1,
            Event::Joined { held, .. } => {
                held.iter().flat_map(|it| &it.1).for_each(|run| _ = self.assigned.entry(run).or_insert(1))
            }
            _ => {}
        }
        let effects = self.scheduler.step(event, self.now);
        self.scheduler.check().unwrap();
        assert_eq!(self.scheduler.done(), &self.durable, "done means durable, and durable done");
        for effect in effects {
            let worker = match &effect {
                Effect::Assign { worker, runs, .. } => {
                    let free = self.free_slots.entry(*worker).or_default();
                    *free = free.checked_sub(1).expect("a task goes only to a free slot");
                    assert!(runs.is_disjoint(&self.durable), "an acknowledged run never runs again");
                    let engines = &self.scheduler.workers()[worker].engines;
                    for run in runs {
                        assert!(engines.contains(&self.plan.conditions[self.plan.condition_of(run)].engine.into()));
                        assert!(self.plan.needs(run).all(|need| self.durable.contains(need)), "its needs come first");
                        assert!(self.is_called_for(run), "nobody asked for run {run}");
                        *self.assigned.entry(run).or_default() += 1;
                    }
                    *worker
                }
                Effect::Revoke { worker, .. } | Effect::Evict { worker, .. } => *worker,
                Effect::Record(failure) if failure.attempt == 0 => {
                    assert!(failure.fault.error.starts_with("it needs the run n="));
                    continue;
                }
                Effect::Record(failure) => {
                    let attempts = self.attempts.entry(failure.run).or_default();
                    *attempts += 1;
                    assert_eq!(failure.attempt, *attempts, "each failed attempt is recorded once");
                    assert!(*attempts <= 2 * (self.plan.settings.retries + 2), "retries are bounded");
                    continue;
                }
                Effect::Benched { .. } => continue,
            };
            self.machines
                .iter_mut()
                .filter(|it| it.session == Some(worker))
                .for_each(|it| it.mail.push_back(effect.clone()));
        }
    }

    fn is_called_for(&self, run: u32) -> bool {
        self.wanted.contains(run) || self.plan.dependants(run).any(|dependant| self.is_called_for(dependant))
    }

    fn cannot_finish(&self, run: u32) -> bool {
        self.failing.contains(run) || self.killer == Some(run) || self.plan.needs(run).any(|it| self.cannot_finish(it))
    }

    fn restart_coordinator(&mut self) {
        self.scheduler =
            Scheduler::new(self.plan.clone(), self.durable.clone(), self.wanted.clone(), LEASE, self.random.u64(..));
        (self.free_slots, self.assigned, self.attempts) = Default::default();
        (0..self.machines.len()).for_each(|place| self.cut(place));
    }

    /// The coordinator hears of it later, or only through the silence.
    fn cut(&mut self, place: usize) {
        let machine = &mut self.machines[place];
        machine.mail.clear();
        self.delayed
            .extend(machine.session.take().filter(|_| self.random.bool()).map(|worker| Event::Disconnected { worker }));
    }

    fn kill(&mut self, place: usize) {
        self.cut(place);
        self.machines[place].leases.clear();
    }

    /// What a worker does when it gets some time. `stormy` loses and repeats its deliveries.
    fn act(&mut self, place: usize, stormy: bool) {
        if self.now < self.machines[place].frozen_until {
            return;
        }
        let worker = self.machines[place].session.unwrap_or_else(|| self.connect(place));
        self.tell(Event::Heartbeat { worker, slots: self.machines[place].slots as u32 });
        let machine = &mut self.machines[place];
        match machine.mail.pop_front() {
            Some(Effect::Assign { lease, runs, .. }) => {
                machine.offered -= 1;
                machine.leases.insert(lease, (runs, None));
            }
            Some(Effect::Revoke { lease, .. }) => {
                machine.leases.get_mut(&lease).into_iter().for_each(|it| it.0.clear())
            }
            Some(_) => return self.cut(place),
            None => {}
        }
        if machine.offered + machine.leases.len() < machine.slots {
            machine.offered += 1;
            self.tell(Event::Ready { worker });
        }
        if let Some(lease) = self.random.choice(self.machines[place].leases.keys()).copied() {
            self.advance(place, lease, stormy);
        }
    }

    fn connect(&mut self, place: usize) -> WorkerId {
        let (worker, machine) = (self.random.u64(..), &mut self.machines[place]);
        (machine.session, machine.offered) = (Some(worker), 0);
        let held = machine.leases.iter().map(|(lease, (runs, _))| (*lease, runs.clone())).collect();
        let engines = machine.engines.clone();
        self.tell(Event::Joined { worker, name: place.to_string(), engines, held });
        worker
    }

    fn advance(&mut self, place: usize, lease: LeaseId, stormy: bool) {
        let (runs, delivery) = self.machines[place].leases[&lease].clone();
        let Some(delivery) = delivery else {
            // A slot may hand back the end of its batch.
            let tried: RoaringBitmap = runs.iter().take(self.random.usize(1..=1 + 2 * runs.len() as usize)).collect();
            if self.killer.is_some_and(|killer| tried.contains(killer)) {
                return self.kill(place);
            }
            let failed = if self.machines[place].is_broken { tried.clone() } else { &tried & &self.failing };
            let (finished, failed) = (tried - &failed, failed.iter().map(|run| (run, Fault::default())).collect());
            let delivery = Event::Delivered { lease, finished, failed, seconds: self.random.f64() };
            self.machines[place].leases.insert(lease, (runs, Some(delivery)));
            return;
        };
        match if stormy { self.random.u8(..8) } else { 7 } {
            0 => self.delayed.push(delivery),
            1 => self.tell(delivery),
            _ => {
                self.tell(delivery);
                self.machines[place].leases.remove(&lease);
            }
        }
    }

    fn pass_time(&mut self) {
        self.now += Duration::from_millis(self.random.u64(..2000));
        self.tell(Event::Clock);
        if !self.delayed.is_empty() {
            let event = self.delayed.swap_remove(self.random.usize(..self.delayed.len()));
            self.tell(event);
        }
    }

    fn storm(&mut self) {
        let place = self.random.usize(..self.machines.len());
        match self.random.u8(..100) {
            0 => self.restart_coordinator(),
            1..3 => self.kill(place),
            3..6 => self.cut(place),
            6 => self.machines[place].frozen_until = self.now + LEASE.mul_f64(2.0 * self.random.f64()),
            7 => {
                self.machines[place].session.into_iter().for_each(|worker| self.tell(Event::Leaving { worker }));
                self.kill(place);
            }
            8..25 => self.pass_time(),
            25 => {
                let runs = (0..4).map(|_| self.random.u32(..self.plan.runs())).collect();
                self.tell(Event::Wanted { runs });
            }
            _ => self.act(place, true),
        }
    }

    fn calm(&mut self) {
        for _ in 0..20_000 {
            if self.scheduler.is_finished() {
                return;
            }
            (0..self.machines.len()).for_each(|place| self.act(place, false));
            self.pass_time();
        }
        panic!("the sweep does not finish");
    }
}

#[test]
fn every_schedule_ends_with_exactly_the_sound_runs_done() {
    for seed in 0..SCHEDULES {
        let outcome = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            (0..seed as usize % STORMY_STEPS).for_each(|_| world.storm());
            world.calm();
            let unsound: RoaringBitmap = (0..world.plan.runs()).filter(|&run| world.cannot_finish(run)).collect();
            if !world.machines.iter().any(|it| it.is_broken) {
                let set_aside = world.scheduler.set_aside();
                let has_failed_itself = |run: &u32| !world.plan.needs(*run).any(|need| set_aside.contains(need));
                for run in (set_aside - &unsound).iter().filter(has_failed_itself) {
                    assert!(world.assigned[&run] >= MOST_LOSSES, "losing a worker used up the retries of run {run}");
                }
            }
            // The same command again, with no broken worker and no other run in the killer's process.
            world.machines.truncate(1);
            (world.machines[0].slots, world.delayed) = (1, Vec::new());
            world.kill(0);
            world.wanted = every_run(&world.plan);
            world.restart_coordinator();
            world.calm();
            assert_eq!(world.durable, (0..world.plan.runs()).collect::<RoaringBitmap>() - &unsound);
            assert_eq!(world.scheduler.set_aside(), &unsound);
        });
        assert!(outcome.is_ok(), "schedule {seed} failed");
    }
}
