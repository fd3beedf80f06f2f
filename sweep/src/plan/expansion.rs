//! Every condition of a grid, and those that they need: validated, hashed and put in order.

use std::collections::{BTreeSet, HashSet};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Assess, Planned};
use crate::grid::Grid;
use crate::{ConditionId, Declaration, Demand, Identity, Invalid, Problem, Value};

#[derive(Default)]
pub struct Expansion {
    /// In the order of their positions, and with any repeats.
    pub conditions: Vec<Planned>,
    pub engines: Vec<&'static str>,
    /// Conditions that others need. Their positions follow the grid's.
    pub prerequisites: Vec<Vec<Value>>,
    pub varied: BTreeSet<usize>,
    /// A condition, and one that it needs.
    pub links: Vec<[ConditionId; 2]>,
}

impl Expansion {
    pub fn of(grid: &Grid, declaration: &Declaration, identity: &Identity, assess: Assess) -> Result<Self, Problem> {
        let mut it = Self { varied: grid.varied(), ..Self::default() };
        let (size, mut values, mut needed) = (grid.size(), Vec::new(), HashSet::new());
        for position in 0u64.. {
            match position.checked_sub(size).map(|place| it.prerequisites.get(place as usize)) {
                None if grid.resolve(declaration, position, &mut values) => {}
                None => continue,
                Some(Some(prerequisite)) => values.clone_from(prerequisite),
                Some(None) => break,
            }
            let demand = assess(&values).map_err(|invalid| blame(invalid, grid, declaration, position))?;
            let id = identity.of(&values);
            it.add(id, position, &demand);
            for mut need in demand.needs {
                declaration.clear_inapplicable(&mut need);
                it.varied.extend((0..need.len()).filter(|&it| need[it] != Value::Null && need[it] != values[it]));
                let other = identity.of(&need);
                it.links.push([id, other]);
                it.prerequisites.extend(needed.insert(other).then_some(need));
            }
        }
        Ok(it)
    }

    fn add(&mut self, id: ConditionId, position: u64, demand: &Demand) {
        let engine = self.engines.iter().position(|it| *it == demand.engine).unwrap_or_else(|| {
            self.engines.push(demand.engine);
            self.engines.len() - 1
        });
        let (position, seconds, together) = (position as u32, demand.seconds as f32, demand.together.max(1));
        self.conditions.push(Planned { id, position, seconds, together, engine: engine as u8 });
    }
}

/// Points at the line that gives the likeliest parameter its value. A prerequisite has none.
fn blame(invalid: Invalid, grid: &Grid, declaration: &Declaration, position: u64) -> Problem {
    let names = invalid.parameters.iter().filter(|_| position < grid.size());
    let span = names.filter_map(|name| declaration.position(name)).find_map(|it| grid.origin(position, it));
    Problem::at(span.unwrap_or_default(), invalid.problem, invalid.remedy)
}

/// Puts the longest first, and returns their places for [`find`].
/// Sub-grids may overlap, and an axis may not apply to some conditions: each is still kept once.
pub fn arrange(conditions: &mut Vec<Planned>) -> HashTable<u32> {
    let mut by_id = HashTable::with_capacity(conditions.len());
    let is_first: Vec<bool> = (0..conditions.len()).map(|place| index(&mut by_id, conditions, place)).collect();
    let mut is_first = is_first.into_iter();
    conditions.retain(|_| is_first.next() == Some(true));
    conditions.sort_unstable_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.position.cmp(&b.position)));
    by_id.clear();
    (0..conditions.len()).for_each(|place| _ = index(&mut by_id, conditions, place));
    by_id
}

pub fn find(by_id: &HashTable<u32>, conditions: &[Planned], id: ConditionId) -> Option<u32> {
    by_id.find(id.short(), |&place| conditions[place as usize].id == id).copied()
}

/// False if the table has an equal condition already.
fn index(table: &mut HashTable<u32>, conditions: &[Planned], place: usize) -> bool {
    let id = |place: &u32| conditions[*place as usize].id;
    let new = conditions[place].id;
    match table.entry(new.short(), |it| id(it) == new, |it| id(it).short()) {
        Entry::Occupied(_) => false,
        Entry::Vacant(entry) => {
            entry.insert(place as u32);
            true
        }
    }
}
