//! The flags of `--on kubernetes`. `--workers`, `--cores`, `--gpus` and `--memory` are shared with Slurm.

use std::num::NonZeroU32;
use std::path::PathBuf;

use syrinx_coordinator::kubernetes::{Mount, parse_name};
use syrinx_sweep::Problem;

use crate::cli;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "kubernetes-flags")]
#[command(next_help_heading = "Kubernetes")]
pub struct Flags {
    /// A container image with this version of Syrinx, as built from deploy/Dockerfile
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub image: Option<String>,
    /// The kubectl context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// What the objects' names start with [default: made from the path of --out]
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,
    /// This many workers with GPUs, beside --workers without
    #[arg(long, value_name = "N")]
    pub gpu_workers: Option<NonZeroU32>,
    /// The size of the results' volume [default: 10Gi]
    #[arg(long, value_name = "SIZE")]
    pub storage: Option<String>,
    /// The class of the results' volume [default: the cluster's]
    #[arg(long, value_name = "NAME")]
    pub storage_class: Option<String>,
    /// A large input, of which this PersistentVolumeClaim has a copy; may be repeated
    #[arg(long, value_name = "PATH=CLAIM[/FOLDER]")]
    pub mount: Vec<Mount>,
    /// A large input, which the image has at the same path; may be repeated
    #[arg(long, value_name = "PATH")]
    pub in_image: Vec<PathBuf>,
    /// JSON to merge into the pods, such as a node selector or a pull secret
    #[arg(long, value_name = "FILE")]
    pub pod_template: Option<PathBuf>,
    /// Only copy the results so far to --out
    #[arg(long, conflicts_with_all = ["dry_run", "detach", "archive"])]
    pub fetch: bool,
    /// Have --dry-run print the Secret's keys, so that its output can be applied
    #[arg(long, requires = "dry_run")]
    pub show_secrets: bool,
    /// This process is the coordinator in a pod, and these are its credentials.
    #[arg(long, hide = true, requires = "listen")]
    pub pod_credentials: Option<PathBuf>,
    /// Each of its workers has a GPU.
    #[arg(long, hide = true, requires = "pod_credentials")]
    pub pod_gpus_only: bool,
}

impl Flags {
    /// Someone who forgets `--on` must not find the sweep running here.
    pub fn require_none(&self) -> Result<(), Problem> {
        let help = "add `--on kubernetes`, or leave them out";
        (*self == Self::default())
            .then_some(())
            .ok_or_else(|| Problem::new("some of these flags are only for Kubernetes", help))
    }
}

/// Flags that would otherwise be ignored in silence.
pub fn refuse_others(arguments: &cli::Run) -> Result<(), Problem> {
    if arguments.slurm.are_for_slurm_only() {
        return Err(Problem::new("some of these flags are only for Slurm", "leave them out; `--help` lists them"));
    }
    let others = [
        ("--dashboard", arguments.dashboard, "after `--fetch`, `syrinx status DIR --serve` shows the results so far"),
        ("--listen", arguments.listen.is_some(), "the workers find the coordinator through its Service"),
        ("--slots", arguments.slots.is_some_and(|it| it > 0), "`--workers` and `--cores` say how much runs at once"),
    ];
    others.into_iter().find(|it| it.1).map_or(Ok(()), |(flag, _, reason)| {
        Err(Problem::new(format!("`{flag}` does not go with `--on kubernetes`"), format!("leave it out: {reason}")))
    })
}
