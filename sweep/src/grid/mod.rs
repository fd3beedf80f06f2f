//! The grid: any of its conditions on demand, without holding them all.

mod range;
mod values;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use toml::Spanned;
use values::{Column, Reader};
pub use values::{check_value_count, drawn, listed};

use crate::file::Entries;
use crate::{Declaration, Problem, Span, SweepFile, Value, ValueType, counted, thousands};

/// Rules times conditions, since each rule is tried on each: some seconds' work.
const MOST_MATCHES: u64 = 1_000_000_000;

/// Columns of one length, which move together.
type Axis = Vec<Column>;

#[derive(Clone, Debug)]
pub struct Grid {
    defaults: Vec<Value>,
    fixed: Vec<Column>,
    shared: Vec<Axis>,
    /// Which of `shared` come from `[[zip]]`.
    zipped: std::ops::Range<usize>,
    /// Sub-grids, each crossed with `shared`. There is always one at least.
    alternatives: Vec<Vec<Axis>>,
    /// The first combination of each sub-grid, and then the number of them all.
    starts: Vec<u64>,
    /// Every `exclude`, then every `override`.
    rules: Vec<Rule>,
    /// The files that parameters name, with their digests.
    pub files: BTreeMap<PathBuf, String>,
}

#[derive(Clone, Debug)]
struct Rule {
    span: Span,
    /// Each with its values in order.
    when: Vec<Column>,
    /// `None` excludes.
    set: Option<Vec<Column>>,
}

impl Rule {
    fn matches(&self, values: &[Value]) -> bool {
        self.when.iter().all(|column| column.values.binary_search_by(|it| order(it, &values[column.parameter])).is_ok())
    }
}

/// No accepted value is NaN.
fn order(a: &Value, b: &Value) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Equal)
}

impl Grid {
    pub fn new(file: &SweepFile, declaration: &Declaration) -> Result<Self, Problem> {
        let mut reader = Reader { declaration, file, files: BTreeMap::new() };
        let crossed = |reader: &mut Reader, entries: &Entries| -> Result<Vec<Axis>, Problem> {
            entries.iter().map(|entry| Ok(vec![reader.axis(entry)?])).collect()
        };
        let fixed = reader.fixed(&file.params)?;
        let mut shared = crossed(&mut reader, &file.grid)?;
        for entries in file.zip.iter().filter(|entries| !entries.is_empty()) {
            shared.push(zipped(reader.columns(entries, listed)?, declaration)?);
        }
        let zipped = file.grid.0.len()..shared.len();
        if let Some(random) = file.random.as_ref().filter(|random| !random.draw.is_empty()) {
            let is_float = |name: &str| {
                let declared = declaration.parameters.iter().find(|it| it.name == name && !declaration.runs_program);
                declared.is_some_and(|it| it.value_type() == ValueType::Float)
            };
            shared.push(reader.columns(&random.draw, |entry| drawn(entry, random, is_float(entry.name())))?);
        }
        let mut alternatives = file.union.iter().map(|it| crossed(&mut reader, it)).collect::<Result<Vec<_>, _>>()?;
        if alternatives.is_empty() {
            alternatives.push(Vec::new());
        }
        given_once(fixed.iter().chain(shared.iter().flatten()), declaration)?;
        for alternative in &alternatives {
            given_once(shared.iter().chain(alternative).flatten(), declaration)?;
        }

        let mut rule = |when: &Spanned<Entries>, set: Option<&Entries>| {
            let span = if when.get_ref().is_empty() { when.span() } else { when.get_ref().span() };
            if when.get_ref().is_empty() || set.is_some_and(Entries::is_empty) {
                return Err(Problem::at(span, "this rule is empty", "name some parameters in it, or remove it"));
            }
            let mut when = reader.columns(when.get_ref(), listed)?;
            when.iter_mut().for_each(|column| column.values.sort_by(order));
            Ok(Rule { span, when, set: set.map(|set| reader.fixed(set)).transpose()? })
        };
        let excludes = file.exclude.iter().map(|when| (when, None));
        let overrides = file.overrides.iter().map(|it| (&it.when, Some(&it.set)));
        let rules = excludes.chain(overrides).map(|(when, set)| rule(when, set)).collect::<Result<_, _>>()?;

        let mut defaults = declaration.defaults();
        assign(&fixed, 0, &mut defaults);
        let mut starts = vec![0u64];
        alternatives.iter().for_each(|axes| starts.push(starts[starts.len() - 1].saturating_add(size(axes))));
        Ok(Self { defaults, fixed, shared, zipped, alternatives, starts, rules, files: reader.files })
    }

