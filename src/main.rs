//! The `syrinx` command: it wires the other crates together and talks to the user.

mod cli;
mod commands;
mod dashboard;
mod exhibits;
mod load;
mod print;
mod progress;
mod rounds;
mod select;
mod signals;

use std::process::ExitCode;

use cli::{Cli, Command};

/// The exit codes are part of the interface.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Success = 0,
    /// Some runs have no result, or an operation failed.
    Failure = 1,
    /// Nothing was started.
    BadInput = 2,
    Interrupted = 130,
}

/// Left alone, glibc raises this threshold, and each thread that has handled a shard then keeps its buffers for good:
/// 140 MiB more at a million runs.
fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no crate wraps this call")]
    // SAFETY: it takes two integers, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

fn run(arguments: cli::Run) -> anyhow::Result<Exit> {
    use commands::run::{kubernetes, slurm};
    match arguments.on {
        Some(cli::On::Kubernetes) => kubernetes::run(arguments),
        _ if arguments.kubernetes.pod_credentials.is_some() => kubernetes::pod::coordinate(arguments),
        _ if let Err(problem) = arguments.kubernetes.require_none() => Err(problem.into()),
        Some(cli::On::Slurm) => slurm::run(arguments),
        None if arguments.one => commands::one::run(&arguments),
        None => commands::run::run(arguments),
    }
}

fn main() -> ExitCode {
    return_large_buffers();
    let cli = syrinx::parse::<Cli>(include_str!("examples.txt"));
    progress::start_logging(cli.verbose);
    let exit = match cli.command {
        Command::Run(arguments) => run(*arguments),
        Command::Plan(arguments) => commands::plan::run(&arguments),
        Command::Worker(arguments) => commands::worker::run(arguments),
        Command::Status(arguments) => commands::status::run(&arguments),
        Command::Stop(arguments) => commands::stop::run(&arguments),
        Command::Logs(arguments) => commands::logs::run(&arguments),
        Command::Artifacts(arguments) => commands::artifacts::run(&arguments),
        Command::Forget(arguments) => commands::forget::run(&arguments),
        Command::Experiments(arguments) => commands::experiments::run(&arguments),
        Command::Init(arguments) => commands::init::run(&arguments),
        Command::Doctor(arguments) => commands::doctor::run(&arguments),
        Command::Libtorch(arguments) => commands::libtorch::run(&arguments),
        Command::Completions { shell } => commands::completions::run(shell),
        Command::Corpus(command) => commands::corpus::run(&command),
        Command::Schema => print::json(&syrinx_sweep::SweepFile::json_schema()).map(|()| Exit::Success),
        Command::Pod(task) => commands::run::kubernetes::pod::run(task),
        Command::Supervise { scratch } => {
            syrinx_experiments::command::supervise(&scratch).map(|()| Exit::Success).map_err(Into::into)
        }
    };
    ExitCode::from(exit.unwrap_or_else(print::error) as u8)
}
