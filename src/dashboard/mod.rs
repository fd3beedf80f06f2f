//! The live page, for `syrinx run --dashboard` and `syrinx status --serve`.
//!
//! It has threads of its own and works only while a page is asking, so it cannot hold up the sweep.

mod address;
mod failures;
mod figures;
mod files;
mod layout;
mod paced;
mod server;
mod watcher;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub use address::bind;
use anyhow::Result;
use syrinx_coordinator::status::Status;
use syrinx_coordinator::store::Folder;
use syrinx_sweep::Plan;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::address::{Notice, Token};
use self::server::Server;
use self::watcher::Watcher;
use crate::{Exit, signals};

/// Dropping it gives open pages their last update, and closes the port.
pub struct Dashboard {
    status: Arc<Mutex<Status>>,
    closing: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
    _notice: Notice,
}

impl Dashboard {
    /// With a `plan`, this process is the coordinator and passes on its status with [`Self::show`].
    pub fn start(socket: TcpListener, folder: Folder, plan: Option<Arc<Plan>>) -> Result<Self> {
        let token = Token::new()?;
        let notice = Notice::give(&folder, socket.local_addr()?.port(), &token)?;
        let status = Arc::new(Mutex::new(Status { live: true, ..Status::default() }));
        let (closing, is_closing) = watch::channel(false);
        let watcher = Watcher::new(folder.clone(), plan.map(|plan| (plan, status.clone())));
        let server = Server::new(token, watcher, figures::Painter::new(folder), is_closing);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        socket.set_nonblocking(true)?;
        let socket = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(socket)?
        };
        let thread = std::thread::spawn(move || runtime.block_on(server.run(socket)));
        Ok(Self { status, closing, thread: Some(thread), _notice: notice })
    }

    pub fn show(&self, status: &Status) {
        self.status.lock().expect("copying does not panic").clone_from(status);
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        // A coordinator that stops on an error sends no last status.
        self.status.lock().into_iter().for_each(|mut status| status.live = false);
        self.closing.send_replace(true);
        self.thread.take().map(JoinHandle::join);
    }
}

/// `syrinx status --serve`. It outlasts the coordinator, and follows the next one.
pub fn serve(folder: Folder, port: Option<u16>) -> Result<Exit> {
    signals::runtime()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let _dashboard = Dashboard::start(bind(port)?, folder, None)?;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Ok(Exit::Interrupted)
    })
}
