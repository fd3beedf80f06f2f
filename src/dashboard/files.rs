//! The names of a folder's files. A published file or a shard never changes, so the same names mean the same data.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use syrinx_coordinator::store::Folder;
use syrinx_sweep::format::{CONDITIONS_FILE, SWEEP_FILE, Table};

#[derive(Clone, Default, PartialEq)]
pub struct Files {
    /// Acknowledged, and not yet published.
    pub shards: Vec<PathBuf>,
    pub runs: Vec<PathBuf>,
    pub failures: Vec<PathBuf>,
    pub described: [Option<SystemTime>; 2],
}

impl Files {
    /// The shards come first, so that one that is published meanwhile is not missed.
    pub fn of(folder: &Folder) -> Self {
        let mut shards: Vec<_> = entries(&folder.inbox()).flat_map(|segment| entries(&segment)).collect();
        shards.retain(|path| is_shard(path));
        shards.sort();
        let [runs, failures] = [Table::Runs, Table::Failures].map(|it| it.files(folder.root()).unwrap_or_default());
        Self { shards, runs, failures, described: [SWEEP_FILE, CONDITIONS_FILE].map(|name| modified(folder, name)) }
    }
}

pub fn is_shard(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "tar")
}

pub fn modified(folder: &Folder, name: &str) -> Option<SystemTime> {
    folder.root().join(name).metadata().and_then(|it| it.modified()).ok()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
