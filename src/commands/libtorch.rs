//! `syrinx libtorch`.

use anyhow::Result;
use syrinx_experiments::torch::libtorch;

use crate::{Exit, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// One with CUDA 13 (3.7 GB instead of 0.5), which is used from then on
    #[arg(long)]
    cuda: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    // What went wrong has been printed.
    let Ok(folder) = libtorch::provide(arguments.cuda) else { return Ok(Exit::Failure) };
    print::line(folder.display())?;
    Ok(Exit::Success)
}
