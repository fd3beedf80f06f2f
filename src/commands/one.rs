//! `syrinx run --one`: the first point, in the foreground, with nothing stored.

use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use syrinx_experiments::{Blob, ENGINES, Host, Inputs, Outcome, Report, Setup, Signal, new_blob};
use syrinx_sweep::format::Table;
use syrinx_sweep::{ConditionId, Metric, Problem, Value, schema};

use crate::exhibits::LocalInputs;
use crate::load::Loaded;
use crate::print::{self, note};
use crate::{Exit, cli};

struct Foreground<'a> {
    inputs: LocalInputs<'a>,
    deadline: Option<Instant>,
    /// The files left by the runs that the point needs, by condition and name.
    artifacts: HashMap<(ConditionId, String), Vec<u8>>,
}

impl Inputs for Foreground<'_> {
    fn input(&mut self, value: &str) -> io::Result<PathBuf> {
        self.inputs.input(value)
    }
}

impl Host for Foreground<'_> {
    fn poll(&mut self) -> Signal {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) { Signal::Stop } else { Signal::Continue }
    }

    fn restore(&mut self, _seed: u64) -> io::Result<Option<Blob>> {
        Ok(None)
    }

    fn save(&mut self, _seed: u64, _state: Blob) {}

    fn artifact(&mut self, condition: &[Value], _seed: u64, name: &str) -> io::Result<Blob> {
        let key = (self.inputs.0.identity.of(condition), name.to_owned());
        let mut blob = new_blob();
        blob.write_all(self.artifacts.get(&key).ok_or(io::ErrorKind::NotFound)?)?;
        Ok(blob)
    }
}

impl Foreground<'_> {
    /// Trains a condition, after those that it needs.
    fn train(&mut self, condition: usize, seed: u64, setup: &Setup) -> Result<Report> {
        let plan = self.inputs.0;
        for needed in plan.needs(condition as u32 * plan.seeds_each()).map(|run| plan.condition_of(run)) {
            note(format_args!("It needs {} first.", print::harmless(&plan.label_of(needed, seed))));
            for (name, mut blob) in self.train(needed, seed, setup)?.artifacts {
                blob.rewind()?;
                blob.read_to_end(
                    self.artifacts.entry((plan.conditions[needed].id, name)).insert_entry(Vec::new()).into_mut(),
                )?;
            }
        }
        let name = plan.engines[usize::from(plan.conditions[condition].engine)];
        let engine = ENGINES.iter().find(|engine| engine.serves(&plan.declaration.name, name));
        let mut trainer =
            (engine.with_context(|| format!("no engine `{name}`"))?.start)(setup).map_err(|it| anyhow!(it))?;
        self.deadline = plan.settings.timeout.map(|timeout| Instant::now() + timeout);
        match trainer.train(&plan.values(condition), &[seed], self).pop() {
            Some(Outcome::Finished(report)) => Ok(report),
            Some(Outcome::Failed { error, .. } | Outcome::Unfit(error)) => bail!("the run failed: {error}"),
            Some(Outcome::Stopped { .. }) | None => bail!("the run was stopped, by its timeout or by a signal"),
        }
    }
}

pub fn run(arguments: &cli::Run) -> Result<Exit> {
    let (Loaded { plan, .. }, capacity) = super::run::preflight::prepare(arguments)?;
    let mut capacity = capacity.map_err(|reason| Problem::new("this machine cannot run the sweep", reason))?;
    let condition = plan.in_file_order()[0];
    let (values, seed) = (plan.values(condition), arguments.seed.map_or(plan.seeds.nth(0), u64::from));
    note(format_args!(
        "Trying {}; `--set` and `--seed` choose another point.",
        print::harmless(&plan.label_of(condition, seed))
    ));
    if let Some(program) = &plan.program {
        let arguments = program.arguments(&plan.declaration, &values, seed);
        note(format_args!("$ {}", print::harmless(&shlex::try_join(arguments.iter().map(String::as_str))?)));
    }

    let setup = Setup {
        foreground: true,
        ..Setup::new(&plan.declaration, &plan.settings, plan.program.as_ref(), capacity.slots.remove(0))
    };
    let mut host = Foreground { inputs: LocalInputs(&plan), deadline: None, artifacts: HashMap::new() };
    let report = host.train(condition, seed, &setup)?;
    if plan.declaration.runs_program {
        let field = |(name, value): &(_, Value)| {
            Some(Arc::new(schema::metric_field(&Metric::new(AsRef::<str>::as_ref(name), value.value_type()?, ""))))
        };
        let fields: Vec<_> = report.metrics.iter().filter_map(field).collect();
        schema::widen(&schema::declared(&plan.declaration)[Table::Runs], &fields)
            .map_err(|error| anyhow!("the run failed: {error}"))?;
    }
    if arguments.format == syrinx_analysis::Format::Json {
        print::json(
            &report.metrics.iter().map(|(name, value)| (name, value)).collect::<std::collections::BTreeMap<_, _>>(),
        )?;
    } else {
        print::line(print::table(
            ["metric", "value"],
            report.metrics.iter().map(|(name, value)| vec![name.to_string(), value.to_string()]),
        ))?;
    }
    note(format_args!("The run finished with {} steps in its curve. Nothing was stored.", report.curve.steps.len()));
    Ok(Exit::Success)
}
