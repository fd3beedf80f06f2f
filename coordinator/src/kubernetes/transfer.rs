//! A results folder as a tar stream: packed in a pod, and unpacked on the user's machine.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use syrinx_sweep::Problem;
use syrinx_sweep::format::{REPORT_FILE, REPORT_FOLDER, Table};
use walkdir::WalkDir;

use crate::store::{Folder, Inventory, Lock};

/// The stream's last entry, since a tar that is cut between two files looks whole. In the copy it holds the sweep's name.
const ORIGIN: &str = ".state/kubernetes";

/// What is published, as of one moment even if a coordinator is at work.
pub fn pack(results: &Path, stream: impl Write) -> Result<()> {
    let runs = Table::Runs.files(results)?;
    ensure!(!runs.is_empty(), "the volume has no results yet");
    let is_uncommitted = |name: &Path| {
        let precedes_runs =
            [Table::Curves, Table::Artifacts].iter().any(|it| name.parent() == Some(it.name().as_ref()));
        precedes_runs && !runs.iter().any(|part| part.file_name() == name.file_name())
    };
    let mut names = files_of(results)?;
    names.retain(|name| !name.starts_with(Table::Runs.name()) && !is_uncommitted(name));
    // Last, so that if the tables are rewritten meanwhile, opening these fails.
    names.extend(runs.iter().filter_map(|path| Some(path.strip_prefix(results).ok()?.to_owned())));

    let mut archive = tar::Builder::new(io::BufWriter::with_capacity(1 << 18, stream));
    for name in names {
        archive.append_file(&name, fs_err::File::open(results.join(&name))?.file_mut())?;
    }
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_mode(0o644);
    archive.append_data(&mut header, ORIGIN, io::empty())?;
    Ok(archive.into_inner()?.flush()?)
}

/// From the top of the folder, and without `.state`.
fn files_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(|it| it.depth() != 1 || it.file_name() != ".state") {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            names.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    Ok(names)
}

/// The name of the cluster's sweep that a folder is a copy of.
pub fn origin(folder: &Path) -> Option<String> {
    std::fs::read_to_string(folder.join(ORIGIN)).ok()
}

/// Refuses a folder that is anything but empty or an earlier copy of the sweep called `name`.
pub fn check_destination(to: &Path, name: &str) -> Result<(), Problem> {
    let is_free = !to.exists() || to.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    match origin(to) {
        Some(origin) if origin == name => Ok(()),
        Some(origin) => Err(Problem::new(
            format!("{} is a copy of the cluster's sweep {origin}, not of {name}", to.display()),
            format!("add `--name {origin}` to go on with that one, or choose another `--out`"),
        )),
        None if is_free => Ok(()),
        None => Err(Problem::new(
            format!(
                "{} holds files that are not from the cluster, which keeps results on a volume of its own",
                to.display()
            ),
            "choose an empty or new folder for the copy with `--out`",
        )),
    }
}

/// A whole and verified copy, beside the folder that it is to become.
pub(super) struct Arrival {
    staged: PathBuf,
    to: PathBuf,
}

impl Arrival {
    pub fn unpack(mut stream: impl Read, to: &Path) -> Result<Self> {
        // Through a link, which may lead to another disk.
        let to = to.canonicalize().unwrap_or_else(|_| super::normal(to));
        let arrival = Self { staged: to.with_added_extension("fetching"), to };
        let _ = fs_err::remove_dir_all(&arrival.staged);
        fs_err::create_dir_all(&arrival.staged)?;
        tar::Archive::new(io::BufReader::with_capacity(1 << 18, &mut stream)).unpack(&arrival.staged)?;
        io::copy(&mut stream, &mut io::sink())?;
        ensure!(arrival.staged.join(ORIGIN).exists(), "the stream ended early");
        if let Some(damage) = Inventory::take(&Folder(arrival.staged.clone()))?.damage.first() {
            bail!("{}: {}", damage.path.strip_prefix(&arrival.staged)?.display(), damage.reason);
        }
        Ok(arrival)
    }

    /// An earlier copy is removed only if the new one has every file of it.
    pub fn put_in_place(self, name: &str) -> Result<()> {
        fs_err::write(self.staged.join(ORIGIN), name)?;
        // The earlier copy goes next, and the user may then remove the cluster's.
        for entry in WalkDir::new(&self.staged) {
            fs_err::File::open(entry?.path())?.sync_all()?;
        }
        ensure!(!Lock::is_held(&Folder(self.to.clone())), "{} is in use by a `syrinx run`", self.to.display());
        if !self.to.exists() {
            return Ok(fs_err::rename(&self.staged, &self.to)?);
        }
        let is_report = |name: &Path| name.starts_with(REPORT_FOLDER) || name == Path::new(REPORT_FILE);
        let only_there = files_of(&self.to)?.into_iter().find(|it| !is_report(it) && !self.staged.join(it).exists());
        let earlier =
            self.to.with_added_extension(jiff::Timestamp::now().strftime("until-%Y-%m-%dT%H-%M-%S%.3fZ").to_string());
        fs_err::rename(&self.to, &earlier)?;
        fs_err::rename(&self.staged, &self.to)?;
        match only_there {
            Some(file) => {
                tracing::warn!(
                    "the earlier copy is kept as {}: the cluster has no {}",
                    earlier.display(),
                    file.display()
                );
            }
            None => fs_err::remove_dir_all(earlier)?,
        }
        Ok(())
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let _ = fs_err::remove_dir_all(&self.staged);
    }
}
