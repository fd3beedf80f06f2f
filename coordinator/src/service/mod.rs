//! The gRPC service: the only part of the coordinator that sees the wire format.

mod session;
mod transfer;

use std::pin::Pin;
use std::sync::Arc;

use syrinx_proto::coordinator_server::{Coordinator, CoordinatorServer};
use syrinx_proto::{Chunk, CoordinatorMessage, FetchRequest, LARGEST_MESSAGE, Receipt, Run, Upload, WorkerMessage};
use syrinx_sweep::{Plan, Point, RunNumber};
use tokio::sync::Semaphore;
use tokio_stream::Stream;
use tonic::{Request, Response, Status, Streaming};

use crate::hub::Hub;

type Answers<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

pub struct Service {
    hub: Arc<Hub>,
    /// Bounds the shards in memory at once, however many workers deliver.
    checking: Arc<Semaphore>,
}

impl Service {
    pub fn server(hub: Arc<Hub>) -> CoordinatorServer<Self> {
        CoordinatorServer::new(Self { hub, checking: Arc::new(Semaphore::new(8)) })
            .max_decoding_message_size(LARGEST_MESSAGE)
    }
}

fn locate(plan: &Plan, run: &Run) -> Option<RunNumber> {
    plan.locate(Point::from_id(run.id.parse().ok()?, run.seed))
}

#[tonic::async_trait]
impl Coordinator for Service {
    type SessionStream = Answers<CoordinatorMessage>;
    type FetchStream = Answers<Chunk>;

    async fn session(
        &self,
        request: Request<Streaming<WorkerMessage>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        session::open(self.hub.clone(), request.into_inner()).await.map(Response::new)
    }

    async fn deliver(&self, request: Request<Streaming<Upload>>) -> Result<Response<Receipt>, Status> {
        transfer::deliver(self, request.into_inner()).await.map(|()| Response::new(Receipt {}))
    }

    async fn save_checkpoint(&self, request: Request<Streaming<Upload>>) -> Result<Response<Receipt>, Status> {
        transfer::save_checkpoint(&self.hub, request.into_inner()).await.map(|()| Response::new(Receipt {}))
    }

    async fn fetch(&self, request: Request<FetchRequest>) -> Result<Response<Self::FetchStream>, Status> {
        transfer::fetch(&self.hub, request.into_inner()).await.map(Response::new)
    }
}
