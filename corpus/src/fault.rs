//! Something wrong in a corpus, with its file, its line and its remedy.

use std::fmt::{self, Display};
use std::path::Path;

use serde::Serialize;
use syrinx_sweep::Problem;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fault {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    pub help: String,
}

impl Fault {
    pub(crate) fn new(message: impl Display, help: impl Display) -> Self {
        Self { file: String::new(), line: None, message: message.to_string(), help: help.to_string() }
    }

    pub(crate) fn at(line: usize, message: impl Display, help: impl Display) -> Self {
        Self { line: Some(line), ..Self::new(message, help) }
    }

    pub(crate) fn unreadable(error: impl Display) -> Self {
        Self::new(format!("cannot be read: {error}"), "check that it exists and that you may read it")
    }

    /// Names the file, unless a step nearer the cause has.
    pub(crate) fn of(mut self, file: &Path) -> Self {
        if self.file.is_empty() {
            self.file = file.display().to_string();
        }
        self
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::new(fault.to_string(), fault.help)
    }
}

/// A piece of a user's file, short and harmless enough for a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).map(|it| if it.is_control() { ' ' } else { it }).collect();
    format!("`{start}{}`", if text.chars().nth(40).is_some() { "…" } else { "" })
}
