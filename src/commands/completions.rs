//! `syrinx completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::{Exit, print};

pub fn run(shell: Shell) -> Result<Exit> {
    print::line(syrinx::completions(shell, "syrinx", Cli::command()).trim_end())?;
    Ok(Exit::Success)
}
