//! The one writer of a results folder.
//!
//! A shard goes from `scratch` to the inbox, where it is durable and acknowledged, and from there with others into
//! one published part. The published files and the inbox are the only record of what is done.

mod admit;
pub mod artifacts;
mod checkpoints;
mod description;
mod durable;
mod editor;
mod inbox;
mod inventory;
mod layout;
mod lock;
mod publish;
mod rewrite;
mod sealed;
mod survey;
mod watch;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use arrow::array::RecordBatch;
pub use description::{Exhibits, changed_file, stored_digests, stored_manifest};
pub use durable::Draft;
pub use editor::forget;
use editor::{repair, take_over};
pub use inventory::{Inventory, Source};
pub use layout::Folder;
pub use lock::Lock;
use roaring::RoaringBitmap;
pub use survey::{Conflict, Survey};
use syrinx_sweep::format::Table;
use syrinx_sweep::schema::{self, Schemas};
use syrinx_sweep::shard::ShardWriter;
use syrinx_sweep::{Plan, RunId, Value, digest, rows};

use crate::scheduler::FailedAttempt;

/// What to do about results that conflict with the plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remedies {
    pub archive: bool,
    pub keep_code: bool,
}

pub struct Store {
    pub folder: Folder,
    pub checkpoints: checkpoints::Checkpoints,
    plan: Arc<Plan>,
    inbox: inbox::Inbox,
    declared: Schemas,
    /// Those of the published files, with the columns of every shard accepted since.
    accepted: Mutex<Schemas>,
    publisher: Mutex<publish::Publisher>,
    watcher: Option<watch::Watcher>,
    pub(crate) lock: Lock,
}

/// A shard that is not fit to count, and why. Any other error is the store's own.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(pub String);

impl Store {
    /// Locks and repairs a folder. Returns the store and the runs that have results.
    pub fn open(folder: Folder, plan: Arc<Plan>, remedies: Remedies) -> Result<(Self, RoaringBitmap)> {
        let lock = take_over(&folder)?;
        let keep_code = remedies.keep_code;
        let mut survey = Survey::take(&folder, &plan, keep_code)?;
        while let Some(conflict) = &survey.conflict {
            if !remedies.archive && !survey.is_empty() {
                return Err(conflict.problem(&folder).into());
            }
            editor::archive(&folder, survey)?;
            survey = Survey::take(&folder, &plan, keep_code)?;
        }
        if !survey.stored.others.is_empty() {
            tracing::warn!(
                "the folder also keeps {} outside this sweep's axes or seeds",
                syrinx_sweep::counted(survey.stored.others.len(), "run")
            );
        }

        let declared = schema::declared(&plan.declaration);
        let mut publisher = repair(&folder, &survey.inventory, survey.published, Some(&declared))?;
        // What the last coordinator left in the inbox is published later, so that the first task does not wait for it.
        let mut accepted =
            publisher.schemas_with(&survey.inventory.segments.into_values().flatten().collect::<Vec<_>>())?;
        for table in Table::ALL {
            accepted[table] = schema::widen(&accepted[table], declared[table].fields()).map_err(|it| anyhow!(it))?;
        }
        publisher.widen_to(accepted.clone())?;
        let is_outdated = !keep_code && description::code_change(&folder, &plan).is_some();
        let checkpoints = checkpoints::Checkpoints::open(folder.clone(), is_outdated)?;
        description::write_sweep(&folder, &plan)?;

        let store = Self {
            checkpoints,
            inbox: inbox::Inbox::new(folder.clone(), survey.inventory.last_number + 1),
            accepted: Mutex::new(accepted),
            publisher: Mutex::new(publisher),
            folder,
            plan,
            declared,
            watcher: None,
            lock,
        };
        Ok((store, survey.stored.planned))
    }

    /// Writes `conditions.parquet` and the exhibits unless they are current, and publishes what was waiting.
    pub fn describe(&self, exhibits: impl FnOnce() -> Result<Exhibits>) -> Result<()> {
        description::write_tables(&self.folder, &self.plan, exhibits)?;
        self.publish()
    }

