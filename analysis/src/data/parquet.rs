//! Parquet files read as one table, a column at a time.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use arrow::array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use rayon::prelude::*;
use syrinx_sweep::format::{FORMAT_KEY, FORMAT_VERSION};
use syrinx_sweep::{Value, ValueType, schema};

use crate::error::{Error, Result};

/// Below this many rows, starting threads costs more than it saves.
pub const WORTH_THREADS: usize = 20_000;

pub struct ParquetFile {
    pub path: PathBuf,
    pub footer: ArrowReaderMetadata,
    /// If it is in memory, and `path` only says where it came from.
    content: Option<Bytes>,
}

pub enum Content {
    File(File),
    Memory(Bytes),
}

impl Length for Content {
    fn len(&self) -> u64 {
        match self {
            Content::File(file) => Length::len(file),
            Content::Memory(bytes) => Length::len(bytes),
        }
    }
}

impl ChunkReader for Content {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self {
            Content::File(file) => Box::new(file.get_read(start)?),
            Content::Memory(bytes) => Box::new(bytes.get_read(start)?),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self {
            Content::File(file) => file.get_bytes(start, length),
            Content::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

impl ParquetFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let footer = ArrowReaderMetadata::load(&file, Default::default()).map_err(|it| Error::unreadable(&path, it))?;
        let opened = Self { path, footer, content: None };
        match opened.metadata(FORMAT_KEY).and_then(|version| version.parse::<u32>().ok()) {
            Some(version) if version > FORMAT_VERSION => Err(Error::input(
                format!(
                    "{} has results format {version}, but this build reads {FORMAT_VERSION}",
                    opened.path.display()
                ),
                "upgrade Syrinx",
            )),
            _ => Ok(opened),
        }
    }

    pub fn in_memory(path: PathBuf, bytes: Bytes) -> Result<Self> {
        let footer =
            ArrowReaderMetadata::load(&bytes, Default::default()).map_err(|it| Error::unreadable(&path, it))?;
        Ok(Self { path, footer, content: Some(bytes) })
    }

    pub fn len(&self) -> usize {
        self.footer.metadata().file_metadata().num_rows() as usize
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.footer.schema().metadata.get(key).map(String::as_str)
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.footer.schema().fields().iter().map(AsRef::as_ref)
    }

    pub fn row_groups(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.fields().position(|it| it.name() == name).ok_or_else(|| self.unreadable(format!("it has no `{name}`")))
    }

    /// A reader of some columns, which it returns in the file's order.
    pub fn reader(
        &self,
        footer: &ArrowReaderMetadata,
        columns: &[usize],
    ) -> Result<ParquetRecordBatchReaderBuilder<Content>> {
        let file = match &self.content {
            Some(bytes) => Content::Memory(bytes.clone()),
            None => Content::File(File::open(&self.path).map_err(|cause| self.unreadable(cause))?),
        };
        let projection = ProjectionMask::roots(footer.parquet_schema(), columns.iter().copied());
        Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer.clone()).with_projection(projection))
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        Error::unreadable(&self.path, cause)
    }

    fn column(&self, name: &str, as_type: &DataType) -> Result<Vec<ArrayRef>> {
        let Some(index) = self.position(name).ok().filter(|_| self.len() > 0) else {
            return Ok(vec![new_null_array(as_type, self.len())]);
        };
        let reader = self.reader(&self.footer, &[index])?.with_batch_size(1 << 16).build();
        let batches = reader.map_err(|cause| self.unreadable(cause))?;
        let arrays = batches.map(|batch| convert(batch?.column(0), as_type));
        arrays.collect::<Result<_, _>>().map_err(|cause| self.unreadable(format!("column `{name}`: {cause}")))
    }

    /// What the footer's statistics show each row group's only value to be, or `None` where they show no such thing.
    fn only_values(&self, name: &str) -> impl Iterator<Item = Option<Value>> {
        let leaf = self.footer.parquet_schema().columns().iter().position(|column| column.path().parts() == [name]);
        self.footer.metadata().row_groups().iter().filter(|group| group.num_rows() > 0).map(move |group| {
            let statistics = group.column(leaf?).statistics()?;
            match statistics.null_count_opt()? {
                0 if statistics.min_is_exact() && statistics.min_bytes_opt()? == statistics.max_bytes_opt()? => {
                    match statistics {
                        Statistics::Boolean(it) => Some(Value::Bool(*it.min_opt()?)),
                        Statistics::Int64(it) => Some(Value::Integer(*it.min_opt()?)),
                        Statistics::Double(it) => Some(Value::Float(*it.min_opt()?)),
                        Statistics::ByteArray(it) => it.min_opt()?.as_utf8().ok().map(Value::from),
                        _ => None,
                    }
                }
                nulls => (nulls == group.num_rows() as u64).then_some(Value::Null),
            }
        })
    }
}

/// A column of all the files, one after another. It is null in a file that lacks it.
pub fn column(files: &[ParquetFile], name: &str, value_type: ValueType) -> Result<ArrayRef> {
    let as_type = schema::data_type(value_type);
    let read = |file: &ParquetFile| file.column(name, &as_type);
    let parts: Result<Vec<_>> = match files.iter().map(ParquetFile::len).sum::<usize>() >= WORTH_THREADS {
        true => files.par_iter().map(read).collect(),
        false => files.iter().map(read).collect(),
    };
    let parts = parts?;
    match parts.iter().flatten().map(AsRef::as_ref).collect::<Vec<&dyn Array>>().as_slice() {
        [] => Ok(new_empty_array(&as_type)),
        parts => concat(parts).map_err(|cause| files[0].unreadable(cause)),
    }
}

/// A parameter's value, if the footers show that it has just one. Most of a sweep's parameters need no more reading.
pub fn only_value(files: &[ParquetFile], name: &str) -> Option<Value> {
    let mut values = files.iter().flat_map(|file| file.only_values(name));
    let first = values.next()??;
    values.all(|value| value.as_ref() == Some(&first)).then_some(first)
}

/// `None` for lists, structs and bytes.
pub fn value_type(data_type: &DataType) -> Option<ValueType> {
    match data_type {
        DataType::Boolean => Some(ValueType::Bool),
        DataType::Dictionary(_, values) => value_type(values),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(ValueType::Text),
        other if other.is_integer() => Some(ValueType::Integer),
        other if other.is_numeric() => Some(ValueType::Float),
        other => other.is_temporal().then_some(ValueType::Text),
    }
}

pub fn convert(array: &ArrayRef, as_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let strict = CastOptions { safe: false, ..Default::default() };
    match array.data_type() {
        same if same == as_type => Ok(array.clone()),
        // By way of its shortest spelling, so that a learning rate of 0.1 is still 0.1.
        DataType::Float32 => cast_with_options(&cast_with_options(array, &DataType::Utf8, &strict)?, as_type, &strict),
        DataType::Timestamp(unit, Some(_)) => {
            convert(&cast_with_options(array, &DataType::Timestamp(*unit, None), &strict)?, as_type)
        }
        _ => cast_with_options(array, as_type, &strict),
    }
}
