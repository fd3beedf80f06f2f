//! The files that the user's program consists of, so that an edit is noticed and other machines can have them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Paths are as the sweep file spells them, so the manifest stays true when the project moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub files: BTreeMap<String, Tracked>,
    /// The digests of files that only earlier sweeps in the folder named, whose results may still be there.
    pub former: BTreeMap<String, String>,
    /// Named in the command, and seen to appear while the program ran.
    pub outputs: BTreeSet<String>,
    /// The `untracked` of the sweep file.
    pub untracked: Vec<String>,
    /// Named in the command, but missing or empty. Those that the runs fill are outputs.
    #[serde(skip)]
    pub absent: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracked {
    pub digest: String,
    pub executable: bool,
    /// Whether every run has it, and not only the conditions that name it.
    pub is_shared: bool,
}

impl Manifest {
    pub(super) fn leaves_out(&self, name: &Path) -> bool {
        self.untracked.iter().any(|it| name.starts_with(tidy(Path::new(it))))
    }

    /// Call it with what was absent when the runs began, once they have ended.
    pub fn note_outputs(&mut self, absent: BTreeSet<String>, folder: &Path) {
        self.outputs.extend(absent.into_iter().filter(|name| has_content(&folder.join(name))));
    }

    /// A file that was edited, added or removed since `earlier`. One that only a new condition names is no change.
    pub fn change_since<'a>(&'a self, earlier: &'a Manifest, folder: &Path) -> Option<&'a str> {
        let differs = |(name, now): &(&String, &Tracked)| {
            let before = earlier.files.get(*name).map(|it| &it.digest).or(earlier.former.get(*name));
            before.map_or(now.is_shared, |digest| *digest != now.digest)
        };
        let is_gone = |(name, before): &(&String, &Tracked)| {
            let is_unused = self.files.contains_key(*name) || self.leaves_out(Path::new(name));
            before.is_shared && !is_unused && !has_content(&folder.join(name))
        };
        self.files.iter().find(differs).or_else(|| earlier.files.iter().find(is_gone)).map(|it| it.0.as_str())
    }

    pub fn digest(&self) -> String {
        let lines: String = self.files.iter().map(|(name, file)| format!("{} {name}\n", file.digest)).collect();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(lines.as_bytes()))
    }
}

pub(super) fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
}

/// Without `./` and a trailing slash.
pub(super) fn tidy(name: &Path) -> PathBuf {
    name.components().filter(|part| *part != Component::CurDir).collect()
}

/// Files that programs append to as they go. A compiler's `a.out` is not one.
pub fn is_log(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_executable = || path.metadata().is_ok_and(|it| it.permissions().mode() & 0o100 != 0);
    name.ends_with(".log") || name.contains("tfevents") || (name.ends_with(".out") && !is_executable())
}
