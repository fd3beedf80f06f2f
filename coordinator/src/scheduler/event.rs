//! What the scheduler is told, and what it asks for.

use roaring::RoaringBitmap;
use syrinx_sweep::RunNumber;

/// One session of a worker: a worker that reconnects gets a new one.
pub type WorkerId = u64;
pub type LeaseId = u64;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// `engines` are places in the plan's list. `held` are leases from an earlier session.
    Joined {
        worker: WorkerId,
        name: String,
        engines: Vec<usize>,
        held: Vec<(LeaseId, RoaringBitmap)>,
    },
    Heartbeat {
        worker: WorkerId,
        slots: u32,
    },
    /// One more of its slots is free.
    Ready {
        worker: WorkerId,
    },
    Leaving {
        worker: WorkerId,
    },
    Disconnected {
        worker: WorkerId,
    },
    /// The results of `finished` are durable. The lease's runs in neither list were not finished.
    Delivered {
        lease: LeaseId,
        finished: RoaringBitmap,
        failed: Vec<(RunNumber, Fault)>,
        seconds: f64,
    },
    /// The lease's shard did not pass its check.
    Rejected {
        lease: LeaseId,
        reason: String,
    },
    Checkpointed {
        run: RunNumber,
    },
    /// These runs are asked for too.
    Wanted {
        runs: RoaringBitmap,
    },
    /// Hand out nothing more.
    Pause,
    Clock,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fault {
    pub error: String,
    pub log: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedAttempt {
    pub run: RunNumber,
    /// 0 if it never started, because a run that it needs failed.
    pub attempt: u32,
    pub worker: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Assign {
        worker: WorkerId,
        lease: LeaseId,
        runs: RoaringBitmap,
    },
    Revoke {
        worker: WorkerId,
        lease: LeaseId,
    },
    /// Close its session: it has been silent for a whole lease.
    Evict {
        worker: WorkerId,
        name: String,
    },
    Benched {
        name: String,
        failures: usize,
    },
    Record(FailedAttempt),
}
