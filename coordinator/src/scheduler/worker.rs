//! What the scheduler knows about a worker, and when it stops trusting one.

use std::time::Duration;

use syrinx_sweep::RunNumber;

/// After this many different runs have failed in a row, the fault may be the worker's. From then on it gets single runs
/// from all over the grid, and it is benched if another worker is doing well.
const DOUBTFUL_STREAK: usize = 4;

/// With nobody to compare it with, it takes this many: by then hardly any run of the grid can be sound.
const HOPELESS_STREAK: usize = 128;

/// The same, for a worker that has finished runs before: the end of a sweep may well be all failures.
const RUINED_STREAK: usize = 1024;

const FIRST_BENCH: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Worker {
    pub name: String,
    pub engines: Vec<usize>,
    pub slots: u32,
    pub heard: Duration,
    pub leaving: bool,
    pub finished: u64,
    /// Runs that failed here first, since the last one that finished here.
    pub streak: Vec<RunNumber>,
    benchings: u32,
    benched_until: Duration,
}

impl Worker {
    pub fn new(name: String, engines: Vec<usize>, now: Duration) -> Self {
        Self { name, engines, heard: now, ..Self::default() }
    }

    pub fn is_doubtful(&self) -> bool {
        self.streak.len() >= DOUBTFUL_STREAK
    }

    /// Benched, or back from the bench with nothing finished yet.
    pub fn is_distrusted(&self) -> bool {
        self.benchings > 0
    }

    pub fn is_benched(&self, now: Duration) -> bool {
        now < self.benched_until
    }

    /// Whether it can do all that `other` can, and has no failure against it.
    pub fn can_replace(&self, other: &Worker) -> bool {
        self.streak.is_empty()
            && !self.leaving
            && self.slots > 0
            && other.engines.iter().all(|it| self.engines.contains(it))
    }

    pub fn deserves_bench(&self, replaceable: bool) -> bool {
        self.streak.len()
            >= match (replaceable, self.finished) {
                (true, _) => DOUBTFUL_STREAK,
                (false, 0) => HOPELESS_STREAK,
                (false, _) => RUINED_STREAK,
            }
    }

    pub fn bench(&mut self, now: Duration) {
        self.benched_until = now + FIRST_BENCH * (1 << self.benchings.min(6));
        self.benchings += 1;
    }

    pub fn succeed(&mut self, runs: u64) {
        self.finished += runs;
        self.streak.clear();
        (self.benchings, self.benched_until) = (0, Duration::ZERO);
    }
}
