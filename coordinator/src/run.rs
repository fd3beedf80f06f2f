//! A coordinator's life: serve, publish as results come, and end in order.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use roaring::RoaringBitmap;
use syrinx_proto::coordinator_message::Kind;
use syrinx_proto::{Finished, Pause};
use syrinx_sweep::{Plan, RunNumber};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::hub::Hub;
use crate::network::{Invitation, Listener};
use crate::scheduler::Event;
use crate::service::Service;
use crate::status::{LISTED, Status};
use crate::store::Store;

const TICK: Duration = Duration::from_millis(200);

/// How long workers get to send their checkpoints after an interrupt.
const GRACE: Duration = Duration::from_secs(120);

/// How long to hope for a sound worker when every present one fails everything.
const PATIENCE: Duration = Duration::from_secs(120);

/// From the runs that have failed, every run that is wanted now.
type Ask = Arc<dyn Fn(&RoaringBitmap) -> Result<RoaringBitmap> + Send + Sync>;

pub struct Coordinator {
    pub(crate) hub: Arc<Hub>,
    /// The runs that were done at the start.
    kept: u64,
    ask: Option<Ask>,
    private: mpsc::UnboundedSender<UnixStream>,
    invitation: Option<Invitation>,
    /// Dropping them closes the port.
    _servers: JoinSet<Result<(), tonic::transport::Error>>,
}

pub struct Ending {
    pub status: Status,
    pub interrupted: bool,
    /// Why this machine could not go on, when it was the only one.
    pub unfit: Option<String>,
    /// The first few runs that neither finished nor failed.
    pub not_run: Vec<RunNumber>,
}

impl Coordinator {
    /// Starts serving. Call it inside a Tokio runtime.
    pub fn start(
        plan: Arc<Plan>,
        store: Store,
        done: RoaringBitmap,
        wanted: RoaringBitmap,
        lease_time: Duration,
        listener: Option<Listener>,
    ) -> Result<Self> {
        let kept = done.len();
        let hub = Arc::new(Hub::new(plan, store, done, wanted, lease_time));

        let mut servers = JoinSet::new();
        let (private, connections) = mpsc::unbounded_channel();
        let connections = UnboundedReceiverStream::new(connections).map(Ok::<UnixStream, io::Error>);
        let server = || Server::builder().initial_connection_window_size(syrinx_proto::CONNECTION_WINDOW);
        servers.spawn(server().add_service(Service::server(hub.clone())).serve_with_incoming(connections));
        let mut invitation = None;
        if let Some(listener) = listener {
            let reflection = || {
                tonic_reflection::server::Builder::configure()
                    .register_encoded_file_descriptor_set(syrinx_proto::DESCRIPTORS)
                    .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            };
            let (reporter, health) = tonic_health::server::health_reporter();
            servers.spawn(async move {
                reporter.set_serving::<syrinx_proto::coordinator_server::CoordinatorServer<Service>>().await;
                Ok(())
            });
            // Pings only clear away dead connections. Leases go by heartbeats, which are much quicker.
            let router = server()
                .tls_config(listener.tls)?
                .http2_keepalive_interval(Some(3 * lease_time))
                .http2_keepalive_timeout(Some(3 * lease_time))
                .add_service(Service::server(hub.clone()))
                .add_service(health)
                .add_service(reflection().build_v1()?)
                .add_service(reflection().build_v1alpha()?);
            let incoming =
                TcpIncoming::from(tokio::net::TcpListener::from_std(listener.socket)?).with_nodelay(Some(true));
            servers.spawn(router.serve_with_incoming(incoming));
            invitation = Some(listener.invitation);
        }
        Ok(Self { hub, kept, ask: None, private, invitation, _servers: servers })
    }

    /// Makes connections for workers of this machine. Each is a socket pair, so it has no address that others could use.
    pub fn connector(&self) -> impl Fn() -> io::Result<UnixStream> + Send + Sync + use<> {
        let private = self.private.clone();
        move || {
            let (ours, theirs) = UnixStream::pair()?;
            private.send(ours).map_err(|_| io::ErrorKind::ConnectionRefused)?;
            Ok(theirs)
        }
    }

    /// Whenever every wanted run has finished or failed, `ask` is told the failed ones and may want more.
    /// Workers stay connected meanwhile, and nothing is published for it: see [`Store::watch`].
    pub fn in_rounds(&mut self, ask: impl Fn(&RoaringBitmap) -> Result<RoaringBitmap> + Send + Sync + 'static) {
        self.ask = Some(Arc::new(ask));
    }

