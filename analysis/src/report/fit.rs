//! How well mean accuracies fit people's, as a cross-entropy for each cell and their sum.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use syrinx_sweep::Value;

use crate::commands::{Lacking, Measure, Scope, describe, one_or_many};
use crate::data::{Dataset, Factor, Reading, Row};
use crate::error::{Error, Result};
use crate::stats::describe::Statistic;
use crate::table::number::label;
use crate::table::{Style, Table, whole};
use crate::words;

/// Taken from a model's accuracy, so that one at ceiling has a finite fit.
const MARGIN: f64 = 0.01;
/// And so that one at floor has.
const SMALLEST: f64 = 1e-6;

const METRIC: &str = "metric";
const ACCURACY: &str = "accuracy";

pub const COLUMNS: [(&str, Style); 5] = [
    (METRIC, Style::Group),
    ("n", Style::Number),
    (ACCURACY, Style::Estimate),
    ("human", Style::Estimate),
    ("fit", Style::Estimate),
];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fit {
    /// Accuracies from 0 to 1. Each, in each group of `by`, is a cell.
    #[serde(deserialize_with = "one_or_many")]
    pub metric: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub by: Vec<String>,
    /// A sum for each value of these. People's accuracies are the same in all.
    #[serde(default, deserialize_with = "one_or_many")]
    pub within: Vec<String>,
    /// A table with the `by` columns, `metric` and `accuracy`, relative to the results folder.
    human: PathBuf,
}

fn log_likelihood(human: f64, model: f64) -> f64 {
    let p = (model - MARGIN).max(SMALLEST);
    human * p.ln() + (1.0 - human) * (1.0 - p).ln()
}

impl Fit {
    pub fn run(&self, data: &Dataset, scope: &Scope) -> Result<Table> {
        let people = People::open(&data.folder.clone().unwrap_or_default().join(&self.human), &self.by)?;
        let measures = self.metric.iter().map(|name| Measure::of(data, name)).collect::<Result<Vec<_>>>()?;
        let grouped = scope.group(data, &[self.within.as_slice(), &self.by].concat(), &[], "within")?;
        let (within, by) = grouped.keys.split_at(self.within.len());
        let (mut table, mut left_out) =
            (Table::new(&grouped.names(), &COLUMNS), vec![Lacking::default(); measures.len()]);
        for groups in grouped.families(within.len()) {
            let mut fits = Vec::new();
            for &rows in &groups {
                for (measure, left_out) in measures.iter().zip(&mut left_out) {
                    let sample = measure.sample(rows);
                    if sample.values.iter().any(|value| !(0.0..=1.0).contains(value)) {
                        let message = format!("`{}` is not an accuracy from 0 to 1", measure.name());
                        return Err(Error::input(message, "name columns that are shares"));
                    }
                    let (model, human) =
                        (Statistic::Mean.of(&sample.values), people.accuracy(by, rows[0], measure.name())?);
                    let fit = model.map(|model| log_likelihood(human, model));
                    let cells =
                        [measure.name().into(), whole(sample.values.len()), model.into(), human.into(), fit.into()];
                    table.rows.push(grouped.keys.iter().map(|key| key.value(rows[0]).clone()).chain(cells).collect());
                    *left_out = *left_out + sample.lacking;
                    fits.push(fit);
                }
            }
            let keys = within.iter().map(|key| key.value(groups[0][0]).clone()).chain(by.iter().map(|_| Value::Null));
            let sum = fits.into_iter().sum::<Option<f64>>();
            table.rows.push(keys.chain(["sum".into(), Value::Null, Value::Null, Value::Null, sum.into()]).collect());
        }
        table.caption = format!(
            "The fit is x ln p + (1 − x) ln(1 − p), with x people's accuracy from {} and p the runs' mean minus {MARGIN}, \
             but at least {SMALLEST}{}. Nearer to zero is better.",
            self.human.display(),
            scope.clause()
        );
        table.notes.clone_from(&grouped.notes);
        table.notes.extend(measures.iter().zip(left_out).filter_map(|(measure, lacking)| lacking.note(measure.name())));
        Ok(table)
    }
}

/// The user's table. The report shows only an error's message, so each here holds its remedy.
struct People {
    path: PathBuf,
    table: Dataset,
}

impl People {
    fn open(path: &Path, by: &[String]) -> Result<Self> {
        let expected: Vec<String> = by.iter().cloned().chain([METRIC.to_owned(), ACCURACY.to_owned()]).collect();
        let wanted = format!("a table of people's accuracies with the columns {}", words::list(&expected));
        let refuse = |problem| Err(Error::input(format!("{} {problem} {wanted}", path.display()), "save it there"));
        if !path.is_file() {
            return refuse("is missing; it should be");
        }
        let table = Dataset::open(path, &Reading { expected: expected.clone(), decimal: None })?;
        match expected.iter().all(|name| table.frame.heading(name).is_ok()) {
            true => Ok(Self { path: path.to_owned(), table }),
            false => refuse("is not"),
        }
    }

    /// For `metric`, in the group of `by` that `run` belongs to.
    fn accuracy(&self, by: &[&Factor], run: Row, metric: &str) -> Result<f64> {
        let plain = |text: &str| text.to_lowercase().replace([' ', '-'], "_");
        let wanted =
            by.iter().map(|key| (key.name.as_str(), label(key.value(run)))).chain([(METRIC, metric.to_owned())]);
        let mut rows = self.table.rows();
        for (name, text) in wanted {
            let column = self.table.frame.factor(name)?;
            rows.retain(|&row| plain(&label(column.value(row))) == plain(&text));
        }
        let accuracies = Measure::of(&self.table, ACCURACY)?;
        let found = match rows.as_slice() {
            &[row] => match accuracies.finite(row) {
                Some(accuracy) if (0.0..=1.0).contains(&accuracy) => return Ok(accuracy),
                _ => "an accuracy that is not a share from 0 to 1".to_owned(),
            },
            rows => format!("{} instead of one", words::count(rows.len(), "row")),
        };
        let cell = [describe(by, run), format!("{METRIC} = {metric}")].join(", ");
        let message = format!("{} has {found} for {}", self.path.display(), cell.trim_start_matches(", "));
        Err(Error::input(message, "give each cell one row"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_is_finite_at_ceiling_and_at_floor() {
        for (human, model, expected) in [(0.75, 1.0, -1.158_830), (0.5, 0.51, 0.5f64.ln()), (0.25, 0.0, -3.453_878)] {
            assert!((log_likelihood(human, model) - expected).abs() < 1e-6, "{human} and {model}");
        }
    }
}
