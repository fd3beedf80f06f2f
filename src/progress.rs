//! Progress on stderr: a bar on a terminal, and log lines elsewhere.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use syrinx_coordinator::status::Status;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::print;

/// Hidden until a sweep starts. Log lines go through it, so that they do not tear it.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BAR.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(verbose: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBar).with_target(false).log_internal_errors(false);
    let ours = Targets::new().with_target("syrinx", if verbose { Level::DEBUG } else { Level::INFO });
    let lines = if io::stderr().is_terminal() { lines.without_time().boxed() } else { lines.with_ansi(false).boxed() };
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}

pub struct Progress {
    next_line: f64,
}

impl Progress {
    pub fn start() -> Self {
        BAR.set_style(ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid"));
        BAR.set_draw_target(ProgressDrawTarget::stderr());
        Self { next_line: 1.0 }
    }

    pub fn show(&mut self, status: &Status) {
        let elapsed = status.seconds_elapsed.unwrap_or_default();
        if !BAR.is_hidden() {
            BAR.set_length(status.runs);
            BAR.set_position(status.done + status.failed);
            BAR.set_message(summary(status));
        } else if elapsed >= self.next_line && status.live {
            tracing::info!("{}", summary(status));
            self.next_line = elapsed + (elapsed / 2.0).clamp(2.0, 300.0);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        BAR.finish_and_clear();
    }
}

pub fn summary(status: &Status) -> String {
    let mut parts = vec![format!("{}/{} runs", status.done, status.runs)];
    parts.extend((status.failed > 0).then(|| format!("{} failed", status.failed)));
    parts.extend(status.runs_per_second.map(|rate| match rate {
        100.0.. => format!("{rate:.0} runs/s"),
        1.0.. => format!("{rate:.1} runs/s"),
        0.02.. => format!("{:.1} runs/min", rate * 60.0),
        _ => format!("{:.1} runs/h", rate * 3600.0),
    }));
    parts.extend(status.seconds_left.map(|left| format!("{} left", print::seconds(left))));
    parts.extend(status.waiting_because.first().filter(|_| status.running == 0).cloned());
    parts.join(", ")
}