    /// Whether nothing is left, even after asking for more.
    async fn is_over(&self) -> Result<bool> {
        let is_finished = || self.hub.state().scheduler.is_finished();
        if !is_finished() {
            return Ok(false);
        }
        if let Some(ask) = self.ask.clone() {
            let failed = self.hub.state().scheduler.set_aside().clone();
            let runs = spawn_blocking(move || ask(&failed)).await??;
            // The round may end before this returns, and must then be asked about in its turn.
            if !runs.is_disjoint(self.hub.state().scheduler.withheld()) {
                self.hub.step(Event::Wanted { runs });
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs `job` beside the sweep, which ends only after it and fails if it does.
    pub fn beside(&self, job: impl FnOnce(&Store) -> Result<()> + Send + 'static) -> JoinHandle<()> {
        self.in_background(move |hub| job(&hub.store))
    }

    fn in_background(&self, job: impl FnOnce(&Hub) -> Result<()> + Send + 'static) -> JoinHandle<()> {
        let hub = self.hub.clone();
        spawn_blocking(move || job(&hub).unwrap_or_else(|error| hub.fail(error)))
    }

    fn status(&self) -> Status {
        Status::of_coordinator(&self.hub.plan, &self.hub.state(), self.kept)
    }

    /// Returns when every run has finished or failed, or after `interrupt`, with all that was acknowledged published.
    pub async fn run(
        mut self,
        mut background: JoinHandle<()>,
        interrupt: impl Future<Output = ()>,
        mut observe: impl FnMut(&Status),
    ) -> Result<Ending> {
        let mut interrupt = std::pin::pin!(interrupt);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (started, mut published, mut hopeful) = (Instant::now(), Instant::now(), Instant::now());
        let (mut interrupted, mut status_writer, mut tick) = (None, spawn_blocking(|| ()), 0u64);
        let (mut unfit, mut refusal) = (None, None);
        loop {
            tokio::select! {
                () = self.hub.changed.notified() => {}
                () = &mut interrupt, if interrupted.is_none() => {
                    interrupted = Some(Instant::now());
                    self.hub.step(Event::Pause);
                    self.hub.state().bid_farewell(Kind::Pause(Pause {}));
                }
                _ = ticks.tick() => {
                    self.hub.step(Event::Clock);
                    let status = self.status();
                    observe(&status);
                    if tick % 5 == 0 && status_writer.is_finished() {
                        status_writer = self.in_background(move |hub| status.write(&hub.store).and(hub.record_failures()));
                    }
                    tick += 1;
                    if background.is_finished() && self.hub.store.is_due(started.elapsed(), published.elapsed()) {
                        (published, background) = (Instant::now(), self.in_background(|hub| hub.store.publish()));
                    }
                }
            }
            let is_over = self.is_over().await.unwrap_or_else(|error| {
                refusal = Some(error);
                true
            });
            let state = self.hub.state();
            if !state.scheduler.is_stalled() {
                hopeful = Instant::now();
            }
            let is_idle = state.scheduler.leases().is_empty();
            let is_hopeless =
                state.scheduler.is_stalled() && is_idle && (self.invitation.is_none() || hopeful.elapsed() > PATIENCE);
            if let Some(reason) = state.why_nobody_fits().filter(|_| is_idle && self.invitation.is_none()) {
                unfit = Some(reason.to_owned());
                break;
            }
            // A round that has just ended is asked about first, since that says whether the sweep is complete.
            let is_idle = is_idle && !state.scheduler.is_finished();
            let has_stopped = interrupted.is_some_and(|since| is_idle || since.elapsed() > GRACE);
            if state.fatal.is_some() || is_over || is_hopeless || has_stopped {
                break;
            }
        }
        self.hub.step(Event::Pause);
        background.await?;
        status_writer.await?;
        if self.hub.state().fatal.is_none() {
            self.in_background(|hub| hub.record_failures().and_then(|()| hub.store.close())).await?;
        }
        if let Some(error) = self.hub.state().fatal.take() {
            return Err(
                error.context("the sweep has stopped; nothing acknowledged is lost, and the same command resumes it")
            );
        }
        let status = Status { live: false, ..self.status() };
        observe(&status);
        let interrupted = interrupted.is_some() && status.waiting + status.running > 0;
        if !interrupted {
            self.dismiss_workers().await?;
        }
        let state = self.hub.state();
        let not_run =
            (0..self.hub.plan.engines.len()).flat_map(|engine| state.scheduler.waiting(engine)).take(LISTED).collect();
        refusal.map_or(Ok(Ending { status, interrupted, unfit, not_run }), Err)
    }

    async fn dismiss_workers(&mut self) -> Result<()> {
        self.hub.state().bid_farewell(Kind::Finished(Finished {}));
        self.invitation.take().map(Invitation::withdraw).transpose()?;
        let all_gone = async {
            while !self.hub.state().sessions.is_empty() {
                self.hub.changed.notified().await;
            }
        };
        // One that misses the news finds it in the join file.
        let _ = tokio::time::timeout(Duration::from_secs(2), all_gone).await;
        Ok(())
    }
}
