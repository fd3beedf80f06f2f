//! The few columns that decisions read, found by condition and seed.

use std::collections::BTreeSet;
use std::path::Path;

use ahash::{AHashMap, AHashSet};
use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use syrinx_sweep::format::{RUN_ID, Role, SEED, Table};
use syrinx_sweep::{ConditionId, Point, rows};

use super::Side;
use crate::data::open_table;
use crate::error::{Error, Result, suggest};

#[derive(Debug, Default)]
pub struct Results {
    columns: Vec<String>,
    /// Where each run's values start.
    starts: AHashMap<Point, usize>,
    values: Vec<Option<f64>>,
    /// Each condition and column with a value.
    filled: AHashSet<(ConditionId, usize)>,
    /// Every numeric metric that the runs have.
    reported: BTreeSet<String>,
    /// Runs that will have no result for now. A result overrides this.
    pub failed: AHashSet<Point>,
}

impl Results {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a String>) -> Self {
        let columns: BTreeSet<&String> = columns.into_iter().collect();
        Self { columns: columns.into_iter().cloned().collect(), ..Self::default() }
    }

    /// Those that a folder has published.
    pub fn published<'a>(folder: &Path, columns: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let mut results = Self::new(columns);
        for table in [Table::Runs, Table::Failures] {
            for file in open_table(table, folder)? {
                let names = results.columns.iter().map(String::as_str).chain([RUN_ID, SEED]);
                let places: Vec<usize> = names.filter_map(|name| file.position(name).ok()).collect();
                for batch in file.reader(&file.footer, &places)?.build().map_err(|cause| file.unreadable(cause))? {
                    let added = batch.and_then(|batch| match table {
                        Table::Runs => results.add(&batch),
                        _ => rows::points(&batch).map(|points| results.failed.extend(points)),
                    });
                    added.map_err(|cause| file.unreadable(cause))?;
                }
            }
        }
        Ok(results)
    }

    /// Takes in rows of `runs`. Of a run that was executed twice the first result counts, as in the folder.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), arrow::error::ArrowError> {
        let fields = batch.schema_ref().fields().iter();
        let metrics = fields.filter(|it| matches!(Role::of(it), Some(Role::Metric | Role::Time { .. })));
        self.reported.extend(metrics.filter(|it| *it.data_type() != DataType::Utf8).map(|it| it.name().clone()));
        let columns: Vec<_> = self.columns.iter().map(|name| batch.column_by_name(name)).collect();
        for (row, point) in rows::points(batch)?.into_iter().enumerate() {
            let cells = columns.iter().map(|column| rows::value(column.as_ref()?, row).into());
            let number =
                |cell: Option<syrinx_sweep::Value>| cell.and_then(|it| it.as_float().or(it.as_bool().map(f64::from)));
            self.insert(point, cells.map(number));
        }
        Ok(())
    }

    /// One run, with a value for each column in alphabetical order.
    pub fn insert(&mut self, point: Point, values: impl IntoIterator<Item = Option<f64>>) {
        let start = self.values.len();
        if *self.starts.entry(point).or_insert(start) == start {
            self.values.extend(values);
            let filled = self.values[start..].iter().enumerate().filter(|it| it.1.is_some());
            self.filled.extend(filled.map(|(column, _)| (point.condition, column)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it == name)
    }

    pub(super) fn row(&self, point: Point) -> Option<&[Option<f64>]> {
        self.starts.get(&point).map(|&start| &self.values[start..start + self.columns.len()])
    }

    pub(super) fn is_settled(&self, point: Point) -> bool {
        self.starts.contains_key(&point) || self.failed.contains(&point)
    }

    /// A time that no run reached is a result too.
    pub(super) fn has_values(&self, side: &Side) -> bool {
        let column = self.column(side.censored_at.as_ref().unwrap_or(&side.metric));
        column.is_some_and(|column| self.filled.contains(&(side.condition, column)))
    }

    /// Refuses a metric of the user's program that no run has reported as a number.
    pub fn must_have(&self, metric: &str) -> Result<()> {
        if self.is_empty() || self.reported.contains(metric) {
            return Ok(());
        }
        let help = suggest(metric, "metrics", self.reported.iter().map(String::as_str));
        Err(Error::input(format!("`[until_decided]` compares `{metric}`, which no run has reported as a number"), help))
    }
}
