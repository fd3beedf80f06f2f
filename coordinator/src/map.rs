//! How the runs of each part of the grid stand, in a size and a time that do not grow with the grid.

use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use syrinx_sweep::{Plan, RunNumber};

/// About as many as an eye can take in.
const MOST_CELLS: usize = 1500;

/// How many failed runs are named, unless more cells than this have one.
const FAILURES_NAMED: usize = 200;

/// Each list of counts has an entry for each of [`Map::cells`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Map {
    /// See [`Map::stamp`].
    pub stamp: String,
    pub done: Vec<u32>,
    pub running: Vec<u32>,
    pub failed: Vec<u32>,
    pub spared: Vec<u32>,
    /// Some failed runs, at least one of each cell that has any.
    pub failures: Vec<RunNumber>,
}

/// The runs in each state. Those in none are waiting.
pub(crate) struct Places<'a> {
    pub done: &'a RoaringBitmap,
    pub running: &'a RoaringBitmap,
    pub failed: &'a RoaringBitmap,
    pub spared: &'a RoaringBitmap,
}

impl Map {
    /// Each cell's places in `plan.conditions`: one condition, or as many neighbours as keep the cells few.
    pub fn cells(plan: &Plan) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        let count = plan.conditions.len();
        let each = count.div_ceil(MOST_CELLS);
        (0..count).step_by(each).map(move |first| first..count.min(first + each))
    }

    /// Lets a reader check that its plan numbers the runs as the writer's did.
    pub fn stamp(plan: &Plan) -> String {
        let firsts = Self::cells(plan).map(|cell| cell.start as u32 * plan.seeds_each());
        let mut hasher = std::hash::DefaultHasher::new();
        firsts.chain([plan.runs() - 1]).for_each(|run| std::hash::Hash::hash(&(run, plan.point(run)), &mut hasher));
        format!("{:016x}", std::hash::Hasher::finish(&hasher))
    }

    pub(crate) fn of(plan: &Plan, places: Places) -> Self {
        let seeds = plan.seeds_each();
        let cells = Self::cells(plan).map(|cell| cell.start as u32 * seeds..cell.end as u32 * seeds);
        let count = |runs: &RoaringBitmap| -> Vec<u32> {
            cells.clone().map(|cell| runs.range_cardinality(cell) as u32).collect()
        };
        let failed = count(places.failed);
        let each = FAILURES_NAMED.div_ceil(failed.iter().filter(|&&count| count > 0).count().max(1));
        Self {
            stamp: Self::stamp(plan),
            done: count(places.done),
            running: count(places.running),
            spared: count(places.spared),
            failures: cells.clone().flat_map(|cell| places.failed.range(cell).take(each)).collect(),
            failed,
        }
    }
}
