//! A validated sweep: its runs, numbered longest first.

mod expansion;
mod needs;
mod stale;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hashbrown::HashTable;

use self::expansion::{Expansion, find};
use self::needs::Needs;
pub use self::stale::Stale;
use crate::grid::Grid;
use crate::program::Program;
use crate::{ConditionId, Declaration, Demand, Identity, Invalid, Point, Problem, Seeds, Settings, SweepFile, Value};

pub const MOST_RUNS: u64 = 20_000_000;

/// A run's place in a [`Plan`]: its condition's place times the number of seeds, plus its seed's.
pub type RunNumber = u32;

pub type Assess<'a> = &'a dyn Fn(&[Value]) -> Result<Demand, Invalid>;

/// All that is held for a condition. Its values are worked out again when they are needed.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub id: ConditionId,
    position: u32,
    pub seconds: f32,
    pub together: u32,
    /// Its place in [`Plan::engines`].
    pub engine: u8,
}

#[derive(Debug)]
pub struct Plan {
    pub declaration: Declaration,
    pub identity: Identity,
    pub seeds: Seeds,
    pub settings: Settings,
    pub engines: Vec<&'static str>,
    pub conditions: Vec<Planned>,
    pub program: Option<Program>,
    /// The sweep file with the command line applied.
    pub as_run: String,
    /// For each folder that a parameter names, by its digest, the file that workers get in its place.
    pub packed: BTreeMap<String, Packed>,
    needs: Needs,
    grid: Grid,
    /// Conditions that others need. Their positions follow the grid's.
    prerequisites: Vec<Vec<Value>>,
    varied: Vec<usize>,
    /// Places in `conditions`, found by id.
    by_id: HashTable<u32>,
}

#[derive(Debug)]
pub struct Packed {
    pub path: PathBuf,
    pub digest: String,
}

impl Plan {
    /// Refuses what is wrong with a file as it is written, before the command line hides it or makes its rules idle.
    pub fn check_written(file: &SweepFile, declaration: &Declaration) -> Result<(), Problem> {
        file.seeds.as_ref().map(Seeds::parse).transpose()?;
        let grid = Grid::new(file, declaration)?;
        within_limit(grid.size(), 1)?;
        grid.check_rule_count()?;
        grid.idle_rules().into_iter().next().map_or(Ok(()), |span| {
            let help = "a rule needs a condition that has all of these values: correct them, or remove the rule";
            Err(Problem::at(span, "this rule matches no condition", help))
        })
    }

    pub fn new(file: &SweepFile, declaration: Declaration, assess: Assess) -> Result<Self, Problem> {
        let seeds = file.seeds.as_ref().map_or(Ok(Seeds::Count(1)), Seeds::parse)?;
        let settings = Settings::parse(file)?;
        let grid = Grid::new(file, &declaration)?;
        within_limit(grid.size(), seeds.count())?;

        let identity = Identity::new(&declaration);
        let Expansion { mut conditions, engines, prerequisites, varied, links } =
            Expansion::of(&grid, &declaration, &identity, assess)?;
        if conditions.is_empty() {
            let span = file.exclude.first().map(|rule| rule.get_ref().span()).unwrap_or_default();
            return Err(Problem::at(
                span,
                "every condition is excluded",
                "loosen an [[exclude]], or choose other values",
            ));
        }
        let by_id = expansion::arrange(&mut conditions);
        within_limit(conditions.len() as u64, seeds.count())?;
        let place = |id| find(&by_id, &conditions, id).expect("it was just planned");
        Ok(Self {
            as_run: file.as_run(&declaration, &grid.idle_rules()),
            needs: Needs::new(links.into_iter().map(|link| link.map(place))),
            declaration,
            identity,
            seeds,
            settings,
            engines,
            conditions,
            program: None,
            packed: BTreeMap::new(),
            grid,
            prerequisites,
            varied: varied.into_iter().collect(),
            by_id,
        })
    }

    pub fn seeds_each(&self) -> u32 {
        self.seeds.count() as u32
    }

    pub fn runs(&self) -> u32 {
        self.conditions.len() as u32 * self.seeds_each()
    }

    /// The place of a run's condition in `conditions`.
    pub fn condition_of(&self, run: RunNumber) -> usize {
        (run / self.seeds_each()) as usize
    }

    pub fn point(&self, run: RunNumber) -> Point {
        Point { condition: self.conditions[self.condition_of(run)].id, seed: self.seeds.nth(run % self.seeds_each()) }
    }

    pub fn locate_condition(&self, id: ConditionId) -> Option<usize> {
        find(&self.by_id, &self.conditions, id).map(|place| place as usize)
    }

    pub fn locate(&self, point: Point) -> Option<RunNumber> {
        Some(self.locate_condition(point.condition)? as u32 * self.seeds_each() + self.seeds.position(point.seed)?)
    }

    pub fn values(&self, condition: usize) -> Vec<Value> {
        let (position, mut values) = (u64::from(self.conditions[condition].position), Vec::new());
        match position.checked_sub(self.grid.size()) {
            Some(place) => values.clone_from(&self.prerequisites[place as usize]),
            None => _ = self.grid.resolve(&self.declaration, position, &mut values),
        }
        values
    }

    /// Places in `conditions`, in the order of the file.
    pub fn in_file_order(&self) -> Vec<usize> {
        let mut places: Vec<usize> = (0..self.conditions.len()).collect();
        places.sort_unstable_by_key(|&place| self.conditions[place].position);
        places
    }

    /// Places in the declaration of the parameters that are on an axis, overridden, or changed for a prerequisite.
    pub fn varied(&self) -> Vec<usize> {
        self.varied.clone()
    }

    /// A run for people, such as `T=8 K=2 seed=3`.
    pub fn label(&self, run: RunNumber) -> String {
        self.label_of(self.condition_of(run), self.point(run).seed)
    }

    pub fn label_of(&self, condition: usize, seed: u64) -> String {
        let values = self.values(condition);
        let varied = self.varied().into_iter().filter(|&it| values[it] != Value::Null);
        let words: String =
            varied.map(|it| format!("{}={} ", self.declaration.parameters[it].name, values[it])).collect();
        format!("{words}seed={seed}")
    }

    /// The files and folders that parameters name, with their digests.
    pub fn files(&self) -> &BTreeMap<PathBuf, String> {
        &self.grid.files
    }

    /// Where a parameter's or the program's file with this digest is.
    pub fn file(&self, digest: &str) -> Option<PathBuf> {
        let of_program = |program: &Program| {
            program
                .manifest
                .files
                .iter()
                .find(|(_, file)| file.digest == digest)
                .map(|(name, _)| program.folder.join(name))
        };
        let packed = self.packed.get(digest).map(|packed| &packed.path);
        let named = || self.grid.files.iter().find(|file| file.1 == digest).map(|file| file.0);
        packed.or_else(named).cloned().or_else(|| of_program(self.program.as_ref()?))
    }

    /// The digest of the user's program; empty for a built-in experiment.
    pub fn code(&self) -> &str {
        self.program.as_ref().map_or("", |program| &program.code)
    }
}

fn within_limit(conditions: u64, seeds: u64) -> Result<(), Problem> {
    if conditions.saturating_mul(seeds) <= MOST_RUNS {
        return Ok(());
    }
    Err(Problem::new(
        format!(
            "{conditions} conditions with {seeds} seeds each are more than the {MOST_RUNS} runs that a sweep may have"
        ),
        "use fewer values or seeds, sample with [random], or split the sweep over several folders",
    ))
}
