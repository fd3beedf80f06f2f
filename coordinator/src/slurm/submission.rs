//! A job's name, options and script.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use syrinx_sweep::{Problem, digest};

use super::Request;
use crate::store::Folder;

/// What stands for a pool in the name of a coordinator's own job.
pub const COORDINATOR: &str = "coordinator";

/// A results folder, as the owner of jobs.
#[derive(Clone, Debug)]
pub struct Owner {
    /// Made from the folder's real path, so a copy of the folder owns none of the original's jobs.
    pub(super) prefix: String,
    pub logs: PathBuf,
}

impl Owner {
    /// The folder need not exist yet.
    pub fn of(folder: &Folder) -> Result<Self> {
        let mut real = PathBuf::new();
        for part in std::path::absolute(folder.root())?.components() {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|it| it.is_ascii_alphanumeric() || "-_".contains(*it)).take(20).collect();
        let prefix = format!("syrinx-{name}-{}", &digest(real.as_os_str().as_encoded_bytes())?[..12]);
        Ok(Self { prefix, logs: Folder(real).state().join("slurm") })
    }

    pub fn has_used_slurm(&self) -> bool {
        self.logs.is_dir()
    }

    pub fn coordinator_log(&self) -> PathBuf {
        self.logs.join(format!("{COORDINATOR}.log"))
    }

    pub(super) fn log(&self, job: u64) -> PathBuf {
        self.logs.join(format!("{job}.log"))
    }
}

#[derive(Clone, Debug)]
pub struct Submission {
    /// It ends in a digest of the request, so that a later coordinator can tell which waiting jobs are out of date.
    pub(super) name: String,
    pub(super) options: Vec<String>,
    pub(super) script: String,
}

impl Submission {
    /// `command` replaces the job's shell, so Slurm's signals reach it.
    pub fn new(owner: &Owner, pool: &str, request: &Request, command: &[impl AsRef<Path>]) -> Result<Self> {
        let is_coordinator = pool == COORDINATOR;
        let mut options = Vec::from(["--requeue", "--export=ALL"].map(String::from));
        // Slurm may signal up to a minute early, so a short job could be told to leave as it starts.
        let warning = match request.time.map(|it| it.minutes) {
            Some(1) => None,
            Some(2..10) => Some(20),
            _ => Some(90),
        };
        let signal = if is_coordinator { "USR1" } else { "TERM" };
        options.extend(warning.map(|seconds| format!("--signal=B:{signal}@{seconds}")));
        options.extend(request.partition.iter().map(|it| format!("--partition={it}")));
        options.extend(request.account.iter().map(|it| format!("--account={it}")));
        options.extend(request.time.iter().map(|it| format!("--time={}", it.minutes)));
        options.extend(request.memory.iter().map(|it| format!("--mem={it}")));
        options.extend(request.gpus.iter().filter(|it| it.count > 0).map(|gpus| match &gpus.model {
            Some(model) => format!("--gres=gpu:{model}:{}", gpus.count),
            None => format!("--gres=gpu:{}", gpus.count),
        }));
        options.extend(request.sbatch.iter().flatten().map(|it| it.0.clone()));
        options.extend(["--open-mode=append", "--nodes=1", "--ntasks=1"].map(String::from));
        options.push(format!("--cpus-per-task={}", request.cores.map_or(1, u32::from)));

        let mut script = String::from("#!/bin/bash\nset -e\n");
        let logs = text(&owner.logs)?;
        let (pattern, variable) = if is_coordinator { (COORDINATOR, COORDINATOR) } else { ("%j", "$SLURM_JOB_ID") };
        // A backslash turns Slurm's patterns off. Otherwise Slurm opens the log, so that its own messages are in it.
        if logs.contains('\\') {
            options.push("--output=/dev/null".to_owned());
            script += &format!("exec >>{}/{variable}.log 2>&1\n", quote(logs));
        } else {
            options.push(format!("--output={}/{pattern}.log", logs.replace('%', "%%")));
        }
        // Left unset, it would mean every GPU of the node.
        script += "export CUDA_VISIBLE_DEVICES=\"${CUDA_VISIBLE_DEVICES-}\"\n";
        script.extend(request.setup.iter().flat_map(|it| it.lines()).flat_map(|line| [line, "\n"]));
        let words: Result<Vec<_>, _> = command.iter().map(|word| text(word.as_ref()).map(quote)).collect();
        script += &format!("exec {}\n", words?.join(" "));

        let tag = digest(format!("{options:?}{script}").as_bytes())?;
        let name = format!("{}.{pool}.{}", owner.prefix, &tag[..4]);
        options.push(format!("--job-name={name}"));
        Ok(Self { name, options, script })
    }
}

/// As a shell command that would submit it.
impl fmt::Display for Submission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options: Vec<_> = self.options.iter().map(|it| quote(it)).collect();
        write!(f, "sbatch \\\n    {} <<'END_OF_JOB'\n{}END_OF_JOB", options.join(" \\\n    "), self.script)
    }
}

fn text(path: &Path) -> Result<&str, Problem> {
    path.to_str().ok_or_else(|| Problem::new(format!("{} is not UTF-8", path.display()), "rename it"))
}

fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_=/.:@%,".contains(it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
