//! What a proxy and its `syrinx-torch` say to each other: lines of JSON, some followed by bytes.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use syrinx_sweep::{Declaration, Value};

use crate::{Blob, Curve, Report, new_blob};

/// The proxy's first message. The answer is a `Result` of the device's name, or the reason why it cannot train.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub declaration: Declaration,
    pub threads: u32,
    pub keep_weights: Option<bool>,
    pub placement: Placement,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Placement {
    Cpu,
    /// The first GPU that the process can see, or else an error.
    Cuda,
    /// A GPU if it can see and use any. Processes that take different turns spread over them.
    Auto {
        turn: usize,
    },
}

/// Each of its later ones. The answers are [`Call`]s, until every seed has had its outcome.
#[derive(Serialize, Deserialize)]
pub struct Train {
    pub condition: Vec<Value>,
    pub seeds: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Answered by an [`Answer::Signal`].
    Poll,
    /// Answered by an [`Answer::Blob`], as the next is.
    Restore(u64),
    Artifact(Vec<Value>, u64, String),
    /// Answered by an [`Answer::Path`].
    Input(String),
    /// A blob follows.
    Save(u64),
    /// A blob follows for each artifact.
    Finished(Sent),
    Failed(String),
    Stopped,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Signal {
        checkpoint: bool,
        stop: bool,
    },
    /// If there is one, a blob follows.
    Blob(bool),
    Path(PathBuf),
    Error(String),
}

/// A [`Report`] whose floats are bits, since JSON has no NaN.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    metrics: Vec<(String, Result<u64, Value>)>,
    steps: Vec<i64>,
    columns: Vec<(String, Vec<Option<u64>>)>,
    artifacts: Vec<String>,
}

pub struct Wire(BufReader<UnixStream>);

impl Wire {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }

    /// Whether something has come, or the other end has gone, within `patience`.
    pub fn is_ready(&mut self, patience: std::time::Duration) -> io::Result<bool> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let timeout = Timespec::try_from(patience).map_err(io::Error::other)?;
        let mut watched = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
        Ok(!self.0.buffer().is_empty() || rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout)))? > 0)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        if !line.ends_with('\n') {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(serde_json::from_str(&line)?)
    }

    pub fn send_blob(&mut self, mut blob: Blob) -> io::Result<()> {
        self.send(&blob.seek(io::SeekFrom::End(0))?)?;
        blob.rewind()?;
        io::copy(&mut blob, self.0.get_mut()).map(drop)
    }

    pub fn send_found(&mut self, found: io::Result<Option<Blob>>) -> io::Result<()> {
        self.send(
            &found.as_ref().map_or_else(|error| Answer::Error(error.to_string()), |it| Answer::Blob(it.is_some())),
        )?;
        found.ok().flatten().map_or(Ok(()), |blob| self.send_blob(blob))
    }

    pub fn receive_blob(&mut self) -> io::Result<Blob> {
        let (length, mut blob): (u64, _) = (self.receive()?, new_blob());
        let whole = io::copy(&mut (&mut self.0).take(length), &mut blob)? == length;
        if whole { Ok(blob) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn send_report(&mut self, Report { metrics, curve, artifacts, .. }: Report) -> io::Result<()> {
        let bits = |value| if let Value::Float(float) = value { Ok(float.to_bits()) } else { Err(value) };
        let column = |values: Vec<Option<f64>>| values.into_iter().map(|it| it.map(f64::to_bits)).collect();
        self.send(&Call::Finished(Sent {
            metrics: metrics.into_iter().map(|(name, value)| (name.into(), bits(value))).collect(),
            steps: curve.steps,
            columns: curve.columns.into_iter().map(|(name, values)| (name.into(), column(values))).collect(),
            artifacts: artifacts.iter().map(|(name, _)| name.clone()).collect(),
        }))?;
        artifacts.into_iter().try_for_each(|(_, blob)| self.send_blob(blob))
    }

    pub fn receive_report(&mut self, Sent { metrics, steps, columns, artifacts }: Sent) -> io::Result<Report> {
        let value = |sent: Result<u64, Value>| sent.map_or_else(|other| other, |bits| f64::from_bits(bits).into());
        let column = |values: Vec<Option<u64>>| values.into_iter().map(|it| it.map(f64::from_bits)).collect();
        let columns = columns.into_iter().map(|(name, values)| (name.into(), column(values))).collect();
        Ok(Report {
            metrics: metrics.into_iter().map(|(name, sent)| (name.into(), value(sent))).collect(),
            curve: Curve { steps, columns, labels: Vec::new() },
            artifacts: artifacts.into_iter().map(|name| Ok((name, self.receive_blob()?))).collect::<io::Result<_>>()?,
            ..Report::default()
        })
    }
}
