//! From a sweep file and the command line to a plan.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use syrinx_analysis::sequential::Design;
use syrinx_coordinator::store::{Folder, stored_digests, stored_manifest};
use syrinx_experiments::{EXPERIMENTS, Experiment};
use syrinx_sweep::format::{SWEEP_FILE, Table};
use syrinx_sweep::program::{Manifest, Program};
use syrinx_sweep::{Declaration, Kind, Plan, Problem, Span, SweepFile, Value, ValueType, schema};

use crate::cli;
use crate::print::InFile;

pub struct Loaded {
    pub plan: Arc<Plan>,
    pub experiment: &'static dyn Experiment,
    pub folder: Folder,
    /// From `[until_decided]`.
    pub design: Option<Design>,
}

pub fn experiment(name: &str, span: Span) -> Result<&'static dyn Experiment, Problem> {
    let names: Vec<String> = EXPERIMENTS.iter().map(|it| it.declaration().name).collect();
    let otherwise = format!("the experiments are: {}", names.join(", "));
    let unknown = || Problem::unknown(span, "experiment", name, names.iter().map(String::as_str), &otherwise);
    names.iter().position(|it| it == name).map(|place| EXPERIMENTS[place]).ok_or_else(unknown)
}

pub fn load(sweep: &cli::Sweep) -> Result<Loaded> {
    in_file(&sweep.file, |text| {
        let mut file = SweepFile::parse(text, &sweep.file)?;
        let experiment = experiment(file.experiment.get_ref(), file.experiment.span())?;
        apply_command_line(&mut file, experiment, sweep)?;
        let (mut plan, folder) = (plan(&file, experiment)?, Folder(sweep.out()));
        check_analysis(text, &plan.declaration)?;
        let design = file.until_decided.as_ref().map(|written| Design::new(written, &plan)).transpose()?;
        if let Some(program) = plan.program.take() {
            let manifest = Manifest::gather(&file, &plan, &program, stored_manifest(&folder, &program), folder.root())?;
            plan.program = Some(program.with_manifest(manifest));
            warn_of_unused(&file, &plan);
        }
        Ok(Loaded { plan: Arc::new(plan), experiment, folder, design })
    })
}

/// Runs that differ only in something that the program never sees would pass for replicates.
fn warn_of_unused(file: &SweepFile, plan: &Plan) {
    let Some(program) = plan.program.as_ref().filter(|program| !program.persistent) else { return };
    let varied = plan.varied().into_iter().map(|it| plan.declaration.parameters[it].name.as_str());
    let unused: Vec<_> =
        varied.chain((plan.seeds.count() > 1).then_some("seed")).filter(|name| !file.command_names(name)).collect();
    let mentions = |text: &str| text.contains("SYRINX_PARAMS");
    let small = |name: &&String| program.folder.join(name).metadata().is_ok_and(|it| it.len() < 64 << 20);
    let mut sources =
        program.manifest.files.keys().filter(small).filter_map(|name| std::fs::read(program.folder.join(name)).ok());
    if !unused.is_empty() && !mentions(&plan.as_run) && !sources.any(|bytes| mentions(&String::from_utf8_lossy(&bytes)))
    {
        let names = unused.join("}, {");
        tracing::warn!(
            "the command lacks {{{names}}}, and no tracked file mentions SYRINX_PARAMS: does the program get them?"
        );
    }
}

/// The plan that a folder was last run with. It needs none of the user's files.
pub fn stored_plan(folder: &Folder) -> Result<Arc<Plan>> {
    let path = folder.root().join(SWEEP_FILE);
    in_file(&path, |text| {
        let mut file = SweepFile::parse(text, &path)?;
        file.digests = stored_digests(folder).unwrap_or_default();
        Ok(Arc::new(plan(&file, experiment(file.experiment.get_ref(), file.experiment.span())?)?))
    })
}

pub fn results_folder(path: &Path) -> Result<Folder, Problem> {
    let folder = Folder(path.to_owned());
    if folder.table(Table::Runs).is_dir() || folder.lock().exists() {
        return Ok(folder);
    }
    let help = "give the folder that `syrinx run` wrote, such as results/song";
    Err(Problem::new(format!("{} is not a results folder", path.display()), help))
}

