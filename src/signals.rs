//! Ctrl-C, SIGTERM and SIGUSR1.

use std::time::{Duration, Instant};

use anyhow::Result;
use syrinx_worker::Order;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Exit, print};

/// Training has threads of its own; these only pass messages.
pub fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?)
}

/// Turns signals into orders. A second Ctrl-C ends the process at once; a second SIGTERM does not, since schedulers
/// and wrapper scripts repeat it.
pub fn watch(runtime: &Runtime, obey: impl Fn(Order) + Send + 'static) -> Result<()> {
    let _inside = runtime.enter();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut checkpoint = signal(SignalKind::user_defined1())?;
    runtime.spawn(async move {
        let mut leaving_since: Option<Instant> = None;
        loop {
            tokio::select! {
                _ = checkpoint.recv() => {
                    obey(Order::Checkpoint);
                    continue;
                }
                // `timeout` sends one signal to the process and to its group, and the two are not a second Ctrl-C.
                _ = interrupt.recv() => if leaving_since.is_some_and(|since| since.elapsed() > Duration::from_millis(50)) {
                    print::note("\nLeaving now. Nothing acknowledged is lost.");
                    std::process::exit(Exit::Interrupted as i32);
                },
                _ = terminate.recv() => {}
            }
            if leaving_since.is_none() {
                leaving_since = Some(Instant::now());
                tracing::info!("stopping after a checkpoint; Ctrl-C again leaves now");
                obey(Order::Leave);
            }
        }
    });
    Ok(())
}
