//! A results folder whose seeds were added until its comparisons were decided.

use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use syrinx_sweep::format::{RUN_ID, SEED};
use syrinx_sweep::{ConditionId, Point};

use super::{Frame, Row};
use crate::error::Result;
use crate::sequential::{Decisions, Design, Results};

pub struct Stopped {
    pub decisions: Decisions,
    ids: ArrayRef,
    seeds: ArrayRef,
}

impl Stopped {
    pub(super) fn of(folder: &Path, frame: &Frame) -> Result<Option<Self>> {
        let Some(design) = Design::stored(folder)? else { return Ok(None) };
        let results = Results::published(folder, design.columns())?;
        Ok(Some(Self { decisions: design.replay(&results), ids: frame.array(RUN_ID)?, seeds: frame.array(SEED)? }))
    }

    /// `None` for the row that stands for a planned condition, which has no run.
    pub fn condition(&self, row: Row) -> Option<ConditionId> {
        let (ids, seeds) = (self.ids.as_string_opt::<i32>()?, self.seeds.as_primitive_opt::<Int64Type>()?);
        let id = ids.is_valid(row as usize).then(|| ids.value(row as usize))?.parse().ok()?;
        Some(Point::from_id(id, seeds.value(row as usize) as u64).condition)
    }

    /// How many of the seeds, from the first, the condition that has these rows is to have so far.
    pub(super) fn seeds_wanted(&self, rows: &[Row]) -> u64 {
        self.decisions.seeds_wanted(rows.iter().find_map(|&row| self.condition(row))).into()
    }
}
