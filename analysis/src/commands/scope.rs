//! Which runs an analysis is about, and the guard against pooling unlike ones.

use rayon::prelude::*;
use serde::{Deserialize, Deserializer};
use syrinx_sweep::format::SEED;

use super::Lacking;
use crate::data::{Dataset, Factor, Filters, Groups, Row};
use crate::error::{Error, Result};
use crate::stats::bootstrap::Resampling;
use crate::table::number::label;
use crate::words;

const MOST_DRAWS: usize = 100_000_000_000;
/// A group is drawn from by one thread, and a large one from outside the cache.
const MOST_DRAWS_OF_A_GROUP: usize = 10_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub filters: Filters,
    /// Whether runs that differ in a parameter may count as replicates.
    pub pool: bool,
}

#[derive(Clone, Copy, Debug, Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Precision {
    /// Confidence level of intervals [default: 0.95]
    #[arg(long, value_name = "L")]
    pub level: Option<f64>,
    /// Resamples of a bootstrap interval [default: 10000]
    #[arg(long, value_name = "N")]
    pub resamples: Option<usize>,
    /// Seed of a bootstrap interval [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Precision {
    pub fn check(&self) -> Result<()> {
        if !(0.0 < self.level() && self.level() < 1.0) {
            return Err(Error::input(
                format!("`level` is {}", self.level()),
                "give a share between 0 and 1, such as 0.95",
            ));
        }
        match self.resampling().resamples {
            100..=10_000_000 => Ok(()),
            other => Err(Error::input(format!("`resamples` is {other}"), "give from 100 to 10,000,000")),
        }
    }

    pub fn level(&self) -> f64 {
        self.level.unwrap_or(0.95)
    }

    pub fn resampling(&self) -> Resampling {
        let default = Resampling::default();
        Resampling { resamples: self.resamples.unwrap_or(default.resamples), seed: self.seed.unwrap_or(default.seed) }
    }

    /// Refuses a bootstrap of groups of these sizes that would take more than a few minutes.
    pub(crate) fn afford(&self, sizes: impl Iterator<Item = usize>) -> Result<()> {
        let (largest, all) = sizes.fold((1, 0), |(largest, all), size| (size.max(largest), all + size));
        let most = (MOST_DRAWS_OF_A_GROUP / largest).min(MOST_DRAWS / all.max(1));
        if self.resampling().resamples <= most {
            return Ok(());
        }
        let (values, resamples) = (words::count(all, "value"), words::count(most, "resample"));
        Err(Error::input(
            format!("a bootstrap of these {values} is limited to {resamples}"),
            "lower `--resamples`, or leave `--interval` out, since the default does not resample",
        ))
    }

    /// For an interval that does not resample.
    pub(super) fn unused(&self) -> Option<String> {
        let note = "This interval does not resample, so `resamples` and `seed` change nothing. \
                    `--interval percentile` is the bootstrap.";
        (self.resamples.is_some() || self.seed.is_some()).then(|| note.to_owned())
    }
}

pub(crate) struct Grouped<'a> {
    pub rows: Vec<Row>,
    pub keys: Vec<&'a Factor>,
    pub groups: Groups,
    /// The columns that describe how a run was set up, and that vary.
    pub settings: Vec<&'a Factor>,
    pub notes: Vec<String>,
}

impl Grouped<'_> {
    pub fn names(&self) -> Vec<&str> {
        self.keys.iter().map(|key| key.name.as_str()).collect()
    }

    /// The groups, gathered by their first `keys` keys.
    pub fn families(&self, keys: usize) -> Vec<Vec<&[Row]>> {
        let groups: Vec<&[Row]> = self.groups.iter().collect();
        let agree = |a: &&[Row], b: &&[Row]| self.keys[..keys].iter().all(|key| key.code(a[0]) == key.code(b[0]));
        groups.chunk_by(agree).map(<[_]>::to_vec).collect()
    }
}

impl Scope {
    /// ", where T = 8", or nothing.
    pub(crate) fn clause(&self) -> String {
        if self.filters.is_empty() { String::new() } else { format!(", where {}", self.filters) }
    }

