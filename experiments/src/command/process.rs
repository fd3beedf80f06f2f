//! A slot's handle on its supervisor, and through it on the user's program.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::output::Output;
use super::supervisor::{Exit, Reply, Request, SUPERVISE};
use crate::OwnedFolder;

/// How long a persistent program gets to end by itself once there are no more runs.
const CLOSING_TIME: Duration = Duration::from_secs(2);

pub enum Progress {
    Running,
    /// A persistent program has printed the run's token.
    Done,
    Ended(Exit),
    NotStarted(String),
}

pub struct Process {
    supervisor: Child,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    printed: ChildStderr,
    group: Option<Pid>,
    /// Printed, but possibly the start of a token.
    unsorted: Vec<u8>,
    output: Output,
    foreground: bool,
    attempts: u64,
    pub spare_folder: Option<OwnedFolder>,
    scratch: TempDir,
}

impl Process {
    pub fn new(foreground: bool) -> io::Result<Self> {
        let scratch = crate::private_folder("syrinx-slot-")?;
        // The link still works after a rebuild has replaced the file.
        let executable =
            if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
        let mut command = Command::new(executable);
        // A group of its own, so that it survives whatever kills the worker's group.
        command.arg0("syrinx").arg(SUPERVISE).arg(scratch.path()).process_group(0);
        let mut supervisor = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (requests, pipes) = (supervisor.stdin.take(), supervisor.stdout.take().zip(supervisor.stderr.take()));
        let (replies, printed) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        rustix::io::ioctl_fionbio(&printed, true)?;
        let (replies, unsorted, output) = (BufReader::new(replies), Vec::new(), Output::default());
        Ok(Self {
            supervisor,
            requests,
            replies,
            printed,
            group: None,
            unsorted,
            output,
            foreground,
            attempts: 0,
            spare_folder: None,
            scratch,
        })
    }

    /// An empty folder under a name that no earlier attempt had.
    pub fn new_folder(&mut self) -> io::Result<OwnedFolder> {
        self.attempts += 1;
        OwnedFolder::new(self.scratch.path().join(format!("run-{}", self.attempts)), self.spare_folder.take())
    }

    pub fn is_running(&self) -> bool {
        self.group.is_some()
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.requests.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&line)
    }

    /// Holds the program still while `look` runs.
    pub fn frozen<T>(&self, look: impl FnOnce() -> T) -> T {
        let signal = |signal| self.group.map(|group| kill_process_group(group, signal));
        signal(Signal::STOP);
        let seen = look();
        signal(Signal::CONT);
        seen
    }

    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output).into_text()
    }

    /// Collects output until something happens or `patience` is spent. `token` is empty unless the program is persistent.
    pub fn wait(&mut self, patience: Duration, token: &str) -> io::Result<Progress> {
        let deadline = Instant::now() + patience;
        loop {
            let has_reply = !self.replies.buffer().is_empty();
            let left = if has_reply { Duration::ZERO } else { deadline.saturating_duration_since(Instant::now()) };
            let mut watched =
                [PollFd::new(self.replies.get_ref(), PollFlags::IN), PollFd::new(&self.printed, PollFlags::IN)];
            let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout)))?;
            let [replied, printed] = watched.map(|it| !it.revents().is_empty());
            if has_reply || replied {
                let mut line = String::new();
                if self.replies.read_line(&mut line)? == 0 {
                    return Err(io::Error::other("the process that supervises the program was killed"));
                }
                match serde_json::from_str(&line)? {
                    Reply::Started { group } => self.group = Pid::from_raw(group),
                    Reply::NotStarted(reason) => return Ok(Progress::NotStarted(reason)),
                    Reply::Ended(exit) => {
                        self.group = None;
                        let is_done = self.read_output(token)?;
                        self.keep_output(self.unsorted.len());
                        return Ok(if is_done && !exit.asked { Progress::Done } else { Progress::Ended(exit) });
                    }
                }
            } else if printed && self.group.is_some() && self.read_output(token)? {
                return Ok(Progress::Done);
            } else if Instant::now() >= deadline {
                return Ok(Progress::Running);
            }
        }
    }

    /// Reads what is in the pipe; true if the token was there.
    fn read_output(&mut self, token: &str) -> io::Result<bool> {
        match (&mut self.printed).take(1 << 20).read_to_end(&mut self.unsorted) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        if token.is_empty() {
            self.keep_output(self.unsorted.len());
            return Ok(false);
        }
        let line = format!("{token}\n");
        let found = self.unsorted.windows(line.len()).position(|window| window == line.as_bytes());
        let whole_lines = self.unsorted.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        self.keep_output(found.unwrap_or(whole_lines.max(self.unsorted.len().saturating_sub(line.len()))));
        self.unsorted.drain(..found.map_or(0, |_| line.len()));
        Ok(found.is_some())
    }

    fn keep_output(&mut self, length: usize) {
        if self.foreground {
            let _ = io::stderr().write_all(&self.unsorted[..length]);
        }
        self.output.push(self.unsorted.drain(..length).as_slice());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended = self.is_running()
            && self.send(&Request::Close).is_ok()
            && matches!(self.wait(CLOSING_TIME, ""), Ok(Progress::Ended(_)));
        // Ourselves too, in case it is the supervisor that has died.
        self.group.filter(|_| !ended).map(|group| kill_process_group(group, Signal::KILL));
        self.requests = None;
        let _ = self.supervisor.wait();
    }
}
