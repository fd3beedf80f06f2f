//! Several seeds from start to finish, with their checkpoints.

use std::io;

use syrinx_experiments::tensors::Tensors;
use syrinx_experiments::{Host, Outcome, Report, Signal};
use tch::Device;

/// What is the same for all that this process trains.
pub struct Bench {
    pub device: Device,
    pub keep_weights: Option<bool>,
}

pub trait Cohort {
    /// A little work for each member that is not over.
    fn advance(&mut self);

    fn is_over(&self, member: usize) -> bool;

    /// `None` if there is nothing worth resuming from.
    fn save(&self, member: usize) -> Option<Tensors>;

    /// Of a member that is over.
    fn report(&self, member: usize) -> io::Result<Report>;
}

/// A damaged checkpoint costs only time: the run starts again.
pub fn checkpoints(seeds: &[u64], host: &mut dyn Host) -> io::Result<Vec<Option<Tensors>>> {
    seeds.iter().map(|&seed| Ok(host.restore(seed)?.and_then(|blob| Tensors::from_checkpoint(blob).ok()))).collect()
}

pub fn drive(cohort: &mut dyn Cohort, seeds: &[u64], host: &mut dyn Host) -> io::Result<Vec<Outcome>> {
    let (members, mut signal) = (0..seeds.len(), Signal::Continue);
    while signal != Signal::Stop && !members.clone().all(|member| cohort.is_over(member)) {
        cohort.advance();
        signal = host.poll();
        if signal != Signal::Continue {
            for (seed, saved) in members.clone().filter_map(|member| Some((seeds[member], cohort.save(member)?))) {
                host.save(seed, saved.to_checkpoint()?);
            }
        }
    }
    let outcome = |member| match cohort.is_over(member) {
        true => cohort.report(member).map(Outcome::Finished),
        false => Ok(Outcome::Stopped { log: String::new() }),
    };
    members.map(outcome).collect()
}

#[cfg(test)]
pub mod testing {
    use std::collections::HashMap;
    use std::path::PathBuf;

    use syrinx_experiments::{Blob, Inputs};

    use super::*;

    pub const BENCH: Bench = Bench { device: Device::Cpu, keep_weights: Some(true) };

    /// A host that stops whatever runs at every `patience`th poll, if that is not 0.
    #[derive(Default)]
    pub struct Impatient {
        pub patience: usize,
        pub polls: usize,
        pub saved: HashMap<u64, Blob>,
    }

    impl Inputs for Impatient {
        fn input(&mut self, _value: &str) -> io::Result<PathBuf> {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    impl Host for Impatient {
        fn poll(&mut self) -> Signal {
            self.polls += 1;
            if self.polls.is_multiple_of(self.patience) { Signal::Stop } else { Signal::Continue }
        }

        fn restore(&mut self, seed: u64) -> io::Result<Option<Blob>> {
            Ok(self.saved.remove(&seed))
        }

        fn save(&mut self, seed: u64, state: Blob) {
            self.saved.insert(seed, state);
        }
    }

    pub fn finished(outcomes: io::Result<Vec<Outcome>>) -> Option<Vec<Report>> {
        let report = |outcome| if let Outcome::Finished(report) = outcome { Some(report) } else { None };
        outcomes.unwrap().into_iter().map(report).collect()
    }

    pub fn weights(report: &mut Report) -> Vec<u8> {
        let (blob, mut bytes) = (&mut report.artifacts[0].1, Vec::new());
        io::Seek::rewind(blob).and_then(|()| io::Read::read_to_end(blob, &mut bytes)).unwrap();
        bytes
    }

    /// NaN if either has one.
    pub fn largest_gap<T: Copy + Into<f64>>(a: &[T], b: &[T]) -> f64 {
        assert_eq!(a.len(), b.len());
        a.iter().zip(b).map(|(&a, &b)| (a.into() - b.into()).abs()).max_by(f64::total_cmp).unwrap()
    }
}
