//! A validated sweep: its runs, numbered longest first.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::grid::Grid;
use crate::needs::Needs;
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
    pub(crate) needs: Needs,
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

/// A stored condition that the sweep no longer gives, although it is at a place on the sweep's axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Stale {
    pub parameter: String,
    pub stored: Value,
    pub planned: Value,
}

impl Plan {
    /// Refuses what is wrong with a file as it is written, before the command line hides it or makes its rules idle.
    pub fn check_written(file: &SweepFile, declaration: &Declaration) -> Result<(), Problem> {
        file.seeds.as_ref().map(Seeds::parse).transpose()?;
        let grid = Grid::new(file, declaration)?;
        within_limit(grid.size(), 1)?;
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
        let (mut conditions, mut engines, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (mut prerequisites, mut needed, mut links) = (Vec::<Vec<Value>>::new(), HashSet::new(), Vec::new());
        let (size, mut varied) = (grid.size(), BTreeSet::from_iter(grid.varied()));
        for position in 0u64.. {
            match position.checked_sub(size).map(|place| prerequisites.get(place as usize)) {
                None if grid.resolve(&declaration, position, &mut values) => {}
                None => continue,
                Some(Some(prerequisite)) => values.clone_from(prerequisite),
                Some(None) => break,
            }
            let demand = assess(&values).map_err(|invalid| {
                let names = invalid.parameters.iter().filter(|_| position < size);
                let positions = names.filter_map(|name| declaration.position(name));
                let span = positions.filter_map(|parameter| grid.origin(position, parameter)).next();
                Problem::at(span.unwrap_or_default(), invalid.problem, invalid.remedy)
            })?;
            let engine = engines.iter().position(|it| *it == demand.engine).unwrap_or_else(|| {
                engines.push(demand.engine);
                engines.len() - 1
            });
            let (id, position, seconds) = (identity.of(&values), position as u32, demand.seconds as f32);
            conditions.push(Planned { id, position, seconds, together: demand.together.max(1), engine: engine as u8 });
            for mut need in demand.needs {
                declaration.clear_inapplicable(&mut need);
                varied.extend((0..need.len()).filter(|&it| need[it] != Value::Null && need[it] != values[it]));
                let other = identity.of(&need);
                links.push((id, other));
                prerequisites.extend(needed.insert(other).then_some(need));
            }
        }
        if conditions.is_empty() {
            let span = file.exclude.first().map(|rule| rule.get_ref().span()).unwrap_or_default();
            return Err(Problem::at(
                span,
                "every condition is excluded",
                "loosen an [[exclude]], or choose other values",
            ));
        }
        // Sub-grids may overlap, and an axis may not apply to some conditions: each is still run once.
        let mut seen = HashTable::with_capacity(conditions.len());
        let is_first: Vec<bool> = (0..conditions.len()).map(|place| index(&mut seen, &conditions, place)).collect();
        conditions.retain({
            let mut is_first = is_first.into_iter();
            move |_| is_first.next() == Some(true)
        });
        within_limit(conditions.len() as u64, seeds.count())?;
        conditions.sort_unstable_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.position.cmp(&b.position)));
        let mut by_id = seen;
        by_id.clear();
        (0..conditions.len()).for_each(|place| _ = index(&mut by_id, &conditions, place));

        let mut kept = file.clone();
        let idle = grid.idle_rules();
        kept.exclude.retain(|rule| !idle.contains(&rule.get_ref().span()));
        kept.overrides.retain(|rule| !idle.contains(&rule.when.get_ref().span()));
        let as_run = kept.as_run(&declaration);
        let mut plan = Self {
            declaration,
            identity,
            seeds,
            settings,
            engines,
            conditions,
            program: None,
            as_run,
            packed: BTreeMap::new(),
            needs: Needs::default(),
            grid,
            prerequisites,
            varied: varied.into_iter().collect(),
            by_id,
        };
        for (dependant, prerequisite) in links {
            let [dependant, prerequisite] =
                [dependant, prerequisite].map(|id| plan.locate_condition(id).expect("it was just planned") as u32);
            plan.needs.add(dependant, prerequisite);
        }
        Ok(plan)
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
        self.by_id.find(id.short(), |&place| self.conditions[place as usize].id == id).map(|&place| place as usize)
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
