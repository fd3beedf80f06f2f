//! Seeds until decided: joins the analysis's decisions to the coordinator, which knows only which runs are wanted.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use arrow::array::RecordBatch;
use syrinx_analysis::Error;
use syrinx_analysis::sequential::{Decisions, Design, Results};
use syrinx_coordinator::RunSet;
use syrinx_coordinator::store::{Folder, Inventory, Store};
use syrinx_sweep::format::{COMPARISONS_FILE, Table};
use syrinx_sweep::{Plan, Problem};

use crate::load::Loaded;

pub struct Rounds {
    plan: Arc<Plan>,
    pub design: Design,
    results: Mutex<Results>,
}

type Visit<'a> = &'a mut dyn FnMut(&RecordBatch) -> Result<()>;

impl Rounds {
    /// Records the design in the folder, and from then on sees each result as the store accepts it.
    pub fn begin(loaded: &Loaded, store: &mut Store) -> Result<Option<Arc<Self>>> {
        let rounds = Self::of_sweep(loaded, |visit| store.each_batch_of_runs(visit))?.map(Arc::new);
        let record = rounds.as_ref().map(|it| serde_json::to_string_pretty(&it.design)).transpose()?;
        store.keep_file(COMPARISONS_FILE, record.as_deref())?;
        if let Some(rounds) = rounds.clone() {
            store.watch(move |batch| Ok(rounds.results().add(batch)?));
        }
        Ok(rounds)
    }

    /// What `syrinx run` would begin with.
    pub fn planned(loaded: &Loaded, inventory: &Inventory) -> Result<Option<Self>> {
        Self::of_sweep(loaded, |visit| each_batch(inventory, visit))
    }

    /// As the folder was last run.
    pub fn stored(folder: &Folder, plan: &Arc<Plan>, inventory: &Inventory) -> Result<Option<Self>> {
        let Some(design) = Design::stored(folder.root()).map_err(refusal)? else { return Ok(None) };
        let mut results = Results::new(design.columns());
        each_batch(inventory, &mut |batch| Ok(results.add(batch)?))?;
        Ok(Some(Self { plan: plan.clone(), design, results: results.into() }))
    }

    /// `None` if nothing in the sweep or its folder depends on a stopping rule.
    fn of_sweep(loaded: &Loaded, read: impl FnOnce(Visit) -> Result<()>) -> Result<Option<Self>> {
        let earlier = Design::stored(loaded.folder.root()).map_err(refusal)?;
        if earlier.is_none() && loaded.design.is_none() {
            return Ok(None);
        }
        let design = loaded.design.clone().unwrap_or_else(|| Design::fixed(&loaded.plan));
        let mut results = Results::new(design.columns().chain(earlier.iter().flat_map(Design::columns)));
        read(&mut |batch| Ok(results.add(batch)?))?;
        let design = design.following(earlier.as_ref(), &results);
        let rounds = design.map(|design| Self { plan: loaded.plan.clone(), design, results: results.into() });
        rounds.iter().try_for_each(|it| it.check_metrics().map_err(refusal))?;
        Ok(rounds)
    }

    fn results(&self) -> MutexGuard<'_, Results> {
        self.results.lock().expect("adding results does not panic")
    }

    /// Once the first round is in, since a metric may be reported by only some conditions.
    fn check_metrics(&self) -> Result<(), Error> {
        let results = self.results();
        if self.design.replay(&results).standings.iter().all(|it| it.seeds == 0) {
            return Ok(());
        }
        self.design.pairs.iter().try_for_each(|pair| results.must_have(&pair.sides[0].metric))
    }

    /// `failed` are the runs that will not be tried again for now.
    pub fn decide(&self, failed: &RunSet) -> Decisions {
        let mut results = self.results();
        results.failed = failed.iter().map(|run| self.plan.point(run)).collect();
        self.design.replay(&results)
    }

    pub fn wanted(&self, failed: &RunSet) -> RunSet {
        let (decisions, each, mut runs) = (self.decide(failed), self.plan.seeds_each(), RunSet::new());
        for (start, condition) in (0..).step_by(each as usize).zip(&self.plan.conditions) {
            runs.insert_range(start..start + decisions.seeds_wanted(Some(condition.id)).min(each));
        }
        runs
    }

    /// For the coordinator, when every wanted run has finished or failed.
    pub fn next(&self, failed: &RunSet) -> Result<RunSet> {
        let wanted = self.wanted(failed);
        self.check_metrics().map_err(|error| anyhow!("{error}"))?;
        Ok(wanted)
    }
}

fn each_batch(inventory: &Inventory, visit: Visit) -> Result<()> {
    inventory.sources(Table::Runs).try_for_each(|source| source.read(&[])?.try_for_each(|batch| visit(&batch?)))
}

fn refusal(error: Error) -> anyhow::Error {
    match error {
        Error::Input { message, help } => Problem::new(message, help).into(),
        other => other.into(),
    }
}
