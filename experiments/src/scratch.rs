//! Temporary folders.

use std::os::unix::fs::PermissionsExt;

/// Only its owner can enter it, since a node's temporary files lie among other users'.
pub fn private_folder(prefix: &str) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(std::fs::Permissions::from_mode(0o700)).tempdir()
}
