//! Which of a small sweep's axes give a figure's series, and which its panels.

use syrinx_sweep::Value;

use crate::data::{Factor, Groups, Row};
use crate::figure::Colour;

pub const MOST_PANELS: usize = 12;
const MOST_ACROSS: usize = 16;

/// The `by` and the `within` of a section.
pub type Keys = (Vec<String>, Vec<String>);

pub struct Arrangement<'a> {
    rows: &'a [Row],
    by: Vec<&'a Factor>,
    within: Vec<&'a Factor>,
    /// In a union, the axes that choose an alternative, such as the algorithm.
    choosing: Vec<&'a Factor>,
    /// In a union, the axes that only some alternatives have.
    own: Vec<&'a Factor>,
    /// The axes that are neither.
    shared: Vec<&'a Factor>,
}

impl<'a> Arrangement<'a> {
    /// The fewest panels, and then the last axis for the series. A union's alternatives, each with its own axes, count
    /// as one axis. `None` if the conditions do not fit.
    pub fn of(rows: &'a [Row], axes: &[&'a Factor]) -> Option<Self> {
        let (own, always): (Vec<&Factor>, Vec<&Factor>) = axes.iter().partition(|axis| axis.has_null());
        let applying = |row: Row| own.iter().map(move |axis| *axis.value(row) != Value::Null);
        let decides = |axis: &&Factor| {
            let is_alike = |rows: &[Row]| rows.iter().all(|&row| applying(row).eq(applying(rows[0])));
            !own.is_empty() && Groups::of(rows, &[*axis]).iter().all(is_alike)
        };
        let (choosing, shared): (Vec<&Factor>, Vec<&Factor>) = always.into_iter().partition(decides);
        let alternatives = [choosing.as_slice(), &own].concat();
        let ordered = [shared.as_slice(), &alternatives].concat();

        let mut candidates = vec![alternatives.clone()];
        candidates.retain(|it| !it.is_empty() || axes.is_empty());
        candidates.extend(shared.iter().rev().map(|&axis| vec![axis]));
        let fitting = candidates.into_iter().filter_map(|by| {
            let within: Vec<&Factor> = ordered.iter().copied().filter(|it| !has(&by, it)).collect();
            let most_series = if within.is_empty() { MOST_ACROSS } else { Colour::DISTINCT_COUNT };
            let panels = Groups::of(rows, &within).len();
            (Groups::of(rows, &by).len() <= most_series && panels <= MOST_PANELS).then_some((panels, by, within))
        });
        let (_, by, within) = fitting.min_by_key(|it| it.0)?;
        Some(Self { rows, by, within, choosing, own, shared })
    }

    pub fn lines(&self) -> Keys {
        (names(&self.by), names(&self.within))
    }

    /// One more axis can stand along the bottom, which saves panels. A union's alternatives go there, by name.
    pub fn points(&self) -> Keys {
        let alternatives = [self.choosing.as_slice(), &self.own].concat();
        let (along, coloured) = match self.own.is_empty() {
            true => (Vec::from_iter(self.within.last().copied()), self.by.clone()),
            false => (alternatives, Vec::from_iter(self.shared.last().copied())),
        };
        let both = [along.as_slice(), &coloured].concat();
        let most = if self.own.is_empty() { MOST_ACROSS } else { 2 * MOST_ACROSS };
        let places = Groups::of(self.rows, &along).len() * Groups::of(self.rows, &coloured).len();
        if places > most {
            return self.lines();
        }
        let others: Vec<&Factor> = self.within.iter().chain(&self.by).copied().filter(|it| !has(&both, it)).collect();
        (names(&both), names(&others))
    }

    /// The axis whose values are compared, the others, and at most how many pairs that makes among `runs`.
    pub fn comparisons(&self, runs: &[Row]) -> (Option<String>, Vec<String>, usize) {
        let Some(&by) = self.choosing.last().or(self.shared.iter().find(|it| has(&self.by, it))) else {
            return (None, Vec::new(), 0);
        };
        let mut within = [self.shared.as_slice(), &self.choosing, &self.own].concat();
        within.retain(|it| it.name != by.name);
        // An alternative is compared with each setting of the axes that it lacks.
        let crossed = if self.choosing.is_empty() { &[] } else { self.own.as_slice() };
        let pairs = |family: &[Row]| {
            let sizes = Groups::of(family, &[by]).iter().map(|it| Groups::of(it, crossed).len()).collect::<Vec<_>>();
            (sizes.iter().sum::<usize>().pow(2) - sizes.iter().map(|size| size * size).sum::<usize>()) / 2
        };
        let pairs = Groups::of(runs, &within[..within.len() - crossed.len()]).iter().map(pairs).sum();
        (Some(by.name.clone()), names(&within), pairs)
    }
}

fn has(factors: &[&Factor], wanted: &Factor) -> bool {
    factors.iter().any(|factor| factor.name == wanted.name)
}

fn names(factors: &[&Factor]) -> Vec<String> {
    factors.iter().map(|factor| factor.name.clone()).collect()
}
