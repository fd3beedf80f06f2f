//! A worker's session, from its hello to its loss.

use std::sync::Arc;

use roaring::RoaringBitmap;
use syrinx_proto::coordinator_message::Kind as Down;
use syrinx_proto::worker_message::Kind as Up;
use syrinx_proto::{CoordinatorMessage, Group, Heartbeat, Hello, PROTOCOL, Task, Welcome, WorkerMessage};
use syrinx_sweep::Plan;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use super::{Answers, locate};
use crate::hub::{Hub, Outgoing, Session};
use crate::scheduler::{Event, LeaseId, WorkerId};

pub async fn open(
    hub: Arc<Hub>,
    mut messages: Streaming<WorkerMessage>,
) -> Result<Answers<CoordinatorMessage>, Status> {
    let Some(WorkerMessage { kind: Some(Up::Hello(hello)) }) = messages.message().await? else {
        return Err(Status::invalid_argument("a session starts with a hello"));
    };
    let engines = shared_engines(&hub.plan, &hello).map_err(|reason| {
        tracing::warn!("worker {} is refused: {reason}", hello.name);
        Status::failed_precondition(reason)
    })?;
    let (worker, (sender, outgoing)) = (fastrand::u64(..), mpsc::unbounded_channel());
    {
        let mut state = hub.state();
        state.sessions.insert(worker, Session { sender, unfit: String::new() });
        let greetings = [Down::Welcome(welcome(&hub))].into_iter().chain(state.farewell.clone());
        greetings.for_each(|kind| state.send(worker, Outgoing::Message(kind)));
    }
    // What was begun under another edit of the program counts as holding no run, and so is revoked.
    let is_current = hello.code == hub.plan.code();
    let runs = |held: &syrinx_proto::Held| {
        held.runs.iter().filter(|_| is_current).filter_map(|run| locate(&hub.plan, run)).collect()
    };
    let held = hello.held.iter().map(|held| (held.lease, runs(held))).collect();
    tracing::debug!("worker {} joined", hello.name);
    hub.step(Event::Joined { worker, name: hello.name.clone(), engines, held });
    tokio::spawn(listen(hub.clone(), worker, hello.name, messages));

    Ok(Box::pin(UnboundedReceiverStream::new(outgoing).map(move |outgoing| match outgoing {
        Outgoing::Message(kind) => Ok(kind.into()),
        Outgoing::Task { lease, runs } => Ok(Down::Task(task(&hub, lease, &runs)).into()),
    })))
}

/// The places, in the plan's list, of the engines that the worker has.
fn shared_engines(plan: &Plan, hello: &Hello) -> Result<Vec<usize>, String> {
    let same_build = "install the same version of Syrinx on both";
    if hello.protocol != PROTOCOL {
        return Err(format!("it speaks protocol {}, and the coordinator {PROTOCOL}; {same_build}", hello.protocol));
    }
    let (name, version) = (&plan.declaration.name, plan.declaration.version);
    let offered: Vec<_> = hello.engines.iter().filter(|engine| engine.experiment == *name).collect();
    if let Some(other) = offered.iter().find(|engine| engine.version != version) {
        return Err(format!(
            "it has version {} of `{name}`, and the sweep needs {version}; {same_build}",
            other.version
        ));
    }
    let shared: Vec<_> =
        (0..plan.engines.len()).filter(|&it| offered.iter().any(|engine| engine.name == plan.engines[it])).collect();
    if shared.is_empty() {
        return Err(format!("it cannot run `{name}` with the engine `{}`; {same_build}", plan.engines.join("` or `")));
    }
    Ok(shared)
}

fn welcome(hub: &Hub) -> Welcome {
    Welcome {
        declaration: serde_json::json!(hub.plan.declaration).to_string(),
        settings: serde_json::json!(hub.plan.settings).to_string(),
        program: serde_json::json!(hub.plan.program).to_string(),
        engines: hub.plan.engines.iter().map(|&name| name.to_owned()).collect(),
        packed: hub.plan.packed.iter().map(|(folder, file)| (folder.clone(), file.digest.clone())).collect(),
        lease_ms: hub.lease_time.as_millis().try_into().unwrap_or(u32::MAX),
    }
}

fn task(hub: &Hub, lease: LeaseId, runs: &RoaringBitmap) -> Task {
    let (plan, runs) = (&hub.plan, runs.iter().collect::<Vec<_>>());
    let group = |runs: &[u32]| {
        let (condition, points) = (plan.condition_of(runs[0]), runs.iter().map(|&run| plan.point(run)));
        Group {
            values: serde_json::to_string(&plan.values(condition)).expect("values are plain JSON"),
            seeds: points.clone().map(|point| point.seed).collect(),
            checkpointed: points
                .filter(|point| hub.store.checkpoints.has(point.id()))
                .map(|point| point.seed)
                .collect(),
            engine: plan.engines[usize::from(plan.conditions[condition].engine)].to_owned(),
            together: plan.conditions[condition].together,
        }
    };
    Task { lease, groups: runs.chunk_by(|a, b| plan.condition_of(*a) == plan.condition_of(*b)).map(group).collect() }
}

async fn listen(hub: Arc<Hub>, worker: WorkerId, name: String, mut messages: Streaming<WorkerMessage>) {
    while let Ok(Some(WorkerMessage { kind })) = messages.message().await {
        match kind {
            Some(Up::Heartbeat(Heartbeat { slots, unfit })) => {
                match hub.state().sessions.get_mut(&worker) {
                    Some(session) => {
                        if session.unfit != unfit && !unfit.is_empty() {
                            tracing::warn!("worker {name} cannot take any run: {unfit}");
                        }
                        session.unfit = unfit;
                        let _ = session.sender.send(Outgoing::Message(Down::Heartbeat(Heartbeat::default())));
                    }
                    None => break,
                }
                hub.step(Event::Heartbeat { worker, slots });
            }
            Some(Up::Ready(_)) => hub.step(Event::Ready { worker }),
            Some(Up::Leaving(_)) => hub.step(Event::Leaving { worker }),
            Some(Up::Hello(_)) | None => {}
        }
    }
    {
        let mut state = hub.state();
        state.sessions.remove(&worker);
        let is_expected =
            state.farewell.is_some() || state.scheduler.workers().get(&worker).is_none_or(|it| it.leaving);
        if !is_expected {
            tracing::warn!("worker {name} was lost: its runs go to others");
        }
    }
    hub.step(Event::Disconnected { worker });
}
