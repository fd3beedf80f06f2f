//! What the figures of groups share: panels, a colour per series, and reference lines.

use syrinx_sweep::Value;

use crate::commands::{self, Grouped, Measure};
use crate::data::{Dataset, Factor, Groups, Row};
use crate::error::{Error, Result};
use crate::figure::{Colour, Marker};
use crate::words;

pub const MOST_PANELS: usize = 24;
pub const MOST_SERIES: usize = 24;

/// A panel's title and its groups.
pub type Titled<'a> = (String, Vec<&'a [Row]>);

/// The groups of each panel, which are those that agree in the first `within` keys.
pub fn panels<'a>(grouped: &'a Grouped, within: usize) -> Result<Vec<Titled<'a>>> {
    let families = grouped.families(within);
    at_most(families.len(), MOST_PANELS, "panels")?;
    Ok(families.into_iter().map(|groups| (describe(&grouped.keys[..within], groups[0][0]), groups)).collect())
}

/// "algo = ppo, lr = 0.1", without the parameters that do not apply to the row.
pub fn describe(keys: &[&Factor], row: Row) -> String {
    let applying: Vec<&Factor> = keys.iter().copied().filter(|key| *key.value(row) != Value::Null).collect();
    commands::describe(if applying.is_empty() { keys } else { &applying }, row)
}

pub fn at_most(count: usize, most: usize, what: &str) -> Result<()> {
    match count <= most {
        true => Ok(()),
        false => Err(Error::input(
            format!(
                "the figure would have {} {what}, and {most} is the most that can be read",
                words::thousands(count as u64)
            ),
            "narrow it with `where`",
        )),
    }
}

/// The combinations of some keys, in order, whichever panels they occur in.
pub struct Series<'a> {
    keys: &'a [&'a Factor],
    /// A row of each.
    pub examples: Vec<Row>,
}

impl<'a> Series<'a> {
    pub fn of(grouped: &Grouped, keys: &'a [&'a Factor], most: usize) -> Result<Self> {
        let firsts: Vec<Row> = grouped.groups.iter().map(|rows| rows[0]).collect();
        let examples: Vec<Row> = Groups::of(&firsts, keys).iter().map(|rows| rows[0]).collect();
        at_most(examples.len(), most, "groups side by side")?;
        Ok(Self { keys, examples })
    }

    pub fn index(&self, row: Row) -> usize {
        self.examples.iter().take_while(|&&it| self.keys.iter().any(|key| key.code(it) != key.code(row))).count()
    }

    pub fn label(&self, row: Row) -> String {
        describe(self.keys, row)
    }

    /// A value of a single key looks the same in every figure of the report, even in one that lacks the others.
    pub fn look(&self, row: Row) -> (Colour, Marker) {
        let (index, count) = match self.keys {
            [only] if only.levels.len() <= Colour::DISTINCT_COUNT => (only.code(row) as usize, only.levels.len()),
            _ => (self.index(row), self.examples.len()),
        };
        (Colour::series(index, count), Marker(index))
    }
}

/// The distinct values of a reference column among `rows`.
pub fn references(data: &Dataset, column: Option<&String>, rows: &[Row]) -> Result<Vec<f64>> {
    let Some(column) = column else { return Ok(Vec::new()) };
    let mut values = Measure::of(data, column)?.sample(rows).values;
    values.dedup();
    match values.len() {
        0 | 1 => Ok(values),
        _ => Err(Error::input(
            format!("`{column}` varies within a group, so it is no reference"),
            "name a column that the parameters fix",
        )),
    }
}

/// A column's name for an axis or a legend.
pub fn spoken(name: &str) -> String {
    name.replace('_', " ")
}
