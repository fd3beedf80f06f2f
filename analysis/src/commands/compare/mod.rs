//! `compare`: a test and an effect size for each pair of groups, or for two columns.

mod outcome;
mod pilot;
mod power;
mod present;
mod sequential;

use rayon::prelude::*;
use serde::Deserialize;
use syrinx_sweep::Value;
use syrinx_sweep::format::SEED;

use self::outcome::Outcome;
pub use self::power::Power;
pub(crate) use self::present::COLUMNS;
use super::cautions::{Kinship, confounders};
use super::pairing::Pairs;
use super::{Grouped, Lacking, Measure, Precision, Scope, one_or_many};
use crate::data::{Dataset, Factor, Row};
use crate::error::{Error, Result};
use crate::stats::adjust::Adjustment;
use crate::stats::cliff::DeltaInterval;
use crate::stats::{Alternative, Method};
use crate::table::Table;
use crate::words::{self, spelling};

const MOST_PAIRS: usize = 200_000;
/// A run counts once for each pair that it is in.
const MOST_VALUES: usize = 200_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    MannWhitney,
    /// Signed ranks of pairs
    Wilcoxon,
    Student,
    Welch,
    PairedT,
    /// For a yes-or-no column, or whether a time was reached
    Fisher,
}

impl Test {
    fn is_paired(self) -> bool {
        matches!(self, Test::Wilcoxon | Test::PairedT)
    }

    fn is_t(self) -> bool {
        matches!(self, Test::Student | Test::Welch | Test::PairedT)
    }
}

#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// The column to compare
    #[arg(long, value_name = "M")]
    pub metric: String,
    /// Compare each pair of this column's values
    #[arg(long, value_name = "COL")]
    pub by: Option<String>,
    /// In place of --by: compare the metric with this column, row by row
    #[arg(long, value_name = "M2")]
    pub against: Option<String>,
    /// Compare separately for each value of this column (repeatable)
    #[arg(long, value_name = "COL")]
    #[serde(default, deserialize_with = "one_or_many")]
    pub within: Vec<String>,
    /// [default: mann-whitney, or wilcoxon with --against or --pair-by]
    #[arg(long)]
    pub test: Option<Test>,
    /// For a rank test [default: exact while that is cheap]
    #[arg(long)]
    pub method: Option<Method>,
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub alternative: Alternative,
    /// Correction over all the rows of the output
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub adjust: Adjustment,
    /// The key that pairs runs (repeatable) [default: seed]
    #[arg(long, value_name = "COL")]
    #[serde(default, deserialize_with = "one_or_many")]
    pub pair_by: Vec<String>,
    /// The interval for Cliff's delta
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub interval: DeltaInterval,
    /// Compare a time over only the runs that reached it
    #[arg(long)]
    #[serde(default)]
    pub reached_only: bool,
}

/// One row of the output.
struct Comparison<'a> {
    rows: [&'a [Row]; 2],
    labels: [Value; 2],
    outcome: Outcome,
    lacking: Lacking,
    unpaired: usize,
    confounders: Vec<&'a Factor>,
    kinship: Option<Kinship>,
    /// Each side is one value, several times over.
    is_constant: bool,
}

/// What every comparison of one request shares.
struct Study<'a> {
    request: &'a Compare,
    data: &'a Dataset,
    precision: &'a Precision,
    grouped: &'a Grouped<'a>,
    measures: [Measure<'a>; 2],
    /// Empty if an unpaired test's data has no seeds.
    pair_keys: Vec<&'a Factor>,
}

impl Compare {
    pub fn test(&self) -> Test {
        let paired = self.against.is_some() || !self.pair_by.is_empty();
        self.test.unwrap_or(if paired { Test::Wilcoxon } else { Test::MannWhitney })
    }

    pub fn check(&self) -> Result<()> {
        let (test, name) = (self.test(), spelling(self.test()));
        let refuse = |message: String, help: &str| Err(Error::input(message, help));
        if self.by.is_some() == self.against.is_some() {
            let help = "`by` compares groups of runs, and `against` two columns of the same runs";
            refuse("a comparison needs one of `by` and `against`".to_owned(), help)
        } else if !self.pair_by.is_empty() && self.against.is_some() {
            refuse("`against` pairs the two columns row by row, so it takes no key".to_owned(), "leave `pair-by` out")
        } else if !self.pair_by.is_empty() && !test.is_paired() {
            refuse(
                format!("the {name} test does not pair runs"),
                "use `wilcoxon` or `paired-t`, or leave `pair-by` out",
            )
        } else if self.method.is_some_and(|method| test.is_t() || (test, method) == (Test::Fisher, Method::Asymptotic))
        {
            refuse(format!("the {name} test has only one method"), "leave `method` out")
        } else {
            Ok(())
        }
    }

