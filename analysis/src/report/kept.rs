//! The curves behind the live page, each read once and kept while a figure uses it.

use std::sync::{Arc, Mutex};

use ahash::AHashMap;
use syrinx_sweep::format::SEED;

use super::curves::MOST_BINS;
use super::trace::{self, Trace};
use crate::data::arriving::Origins;
use crate::data::curves::Curves;
use crate::data::{Dataset, Groups, Row};
use crate::error::Result;

/// More would seldom change what a curve looks like.
const MOST_SEEDS: usize = 1000;
/// With the next, this keeps a figure's curves within 32 MiB.
const MOST_RUNS: usize = 8000;
const BIN_BUDGET: usize = 1 << 20;

/// By metric, and then by run id.
pub type Traces = AHashMap<String, AHashMap<Box<str>, Arc<Trace>>>;

#[derive(Debug)]
pub struct Kept {
    origins: Origins,
    earlier: Traces,
    used: Mutex<Traces>,
}

impl Kept {
    pub fn new(origins: Origins, earlier: Traces) -> Self {
        Self { origins, earlier, used: Mutex::default() }
    }

    /// Those that figures have asked for.
    pub fn used(&self) -> Traces {
        std::mem::take(&mut self.used.lock().expect("reading curves does not panic"))
    }

    /// A trace for each run that is to be drawn: each group's lowest seeds, which say nothing about their outcomes.
    pub fn traces(
        &self,
        data: &Dataset,
        source: &Curves,
        groups: &Groups,
        metric: &str,
    ) -> Result<AHashMap<Row, Arc<Trace>>> {
        let (seeds, most) = (data.frame.numbers(SEED)?, (MOST_RUNS / groups.len().max(1)).min(MOST_SEEDS));
        let (mut runs, mut planned) = (Vec::new(), 0);
        for rows in groups.iter() {
            let mut finished = data.finished(rows).to_vec();
            planned += most.min(finished.len() + data.absent(rows).pending as usize);
            finished.sort_by_key(|&run| seeds.value(run as usize) as u64);
            runs.extend(finished.into_iter().take(most));
        }
        let most_bins = (BIN_BUDGET / planned.max(1)).min(MOST_BINS);

        let mut used = self.used.lock().expect("reading curves does not panic");
        let (used, earlier) = (used.entry(metric.to_owned()).or_default(), self.earlier.get(metric));
        let known = |run: Row| used.get(self.origins.id(run)).or_else(|| earlier?.get(self.origins.id(run)));
        let mut traces: AHashMap<_, _> = runs.iter().filter_map(|&run| Some((run, known(run)?.clone()))).collect();
        runs.retain(|run| !traces.contains_key(run));
        let add = |trace: &mut Trace, step, value| trace.add(step, value, most_bins);
        let mut read = trace::joined(self.origins.read(source, &runs, metric, add)?, most_bins);
        traces.extend(runs.iter().map(|&run| (run, Arc::new(read.remove(&run).unwrap_or_default()))));
        used.extend(traces.iter().map(|(&run, trace)| (self.origins.id(run).into(), trace.clone())));
        Ok(traces)
    }
}
