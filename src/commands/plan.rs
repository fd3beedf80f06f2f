//! `syrinx plan`: what would run and what is kept.

use anyhow::Result;
use serde_json::{Map, json};
use syrinx_coordinator::RunSet;
use syrinx_coordinator::scheduler::every_run;
use syrinx_coordinator::store::{Lock, Survey};
use syrinx_sweep::program::COMMAND;
use syrinx_sweep::{Plan, Value, counted};

use super::run::preflight::check_files;
use crate::cli::{self, Format};
use crate::load::{Loaded, load};
use crate::rounds::Rounds;
use crate::{Exit, print};

const MOST_ROWS: usize = 40;
const MOST_JSON_ROWS: usize = 10_000;

pub fn run(arguments: &cli::Plan) -> Result<Exit> {
    let loaded = load(&arguments.sweep)?;
    let Loaded { plan, folder, experiment, .. } = &loaded;
    // Checking a corpus needs its features, and a plan writes nothing.
    if experiment.folders().is_none() {
        check_files(plan, *experiment)?;
    }
    if Lock::is_held(folder) {
        tracing::warn!("a coordinator is at work on {}, so these counts are moving", folder.root().display());
    }
    let survey = Survey::take(folder, plan, arguments.sweep.keep_old_results)?;
    if let Some(conflict) = survey.conflict.as_ref().filter(|_| !survey.is_empty()) {
        return Err(conflict.problem(folder).into());
    }
    for damage in &survey.inventory.damage {
        tracing::warn!("{}: {}; `syrinx run` will set it aside", damage.path.display(), damage.reason);
    }
    let (done, seeds) = (&survey.stored.planned, plan.seeds_each());
    let rounds = Rounds::planned(&loaded, &survey.inventory)?.filter(|_| loaded.design.is_some());
    let new = rounds.as_ref().map_or_else(|| every_run(plan), |rounds| rounds.wanted(&RunSet::new())) - done;
    let decisions = rounds.map(|rounds| rounds.decide(&RunSet::new()));
    let count = |runs: &RunSet, condition: usize| {
        runs.range_cardinality(condition as u32 * seeds..(condition as u32 + 1) * seeds)
    };
    let (runs, kept, outside) = (u64::from(plan.runs()), done.len(), survey.stored.others.len());
    let (order, parameters) = (plan.in_file_order(), &plan.declaration.parameters);

    if arguments.format == Format::Json {
        let condition = |&condition: &usize| {
            let params: Map<_, _> = parameters
                .iter()
                .zip(plan.values(condition))
                .map(|(it, value)| (it.name.clone(), json!(value)))
                .collect();
            json!({ "params": params, "kept": count(done, condition), "new": count(&new, condition) })
        };
        let types: Map<_, _> =
            parameters.iter().map(|it| (it.name.clone(), json!(it.value_type().to_string()))).collect();
        print::json(&json!({
            "experiment": plan.declaration.name, "out": folder.root().to_string_lossy(), "seeds": plan.seeds,
            "runs": runs, "kept": kept, "new": new.len(), "outside": outside, "types": types,
            "decisions": decisions.map(|it| it.json()),
            "condition_count": order.len(), "conditions": order.iter().take(MOST_JSON_ROWS).map(condition).collect::<Vec<_>>(),
        }))?;
        return Ok(Exit::Success);
    }

    let varied = plan.varied();
    let header = varied.iter().map(|&it| format!("{} ({})", parameters[it].name, parameters[it].value_type()));
    let row = |&condition: &usize| {
        let values = plan.values(condition);
        varied
            .iter()
            .map(|&it| values[it].quoted())
            .chain([done, &new].map(|runs| count(runs, condition).to_string()))
            .collect()
    };
    print::line(print::table(header.chain(["kept".into(), "new".into()]), order.iter().take(MOST_ROWS).map(row)))?;
    if order.len() > MOST_ROWS {
        print::line(format_args!("and {} more conditions", order.len() - MOST_ROWS))?;
    }
    describe_fixed(plan, &plan.values(order[0]))?;
    if let Some(decisions) = &decisions {
        print::line(format_args!("\n{}", decisions.brief()))?;
    }
    let (limit, when) = if decisions.is_some() { (" at most", " in the next round") } else { ("", "") };
    let totals = format!(
        "{} x {} = {}{limit}: {kept} kept, {} new{when}",
        counted(order.len(), "condition"),
        counted(seeds, "seed"),
        counted(runs, "run"),
        new.len()
    );
    print::line(format_args!("\n{totals}, in {}", folder.root().display()))?;
    if outside > 0 {
        print::line(format_args!(
            "{} outside this sweep's axes or seeds will stay there too",
            counted(outside, "run")
        ))?;
    }
    Ok(Exit::Success)
}

/// The parameters that the sweep holds at another value than their default, and the program's files.
fn describe_fixed(plan: &Plan, values: &[Value]) -> Result<()> {
    let varied = plan.varied();
    let parameters = plan.declaration.parameters.iter().zip(values).enumerate();
    let fixed = parameters.filter(|(place, (it, value))| {
        !varied.contains(place) && it.name != COMMAND && ![&it.default, &Value::Null].contains(value)
    });
    let fixed: Vec<_> =
        fixed.map(|(_, (it, value))| format!("{} = {} ({})", it.name, value.quoted(), it.value_type())).collect();
    if !fixed.is_empty() {
        print::line(print::harmless(&format!("\nFixed: {}", fixed.join(", "))))?;
    }
    if let Some(program) = &plan.program {
        let arguments = program.arguments(&plan.declaration, values, plan.seeds.nth(0));
        let files: Vec<_> = program.manifest.files.keys().map(String::as_str).collect();
        let more = if files.len() > 10 { format!(" and {} more", files.len() - 10) } else { String::new() };
        let files = if files.is_empty() { "none".to_owned() } else { files[..files.len().min(10)].join(", ") + &more };
        let command = shlex::try_join(arguments.iter().map(String::as_str))?;
        print::line(print::harmless(&format!("\nFirst command: {command}\nTracked files: {files}")))?;
    }
    Ok(())
}
