//! Turning a segment of the inbox into one part. Doing it again after a crash gives the same part.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use syrinx_sweep::format::{RUN_ID, Table};
use syrinx_sweep::rows;
use syrinx_sweep::schema::{self, PerTable, Schemas};
use syrinx_sweep::shard::Shard;

use super::durable::{self, Draft};
use super::layout::{Folder, Part};
use super::sealed::SealedWriter;
use super::survey::Recorded;
use super::{inbox, rewrite};

/// The one writer of the published tables.
pub struct Publisher {
    pub folder: Folder,
    /// Those of the published files.
    pub schemas: Schemas,
    pub published: Recorded,
    /// Closed segments of the inbox, the oldest first.
    pub backlog: VecDeque<Part>,
}

impl Publisher {
    /// Rewrites the tables if they lack columns.
    pub fn widen_to(&mut self, schemas: Schemas) -> Result<()> {
        if schemas != self.schemas {
            rewrite::reshape(&self.folder, &self.schemas, &schemas)?;
            self.schemas = schemas;
        }
        Ok(())
    }

    /// These schemas with room for the columns of some shards.
    pub fn schemas_with(&self, shards: &[PathBuf]) -> Result<Schemas> {
        let mut schemas = self.schemas.clone();
        for path in shards {
            let shard = Shard::open(path)?;
            for table in Table::ALL {
                if let Some(reader) = shard.table(table)? {
                    schemas[table] =
                        schema::widen(&schemas[table], reader.schema().fields()).map_err(|it| anyhow!(it))?;
                }
            }
        }
        Ok(schemas)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        while let Some(part) = self.backlog.pop_front() {
            self.publish(part)?;
        }
        Ok(())
    }

    fn publish(&mut self, part: Part) -> Result<()> {
        let segment = inbox::segment_path(&self.folder, part);
        let shards = durable::entries(&segment)?;
        for path in &shards {
            ensure!(inbox::is_intact(path)?, "{} is damaged; the same command will run its runs again", path.display());
        }
        self.widen_to(self.schemas_with(&shards)?)?;
        let mut writers = PerTable::default();
        for table in Table::ALL {
            writers[table] = Some(SealedWriter::new(&self.folder, table, &self.schemas[table])?);
        }
        for path in &shards {
            self.copy(path, &mut writers).with_context(|| format!("cannot publish {}", path.display()))?;
        }
        let has_runs = writers[Table::Runs].as_ref().is_some_and(|writer| writer.rows() > 0);
        for table in Table::ALL {
            // A `runs` file always has its `curves` file, so that a missing one is noticed.
            let is_needed = |writer: &mut SealedWriter| writer.rows() > 0 || (table == Table::Curves && has_runs);
            if let Some(writer) = writers[table].take_if(is_needed) {
                writer.commit(&self.folder.file(table, &part))?;
            }
        }
        // In one step: a segment with only some of its shards must never be published again.
        let spent = self.folder.scratch().join(part.to_string());
        if segment.exists() {
            durable::rename(&segment, &spent)?;
        }
        // On NFS, a shard that a reader still has open cannot go yet. The next start clears it.
        let _ = durable::remove_folder(&spent);
        Ok(())
    }

    /// Copies a shard's rows, except those of runs that are recorded already.
    fn copy(&mut self, path: &Path, writers: &mut PerTable<Option<SealedWriter>>) -> Result<()> {
        let shard = Shard::open(path)?;
        let (mut repeats, mut large) = (HashSet::new(), 0..);
        for table in [Table::Runs, Table::Curves, Table::Artifacts, Table::Failures] {
            let (Some(reader), Some(writer)) = (shard.table(table)?, &mut writers[table]) else { continue };
            for batch in reader.build()? {
                let batch = batch?;
                if table == Table::Runs {
                    let points = rows::points(&batch)?.into_iter();
                    repeats.extend(points.filter(|point| !self.published.insert(*point)).map(|it| it.id().to_string()));
                }
                if table == Table::Artifacts {
                    self.unpack_large(&shard, &batch, &repeats, &mut large)?;
                }
                match repeats.is_empty() {
                    true => writer.write(&batch)?,
                    false => writer.write(&with_ids(&batch, |id| !repeats.contains(id))?)?,
                }
            }
        }
        Ok(())
    }

    fn unpack_large(
        &self,
        shard: &Shard,
        batch: &RecordBatch,
        repeats: &HashSet<String>,
        places: &mut impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (ids, names) = (rows::texts(batch, RUN_ID)?, rows::texts(batch, "name")?);
        let content = batch.column_by_name("content").context("no column `content`")?;
        for (row, place) in (0..batch.num_rows()).filter(|&row| content.is_null(row)).zip(places) {
            if !repeats.contains(ids.value(row)) {
                let mut draft = Draft::new(&self.folder)?;
                io::copy(&mut io::BufReader::with_capacity(1 << 20, shard.large_artifact(place)?), &mut draft)?;
                draft.commit(&self.folder.table(Table::Artifacts).join(ids.value(row)).join(names.value(row)))?;
            }
        }
        Ok(())
    }
}

/// The rows whose `run_id` passes a test.
pub fn with_ids(batch: &RecordBatch, keep: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let mask: BooleanArray = rows::texts(batch, RUN_ID)?.iter().map(|id| id.map(&keep)).collect();
    Ok(filter_record_batch(batch, &mask)?)
}
