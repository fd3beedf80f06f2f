//! A run's folder and metrics file, and their snapshot: a tar archive from which any worker can continue the run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use syrinx_sweep::digest;
use syrinx_sweep::program::is_log;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

use super::metrics::{Metrics, Reserved};
use crate::{Blob, OwnedFolder, Report, new_blob};

const LONGEST_LINE: u64 = 1 << 20;
const LARGEST_METRICS: u64 = 4 << 30;
/// Bytes of metrics read between looks at the timeout and the limit, which a program may write faster than.
const HELPING: u64 = 8 << 20;

/// The archive's first entry: the lines of every attempt so far, each attempt's followed by `RESTART`.
const HISTORY: &str = "metrics.jsonl";
const RESTART: &str = "\u{c}\n";

pub struct RunFiles {
    pub folder: OwnedFolder,
    pub metrics: Metrics,
    /// Each attempt has a new one, so that a persistent program's late lines cannot land in another run.
    reported: NamedTempFile,
    /// The bytes and lines of `reported` that are in `metrics`.
    consumed: (u64, u64),
    hash: Xxh3,
    history: Blob,
}

impl RunFiles {
    pub fn new(folder: OwnedFolder, snapshot: Option<Blob>, reserved: Reserved) -> io::Result<Self> {
        let (mut metrics, mut history) = (Metrics::new(reserved), new_blob());
        if let Some(mut snapshot) = snapshot {
            snapshot.rewind()?;
            let mut archive = tar::Archive::new(snapshot);
            let mut entries = archive.entries()?;
            io::copy(&mut entries.next().ok_or(io::ErrorKind::UnexpectedEof)??, &mut history)?;
            entries.try_for_each(|entry| entry?.unpack_in(folder.path()).map(drop))?;
            history.rewind()?;
            for line in BufReader::new(&mut history).split(b'\n') {
                match String::from_utf8_lossy(&line?) {
                    line if line == RESTART.trim_end_matches('\n') => metrics.restart(),
                    line => metrics.read_line(&line).map_err(io::Error::other)?,
                }
            }
        }
        let scratch = folder.path().parent().ok_or(io::ErrorKind::NotFound)?;
        let reported = tempfile::Builder::new().prefix("metrics-").suffix(".jsonl").tempfile_in(scratch)?;
        Ok(Self { folder, metrics, reported, consumed: (0, 0), hash: Xxh3::new(), history })
    }

    pub fn metrics_path(&self) -> &Path {
        self.reported.path()
    }

    /// Takes in some of the new lines of a program that is running.
    pub fn follow_metrics(&mut self) -> Result<(), String> {
        self.read_lines(self.consumed.0 + HELPING, false)
    }

    /// Takes in all the new lines. An unfinished last line waits, unless `to_the_end`.
    pub fn read_metrics(&mut self, to_the_end: bool) -> Result<(), String> {
        self.read_lines(u64::MAX, to_the_end)
    }

