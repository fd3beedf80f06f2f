//! The runs that wait, and how many of them make a batch.

use std::sync::Arc;

use roaring::RoaringBitmap;
use syrinx_sweep::{Plan, Planned, RunNumber};

/// Long enough to hide a round trip and an fsync; short enough that a killed worker loses little.
const BATCH_SECONDS: f64 = 0.5;
const LARGEST_BATCH: u64 = 2048;

/// Runs are numbered longest first, so the queue is a set of numbers, mostly a few ranges.
pub struct Queue {
    plan: Arc<Plan>,
    lanes: Vec<Lane>,
}

/// The runs of one engine.
#[derive(Default)]
struct Lane {
    all: RoaringBitmap,
    waiting: RoaringBitmap,
    /// Measured time over guessed time.
    pace: Option<f64>,
}

impl Queue {
    pub fn new(plan: Arc<Plan>) -> Self {
        let mut lanes: Vec<_> = plan.engines.iter().map(|_| Lane::default()).collect();
        let (seeds, mut first) = (plan.seeds_each(), 0);
        for alike in plan.conditions.chunk_by(|a, b| a.engine == b.engine) {
            let end = first + alike.len() as u32 * seeds;
            lanes[usize::from(alike[0].engine)].all.insert_range(first..end);
            first = end;
        }
        Self { plan, lanes }
    }

    fn planned(&self, run: RunNumber) -> &Planned {
        &self.plan.conditions[self.plan.condition_of(run)]
    }

    pub fn guessed_seconds(&self, runs: &RoaringBitmap) -> f64 {
        runs.iter().map(|run| f64::from(self.planned(run).seconds)).sum()
    }

    pub fn waiting(&self, engine: usize) -> &RoaringBitmap {
        &self.lanes[engine].waiting
    }

    pub fn len(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.waiting.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }

    pub fn push(&mut self, runs: impl IntoIterator<Item = RunNumber>) {
        for run in runs {
            let engine = usize::from(self.planned(run).engine);
            self.lanes[engine].waiting.insert(run);
        }
    }

    pub fn push_all(&mut self, runs: &RoaringBitmap) {
        self.lanes.iter_mut().for_each(|lane| lane.waiting |= runs & &lane.all);
    }

    /// Takes out those of `runs` that are waiting.
    pub fn take(&mut self, runs: &RoaringBitmap) -> RoaringBitmap {
        let mut taken = RoaringBitmap::new();
        for lane in &mut self.lanes {
            let present = runs & &lane.waiting;
            lane.waiting -= &present;
            taken |= present;
        }
        taken
    }

    pub fn learn(&mut self, finished: &RoaringBitmap, seconds: f64) {
        let (Some(run), guessed) = (finished.min(), self.guessed_seconds(finished)) else { return };
        let (engine, measured) = (usize::from(self.planned(run).engine), seconds / guessed);
        if measured.is_finite() && measured > 0.0 {
            let pace = &mut self.lanes[engine].pace;
            *pace = Some(pace.map_or(measured, |pace| (pace + measured) / 2.0));
        }
    }

    /// The engine, of those given, whose next run is the longest.
    pub fn next_engine(&self, engines: &[usize]) -> Option<usize> {
        engines.iter().filter_map(|&engine| Some((self.lanes[engine].waiting.min()?, engine))).min().map(|it| it.1)
    }

    /// The next runs of an engine. `limit` gives the largest batch that a run may be part of.
    pub fn take_batch(&mut self, engine: usize, slots: u64, limit: impl Fn(RunNumber) -> u64) -> RoaringBitmap {
        let Lane { waiting, pace, .. } = &self.lanes[engine];
        // Batches shrink toward the end of the sweep, so that all slots finish together.
        let share = |parts: u64| waiting.len().div_ceil(parts * slots.max(1));
        let together = waiting.min().map_or(1, |run| u64::from(self.planned(run).together));
        let fewest = together.min(share(1));
        let mut most = share(2).min(LARGEST_BATCH).max(fewest);
        let (mut batch, mut count, mut seconds) = (RoaringBitmap::new(), 0, 0.0);
        for run in waiting {
            most = most.min(limit(run));
            seconds += f64::from(self.planned(run).seconds) * pace.unwrap_or(1.0);
            if count >= most || (count >= fewest && seconds > BATCH_SECONDS) {
                break;
            }
            batch.insert(run);
            count += 1;
        }
        self.lanes[engine].waiting -= &batch;
        batch
    }

    /// One run from anywhere in an engine's queue.
    pub fn take_any(&mut self, engine: usize, random: &mut fastrand::Rng) -> RoaringBitmap {
        let waiting = &self.lanes[engine].waiting;
        let run = waiting.select(random.u32(..waiting.len() as u32));
        self.take(&run.into_iter().collect())
    }
}
