//! The latest checkpoint of each unfinished run, in a file named `RUN_ID-DIGEST`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fs_err::File;
use syrinx_sweep::{RunId, digest};

use super::durable::{self, Draft};
use super::layout::Folder;

pub struct Checkpoints {
    folder: Folder,
    latest: Mutex<HashMap<RunId, PathBuf>>,
}

fn name_parts(path: &Path) -> Option<(RunId, &str)> {
    let (run, digest) = path.file_name()?.to_str()?.split_once('-')?;
    Some((run.parse().ok()?, digest))
}

impl Checkpoints {
    /// If `outdated`, the user's program has changed, and all are set aside.
    pub fn open(folder: Folder, outdated: bool) -> io::Result<Self> {
        let mut files = durable::entries(&folder.checkpoints())?;
        files.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        let (mut latest, aside) = (HashMap::new(), folder.dated("set-aside"));
        for path in files {
            match name_parts(&path) {
                Some((run, _)) if !outdated => {
                    latest.insert(run, path).map(fs_err::remove_file).transpose()?;
                }
                _ => durable::set_aside(&folder, &aside, &path, "this checkpoint is from before the program changed")?,
            }
        }
        Ok(Self { folder, latest: Mutex::new(latest) })
    }

    fn latest(&self) -> std::sync::MutexGuard<'_, HashMap<RunId, PathBuf>> {
        self.latest.lock().expect("nothing panics with the lock")
    }

    pub fn has(&self, run: RunId) -> bool {
        self.latest().contains_key(&run)
    }

    pub fn save(&self, run: RunId, draft: Draft, digest: &str) -> io::Result<()> {
        let path = self.folder.checkpoints().join(format!("{run}-{digest}"));
        draft.commit(&path)?;
        let older = self.latest().insert(run, path.clone()).filter(|older| *older != path);
        older.map_or(Ok(()), fs_err::remove_file)
    }

    /// A damaged checkpoint is set aside, and the run starts afresh.
    pub fn read(&self, run: RunId) -> io::Result<Option<File>> {
        // Opened with the lock held, since a newer checkpoint or a late result removes the file.
        let Some(mut file) = self.latest().get(&run).map(File::open).transpose()? else { return Ok(None) };
        let path = file.path().to_owned();
        if name_parts(&path).map(|(_, expected)| expected) == Some(&digest(&mut file)?) {
            io::Seek::rewind(&mut file)?;
            return Ok(Some(file));
        }
        let mut latest = self.latest();
        if latest.get(&run) == Some(&path) {
            latest.remove(&run);
            let reason = "this checkpoint is damaged, so its run starts afresh";
            durable::set_aside(&self.folder, &self.folder.dated("set-aside"), &path, reason)?;
        }
        Ok(None)
    }

    pub fn archive<'a>(&self, mut runs: impl Iterator<Item = &'a RunId>, archive: &Folder) -> io::Result<()> {
        let to = |path: &Path| archive.checkpoints().join(path.file_name().unwrap_or_default());
        runs.try_for_each(|run| self.latest().remove(run).map_or(Ok(()), |path| durable::rename(&path, &to(&path))))
    }

    pub fn discard(&self, runs: impl IntoIterator<Item = RunId>) -> io::Result<()> {
        let mut latest = self.latest();
        let files: Vec<_> = runs.into_iter().filter_map(|run| latest.remove(&run)).collect();
        drop(latest);
        files.into_iter().try_for_each(fs_err::remove_file)
    }
}
