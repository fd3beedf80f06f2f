//! Shards and checkpoints coming in, and checkpoints, inputs and artifacts going out, in chunks.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use roaring::RoaringBitmap;
use syrinx_proto::upload::Kind;
use syrinx_proto::{Artifact, Chunk, FetchRequest, Upload, fetch_request};
use syrinx_sweep::digest;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{Answers, Service, locate};
use crate::hub::Hub;
use crate::scheduler::{Event, Fault};
use crate::store::{Draft, Rejection, artifacts};

/// Runs to its end even if the caller hangs up. An error of the store stops the sweep, and the worker keeps its data.
async fn with_store<T: Send + 'static>(
    hub: &Arc<Hub>,
    work: impl FnOnce(&Hub) -> Result<T> + Send + 'static,
) -> Result<T, Status> {
    let hub = hub.clone();
    let done = tokio::task::spawn_blocking(move || {
        work(&hub).map_err(|error| {
            error.downcast::<Status>().unwrap_or_else(|error| {
                hub.fail(error);
                Status::unavailable("the coordinator cannot use its results folder")
            })
        })
    });
    done.await.map_err(|error| Status::internal(error.to_string()))?
}

async fn header(uploads: &mut Streaming<Upload>) -> Result<Option<Kind>, Status> {
    Ok(uploads.message().await?.and_then(|upload| upload.kind))
}

async fn receive(hub: &Arc<Hub>, mut uploads: Streaming<Upload>, expected: String) -> Result<Draft, Status> {
    let mut draft = with_store(hub, |hub| Ok(Draft::new(&hub.store.folder)?)).await?;
    while let Some(Upload { kind: Some(Kind::Chunk(Chunk { data })) }) = uploads.message().await? {
        draft = with_store(hub, move |_| Ok(draft.write_all(&data).map(|()| draft)?)).await?;
    }
    with_store(hub, move |_| match digest(fs_err::File::open(draft.path())?)? == expected {
        true => Ok(draft),
        false => Err(Status::data_loss("the upload was cut short or changed on its way").into()),
    })
    .await
}

pub async fn deliver(service: &Service, mut uploads: Streaming<Upload>) -> Result<(), Status> {
    let Some(Kind::Delivery(delivery)) = header(&mut uploads).await? else {
        return Err(Status::invalid_argument("a delivery starts with its header"));
    };
    let shard = match delivery.digest.is_empty() {
        true => None,
        false => Some(receive(&service.hub, uploads, delivery.digest.clone()).await?),
    };
    let permit = service.checking.clone().acquire_owned().await;
    with_store(&service.hub, move |hub| {
        let (lease, _permit) = (delivery.lease, permit);
        let finished = match shard.map_or(Ok(RoaringBitmap::new()), |shard| hub.store.accept(shard, &delivery.digest)) {
            Ok(finished) => finished,
            Err(error) => {
                let Rejection(reason) = error.downcast()?;
                hub.step(Event::Rejected { lease, reason: reason.clone() });
                return Err(Status::invalid_argument(reason).into());
            }
        };
        let fault =
            |it: syrinx_proto::Failure| Some((locate(&hub.plan, &it.run?)?, Fault { error: it.error, log: it.log }));
        let failed = delivery.failures.into_iter().filter_map(fault).collect();
        hub.step(Event::Delivered { lease, finished, failed, seconds: delivery.seconds });
        hub.record_failures()
    })
    .await
}

pub async fn save_checkpoint(hub: &Arc<Hub>, mut uploads: Streaming<Upload>) -> Result<(), Status> {
    let Some(Kind::Checkpoint(checkpoint)) = header(&mut uploads).await? else {
        return Err(Status::invalid_argument("a checkpoint starts with its header"));
    };
    let draft = receive(hub, uploads, checkpoint.digest.clone()).await?;
    with_store(hub, move |hub| {
        let run = checkpoint.run.and_then(|run| locate(&hub.plan, &run));
        // A worker that has lost the run must not overwrite its successor's progress.
        if let Some(run) = run.filter(|run| hub.state().scheduler.holds(checkpoint.lease, *run)) {
            hub.store.lock.confirm()?;
            hub.store.checkpoints.save(hub.plan.point(run).id(), draft, &checkpoint.digest)?;
            hub.state().checkpoints_saved += 1;
            hub.step(Event::Checkpointed { run });
        }
        Ok(())
    })
    .await
}

/// It fails the run that asked, and not the sweep.
fn unusable(error: impl ToString) -> Status {
    Status::failed_precondition(error.to_string())
}

pub async fn fetch(hub: &Arc<Hub>, request: FetchRequest) -> Result<Answers<Chunk>, Status> {
    let file = with_store(hub, move |hub| {
        let boxed = |file| Box::new(file) as artifacts::Content;
        Ok(match request.kind {
            Some(fetch_request::Kind::Checkpoint(run)) => match locate(&hub.plan, &run) {
                Some(run) => hub.store.checkpoints.read(hub.plan.point(run).id())?.map(boxed),
                None => None,
            },
            Some(fetch_request::Kind::Input(digest)) => {
                hub.plan.file(&digest).map(fs_err::File::open).transpose().map_err(unusable)?.map(boxed)
            }
            Some(fetch_request::Kind::Artifact(Artifact { run, name })) => {
                let run = run.and_then(|run| locate(&hub.plan, &run)).map(|run| hub.plan.point(run).id());
                let row = run.map(|run| hub.store.artifact(run, &name)).transpose()?.flatten();
                row.map(|row| artifacts::content(&hub.store.folder, &row, 0)).transpose().map_err(unusable)?
            }
            None => None,
        })
    });
    let file = file.await?.ok_or_else(|| Status::not_found("the coordinator has no such file"))?;
    let (sender, chunks) = mpsc::channel(4);
    // A thread only for each read. One for each download would let a crowd of slow workers hold up every delivery.
    tokio::spawn(async move {
        let mut unread = syrinx_proto::chunks(file);
        while let Ok((Some(chunk), rest)) = tokio::task::spawn_blocking(move || (unread.next(), unread)).await {
            unread = rest;
            if sender.send(chunk.map_err(unusable)).await.is_err() {
                break;
            }
        }
    });
    Ok(Box::pin(ReceiverStream::new(chunks)))
}