    /// Groups the runs by `keys`. `measured` are the columns analysed; `splitter` is the flag that adds a key.
    pub(crate) fn group<'a>(
        &self,
        data: &'a Dataset,
        keys: &[String],
        measured: &[&str],
        splitter: &str,
    ) -> Result<Grouped<'a>> {
        let keys = data.frame.factors(keys)?;
        if let Some(twice) = (1..keys.len()).find(|&at| keys[..at].iter().any(|key| key.name == keys[at].name)) {
            return Err(Error::input(format!("`{}` is named twice", keys[twice].name), "group by each column once"));
        }
        let rows = self.filters.rows(data)?;
        let groups = Groups::of(&rows, &keys);
        let declared = data.frame.headings.iter().any(|heading| heading.role.is_some());
        let settings = if declared { data.parameters()? } else { likely_settings(data, &keys, measured) };
        let mut grouped = Grouped { rows, keys, groups, settings, notes: Vec::new() };
        grouped.notes.extend(data.stopped.as_ref().map(|_| crate::sequential::CAUTION.to_owned()));
        grouped.notes.extend(Lacking { absent: data.unplaced, ..Lacking::default() }.note(""));

        grouped.notes.extend(grouped.keys.iter().filter(|_| !declared).filter_map(|key| lookalikes(key)));

        let (finished, seed) = (
            data.finished(&grouped.rows),
            (!declared && !grouped.settings.is_empty()).then(|| data.frame.factor(SEED).ok()).flatten(),
        );
        // Without roles, what shows that a group's rows are not replicates is a seed that occurs in it twice.
        let apart = [grouped.keys.as_slice(), seed.as_slice()].concat();
        let mut hidden = Dataset::axes(finished, &apart, &grouped.settings);
        let certain = declared || seed.is_some();
        hidden.retain(|factor| certain || factor.levels[0].as_text().is_some());
        let Some(first) = hidden.first() else { return Ok(grouped) };

        let names = words::list(hidden.iter().map(|factor| &factor.name));
        let vary = if hidden.len() == 1 { "varies" } else { "vary" };
        if self.pool || !certain {
            grouped
                .notes
                .push(format!("{names} {vary} within the groups: rows that differ in this are pooled as replicates."));
            return Ok(grouped);
        }
        let values = first.codes_among(finished).into_iter().map(|code| label(&first.levels[code as usize]));
        let first_run = Groups::of(finished, &hidden).get(0)[0];
        let flags = |flag: &dyn Fn(&Factor) -> String| hidden.iter().map(|it| flag(it)).collect::<Vec<_>>().join(" ");
        Err(Error::input(
            format!(
                "{names} {vary} within the groups ({} is {}), so their runs are not replicates",
                first.name,
                words::list(values)
            ),
            format!(
                "choose with `{}`, keep them apart with `{}`, or pass `--pool` to mix them knowingly",
                flags(&|factor| {
                    let value = Some(factor.value(first_run))
                        .filter(|it| it.value_type().is_some())
                        .unwrap_or(&factor.levels[0]);
                    format!("--where {}={value}{}", factor.name, if factor.has_null() { ",null" } else { "" })
                }),
                flags(&|factor| format!("{splitter} {}", factor.name)),
            ),
        ))
    }
}

/// Points out two typed labels that are probably one.
fn lookalikes(key: &Factor) -> Option<String> {
    let mut seen = ahash::AHashMap::new();
    key.levels.iter().filter_map(|level| level.as_text()).find_map(|text| {
        let earlier = seen.insert(text.trim_end_matches('.').to_lowercase().replace([' ', '_'], ""), text)?;
        Some(format!("{} has both {earlier:?} and {text:?}, which count as different groups.", key.name))
    })
}

/// In another tool's file, the unused columns whose values repeat as a design's do.
fn likely_settings<'a>(data: &'a Dataset, keys: &[&Factor], measured: &[&str]) -> Vec<&'a Factor> {
    let used = measured.iter().chain(&[SEED]).filter_map(|name| data.frame.heading(name).ok());
    let used: Vec<&String> = used.map(|it| &it.name).chain(keys.iter().map(|key| &key.name)).collect();
    let unused = data.frame.headings.par_iter().filter(|heading| !used.contains(&&heading.name));
    unused.filter_map(|heading| data.frame.repeating(&heading.name)).collect()
}

/// "T = 8, K = 2".
pub(crate) fn describe(keys: &[&Factor], row: Row) -> String {
    keys.iter().map(|key| format!("{} = {}", key.name, label(key.value(row)))).collect::<Vec<_>>().join(", ")
}

/// Lets a sweep file write `by = "K"` for `by = ["K"]`.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a column's name or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}
