//! Statistics, tables, figures and the report for Syrinx's results.

use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
    Latex,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not available yet")]
pub struct Error(&'static str);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PlanError {
    pub message: String,
    pub help: String,
    pub span: Option<Range<usize>>,
}

pub struct Written {
    pub page: PathBuf,
    pub comparisons: String,
}

pub fn check_plan(_sweep_source: &str, _columns: &[&str]) -> Result<(), PlanError> {
    Ok(())
}

pub fn write_report(_results: &Path) -> Result<Written, Error> {
    Err(Error("the report"))
}

pub fn overview(_results: &Path, _format: Format) -> Result<String, Error> {
    Err(Error("the overview"))
}
