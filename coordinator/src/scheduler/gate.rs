//! The runs that may not start: nobody has asked for them yet, or they need other runs' results.

use roaring::RoaringBitmap;
use syrinx_sweep::RunNumber;

use super::{Effect, FailedAttempt, Fault, Scheduler};

#[derive(Default)]
pub struct Gate {
    /// Not asked for.
    pub withheld: RoaringBitmap,
    /// Something that they need is still to come.
    pub blocked: RoaringBitmap,
    /// Those of `set_aside` that are there only because something that they need is.
    pub stranded: RoaringBitmap,
}

impl Gate {
    pub fn remove(&mut self, runs: &RoaringBitmap) {
        for place in [&mut self.withheld, &mut self.blocked, &mut self.stranded] {
            *place -= runs;
        }
    }
}

impl Scheduler {
    /// Lets in those of `runs` that are withheld, and whatever they need.
    pub(super) fn want(&mut self, runs: &RoaringBitmap) {
        let runs = runs & &self.gate.withheld;
        if runs.is_empty() {
            return;
        }
        self.gate.withheld -= &runs;
        self.seconds_wanted += self.queue.guessed_seconds(&runs);
        let needy = &runs
            & self.plan.needy_runs().fold(RoaringBitmap::new(), |mut all, range| {
                all.insert_range(range);
                all
            });
        self.queue.push_all(&(runs - &needy));
        self.gate.blocked |= &needy;
        self.want(&needy.iter().flat_map(|run| self.plan.needs(run)).collect());
        needy.iter().for_each(|run| self.reconsider(run));
    }

    /// Call it when a run has been finished, set aside, or given another chance.
    pub(super) fn tell_dependants(&mut self, run: RunNumber) {
        let plan = self.plan.clone();
        plan.dependants(run).for_each(|dependant| self.reconsider(dependant));
    }

    fn reconsider(&mut self, run: RunNumber) {
        let was_stranded = self.gate.stranded.contains(run);
        if !was_stranded && !self.gate.blocked.contains(run) {
            return;
        }
        let failed = self.plan.needs(run).find(|need| self.set_aside.contains(*need));
        match failed {
            Some(_) if was_stranded => return,
            Some(need) => self.strand(run, need),
            None => {
                self.gate.stranded.remove(run);
                self.set_aside.remove(run);
                if self.plan.needs(run).all(|need| self.done.contains(need)) {
                    self.gate.blocked.remove(run);
                    self.queue.push([run]);
                } else {
                    self.gate.blocked.insert(run);
                }
            }
        }
        if was_stranded || failed.is_some() {
            self.tell_dependants(run);
        }
    }

    fn strand(&mut self, run: RunNumber, need: RunNumber) {
        self.gate.blocked.remove(run);
        self.gate.stranded.insert(run);
        self.set_aside.insert(run);
        let cause = self.troubles.get(&need).map_or("", |trouble| &trouble.last_error);
        let error = format!("it needs the run {}, which failed: {cause}", self.plan.label(need));
        self.troubles.entry(run).or_default().last_error.clone_from(&error);
        let fault = Fault { error, log: String::new() };
        self.effects.push(Effect::Record(FailedAttempt { run, attempt: 0, worker: String::new(), fault }));
    }

    pub(super) fn check_gate(&self) -> Result<(), String> {
        let has_failed_need = |run| self.plan.needs(run).any(|need| self.set_aside.contains(need));
        let is_coming = |need| !self.done.contains(need) && !self.gate.withheld.contains(need);
        let mut stuck =
            self.gate.blocked.iter().filter(|&run| has_failed_need(run) || !self.plan.needs(run).any(is_coming));
        let mut spared =
            self.gate.stranded.iter().filter(|&run| !has_failed_need(run) || !self.set_aside.contains(run));
        match stuck.next().or(spared.next()) {
            Some(run) => Err(format!("run {run} is held back for no reason")),
            None => Ok(()),
        }
    }
}
