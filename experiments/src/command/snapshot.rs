//! A run's folder and metrics file, and their snapshot: a tar archive from which any worker can continue the run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use syrinx_sweep::program::is_log;
use tempfile::{NamedTempFile, TempDir};

use super::metrics::Metrics;
use crate::{Blob, Report, new_blob};

const LONGEST_LINE: u64 = 1 << 20;
const LARGEST_METRICS: u64 = 4 << 30;

/// The archive's first entry: the lines of every attempt so far, each attempt's followed by `RESTART`.
const HISTORY: &str = "metrics.jsonl";
const RESTART: &str = "\u{c}\n";

pub struct RunFiles {
    pub folder: TempDir,
    pub metrics: Metrics,
    /// Each attempt has a new one, so that a persistent program's late lines cannot land in another run.
    reported: NamedTempFile,
    /// The bytes and lines of `reported` that are in `metrics`.
    consumed: (u64, u64),
    history: Blob,
}

impl RunFiles {
    pub fn new(scratch: &Path, snapshot: Option<Blob>) -> io::Result<Self> {
        let (folder, mut metrics, mut history) =
            (TempDir::with_prefix_in("run-", scratch)?, Metrics::default(), new_blob());
        if let Some(mut snapshot) = snapshot {
            snapshot.rewind()?;
            let mut archive = tar::Archive::new(snapshot);
            let mut entries = archive.entries()?;
            io::copy(&mut entries.next().ok_or(io::ErrorKind::UnexpectedEof)??, &mut history)?;
            entries.try_for_each(|entry| entry?.unpack_in(folder.path()).map(drop))?;
            history.rewind()?;
            for line in BufReader::new(&mut history).lines() {
                match line? {
                    line if line == RESTART.trim_end_matches('\n') => metrics.restart(),
                    line => metrics.read_line(&line).map_err(io::Error::other)?,
                }
            }
        }
        let reported = tempfile::Builder::new().prefix("metrics-").suffix(".jsonl").tempfile_in(scratch)?;
        Ok(Self { folder, metrics, reported, consumed: (0, 0), history })
    }

    pub fn metrics_path(&self) -> &Path {
        self.reported.path()
    }

    /// Takes in the new lines. An unfinished last line waits, unless `to_the_end`.
    pub fn read_metrics(&mut self, to_the_end: bool) -> Result<(), String> {
        let unreadable = |error: io::Error| format!("cannot read its metrics file: {error}");
        // By name, since a program may have replaced the file.
        match self.reported.path().metadata().map_err(unreadable)?.len() {
            length if length == self.consumed.0 => return Ok(()),
            length if length < self.consumed.0 => {
                return Err("its metrics file shrank: open it for appending".to_owned());
            }
            length if length > LARGEST_METRICS => {
                return Err(format!("its metrics file is over {} GiB", LARGEST_METRICS >> 30));
            }
            _ => {}
        }
        let mut reader = BufReader::new(File::open(self.reported.path()).map_err(unreadable)?);
        reader.seek(SeekFrom::Start(self.consumed.0)).map_err(unreadable)?;
        let mut line = Vec::new();
        loop {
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
                format!("line {} of its metrics is malformed: {error}: {}", self.consumed.1 + 1, start())
            })?;
            self.consumed = (self.consumed.0 + length, self.consumed.1 + 1);
        }
    }

    /// Whether the folder has not changed since the last line was reported. If it has, the program may be in the middle
    /// of a save, or may have saved a step that it has not reported.
    pub fn is_settled(&self) -> bool {
        let Ok(reported) = self.reported.path().metadata().map(|it| (it.mtime(), it.mtime_nsec())) else {
            return false;
        };
        walkdir::WalkDir::new(&self.folder).into_iter().all(|entry| {
            entry.is_ok_and(|entry| {
                let is_state = !entry.file_type().is_dir() && !is_log(&entry.file_name().to_string_lossy());
                !is_state || entry.metadata().is_ok_and(|it| (it.ctime(), it.ctime_nsec()) <= reported)
            })
        })
    }

    fn is_empty(&self) -> bool {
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

    pub fn into_report(self, log: String) -> Report {
        let folder = (!self.is_empty()).then_some(self.folder);
        Report { folder, log, ..self.metrics.into_report() }
    }
}
