//! Which files and folders a survey depended on, so that `stat` alone can tell whether it still holds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

/// The coarsest clock of a file system, in seconds. A file changed more recently could change again unseen.
const CLOCK_TICK: i64 = 2;

/// A hash of what any write, replacement or removal changes, and the time of the last change.
/// `ctime` is there because `cp -p`, `rsync` and `touch` can put `mtime` back.
fn stamp(path: &Path) -> (u64, i64) {
    let Ok(it) = path.metadata() else { return (0, 0) };
    let facts = [it.ino() as i64, it.len() as i64, it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()];
    (xxh3_64(facts.map(i64::to_le_bytes).as_flattened()), it.ctime())
}

struct Stamped {
    path: PathBuf,
    stamp: u64,
    changed: i64,
    is_folder: bool,
}

pub struct Stamps {
    began: i64,
    seen: Mutex<Vec<Stamped>>,
}

impl Stamps {
    pub fn new() -> Self {
        let began = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs() as i64);
        Self { began, seen: Mutex::default() }
    }

    /// Call this before reading a file, or relying on its absence.
    pub fn file(&self, path: &Path) {
        self.add(path, false);
    }

    pub fn folder(&self, path: &Path) {
        self.add(path, true);
    }

    fn add(&self, path: &Path, is_folder: bool) {
        let (stamp, changed) = stamp(path);
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).push(Stamped { path, stamp, changed, is_folder });
    }

    pub fn changed_file(&self) -> Option<PathBuf> {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.iter().find(|it| !it.is_folder && stamp(&it.path).0 != it.stamp).map(|it| it.path.clone())
    }

    /// For [`still_hold`]. There is none while something is too new to vouch for.
    pub fn record(&self) -> Option<Vec<u8>> {
        let mut record = Vec::new();
        for it in self.seen.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            if it.changed + CLOCK_TICK >= self.began {
                return None;
            }
            record.extend(format!("{:016x}", it.stamp).bytes());
            record.extend(it.path.as_os_str().as_bytes());
            record.push(0);
        }
        record.pop().map(|_| record)
    }
}

pub fn still_hold(record: &[u8]) -> bool {
    record.par_split(|&byte| byte == 0).all(|entry| {
        entry.split_at_checked(16).is_some_and(|(then, path)| {
            format!("{:016x}", stamp(Path::new(OsStr::from_bytes(path))).0).as_bytes() == then
        })
    })
}
