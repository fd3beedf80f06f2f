//! `speech` on libtorch. Its networks fill a core or a GPU by themselves, so each seed is a cohort of one.

mod descent;
mod listener;
mod native;
mod player;
mod second;
#[cfg(test)]
mod tests;

use std::io;

use syrinx_experiments::speech::{Model, Parameters, Recordings};
use syrinx_experiments::{Host, Outcome};
use syrinx_sweep::Value;

use self::native::Childhood;
use self::second::Lessons;
use crate::cohort::{Bench, checkpoints, drive};

pub fn train(bench: &Bench, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> io::Result<Vec<Outcome>> {
    let parameters = Parameters::from_values(condition);
    let (recordings, mut outcomes) = (Recordings::open(&parameters, host)?, Vec::new());
    for (&seed, saved) in seeds.iter().zip(checkpoints(seeds, host)?) {
        if parameters.model == Model::None {
            let mut run = Childhood::new(&parameters, &recordings, seed, bench.device);
            saved.map(|saved| run.restore(&saved)).transpose()?;
            outcomes.extend(drive(&mut run, &[seed], host)?);
        } else {
            let mut run = Lessons::new(bench, condition, &recordings, seed, host)?;
            saved.map(|saved| run.restore(&saved)).transpose()?;
            outcomes.extend(drive(&mut run, &[seed], host)?);
        }
    }
    Ok(outcomes)
}
