//! The worker as a run sees it: signals, checkpoints and input files.

use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use syrinx_experiments::{Blob, Host, Inputs, Signal, new_blob, private_folder};
use syrinx_proto::{Artifact, Run, fetch_request};
use syrinx_sweep::{ConditionId, Point, Value, digest, digest_in};
use tempfile::{NamedTempFile, TempDir};

use crate::courier::{self, Connection, Outbox, Parcel, check_size};
use crate::slot::Sweep;

/// What the session and a slot share about one lease.
#[derive(Default)]
pub struct Lease {
    pub checkpoint: AtomicBool,
    pub stop: AtomicBool,
    pub abandoned: AtomicBool,
    pub outbox: Outbox,
}

impl Lease {
    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
        self.stop.store(true, Relaxed);
    }
}

/// Fetches from the coordinator, from a slot's thread.
pub struct Fetcher {
    runtime: tokio::runtime::Handle,
    connection: Connection,
    /// Input files by digest. The lock makes each travel once, however many slots want it.
    cache: Mutex<Option<TempDir>>,
}

impl Fetcher {
    pub fn new(connection: Connection) -> Self {
        Self { runtime: tokio::runtime::Handle::current(), connection, cache: Mutex::new(None) }
    }

    fn fetch(&self, kind: fetch_request::Kind) -> io::Result<Option<Blob>> {
        self.runtime.block_on(courier::fetch(&mut self.connection.clone(), kind, || Ok(new_blob())))
    }

    /// `expected` is the digest of the file that stands for the input.
    fn input(&self, wanted: &str, expected: &str) -> io::Result<PathBuf> {
        let mut cache = self.cache.lock().map_err(|_| io::Error::other("an earlier download failed"))?;
        let folder = match &mut *cache {
            Some(folder) => folder,
            empty => empty.insert(private_folder("syrinx-inputs-")?),
        };
        let path = folder.path().join(expected);
        if !path.exists() {
            let (kind, mut connection) = (fetch_request::Kind::Input(wanted.to_owned()), self.connection.clone());
            let download = courier::fetch(&mut connection, kind, || NamedTempFile::new_in(folder.path()));
            let mut file = self.runtime.block_on(download)?.ok_or(io::ErrorKind::NotFound)?;
            if digest(&mut file)? != expected {
                return Err(io::Error::other("it has changed since the sweep started"));
            }
            file.persist(&path)?;
        }
        Ok(path)
    }
}

pub fn wire_name(point: Point) -> Run {
    Run { id: point.id().to_string(), seed: point.seed }
}

/// One call of a trainer.
pub struct Attempt<'a> {
    pub lease: &'a Lease,
    pub fetcher: &'a Fetcher,
    pub sweep: &'a Sweep,
    pub condition: ConditionId,
    pub checkpointed: &'a [u64],
    pub started: Instant,
    pub last_saved: Instant,
    pub timed_out: bool,
}

impl Inputs for Attempt<'_> {
    fn input(&mut self, value: &str) -> io::Result<PathBuf> {
        let wanted = digest_in(value);
        self.fetcher.input(wanted, self.sweep.packed.get(wanted).map_or(wanted, String::as_str))
    }
}

impl Host for Attempt<'_> {
    fn poll(&mut self) -> Signal {
        let now = Instant::now();
        self.timed_out |= self.sweep.settings.timeout.is_some_and(|timeout| now - self.started >= timeout);
        if self.timed_out || self.lease.stop.load(Relaxed) {
            Signal::Stop
        } else if now - self.last_saved >= self.sweep.settings.checkpoint_every
            || self.lease.checkpoint.swap(false, Relaxed)
        {
            self.last_saved = now;
            Signal::Checkpoint
        } else {
            Signal::Continue
        }
    }

    fn restore(&mut self, seed: u64) -> io::Result<Option<Blob>> {
        if !self.checkpointed.contains(&seed) {
            return Ok(None);
        }
        self.fetcher.fetch(fetch_request::Kind::Checkpoint(wire_name(Point { condition: self.condition, seed })))
    }

    fn save(&mut self, seed: u64, mut state: Blob) {
        let size = state.seek(io::SeekFrom::End(0));
        match size.and_then(check_size).and_then(|()| Parcel::new(state)) {
            _ if self.is_abandoned() => {}
            Ok(parcel) => {
                self.lease.outbox.post_checkpoint(wire_name(Point { condition: self.condition, seed }), parcel)
            }
            Err(error) => tracing::warn!("a checkpoint was not kept: {error}"),
        }
        // From its end, so that a slow save leaves time to train.
        self.last_saved = Instant::now();
    }

    fn artifact(&mut self, condition: &[Value], seed: u64, name: &str) -> io::Result<Blob> {
        let point = Point { condition: self.sweep.identity.of(condition), seed };
        let artifact = Artifact { run: Some(wire_name(point)), name: name.to_owned() };
        self.fetcher.fetch(fetch_request::Kind::Artifact(artifact))?.ok_or_else(|| {
            io::Error::other(format!("run {} has no `{name}`; `syrinx forget` has it done again", point.id()))
        })
    }

    fn is_stopping(&self) -> bool {
        self.lease.stop.load(Relaxed)
    }

    fn is_abandoned(&self) -> bool {
        self.lease.abandoned.load(Relaxed)
    }
}
