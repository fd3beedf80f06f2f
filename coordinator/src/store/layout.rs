//! Where things are in a results folder.

use std::path::{Path, PathBuf};

use syrinx_sweep::format::Table;

/// The file with no rows that lets a table be read before it has any.
pub const EMPTY: &str = "empty.parquet";

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn table(&self, table: Table) -> PathBuf {
        self.0.join(table.name())
    }

    pub fn file(&self, table: Table, part: &Part) -> PathBuf {
        self.table(table).join(format!("{part}.parquet"))
    }

    pub fn state(&self) -> PathBuf {
        self.0.join(".state")
    }

    pub fn lock(&self) -> PathBuf {
        self.state().join("lock")
    }

    pub fn status(&self) -> PathBuf {
        self.state().join("status.json")
    }

    /// The files that the user's command names but that were not there when the coordinator started.
    pub fn absent(&self) -> PathBuf {
        self.state().join("absent.json")
    }

    /// Files being written. Nothing here was acknowledged, so a start clears it.
    pub fn scratch(&self) -> PathBuf {
        self.state().join("scratch")
    }

    /// Acknowledged shards, in a folder for each part that they will become.
    pub fn inbox(&self) -> PathBuf {
        self.state().join("inbox")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.state().join("checkpoints")
    }

    /// Complete new tables that are to replace the published ones.
    pub fn rewritten(&self) -> Folder {
        Folder(self.state().join("rewritten"))
    }

    pub fn retired(&self) -> Folder {
        Folder(self.state().join("retired"))
    }

    /// A new folder under `archive` or `set-aside`, named for the time.
    pub fn dated(&self, kind: &str) -> Folder {
        let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S%.3fZ");
        Folder(self.0.join(kind).join(time.to_string()))
    }
}

/// The name that a `runs` file shares with its `curves`, `artifacts` and `failures` files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub number: u32,
    /// Random, so that a name never comes back with other content.
    tag: u32,
}

impl Part {
    pub fn new(number: u32) -> Self {
        Self { number, tag: fastrand::u32(..) }
    }

    pub fn of(path: &Path) -> Option<Self> {
        let (number, tag) = path.file_stem()?.to_str()?.strip_prefix("part-")?.split_once('-')?;
        let part = Self { number: number.parse().ok()?, tag: u32::from_str_radix(tag, 16).ok()? };
        (path.file_stem()? == part.to_string().as_str()).then_some(part)
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "part-{:06}-{:08x}", self.number, self.tag)
    }
}
