//! Which conditions need the results of which others, seed by seed.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Plan, RunNumber};

/// By places in a plan's conditions. Most sweeps have none.
#[derive(Debug, Default)]
pub struct Needs {
    prerequisites: BTreeMap<u32, Vec<u32>>,
    dependants: BTreeMap<u32, Vec<u32>>,
}

impl Needs {
    /// Each link is a condition, and one that it needs.
    pub fn new(links: impl Iterator<Item = [u32; 2]>) -> Self {
        let mut needs = Self::default();
        for [dependant, prerequisite] in links {
            let known = needs.prerequisites.entry(dependant).or_default();
            if !known.contains(&prerequisite) {
                known.push(prerequisite);
                needs.dependants.entry(prerequisite).or_default().push(dependant);
            }
        }
        needs
    }
}

impl Plan {
    /// The runs that must have finished before this one starts. They have its seed.
    pub fn needs(&self, run: RunNumber) -> impl Iterator<Item = RunNumber> {
        self.linked(&self.needs.prerequisites, run)
    }

    /// The runs that need this one.
    pub fn dependants(&self, run: RunNumber) -> impl Iterator<Item = RunNumber> {
        self.linked(&self.needs.dependants, run)
    }

    /// Every run that needs another.
    pub fn needy_runs(&self) -> impl Iterator<Item = Range<RunNumber>> {
        let seeds = self.seeds_each();
        self.needs.prerequisites.keys().map(move |condition| condition * seeds..(condition + 1) * seeds)
    }

    fn linked<'a>(
        &self,
        links: &'a BTreeMap<u32, Vec<u32>>,
        run: RunNumber,
    ) -> impl Iterator<Item = RunNumber> + use<'a> {
        let seeds = self.seeds_each();
        links.get(&(run / seeds)).into_iter().flatten().map(move |condition| condition * seeds + run % seeds)
    }
}
