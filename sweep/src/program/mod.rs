//! The user's own program, as a sweep file describes it.

mod gather;
mod manifest;
mod parameters;
mod spellings;
mod template;

use std::path::PathBuf;

pub use manifest::{Manifest, Tracked, is_log};
use serde::{Deserialize, Serialize};
pub use template::{Piece, Template};

use crate::file::Node;
use crate::{Declaration, Invalid, Kind, Parameter, Problem, SweepFile, Value};

/// The parameter that holds the command, which makes it part of each run's identity.
pub const COMMAND: &str = "command";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<Template>,
    pub persistent: bool,
    /// On the coordinator's machine.
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// The manifest's digest.
    pub code: String,
}

/// What `{name}` stands for in a run. `None` where the parameter does not apply.
pub fn spell(declaration: &Declaration, values: &[Value], seed: u64, name: &str) -> Option<String> {
    match declaration.position(name) {
        Some(position) => (values[position] != Value::Null)
            .then(|| declaration.parameters[position].as_written(&values[position]).to_string()),
        None => Some(seed.to_string()),
    }
}

impl Program {
    /// Completes the declaration of an experiment that runs a program; for any other, checks that the file names none.
    pub fn declare(file: &SweepFile, declaration: &mut Declaration) -> Result<Option<Self>, Problem> {
        if !declaration.runs_program {
            let keys = [file.command.as_ref().map(|it| it.span()), file.persistent.as_ref().map(|it| it.span())];
            let span = keys.into_iter().flatten().chain(file.inputs.iter().flatten().map(|it| it.span())).next();
            let help = "remove it, or set `experiment = \"command\"`";
            return span.map_or(Ok(None), |span| {
                Err(Problem::at(span, format!("`{}` runs no program of yours", declaration.name), help))
            });
        }
        let example =
            "write it as a list, such as command = [\"python3\", \"train.py\", \"--lr\", \"{lr}\"]; no shell reads it";
        let command = file
            .command
            .as_ref()
            .ok_or_else(|| Problem::at(file.experiment.span(), "`command` is missing", example))?;
        let arguments = match command.get_ref() {
            Node::List(arguments) if !arguments.is_empty() => arguments,
            _ => return Err(Problem::at(command.span(), "`command` is not a list of arguments", example)),
        };
        let text = |argument: &toml::Spanned<Node>| match argument.get_ref() {
            Node::One(value) if !value.to_string().contains('\0') => Ok(value.to_string()),
            _ => Err(Problem::at(argument.span(), "this is not an argument", example)),
        };
        let texts = arguments.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        let recorded = serde_json::json!(texts).to_string();
        declaration
            .parameters
            .push(Parameter::new(COMMAND, Kind::Text, recorded.as_str()).meaning("The command, as JSON."));
        parameters::declare(file, declaration)?;

        let persistent = file.persistent.as_ref().is_some_and(|it| *it.get_ref());
        let known =
            || declaration.parameters.iter().map(|it| it.name.as_str()).filter(|it| *it != COMMAND).chain(["seed"]);
        let braces = "write {{ and }} for literal braces";
        let mut command = Vec::new();
        for (argument, text) in arguments.iter().zip(&texts) {
            let template =
                Template::parse(text).ok_or_else(|| Problem::at(argument.span(), "a brace has no partner", braces))?;
            if let Some(name) = template.names().find(|name| !known().any(|it| it == *name)) {
                let otherwise = format!("give it under [params] or [grid], or {braces}");
                return Err(Problem::unknown(argument.span(), "parameter", name, known(), &otherwise));
            }
            if persistent && template.names().next().is_some() {
                let help = "it serves many runs, and reads each one's parameters from its standard input";
                return Err(Problem::at(
                    argument.span(),
                    "a persistent program takes no parameters as arguments",
                    help,
                ));
            }
            command.push(template);
        }
        Ok(Some(Self {
            command,
            persistent,
            folder: file.folder().to_owned(),
            manifest: Manifest::default(),
            code: String::new(),
        }))
    }

    pub fn with_manifest(self, manifest: Manifest) -> Self {
        Self { code: manifest.digest(), manifest, ..self }
    }

    /// An argument that names a parameter which does not apply is left out.
    pub fn arguments(&self, declaration: &Declaration, values: &[Value], seed: u64) -> Vec<String> {
        self.command
            .iter()
            .filter_map(|template| template.fill(|name| spell(declaration, values, seed, name)))
            .collect()
    }

    /// Refuses to leave out a bare value: the option before it would swallow the next argument.
    pub fn check(&self, declaration: &Declaration, values: &[Value]) -> Result<(), Invalid> {
        if !values.contains(&Value::Null) {
            return Ok(());
        }
        let is_whole_option = |template: &&Template| matches!(&template.0[0], Piece::Text(text) if text.starts_with('-') || text.contains('='));
        let mut names = self.command.iter().filter(|it| !is_whole_option(it)).flat_map(Template::names);
        names.find(|name| declaration.position(name).is_some_and(|it| values[it] == Value::Null)).map_or(Ok(()), |name| {
            let remedy = format!("write it as one argument, \"--{name}={{{name}}}\", which is left out there; or give it a value under [params]");
            Err(Invalid::new(&[name], format!("the command needs `{name}`, but some conditions have none"), remedy))
        })
    }
}
