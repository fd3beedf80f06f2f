//! A column as categories in natural order.

use std::cmp::Ordering;
use std::hash::Hash;

use ahash::AHashMap;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use syrinx_sweep::Value;

use super::Row;

#[derive(Debug)]
pub struct Factor {
    pub name: String,
    /// Ascending, with 2 before 16 and null last.
    pub levels: Vec<Value>,
    /// Each row's level. Empty if there is only one.
    codes: Vec<u32>,
}

impl Factor {
    pub(super) fn constant(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), levels: vec![value], codes: Vec::new() }
    }

    /// From an array of `Boolean`, `Int64`, `Float64` or `Utf8`.
    pub(super) fn of(name: &str, array: &ArrayRef) -> Self {
        let (levels, codes) = match array.data_type() {
            DataType::Boolean => encode(array.as_boolean().iter(), Ord::cmp, Value::Bool),
            DataType::Int64 => encode(array.as_primitive::<Int64Type>().iter(), Ord::cmp, Value::Integer),
            DataType::Float64 => {
                let one_spelling = |number: f64| if number.is_nan() { f64::NAN } else { number + 0.0 }.to_bits();
                let bits = array.as_primitive::<Float64Type>().iter().map(|number| number.map(one_spelling));
                let order = |a: &u64, b: &u64| f64::from_bits(*a).total_cmp(&f64::from_bits(*b));
                encode(bits, order, |bits| Value::Float(f64::from_bits(bits)))
            }
            _ => encode(array.as_string::<i32>().iter(), |a, b| natural_order(a, b), Value::from),
        };
        Self { name: name.to_owned(), codes: if levels.len() > 1 { codes } else { Vec::new() }, levels }
    }

    /// The column of a table whose rows repeat these `rows`.
    pub(super) fn taken(&self, rows: &[Row]) -> Self {
        let codes = if self.is_constant() { Vec::new() } else { rows.iter().map(|&row| self.code(row)).collect() };
        Self { name: self.name.clone(), levels: self.levels.clone(), codes }
    }

    pub fn is_constant(&self) -> bool {
        self.codes.is_empty()
    }

    pub fn has_null(&self) -> bool {
        self.levels.last() == Some(&Value::Null)
    }

    pub fn code(&self, row: Row) -> u32 {
        self.codes.get(row as usize).copied().unwrap_or(0)
    }

    pub fn value(&self, row: Row) -> &Value {
        &self.levels[self.code(row) as usize]
    }

    pub fn varies_among(&self, rows: &[Row]) -> bool {
        !self.is_constant() && rows.iter().any(|&row| self.code(row) != self.code(rows[0]))
    }

    /// The codes that occur in `rows`, ascending.
    pub fn codes_among(&self, rows: &[Row]) -> Vec<u32> {
        let mut codes: Vec<u32> = rows.iter().map(|&row| self.code(row)).collect();
        codes.sort_unstable();
        codes.dedup();
        codes
    }
}

fn encode<K: Copy + Eq + Hash>(
    cells: impl Iterator<Item = Option<K>>,
    order: impl Fn(&K, &K) -> Ordering,
    value: impl Fn(K) -> Value,
) -> (Vec<Value>, Vec<u32>) {
    const NULL: u32 = u32::MAX;
    let (mut seen, mut previous, mut has_null) = (AHashMap::new(), None, false);
    let code_of = |cell: Option<K>| match (cell, previous) {
        (None, _) => {
            has_null = true;
            NULL
        }
        // A sweep's rows come in long runs of one condition.
        (Some(key), Some((same, code))) if key == same => code,
        (Some(key), _) => {
            let next = seen.len() as u32;
            let code = *seen.entry(key).or_insert(next);
            previous = Some((key, code));
            code
        }
    };
    let mut codes: Vec<u32> = cells.map(code_of).collect();

    let mut keys: Vec<(K, u32)> = seen.into_iter().collect();
    keys.sort_unstable_by(|a, b| order(&a.0, &b.0));
    let mut ranks = vec![0; keys.len()];
    keys.iter().enumerate().for_each(|(rank, &(_, code))| ranks[code as usize] = rank as u32);
    codes.iter_mut().for_each(|code| *code = ranks.get(*code as usize).copied().unwrap_or(ranks.len() as u32));
    (keys.into_iter().map(|(key, _)| value(key)).chain(has_null.then_some(Value::Null)).collect(), codes)
}

/// Numbers by value and then other text, in which runs of digits count by value too.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|piece| {
            let digits = &piece[piece.iter().take_while(|&&byte| byte == b'0').count()..];
            if piece[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, piece) }
        })
    }
    match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => a.total_cmp(&b),
        (Ok(_), Err(_)) => Ordering::Less,
        (Err(_), Ok(_)) => Ordering::Greater,
        (Err(_), Err(_)) => pieces(a).cmp(pieces(b)),
    }
    .then_with(|| a.cmp(b))
}
