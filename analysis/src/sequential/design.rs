//! What a sweep has set out to decide, and the folder's record of it.

use std::path::Path;

use ahash::{AHashMap, AHashSet};
use serde::{Deserialize, Serialize};
use syrinx_sweep::file::{Extreme, UntilDecided};
use syrinx_sweep::format::COMPARISONS_FILE;
use syrinx_sweep::{ConditionId, Plan, Point, Problem, Seeds, Value};
use toml::Spanned;

use super::{Results, pairs};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    pub alpha: f64,
    pub first: u32,
    pub step: u32,
    pub seeds: Seeds,
    /// The largest maximum that the folder has had.
    pub most_seeds: u64,
    pub pairs: Vec<Pair>,
    /// Pairs that the sweep no longer names, but whose results could be seen. They keep their share of alpha.
    pub withdrawn: Vec<Pair>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub within: Vec<(String, Value)>,
    /// `None` for two metrics of one condition.
    pub by: Option<String>,
    pub sides: [Side; 2],
    pub nan: Option<Extreme>,
    pub also_differs: Vec<String>,
    /// The alpha under which it was named before it had results. `None` if it was named later.
    pub named_at: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    pub label: Value,
    #[serde(with = "as_first_run")]
    pub condition: ConditionId,
    pub metric: String,
    /// For a time, the column with the run's length.
    pub censored_at: Option<String>,
}

/// A condition is written as the id of its run with seed 0.
mod as_first_run {
    use super::*;

    pub fn serialize<S: serde::Serializer>(&condition: &ConditionId, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Point { condition, seed: 0 }.id())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ConditionId, D::Error> {
        let id = String::deserialize(deserializer)?.parse().map_err(|_| serde::de::Error::custom("not a run id"))?;
        Ok(Point::from_id(id, 0).condition)
    }
}

impl Pair {
    /// The same for the same two samples, however they were named.
    pub(crate) fn samples(&self) -> [(ConditionId, &str); 2] {
        let mut sides = self.sides.each_ref().map(|side| (side.condition, side.metric.as_str()));
        sides.sort();
        sides
    }

    pub(super) fn hypothesis(&self) -> ([(ConditionId, &str); 2], Option<Extreme>) {
        (self.samples(), self.nan)
    }
}

impl Design {
    pub fn new(written: &UntilDecided, plan: &Plan) -> Result<Self, Problem> {
        let alpha = written.alpha.clone().unwrap_or(Spanned::new(0..0, 0.05));
        if !(1e-12..=0.5).contains(alpha.get_ref()) {
            let message = format!("`alpha` is {}", alpha.get_ref());
            return Err(Problem::at(alpha.span(), message, "give a chance above 0 and at most 0.5, such as 0.05"));
        }
        let count = |given: &Option<Spanned<u32>>, default| match given {
            Some(zero) if *zero.get_ref() == 0 => {
                Err(Problem::at(zero.span(), "a round needs a seed", "give 1 or more"))
            }
            _ => Ok(given.as_ref().map_or(default, |it| *it.get_ref())),
        };
        let design = Self {
            alpha: *alpha.get_ref(),
            first: count(&written.first, 10)?,
            step: count(&written.step, 2)?,
            pairs: pairs::named(&written.compare, plan, *alpha.get_ref())?,
            ..Self::fixed(plan)
        };
        match design.fewest_seeds() {
            fewest if fewest > plan.seeds.count() => Err(Problem::at(
                written.compare.span(),
                format!(
                    "no comparison could be decided with {}: the clearest difference would need {fewest}",
                    crate::words::count(plan.seeds.count(), "seed")
                ),
                "with `[until_decided]`, `seeds` and `--seeds` are the most that a condition may get: raise it",
            )),
            _ => Ok(design),
        }
    }

    /// One that compares nothing, and so runs every seed in its first round.
    pub fn fixed(plan: &Plan) -> Self {
        let (seeds, most_seeds) = (plan.seeds.clone(), plan.seeds.count());
        Self { alpha: 0.05, first: u32::MAX, step: 1, seeds, most_seeds, pairs: Vec::new(), withdrawn: Vec::new() }
    }

    /// The record in a results folder, if it has one.
    pub fn stored(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(COMPARISONS_FILE);
        let damaged = |cause: String| {
            let help = "restore it from a copy; if it is deleted, `syrinx run` marks every comparison as post hoc";
            Error::input(format!("cannot read {}: {cause}", path.display()), help)
        };
        match std::fs::read(&path) {
            Err(cause) if matches!(cause.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) => {
                Ok(None)
            }
            Err(cause) => Err(damaged(cause.to_string())),
            Ok(json) => serde_json::from_slice(&json).map_err(|cause| damaged(cause.to_string())),
        }
    }

    /// The columns that its pairs read.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        let sides = self.pairs.iter().chain(&self.withdrawn).flat_map(|pair| &pair.sides);
        sides.flat_map(|side| side.censored_at.iter().chain([&side.metric]))
    }

    pub fn is_post_hoc(&self, pair: &Pair) -> bool {
        pair.named_at.is_none_or(|named_at| self.alpha > named_at)
    }

    /// Accounts for what the folder's `earlier` design and its `results` may have shown to whoever wrote this one.
    /// `None` once nothing in the folder depends on a stopping rule.
    pub fn following(mut self, earlier: Option<&Self>, results: &Results) -> Option<Self> {
        let earlier = earlier.filter(|_| !results.is_empty());
        if self.pairs.is_empty() && earlier.is_none_or(|earlier| self.most_seeds >= earlier.most_seeds) {
            return None;
        }
        let before = || earlier.into_iter().flat_map(|it| it.pairs.iter().chain(&it.withdrawn));
        let same_order = earlier.is_some_and(|earlier| {
            let shared = earlier.seeds.count().min(self.seeds.count()) as u32;
            (0..shared).all(|place| earlier.seeds.nth(place) == self.seeds.nth(place))
        });
        let promised = || before().filter(|_| same_order);
        let promises: AHashMap<_, _> = promised().map(|it| (it.hypothesis(), it.named_at)).collect();
        let entered: AHashSet<_> = promised()
            .filter(|it| it.named_at.is_some())
            .flat_map(|it| it.samples().map(|side| (side, it.nan)))
            .collect();
        for pair in &mut self.pairs {
            let seen: Vec<&Side> = pair.sides.iter().filter(|side| results.has_values(side)).collect();
            pair.named_at = match (seen.as_slice(), promises.get(&pair.hypothesis())) {
                ([], _) => pair.named_at,
                (_, Some(&named_at)) => named_at,
                // A comparison may gain a condition. But one side that was picked for its luck brings that luck along.
                ([side], None) if entered.contains(&((side.condition, side.metric.as_str()), pair.nan)) => {
                    pair.named_at
                }
                _ => None,
            };
        }
        let named: AHashSet<_> = self.pairs.iter().map(Pair::hypothesis).collect();
        let was_seen = |pair: &&Pair| pair.sides.iter().all(|side| results.has_values(side));
        self.withdrawn =
            before().filter(was_seen).filter(|pair| !named.contains(&pair.hypothesis())).cloned().collect();
        self.most_seeds = self.most_seeds.max(earlier.map_or(0, |it| it.most_seeds));
        Some(self)
    }
}
