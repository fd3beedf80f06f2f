//! A table whose columns are read when first asked for, as labels or as numbers.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, UInt32Array};
use arrow::datatypes::{DataType, Field};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use syrinx_sweep::ValueType;
use syrinx_sweep::format::{MEANING_KEY, Role};

use super::csv::CsvTable;
use super::parquet::{self, ParquetFile};
use super::spelling::{self, DecimalMark};
use super::{Factor, Row};
use crate::error::{Error, Result};
use crate::words;

const MOST_ROWS: usize = 100_000_000;
const MOST_COLUMNS: usize = 20_000;

pub(super) fn check_shape(rows: usize, columns: usize) -> Result<()> {
    let mut limits = [(rows, MOST_ROWS, "row"), (columns, MOST_COLUMNS, "column")].into_iter();
    let Some((count, most, kind)) = limits.find(|(count, most, _)| count > most) else { return Ok(()) };
    Err(Error::input(
        format!("the data has {}, and the limit is {}", words::count(count, kind), words::thousands(most as u64)),
        format!("save the {kind}s that you need in a file of their own"),
    ))
}

#[derive(Clone, Debug)]
pub struct Heading {
    pub name: String,
    /// `None` in another tool's file.
    pub role: Option<Role>,
    pub meaning: Option<String>,
    /// `None` in a CSV, and for what is not a plain value.
    pub value_type: Option<ValueType>,
}

impl Heading {
    pub(super) fn of(field: &Field) -> Self {
        Self {
            name: field.name().clone(),
            role: Role::of(field),
            meaning: field.metadata().get(MEANING_KEY).cloned(),
            value_type: parquet::value_type(field.data_type()),
        }
    }

    pub fn is_numeric_metric(&self) -> bool {
        self.role == Some(Role::Metric) && self.value_type.is_some_and(|it| it != ValueType::Text)
    }
}

enum Source {
    Csv(CsvTable),
    Parquet(Vec<ParquetFile>),
    /// Rows of curves, with the columns of their runs and then their own.
    Steps {
        runs: Box<Frame>,
        run_of_row: UInt32Array,
        own: Vec<ArrayRef>,
    },
}

pub struct Frame {
    pub headings: Vec<Heading>,
    source: Source,
    len: usize,
    factors: Vec<OnceLock<Factor>>,
    numbers: Vec<OnceLock<Float64Array>>,
}

/// Whether two names differ only as a retyped header might.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    let plain = |it: char| if " -".contains(it) { '_' } else { it }.to_lowercase();
    a.trim().chars().flat_map(plain).eq(b.trim().chars().flat_map(plain))
}

impl Frame {
    fn new(headings: Vec<Heading>, source: Source, len: usize) -> Self {
        let factors = headings.iter().map(|_| OnceLock::new()).collect();
        let numbers = headings.iter().map(|_| OnceLock::new()).collect();
        Self { headings, source, len, factors, numbers }
    }

    pub(super) fn from_csv(table: CsvTable) -> Result<Self> {
        check_shape(table.len(), 0)?;
        let heading = |name: &String| Heading { name: name.clone(), role: None, meaning: None, value_type: None };
        let (headings, len) = (table.names.iter().map(heading).collect(), table.len());
        Ok(Self::new(headings, Source::Csv(table), len))
    }

    /// The rows of all `files`, with the columns of the first `describing` of them.
    pub(super) fn from_parquet(files: Vec<ParquetFile>, describing: usize) -> Result<Self> {
        let len = files.iter().map(ParquetFile::len).fold(0, usize::saturating_add);
        check_shape(len, files.iter().map(|file| file.fields().count()).max().unwrap_or(0))?;
        let mut places = ahash::AHashMap::new();
        let mut headings: Vec<Heading> = Vec::new();
        for field in files[..describing].iter().flat_map(ParquetFile::fields) {
            let place = *places.entry(field.name().clone()).or_insert(headings.len());
            let Some(known) = headings.get_mut(place) else {
                headings.push(Heading::of(field));
                continue;
            };
            known.value_type = match (known.value_type, parquet::value_type(field.data_type())) {
                (None, only) | (only, None) => only,
                (a, b) if a == b => a,
                (Some(ValueType::Text), _) | (_, Some(ValueType::Text)) => Some(ValueType::Text),
                _ => Some(ValueType::Float),
            };
        }
        Ok(Self::new(headings, Source::Parquet(files), len))
    }

