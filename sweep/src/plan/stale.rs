//! Stored conditions that a changed sweep would leave behind among its own.

use crate::{Plan, Value};

/// A stored condition that the sweep no longer gives, although it is at a place on the sweep's axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Stale {
    pub parameter: String,
    pub stored: Value,
    pub planned: Value,
}

impl Plan {
    /// Whether a stored condition outside the plan could be mistaken for one inside it by someone who groups by the
    /// axes. One that only has a value that an axis has lost cannot.
    pub fn staleness(&self, stored: &[Value]) -> Option<Stale> {
        let id = self.identity.of(stored);
        if self.locate_condition(id).is_some() {
            return None;
        }
        let projections = self.grid.project(&self.declaration, stored);
        if projections.iter().any(|values| self.identity.of(values) == id) {
            return None;
        }
        let differences =
            |values: &Vec<Value>| (0..stored.len()).filter(|&it| values[it] != stored[it]).collect::<Vec<_>>();
        // Sub-grids are mostly told apart by a name, so a number is the likelier to have been edited.
        let names = |places: &[usize]| places.iter().filter(|&&it| stored[it].as_float().is_none()).count();
        let closest =
            projections.iter().min_by_key(|values| (names(&differences(values)), differences(values).len()))?;
        let position = *differences(closest).first()?;
        let parameter = self.declaration.parameters[position].name.clone();
        Some(Stale { parameter, stored: stored[position].clone(), planned: closest[position].clone() })
    }
}
