//! The check that a shard passes before it counts.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use syrinx_sweep::format::{EXPERIMENT_KEY, EXPERIMENT_VERSION_KEY, RUN_ID, Role, Table};
use syrinx_sweep::schema::{self, CODE, PerTable, Schemas};
use syrinx_sweep::shard::{Shard, is_inside};
use syrinx_sweep::{Plan, Point, rows};

pub struct Admitted {
    pub points: Vec<Point>,
    schemas: PerTable<Option<SchemaRef>>,
}

impl Admitted {
    /// Makes room for the shard's columns among those accepted so far, or changes nothing.
    pub fn widen(&self, accepted: &mut Schemas) -> Result<()> {
        let mut wider = accepted.clone();
        for table in Table::ALL {
            if let Some(schema) = &self.schemas[table] {
                wider[table] = schema::widen(&wider[table], schema.fields()).map_err(|reason| anyhow!(reason))?;
            }
        }
        *accepted = wider;
        Ok(())
    }
}

/// Reads every value of a shard, so that publishing it later cannot fail on its content.
pub fn admit(path: &Path, plan: &Plan, declared: &Schemas) -> Result<Admitted> {
    let shard = Shard::open(path)?;
    let mut admitted = Admitted { points: Vec::new(), schemas: PerTable::default() };
    ensure!(shard.table(Table::Failures)?.is_none(), "it has a `failures` table");
    // For each run, whether its curve has been seen.
    let mut runs: HashMap<String, bool> = HashMap::new();
    let (mut current, mut large_artifacts, mut names) = (String::new(), 0, HashSet::new());
    for table in [Table::Runs, Table::Curves, Table::Artifacts] {
        let Some(reader) = shard.table(table)? else { continue };
        check_schema(reader.schema(), &declared[table], plan.declaration.runs_program && table != Table::Artifacts)?;
        admitted.schemas[table] = Some(reader.schema().clone());
        for batch in reader.build()? {
            let batch = batch?;
            let ids = rows::texts(&batch, RUN_ID)?.iter().map(Option::unwrap_or_default);
            match table {
                Table::Runs => {
                    for (point, id) in check_runs(&batch, plan)?.into_iter().zip(ids) {
                        ensure!(id == point.id().to_string(), "`{id}` is not a run id");
                        ensure!(runs.insert(id.to_owned(), false).is_none(), "it has run {id} twice");
                        admitted.points.push(point);
                    }
                }
                Table::Curves => {
                    for id in ids {
                        if id != current || id.is_empty() {
                            let seen =
                                runs.get_mut(id).with_context(|| format!("it has a curve but no row for run {id}"))?;
                            ensure!(!std::mem::replace(seen, true), "it has the curve of run {id} in pieces");
                            id.clone_into(&mut current);
                        }
                    }
                }
                _ => {
                    for (id, name) in ids.zip(rows::texts(&batch, "name")?.iter().map(Option::unwrap_or_default)) {
                        ensure!(runs.contains_key(id), "it has an artifact but no row for run {id}");
                        ensure!(
                            is_inside(name) && names.insert(format!("{id}/{name}")),
                            "`{name}` cannot name an artifact"
                        );
                    }
                    large_artifacts += batch.column_by_name("content").map_or(0, Array::null_count);
                }
            }
        }
    }
    ensure!(!admitted.points.is_empty(), "it has no runs");
    ensure!(large_artifacts == shard.large_artifacts(), "its artifacts do not match their table");
    Ok(admitted)
}

fn check_schema(schema: &SchemaRef, declared: &SchemaRef, may_discover: bool) -> Result<()> {
    for key in [EXPERIMENT_KEY, EXPERIMENT_VERSION_KEY] {
        ensure!(schema.metadata().get(key) == declared.metadata().get(key), "it is from another experiment or version");
    }
    let is_given = |name: &String| declared.field_with_name(name).is_ok();
    for field in declared.fields() {
        ensure!(schema.field_with_name(field.name()).is_ok(), "it lacks the column `{}`", field.name());
    }
    for field in schema.fields().iter().filter(|field| !is_given(field.name())) {
        let is_plain = matches!(field.data_type(), DataType::Float64 | DataType::Boolean | DataType::Utf8);
        ensure!(
            may_discover && is_plain && Role::of(field) == Some(Role::Metric),
            "it has the unknown column `{}`",
            field.name()
        );
    }
    let same = schema::widen(declared, schema.fields().iter().filter(|field| is_given(field.name())));
    ensure!(same.as_ref() == Ok(declared), "its columns have other types than the experiment declares");
    Ok(())
}

/// The id of a row must follow from the parameters beside it.
fn check_runs(batch: &RecordBatch, plan: &Plan) -> Result<Vec<Point>> {
    let (points, conditions) = (rows::points(batch)?, rows::Conditions::new(batch, &plan.declaration));
    for (row, point) in points.iter().enumerate() {
        ensure!(
            plan.identity.of(&conditions.row(row)) == point.condition,
            "run {} has other parameters than its id",
            point.id()
        );
        ensure!(plan.locate(*point).is_some(), "run {} is not in the sweep", point.id());
    }
    let mut codes = rows::texts(batch, CODE)?.iter().map(Option::unwrap_or_default);
    ensure!(codes.all(|code| code == plan.code()), "it is from another edit of the program");
    Ok(points)
}
