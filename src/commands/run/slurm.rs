//! `syrinx run --on slurm`.

use anyhow::Result;
use syrinx_sweep::Problem;

use crate::{Exit, cli};

pub fn run(_: cli::Run) -> Result<Exit> {
    Err(Problem::new("`--on slurm` is not built yet", "docs/workers.md shows how to submit workers by hand").into())
}
