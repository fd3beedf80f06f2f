//! One declared parameter: its type, range and default, and what it accepts.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{Value, ValueType, nearest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Bool,
    Integer(RangeInclusive<i64>),
    Float(Bound<f64>, Bound<f64>),
    Choice(Vec<String>),
    Text,
    /// A path in the sweep file, and `name#digest` in results: the content is part of a run's identity, the path is not.
    File,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub meaning: String,
    pub kind: Kind,
    pub default: Value,
    /// It is null unless the named, earlier parameter has one of these values, so that it makes no false replicates.
    pub only_when: Option<(String, Vec<Value>)>,
    /// The value that gives the behaviour from before the parameter existed. It is left out of run identity.
    pub neutral: Value,
    /// For the user's program: the values that the sweep file wrote as integers among floats.
    pub integers: BTreeSet<i64>,
}

/// Why a value or a combination of values cannot run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct Invalid {
    /// The parameters at fault, the likeliest first, so that the error can point at their lines.
    pub parameters: Vec<String>,
    pub problem: String,
    pub remedy: String,
}

impl Invalid {
    pub fn new(parameters: &[&str], problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        let parameters = parameters.iter().map(|&name| name.to_owned()).collect();
        Self { parameters, problem: problem.into(), remedy: remedy.into() }
    }
}

impl Parameter {
    pub fn new(name: &str, kind: Kind, default: impl Into<Value>) -> Self {
        let (name, default) = (name.to_owned(), default.into());
        Self {
            name,
            meaning: String::new(),
            kind,
            default,
            only_when: None,
            neutral: Value::Null,
            integers: BTreeSet::new(),
        }
    }

    pub fn bool(name: &str, default: bool) -> Self {
        Self::new(name, Kind::Bool, default)
    }

    pub fn integer(name: &str, default: i64, range: RangeInclusive<i64>) -> Self {
        Self::new(name, Kind::Integer(range), default)
    }

    pub fn float(name: &str, default: f64, range: impl RangeBounds<f64>) -> Self {
        Self::new(name, Kind::Float(range.start_bound().cloned(), range.end_bound().cloned()), default)
    }

    pub fn choice(name: &str, default: &str, choices: &[&str]) -> Self {
        Self::new(name, Kind::Choice(choices.iter().map(|&choice| choice.to_owned()).collect()), default)
    }

    /// Null unless the sweep names a file.
    pub fn file(name: &str) -> Self {
        Self::new(name, Kind::File, Value::Null)
    }

    pub fn meaning(self, meaning: &str) -> Self {
        Self { meaning: meaning.trim().to_owned(), ..self }
    }

    pub fn only_when(self, other: &str, choices: &[&str]) -> Self {
        Self { only_when: Some((other.to_owned(), choices.iter().map(|&choice| choice.into()).collect())), ..self }
    }

    /// For a parameter added after results were stored. Never change `value`, whatever the default becomes.
    pub fn neutral_at(self, value: impl Into<Value>) -> Self {
        Self { neutral: value.into(), ..self }
    }

    pub fn value_type(&self) -> ValueType {
        match self.kind {
            Kind::Bool => ValueType::Bool,
            Kind::Integer(_) => ValueType::Integer,
            Kind::Float(..) => ValueType::Float,
            Kind::Choice(_) | Kind::Text | Kind::File => ValueType::Text,
        }
    }

    /// A program may read `1` and `1.0` differently, so `1` stays `1` when a fraction joins its axis.
    pub fn as_written(&self, value: &Value) -> Value {
        match value {
            Value::Float(float) if float.fract() == 0.0 && self.integers.contains(&(*float as i64)) => {
                Value::Integer(*float as i64)
            }
            other => other.clone(),
        }
    }

    /// The values that it takes, in words.
    pub fn range(&self) -> String {
        match &self.kind {
            Kind::Bool => "true or false".to_owned(),
            Kind::Integer(range) => format!("{} to {}", range.start(), range.end()),
            Kind::Float(Bound::Included(low), Bound::Included(high)) => format!("{low:?} to {high:?}"),
            Kind::Float(Bound::Unbounded, Bound::Unbounded) => "any finite number".to_owned(),
            Kind::Float(low, high) => {
                let words = |bound: &Bound<f64>, closed: &str, open: &str| match bound {
                    Bound::Included(limit) => Some(format!("{closed} {limit:?}")),
                    Bound::Excluded(limit) => Some(format!("{open} {limit:?}")),
                    Bound::Unbounded => None,
                };
                let ends = [words(low, "at least", "above"), words(high, "at most", "below")];
                ends.into_iter().flatten().collect::<Vec<_>>().join(" and ")
            }
            Kind::Choice(choices) => choices.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>().join(" or "),
            Kind::Text => "any text".to_owned(),
            Kind::File => "a path".to_owned(),
        }
    }

    /// Checks a value and gives it its one spelling, so that `1`, `1.0` and `1e0` are the same run.
    pub fn accept(&self, value: &Value) -> Result<Value, Invalid> {
        let typed = match (self.value_type(), value) {
            (ValueType::Float, Value::Integer(integer)) => Value::Float(*integer as f64),
            // Adding zero turns -0.0 into 0.0.
            (ValueType::Float, Value::Float(float)) => Value::Float(float + 0.0),
            (ValueType::Integer, Value::Float(float)) if float.fract() == 0.0 && float.abs() < 9e15 => {
                Value::Integer(*float as i64)
            }
            (wanted, _) if value.value_type() == Some(wanted) => value.clone(),
            _ => return Err(self.wrong_type(value)),
        };
        let allowed = match (&self.kind, &typed) {
            (Kind::Integer(range), Value::Integer(integer)) => range.contains(integer),
            (Kind::Float(low, high), Value::Float(float)) => float.is_finite() && (*low, *high).contains(float),
            (Kind::Choice(choices), Value::Text(text)) => choices.iter().any(|choice| **choice == **text),
            _ => true,
        };
        if allowed { Ok(typed) } else { Err(self.out_of_range(&typed)) }
    }

    fn wrong_type(&self, value: &Value) -> Invalid {
        let numeric = matches!(self.value_type(), ValueType::Integer | ValueType::Float);
        let remedy = match value {
            Value::Text(text) if numeric && text.parse::<f64>().is_ok() => format!("write it without quotes: {text}"),
            _ => format!("`{}` takes {}", self.name, self.range()),
        };
        let given = value.value_type().map_or("null".to_owned(), |it| it.to_string());
        let problem = format!("`{}` has type {}, but {} is {given}", self.name, self.value_type(), value.quoted());
        Invalid::new(&[&self.name], problem, remedy)
    }

    fn out_of_range(&self, value: &Value) -> Invalid {
        let mut remedy = format!("`{}` takes {}", self.name, self.range());
        if let (Kind::Choice(choices), Value::Text(text)) = (&self.kind, value)
            && let Some(near) = nearest(text, choices.iter().map(String::as_str)).first()
        {
            remedy = format!("did you mean {near:?}? {remedy}");
        }
        Invalid::new(&[&self.name], format!("`{}` cannot be {}", self.name, value.quoted()), remedy)
    }
}
