//! Carrying data to and from the coordinator, for as long as that takes and over whichever connection is current.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use syrinx_experiments::Blob;
use syrinx_proto::upload::Kind;
use syrinx_proto::{Checkpoint, Delivery, FetchRequest, Run, Upload, fetch_request};
use tempfile::SpooledData;
use tokio::sync::{Notify, watch};
use tonic::{Code, Status};

use crate::link::Client;

/// The current session's client, with the session's number.
pub type Connection = watch::Receiver<Option<(u64, Client)>>;

/// Of a checkpoint, and of the files that one run leaves. More is a slip, and would fill the disks on its way.
const MOST_GIB: u64 = 256;

pub fn check_size(bytes: u64) -> io::Result<()> {
    match bytes.div_ceil(1 << 30) {
        ..=MOST_GIB => Ok(()),
        size => Err(io::Error::other(format!("{size} GiB is over the limit of {MOST_GIB} GiB for a run"))),
    }
}

/// Content that can be sent again from its start.
#[derive(Clone, Default)]
pub struct Parcel {
    pub digest: String,
    memory: Bytes,
    file: Option<Arc<File>>,
}

impl Parcel {
    pub fn new(mut blob: Blob) -> io::Result<Self> {
        blob.rewind()?;
        let digest = syrinx_sweep::digest(&mut blob)?;
        Ok(match blob.into_inner() {
            SpooledData::InMemory(cursor) => Self { digest, memory: cursor.into_inner().into(), file: None },
            SpooledData::OnDisk(file) => Self { digest, memory: Bytes::new(), file: Some(Arc::new(file)) },
        })
    }

    /// A read that fails ends the upload early, and the coordinator then finds the digest wrong.
    fn upload(&self, header: Kind) -> impl tokio_stream::Stream<Item = Upload> + use<> {
        let content = io::Cursor::new(self.memory.clone()).chain(FileReader { file: self.file.clone(), offset: 0 });
        let chunks = syrinx_proto::chunks(content).map_while(Result::ok).map(Kind::Chunk);
        tokio_stream::iter([header].into_iter().chain(chunks).map(|kind| Upload { kind: Some(kind) }))
    }
}

/// Has its own offset, since an abandoned upload may still be reading.
struct FileReader {
    file: Option<Arc<File>>,
    offset: u64,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.as_ref().map_or(Ok(0), |file| file.read_at(buffer, self.offset))?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// What a lease's slot has for the coordinator.
#[derive(Default)]
pub struct Outbox {
    waiting: Mutex<Waiting>,
    filled: Notify,
}

#[derive(Default)]
struct Waiting {
    /// Only a run's latest, so that they do not pile up while the coordinator is away.
    checkpoints: BTreeMap<String, (Run, Parcel)>,
    delivery: Option<(Delivery, Parcel)>,
}

impl Outbox {
    fn waiting(&self) -> std::sync::MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("nothing panics with the lock")
    }

    pub fn post_checkpoint(&self, run: Run, parcel: Parcel) {
        self.waiting().checkpoints.insert(run.id.clone(), (run, parcel));
        self.filled.notify_one();
    }

    pub fn drop_checkpoint(&self, run: &str) {
        self.waiting().checkpoints.remove(run);
    }

    pub fn post_delivery(&self, delivery: Delivery, shard: Parcel) {
        self.waiting().delivery = Some((Delivery { digest: shard.digest.clone(), ..delivery }, shard));
        self.filled.notify_one();
    }

