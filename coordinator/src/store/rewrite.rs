//! Changing what is published: the tables are built aside under new names, then swapped in.
//!
//! A reader at that instant may find a file missing, but never reads a file that changes or a mix of two schemas.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::Result;
use syrinx_sweep::format::{self, RUN_ID, Table};
use syrinx_sweep::schema::{self, Schemas};
use syrinx_sweep::{RunId, rows};

use super::durable;
use super::layout::{EMPTY, Folder, Part};
use super::publish::with_ids;
use super::sealed::{self, SealedWriter};

pub fn write_empty(folder: &Folder, into: &Folder, table: Table, schemas: &Schemas) -> Result<()> {
    SealedWriter::new(folder, table, &schemas[table])?.commit(&into.table(table).join(EMPTY))
}

pub fn reshape(folder: &Folder, old: &Schemas, new: &Schemas) -> Result<()> {
    rewrite(folder, new, |table, from, to| match old[table] == new[table] {
        true => link(from, to),
        false => copy(folder, table, new, from, to, |_| true),
    })
}

/// Moves runs, with their curves and artifacts, to a results folder of their own.
pub fn archive_runs(folder: &Folder, schemas: &Schemas, runs: &HashSet<RunId>, archive: &Folder) -> Result<()> {
    let ids: HashSet<String> = runs.iter().map(RunId::to_string).collect();
    let mut affected = HashSet::new();
    for path in Table::Runs.files(folder.root())? {
        for batch in sealed::only(sealed::open(&path, Table::Runs)?, &[RUN_ID]).build()? {
            if rows::texts(&batch?, RUN_ID)?.iter().flatten().any(|id| ids.contains(id)) {
                affected.insert(path.file_name().map(ToOwned::to_owned));
            }
        }
    }
    for table in Table::ALL {
        write_empty(folder, archive, table, schemas)?;
    }
    for name in [format::SWEEP_FILE, format::COMPARISONS_FILE].iter().filter(|it| folder.root().join(it).exists()) {
        link(&folder.root().join(name), &archive.root().join(name))?;
    }
    // The report was made with these runs.
    move_all(folder, archive, [format::REPORT_FILE, format::REPORT_FOLDER])?;
    rewrite(folder, schemas, |table, from, to| {
        let name = from.file_name().map(ToOwned::to_owned);
        if table == Table::Failures || !affected.contains(&name) {
            return link(from, to);
        }
        copy(folder, table, schemas, from, &archive.table(table).join(name.unwrap_or_default()), |id| {
            ids.contains(id)
        })?;
        copy(folder, table, schemas, from, to, |id| !ids.contains(id))
    })?;
    for large in durable::entries(&folder.table(Table::Artifacts))? {
        if let Some(id) = large.file_name().and_then(|name| name.to_str()).filter(|id| ids.contains(*id)) {
            durable::rename(&large, &archive.table(Table::Artifacts).join(id))?;
        }
    }
    let narrowed = without_unused_metrics(folder, schemas)?;
    if narrowed == *schemas { Ok(()) } else { reshape(folder, schemas, &narrowed) }
}

/// A discovered metric's name and type must not outlive its last value, or a corrected program could not change them.
fn without_unused_metrics(folder: &Folder, schemas: &Schemas) -> Result<Schemas> {
    let mut narrowed = schemas.clone();
    for table in [Table::Runs, Table::Curves] {
        let fields = schemas[table].fields().iter();
        let mut unused: Vec<&str> =
            fields.clone().filter(|it| schema::is_discovered(it)).map(|it| it.name().as_str()).collect();
        for path in table.files(folder.root())? {
            if unused.is_empty() {
                break;
            }
            for batch in sealed::only(sealed::open(&path, table)?, &unused).build()? {
                let batch = batch?;
                unused.retain(|name| batch.column_by_name(name).is_none_or(|it| it.null_count() == it.len()));
            }
        }
        let kept: Vec<usize> =
            fields.enumerate().filter(|(_, it)| !unused.contains(&it.name().as_str())).map(|it| it.0).collect();
        narrowed[table] = schemas[table].project(&kept)?.into();
    }
    Ok(narrowed)
}

