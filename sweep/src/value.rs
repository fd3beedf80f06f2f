//! The value of one parameter or final metric.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Bool,
    Integer,
    Float,
    Text,
}

#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Serialize)]
#[serde(untagged)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Arc<str>),
}

impl Value {
    /// From a command line: as TOML would read it, or else as text.
    pub fn parse(text: &str) -> Self {
        // TOML has no `.5`, but people type it.
        let number = || text.parse().ok().filter(|_| text.contains('.')).map(Value::Float);
        let toml = toml::de::ValueDeserializer::parse(text).and_then(Value::deserialize).ok();
        toml.or_else(number).unwrap_or_else(|| text.into())
    }

    pub fn value_type(&self) -> Option<ValueType> {
        match self {
            Value::Null => None,
            Value::Bool(_) => Some(ValueType::Bool),
            Value::Integer(_) => Some(ValueType::Integer),
            Value::Float(_) => Some(ValueType::Float),
            Value::Text(_) => Some(ValueType::Text),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Value::Integer(integer) = self { Some(*integer) } else { None }
    }

    /// Integers count as floats.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Integer(integer) => Some(*integer as f64),
            Value::Float(float) => Some(*float),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    /// As a sweep file spells it, so that `1`, `1.0` and `"1"` look different.
    pub fn quoted(&self) -> String {
        match self {
            Value::Text(text) => format!("{text:?}"),
            other => other.to_string(),
        }
    }
}

/// By hand, because deriving it formats an error for each variant that it tries, and a task holds many values.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ValueVisitor;
        impl Visitor<'_> for ValueVisitor {
            type Value = Value;
            crate::visit_scalars!(std::convert::identity);

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number, text, true, false or null")
            }
        }
        deserializer.deserialize_any(ValueVisitor)
    }
}

/// The methods of a serde visitor that reads a [`Value`] and passes it to `$wrap`. Integers beyond 64 bits become floats.
#[macro_export]
macro_rules! visit_scalars {
    ($wrap:path) => {
        $crate::visit_scalars! { $wrap:
            visit_bool(bool) => $crate::Value::Bool,
            visit_i64(i64) => $crate::Value::Integer,
            visit_u64(u64) => |it: u64| i64::try_from(it).map_or($crate::Value::Float(it as f64), $crate::Value::Integer),
            visit_i128(i128) => |it| $crate::Value::Float(it as f64),
            visit_u128(u128) => |it| $crate::Value::Float(it as f64),
            visit_f64(f64) => $crate::Value::Float,
            visit_str(&str) => $crate::Value::from,
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok($wrap($crate::Value::Null))
        }
    };
    ($wrap:path: $($method:ident($type:ty) => $convert:expr,)+) => {
        $(fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok($wrap($convert(value)))
        })+
    };
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => f.write_str("null"),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Integer(integer) => write!(f, "{integer}"),
            Value::Float(float) => write!(f, "{float:?}"),
            Value::Text(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ValueType::Bool => "boolean",
            ValueType::Integer => "integer",
            ValueType::Float => "float",
            ValueType::Text => "text",
        })
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Value::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        Value::Integer(integer)
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Value::Float(float)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}
