//! A piece of TOML that remembers where it was written.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};
use toml::Spanned;

use crate::{Problem, Span, Value};

#[derive(Clone, Debug)]
pub enum Node {
    One(Value),
    List(Vec<Spanned<Node>>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Spanned<String>,
    pub node: Spanned<Node>,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    /// Its value, or each value of its list.
    pub fn values(&self) -> Result<Vec<Spanned<Value>>, Problem> {
        let items = match self.node.get_ref() {
            Node::List(items) if items.is_empty() => {
                let help = "give it at least one value, or remove the line";
                return Err(Problem::at(self.node.span(), format!("`{}` has no values", self.name()), help));
            }
            Node::List(items) => items.as_slice(),
            _ => std::slice::from_ref(&self.node),
        };
        let scalar = |item: &Spanned<Node>| match item.get_ref() {
            Node::One(value) => Ok(Spanned::new(item.span(), value.clone())),
            _ => Err(Problem::at(
                item.span(),
                format!("a value of `{}` must be a number, text, true or false", self.name()),
                "to pass a list or a table to your program, write it as text, such as \"64,64\"",
            )),
        };
        items.iter().map(scalar).collect()
    }

    pub fn value(&self) -> Result<Spanned<Value>, Problem> {
        match self.node.get_ref() {
            Node::One(value) => Ok(Spanned::new(self.node.span(), value.clone())),
            _ => Err(Problem::at(
                self.node.span(),
                format!("`{}` takes a single value here", self.name()),
                "to try several values, move it to [grid]",
            )),
        }
    }
}

/// Parameters by name. Nested tables become dotted names, except a range, which is a table with `from` or `to`.
#[derive(Clone, Debug, Default)]
pub struct Entries(pub Vec<Entry>);

impl Entries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Entry> {
        self.0.iter()
    }

    /// From its first name to its last value.
    pub fn span(&self) -> Span {
        let start = self.iter().map(|entry| entry.name.span().start).min();
        start.unwrap_or(0)..self.iter().map(|entry| entry.node.span().end).max().unwrap_or(0)
    }

    fn flatten(&mut self, prefix: &str, entries: Vec<Entry>) {
        for Entry { name, node } in entries {
            let name = Spanned::new(name.span(), format!("{prefix}{}", name.get_ref()));
            let span = node.span();
            match node.into_inner() {
                Node::Table(inner)
                    if !inner.is_empty() && !inner.iter().any(|it| ["from", "to"].contains(&it.name())) =>
                {
                    self.flatten(&format!("{}.", name.get_ref()), inner);
                }
                node => self.0.push(Entry { name, node: Spanned::new(span, node) }),
            }
        }
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Node::Table(nested) = Node::deserialize(deserializer)? else {
            return Err(serde::de::Error::custom("expected a table of parameters, such as { T = 8 }"));
        };
        let mut entries = Entries::default();
        entries.flatten("", nested);
        Ok(entries)
    }
}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|entry| (&entry.name, &entry.node)))
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Node::One(value) => value.serialize(serializer),
            Node::List(items) => items.serialize(serializer),
            Node::Table(entries) => serializer.collect_map(entries.iter().map(|entry| (&entry.name, &entry.node))),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a 64-bit number, text, true, false, a list or a table")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Node, E> {
        Ok(Node::One(flag.into()))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Node, E> {
        Ok(Node::One(integer.into()))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Node, E> {
        Ok(Node::One(float.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::One(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        // A TOML date arrives as a table whose one key has no place in the file.
        let date = |_| serde::de::Error::custom("a date cannot be a parameter: put it in quotes");
        let mut entries = Vec::new();
        while let Some(name) = map.next_key().map_err(date)? {
            entries.push(Entry { name, node: map.next_value()? });
        }
        Ok(Node::Table(entries))
    }
}
