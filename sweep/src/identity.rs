//! What makes two runs the same run.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::{Declaration, Kind, Value};

/// A hash of the experiment, its version and the parameter values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConditionId(u128);

/// A condition's id combined with a hash of the seed. Given the seed it leads back to the condition, so resuming needs
/// two columns of `runs` and no table of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(u128);

/// A run, by names that outlast a restart and an edit of the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub condition: ConditionId,
    pub seed: u64,
}

fn seed_hash(seed: u64) -> u128 {
    xxh3_128(&seed.to_le_bytes())
}

impl ConditionId {
    /// For hash tables: it is a hash already.
    pub(crate) fn short(self) -> u64 {
        self.0 as u64
    }
}

impl Point {
    pub fn from_id(id: RunId, seed: u64) -> Self {
        Self { condition: ConditionId(id.0 ^ seed_hash(seed)), seed }
    }

    pub fn id(self) -> RunId {
        RunId(self.condition.0 ^ seed_hash(self.seed))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for RunId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(RunId)
    }
}

/// Gives the conditions of one experiment their ids. Stored results depend on every byte of this encoding.
#[derive(Clone, Debug)]
pub struct Identity {
    prefix: Vec<u8>,
    /// Sorted by name, so that the order of declaration does not enter.
    parameters: Vec<Part>,
}

#[derive(Clone, Debug)]
struct Part {
    position: usize,
    name: Vec<u8>,
    neutral: Value,
    is_file: bool,
}

impl Identity {
    pub fn new(declaration: &Declaration) -> Self {
        let mut prefix = framed(&declaration.name);
        prefix.extend(declaration.version.to_le_bytes());
        let mut named: Vec<_> = declaration.parameters.iter().enumerate().collect();
        named.sort_by_key(|(_, parameter)| &parameter.name);
        let part = |(position, parameter): (usize, &crate::Parameter)| Part {
            position,
            name: framed(&parameter.name),
            neutral: parameter.neutral.clone(),
            is_file: parameter.kind == Kind::File,
        };
        Self { prefix, parameters: named.into_iter().map(part).collect() }
    }

    pub fn of(&self, values: &[Value]) -> ConditionId {
        let mut bytes = Vec::with_capacity(1024);
        bytes.extend_from_slice(&self.prefix);
        for part in &self.parameters {
            let value = &values[part.position];
            let (tag, word, text) = match value {
                Value::Null => continue,
                _ if *value == part.neutral => continue,
                Value::Bool(flag) => (b'b', u64::from(*flag), ""),
                Value::Integer(integer) => (b'i', *integer as u64, ""),
                // A program's axis turns from integer to float when a fraction joins it; its old runs stay the same.
                Value::Float(float) if float.fract() == 0.0 && float.abs() < 9e15 => (b'i', *float as i64 as u64, ""),
                Value::Float(float) => (b'f', float.to_bits(), ""),
                Value::Text(text) => {
                    let text = if part.is_file { digest_in(text) } else { text };
                    (b't', text.len() as u64, text)
                }
            };
            bytes.extend_from_slice(&part.name);
            bytes.push(tag);
            bytes.extend_from_slice(&word.to_le_bytes());
            bytes.extend_from_slice(text.as_bytes());
        }
        ConditionId(xxh3_128(&bytes))
    }
}

fn framed(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// The digest in a file parameter's value, `name#digest`.
pub fn digest_in(value: &str) -> &str {
    value.rsplit('#').next().unwrap_or(value)
}

/// 32 hex digits that stand for some content.
pub fn digest(mut content: impl Read) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut content, &mut hasher)?;
    Ok(format!("{:032x}", hasher.digest128()))
}