fn in_file<T>(path: &Path, read: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T> {
    let text = SweepFile::read(path)?;
    read(&text).map_err(|problem| InFile { problem, path: path.to_owned(), text }.into())
}

fn plan(file: &SweepFile, experiment: &dyn Experiment) -> Result<Plan, Problem> {
    let mut declaration = experiment.declaration();
    let program = Program::declare(file, &mut declaration)?;
    let assess = |values: &[Value]| {
        program.as_ref().map(|program| program.check(&declaration, values)).transpose()?;
        experiment.assess(values)
    };
    let mut plan = Plan::new(file, declaration.clone(), &assess)?;
    plan.program = program;
    Ok(plan)
}

fn apply_command_line(file: &mut SweepFile, experiment: &dyn Experiment, sweep: &cli::Sweep) -> Result<(), Problem> {
    for (place, (name, text)) in sweep.set.iter().enumerate() {
        if sweep.set[..place].iter().any(|(earlier, _)| earlier == name) {
            return Err(Problem::new(
                format!("--set gives `{name}` twice"),
                "to try several values, list them under [grid]",
            ));
        }
        if file.leaves_open(name) {
            file.fix(name, Value::parse(text));
        }
    }
    let mut written = experiment.declaration();
    Program::declare(file, &mut written)?;
    identify_folders(file, experiment, &written)?;
    Plan::check_written(file, &written)?;
    for (name, text) in &sweep.set {
        let in_flag =
            |problem: Problem| Problem { message: format!("--set {name}={text}: {}", problem.message), ..problem };
        file.fix(name, typed(&written, name, text).map_err(in_flag)?);
    }
    sweep.seeds.into_iter().for_each(|count| file.set_seeds(count));
    identify_folders(file, experiment, &written)
}

fn identify_folders(file: &mut SweepFile, experiment: &dyn Experiment, declared: &Declaration) -> Result<(), Problem> {
    let Some(folders) = experiment.folders() else { return Ok(()) };
    let is_path = |name: &str| declared.position(name).is_some_and(|it| declared.parameters[it].kind == Kind::File);
    let entries = file.assignments().flat_map(|entries| entries.iter()).filter(|entry| is_path(entry.name()));
    for value in entries.map(|entry| entry.values()).collect::<Result<Vec<_>, _>>()?.concat() {
        let path = value.get_ref().as_text().map(|path| file.folder().join(path));
        if let Some(path) = path.filter(|path| !file.digests.contains_key(path)) {
            let digest = (folders.digest)(&path).map_err(|it| Problem::at(value.span(), it.message, it.help))?;
            file.digests.insert(path, digest);
        }
    }
    Ok(())
}

/// A shell has already eaten the quotes, so the parameter's type says how to read the text.
fn typed(written: &Declaration, name: &str, text: &str) -> Result<Value, Problem> {
    let parameter = &written.parameters[written.find(name, 0..0)?];
    let value = match Value::parse(text) {
        _ if parameter.kind == Kind::File => {
            Value::from(&*std::path::absolute(text).unwrap_or_default().to_string_lossy())
        }
        quoted @ Value::Text(_) => quoted,
        _ if parameter.value_type() == ValueType::Text => Value::from(text),
        value => value,
    };
    match parameter.accept(&value) {
        // The file's whole numbers do not say that the user's program takes no others.
        Err(_)
            if written.runs_program && parameter.value_type() == ValueType::Integer && value.as_float().is_some() =>
        {
            Ok(value)
        }
        Err(invalid) => Err(Problem::new(invalid.problem, invalid.remedy)),
        Ok(accepted) => Ok(parameter.as_written(&accepted)),
    }
}

fn check_analysis(text: &str, declaration: &Declaration) -> Result<(), Problem> {
    let schemas = schema::declared(declaration);
    let fields = schemas[Table::Runs].fields().iter().chain(schemas[Table::Curves].fields());
    let columns: Vec<&str> = fields.filter(|_| !declaration.runs_program).map(|field| field.name().as_str()).collect();
    syrinx_analysis::check_plan(text, &columns)
        .map_err(|it| Problem::at(it.span.unwrap_or_default(), it.message, it.help))
}
