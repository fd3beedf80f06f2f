//! The seeds that every condition gets.

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::node::{Entry, Node};
use crate::{Problem, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Seeds {
    /// From 0.
    Count(u64),
    /// Ascending.
    List(Vec<u64>),
}

impl Seeds {
    pub(crate) fn parse(node: &Spanned<Node>) -> Result<Self, Problem> {
        let help = "give a count, `seeds = 10`, or a list of whole numbers from 0, `seeds = [3, 7]`";
        let whole = |value: &Spanned<Value>| {
            let seed = value.get_ref().as_integer().and_then(|it| u64::try_from(it).ok());
            seed.ok_or_else(|| {
                Problem::at(value.span(), format!("`seeds` cannot be {}", value.get_ref().quoted()), help)
            })
        };
        let entry = Entry { name: Spanned::new(0..0, "seeds".to_owned()), node: node.clone() };
        let values = entry.values().map_err(|problem| Problem { help: help.to_owned(), ..problem })?;
        if let Node::One(_) = node.get_ref() {
            return match whole(&values[0])? {
                0 => Err(Problem::at(node.span(), "there must be at least one seed", help)),
                count => Ok(Seeds::Count(count)),
            };
        }
        let mut seeds = std::collections::BTreeSet::new();
        for value in &values {
            if !seeds.insert(whole(value)?) {
                return Err(Problem::at(value.span(), format!("seed {} is repeated", value.get_ref()), "remove one"));
            }
        }
        Ok(Seeds::List(seeds.into_iter().collect()))
    }

    pub fn count(&self) -> u64 {
        match self {
            Seeds::Count(count) => *count,
            Seeds::List(seeds) => seeds.len() as u64,
        }
    }

    pub fn nth(&self, position: u32) -> u64 {
        match self {
            Seeds::Count(_) => position.into(),
            Seeds::List(seeds) => seeds[position as usize],
        }
    }

    pub fn position(&self, seed: u64) -> Option<u32> {
        match self {
            Seeds::Count(count) => (seed < *count).then_some(seed as u32),
            Seeds::List(seeds) => seeds.binary_search(&seed).ok().map(|position| position as u32),
        }
    }
}
