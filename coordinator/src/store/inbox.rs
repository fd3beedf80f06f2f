//! Shards that are acknowledged but not yet published: one file each, named with its checksum.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::RwLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use syrinx_sweep::digest;

use super::durable::{self, Draft};
use super::layout::{Folder, Part};

pub struct Inbox {
    folder: Folder,
    /// Commits share it, so the file system can serve their fsyncs as a group; only closing it excludes them.
    open: RwLock<Segment>,
}

/// The shards that will become one part.
struct Segment {
    part: Part,
    shards: AtomicU64,
    bytes: AtomicU64,
}

impl Segment {
    fn new(number: u32) -> Self {
        Self { part: Part::new(number), shards: 0.into(), bytes: 0.into() }
    }
}

pub fn segment_path(folder: &Folder, part: Part) -> PathBuf {
    folder.inbox().join(part.to_string())
}

pub fn is_intact(shard: &Path) -> io::Result<bool> {
    let expected = shard.file_stem().and_then(|stem| stem.to_str()?.rsplit('-').next());
    Ok(expected == Some(&digest(fs_err::File::open(shard)?)?))
}

impl Inbox {
    pub fn new(folder: Folder, first_number: u32) -> Self {
        Self { folder, open: RwLock::new(Segment::new(first_number)) }
    }

    /// When this returns, the shard survives a crash.
    pub fn commit(&self, shard: Draft, digest: &str) -> io::Result<()> {
        let bytes = shard.file().metadata()?.len();
        // Before taking the lock, so that closing a segment does not wait for a large shard.
        shard.file().sync_all()?;
        let segment = self.open.read().expect("no commit panics");
        let folder = segment_path(&self.folder, segment.part);
        segment.bytes.fetch_add(bytes, Relaxed);
        let place = segment.shards.fetch_add(1, Relaxed);
        durable::rename(shard.path(), &folder.join(format!("{place:08}-{digest}.tar")))
    }

    /// How many shards and bytes are waiting.
    pub fn backlog(&self) -> (u64, u64) {
        let segment = self.open.read().expect("no commit panics");
        (segment.shards.load(Relaxed), segment.bytes.load(Relaxed))
    }

    /// Sends later shards to a new segment, and returns the old one unless it is empty.
    pub fn close_segment(&self) -> Option<Part> {
        let mut segment = self.open.write().expect("no commit panics");
        let part = (segment.shards.load(Relaxed) > 0).then_some(segment.part)?;
        *segment = Segment::new(part.number + 1);
        Some(part)
    }
}
