//! The flags of `--on slurm`, and the site file under them.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use syrinx_coordinator::slurm::{Gpus, Request, SbatchOption, Site, TimeLimit};
use syrinx_sweep::Problem;

use crate::print::InFile;

#[derive(clap::Args)]
#[group(id = "slurm-flags", requires = "on", multiple = true)]
#[command(next_help_heading = "Slurm")]
pub struct Flags {
    /// A file with these settings [default: $SYRINX_SITE, or ~/.config/syrinx/slurm.toml if it exists]
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,
    /// The partition for the jobs
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Each job's time limit, such as 4h or 4:00:00; a bare number is minutes [default: the partition's]
    #[arg(long)]
    time: Option<TimeLimit>,
    /// Cores for each worker [default: 4, or what its GPUs' runs need]
    #[arg(long, value_name = "N", help_heading = "Workers on a cluster")]
    cores: Option<NonZeroU32>,
    /// GPUs for each worker, such as 1 or a100:2 [default: what a run needs]
    #[arg(long, value_name = "[TYPE:]N", help_heading = "Workers on a cluster")]
    gpus: Option<Gpus>,
    /// Memory for each worker, such as 8G [default: the partition's; on Kubernetes, by its cores and GPUs]
    #[arg(long, value_name = "SIZE", help_heading = "Workers on a cluster")]
    memory: Option<String>,
    /// The most workers at a time [default: 16]
    #[arg(long, value_name = "N", help_heading = "Workers on a cluster")]
    workers: Option<NonZeroU32>,
    /// One more option for sbatch, such as --sbatch=--qos=high; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<SbatchOption>,
    /// This process is the job that --detach submitted.
    #[arg(long, hide = true)]
    pub as_job: bool,
}

impl Flags {
    /// Whether any was given that has no meaning for another scheduler.
    pub fn are_for_slurm_only(&self) -> bool {
        let named = self.site.is_some() || self.partition.is_some() || self.account.is_some();
        named || self.time.is_some() || !self.sbatch.is_empty()
    }

    pub fn request(&self) -> Request {
        Request {
            partition: self.partition.clone(),
            account: self.account.clone(),
            time: self.time,
            cores: self.cores,
            gpus: self.gpus.clone(),
            memory: self.memory.clone(),
            workers: self.workers,
            sbatch: Some(self.sbatch.clone()),
            setup: None,
        }
    }

    pub(super) fn site(&self) -> Result<Site> {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let settings = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
        let usual = settings.map(|it| it.join("syrinx/slurm.toml")).filter(|it| it.exists());
        let Some(path) = self.site.clone().or_else(|| variable("SYRINX_SITE")).or(usual) else {
            return Ok(Site::default());
        };
        let text = fs_err::read_to_string(&path)
            .map_err(|error| Problem::new(error.to_string(), "give `--site` a file like deploy/slurm/site.toml"))?;
        tracing::info!("Slurm settings from {}", path.display());
        Site::parse(&text).map_err(|problem| InFile { problem, path, text }.into())
    }
}