    /// Those that start before byte `until`.
    fn read_lines(&mut self, until: u64, to_the_end: bool) -> Result<(), String> {
        let unreadable = |error: io::Error| format!("cannot read its metrics file: {error}");
        // By name, since a program may have replaced the file.
        let is_overwritten = || -> io::Result<bool> {
            let earlier = digest(File::open(self.reported.path())?.take(self.consumed.0))?;
            Ok(earlier != format!("{:032x}", self.hash.digest128()))
        };
        match self.reported.path().metadata().map_err(unreadable)?.len() {
            length
                if length < self.consumed.0
                    || (to_the_end && self.consumed.0 > 0 && is_overwritten().map_err(unreadable)?) =>
            {
                return Err("it overwrote its metrics file: open it for appending".to_owned());
            }
            length if length == self.consumed.0 => return Ok(()),
            length if length > LARGEST_METRICS => {
                return Err(format!("its metrics file is over {} GiB", LARGEST_METRICS >> 30));
            }
            _ => {}
        }
        let mut reader = BufReader::new(File::open(self.reported.path()).map_err(unreadable)?);
        reader.seek(SeekFrom::Start(self.consumed.0)).map_err(unreadable)?;
        let mut line = Vec::new();
        while self.consumed.0 < until {
            line.clear();
            let length = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(unreadable)? as u64;
            let text = String::from_utf8_lossy(&line);
            let read = match line.last() {
                Some(b'\n') => self.metrics.read_line(&text),
                Some(_) if length == LONGEST_LINE => Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20)),
                Some(_) if to_the_end => self.metrics.read_line(&text),
                _ => return Ok(()),
            };
            let start = || text.trim_end().chars().take(80).collect::<String>();
            read.map_err(|error| {
                format!("line {} of its metrics is malformed: {error}. It begins: {}", self.consumed.1 + 1, start())
            })?;
            self.hash.update(&line);
            self.consumed = (self.consumed.0 + length, self.consumed.1 + 1);
        }
        Ok(())
    }

    /// Whether the folder has not changed since the last line was reported. If it has, the program may be in the middle
    /// of a save, or may have saved a step that it has not reported.
    pub fn is_settled(&self, is_running: bool) -> bool {
        let Ok(reported) = self.reported.path().metadata().and_then(|it| it.modified()) else { return false };
        // File times move in ticks of some milliseconds, so on a tie the order is unknown. A save that began in that tick
        // has by now either written more, or nothing yet.
        let has_ticked = !is_running || reported.elapsed().is_ok_and(|since| since > Duration::from_millis(12));
        self.all_state(|changed, size| {
            changed < reported || (changed == reported && has_ticked && (size > 0 || self.metrics.ends_with_checkpoint))
        })
    }

    /// Whether a file was emptied after the last line, as when a save is cut short.
    pub fn looks_torn(&self) -> bool {
        let reported = self.reported.path().metadata().and_then(|it| it.modified()).unwrap_or(UNIX_EPOCH);
        !self.all_state(|changed, size| changed < reported || size > 0)
    }

    /// Tests when each file other than a log last changed, and its size.
    fn all_state(&self, test: impl Fn(SystemTime, u64) -> bool) -> bool {
        let passes = |it: std::fs::Metadata| {
            test(UNIX_EPOCH + Duration::new(it.ctime() as u64, it.ctime_nsec() as u32), it.len())
        };
        let is_fine = |entry: walkdir::DirEntry| {
            entry.file_type().is_dir() || is_log(entry.path()) || entry.metadata().is_ok_and(passes)
        };
        walkdir::WalkDir::new(self.folder.path()).into_iter().all(|entry| entry.is_ok_and(is_fine))
    }

    pub fn has_reported(&self) -> bool {
        self.consumed.0 > 0
    }

    pub fn is_empty(&self) -> bool {
        self.folder.path().read_dir().is_ok_and(|mut entries| entries.next().is_none())
    }

    /// `None` if the folder is empty: the next attempt then has nothing to continue from.
    pub fn snapshot(&mut self) -> io::Result<Option<Blob>> {
        if self.is_empty() {
            return Ok(None);
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(self.history.seek(SeekFrom::End(0))? + self.consumed.0 + RESTART.len() as u64);
        self.history.rewind()?;
        let lines = (&mut self.history)
            .chain(File::open(self.reported.path())?.take(self.consumed.0))
            .chain(RESTART.as_bytes());
        let mut archive = tar::Builder::new(io::BufWriter::with_capacity(1 << 18, new_blob()));
        archive.follow_symlinks(false);
        archive.append_data(&mut header, HISTORY, lines)?;
        archive.append_dir_all(".", self.folder.path())?;
        let mut writer = archive.into_inner()?;
        writer.flush()?;
        Ok(Some(writer.into_parts().0))
    }

    /// A folder that the run left empty goes to `spare`.
    pub fn into_report(self, log: String, spare: &mut Option<OwnedFolder>) -> Report {
        let mut folder = None;
        let keeper = if self.is_empty() { spare } else { &mut folder };
        *keeper = Some(self.folder);
        Report { folder, log, ..self.metrics.into_report() }
    }
}