/// Moves everything that Syrinx wrote. `runs` goes first, so a crash leaves no run without its other files.
pub fn archive_all(folder: &Folder, archive: &Folder) -> Result<()> {
    let tables = Table::ALL.iter().rev().map(|table| table.name());
    let others = [
        format::SWEEP_FILE,
        format::CONDITIONS_FILE,
        format::MANIFEST_FILE,
        format::INPUTS_FILE,
        format::COMPARISONS_FILE,
        format::EXHIBITS_FOLDER,
        format::REPORT_FILE,
        format::REPORT_FOLDER,
    ];
    move_all(folder, archive, tables.chain(others))
}

fn move_all<'a>(folder: &Folder, archive: &Folder, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    for name in names.into_iter().filter(|name| folder.root().join(name).exists()) {
        durable::rename(&folder.root().join(name), &archive.root().join(name))?;
    }
    Ok(())
}

fn rewrite(
    folder: &Folder,
    schemas: &Schemas,
    mut convert: impl FnMut(Table, &Path, &Path) -> Result<()>,
) -> Result<()> {
    let aside = Folder(folder.scratch().join("rewriting"));
    let mut renamed = BTreeMap::new();
    for table in Table::ALL {
        for from in table.files(folder.root())? {
            if let Some(part) = Part::of(&from) {
                durable::create_folder(&aside.table(table))?;
                convert(
                    table,
                    &from,
                    &aside.file(table, renamed.entry(part).or_insert_with(|| Part::new(part.number))),
                )?;
            }
        }
        // Last, since its commit also makes the links in the folder durable.
        write_empty(folder, &aside, table, schemas)?;
    }
    durable::rename(aside.root(), folder.rewritten().root())?;
    swap_in(folder)
}

/// Completes a rewrite whose tables are built. Any step of it may be repeated after a crash.
pub fn swap_in(folder: &Folder) -> Result<()> {
    let (rewritten, retired) = (folder.rewritten(), folder.retired());
    // `runs` goes first, so that it never lists a run whose curve has gone.
    for table in Table::ALL.into_iter().rev() {
        if rewritten.table(table).exists() {
            if folder.table(table).exists() && !retired.table(table).exists() {
                durable::rename(&folder.table(table), &retired.table(table))?;
            }
            durable::rename(&rewritten.table(table), &folder.table(table))?;
        }
        // Large artifacts, and anything that the user keeps here, are not rewritten.
        for kept in durable::entries(&retired.table(table))? {
            if let Some(name) = kept.file_name().filter(|name| *name != EMPTY && Part::of(&kept).is_none()) {
                durable::rename(&kept, &folder.table(table).join(name))?;
            }
        }
    }
    if retired.root().exists() {
        // Through scratch: on NFS, files that a reader still has open cannot be removed yet.
        let spent = folder.scratch().join(format!("retired-{:x}", fastrand::u64(..)));
        durable::rename(retired.root(), &spent)?;
        let _ = durable::remove_folder(&spent);
    }
    Ok(durable::remove_folder(rewritten.root())?)
}

/// Some file systems have no hard links.
fn link(from: &Path, to: &Path) -> Result<()> {
    if fs_err::hard_link(from, to).is_err() {
        fs_err::copy(from, to)?;
        fs_err::File::open(to)?.sync_all()?;
    }
    Ok(())
}

fn copy(
    folder: &Folder,
    table: Table,
    schemas: &Schemas,
    from: &Path,
    to: &Path,
    keep: impl Fn(&str) -> bool,
) -> Result<()> {
    // Otherwise damage would come out under a good checksum.
    anyhow::ensure!(sealed::is_intact(from)?, "{} is damaged; the same command will repair the folder", from.display());
    let mut writer = SealedWriter::new(folder, table, &schemas[table])?;
    for batch in sealed::open(from, table)?.build()? {
        writer.write(&with_ids(&batch?, &keep)?)?;
    }
    writer.commit(to)
}
