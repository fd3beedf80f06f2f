//! `syrinx forget`.

use anyhow::Result;
use syrinx_coordinator::store::{self, Inventory};

use crate::{Exit, cli, load, print};

pub fn run(cli::Forget { runs }: &cli::Forget) -> Result<Exit> {
    let folder = load::results_folder(&runs.dir)?;
    let (plan, check) = (load::stored_plan(&folder).ok(), |inventory: &Inventory| runs.check(inventory));
    let (count, archive) = store::forget(&folder, plan.as_deref(), check, |batch| runs.choose(batch))?;
    print::note(format_args!(
        "Moved {} to {}, for `syrinx run` to redo. Any report went with them.",
        syrinx_sweep::counted(count, "run"),
        archive.root().display()
    ));
    Ok(Exit::Success)
}
