//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use syrinx_sweep::file::parse_duration;

const EXAMPLES: &str = "\
Examples:
  syrinx init song                       write out a ready sweep
  syrinx run song.toml                   start, resume or extend it
  syrinx init && syrinx run sweep.toml   sweep a program of your own
  syrinx status results/song             what is done, running, waiting and failed
  syrinx-analysis --help                 statistics and reports

Exit codes: 0 every run has its result; 1 some have none, or an operation failed; 2 bad input; 130 interrupted.";

const MOST_SLOTS: i64 = 4096;

#[derive(Parser)]
#[command(version = syrinx::VERSION, about, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log more detail
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start, resume or extend a sweep
    Run(Box<Run>),
    /// Show what would run and what is kept, without writing anything
    Plan(Plan),
    /// Work for a coordinator on another machine
    Worker(Worker),
    /// Show what is done, running, waiting and failed
    Status(Status),
    /// Stop a folder's coordinator after a checkpoint, and cancel its Slurm jobs
    Stop(crate::commands::stop::Arguments),
    /// Show what runs printed, failed attempts included
    Logs(Logs),
    /// List the files that runs left, or copy them out
    Artifacts(Artifacts),
    /// Move results to an archive, so that they run again
    Forget(Forget),
    /// List the experiments, or the parameters and metrics of one
    Experiments(Experiments),
    /// Write a sweep to start from
    Init(Init),
    /// Show what this machine has: SIMD, libtorch, GPUs, Slurm and kubectl
    Doctor(crate::commands::doctor::Arguments),
    /// Print where libtorch is, after fetching it if it is missing
    Libtorch(crate::commands::libtorch::Arguments),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Describe a speech corpus, or synthesise one
    #[command(subcommand)]
    Corpus(crate::commands::corpus::Corpus),
    /// Print the JSON Schema of sweep files, for editors
    Schema,
    #[command(hide = true, name = syrinx_experiments::command::SUPERVISE)]
    Supervise { scratch: PathBuf },
    #[command(hide = true, subcommand)]
    Pod(crate::commands::run::kubernetes::pod::Task),
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Device {
    /// A GPU if one is granted and libtorch has CUDA, or else the CPU
    #[default]
    Auto,
    Cpu,
    /// A GPU, or else an error
    Cuda,
}

/// A scheduler that starts the workers.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum On {
    Slurm,
    Kubernetes,
}

impl From<Device> for syrinx_worker::Device {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => Self::Auto,
            Device::Cpu => Self::Cpu,
            Device::Cuda => Self::Cuda,
        }
    }
}

#[derive(Args)]
pub struct Sweep {
    /// The sweep file
    #[arg(value_name = "SWEEP")]
    pub file: PathBuf,
    /// The results folder [default: results/<the sweep file's stem>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Use seeds 0 to N-1 instead of the file's
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub seeds: Option<u32>,
    /// Fix a parameter for every run, over the file's params, grid and overrides
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Keep results from before your program was edited, because the edit cannot change them
    #[arg(long)]
    pub keep_old_results: bool,
    /// Read in place of `file`, which relative paths still start from.
    #[arg(skip)]
    pub copy: Option<PathBuf>,
}

