//! The columns of each table, and how they grow.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};

use crate::format::{self, Role, Table};
use crate::{Declaration, Metric, MetricKind, Parameter, Value, ValueType};

/// The value that files from before a parameter existed are given, as JSON.
pub(crate) const NEUTRAL_KEY: &str = "syrinx.neutral";

/// Such a parameter's `only_when`, as JSON: the rows that it does not apply to are given null.
pub(crate) const ONLY_WHEN_KEY: &str = "syrinx.only_when";

pub const CODE: &str = "run_code";

/// Keeps a program that makes up a name at every step from growing the tables without end.
pub const MOST_COLUMNS: usize = 2000;

/// One thing for each table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerTable<T>([T; 4]);

impl<T> PerTable<T> {
    pub fn from_fn(make: impl FnMut(Table) -> T) -> Self {
        Self(Table::ALL.map(make))
    }
}

impl<T> Index<Table> for PerTable<T> {
    type Output = T;

    fn index(&self, table: Table) -> &T {
        &self.0[table as usize]
    }
}

impl<T> IndexMut<Table> for PerTable<T> {
    fn index_mut(&mut self, table: Table) -> &mut T {
        &mut self.0[table as usize]
    }
}

pub type Schemas = PerTable<SchemaRef>;

pub fn field(name: &str, data_type: DataType, role: &Role, meaning: &str) -> Field {
    let mut metadata = role.metadata();
    if !meaning.is_empty() {
        metadata.insert(format::MEANING_KEY.to_owned(), meaning.to_owned());
    }
    Field::new(name, data_type, true).with_metadata(metadata)
}

pub fn data_type(value_type: ValueType) -> DataType {
    match value_type {
        ValueType::Bool => DataType::Boolean,
        ValueType::Integer => DataType::Int64,
        ValueType::Float => DataType::Float64,
        ValueType::Text => DataType::Utf8,
    }
}

pub fn parameter_field(parameter: &Parameter) -> Field {
    let mut field = field(&parameter.name, data_type(parameter.value_type()), &Role::Parameter, &parameter.meaning);
    if parameter.neutral != Value::Null {
        field.metadata_mut().insert(NEUTRAL_KEY.to_owned(), serde_json::json!(parameter.neutral).to_string());
        field.metadata_mut().insert(ONLY_WHEN_KEY.to_owned(), serde_json::json!(parameter.only_when).to_string());
    }
    field
}

pub fn metric_field(metric: &Metric) -> Field {
    let role = match &metric.kind {
        MetricKind::Measured => Role::Metric,
        MetricKind::CensoredAt(column) => Role::Time { censored_at: column.clone() },
        MetricKind::Reference => Role::Reference,
    };
    field(&metric.name, data_type(metric.value_type), &role, &metric.meaning)
}

/// Whether it is a metric that a run reported and no experiment declared.
pub fn is_discovered(field: &Field) -> bool {
    Role::of(field) == Some(Role::Metric) && field.metadata().get(format::MEANING_KEY).is_none()
}

/// Adds the metadata that every file of a results folder has.
pub fn stamped(declaration: &Declaration, fields: Vec<Field>) -> Schema {
    let metadata = [
        (format::FORMAT_KEY, format::FORMAT_VERSION.to_string()),
        (format::EXPERIMENT_KEY, declaration.name.clone()),
        (format::EXPERIMENT_VERSION_KEY, declaration.version.to_string()),
    ];
    Schema::new_with_metadata(fields, HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value))))
}

/// The schemas before any metric is discovered.
pub fn declared(declaration: &Declaration) -> Schemas {
    use DataType::{Binary, Float64, Int64, Timestamp, Utf8};
    let provenance = |name, data_type| field(name, data_type, &Role::Provenance, "");
    let instant = || Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    Schemas::from_fn(|table| {
        let mut fields = vec![field(format::RUN_ID, Utf8, &Role::Id, "")];
        if matches!(table, Table::Runs | Table::Failures) {
            fields.push(field(format::SEED, Int64, &Role::Seed, ""));
            fields.extend(declaration.parameters.iter().map(parameter_field));
        }
        match table {
            Table::Runs => {
                fields.extend(declaration.metrics.iter().map(metric_field));
                fields.extend([provenance("run_started", instant()), provenance("run_seconds", Float64)]);
                fields.extend(["run_worker", "run_device", "run_build", CODE].map(|name| provenance(name, Utf8)));
            }
            Table::Curves => {
                fields.push(field(&declaration.step, Int64, &Role::Step, ""));
                fields.extend(declaration.curves.iter().map(metric_field));
            }
            Table::Failures => {
                fields.push(provenance("attempt", Int64));
                fields.extend(["error", "log", "run_worker"].map(|name| provenance(name, Utf8)));
                fields.push(provenance("failed_at", instant()));
            }
            Table::Artifacts => {
                fields.extend([provenance("name", Utf8), provenance("bytes", Int64), provenance("content", Binary)]);
                fields.push(provenance(format::ARTIFACT_DIGEST, Utf8));
            }
        }
        Arc::new(stamped(declaration, fields))
    })
}

/// `schema` with room for `fields` too; the same `Arc` if it has that already. The error says which two collide.
pub fn widen<'a>(schema: &SchemaRef, fields: impl IntoIterator<Item = &'a FieldRef>) -> Result<SchemaRef, String> {
    let mut wide = schema.fields().to_vec();
    let mut places: HashMap<String, usize> = wide.iter().map(|it| it.name().to_lowercase()).zip(0..).collect();
    let mut changed = false;
    for new in fields {
        let place = *places.entry(new.name().to_lowercase()).or_insert(wide.len());
        let Some(old) = wide.get_mut(place) else {
            wide.push(new.clone());
            changed = true;
            continue;
        };
        let role = |field: &Field| Role::of(field).map_or("column", |role| role.name());
        if old.name() != new.name() || role(old) != role(new) {
            let (new_role, old_role) = (role(new), if role(old) == "metric" { "metric" } else { "column" });
            let old_role = if role(old) == "parameter" { "parameter" } else { old_role };
            return Err(format!(
                "the {new_role} `{}` is named like the {old_role} `{}`, and readers ignore letter case: rename it",
                new.name(),
                old.name()
            ));
        }
        match (old.data_type(), new.data_type()) {
            (old, new) if old == new => {}
            (DataType::Float64, DataType::Int64) => {}
            (DataType::Int64, DataType::Float64) => (*old, changed) = (new.clone(), true),
            (old, other) => {
                let [old, other] = [old, other].map(|data_type| match data_type {
                    DataType::Utf8 => "text",
                    DataType::Boolean => "true or false",
                    _ => "a number",
                });
                return Err(format!("`{}` is {other} here but {old} elsewhere: give it one type", new.name()));
            }
        }
    }
    if !changed {
        return Ok(schema.clone());
    }
    if wide.len() > MOST_COLUMNS {
        return Err(format!("a table may have {MOST_COLUMNS} columns: use fewer names, with `step` for what repeats"));
    }
    // Discovered metrics go by name, so that a table does not depend on which run finished first.
    wide.sort_by_cached_key(|field| match Role::of(field) {
        Some(Role::Id | Role::Seed | Role::Parameter | Role::Step) => (0, None),
        Some(Role::Provenance) => (2, None),
        _ => (1, is_discovered(field).then(|| field.name().clone())),
    });
    Ok(Arc::new(Schema::new_with_metadata(wide, schema.metadata().clone())))
}
