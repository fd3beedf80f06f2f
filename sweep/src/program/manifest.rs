//! The files that the user's program consists of, so that an edit is noticed and other machines can have them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Piece, Program, Template};
use crate::{Plan, Problem, SweepFile, ValueType, digest};

const MOST_FILES: usize = 10_000;

/// Paths are as the sweep file spells them, so the manifest stays true when the project moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub files: BTreeMap<String, Tracked>,
    /// Named in the command but not there at first: what appears under such a name is the program's output.
    pub absent: BTreeSet<String>,
    /// The `untracked` of the sweep file.
    pub untracked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracked {
    pub digest: String,
    pub executable: bool,
    /// Whether it comes from `inputs` rather than the command.
    pub listed: bool,
}

impl Manifest {
    /// `results` is left out of any folder under `inputs`.
    pub fn gather(
        file: &SweepFile,
        plan: &Plan,
        program: &Program,
        earlier: Option<&Manifest>,
        results: &Path,
    ) -> Result<Self, Problem> {
        let mut manifest = Self { untracked: file.untracked.clone().unwrap_or_default(), ..Self::default() };
        for (place, template) in program.command.iter().enumerate() {
            for argument in spellings(template, plan) {
                // An option may carry its file after an equals sign.
                for name in [Some(argument.as_str()), argument.split_once('=').map(|it| it.1)].into_iter().flatten() {
                    manifest.consider(name, place == 0, &program.folder, earlier)?;
                }
            }
        }
        let results = results.canonicalize().ok();
        for input in file.inputs.iter().flatten() {
            let unreadable = |error: &dyn std::fmt::Display| {
                Problem::at(
                    input.span(),
                    format!("cannot read this input: {error}"),
                    "a relative path starts from the sweep file's folder",
                )
            };
            let root = program.folder.join(input.get_ref());
            let is_wanted = |entry: &walkdir::DirEntry| {
                let name = entry.file_name().to_string_lossy();
                let is_results =
                    || entry.path().join(".state/lock").exists() || entry.path().canonicalize().ok() == results;
                let is_sweep = || entry.path().canonicalize().ok() == file.path.canonicalize().ok();
                entry.depth() == 0
                    || !(name.starts_with('.') || name == "__pycache__" || is_log(&name) || is_results() || is_sweep())
            };
            for entry in walkdir::WalkDir::new(&root).follow_links(true).into_iter().filter_entry(is_wanted) {
                let entry = entry.map_err(|error| unreadable(&error))?;
                let name = Path::new(input.get_ref()).join(entry.path().strip_prefix(&root).unwrap_or(entry.path()));
                if entry.file_type().is_file() {
                    manifest.track(&name, true, &program.folder)?;
                }
            }
        }
        Ok(manifest)
    }

    fn consider(
        &mut self,
        name: &str,
        is_program: bool,
        folder: &Path,
        earlier: Option<&Manifest>,
    ) -> Result<(), Problem> {
        let path = folder.join(name);
        let was_absent = earlier.is_some_and(|it| it.absent.contains(name));
        if is_log(name) || (is_program && !is_users_program(name, folder)) {
            Ok(())
        } else if path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && !was_absent {
            self.track(Path::new(name), false, folder)
        } else {
            let could_be_a_path = name.len() < 256 && !name.starts_with('-') && name.parse::<f64>().is_err();
            self.absent.extend((could_be_a_path && !is_program).then(|| name.to_owned()));
            Ok(())
        }
    }

    fn track(&mut self, name: &Path, listed: bool, folder: &Path) -> Result<(), Problem> {
        let name = tidy(name);
        if self.leaves_out(&name) {
            return Ok(());
        }
        if self.files.len() >= MOST_FILES {
            let help = "pack the data into one file, or leave it out of `inputs` and keep it on a shared disk";
            return Err(Problem::new(format!("a program may have {MOST_FILES} input files"), help));
        }
        let path = folder.join(&name);
        let read = || {
            let file = std::fs::File::open(&path)?;
            Ok(Tracked {
                executable: file.metadata()?.permissions().mode() & 0o100 != 0,
                digest: digest(file)?,
                listed,
            })
        };
        let unreadable = |error: std::io::Error| {
            Problem::new(format!("cannot read {}: {error}", path.display()), "list it under `untracked`")
        };
        self.files.insert(name.to_string_lossy().into_owned(), read().map_err(unreadable)?);
        Ok(())
    }

    fn leaves_out(&self, name: &Path) -> bool {
        self.untracked.iter().any(|it| name.starts_with(tidy(Path::new(it))))
    }

    /// A file that was edited, added to `inputs` or removed since `earlier`. One that only a new condition names is no change.
    pub fn change_since<'a>(&'a self, earlier: &'a Manifest, folder: &Path) -> Option<&'a str> {
        let differs = |(name, now): &(&String, &Tracked)| {
            earlier.files.get(*name).map_or(now.listed, |it| it.digest != now.digest)
        };
        let is_gone = |name: &&String| {
            !self.files.contains_key(*name)
                && !self.leaves_out(Path::new(name))
                && !folder.join(name).metadata().is_ok_and(|it| it.len() > 0)
        };
        self.files
            .iter()
            .find(differs)
            .map(|it| it.0)
            .or_else(|| earlier.files.keys().find(is_gone))
            .map(String::as_str)
    }

    pub fn digest(&self) -> String {
        let lines: String = self.files.iter().map(|(name, file)| format!("{} {name}\n", file.digest)).collect();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(lines.as_bytes()))
    }
}

/// Without `./` and a trailing slash.
pub fn tidy(name: &Path) -> PathBuf {
    name.components().filter(|part| *part != std::path::Component::CurDir).collect()
}

/// Files that programs append to as they go.
pub fn is_log(name: &str) -> bool {
    name.ends_with(".log") || name.ends_with(".out") || name.contains("tfevents")
}

/// A script, or a binary in the project. An interpreter belongs to each machine.
fn is_users_program(name: &str, folder: &Path) -> bool {
    let (path, mut start) = (folder.join(name), [0; 2]);
    let is_script =
        std::fs::File::open(&path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!";
    let is_inside =
        path.canonicalize().is_ok_and(|path| folder.canonicalize().is_ok_and(|folder| path.starts_with(folder)));
    name.contains('/') && (is_script || is_inside)
}

/// The first few thousand forms that an argument takes, if it could be a path.
fn spellings(template: &Template, plan: &Plan) -> BTreeSet<String> {
    let declaration = &plan.declaration;
    let is_text = |name: &str| {
        declaration.position(name).is_some_and(|it| declaration.parameters[it].value_type() == ValueType::Text)
    };
    let is_path_like = |piece: &Piece| match piece {
        Piece::Text(text) => text.contains(['.', '/']),
        Piece::Name(name) => is_text(name),
    };
    let names: Vec<_> = template.names().collect();
    if !names.is_empty() && !template.0.iter().any(is_path_like) {
        return BTreeSet::new();
    }
    let varied = plan.varied();
    let is_varied = names.iter().any(|name| declaration.position(name).is_some_and(|it| varied.contains(&it)));
    let conditions = if is_varied { plan.conditions.len() } else { 1 };
    let seeds = if names.contains(&"seed") { plan.seeds_each() } else { 1 };
    let mut found = BTreeSet::new();
    for values in (0..conditions).map(|condition| plan.values(condition)) {
        for seed in (0..seeds).map(|seed| plan.seeds.nth(seed)) {
            found.extend(template.fill(|name| super::spell(declaration, &values, seed, name)));
            if found.len() >= MOST_FILES / 2 {
                return found;
            }
        }
    }
    found
}