    /// Positions, excluded and repeated conditions among them.
    pub fn size(&self) -> u64 {
        size(&self.shared).saturating_mul(self.starts[self.alternatives.len()])
    }

    pub fn check_rule_count(&self) -> Result<(), Problem> {
        if self.size().saturating_mul(self.rules.len() as u64) <= MOST_MATCHES {
            return Ok(());
        }
        let (rules, conditions) = (counted(self.rules.len(), "rule"), counted(self.size(), "condition"));
        Err(Problem::new(
            format!("{rules} times {conditions} is over the limit of {}", thousands(MOST_MATCHES)),
            "join rules, since a list matches any of its values; or write out the conditions under [[zip]]",
        ))
    }

    /// The axes that hold at a position, each with the place on it. The last axis in the file moves fastest.
    fn places(&self, position: u64) -> impl Iterator<Item = (&Axis, usize)> {
        let shared = size(&self.shared);
        let chosen = self.starts.partition_point(|&start| start <= position / shared) - 1;
        let within = position / shared - self.starts[chosen];
        fn digits(axes: &[Axis], mut rest: u64) -> impl Iterator<Item = (&Axis, usize)> {
            axes.iter().rev().map(move |axis| {
                let length = axis[0].values.len() as u64;
                let place = rest % length;
                rest /= length;
                (axis, place as usize)
            })
        }
        digits(&self.shared, position % shared).chain(digits(&self.alternatives[chosen], within))
    }

    fn before_rules(&self, position: u64, values: &mut Vec<Value>) {
        values.clone_from(&self.defaults);
        for (axis, place) in self.places(position) {
            assign(axis, place, values);
        }
    }

    fn is_excluded(&self, values: &[Value]) -> bool {
        self.rules.iter().any(|rule| rule.set.is_none() && rule.matches(values))
    }

