//! What is checked and settled before anything is written: the input files, the engines and the device.

use std::collections::HashSet;
use std::sync::Arc;

use syrinx_experiments::{ENGINES, Experiment, Setup, torch};
use syrinx_sweep::{Kind, Packed, Plan, Problem, digest};
use syrinx_worker::{Capacity, granted_gpus};

use crate::cli::{self, Device};
use crate::exhibits::LocalInputs;
use crate::load::{Loaded, experiment, load};

/// Processes take turns on a GPU, so one with many seeds does better than several with few.
const GPU_SHARE: f64 = 1.0;

/// A GPU is best at this many times as many seeds at once as a core.
const GPU_COHORT_FACTOR: u32 = 16;

/// The sweep, and what this machine can do for it, or why it can do nothing.
pub fn prepare(arguments: &cli::Run) -> anyhow::Result<(Loaded, Result<Capacity, String>)> {
    let mut loaded = load(&arguments.sweep)?;
    let plan = Arc::get_mut(&mut loaded.plan).expect("nothing else has the plan yet");
    pack_folders(plan, loaded.experiment)?;
    check_files(plan, loaded.experiment)?;
    let torch_lane = plan.engines.iter().position(|name| *name == torch::NAME);
    if arguments.device == Device::Cuda && torch_lane.is_none() && plan.program.is_none() {
        let message = format!("`--device cuda` was asked for, but the engine `{}` uses only the CPU", plan.engines[0]);
        return Err(Problem::new(message, "add `--set engine=torch`, or leave `--device` out").into());
    }
    let fit = fit(plan, arguments);
    if plan.settings.gpus.is_some_and(|share| share > 0.0) {
        widen_cohorts(plan);
    }
    Ok((loaded, fit))
}

fn widen_cohorts(plan: &mut Plan) {
    if !experiment(&plan.declaration.name, 0..0).is_ok_and(Experiment::batches_seeds) {
        return;
    }
    let on_torch = plan.conditions.iter_mut().filter(|it| plan.engines[usize::from(it.engine)] == torch::NAME);
    on_torch.for_each(|condition| condition.together *= GPU_COHORT_FACTOR);
}

/// For when every worker will have a GPU, and the sweep does not say how to share them.
pub fn give_each_slot_a_gpu(plan: &mut Plan) {
    if plan.settings.gpus.is_none() && plan.engines == [torch::NAME] {
        plan.settings.gpus = Some(GPU_SHARE);
        widen_cohorts(plan);
    }
}

fn pack_folders(plan: &mut Plan, experiment: &dyn Experiment) -> anyhow::Result<()> {
    let Some(folders) = experiment.folders() else { return Ok(()) };
    for (folder, identity) in plan.files().clone() {
        let path = (folders.pack)(&folder, &identity)?;
        plan.packed.insert(identity, Packed { digest: digest(fs_err::File::open(&path)?)?, path });
    }
    Ok(())
}

pub fn check_files(plan: &Plan, experiment: &dyn Experiment) -> Result<(), Problem> {
    // Text may name something inside a file, as speakers do, and a whole number may have to fit it, as T does.
    let is_file =
        || plan.declaration.parameters.iter().map(|it| matches!(it.kind, Kind::File | Kind::Text | Kind::Integer(_)));
    let mut seen = HashSet::new();
    for values in (0..plan.conditions.len()).take_while(|_| !plan.files().is_empty()).map(|it| plan.values(it)) {
        let files: Vec<_> = values.iter().zip(is_file()).filter(|it| it.1).map(|it| it.0.to_string()).collect();
        if seen.insert(files) {
            let help = format!("docs/{}.md describes the file", plan.declaration.name);
            experiment.check_files(&values, &mut LocalInputs(plan)).map_err(|it| Problem::new(it.to_string(), help))?;
        }
    }
    Ok(())
}

/// A sweep that needs libtorch starts it once here, to learn at once whether it works, and on what.
fn fit(plan: &mut Plan, arguments: &cli::Run) -> Result<Capacity, String> {
    let capacity =
        |plan: &Plan| Capacity::new(cli::cores(arguments.slots), arguments.device.into(), &plan.settings, granted_gpus);
    let (first, name) = (capacity(plan)?, &plan.declaration.name);
    let engine = ENGINES.iter().find(|it| plan.engines.contains(&torch::NAME) && it.serves(name, torch::NAME));
    let Some(engine) = engine else { return Ok(first) };
    let setup = Setup::new(&plan.declaration, &plan.settings, None, first.slots[0].clone());
    let trainer = (engine.start)(&setup).map_err(|reason| format!("it needs the engine `torch`, but {reason}"))?;
    if plan.settings.gpus.is_some() || arguments.device == Device::Cpu || granted_gpus().is_empty() {
        return Ok(first);
    }
    if trainer.device() == "cpu" {
        tracing::info!("training on the CPU although there is a GPU; `--device cuda` says why");
    } else if plan.engines == [torch::NAME] && arguments.listen.is_none() {
        plan.settings.gpus = Some(GPU_SHARE);
    }
    capacity(plan)
}
