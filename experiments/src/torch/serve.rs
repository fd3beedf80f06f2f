//! The end of the wire in `syrinx-torch`: a trainer, and a [`Host`] that asks the proxy.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use syrinx_sweep::Value;

use super::wire::{Answer, Call, Start, Train, Wire};
use crate::{Blob, Host, Inputs, Outcome, Signal, Trainer};

/// A round trip takes some microseconds, so this costs about a thousandth of the time.
const BETWEEN_POLLS: Duration = Duration::from_millis(25);

/// Trains for the proxy at the other end of stdin, until it hangs up.
pub fn serve(start: impl FnOnce(&Start) -> Result<Box<dyn Trainer>, String>) -> io::Result<()> {
    // A cluster signals every process of a job. The worker decides what that means, and wants a checkpoint first.
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut wire = Wire::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let started = start(&wire.receive()?);
    wire.send(&started.as_ref().map(|trainer| trainer.device()))?;
    let Ok(mut trainer) = started else { return Ok(()) };
    while let Ok(Train { condition, seeds }) = wire.receive() {
        for outcome in trainer.train(&condition, &seeds, &mut Remote { wire: &mut wire, polled: Instant::now() }) {
            match outcome {
                Outcome::Finished(report) => wire.send_report(report)?,
                Outcome::Failed { error, .. } | Outcome::Unfit(error) => wire.send(&Call::Failed(error))?,
                Outcome::Stopped { .. } => wire.send(&Call::Stopped)?,
            }
        }
    }
    Ok(())
}

struct Remote<'a> {
    wire: &'a mut Wire,
    polled: Instant,
}

impl Remote<'_> {
    fn ask(&mut self, call: &Call) -> io::Result<Answer> {
        self.wire.send(call)?;
        match self.wire.receive()? {
            Answer::Error(error) => Err(io::Error::other(error)),
            answer => Ok(answer),
        }
    }

    fn ask_for_blob(&mut self, call: &Call) -> io::Result<Option<Blob>> {
        let exists = matches!(self.ask(call)?, Answer::Blob(true));
        exists.then(|| self.wire.receive_blob()).transpose()
    }
}

impl Inputs for Remote<'_> {
    fn input(&mut self, value: &str) -> io::Result<PathBuf> {
        let Answer::Path(path) = self.ask(&Call::Input(value.to_owned()))? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(path)
    }
}

impl Host for Remote<'_> {
    fn poll(&mut self) -> Signal {
        if self.polled.elapsed() < BETWEEN_POLLS {
            return Signal::Continue;
        }
        let answer = self.ask(&Call::Poll);
        self.polled = Instant::now();
        match answer {
            Ok(Answer::Signal { stop: false, checkpoint: false }) => Signal::Continue,
            Ok(Answer::Signal { stop: false, checkpoint: true }) => Signal::Checkpoint,
            // Also if the worker has died, which is how this process comes to end with it.
            _ => Signal::Stop,
        }
    }

    fn restore(&mut self, seed: u64) -> io::Result<Option<Blob>> {
        self.ask_for_blob(&Call::Restore(seed))
    }

    fn artifact(&mut self, condition: &[Value], seed: u64, name: &str) -> io::Result<Blob> {
        self.ask_for_blob(&Call::Artifact(condition.to_vec(), seed, name.to_owned()))?
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn save(&mut self, seed: u64, state: Blob) {
        // A broken wire shows at the next poll.
        let _ = self.wire.send(&Call::Save(seed)).and_then(|()| self.wire.send_blob(state));
    }
}
