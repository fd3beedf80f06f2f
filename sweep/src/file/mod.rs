//! The sweep file: reading it, applying the command line to it, and writing it back as run.

mod complaint;
mod node;
mod seeds;
mod settings;
mod until_decided;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

pub use complaint::Complaint;
pub use node::{Entries, Entry, Node};
pub use seeds::Seeds;
pub use settings::{Settings, parse_duration};
pub use until_decided::{Comparison, Extreme, UntilDecided};

use crate::{Declaration, Kind, Problem, Span, Value, thousands};

/// Room for a listed axis of a million values.
const LARGEST_FILE: u64 = 32 << 20;
/// Each takes about 200 bytes while the file is parsed, however short it is.
const MOST_PIECES: usize = 2_500_000;
const USE_RANGES: &str = "write long axes as ranges, such as { from = 1, to = 1000 }";

type AnyTable = serde_json::Map<String, serde_json::Value>;

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its JSON Schema is used")]
enum Either<A, B> {
    A(A),
    B(B),
}

/// A Syrinx sweep: an experiment, the conditions to try, and the seeds for each.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SweepFile {
    /// A name from `syrinx experiments`; "command" sweeps your own program.
    #[schemars(with = "String")]
    pub experiment: Spanned<String>,
    /// Your program and its arguments. `{name}` stands for a parameter and `{seed}` for the seed.
    #[schemars(with = "Option<Vec<String>>")]
    pub command: Option<Spanned<Node>>,
    /// Files and folders that the program needs, besides those that the command names.
    #[schemars(with = "Option<Vec<String>>")]
    pub inputs: Option<Vec<Spanned<String>>>,
    /// Files and folders whose changes do not matter, such as one that the program writes.
    pub untracked: Option<Vec<String>>,
    /// Start the program once for each slot, and feed it runs on its standard input.
    #[schemars(with = "Option<bool>")]
    pub persistent: Option<Spanned<bool>>,
    /// Where the program runs, and what relative paths start from. The default is this file's folder.
    pub folder: Option<PathBuf>,
    /// A count from 0, or a list. The default is 1. With `until_decided`, the most that a condition may get.
    #[schemars(with = "Option<Either<u64, Vec<u64>>>")]
    pub seeds: Option<Spanned<Node>>,
    /// How often a failed run is tried again. The default is 1.
    pub retries: Option<u32>,
    /// An attempt that takes longer fails. Seconds, or text such as "2h 30m".
    #[schemars(with = "Option<Either<f64, String>>")]
    pub timeout: Option<Spanned<Node>>,
    /// How often a built-in experiment saves its state. The default is 60 seconds.
    #[schemars(with = "Option<Either<f64, String>>")]
    pub checkpoint_every: Option<Spanned<Node>>,
    /// Keep each run's final weights. The default depends on the experiment.
    pub keep_weights: Option<bool>,
    pub resources: Option<settings::Resources>,
    /// Parameters that are the same for every run.
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    #[schemars(with = "AnyTable")]
    pub params: Entries,
    /// Axes, crossed. Each is a list, or a range such as { from = 1e-4, to = 1e-1, count = 4, scale = "log" }.
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    #[schemars(with = "AnyTable")]
    pub grid: Entries,
    /// The axes in each of these tables move together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AnyTable>")]
    pub zip: Vec<Entries>,
    /// Alternative sub-grids, each crossed with the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AnyTable>")]
    pub union: Vec<Entries>,
    pub random: Option<Random>,
    /// Conditions to leave out. A list matches any of its values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AnyTable>")]
    pub exclude: Vec<Spanned<Entries>>,
    #[serde(default, rename = "override", skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    pub until_decided: Option<UntilDecided>,
    /// The comparisons and figures that the report carries out.
    #[schemars(with = "Option<AnyTable>")]
    pub analysis: Option<toml::Table>,
    #[serde(skip)]
    pub path: PathBuf,
    /// The digests of paths that parameters name. Any other path is read as a file.
    #[serde(skip)]
    pub digests: BTreeMap<PathBuf, String>,
}

/// Seeded random samples, crossed with the rest. More samples leave the earlier ones as they are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Random {
    #[schemars(with = "u64")]
    pub samples: Spanned<u64>,
    #[serde(default)]
    pub seed: u64,
    /// For each parameter a list to choose from, or a range such as { from = 1e-4, to = 1e-1, scale = "log" }.
    #[schemars(with = "AnyTable")]
    pub draw: Entries,
}

/// Other values for the conditions that match. Where several match, the last wins.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    #[schemars(with = "AnyTable")]
    pub when: Spanned<Entries>,
    #[schemars(with = "AnyTable")]
    pub set: Entries,
}

