//! Lost workers, and finding the run that kills them without blaming its neighbours.

use std::collections::HashMap;

use roaring::RoaringBitmap;
use syrinx_sweep::RunNumber;

use super::{Effect, FailedAttempt, Fault, Lease, Scheduler, WorkerId};

/// A run is set aside when this many workers have died with it, the last with nothing else, and no checkpoint in between.
/// Pre-emption rarely does that; a run that exhausts memory does it every time.
pub const MOST_LOSSES: u32 = 10;

/// From this loss on, each one halves the batches that a run's worker may hold, until the run is alone there.
const SUSPICIOUS_LOSSES: u32 = 3;

/// A lost batch is retried in this many pieces, which soon leaves a run that kills workers alone in its slot.
const PIECES: u64 = 8;

/// For each worker, its leases and the most losses of a run in them. `None` while no run is a suspect.
pub(super) struct Crowds(Option<HashMap<WorkerId, (u32, u32)>>);

impl Crowds {
    pub fn add(&mut self, worker: WorkerId, losses: u32) {
        if let Some(crowds) = &mut self.0 {
            let (leases, worst) = crowds.entry(worker).or_default();
            (*leases, *worst) = (*leases + 1, losses.max(*worst));
        }
    }

    pub fn has_room(&self, worker: WorkerId, losses: u32) -> bool {
        let Some(&(leases, worst)) = self.0.as_ref().and_then(|crowds| crowds.get(&worker)) else { return true };
        let worst = worst.max(losses);
        worst < SUSPICIOUS_LOSSES || leases < 1 << (MOST_LOSSES - 1).saturating_sub(worst)
    }
}

impl Scheduler {
    pub(super) fn crowds(&self) -> Crowds {
        let mut crowds = Crowds(self.has_suspects().then(HashMap::new));
        if self.has_suspects() {
            self.leases.values().for_each(|lease| crowds.add(lease.worker, self.losses_of_first(&lease.runs)));
        }
        crowds
    }

    /// A run that has been lost is a batch by itself.
    pub(super) fn losses_of_first(&self, runs: &RoaringBitmap) -> u32 {
        runs.min().and_then(|run| self.troubles.get(&run)).map_or(0, |trouble| trouble.losses)
    }

    pub(super) fn acquit(&mut self, run: RunNumber) {
        self.troubles.get_mut(&run).into_iter().for_each(|it| it.losses = 0);
        self.suspects.remove(run);
    }

    pub(super) fn lose(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.remove(&id) else { return };
        self.slots -= u64::from(worker.slots);
        self.free_slots.retain(|it| *it != id);
        let lost: Vec<_> = self.leases.extract_if(.., |_, it| it.worker == id).collect();
        let was_alone = lost.len() == 1;
        for (_, Lease { runs, .. }) in lost {
            match runs.min() {
                _ if worker.leaving => self.queue.push(runs),
                Some(run) if runs.len() == 1 => self.blame(run, &worker.name, was_alone),
                _ => self.retry_in_pieces(runs),
            }
        }
    }

    fn blame(&mut self, run: RunNumber, worker: &str, was_alone: bool) {
        let trouble = self.troubles.entry(run).or_default();
        trouble.losses += 1;
        trouble.largest_batch = Some(1);
        if trouble.losses < MOST_LOSSES || !was_alone {
            self.suspects.extend((trouble.losses >= SUSPICIOUS_LOSSES).then_some(run));
            return self.queue.push([run]);
        }
        trouble.attempts += 1;
        let error =
            format!("its worker was lost {MOST_LOSSES} times while running it: it may be using too much memory");
        let (attempt, fault) = (trouble.attempts, Fault { error: error.clone(), log: String::new() });
        self.effects.push(Effect::Record(FailedAttempt { run, attempt, worker: worker.to_owned(), fault }));
        self.give_up(run, error);
    }

    pub(super) fn retry_in_pieces(&mut self, runs: RoaringBitmap) {
        let piece = runs.len().div_ceil(PIECES);
        for run in &runs {
            self.troubles.entry(run).or_default().largest_batch = Some(piece);
        }
        self.queue.push(runs);
    }
}
