//! Showing rows of `runs` to someone who steers by them, with no need to publish first.

use std::path::Path;

use anyhow::Result;
use arrow::array::RecordBatch;
use syrinx_sweep::format::Table;
use syrinx_sweep::shard::Shard;

use super::{Store, durable, sealed};

pub(super) type Watcher = Box<dyn Fn(&RecordBatch) -> Result<()> + Send + Sync>;

impl Store {
    /// The published rows and then the inbox's, which is the order in which they count. `&mut` keeps writers out.
    pub fn each_batch_of_runs(&mut self, visit: &mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        for path in Table::Runs.files(self.folder.root())? {
            sealed::open(&path, Table::Runs)?.build()?.try_for_each(|batch| visit(&batch?))?;
        }
        for segment in durable::entries(&self.folder.inbox())? {
            for shard in durable::entries(&segment)? {
                runs_of(&shard)?.iter().try_for_each(&mut *visit)?;
            }
        }
        Ok(())
    }

    /// `watcher` sees each later shard's runs once they are durable, and before the scheduler hears of them.
    pub fn watch(&mut self, watcher: impl Fn(&RecordBatch) -> Result<()> + Send + Sync + 'static) {
        self.watcher = Some(Box::new(watcher));
    }
}

pub(super) fn runs_of(shard: &Path) -> Result<Vec<RecordBatch>> {
    let reader = Shard::open(shard)?.table(Table::Runs)?.map(|reader| reader.build()).transpose()?;
    Ok(reader.into_iter().flatten().collect::<Result<_, _>>()?)
}
