//! A small process between a slot and the user's program, so that no process of a run outlives it or its worker.
//!
//! It reads requests on its standard input and ends everything when that closes, as it does when the worker is killed.
//! On Linux it adopts orphans, so it also finds those that have left the program's process group.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpgid, kill_process, kill_process_group, wait};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

/// From SIGTERM to SIGKILL. It leaves time to send the snapshot within the 30 s that Slurm and Kubernetes give.
pub const GRACE: Duration = Duration::from_secs(20);

/// The hidden subcommand that an executable with this experiment must pass on to [`supervise`].
pub const SUPERVISE: &str = "supervise";

#[derive(Serialize, Deserialize)]
pub enum Request {
    Start {
        arguments: Vec<String>,
        variables: Vec<(String, String)>,
        folder: PathBuf,
        fed: bool,
    },
    /// A line for the program's standard input.
    Feed(String),
    /// Closes the program's standard input.
    Close,
    Terminate,
    Kill,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Started {
        group: i32,
    },
    NotStarted(String),
    /// The program and all its descendants are gone.
    Ended(Exit),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// It was asked to end, by the worker or by a signal to the whole job, so even exit 0 does not mean "finished".
    pub asked: bool,
}

#[derive(Default)]
struct Shared {
    /// 0 while nothing runs.
    group: AtomicI32,
    asked: Arc<AtomicBool>,
}

impl Shared {
    fn signal(&self, signal: Signal) {
        if let Some(group) = Pid::from_raw(self.group.load(SeqCst)) {
            let _ = kill_process_group(group, signal);
        }
    }

    fn kill_all(&self) {
        self.signal(Signal::KILL);
        children().for_each(|child| _ = kill_process(child, Signal::KILL));
    }

    /// Waits for the program, then ends what it has left running.
    fn reap(&self, program: Pid) -> Exit {
        let next = |options| rustix::io::retry_on_intr(|| wait(options));
        let mut status: Option<WaitStatus> = None;
        while status.is_none() {
            let Ok(Some((child, ended))) = next(WaitOptions::empty()) else { break };
            status = (child == program).then_some(ended);
        }
        // After a request to end, a wrapper script may go first while the trainer under it is still saving.
        if self.asked.load(SeqCst) {
            let escaped = children().filter(|child| getpgid(Some(*child)) != Ok(program));
            escaped.for_each(|child| _ = kill_process(child, Signal::TERM));
            let since = Instant::now();
            while let (Ok(reaped), true) = (next(WaitOptions::NOHANG), since.elapsed() < GRACE) {
                match reaped {
                    Some((_, ended)) => status = Some(ended),
                    None => std::thread::sleep(Duration::from_millis(5)),
                }
            }
        }
        self.signal(Signal::KILL);
        while let Ok(reaped) = next(WaitOptions::NOHANG) {
            if reaped.is_none() {
                self.kill_all();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.group.store(0, SeqCst);
        let (code, signal) =
            (status.and_then(WaitStatus::exit_status), status.and_then(WaitStatus::terminating_signal));
        Exit { code, signal, asked: self.asked.swap(false, SeqCst) }
    }
}

/// The program, and on Linux the orphans adopted from it. Those belong to any of this process's threads.
fn children() -> impl Iterator<Item = Pid> {
    std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten().flat_map(|task| {
        let listed = std::fs::read_to_string(task.path().join("children")).unwrap_or_default();
        listed.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)).collect::<Vec<_>>()
    })
}

/// A worker that has gone needs no reply.
fn reply(reply: &Reply) {
    let _ = io::stdout().write_all(format!("{}\n", serde_json::json!(reply)).as_bytes());
}

/// Serves one slot until its worker goes, then removes the slot's folder.
pub fn supervise(scratch: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let shared = Arc::new(Shared::default());
    // A scheduler signals every process of a job. Handlers, unlike ignoring, are not passed on to the program.
    for signal in [SIGTERM, SIGINT, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, shared.asked.clone())?;
    }

    let (started, programs) = mpsc::channel();
    let reaper = std::thread::spawn({
        let shared = shared.clone();
        move || programs.into_iter().for_each(|program| reply(&Reply::Ended(shared.reap(program))))
    });
    let mut feed: Option<ChildStdin> = None;
    for request in io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match request {
            Request::Start { arguments, variables, folder, fed } => {
                shared.asked.store(false, SeqCst);
                match spawn(&arguments, variables, &folder, fed) {
                    Ok((program, input)) => {
                        feed = input;
                        shared.group.store(program.as_raw_pid(), SeqCst);
                        reply(&Reply::Started { group: program.as_raw_pid() });
                        let _ = started.send(program);
                    }
                    Err(error) => reply(&Reply::NotStarted(error.to_string())),
                }
            }
            // A program that has closed its input shows by ending, or by its timeout.
            Request::Feed(line) => {
                feed.iter_mut().for_each(|input| _ = input.write_all(format!("{line}\n").as_bytes()))
            }
            Request::Close => feed = None,
            Request::Terminate => {
                shared.asked.store(true, SeqCst);
                shared.signal(Signal::TERM);
            }
            Request::Kill => shared.kill_all(),
        }
    }
    drop(started);
    while !reaper.is_finished() {
        shared.kill_all();
        std::thread::sleep(Duration::from_millis(1));
    }
    let _ = std::fs::remove_dir_all(scratch);
    Ok(())
}

fn spawn(
    arguments: &[String],
    variables: Vec<(String, String)>,
    folder: &Path,
    fed: bool,
) -> io::Result<(Pid, Option<ChildStdin>)> {
    let (program, arguments) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // A relative path to the program starts from its folder, on every system.
    let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    command.args(arguments).envs(variables).current_dir(folder).process_group(0);
    let mut child = command.stdin(if fed { Stdio::piped() } else { Stdio::null() }).stdout(io::stderr()).spawn()?;
    Ok((Pid::from_child(&child), child.stdin.take()))
}
