//! How what a folder holds compares with a plan. Nothing here writes.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use roaring::RoaringBitmap;
use syrinx_sweep::format::{EXPERIMENT_KEY, EXPERIMENT_VERSION_KEY, RUN_ID, Role, SEED, Table};
use syrinx_sweep::schema::{self};
use syrinx_sweep::shard::Shard;
use syrinx_sweep::{Plan, Point, Problem, RunId, Stale, Value, rows};

use super::description;
use super::inventory::{self, Inventory};
use super::layout::Folder;

/// A set of runs: a bit for each that is in the plan, and the id of each other one.
#[derive(Clone, Default)]
pub struct Recorded {
    plan: Option<Arc<Plan>>,
    pub planned: RoaringBitmap,
    pub others: HashSet<RunId>,
}

impl Recorded {
    /// False if it was there already.
    pub fn insert(&mut self, point: Point) -> bool {
        match self.plan.as_ref().and_then(|plan| plan.locate(point)) {
            Some(run) => self.planned.insert(run),
            None => self.others.insert(point.id()),
        }
    }

    pub fn published(inventory: &Inventory, plan: Option<Arc<Plan>>) -> Result<Self> {
        let mut recorded = Self { plan, ..Self::default() };
        recorded.add(inventory, true)?;
        Ok(recorded)
    }

    fn add(&mut self, inventory: &Inventory, published: bool) -> Result<()> {
        for source in inventory.sources(Table::Runs).filter(|source| source.is_published == published) {
            for batch in source.read(&[RUN_ID, SEED])? {
                for point in rows::points(&batch?)? {
                    // The inbox may hold a run twice. The published files never do, unless someone has merged two copies.
                    if !self.insert(point) && published {
                        return Err(doubled(inventory, point)?.into());
                    }
                }
            }
        }
        Ok(())
    }
}

fn doubled(inventory: &Inventory, point: Point) -> Result<Problem> {
    let mut files = Vec::new();
    for source in inventory.sources(Table::Runs).filter(|source| source.is_published) {
        for batch in source.read(&[RUN_ID, SEED])? {
            files.extend(rows::points(&batch?)?.contains(&point).then(|| source.path.display().to_string()));
        }
    }
    Ok(Problem::new(
        format!("run {} is recorded more than once, in {}", point.id(), files.join(" and ")),
        "this folder mixes two copies of the results: copy it again into an empty folder, or with `rsync --delete`",
    ))
}

/// Why a folder's results cannot stand beside the plan's.
#[derive(Debug)]
pub enum Conflict {
    /// Another experiment, another version of it, or columns that do not fit.
    Whole(String),
    Parameter {
        example: Stale,
        runs: HashSet<RunId>,
    },
    /// A file of the user's program has changed.
    Code(String),
}

pub struct Survey {
    pub inventory: Inventory,
    pub published: Recorded,
    /// The published runs and those in the inbox.
    pub stored: Recorded,
    pub conflict: Option<Conflict>,
}

impl Survey {
    /// With `keep_code`, results from an earlier edit of the user's program are no conflict.
    pub fn take(folder: &Folder, plan: &Arc<Plan>, keep_code: bool) -> Result<Self> {
        inventory::check_ownership(folder)?;
        let inventory = Inventory::take(folder)?;
        let published = Recorded::published(&inventory, Some(plan.clone()))?;
        let mut stored = published.clone();
        stored.add(&inventory, false)?;
        let mut conflict = other_experiment(&inventory, plan)?;
        if conflict.is_none() && !stored.others.is_empty() {
            conflict = stale_parameters(&inventory, plan, &stored.others)?;
        }
        if conflict.is_none() {
            conflict = unfit_columns(&inventory, plan)?;
        }
        let mut survey = Self { inventory, published, stored, conflict };
        if survey.conflict.is_none() && !keep_code && !survey.is_empty() {
            survey.conflict = description::code_change(folder, plan).map(Conflict::Code);
        }
        Ok(survey)
    }

    pub fn is_empty(&self) -> bool {
        self.stored.planned.is_empty() && self.stored.others.is_empty()
    }
}

