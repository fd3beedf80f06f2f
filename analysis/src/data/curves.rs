//! Streams a results folder's curves, so that memory holds only what the caller keeps of them.

use std::path::Path;
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Float64Type, Int32Type, Int64Type, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection, RowSelector};
use rayon::prelude::*;
use syrinx_sweep::format::{RUN_ID, Role, Table};

use super::dataset::open_table;
use super::parquet::{ParquetFile, convert};
use super::{Dataset, Heading, Row};
use crate::error::{Error, Result};

const BATCH: usize = 1 << 15;

pub struct Curves {
    files: Vec<ParquetFile>,
    pub step: Heading,
    pub metrics: Vec<Heading>,
    /// Columns of text, which nothing here splits a curve by.
    pub labels: Vec<String>,
}

/// Adjacent rows of one run, or of runs that are not wanted.
struct Stretch {
    run: Option<Row>,
    length: usize,
}

impl Curves {
    /// `None` if the folder has no curves.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let mut files = open_table(Table::Curves, folder)?;
        files.retain(|file| file.len() > 0);
        let headings: Vec<Heading> = files.iter().take(1).flat_map(ParquetFile::fields).map(Heading::of).collect();
        let step = headings.iter().find(|heading| heading.role == Some(Role::Step)).cloned();
        Ok(step.map(|step| Self {
            files,
            step,
            labels: headings
                .iter()
                .filter(|it| it.role == Some(Role::Metric) && !it.is_numeric_metric())
                .map(|it| it.name.clone())
                .collect(),
            metrics: headings.into_iter().filter(Heading::is_numeric_metric).collect(),
        }))
    }

    /// The same curves, from one file only. `None` if it lacks `metric`.
    pub(super) fn only(&self, file: ParquetFile, metric: &str) -> Option<Self> {
        let (step, metrics, labels) = (self.step.clone(), self.metrics.clone(), self.labels.clone());
        file.position(metric).is_ok().then(|| Self { files: vec![file], step, metrics, labels })
    }

    pub fn points(&self) -> usize {
        self.files.iter().map(ParquetFile::len).sum()
    }

    pub fn metric(&self, name: &str) -> Result<&Heading> {
        self.metrics.iter().find(|heading| heading.name == name).ok_or_else(|| {
            let help = crate::error::suggest(name, "curves", self.metrics.iter().map(|it| it.name.as_str()));
            Error::input(format!("there is no curve `{name}`"), help)
        })
    }

    /// Folds each point of the curves of `runs` into a `T`, skipping steps at which `metric` was not reported.
    /// A run that spans row groups comes back in several pieces, which are adjacent and in order.
    pub fn read<T: Default + Send>(
        &self,
        data: &Dataset,
        runs: &[Row],
        metric: &str,
        add: impl Fn(&mut T, i64, f64) + Sync,
    ) -> Result<Vec<(Row, T)>> {
        let ids = data.frame.array(RUN_ID)?;
        let id_of = |run: Row| Some((ids.as_string_opt::<i32>()?.value(run as usize), run));
        self.read_ids(&runs.iter().filter_map(|&run| id_of(run)).collect(), metric, add)
    }

    pub(super) fn read_ids<T: Default + Send>(
        &self,
        wanted: &AHashMap<&str, Row>,
        metric: &str,
        add: impl Fn(&mut T, i64, f64) + Sync,
    ) -> Result<Vec<(Row, T)>> {
        let row_groups = |file| (0..ParquetFile::row_groups(file)).map(move |group| (file, group));
        let read = |(file, group)| self.fold(file, group, stretches(file, group, wanted)?, metric, &add);
        let all: Vec<(&ParquetFile, usize)> = self.files.iter().flat_map(row_groups).collect();
        Ok(all.into_par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn fold<T: Default>(
        &self,
        file: &ParquetFile,
        group: usize,
        mut stretches: Vec<Stretch>,
        metric: &str,
        add: &impl Fn(&mut T, i64, f64),
    ) -> Result<Vec<(Row, T)>> {
        let mut pieces: Vec<(Row, T)> = stretches.iter().filter_map(|it| Some((it.run?, T::default()))).collect();
        if pieces.is_empty() {
            return Ok(pieces);
        }
        let selector = |it: &Stretch| RowSelector { row_count: it.length, skip: it.run.is_none() };
        let selection: RowSelection = stretches.iter().map(selector).collect();
        stretches.retain(|stretch| stretch.run.is_some());
        let columns = [file.position(&self.step.name)?, file.position(metric)?];
        let reader = file.reader(&file.footer, &columns)?.with_row_groups(vec![group]).with_row_selection(selection);
        let (mut current, mut seen) = (0, Vec::new());
        for batch in reader.with_batch_size(BATCH).build().map_err(|cause| file.unreadable(cause))? {
            let batch = batch.map_err(|cause| file.unreadable(cause))?;
            let column = |index, as_type| convert(batch.column(index), &as_type).map_err(|it| file.unreadable(it));
            let step_comes_second = usize::from(columns[0] > columns[1]);
            let steps = column(step_comes_second, DataType::Int64)?;
            let values = column(1 - step_comes_second, DataType::Float64)?;
            let mut points = steps.as_primitive::<Int64Type>().iter().zip(values.as_primitive::<Float64Type>());
            while points.len() > 0 {
                let taken = stretches[current].length.min(points.len());
                for point in points.by_ref().take(taken) {
                    if let (Some(step), Some(value)) = point {
                        add(&mut pieces[current].1, step, value);
                        seen.push(step);
                    }
                }
                stretches[current].length -= taken;
                if stretches[current].length == 0 {
                    self.check_once_each(&mut seen, metric)?;
                    seen.clear();
                    current += 1;
                }
            }
        }
        Ok(pieces)
    }

    /// Two values of one run at a step, such as two folds or two splits, would count as two runs.
    fn check_once_each(&self, steps: &mut [i64], metric: &str) -> Result<()> {
        steps.sort_unstable();
        steps.windows(2).find(|pair| pair[0] == pair[1]).map_or(Ok(()), |pair| {
            Err(Error::input(
                format!("a run has more than one `{metric}` at {} {}", self.step.name, pair[0]),
                format!("report each under its own name, such as `train.{metric}`, or pick rows from curves/ with SQL"),
            ))
        })
    }

    pub fn note_on_labels(&self) -> Option<String> {
        let names = crate::words::list(&self.labels);
        (!self.labels.is_empty())
            .then(|| format!("The text reported with the steps ({names}) is ignored: all rows of a run are one curve."))
    }
}

/// Whose rows a row group holds. The ids are read as a dictionary, so each is looked up once, not once a row.
fn stretches(file: &ParquetFile, group: usize, wanted: &AHashMap<&str, Row>) -> Result<Vec<Stretch>> {
    let column = file.position(RUN_ID)?;
    let mut fields: Vec<Field> = file.fields().cloned().collect();
    fields[column].set_data_type(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    let footer =
        ArrowReaderMetadata::try_new(file.footer.metadata().clone(), options).map_err(|it| file.unreadable(it))?;
    let reader = file.reader(&footer, &[column])?.with_row_groups(vec![group]).with_batch_size(BATCH);

    let mut stretches: Vec<Stretch> = Vec::new();
    for batch in reader.build().map_err(|cause| file.unreadable(cause))? {
        let batch = batch.map_err(|cause| file.unreadable(cause))?;
        let ids = batch.column(0).as_dictionary::<Int32Type>();
        for same in ids.keys().values().chunk_by(|a, b| a == b) {
            let run = wanted.get(ids.values().as_string::<i32>().value(same[0] as usize)).copied();
            match stretches.last_mut() {
                Some(last) if last.run == run => last.length += same.len(),
                _ => stretches.push(Stretch { run, length: same.len() }),
            }
        }
    }
    Ok(stretches)
}
