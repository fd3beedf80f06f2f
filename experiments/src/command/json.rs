//! One line of JSON as Python writes it, flattened to named values.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use syrinx_sweep::Value;

/// Far above real use, and far below what would overflow the parser's stack.
const DEEPEST: usize = 100;

/// Like `serde_json::Value`, which cannot hold NaN and Infinity.
enum Json {
    Plain(Value),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

#[derive(Clone, Copy)]
struct JsonVisitor {
    depth: usize,
}

impl JsonVisitor {
    fn inner<E: Error>(self) -> Result<Self, E> {
        match self.depth {
            ..DEEPEST => Ok(Self { depth: self.depth + 1 }),
            _ => Err(E::custom(format_args!("nested more than {DEEPEST} deep"))),
        }
    }
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;
    syrinx_sweep::visit_scalars!(Json::Plain);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Json, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| pairs.next_entry_seed(PhantomData, inner).transpose())
            .collect::<Result<_, _>>()
            .map(Json::Object)
    }
}

impl<'de> DeserializeSeed<'de> for JsonVisitor {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor { depth: 0 })
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pair = |(name, value): &(String, Json)| format!("{}:{value}", serde_json::json!(name));
        match self {
            Json::Plain(Value::Float(float)) if !float.is_finite() => {
                f.write_str(&float.to_string().replace("inf", "Infinity"))
            }
            Json::Plain(value) => write!(f, "{}", serde_json::json!(value)),
            Json::List(items) => write!(f, "[{}]", items.iter().map(Json::to_string).collect::<Vec<_>>().join(",")),
            Json::Object(pairs) => write!(f, "{{{}}}", pairs.iter().map(pair).collect::<Vec<_>>().join(",")),
        }
    }
}

/// Nested objects get dotted names, a list becomes its JSON text, and null is nothing reported.
pub fn named_values(line: &str) -> Result<Vec<(String, Value)>, String> {
    let Json::Object(pairs) = json5::from_str(line).map_err(|error| format!("it is not JSON ({error})"))? else {
        return Err("it is not a JSON object, such as {\"loss\": 0.5}".to_owned());
    };
    let mut values = Vec::new();
    flatten("", pairs, &mut values);
    Ok(values)
}

fn flatten(prefix: &str, pairs: Vec<(String, Json)>, into: &mut Vec<(String, Value)>) {
    for (name, value) in pairs {
        let name = if prefix.is_empty() { name } else { format!("{prefix}.{name}") };
        match value {
            Json::Plain(Value::Null) => {}
            Json::Plain(value) => into.push((name, value)),
            Json::Object(pairs) => flatten(&name, pairs, into),
            list => into.push((name, list.to_string().as_str().into())),
        }
    }
}
