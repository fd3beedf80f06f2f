//! The scheduler on its own, in named cases and thousands of seeded schedules, and the service around it.

mod cases;
mod service;
mod simulation;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use syrinx_sweep::{Declaration, Demand, Parameter, Plan, SweepFile, Value};

const LEASE: Duration = Duration::from_secs(20);

/// Conditions 1, 2, ... with the given guessed times. Even ones use a second engine if `two_engines`.
fn plan(seconds: &[f64], seeds: u32, retries: u32, two_engines: bool) -> Arc<Plan> {
    plan_with_needs(seconds, seeds, retries, two_engines, &[])
}

/// The first of each pair in `needs` needs the second.
fn plan_with_needs(
    seconds: &[f64],
    seeds: u32,
    retries: u32,
    two_engines: bool,
    needs: &[(usize, usize)],
) -> Arc<Plan> {
    let text = format!(
        "experiment = 'toy'\nseeds = {seeds}\nretries = {retries}\ngrid.n = {{ from = 1, to = {} }}",
        seconds.len()
    );
    let (name, about, step, parameters) =
        ("toy".into(), String::new(), "step".into(), vec![Parameter::integer("n", 1, 1..=99)]);
    let declaration =
        Declaration { name, version: 1, about, parameters, metrics: vec![], step, curves: vec![], runs_program: false };
    let assess = |values: &[Value]| {
        let n = values[0].as_integer().unwrap() as usize;
        Ok(Demand {
            engine: if two_engines && n.is_multiple_of(2) { "even" } else { "odd" },
            seconds: seconds[n - 1],
            together: 1,
            needs: needs.iter().filter(|it| it.0 == n).map(|it| vec![Value::Integer(it.1 as i64)]).collect(),
        })
    };
    Arc::new(Plan::new(&SweepFile::parse(&text, Path::new("toy.toml")).unwrap(), declaration, &assess).unwrap())
}
