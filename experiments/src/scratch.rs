//! Temporary folders.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Only its owner can enter it, since a node's temporary files lie among other users'.
pub fn private_folder(prefix: &str) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(std::fs::Permissions::from_mode(0o700)).tempdir()
}

/// Removed with all that is in it when dropped. Unlike a `TempDir`, it can be renamed.
pub struct OwnedFolder(PathBuf);

impl OwnedFolder {
    /// Reuses `spare`, an empty one, if there is one: renaming is several times as quick as removing and creating.
    pub fn new(path: PathBuf, spare: Option<Self>) -> std::io::Result<Self> {
        match spare {
            Some(mut spare) if std::fs::rename(&spare.0, &path).is_ok() => {
                spare.0 = path;
                Ok(spare)
            }
            _ => std::fs::create_dir(&path).map(|()| Self(path)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for OwnedFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
