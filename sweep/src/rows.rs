//! Between rows of values and Arrow batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, SchemaRef};
use arrow::error::ArrowError;

use crate::format::{RUN_ID, SEED};
use crate::schema::{NEUTRAL_KEY, ONLY_WHEN_KEY};
use crate::{Declaration, Point, Value};

/// A timestamp is given as an integer of its unit.
pub fn array<'a>(data_type: &DataType, values: impl Iterator<Item = &'a Value>) -> Result<ArrayRef, ArrowError> {
    Ok(match data_type {
        DataType::Boolean => Arc::new(values.map(Value::as_bool).collect::<BooleanArray>()),
        DataType::Float64 => Arc::new(values.map(Value::as_float).collect::<Float64Array>()),
        DataType::Utf8 => Arc::new(values.map(Value::as_text).collect::<StringArray>()),
        other => cast(&values.map(Value::as_integer).collect::<Int64Array>(), other)?,
    })
}

pub fn batch(schema: &SchemaRef, rows: &[Vec<Value>]) -> Result<RecordBatch, ArrowError> {
    let fields = schema.fields().iter().enumerate();
    let columns = fields.map(|(place, field)| array(field.data_type(), rows.iter().map(|row| &row[place])));
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
}

/// Null for a type that no parameter or metric has.
pub fn value(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        _ => Value::Null,
    }
}

pub fn texts<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a StringArray, ArrowError> {
    let column = batch.column_by_name(name).and_then(|column| column.as_string_opt());
    column.ok_or_else(|| ArrowError::SchemaError(format!("no text column `{name}`")))
}

/// The run of each row of `runs` or `failures`.
pub fn points(batch: &RecordBatch) -> Result<Vec<Point>, ArrowError> {
    let seeds = batch.column_by_name(SEED).and_then(|column| column.as_primitive_opt::<Int64Type>());
    let seeds = seeds.ok_or_else(|| ArrowError::SchemaError(format!("no integer column `{SEED}`")))?;
    let point = |(id, seed): (Option<&str>, Option<i64>)| Some(Point::from_id(id?.parse().ok()?, seed? as u64));
    let points: Option<_> = texts(batch, RUN_ID)?.iter().zip(seeds).map(point).collect();
    points.ok_or_else(|| ArrowError::ParseError(format!("a row has no valid `{RUN_ID}` and `{SEED}`")))
}

/// Reads the conditions of a batch's rows, in a declaration's order.
pub struct Conditions<'a>(Vec<Result<&'a ArrayRef, &'a Value>>);

impl<'a> Conditions<'a> {
    pub fn new(batch: &'a RecordBatch, declaration: &'a Declaration) -> Self {
        Self(declaration.parameters.iter().map(|it| batch.column_by_name(&it.name).ok_or(&it.neutral)).collect())
    }

    pub fn row(&self, row: usize) -> Vec<Value> {
        self.0.iter().map(|column| column.map_or_else(Value::clone, |array| value(array, row))).collect()
    }
}

/// The same rows under a schema that has grown since they were written.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for field in schema.fields() {
        columns.push(match (batch.column_by_name(field.name()), noted::<Value>(field, NEUTRAL_KEY)?) {
            (Some(column), _) => cast(column, field.data_type())?,
            (None, None) => new_null_array(field.data_type(), batch.num_rows()),
            (None, Some(neutral)) => {
                let only_when = noted::<(String, Vec<Value>)>(field, ONLY_WHEN_KEY)?;
                let only_when =
                    only_when.and_then(|(other, values)| Some((columns.get(schema.index_of(&other).ok()?)?, values)));
                let applies =
                    |row| only_when.as_ref().is_none_or(|(other, values)| values.contains(&value(other, row)));
                array(
                    field.data_type(),
                    (0..batch.num_rows()).map(|row| if applies(row) { &neutral } else { &Value::Null }),
                )?
            }
        });
    }
    RecordBatch::try_new(schema.clone(), columns)
}

fn noted<T: serde::de::DeserializeOwned>(field: &Field, key: &str) -> Result<Option<T>, ArrowError> {
    let json = field.metadata().get(key);
    json.map_or(Ok(None), |json| serde_json::from_str(json)).map_err(|it| ArrowError::JsonError(it.to_string()))
}