    /// Sends checkpoints as they come, and the delivery after the last of them.
    /// Returns the number of the session in which the lease was handed back.
    pub async fn carry(&self, lease: u64, connection: &mut Connection) -> u64 {
        loop {
            let (checkpoint, delivery) = {
                let mut waiting = self.waiting();
                let checkpoint = waiting.checkpoints.pop_first();
                let delivery = waiting.delivery.take_if(|_| checkpoint.is_none());
                (checkpoint, delivery)
            };
            if let Some((_, (run, parcel))) = checkpoint {
                let header = Kind::Checkpoint(Checkpoint { lease, run: Some(run), digest: parcel.digest.clone() });
                let save = |mut client: Client| {
                    let upload = parcel.upload(header.clone());
                    async move { client.save_checkpoint(upload).await }
                };
                if let (_, Err(status)) = persist(connection, save).await {
                    tracing::warn!("a checkpoint was not kept: {}", status.message());
                }
            } else if let Some((delivery, shard)) = delivery {
                return match deliver(connection, delivery, &shard).await {
                    (session, Ok(())) => session,
                    (_, Err(status)) => {
                        tracing::debug!("a delivery was not kept: {}", status.message());
                        hand_back(lease, connection).await
                    }
                };
            } else {
                self.filled.notified().await;
            }
        }
    }
}

async fn deliver(connection: &mut Connection, delivery: Delivery, shard: &Parcel) -> (u64, Result<(), Status>) {
    let send = |mut client: Client| {
        let upload = shard.upload(Kind::Delivery(delivery.clone()));
        async move { client.deliver(upload).await.map(drop) }
    };
    persist(connection, send).await
}

/// Returns a lease with nothing finished.
pub async fn hand_back(lease: u64, connection: &mut Connection) -> u64 {
    deliver(connection, Delivery { lease, ..Delivery::default() }, &Parcel::default()).await.0
}

/// Each try starts on a new `sink`.
pub async fn fetch<W: Write + Seek>(
    connection: &mut Connection,
    kind: fetch_request::Kind,
    sink: impl Fn() -> io::Result<W>,
) -> io::Result<Option<W>> {
    let unkept = |error: io::Error| Status::failed_precondition(format!("cannot keep a download: {error}"));
    let download = |mut client: Client| {
        let (request, sink) = (FetchRequest { kind: Some(kind.clone()) }, sink());
        async move {
            let (mut sink, mut chunks) = (sink.map_err(unkept)?, client.fetch(request).await?.into_inner());
            while let Some(chunk) = chunks.message().await? {
                sink.write_all(&chunk.data).map_err(unkept)?;
            }
            Ok(sink)
        }
    };
    match persist(connection, download).await.1 {
        Ok(mut sink) => sink.rewind().map(|()| Some(sink)),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => Err(io::Error::other(status.message().to_owned())),
    }
}

/// Repeats a call until the coordinator gives its verdict. Returns that, with the number of the session.
async fn persist<T, F: Future<Output = Result<T, Status>>>(
    connection: &mut Connection,
    call: impl Fn(Client) -> F,
) -> (u64, Result<T, Status>) {
    use Code::{DataLoss, FailedPrecondition, InvalidArgument, NotFound, OutOfRange};
    while let Ok(Some((session, client))) = connection.wait_for(Option::is_some).await.map(|it| it.clone()) {
        // A call on a connection that was cut off silently would never return.
        let answer = tokio::select! {
            answer = call(client) => answer,
            // `wait_for` goes on offering the last client after the worker has ended.
            changed = connection.changed() => if changed.is_ok() { continue } else { break },
        };
        match answer {
            Err(status)
                if ![InvalidArgument, FailedPrecondition, NotFound, DataLoss, OutOfRange].contains(&status.code()) =>
            {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            verdict => return (session, verdict),
        }
    }
    (0, Err(Status::cancelled("the worker is ending")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_is_under_way_ends_with_the_worker() {
        let unused = tonic::transport::Endpoint::from_static("http://private").connect_lazy();
        let (worker, mut connection) = watch::channel(Some((1, Client::new(unused))));
        let worker = std::cell::Cell::new(Some(worker));
        let call = |_| {
            drop(worker.take().expect("it is not tried again"));
            std::future::pending::<Result<(), _>>()
        };
        assert_eq!(persist(&mut connection, call).await.1.unwrap_err().code(), Code::Cancelled);
    }
}