impl SweepFile {
    pub fn read(path: &Path) -> Result<String, Problem> {
        let mut text = String::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text));
        match read {
            Ok(length) if length as u64 <= LARGEST_FILE => Ok(text),
            Ok(_) => {
                Err(Problem::new(format!("{} is larger than {} MiB", path.display(), LARGEST_FILE >> 20), USE_RANGES))
            }
            Err(error) => Err(Problem::new(
                format!("cannot read the sweep file {}: {error}", path.display()),
                "give the path of a TOML file saved as UTF-8; `syrinx init` writes one to start from",
            )),
        }
    }

    /// `path` is where the text came from: relative paths start from its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Problem> {
        if text.bytes().filter(|it| b",[{\n".contains(it)).count() > MOST_PIECES {
            let message = format!("it has over {} lines, list items and tables", thousands(MOST_PIECES as u64));
            return Err(Problem::new(message, USE_RANGES));
        }
        let mut file: Self = toml::from_str(text).map_err(|error| explain(&error, text))?;
        let folder = path.parent().unwrap_or(path).join(file.folder.take().unwrap_or_default()).join(".");
        file.folder = Some(std::path::absolute(&folder).unwrap_or(folder).components().collect());
        file.path = path.to_owned();
        crate::grid::check_value_count(&file)?;
        Ok(file)
    }

    pub fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new("."))
    }

    /// Every table that gives parameters their values.
    pub fn assignments(&self) -> impl Iterator<Item = &Entries> {
        let varied = self.zip.iter().chain(&self.union).chain(self.random.iter().map(|it| &it.draw));
        [&self.params, &self.grid].into_iter().chain(varied).chain(self.overrides.iter().map(|it| &it.set))
    }

    /// `[random]`, if these are its `draw`.
    pub(crate) fn drawing(&self, entries: &Entries) -> Option<&Random> {
        self.random.as_ref().filter(|random| std::ptr::eq(&random.draw, entries))
    }

    fn assignments_mut(&mut self) -> impl Iterator<Item = &mut Entries> {
        let varied = self.zip.iter_mut().chain(&mut self.union).chain(self.random.iter_mut().map(|it| &mut it.draw));
        let set = self.overrides.iter_mut().map(|it| &mut it.set);
        [&mut self.params, &mut self.grid].into_iter().chain(varied).chain(set)
    }

    /// Whether the command has `{name}`.
    pub fn command_names(&self, name: &str) -> bool {
        let Some(Node::List(arguments)) = self.command.as_ref().map(Spanned::get_ref) else { return false };
        let texts =
            arguments.iter().filter_map(|it| if let Node::One(value) = it.get_ref() { value.as_text() } else { None });
        texts.filter_map(crate::program::Template::parse).any(|it| it.names().any(|used| used == name))
    }

    /// Whether the command has `{name}` although the file gives it no value, as when it must come from `--set`.
    pub fn leaves_open(&self, name: &str) -> bool {
        let is_given = self.assignments().flat_map(Entries::iter).any(|entry| entry.name() == name);
        self.command_names(name) && name != "seed" && !is_given
    }

    pub fn json_schema() -> schemars::Schema {
        schemars::schema_for!(SweepFile)
    }

    pub fn set_seeds(&mut self, count: u32) {
        self.seeds = Some(Spanned::new(0..0, Node::One(i64::from(count).into())));
    }

    /// Fixes a parameter for every run, over whatever the file says about it.
    pub fn fix(&mut self, name: &str, value: Value) {
        for entries in self.assignments_mut() {
            entries.0.retain(|entry| entry.name() != name);
        }
        self.zip.retain(|entries| !entries.is_empty());
        self.overrides.retain(|it| !it.set.is_empty());
        self.random.take_if(|random| random.draw.is_empty());
        let (name, node) = (Spanned::new(0..0, name.to_owned()), Spanned::new(0..0, Node::One(value)));
        self.params.0.push(Entry { name, node });
    }

    /// As TOML that means the same from any folder, without the rules that the command line has made `idle`.
    pub(crate) fn as_run(&self, declaration: &Declaration, idle: &[Span]) -> String {
        let mut file = self.clone();
        file.exclude.retain(|rule| !idle.contains(&rule.get_ref().span()));
        file.overrides.retain(|rule| !idle.contains(&rule.when.get_ref().span()));
        let is_file = |name: &str| declaration.parameters.iter().any(|it| it.name == name && it.kind == Kind::File);
        let names_files = self.assignments().flat_map(Entries::iter).any(|entry| is_file(entry.name()));
        if !names_files && file.command.is_none() {
            file.folder = None;
        }
        toml::to_string(&file).unwrap_or_else(|error| format!("# This sweep cannot be written as TOML: {error}\n"))
    }
}

fn explain(error: &toml::de::Error, text: &str) -> Problem {
    let (span, message) = (error.span().unwrap_or_default(), error.message());
    match Complaint::of(message) {
        Complaint::UnknownKey { given, known } => {
            let otherwise = format!("the keys here are {}; parameters go under [params] or [grid]", known.join(", "));
            Problem::unknown(span, "key", given, known, &otherwise)
        }
        Complaint::UnknownChoice { given, known } => {
            let otherwise = format!("the choices are {}", known.join(", "));
            Problem::unknown(span, "choice", given, known, &otherwise)
        }
        Complaint::MissingKey(key) => {
            let help = if key == "experiment" {
                "start the file with a line such as: experiment = \"song\""
            } else {
                "add it"
            };
            Problem::at(span, format!("`{key}` is missing"), help)
        }
        Complaint::Other => {
            let start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |end| end + 1);
            let line = text[start..].lines().next().unwrap_or_default();
            Problem::at(span.start..span.end.max(span.start + 1), message, syntax_help(line))
        }
    }
}

/// Most of these cannot be seen in an editor, or come from pasting.
fn syntax_help(line: &str) -> String {
    match line.chars().find(|it| it.is_whitespace() && !it.is_ascii()) {
        Some(space) => format!("this line has the special space U+{:04X}: type a plain one", u32::from(space)),
        None if line.contains('\r') => {
            "its lines end in a bare carriage return: save it with Unix or Windows line ends".into()
        }
        None if line.starts_with("```") => "remove the ``` lines that came with the pasted text".into(),
        None if line.contains(['“', '”', '‘', '’']) => "use straight quotes instead of curly ones".into(),
        None => "a sweep file is TOML: text needs quotes, decimals a digit and a point, and lists commas".into(),
    }
}
