//! Published values beside the measured ones, with a verdict on each.

use serde::Deserialize;
use syrinx_sweep::Value;

use super::Part;
use crate::data::Filters;
use crate::error::{Error, Result};
use crate::plan::{Plan, RESERVED_NAMES};
use crate::stats::describe::Moments;
use crate::stats::{Alternative, fisher, t_test};
use crate::table::number::{label, p_value, short, significant};
use crate::table::{Style, Table};
use crate::words;

const ALPHA: f64 = 0.05;
pub const DIFFERS: &str = "differs";
const CONSISTENT: &str = "consistent";

/// Values that a paper gives for one column of one of the report's tables.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub source: String,
    pub title: Option<String>,
    pub table: String,
    pub column: String,
    values: Vec<Claim>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Claim {
    /// The cells that identify the table's row.
    #[serde(default)]
    row: Filters,
    value: f64,
    sd: Option<f64>,
    n: Option<usize>,
}

const COLUMNS: [(&str, Style); 9] = [
    ("quantity", Style::Text),
    ("condition", Style::Text),
    ("published", Style::Number),
    ("measured", Style::Number),
    ("verdict", Style::Text),
    ("basis", Style::Text),
    ("source", Style::Setting),
    ("published_value", Style::Hidden),
    ("measured_value", Style::Hidden),
];

impl Published {
    pub fn check(&self) -> Result<()> {
        for Claim { value, sd, n, .. } in &self.values {
            let is_count = n.is_some_and(|n| value.fract() == 0.0 && (0.0..=n as f64).contains(value));
            if self.column == "events" && !is_count {
                return Err(Error::input(
                    format!("{value} events need the number of runs"),
                    "give a whole `value` and an `n` no smaller",
                ));
            }
            if sd.is_some_and(|sd| sd < 0.0 || n.is_none_or(|n| n < 2)) {
                return Err(Error::input(
                    format!("the `sd` of {value} cannot be used"),
                    "give an `sd` of at least 0 and an `n` of at least 2",
                ));
            }
        }
        Ok(())
    }
}

/// The table, whose first note sums it up. `None` if the plan has no published values.
pub fn beside_measured(plan: &Plan, parts: &[Part]) -> Option<Part> {
    let mut table = Table::new(&[] as &[&str], &COLUMNS);
    let (mut unmeasured, mut sources) = (0, Vec::new());
    for published in &plan.published {
        let measured = parts.iter().find(|part| part.name == published.table).map(|part| &part.table);
        let scope =
            plan.sections.iter().find(|section| section.name == published.table).map(|section| &section.scope.filters);
        for claim in &published.values {
            let before = table.rows.len();
            for row in measured.iter().flat_map(|table| table.rows.iter().map(|cells| Measured { table, cells })) {
                if claim.row.accept(|key| row.cell(key)) {
                    let parts = [scope.map(Filters::to_string).unwrap_or_default(), row.condition()];
                    let condition = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
                    let (shown, verdict, basis) = row.judge(&published.column, claim);
                    let quantity = published.title.as_ref().unwrap_or(&published.column);
                    let texts = [
                        quantity,
                        &condition,
                        &claim.shown(&published.column),
                        &shown,
                        verdict,
                        &basis,
                        &published.source,
                    ];
                    let numbers = [claim.value.into(), row.number(&published.column).into()];
                    table.rows.push(texts.map(Value::from).into_iter().chain(numbers).collect());
                }
            }
            unmeasured += usize::from(table.rows.len() == before);
        }
        sources.extend((!sources.contains(&&published.source)).then_some(&published.source));
    }

    let count = |verdict: &str| table.rows.iter().filter(|row| row[4].as_text() == Some(verdict)).count();
    let (differing, judged) = (count(DIFFERS), count(DIFFERS) + count(CONSISTENT));
    let verb = if differing == 1 { "differs" } else { "differ" };
    let sources = (!sources.is_empty()).then(|| words::list(sources))?;
    table.notes.push(format!(
        "Of {} from {sources} that these runs can check, {differing} {verb}.",
        words::count(judged, "value")
    ));
    if unmeasured > 0 {
        table
            .notes
            .push(format!("No row of this report matches {}.", words::count(unmeasured, "other published value")));
    }
    table.caption = format!(
        "Means have their SD in brackets. Each verdict is at the {} level with no adjustment, and \"{CONSISTENT}\" \
         means only \
         that no difference was shown. A margin is the measured interval's reach, widened for the paper's own n if \
         that is \
         given.",
        words::percent(ALPHA)
    );
    Some(Part {
        name: RESERVED_NAMES[1].to_owned(),
        title: format!("Published against measured: {sources}"),
        ..Part::of_table(table)
    })
}

