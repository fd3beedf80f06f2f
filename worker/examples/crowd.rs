//! Many workers in one process, for benchmarks/scale.py. Each has its own TLS connection and session, and only
//! pretends to train `song`.
//!
//!     crowd JOIN_FILE WORKERS SECONDS_PER_RUN

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use syrinx_experiments::{Engine, Host, Outcome, Report, Signal, Trainer, song};
use syrinx_sweep::Value;
use syrinx_worker::{Ending, Link, Options, work};

static RUN_TIME: OnceLock<Duration> = OnceLock::new();

struct Sleeper;

impl Trainer for Sleeper {
    fn train(&mut self, _condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> Vec<Outcome> {
        let end = Instant::now() + RUN_TIME.get().copied().unwrap_or_default();
        while Instant::now() < end {
            if host.poll() == Signal::Stop {
                return Vec::new();
            }
            std::thread::sleep(end.saturating_duration_since(Instant::now()).min(Duration::from_secs(1)));
        }
        seeds.iter().map(|_| Outcome::Finished(Report::default())).collect()
    }
}

const ENGINES: &[Engine] = &[Engine { start: |_| Ok(Box::new(Sleeper)), ..song::native::ENGINE }];

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |place| std::env::args().nth(place).context("usage: crowd JOIN_FILE WORKERS SECONDS_PER_RUN");
    let (link, count): (_, usize) = (Link::JoinFile(argument(1)?.into()), argument(2)?.parse()?);
    let run_time = Duration::from_secs_f64(argument(3)?.parse()?);
    RUN_TIME.get_or_init(|| run_time);
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..count {
        let options = Options {
            link: link.clone(),
            engines: ENGINES,
            cores: 1,
            device: Default::default(),
            patience: Duration::from_secs(60),
        };
        workers.spawn(async move {
            let (_open, orders) = tokio::sync::mpsc::unbounded_channel();
            work(options, orders).await
        });
    }
    for ending in workers.join_all().await {
        ensure!(ending? == Ending::SweepFinished, "a worker left early");
    }
    Ok(())
}