    pub fn run(&self, data: &Dataset, scope: &Scope, precision: &Precision) -> Result<Table> {
        if let Some(stopped) = &data.stopped {
            self.check_sequential()?;
            return self.study(data, scope, precision, |study| study.sequential(stopped, scope));
        }
        self.study(data, scope, precision, |study| {
            let censoring = study.guard_censoring()?;
            let pairs = study.pairs()?;
            if self.interval == DeltaInterval::Percentile {
                precision.afford(pairs.iter().map(|[a, b]| a.len() + b.len()))?;
            }
            let comparisons: Vec<Result<_>> = pairs.par_iter().map(|&rows| study.compare(rows, pairs.len())).collect();
            let mut table = study.present(&comparisons.into_iter().collect::<Result<Vec<_>>>()?, scope);
            let place = study.grouped.notes.len();
            table.notes.splice(place..place, censoring);
            Ok(table)
        })
    }

    fn study(
        &self,
        data: &Dataset,
        scope: &Scope,
        precision: &Precision,
        carry_out: impl FnOnce(&Study) -> Result<Table>,
    ) -> Result<Table> {
        self.check()?;
        precision.check()?;
        let names = [self.metric.as_str(), self.against.as_ref().unwrap_or(&self.metric)];
        let mut measures = [Measure::of(data, names[0])?, Measure::of(data, names[1])?];
        let keys: Vec<String> = self.within.iter().chain(&self.by).cloned().collect();
        let used: Vec<&str> = names.into_iter().chain(self.pair_by.iter().map(String::as_str)).collect();
        let grouped = scope.group(data, &keys, &used, "--within")?;
        for measure in &mut measures {
            if self.test() == Test::Fisher {
                *measure = measure.reached_or_not();
                if !measure.has_only_zeros_and_ones(&grouped.rows) {
                    let message =
                        format!("Fisher's test needs yes-or-no values, which `{}` does not have", measure.name());
                    return Err(Error::input(message, "choose a column of 0 and 1 or true and false, or another test"));
                }
            }
        }
        carry_out(&Study {
            request: self,
            data,
            precision,
            grouped: &grouped,
            measures,
            pair_keys: self.pair_keys(data)?,
        })
    }

    fn pair_keys<'a>(&self, data: &'a Dataset) -> Result<Vec<&'a Factor>> {
        match data.frame.factor(SEED) {
            _ if !self.pair_by.is_empty() => data.frame.factors(&self.pair_by),
            Ok(seed) => Ok(vec![seed]),
            Err(_) if self.by.is_none() || !self.test().is_paired() => Ok(Vec::new()),
            Err(_) => Err(Error::input(
                "there is no `seed` column to pair the runs by, and their order is no evidence",
                "name the column that says which rows belong together with `--pair-by`",
            )),
        }
    }
}

