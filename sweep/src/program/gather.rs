//! Finding the files of the user's program, from its command and its `inputs`.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::manifest::{has_content, tidy};
use super::spellings::spellings;
use super::{Manifest, Program, Tracked, is_log};
use crate::{Plan, Problem, SweepFile, digest};

const MOST_FILES: usize = 10_000;

struct Gatherer<'a> {
    manifest: Manifest,
    folder: &'a Path,
    /// The sweep file and the results, which change for other reasons.
    not_inputs: [Option<PathBuf>; 2],
    /// The Python modules already looked for.
    modules: BTreeSet<PathBuf>,
}

impl Manifest {
    /// `earlier` is the manifest of the results folder, `results`.
    pub fn gather(
        file: &SweepFile,
        plan: &Plan,
        program: &Program,
        earlier: Option<Manifest>,
        results: &Path,
    ) -> Result<Self, Problem> {
        let Manifest { files, mut former, outputs, .. } = earlier.unwrap_or_default();
        former.extend(files.into_iter().filter(|(_, file)| !file.is_shared).map(|(name, file)| (name, file.digest)));
        let manifest = Self { outputs, untracked: file.untracked.clone().unwrap_or_default(), ..Self::default() };
        let not_inputs = [&file.path, results].map(|path| path.canonicalize().ok());
        let mut gatherer = Gatherer { manifest, folder: &program.folder, not_inputs, modules: BTreeSet::new() };

        let mut previous = String::new();
        // One more than may be tracked, so that no file past the limit is passed over in silence.
        let forms = spellings(&program.command, plan, MOST_FILES + 1);
        for (place, (template, spellings)) in program.command.iter().zip(forms).enumerate() {
            let mut considered = BTreeSet::new();
            // A path that varies may be there for a new condition only.
            let is_shared = template.names().next().is_none();
            for argument in spellings.iter().filter(|argument| place > 0 || is_users_program(argument, &program.folder))
            {
                // The argument may be a line for a shell, and an option may carry its file after an equals sign.
                for word in [argument.as_str()].into_iter().chain(argument.split_whitespace()) {
                    let word = word.trim_matches(['"', '\'', ';']);
                    if previous == "-m" {
                        gatherer.python_module(Path::new(""), word, true)?;
                    }
                    [word, word.split_once('=').map_or(word, |it| it.1)]
                        .into_iter()
                        .filter(|it| considered.insert(*it))
                        .try_for_each(|it| gatherer.consider(it, is_shared))?;
                    if word != argument || !argument.contains(char::is_whitespace) {
                        word.clone_into(&mut previous);
                    }
                }
            }
        }
        for input in file.inputs.iter().flatten() {
            gatherer.walk(input.get_ref()).map_err(|problem| Problem { span: Some(input.span()), ..problem })?;
        }
        former.retain(|name, _| !gatherer.manifest.files.contains_key(name));
        Ok(Self { former, ..gatherer.manifest })
    }
}

