//! `syrinx-torch`: the engines that need libtorch. `syrinx` starts one for each slot; see `docs/torch.md`.
//!
//! An engine trains a *cohort* of seeds as one batch: the first dimension of every tensor is the member.

mod alien;
mod arrays;
mod cohort;
mod device;
mod song;
mod speech;

use std::io::IsTerminal;
use std::process::ExitCode;

use syrinx_experiments::torch::{Start, remedy, serve};
use syrinx_experiments::{Experiment, Host, Outcome, Trainer};
use syrinx_sweep::Value;

use crate::cohort::Bench;

type Train = fn(&Bench, &[Value], &[u64], &mut dyn Host) -> std::io::Result<Vec<Outcome>>;

const ENGINES: &[(&dyn Experiment, Train)] = &[
    (&syrinx_experiments::song::Song, song::train),
    (&syrinx_experiments::alien::Alien, alien::train),
    (&syrinx_experiments::speech::Speech, speech::train),
];

struct Engine {
    train: Train,
    bench: Bench,
    device_name: String,
}

impl Trainer for Engine {
    fn train(&mut self, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> Vec<Outcome> {
        let outcomes = tch::no_grad(|| (self.train)(&self.bench, condition, seeds, host));
        outcomes.unwrap_or_else(|error| seeds.iter().map(|_| Outcome::failed(&error)).collect())
    }

    fn device(&self) -> String {
        self.device_name.clone()
    }
}

fn start(start: &Start) -> Result<Box<dyn Trainer>, String> {
    let known = ENGINES.iter().find(|(experiment, _)| experiment.declaration() == start.declaration);
    let &(_, train) =
        known.ok_or_else(|| format!("`syrinx-torch` is from another build than `syrinx`; {}", remedy()))?;
    let (device, device_name) = device::open(start.placement)?;
    tch::set_num_threads(start.threads as i32);
    Ok(Box::new(Engine { train, bench: Bench { device, keep_weights: start.keep_weights }, device_name }))
}

fn main() -> ExitCode {
    if std::io::stdin().is_terminal() || std::env::args().len() > 1 {
        eprintln!("`syrinx` starts this program when a sweep needs libtorch. Use `syrinx run SWEEP`.");
        return ExitCode::from(2);
    }
    // tch panics on any error. The last line printed is the attempt's error, so it should not be a C++ stack frame.
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        let cause = message.split_once("Torch(\"").map_or(message, |(_, cause)| cause);
        eprintln!("{}\n{}", panic.to_string().replace("\\n", "\n"), cause.split("\\n").next().unwrap_or(cause));
    }));
    match serve(start) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("lost the worker: {error}");
            ExitCode::FAILURE
        }
    }
}
