//! What can go wrong.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The data or the request cannot give a trustworthy answer.
    #[error("{message}\nhelp: {help}")]
    Input { message: String, help: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn input(message: impl Into<String>, help: impl Into<String>) -> Self {
        Error::Input { message: message.into(), help: help.into() }
    }

    pub(crate) fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self::input(
            format!("cannot read {}: {cause}", path.display()),
            "give a results folder, a Parquet file or folder, or a CSV file; if a sweep is writing there, try again",
        )
    }

    pub(crate) fn unknown_column<'a>(given: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        Self::input(format!("there is no column `{given}`"), suggest(given, "columns", known))
    }
}

/// The nearest of `known`, or else a list of them.
pub(crate) fn suggest<'a>(given: &str, kind: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let quoted = |name: &str| format!("`{}`", name.escape_debug());
    match syrinx_sweep::nearest(given, known.clone()).as_slice() {
        [] => format!("the {kind} are {}", crate::words::some_of(known.map(quoted), 60)),
        nearest => format!("did you mean {}?", nearest.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(" or ")),
    }
}
