//! The names in a results folder and in its files' metadata. docs/results.md defines them.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use arrow::datatypes::Field;

/// Raised only with a migration: what users have stored must open in every later release.
pub const FORMAT_VERSION: u32 = 1;

pub const SWEEP_FILE: &str = "sweep.toml";
pub const CONDITIONS_FILE: &str = "conditions.parquet";
pub const MANIFEST_FILE: &str = "program.json";
/// The digest of each path that a parameter names, so that the folder can be read without them.
pub const INPUTS_FILE: &str = "inputs.json";
/// What a sweep that adds seeds until decided has set out to decide.
pub const COMPARISONS_FILE: &str = "comparisons.json";
pub const EXHIBITS_FOLDER: &str = "exhibits";
/// The name of an exhibit, and of its column, whose text the report opens with.
pub const NOTES_EXHIBIT: &str = "notes";
pub const REPORT_FILE: &str = "report.html";
pub const REPORT_FOLDER: &str = "report";

pub const RUN_ID: &str = "run_id";
pub const SEED: &str = "seed";
pub const ARTIFACT_DIGEST: &str = "digest";

/// Keys of a file's metadata.
pub const FORMAT_KEY: &str = "syrinx.format";
pub const EXPERIMENT_KEY: &str = "syrinx.experiment";
pub const EXPERIMENT_VERSION_KEY: &str = "syrinx.experiment_version";
/// In `conditions.parquet` only: a JSON count from 0, or a JSON list.
pub const SEEDS_KEY: &str = "syrinx.seeds";

/// Keys of a column's metadata.
pub const ROLE_KEY: &str = "syrinx.role";
pub const MEANING_KEY: &str = "syrinx.meaning";
pub const CENSORED_AT_KEY: &str = "syrinx.censored_at";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Table {
    Curves,
    Artifacts,
    Failures,
    Runs,
}

impl Table {
    /// In the order of publishing: the `runs` file is the commit, so it comes last.
    pub const ALL: [Table; 4] = [Table::Curves, Table::Artifacts, Table::Failures, Table::Runs];

    pub fn name(self) -> &'static str {
        match self {
            Table::Curves => "curves",
            Table::Artifacts => "artifacts",
            Table::Failures => "failures",
            Table::Runs => "runs",
        }
    }

    /// The table's Parquet files in a results folder, sorted by name. A missing folder has none.
    pub fn files(self, results: &Path) -> io::Result<Vec<PathBuf>> {
        let entries = match std::fs::read_dir(results.join(self.name())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        let hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        files.retain(|path| path.extension().is_some_and(|it| it == "parquet") && !hidden(path));
        files.sort();
        Ok(files)
    }
}

/// What a column is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Id,
    Seed,
    Parameter,
    Step,
    Metric,
    /// The time of an event, null if it had not happened by the value of column `censored_at`.
    Time {
        censored_at: String,
    },
    /// Follows from the parameters alone.
    Reference,
    /// Where and when a run happened: not part of a folder's digest.
    Provenance,
}

impl Role {
    const PLAIN: [Role; 7] =
        [Role::Id, Role::Seed, Role::Parameter, Role::Step, Role::Metric, Role::Reference, Role::Provenance];

    pub fn name(&self) -> &'static str {
        match self {
            Role::Id => "id",
            Role::Seed => "seed",
            Role::Parameter => "parameter",
            Role::Step => "step",
            Role::Metric => "metric",
            Role::Time { .. } => "time",
            Role::Reference => "reference",
            Role::Provenance => "provenance",
        }
    }

    /// `None` for a column that another tool wrote.
    pub fn of(field: &Field) -> Option<Role> {
        let name = field.metadata().get(ROLE_KEY)?;
        match field.metadata().get(CENSORED_AT_KEY) {
            Some(column) => Some(Role::Time { censored_at: column.clone() }),
            None => Role::PLAIN.into_iter().find(|role| role.name() == name),
        }
    }

    pub fn metadata(&self) -> HashMap<String, String> {
        let mut metadata = HashMap::from([(ROLE_KEY.to_owned(), self.name().to_owned())]);
        if let Role::Time { censored_at } = self {
            metadata.insert(CENSORED_AT_KEY.to_owned(), censored_at.clone());
        }
        metadata
    }
}
