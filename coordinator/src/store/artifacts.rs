//! Reading back a file that a run left.

use std::io::{self, Read, Seek};

use anyhow::{Context, Result};
use arrow::array::{Array, AsArray, RecordBatch};
use parquet::arrow::arrow_reader::RowSelector;
use syrinx_sweep::format::{ARTIFACT_DIGEST, RUN_ID, Table};
use syrinx_sweep::{digest, rows};

use super::layout::Folder;
use super::sealed;

pub type Content = Box<dyn Read + Send>;

/// The content of a published row of `artifacts`. A file of its own is checked first, since no table's checksum covers it.
pub fn content(folder: &Folder, batch: &RecordBatch, row: usize) -> Result<Content> {
    let packed = batch.column_by_name("content").context("no column `content`")?.as_binary::<i32>();
    if packed.is_valid(row) {
        return Ok(Box::new(io::Cursor::new(packed.value(row).to_vec())));
    }
    let (run, name) = (rows::texts(batch, RUN_ID)?.value(row), rows::texts(batch, "name")?.value(row));
    let path = folder.table(Table::Artifacts).join(run).join(name);
    let remedy = || format!("`syrinx forget {} {run}` has its run done again", folder.root().display());
    let mut file = fs_err::File::open(&path).map_err(|error| anyhow::anyhow!("{error}; {}", remedy()))?;
    if let Some(expected) = rows::texts(batch, ARTIFACT_DIGEST).ok().filter(|digests| digests.is_valid(row)) {
        anyhow::ensure!(digest(&mut file)? == expected.value(row), "{} is damaged; {}", path.display(), remedy());
        file.rewind()?;
    }
    Ok(Box::new(file))
}

/// A batch of just that artifact's row. Of the others only the names are read.
pub fn find(folder: &Folder, run: &str, name: &str) -> Result<Option<RecordBatch>> {
    for path in Table::Artifacts.files(folder.root())?.iter().rev() {
        let mut before = 0;
        for batch in sealed::only(sealed::open(path, Table::Artifacts)?, &[RUN_ID, "name"]).build()? {
            let batch = batch?;
            let mut pairs = rows::texts(&batch, RUN_ID)?.iter().zip(rows::texts(&batch, "name")?);
            if let Some(row) = pairs.position(|pair| pair == (Some(run), Some(name))) {
                let only = vec![RowSelector::skip(before + row), RowSelector::select(1)];
                let mut reader = sealed::open(path, Table::Artifacts)?.with_row_selection(only.into()).build()?;
                return Ok(reader.next().transpose()?);
            }
            before += batch.num_rows();
        }
    }
    Ok(None)
}
