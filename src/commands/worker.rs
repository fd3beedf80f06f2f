//! `syrinx worker`.

use anyhow::Result;
use syrinx_experiments::ENGINES;
use syrinx_sweep::Problem;
use syrinx_worker::{Ending, Link, NO_GPU, Options, granted_gpus};

use crate::{Exit, cli, signals};

pub fn run(arguments: cli::Worker) -> Result<Exit> {
    if arguments.device == cli::Device::Cuda && granted_gpus().is_empty() {
        return Err(Problem::new("this machine cannot work", NO_GPU).into());
    }
    let runtime = signals::runtime()?;
    let (orders, received) = tokio::sync::mpsc::unbounded_channel();
    signals::watch(&runtime, move |order| _ = orders.send(order))?;
    let (link, cores) = (Link::JoinFile(arguments.join), cli::cores(arguments.slots));
    let options =
        Options { link, engines: ENGINES, cores, device: arguments.device.into(), patience: arguments.patience };
    Ok(match runtime.block_on(syrinx_worker::work(options, received))? {
        Ending::SweepFinished => {
            tracing::info!("the sweep has finished");
            Exit::Success
        }
        Ending::Left => Exit::Interrupted,
    })
}
