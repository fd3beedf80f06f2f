//! Asking an experiment for the tables that describe its task.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use syrinx_coordinator::store::Exhibits;
use syrinx_experiments::{Experiment, Inputs};
use syrinx_sweep::{Plan, Value, digest_in};

/// A report has no use for more variants of a picture.
const MOST_VARIANTS: usize = 16;

/// The files that a plan names, where they lie on this machine.
pub struct LocalInputs<'a>(pub &'a Plan);

impl Inputs for LocalInputs<'_> {
    fn input(&mut self, value: &str) -> io::Result<PathBuf> {
        self.0.file(digest_in(value)).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

pub fn gather(experiment: &dyn Experiment, plan: &Plan) -> Result<Exhibits> {
    let agree = |names: &[&str], a: &[Value], b: &[Value]| {
        names.iter().filter_map(|name| plan.declaration.position(name)).all(|it| a[it] == b[it])
    };
    let (mut found, mut variants) = (Exhibits::new(), 0);
    // Without knowing what an exhibit depends on, a condition has to be asked before it can be skipped.
    for values in plan.in_file_order().into_iter().take(10_000).map(|condition| plan.values(condition)) {
        let has = |found: &Exhibits, name: &str| {
            found.iter().any(|(at, it)| it.name == name && agree(it.depends_on, at, &values))
        };
        if variants > 0 && found.iter().all(|(_, exhibit)| has(&found, exhibit.name)) {
            continue;
        }
        for exhibit in experiment.exhibits(&values, &mut LocalInputs(plan))? {
            if !has(&found, exhibit.name) {
                found.push((values.clone(), exhibit));
            }
        }
        variants += 1;
        if variants == MOST_VARIANTS || found.is_empty() {
            break;
        }
    }
    Ok(found)
}