    /// Rules see the values from before any override, so their order matters only where two set one parameter.
    fn overrides<'a>(&'a self, values: &[Value]) -> Vec<&'a Vec<Column>> {
        self.rules.iter().filter_map(|rule| rule.set.as_ref().filter(|_| rule.matches(values))).collect()
    }

    fn finish(&self, declaration: &Declaration, values: &mut [Value]) {
        for set in self.overrides(values) {
            assign(set, 0, values);
        }
        declaration.clear_inapplicable(values);
    }

    /// Fills in the condition at a position; false if it is excluded.
    pub fn resolve(&self, declaration: &Declaration, position: u64, values: &mut Vec<Value>) -> bool {
        self.before_rules(position, values);
        if self.is_excluded(values) {
            return false;
        }
        self.finish(declaration, values);
        true
    }

    /// What each sub-grid would make of a stored condition, if its axes had that condition's values.
    pub fn project(&self, declaration: &Declaration, stored: &[Value]) -> Vec<Vec<Value>> {
        let project = |alternative: &Vec<Axis>| {
            let mut values = self.defaults.clone();
            for column in self.shared.iter().chain(alternative).flatten() {
                // A single value is fixed, wherever it is written.
                values[column.parameter] =
                    if column.is_single { &column.values[0] } else { &stored[column.parameter] }.clone();
            }
            for axis in &self.shared[self.zipped.clone()] {
                entry_like(axis, stored).into_iter().for_each(|place| assign(axis, place, &mut values));
            }
            self.finish(declaration, &mut values);
            values
        };
        self.alternatives.iter().map(project).collect()
    }

    /// The line that gives a parameter its value at a position, unless it has its default.
    pub fn origin(&self, position: u64, parameter: usize) -> Option<Span> {
        let mut values = Vec::new();
        self.before_rules(position, &mut values);
        let overrides = self.overrides(&values).into_iter().rev();
        let sources = overrides.chain(self.places(position).map(|(axis, _)| axis)).chain([&self.fixed]);
        sources.flatten().find(|column| column.parameter == parameter).map(|column| column.span.clone())
    }

    /// The parameters that the file does not hold at one value, in the order of declaration.
    pub fn varied(&self) -> BTreeSet<usize> {
        let axes = self.shared.iter().chain(self.alternatives.iter().flatten());
        let columns = axes.chain(self.rules.iter().filter_map(|rule| rule.set.as_ref())).flatten();
        columns.map(|column| column.parameter).collect()
    }

    /// The place in the file of each rule that matches no condition. An override must match one that is not excluded.
    pub fn idle_rules(&self) -> Vec<Span> {
        let mut idle: Vec<&Rule> = self.rules.iter().collect();
        let mut values = Vec::new();
        for position in 0..self.size() {
            if idle.is_empty() {
                break;
            }
            self.before_rules(position, &mut values);
            idle.retain(|rule| !rule.matches(&values) || (rule.set.is_some() && self.is_excluded(&values)));
        }
        idle.into_iter().map(|rule| rule.span.clone()).collect()
    }
}

fn size(axes: &[Axis]) -> u64 {
    axes.iter().map(|axis| axis[0].values.len() as u64).fold(1, u64::saturating_mul)
}

fn assign(columns: &[Column], place: usize, values: &mut [Value]) {
    for column in columns {
        values[column.parameter] = column.values[place].clone();
    }
}

fn zipped(columns: Vec<Column>, declaration: &Declaration) -> Result<Axis, Problem> {
    let describe = |it: &Column| format!("`{}` has {}", declaration.parameters[it.parameter].name, it.values.len());
    match columns.iter().find(|column| column.values.len() != columns[0].values.len()) {
        None => match values::first_repeat(&columns) {
            None => Ok(columns),
            Some((first, repeat)) => Err(Problem::at(
                columns[0].span.clone(),
                format!("these zipped axes have the same values at places {} and {}", first + 1, repeat + 1),
                "remove one; for more runs of a condition, raise `seeds`",
            )),
        },
        Some(odd) => Err(Problem::at(
            odd.span.clone(),
            format!("zipped axes differ in length: {} values and {}", describe(&columns[0]), describe(odd)),
            "make them equally long, or cross them under [grid]",
        )),
    }
}

/// The place on zipped axes that a stored condition has, or would be taken for: someone may group by just one of them.
fn entry_like(axis: &Axis, stored: &[Value]) -> Option<usize> {
    let agrees = |column: &Column, place: usize| column.values[place] == stored[column.parameter];
    let places = || 0..axis[0].values.len();
    let only_place = |column: &Column| {
        let mut found = places().filter(|&place| agrees(column, place));
        found.next().filter(|_| found.next().is_none())
    };
    places().find(|&place| axis.iter().all(|column| agrees(column, place))).or_else(|| axis.iter().find_map(only_place))
}

fn given_once<'a>(columns: impl Iterator<Item = &'a Column>, declaration: &Declaration) -> Result<(), Problem> {
    let mut given = vec![false; declaration.parameters.len()];
    for column in columns {
        if std::mem::replace(&mut given[column.parameter], true) {
            let message = format!("`{}` is given twice", declaration.parameters[column.parameter].name);
            let help = "a parameter is either fixed under [params] or on one axis: remove one of the two";
            return Err(Problem::at(column.span.clone(), message, help));
        }
    }
    Ok(())
}