impl Sweep {
    pub fn out(&self) -> PathBuf {
        self.out.clone().unwrap_or_else(|| PathBuf::from("results").join(self.file.file_stem().unwrap_or_default()))
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub sweep: Sweep,
    /// Cores to train on here; 0 only coordinates [default: all that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=MOST_SLOTS))]
    pub slots: Option<u32>,
    /// What to train on here
    #[arg(long, value_enum, default_value_t)]
    pub device: Device,
    /// Move results that conflict with this sweep to DIR/archive instead of refusing
    #[arg(long)]
    pub archive: bool,
    /// Do not write report.html
    #[arg(long)]
    pub no_report: bool,
    /// Serve a live page of the sweep, on this machine's loopback address
    #[arg(long, conflicts_with = "one")]
    pub dashboard: bool,
    /// The live page's port [default: any that is free]
    #[arg(long, value_name = "N", requires = "dashboard")]
    pub port: Option<u16>,
    /// Try the first point in the foreground and show its output; nothing is stored
    #[arg(long, conflicts_with_all = ["listen", "archive"])]
    pub one: bool,
    /// The seed for --one [default: the first]
    #[arg(long, value_name = "N", requires = "one")]
    pub seed: Option<u32>,
    /// Accept workers on this address, such as 0.0.0.0:7700, over mutual TLS
    #[arg(long, value_name = "ADDR", help_heading = "Other machines")]
    pub listen: Option<String>,
    /// Where to write the address and credentials for workers [default: DIR/.state/join.json]
    #[arg(long, value_name = "FILE", requires = "listen", help_heading = "Other machines")]
    pub join_file: Option<PathBuf>,
    /// The host, or host:port, by which workers reach this machine
    #[arg(long, value_name = "HOST", requires = "listen", help_heading = "Other machines")]
    pub advertise: Option<String>,
    /// How long a silent worker keeps its runs
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = lease, help_heading = "Other machines")]
    pub lease: Duration,
    /// Have a cluster's scheduler run the workers
    #[arg(long, value_enum, value_name = "SCHEDULER", conflicts_with = "one", help_heading = "Other machines")]
    pub on: Option<On>,
    /// Print what --on would submit, and submit nothing
    #[arg(long, requires = "on", help_heading = "Other machines")]
    pub dry_run: bool,
    /// Submit the coordinator too and return, so that you can log out
    #[arg(long, requires = "on", help_heading = "Other machines")]
    pub detach: bool,
    /// How to print the closing table
    #[arg(long, value_enum, default_value = "table")]
    pub format: syrinx_analysis::Format,
    #[command(flatten)]
    pub slurm: crate::commands::run::slurm::Flags,
    #[command(flatten)]
    pub kubernetes: crate::commands::run::kubernetes::Flags,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub sweep: Sweep,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct Worker {
    /// The file that `syrinx run --listen` wrote; it need not exist yet
    #[arg(long, value_name = "FILE")]
    pub join: PathBuf,
    /// Cores to train on [default: all that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_SLOTS))]
    pub slots: Option<u32>,
    /// What to train on here
    #[arg(long, value_enum, default_value_t)]
    pub device: Device,
    /// How long to wait for an absent coordinator
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    pub patience: Duration,
}

#[derive(Args)]
pub struct Status {
    /// The results folder
    pub dir: PathBuf,
    /// Refresh until the coordinator ends; exit 0 only if every run then has its result
    #[arg(long)]
    pub watch: bool,
    /// Serve a live page of the sweep, on this machine's loopback address, until Ctrl-C
    #[arg(long, conflicts_with_all = ["watch", "format"])]
    pub serve: bool,
    /// The live page's port [default: any that is free]
    #[arg(long, value_name = "N", requires = "serve")]
    pub port: Option<u16>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct Runs {
    /// The results folder
    pub dir: PathBuf,
    /// A run's id, or the start of it
    pub run_id: Option<String>,
    /// Only runs with this value; COL=A,B or a column given twice matches either
    #[arg(long = "where", value_name = "COL=VALUE", value_parser = assignment)]
    pub filters: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    pub runs: Runs,
    /// Only failed attempts
    #[arg(long)]
    pub failed: bool,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct Artifacts {
    #[command(flatten)]
    pub runs: Runs,
    /// Copy each file to FOLDER/RUN_ID/NAME
    #[arg(long, value_name = "FOLDER")]
    pub to: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
#[command(override_usage = "syrinx forget <DIR> <RUN_ID|--where COL=VALUE>...")]
#[command(group = clap::ArgGroup::new("which").args(["run_id", "filters"]).required(true).multiple(true))]
pub struct Forget {
    #[command(flatten)]
    pub runs: Runs,
}

#[derive(Args)]
pub struct Experiments {
    pub name: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct Init {
    /// A ready sweep, such as song [default: a starter for your own program]
    pub name: Option<String>,
    /// List the ready sweeps
    #[arg(long, conflicts_with = "name")]
    pub list: bool,
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write a name, an equals sign and a value, such as K=4")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn lease(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(86_400);
    Some(parse_duration(text)?)
        .filter(|it| allowed.contains(it))
        .ok_or_else(|| "a lease lasts from 1 second to 1 day".into())
}

pub fn cores(slots: Option<u32>) -> u32 {
    slots.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32))
}
