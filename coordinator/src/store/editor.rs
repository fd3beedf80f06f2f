//! Changes made while no run is going: repair after a crash, and archiving.

use std::collections::HashSet;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use syrinx_sweep::format::Table;
use syrinx_sweep::schema::Schemas;
use syrinx_sweep::{Plan, Point, Problem, RunId, rows};

use super::checkpoints::Checkpoints;
use super::inventory::{self, Inventory};
use super::layout::Folder;
use super::lock::Lock;
use super::publish::Publisher;
use super::survey::{Conflict, Recorded, Survey};
use super::{durable, rewrite};

/// Becomes the folder's writer, and completes a rewrite that the last one left.
pub fn take_over(folder: &Folder) -> Result<Lock> {
    inventory::check_ownership(folder)?;
    let lock = Lock::acquire(folder)?;
    // What NFS still holds open cannot go yet, and does no harm.
    let _ = durable::remove_folder(&folder.scratch());
    durable::create_folder(&folder.scratch())?;
    let _ = fs_err::remove_file(folder.status());
    rewrite::swap_in(folder)?;
    Ok(lock)
}

/// Sets damage aside. `declared` gives its columns to a table that has no sound file.
pub fn repair(
    folder: &Folder,
    inventory: &Inventory,
    published: Recorded,
    declared: Option<&Schemas>,
) -> Result<Publisher> {
    let mut stored = Vec::new();
    for table in Table::ALL {
        let schema = inventory.schema(table)?.or_else(|| declared.map(|declared| declared[table].clone()));
        stored.push(schema.with_context(|| format!("{} has no sound file", folder.table(table).display()))?);
    }
    let schemas = Schemas::from_fn(|table| stored[table as usize].clone());

    let aside = folder.dated("set-aside");
    // `runs` files go first, so that no reader sees a run without its curve.
    let mut damage: Vec<_> = inventory.damage.iter().collect();
    damage.sort_by_key(|damage| !damage.path.starts_with(folder.table(Table::Runs)));
    for damage in damage {
        durable::set_aside(folder, &aside, &damage.path, damage.reason)?;
    }
    for path in &inventory.leftovers {
        if path.is_dir() { fs_err::remove_dir_all(path)? } else { fs_err::remove_file(path)? }
    }
    for table in Table::ALL.into_iter().filter(|table| inventory.empty[*table].is_none()) {
        rewrite::write_empty(folder, folder, table, &schemas)?;
    }
    Ok(Publisher { folder: folder.clone(), schemas, published, backlog: inventory.segments.keys().copied().collect() })
}

/// Repairs the folder and publishes its inbox. Returns the tables' schemas.
fn settle(folder: &Folder, inventory: &Inventory, published: Recorded) -> Result<Schemas> {
    let mut publisher = repair(folder, inventory, published, None)?;
    publisher.catch_up()?;
    Ok(publisher.schemas)
}

/// Moves the results that conflict with the plan to the archive.
pub fn archive(folder: &Folder, survey: Survey) -> Result<()> {
    let Survey { inventory, published, stored, conflict } = survey;
    let stored = stored.planned.len() as usize + stored.others.len();
    let archive = folder.dated("archive");
    let schemas = settle(folder, &inventory, published);
    let moved = match conflict {
        Some(Conflict::Parameter { runs, .. }) if runs.len() < stored => {
            rewrite::archive_runs(folder, &schemas?, &runs, &archive)?;
            runs.len()
        }
        _ => {
            // If the inbox could not be published, it goes along as it is.
            if schemas.is_err() && folder.inbox().exists() {
                durable::rename(&folder.inbox(), &archive.inbox())?;
            }
            rewrite::archive_all(folder, &archive)?;
            stored
        }
    };
    tracing::info!("moved {} to {}", syrinx_sweep::counted(moved, "old run"), archive.root().display());
    Ok(())
}

/// The runs that need these, however indirectly.
fn dependants(plan: &Plan, of: &HashSet<Point>) -> HashSet<Point> {
    let (mut found, mut unexplored) = (HashSet::new(), Vec::from_iter(of.iter().filter_map(|it| plan.locate(*it))));
    while let Some(run) = unexplored.pop() {
        unexplored.extend(plan.dependants(run).filter(|&dependant| found.insert(plan.point(dependant))));
    }
    found
}

/// Archives the runs that `choose` picks from each batch of `runs` and `failures`, and those that were built on
/// them, so that they start afresh.
/// Returns how many, and where they went.
pub fn forget(
    folder: &Folder,
    plan: Option<&Plan>,
    check: impl FnOnce(&Inventory) -> Result<()>,
    choose: impl Fn(&RecordBatch) -> Result<Vec<bool>>,
) -> Result<(usize, Folder)> {
    let _lock = take_over(folder)?;
    let inventory = Inventory::take(folder)?;
    check(&inventory)?;
    let points = |table, only_chosen: bool| -> Result<HashSet<Point>> {
        let mut points = HashSet::new();
        for source in inventory.sources(table) {
            for batch in source.read(&[])? {
                let batch = batch?;
                let marked = rows::points(&batch)?.into_iter().zip(choose(&batch)?);
                points.extend(marked.filter(|it| it.1 || !only_chosen).map(|it| it.0));
            }
        }
        Ok(points)
    };
    let (mut runs, mut restarted) = (points(Table::Runs, true)?, points(Table::Failures, true)?);
    let built_on_them: HashSet<_> = plan.map(|plan| dependants(plan, &runs)).unwrap_or_default();
    if !built_on_them.is_empty() {
        runs.extend(&points(Table::Runs, false)? & &built_on_them);
        restarted.extend(built_on_them);
    }
    let [runs, mut restarted] =
        [runs, restarted].map(|points| HashSet::<RunId>::from_iter(points.into_iter().map(Point::id)));
    let checkpoints = Checkpoints::open(folder.clone(), false)?;
    restarted.retain(|run| checkpoints.has(*run) && !runs.contains(run));
    if runs.is_empty() && restarted.is_empty() {
        let help = "check the values given to `--where`; a failed run counts only if it has a checkpoint";
        return Err(Problem::new("no run matches, so nothing was forgotten", help).into());
    }
    let archive = folder.dated("archive");
    // A checkpoint that outlived its run would bring the distrusted numbers back.
    checkpoints.archive(runs.union(&restarted), &archive)?;
    if !runs.is_empty() {
        let schemas = settle(folder, &inventory, Recorded::published(&inventory, None)?)?;
        rewrite::archive_runs(folder, &schemas, &runs, &archive)?;
    }
    Ok((runs.len() + restarted.len(), archive))
}
