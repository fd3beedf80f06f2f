//! Each failed run's last error, and where its log is. A log is read only when someone opens it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::ChunkReader;
use serde_json::{Value as Json, json};
use syrinx_sweep::format::{RUN_ID, SEED, Table};
use syrinx_sweep::shard::Shard;
use syrinx_sweep::{Plan, RunNumber, rows};

use super::files::{self, Files};

/// The rest comes with the log.
const LONGEST_ERROR: usize = 300;

#[derive(Clone)]
pub struct Attempt {
    pub error: Arc<str>,
    file: Arc<Path>,
    row: usize,
}

#[derive(Default)]
pub struct Failures {
    read: HashSet<Arc<Path>>,
    errors: HashSet<Arc<str>>,
    pub last: HashMap<RunNumber, Attempt>,
}

impl Failures {
    /// Reads the files that it has not read yet, the oldest first.
    pub fn catch_up(&mut self, files: &Files, plan: &Plan) {
        for path in files.failures.iter().chain(&files.shards) {
            // A shard that cannot be read has just been published, and is met again in that form.
            if !self.read.contains(path.as_path()) && self.add(path.as_path().into(), plan).is_ok() {
                self.read.insert(path.as_path().into());
            }
        }
        self.read.retain(|it| {
            [&files.failures, &files.shards].iter().any(|all| all.binary_search_by(|path| (**path).cmp(it)).is_ok())
        });
    }

    fn add(&mut self, file: Arc<Path>, plan: &Plan) -> Result<()> {
        let mut row = 0;
        for batch in read(&file, &[RUN_ID, SEED, "error"], None)? {
            for (point, error) in rows::points(&batch)?.into_iter().zip(rows::texts(&batch, "error")?) {
                if let Some(run) = plan.locate(point) {
                    let error = error.unwrap_or_default();
                    let error = &error[..error.floor_char_boundary(LONGEST_ERROR)];
                    let error = self.errors.get(error).cloned().unwrap_or_else(|| error.into());
                    self.errors.insert(error.clone());
                    self.last.insert(run, Attempt { error, file: file.clone(), row });
                }
                row += 1;
            }
        }
        Ok(())
    }
}

impl Attempt {
    pub fn details(&self) -> Result<Json> {
        let columns = [RUN_ID, "attempt", "error", "log", "run_worker"];
        let batch = read(&self.file, &columns, Some(self.row))?.pop().context("the attempt is no longer recorded")?;
        let cell = |name: &str| Some((name.to_owned(), json!(rows::value(batch.column_by_name(name)?, 0))));
        Ok(columns.into_iter().filter_map(cell).collect())
    }
}

fn read(path: &Path, columns: &[&str], only_row: Option<usize>) -> Result<Vec<RecordBatch>> {
    match files::is_shard(path) {
        true => Shard::open(path)?.table(Table::Failures)?.map_or(Ok(Vec::new()), |it| select(it, columns, only_row)),
        false => select(ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path)?)?, columns, only_row),
    }
}

fn select<T: ChunkReader + 'static>(
    mut reader: ParquetRecordBatchReaderBuilder<T>,
    columns: &[&str],
    only_row: Option<usize>,
) -> Result<Vec<RecordBatch>> {
    if let Some(row) = only_row {
        reader = reader.with_offset(row).with_limit(1);
    }
    let projection = ProjectionMask::columns(reader.parquet_schema(), columns.iter().copied());
    Ok(reader.with_projection(projection).build()?.collect::<Result<_, _>>()?)
}