impl Gatherer<'_> {
    fn consider(&mut self, name: &str, is_shared: bool) -> Result<(), Problem> {
        let path = self.folder.join(name);
        if is_log(&path) || self.manifest.outputs.contains(name) {
            Ok(())
        } else if has_content(&path) {
            self.track(Path::new(name), is_shared)?;
            self.python_imports(Path::new(name), is_shared)
        } else {
            let could_be_a_path = name.len() < 256 && name.parse::<f64>().is_err();
            self.manifest.absent.extend(could_be_a_path.then(|| name.to_owned()));
            Ok(())
        }
    }

    /// A module beside the script in `home`: its file, or the Python files of its package, and what those import.
    fn python_module(&mut self, home: &Path, module: &str, is_shared: bool) -> Result<(), Problem> {
        let top = module.split('.').next().unwrap_or_default();
        if top.is_empty()
            || !top.chars().all(|it| it.is_alphanumeric() || it == '_')
            || !self.modules.insert(home.join(top))
        {
            return Ok(());
        }
        for name in
            [home.join(format!("{top}.py")), home.join(top)].iter().filter(|name| self.folder.join(name).exists())
        {
            for source in self.files_under(name, is_python)? {
                self.track(&source, is_shared)?;
                self.imported_by(&source).iter().try_for_each(|module| self.python_module(home, module, is_shared))?;
            }
        }
        Ok(())
    }

    fn python_imports(&mut self, script: &Path, is_shared: bool) -> Result<(), Problem> {
        let home = script.parent().unwrap_or(script);
        self.imported_by(script).iter().try_for_each(|module| self.python_module(home, module, is_shared))
    }

    /// The modules in a Python file's plain `import` lines.
    fn imported_by(&self, source: &Path) -> Vec<String> {
        let text =
            is_python(source).then(|| std::fs::read(self.folder.join(source)).ok()).flatten().unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let lists = text.split(['\n', ';']).filter_map(|line| {
            line.trim().strip_prefix("import ").or_else(|| line.trim().strip_prefix("from ")?.split(" import").next())
        });
        lists
            .flat_map(|list| list.split(','))
            .filter_map(|it| it.split_whitespace().next())
            .map(str::to_owned)
            .collect()
    }

    fn walk(&mut self, name: &str) -> Result<(), Problem> {
        self.files_under(Path::new(name), |_| true)?.iter().try_for_each(|file| self.track(file, true))
    }

    /// At most one more than may be tracked.
    fn files_under(&self, name: &Path, is_kind: fn(&Path) -> bool) -> Result<Vec<PathBuf>, Problem> {
        let root = self.folder.join(name);
        let is_wanted = |entry: &walkdir::DirEntry| {
            let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
            let is_ours = || {
                path.join(".state/lock").exists()
                    || path.canonicalize().is_ok_and(|it| self.not_inputs.contains(&Some(it)))
            };
            let is_untracked = || self.manifest.leaves_out(path.strip_prefix(self.folder).unwrap_or(path));
            entry.depth() == 0
                || !(name.starts_with('.') || name == "__pycache__" || is_log(path) || is_ours() || is_untracked())
        };
        let entries = walkdir::WalkDir::new(&root).follow_links(true).into_iter().filter_entry(is_wanted);
        let files =
            entries.filter(|entry| !entry.as_ref().is_ok_and(|it| !it.file_type().is_file() || !is_kind(it.path())));
        let named =
            |entry: walkdir::DirEntry| tidy(&name.join(entry.path().strip_prefix(&root).unwrap_or(entry.path())));
        files.take(MOST_FILES + 1).map(|entry| entry.map(named)).collect::<Result<_, _>>().map_err(|error| {
            Problem::new(
                format!("cannot read an input: {error}"),
                "a relative path starts from the sweep file's folder",
            )
        })
    }

    fn track(&mut self, name: &Path, is_shared: bool) -> Result<(), Problem> {
        let name = tidy(name);
        let (key, path) = (name.to_string_lossy().into_owned(), self.folder.join(&name));
        if let Some(known) = self.manifest.files.get_mut(&key) {
            known.is_shared |= is_shared;
        } else if self.manifest.files.len() >= MOST_FILES {
            let help = "pack the data into one file, or list it under `untracked` and keep it on a shared disk";
            return Err(Problem::new(format!("a program may have {MOST_FILES} input files"), help));
        } else if !self.manifest.leaves_out(&name) {
            let read = std::fs::File::open(&path).and_then(|file| {
                Ok(Tracked {
                    executable: file.metadata()?.permissions().mode() & 0o100 != 0,
                    digest: digest(file)?,
                    is_shared,
                })
            });
            let unreadable =
                |error| Problem::new(format!("cannot read {}: {error}", path.display()), "list it under `untracked`");
            self.manifest.files.insert(key, read.map_err(unreadable)?);
        }
        Ok(())
    }
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "py")
}

/// What is found on the PATH, what the system provides, and an environment's Python belong to each machine.
fn is_users_program(name: &str, folder: &Path) -> bool {
    let path = folder.join(name).canonicalize().unwrap_or_default();
    let is_interpreter = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
        == "python";
    let is_systems = ["/bin", "/usr/bin", "/usr/local/bin", "/usr/lib"].iter().any(|it| path.starts_with(it));
    name.contains('/') && !is_interpreter && !is_systems
}