    /// Writes a small file at the top of the folder, or with no text removes it.
    pub fn keep_file(&self, name: &str, text: Option<&str>) -> Result<()> {
        let path = self.folder.root().join(name);
        match text {
            Some(text) => description::write_if_changed(&self.folder, &path, text),
            None if path.exists() => Ok(fs_err::remove_file(path)?),
            None => Ok(()),
        }
    }

    /// Checks a shard and makes it durable. Returns its runs.
    pub fn accept(&self, shard: Draft, digest: &str) -> Result<RoaringBitmap> {
        let admitted = admit::admit(shard.path(), &self.plan, &self.declared);
        let admitted = admitted.map_err(|error| Rejection(format!("its results were refused: {error:#}")))?;
        admitted
            .widen(&mut self.accepted.lock().expect("widening does not panic"))
            .map_err(|it| Rejection(it.to_string()))?;
        let watched =
            self.watcher.as_ref().map(|watcher| anyhow::Ok((watcher, watch::runs_of(shard.path())?))).transpose()?;
        self.commit(shard, digest)?;
        watched.into_iter().try_for_each(|(watcher, batches)| batches.iter().try_for_each(watcher))?;
        self.checkpoints.discard(admitted.points.iter().map(|point| point.id()))?;
        Ok(admitted.points.into_iter().filter_map(|point| self.plan.locate(point)).collect())
    }

    pub fn record_failures(&self, attempts: Vec<(FailedAttempt, jiff::Timestamp)>) -> Result<()> {
        let row = |(FailedAttempt { run, attempt, worker, fault }, time): &(FailedAttempt, jiff::Timestamp)| {
            let point = self.plan.point(*run);
            let mut row = vec![point.id().to_string().as_str().into(), Value::Integer(point.seed as i64)];
            row.extend(self.plan.values(self.plan.condition_of(*run)));
            row.push(i64::from(*attempt).into());
            row.extend([&fault.error, &fault.log, worker].map(|text| Value::from(text.as_str())));
            row.push(time.as_microsecond().into());
            row
        };
        let schema = &self.declared[Table::Failures];
        let batch = |attempts: &[_]| rows::batch(schema, &attempts.iter().map(row).collect::<Vec<_>>());
        let mut writer = ShardWriter::new(Draft::new(&self.folder)?);
        writer.table(
            Table::Failures,
            schema,
            attempts.chunks(1024).map(|it| batch(it).map_err(std::io::Error::other)),
        )?;
        let draft = writer.finish()?;
        let digest = digest(fs_err::File::open(draft.path())?)?;
        self.commit(draft, &digest)
    }

    fn commit(&self, shard: Draft, digest: &str) -> Result<()> {
        self.lock.confirm()?;
        Ok(self.inbox.commit(shard, digest)?)
    }

    /// The row of an artifact of a finished run, which is published first if it is still in the inbox.
    pub fn artifact(&self, run: RunId, name: &str) -> Result<Option<RecordBatch>> {
        let find = || {
            let _no_rewrite = self.publisher.lock();
            artifacts::find(&self.folder, &run.to_string(), name)
        };
        find()?.map_or_else(|| self.publish().and_then(|()| find()), |row| Ok(Some(row)))
    }

    /// Parts come quickly at first, so that results show, and then ever more rarely, so that they stay few.
    pub fn is_due(&self, since_start: Duration, since_last: Duration) -> bool {
        let (shards, bytes) = self.inbox.backlog();
        let interval = (since_start / 5).clamp(Duration::from_secs(1), Duration::from_secs(1800));
        shards > 0 && (since_last >= interval || shards >= 4096 || bytes >= 256 << 20)
    }

    /// The last publication.
    pub fn close(&self) -> Result<()> {
        self.publish()?;
        self.plan.program.as_ref().map_or(Ok(()), |program| description::settle_outputs(&self.folder, program))
    }

    pub fn publish(&self) -> Result<()> {
        let mut publisher = self.publisher.lock().map_err(|_| anyhow!("an earlier publication failed"))?;
        self.lock.confirm()?;
        publisher.backlog.extend(self.inbox.close_segment());
        publisher.catch_up()
    }
}
