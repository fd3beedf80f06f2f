//! `[until_decided]` as it is written. The analysis crate gives it its meaning.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{AnyTable, Either, Entries, Node};

/// Adds seeds in rounds, up to `seeds`, only to conditions whose comparisons are undecided.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UntilDecided {
    /// The greatest chance of any false decision among all the pairs. The default is 0.05.
    #[schemars(with = "Option<f64>")]
    pub alpha: Option<Spanned<f64>>,
    /// The seeds that every condition gets. The default is 10.
    #[schemars(with = "Option<u32>")]
    pub first: Option<Spanned<u32>>,
    /// A round adds a fifth more seeds, and at least this many. The default is 2.
    #[schemars(with = "Option<u32>")]
    pub step: Option<Spanned<u32>>,
    #[schemars(with = "Vec<Comparison>")]
    pub compare: Spanned<Vec<Comparison>>,
}

/// Each pair of conditions that differ in `by` and agree in `within`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    /// A final metric.
    #[schemars(with = "String")]
    pub metric: Spanned<String>,
    /// The parameter whose values are compared.
    #[schemars(with = "String")]
    pub by: Spanned<String>,
    /// Compare separately for each value of these parameters.
    #[schemars(with = "Option<Either<String, Vec<String>>>")]
    pub within: Option<Spanned<Node>>,
    /// Only the conditions that match. A list matches any of its values.
    #[serde(default, rename = "where", skip_serializing_if = "Entries::is_empty")]
    #[schemars(with = "AnyTable")]
    pub only: Entries,
    /// Only the pairs that have this value of `by`.
    #[schemars(with = "Option<serde_json::Value>")]
    pub baseline: Option<Spanned<Node>>,
    /// How a run whose metric is NaN ranks. By default, if the other run has a value, its seed counts against both verdicts.
    pub nan: Option<Extreme>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Extreme {
    Lowest,
    Highest,
}