impl<'a> Study<'a> {
    fn pairs(&self) -> Result<Vec<[&'a [Row]; 2]>> {
        let Some(by) = &self.request.by else { return Ok(self.grouped.groups.iter().map(|rows| [rows; 2]).collect()) };
        let (within, by_key) =
            (&self.grouped.keys[..self.request.within.len()], self.grouped.keys[self.request.within.len()]);
        // A parameter that one model never has, such as Adam's momentum, does not keep it apart from the others.
        let lacking = |key: &&Factor| -> Vec<u32> {
            let has: Vec<Row> =
                self.grouped.rows.iter().copied().filter(|&row| *key.value(row) != Value::Null).collect();
            let (mut all, having) = (by_key.codes_among(&self.grouped.rows), by_key.codes_among(&has));
            all.retain(|code| !having.is_empty() && having.binary_search(code).is_err());
            all
        };
        let lacking: Vec<Vec<u32>> =
            within.iter().map(|key| if key.has_null() { lacking(key) } else { Vec::new() }).collect();
        let shared = lacking.iter().take_while(|codes| codes.is_empty()).count();
        let families = self.grouped.families(shared);
        let many = families.iter().map(|groups| groups.len() * (groups.len() - 1) / 2).sum();
        let values = families.iter().flat_map(|groups| groups.iter().map(|rows| rows.len() * (groups.len() - 1))).sum();
        for (count, most, what) in [(many, MOST_PAIRS, "pairs"), (values, MOST_VALUES, "values over all the pairs")] {
            if count > most {
                let [count, most] = [count, most].map(|it: usize| words::thousands(it as u64));
                return Err(Error::input(
                    format!("that is {count} {what}, and the limit is {most}"),
                    format!("narrow `{by}` with `--where`, or use `summary` or `anova`"),
                ));
            }
        }
        let are_comparable = |[a, b]: &[&[Row]; 2]| {
            let levels = [by_key.code(a[0]), by_key.code(b[0])];
            let agree = |(key, lacking): (&&Factor, &Vec<u32>)| {
                key.code(a[0]) == key.code(b[0]) || levels.iter().any(|it| lacking.contains(it))
            };
            levels[0] != levels[1] && within.iter().zip(&lacking).all(agree)
        };
        let pairs = families.iter().flat_map(|groups| {
            (0..groups.len()).flat_map(move |a| groups[a + 1..].iter().map(move |&b| [groups[a], b]))
        });
        let mut pairs: Vec<_> = pairs.filter(are_comparable).collect();
        pairs.iter_mut().for_each(|pair| pair.sort_by_key(|rows| by_key.code(rows[0])));
        if pairs.is_empty() {
            return Err(Error::input(
                format!("there is nothing to compare: no two groups differ in `{by}` alone"),
                "compare by a column that has two values among these runs",
            ));
        }
        Ok(pairs)
    }

    fn guard_censoring(&self) -> Result<Vec<String>> {
        let guard = |measure: &Measure| measure.guard_censoring(&self.grouped.rows, self.request.reached_only);
        let mut cautions: Vec<String> =
            self.measures.iter().filter_map(|it| guard(it).transpose()).collect::<Result<_>>()?;
        cautions.dedup();
        Ok(cautions)
    }

    fn by(&self) -> Option<&'a Factor> {
        self.request.by.as_ref().and(self.grouped.keys.last().copied())
    }

    fn paired(&self, rows: [&[Row]; 2]) -> Result<Pairs> {
        match self.by() {
            Some(_) => Pairs::by_key(self.data, rows, &self.pair_keys, &self.measures[0]),
            None => Ok(Pairs::by_row(rows[0], &self.measures[0], &self.measures[1])),
        }
    }

    fn labels(&self, rows: [&[Row]; 2]) -> [Value; 2] {
        [0, 1].map(|side| {
            self.by().map_or_else(|| self.measures[side].name().into(), |by| by.value(rows[side][0]).clone())
        })
    }

    /// Each from the side that has it.
    fn within_values(&self, rows: [&[Row]; 2]) -> Vec<Value> {
        let keys = self.grouped.keys[..self.request.within.len()].iter();
        keys.map(|key| key.value(rows[usize::from(*key.value(rows[0][0]) == Value::Null)][0]).clone()).collect()
    }

    /// Two columns of the same runs lack the same runs, which count once.
    fn lacking(&self, [a, b]: [Lacking; 2]) -> Lacking {
        a + if self.by().is_some() { b } else { Lacking { absent: Default::default(), ..b } }
    }

    fn compare(&self, rows: [&'a [Row]; 2], tests: usize) -> Result<Comparison<'a>> {
        let [a, b] = [0, 1].map(|side| self.measures[side].sample(rows[side]));
        let (by, pairs) = (self.by(), || self.paired(rows));
        let (outcome, unpaired, kinship) = if self.request.test().is_paired() {
            let pairs = pairs()?;
            (Outcome::of(&pairs.a, &pairs.b, self.request, self.precision, tests)?, pairs.unpaired, None)
        } else {
            let shared = (by.is_some() && !self.pair_keys.is_empty()).then(pairs).and_then(Result::ok);
            (
                Outcome::of(&a.values, &b.values, self.request, self.precision, tests)?,
                0,
                shared.as_ref().and_then(Kinship::of),
            )
        };
        let confounders = if by.is_some() { confounders(self.data, self.grouped, &rows) } else { Vec::new() };
        Ok(Comparison {
            rows,
            labels: self.labels(rows),
            outcome,
            lacking: self.lacking([a.lacking, b.lacking]),
            unpaired,
            confounders,
            kinship,
            is_constant: [a, b]
                .iter()
                .all(|it| it.values.len() > 2 && it.values.iter().all(|value| *value == it.values[0])),
        })
    }
}
