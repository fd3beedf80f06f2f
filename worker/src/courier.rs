//! Carrying data to and from the coordinator, for as long as that takes and over whichever connection is current.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use syrinx_experiments::{Blob, new_blob};
use syrinx_proto::upload::Kind;
use syrinx_proto::{Checkpoint, Delivery, FetchRequest, Run, Upload, fetch_request};
use tempfile::SpooledData;
use tokio::sync::{Notify, watch};
use tonic::{Code, Status};

use crate::link::Client;

/// The current session's client, with the session's number.
pub type Connection = watch::Receiver<Option<(u64, Client)>>;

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

pub async fn fetch(connection: &mut Connection, kind: fetch_request::Kind) -> io::Result<Option<Blob>> {
    let download = |mut client: Client| {
        let request = FetchRequest { kind: Some(kind.clone()) };
        async move {
            let (mut chunks, mut blob) = (client.fetch(request).await?.into_inner(), new_blob());
            while let Some(chunk) = chunks.message().await? {
                blob.write_all(&chunk.data)
                    .map_err(|error| Status::failed_precondition(format!("cannot keep a download: {error}")))?;
            }
            Ok(blob)
        }
    };
    match persist(connection, download).await.1 {
        Ok(mut blob) => blob.rewind().map(|()| Some(blob)),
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
    loop {
        let Ok(Some((session, client))) = connection.wait_for(Option::is_some).await.map(|it| it.clone()) else {
            return (0, Err(Status::cancelled("the worker is ending")));
        };
        // A call on a connection that was cut off silently would never return.
        let answer = tokio::select! {
            answer = call(client) => answer,
            _ = connection.changed() => continue,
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
}
