//! A job as `squeue` shows it, and what its state means for us.

use serde::{Deserialize, Serialize};

/// An empty size lifts the 20-character limit. The name comes last, since other jobs' names may hold anything.
pub(super) const FORMAT: &str = "--Format=JobID:|,State:|,RestartCnt:|,TimeUsed:|,NodeList:|,Reason:|,Name:|";

/// Starts of reasons that no amount of waiting cures. The rest of them end in `PerJob`, `PerJobLimit` or `PerNode`.
const LASTING_REASONS: [&str; 10] = [
    "AccountNotAllowed",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "Invalid",
    "JobHeld",
    "PartitionConfig",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "QOSMin",
    "QOSNotAllowed",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    /// A pool's name, or `coordinator`.
    pub pool: String,
    pub state: String,
    /// Why it waits, or how it ended; empty if Slurm gives no reason.
    pub reason: String,
    pub nodes: String,
    pub time_used: String,
    pub restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Waiting,
    /// Waiting for something that only a person can change.
    Stuck,
    /// Held by Slurm after it failed to start.
    Stranded,
    Running,
    /// It has a node, but its script is not running just now.
    Paused,
    /// It may yet come back, if it is being requeued.
    Ending,
    /// Ended by someone's choice, which says nothing against the job.
    Removed,
    Ended,
}

impl Phase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Removed | Self::Ended)
    }

    pub fn is_leaving(self) -> bool {
        self.is_over() || self == Self::Ending
    }
}

impl Job {
    /// `None` unless the line is a job whose name starts with `prefix`.
    pub(super) fn parse(line: &str, prefix: &str) -> Option<Self> {
        let fields: Vec<_> = line.split('|').map(str::trim).collect();
        let [id, state, restarts, time_used, nodes, reason, name, ""] = fields[..] else { return None };
        let pool = name.strip_prefix(prefix)?.strip_prefix('.')?.split('.').next()?;
        Some(Self {
            id: id.parse().ok()?,
            name: name.to_owned(),
            pool: pool.to_owned(),
            state: state.to_owned(),
            reason: if reason == "None" { String::new() } else { reason.to_owned() },
            nodes: nodes.to_owned(),
            time_used: time_used.to_owned(),
            restarts: restarts.parse().unwrap_or(0),
        })
    }

    /// A state of a later Slurm counts as paused: it is then neither replaced nor blamed.
    pub fn phase(&self) -> Phase {
        let reason = self.reason.as_str();
        let is_lasting = LASTING_REASONS.iter().any(|it| reason.starts_with(it))
            || ["PerJob", "PerJobLimit", "PerNode"].iter().any(|it| reason.ends_with(it));
        match self.state.as_str() {
            "PENDING" if reason.contains("requeued") && reason.contains("held") => Phase::Stranded,
            "PENDING" if reason == "JobHoldMaxRequeue" => Phase::Stranded,
            "PENDING" if is_lasting => Phase::Stuck,
            "PENDING" | "REQUEUED" | "REQUEUE_FED" => Phase::Waiting,
            "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => Phase::Stuck,
            "RUNNING" | "RESIZING" | "SIGNALING" => Phase::Running,
            "COMPLETING" | "STAGE_OUT" => Phase::Ending,
            "CANCELLED" | "PREEMPTED" | "REVOKED" => Phase::Removed,
            "BOOT_FAIL" | "COMPLETED" | "DEADLINE" | "FAILED" | "NODE_FAIL" | "OUT_OF_MEMORY" | "TIMEOUT" => {
                Phase::Ended
            }
            _ => Phase::Paused,
        }
    }

    /// Such as `PENDING (Priority)`.
    pub fn condition(&self) -> String {
        if self.reason.is_empty() { self.state.clone() } else { format!("{} ({})", self.state, self.reason) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_folders_jobs_are_read_and_their_states_understood() {
        use Phase::*;
        for (line, expected) in [
            ("7|RUNNING|1|1-02:03:04|n1|None|s-1.cpu.ab|", Some(Running)),
            ("7|PENDING|0|0:00||ReqNodeNotAvail, UnavailableNodes:n[1-2]|s-1.cpu.ab|", Some(Waiting)),
            ("7|PENDING|0|0:00||QOSMaxJobsPerUserLimit|s-1.cpu.ab|", Some(Waiting)),
            ("7|PENDING|0|0:00||QOSMaxWallDurationPerJobLimit|s-1.cpu.ab|", Some(Stuck)),
            ("7|PENDING|0|0:00||PartitionTimeLimit|s-1.cpu.ab|", Some(Stuck)),
            ("7|PENDING|1|0:00||launch failed requeued held|s-1.cpu.ab|", Some(Stranded)),
            ("7|SUSPENDED|0|0:09|n1|None|s-1.cpu.ab|", Some(Paused)),
            ("7|PREEMPTED|0|0:09|n1|None|s-1.cpu.ab|", Some(Removed)),
            ("7|OUT_OF_MEMORY|0|0:09|n1|OutOfMemory|s-1.cpu.ab|", Some(Ended)),
            ("7|RUNNING|0|0:09|n1|None|s-12.cpu.ab|", None),
            ("7|RUNNING|0|0:09|n1|None|s-1.cpu.ab|mine|", None),
            ("7_[1-4]|PENDING|0|0:00||None|arrays|", None),
            ("CLUSTER: other", None),
        ] {
            let job = Job::parse(line, "s-1");
            assert_eq!(job.as_ref().map(Job::phase), expected, "{line}");
            assert!(job.is_none_or(|job| (job.id, job.pool.as_str()) == (7, "cpu")));
        }
    }
}