fn other_experiment(inventory: &Inventory, plan: &Plan) -> Result<Option<Conflict>> {
    let Some(stored) = inventory.schema(Table::Runs)? else { return Ok(None) };
    let stamp = |key| stored.metadata().get(key).map_or("", String::as_str);
    let (name, version) = (stamp(EXPERIMENT_KEY), stamp(EXPERIMENT_VERSION_KEY));
    let (planned_name, planned_version) = (&plan.declaration.name, plan.declaration.version.to_string());
    Ok(if name != planned_name {
        Some(Conflict::Whole(format!("they are of the experiment `{name}`, not `{planned_name}`")))
    } else {
        let reason =
            format!("they are from version {version} of `{name}`, and version {planned_version} gives other numbers");
        (version != planned_version).then_some(Conflict::Whole(reason))
    })
}

fn unfit_columns(inventory: &Inventory, plan: &Plan) -> Result<Option<Conflict>> {
    let declared = schema::declared(&plan.declaration);
    for table in Table::ALL {
        let mut stored = Vec::from_iter(inventory.schema(table)?);
        for shard in inventory.segments.values().flatten().filter(|_| plan.declaration.runs_program) {
            stored.extend(Shard::open(shard)?.table(table)?.map(|reader| reader.schema().clone()));
        }
        if let Some(reason) = stored.iter().find_map(|stored| schema::widen(stored, declared[table].fields()).err()) {
            return Ok(Some(Conflict::Whole(reason)));
        }
    }
    Ok(None)
}

fn stale_parameters(inventory: &Inventory, plan: &Plan, outside: &HashSet<RunId>) -> Result<Option<Conflict>> {
    let (mut example, mut runs) = (None, HashSet::new());
    let mut latest = None;
    for source in inventory.sources(Table::Runs) {
        for batch in source.read(&[])? {
            let batch = batch?;
            let conditions = rows::Conditions::new(&batch, &plan.declaration);
            for (row, point) in rows::points(&batch)?.into_iter().enumerate() {
                if !outside.contains(&point.id()) {
                    continue;
                }
                // A condition's rows are mostly adjacent.
                latest.take_if(|(condition, _)| *condition != point.condition);
                let (_, stale) = latest.get_or_insert_with(|| {
                    (
                        point.condition,
                        plan.staleness(&conditions.row(row)).or_else(|| dropped_parameter(&batch, row, plan)),
                    )
                });
                if let Some(stale) = stale {
                    example.get_or_insert_with(|| stale.clone());
                    runs.insert(point.id());
                }
            }
        }
    }
    Ok(example.map(|example| Conflict::Parameter { example, runs }))
}

/// A parameter that the row has and the sweep no longer gives to the user's program.
fn dropped_parameter(batch: &RecordBatch, row: usize, plan: &Plan) -> Option<Stale> {
    let mut columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let (field, column) = columns.find(|(field, column)| {
        column.is_valid(row)
            && Role::of(field) == Some(Role::Parameter)
            && plan.declaration.position(field.name()).is_none()
    })?;
    Some(Stale { parameter: field.name().clone(), stored: rows::value(column, row), planned: Value::Null })
}

impl Conflict {
    pub fn problem(&self, folder: &Folder) -> Problem {
        let root = folder.root().display();
        let mut help =
            format!("choose another folder with `--out`, or add `--archive` to move the old results to {root}/archive");
        let reason = match self {
            Conflict::Whole(reason) => reason.clone(),
            Conflict::Parameter { example: Stale { parameter, stored, planned }, runs } => {
                if ![stored, planned].contains(&&Value::Null) && parameter != "command" {
                    help += &format!(
                        ";\nto keep both, have them on an axis, `{parameter} = [{}, {}]` under [grid], without `--set`",
                        stored.quoted(),
                        planned.quoted()
                    );
                }
                let [stored, planned] =
                    [stored, planned].map(|it| if *it == Value::Null { "not set".into() } else { it.quoted() });
                format!(
                    "`{parameter}` was {stored} and is now {planned} ({} affected)",
                    syrinx_sweep::counted(runs.len(), "run")
                )
            }
            Conflict::Code(file) => {
                help += ";\nif the edit cannot change any result, add `--keep-old-results`";
                help += ";\nif the program itself writes that file, list it under `untracked`";
                format!("{file} has changed since they ran")
            }
        };
        Problem::new(format!("{root} holds results that would be mistaken for this sweep's: {reason}"), help)
    }
}