    pub(super) fn with_steps(
        self,
        run_of_row: Vec<Row>,
        own: [Heading; 2],
        steps: Int64Array,
        values: Float64Array,
    ) -> Self {
        let headings = self.headings.iter().cloned().chain(own).collect();
        let (len, own): (_, Vec<ArrayRef>) = (run_of_row.len(), vec![Arc::new(steps), Arc::new(values)]);
        Self::new(headings, Source::Steps { runs: Box::new(self), run_of_row: run_of_row.into(), own }, len)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Heading> {
        self.headings.iter().filter(move |heading| heading.role.as_ref() == Some(&role))
    }

    pub fn heading(&self, name: &str) -> Result<&Heading> {
        Ok(&self.headings[self.position(name)?])
    }

    fn position(&self, name: &str) -> Result<usize> {
        let matching = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.headings.len()).rev().filter(|&index| same(&self.headings[index].name)).collect()
        };
        let exact = matching(&|known| known == name);
        match (if exact.is_empty() { matching(&|known| same_name(known, name)) } else { exact }).as_slice() {
            [] => Err(Error::unknown_column(name, self.headings.iter().map(|it| it.name.as_str()))),
            [only] => Ok(*only),
            // A curve's column hides the run's column of the same name.
            [last, ..] if matches!(self.source, Source::Steps { .. }) => Ok(*last),
            _ => Err(Error::input(format!("more than one column is called `{name}`"), "give each its own name")),
        }
    }

    pub fn factor(&self, name: &str) -> Result<&Factor> {
        let index = self.position(name)?;
        let Heading { name, role, .. } = &self.headings[index];
        cached(&self.factors[index], || match &self.source {
            Source::Steps { runs, run_of_row, .. } if index < runs.headings.len() => {
                Ok(runs.factor(name)?.taken(run_of_row.values()))
            }
            Source::Parquet(files)
                if *role == Some(Role::Parameter)
                    && let Some(value) = parquet::only_value(files, name) =>
            {
                Ok(Factor::constant(name, value))
            }
            _ => Ok(Factor::of(name, &self.array(name)?)),
        })
    }

    /// The column as labels, if it has from two values to half as many as there are rows.
    pub fn repeating(&self, name: &str) -> Option<&Factor> {
        // Sorting a long column of measurements would cost more than the analysis. If it had so few values, a sample of
        // 20√n rows would be expected to repeat about 200 times.
        if self.len > 10_000 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
            let mut rows: Vec<Row> =
                (0..20 * self.len.isqrt()).map(|_| random.random_range(0..self.len as Row)).collect();
            rows.sort_unstable();
            rows.dedup();
            let sample = match &self.source {
                Source::Csv(table) => table.sample(self.position(name).ok()?, &rows),
                _ => arrow::compute::take(&self.array(name).ok()?, &UInt32Array::from(rows), None).ok()?,
            };
            if Factor::of(name, &sample).levels.len() + 50 > sample.len() {
                return None;
            }
        }
        self.factor(name).ok().filter(|factor| (2..=self.len / 2).contains(&factor.levels.len()))
    }

    pub fn factors(&self, names: &[impl AsRef<str>]) -> Result<Vec<&Factor>> {
        names.iter().map(|name| self.factor(name.as_ref())).collect()
    }

    /// Truth values count as 0 and 1.
    pub fn numbers(&self, name: &str) -> Result<&Float64Array> {
        let index = self.position(name)?;
        cached(&self.numbers[index], || {
            if let Source::Csv(table) = &self.source {
                return table.numbers(index);
            }
            let array = self.array(name)?;
            let refuse = |what: String| Error::input(format!("`{name}` {what}"), "choose a column of numbers");
            let Some(texts) = array.as_string_opt::<i32>() else {
                let numbers = parquet::convert(&array, &DataType::Float64).map_err(|it| refuse(it.to_string()))?;
                return Ok(numbers.as_primitive().clone());
            };
            let read = |text: &str| {
                let number = spelling::number(text, DecimalMark::Point).or(spelling::truth(text).map(f64::from));
                number.ok_or_else(|| refuse(format!("holds text, such as {text:?}")))
            };
            texts.iter().map(|text| text.filter(|it| !spelling::is_blank(it)).map(read).transpose()).collect()
        })
    }

    /// A column as `Boolean`, `Int64`, `Float64` or `Utf8`, read afresh.
    pub(super) fn array(&self, name: &str) -> Result<ArrayRef> {
        let index = self.position(name)?;
        let heading = &self.headings[index];
        match &self.source {
            Source::Csv(table) => Ok(table.labels(index)),
            Source::Parquet(files) => match heading.value_type {
                Some(value_type) => parquet::column(files, &heading.name, value_type),
                None => {
                    Err(Error::input(format!("`{name}` holds no plain values"), "choose numbers, text or booleans"))
                }
            },
            Source::Steps { runs, run_of_row, own } => match index.checked_sub(runs.headings.len()) {
                Some(index) => Ok(own[index].clone()),
                None => arrow::compute::take(&runs.array(name)?, run_of_row, None)
                    .map_err(|cause| Error::input(cause.to_string(), "narrow the runs with `--where`")),
            },
        }
    }
}

fn cached<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(loaded) => Ok(loaded),
        None => load().map(|loaded| cell.get_or_init(|| loaded)),
    }
}
