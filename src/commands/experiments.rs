//! `syrinx experiments`.

use anyhow::Result;
use serde_json::json;
use syrinx_experiments::EXPERIMENTS;
use syrinx_sweep::{Declaration, Metric, Parameter};

use crate::cli::{self, Format};
use crate::{Exit, load, print};

pub fn run(arguments: &cli::Experiments) -> Result<Exit> {
    let all = || EXPERIMENTS.iter().map(|experiment| experiment.declaration());
    match (arguments.name.as_ref().map(|name| load::experiment(name, 0..0)).transpose()?, arguments.format) {
        (None, Format::Json) => print::json(&all().map(|it| as_json(&it)).collect::<Vec<_>>())?,
        (None, Format::Table) => {
            print::line(print::table(["experiment", "about"], all().map(|it| vec![it.name, it.about])))?;
            print::note("\n`syrinx experiments NAME` lists an experiment's parameters and metrics.");
        }
        (Some(experiment), Format::Json) => print::json(&as_json(&experiment.declaration()))?,
        (Some(experiment), Format::Table) => print::line(describe(&experiment.declaration()))?,
    }
    Ok(Exit::Success)
}

fn meaning(parameter: &Parameter) -> String {
    let choices =
        |choices: &[syrinx_sweep::Value]| choices.iter().map(|it| it.quoted()).collect::<Vec<_>>().join(" or ");
    let condition =
        parameter.only_when.as_ref().map(|(other, values)| format!(" Only when `{other}` is {}.", choices(values)));
    parameter.meaning.clone() + &condition.unwrap_or_default()
}

fn as_json(declaration: &Declaration) -> serde_json::Value {
    let parameter = |it: &Parameter| json!({ "name": it.name, "type": it.value_type().to_string(), "range": it.range(), "default": it.default, "meaning": meaning(it) });
    let metrics = |all: &[Metric]| -> Vec<_> {
        all.iter()
            .map(|it| json!({ "name": it.name, "type": it.value_type.to_string(), "meaning": it.meaning }))
            .collect()
    };
    json!({
        "name": declaration.name, "version": declaration.version, "about": declaration.about,
        "parameters": declaration.parameters.iter().map(parameter).collect::<Vec<_>>(),
        "metrics": metrics(&declaration.metrics), "step": declaration.step, "curves": metrics(&declaration.curves),
    })
}

fn describe(declaration: &Declaration) -> String {
    let title = format!("{} (version {}): {}", declaration.name, declaration.version, declaration.about);
    if declaration.runs_program {
        return format!("{title}\n`syrinx init` writes a commented example that runs as it is.");
    }
    let parameter = |it: &Parameter| {
        vec![it.name.clone(), it.value_type().to_string(), it.range(), it.default.quoted(), meaning(it)]
    };
    let parameters = print::table(
        ["parameter", "type", "range", "default", "meaning"],
        declaration.parameters.iter().map(parameter),
    );
    let metric = |table: &str, it: &Metric| {
        vec![it.name.clone(), table.to_owned(), it.value_type.to_string(), it.meaning.clone()]
    };
    let metrics = declaration
        .metrics
        .iter()
        .map(|it| metric("runs", it))
        .chain(declaration.curves.iter().map(|it| metric("curves", it)));
    format!("{title}\n\n{parameters}\n\n{}", print::table(["metric", "table", "type", "meaning"], metrics))
}