impl Claim {
    fn shown(&self, column: &str) -> String {
        match (self.sd, self.n) {
            (Some(sd), _) => format!("{} ({sd})", self.value),
            (None, Some(n)) if column == "events" => format!("{}/{n}", self.value),
            _ => self.value.to_string(),
        }
    }
}

struct Measured<'a> {
    table: &'a Table,
    cells: &'a [Value],
}

impl<'a> Measured<'a> {
    fn cell(&self, key: &str) -> Option<&'a Value> {
        Some(&self.cells[self.table.position(key)?])
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.cell(key)?.as_float()
    }

    fn condition(&self) -> String {
        let identifying =
            self.table.columns.iter().zip(self.cells).filter(|(it, _)| it.style == Style::Group || it.key == "term");
        let parts = identifying.map(|(column, cell)| match column.key.as_str() {
            "a" if self.cell("b").is_some() => format!(", {}", label(cell)),
            "b" if self.cell("a").is_some() => format!(" v {}", label(cell)),
            key => format!(", {key} = {}", label(cell)),
        });
        parts.collect::<String>().trim_start_matches(", ").to_owned()
    }

    /// The measured value as shown, the verdict, and its reason: the best check that the paper's detail allows.
    fn judge(&self, column: &str, claim: &Claim) -> (String, &'static str, String) {
        let Some(value) = self.number(column) else {
            return ("–".to_owned(), "", "these runs give no value".to_owned());
        };
        let verdict = |differs: bool| if differs { DIFFERS } else { CONSISTENT };
        let by_test =
            |shown: String, test: &str, p: f64| (shown, verdict(p <= ALPHA), format!("{test} p = {}", p_value(p)));
        let spread = match column {
            "value" if self.cell("statistic").and_then(Value::as_text) == Some("mean") => {
                self.number("n").zip(self.number("sd"))
            }
            "mean_if_reached" => self.number("events").zip(self.number("sd_if_reached")),
            _ => None,
        };
        let prefix = if ["value", "restricted_mean"].contains(&column) { String::new() } else { format!("{column}_") };

        if let ("events", Some(published_n), Some(n)) = (column, claim.n, self.number("n")) {
            let table =
                [(claim.value as usize, published_n), (value as usize, n as usize)].map(|(yes, all)| [yes, all - yes]);
            by_test(format!("{value}/{n}"), "Fisher", fisher::p(table, Alternative::TwoSided))
        } else if ["p", "p_adjusted", "log_rank_p"].contains(&column) {
            let basis = match (claim.value <= ALPHA, value <= ALPHA) {
                (true, true) => "both significant",
                (false, false) => "neither significant",
                (true, false) => "significant only as published",
                (false, true) => "significant only as measured",
            };
            (p_value(value), verdict((claim.value <= ALPHA) != (value <= ALPHA)), basis.to_owned())
        } else if let (Some((n, sd)), Some(published_sd), Some(published_n)) = (spread, claim.sd, claim.n)
            && let theirs = Moments::from_summary(published_n as f64, claim.value, published_sd)
            && let Some(test) = t_test::welch(&theirs, &Moments::from_summary(n, value, sd))
        {
            by_test(format!("{} ({})", short(value), significant(sd, 2)), "Welch", test.tails.p(Alternative::TwoSided))
        } else if let Some((low, high)) =
            self.number(&format!("{prefix}low")).zip(self.number(&format!("{prefix}high")))
        {
            // A printed value stands for anything that rounds to it.
            let decimals = claim.value.to_string().split_once('.').map_or(2, |(_, fraction)| fraction.len().max(2));
            let rounding = 0.5 / 10f64.powi(decimals as i32);
            // The paper's estimate is taken to vary as ours would with its number of runs.
            let sizes = self.number("n").or(self.number("n_a")).zip(claim.n);
            let widening = sizes.map_or(1.0, |(ours, theirs)| (1.0 + ours / theirs.max(1) as f64).sqrt());
            let margin = widening * if claim.value < value { value - low } else { high - value } + rounding;
            let gap = (claim.value - value).abs();
            let basis = format!("gap {}, margin {}", significant(gap, 2), significant(margin, 2));
            (short(value), verdict(gap > margin), basis)
        } else {
            (short(value), "", "no interval to judge by".to_owned())
        }
    }
}
