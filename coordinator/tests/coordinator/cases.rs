use std::sync::Arc;
use std::time::Duration;

use roaring::RoaringBitmap;
use syrinx_coordinator::scheduler::{Effect, Event, Fault, LeaseId, MOST_LOSSES, Scheduler, WorkerId, every_run};
use syrinx_sweep::Plan;

use crate::{LEASE, plan, plan_with_needs};

struct Rig {
    scheduler: Scheduler,
    now: Duration,
}

impl Rig {
    fn new(plan: Arc<Plan>) -> Self {
        Self::wanting(every_run(&plan), plan)
    }

    fn wanting(wanted: RoaringBitmap, plan: Arc<Plan>) -> Self {
        Self { scheduler: Scheduler::new(plan, RoaringBitmap::new(), wanted, LEASE, 0), now: Duration::ZERO }
    }

    fn step(&mut self, event: Event) -> Vec<Effect> {
        let effects = self.scheduler.step(event, self.now);
        self.scheduler.check().unwrap();
        effects
    }

    fn join(&mut self, worker: WorkerId, held: &[(LeaseId, &[u32])]) -> Vec<Effect> {
        let held = held.iter().map(|(lease, runs)| (*lease, runs.iter().collect())).collect();
        let effects = self.step(Event::Joined { worker, name: worker.to_string(), engines: vec![0], held });
        self.step(Event::Heartbeat { worker, slots: 1 });
        effects
    }

    fn take(&mut self, worker: WorkerId) -> Option<(LeaseId, Vec<u32>)> {
        match self.step(Event::Ready { worker }).pop() {
            Some(Effect::Assign { lease, runs, .. }) => Some((lease, runs.into_iter().collect())),
            _ => None,
        }
    }

    fn finish(&mut self, lease: LeaseId, runs: &[u32], seconds: f64) -> Vec<Effect> {
        self.step(Event::Delivered { lease, finished: runs.iter().collect(), failed: vec![], seconds })
    }

    fn fail(&mut self, (lease, runs): (LeaseId, Vec<u32>)) -> Vec<Effect> {
        let failed = runs.into_iter().map(|run| (run, Fault::default())).collect();
        self.step(Event::Delivered { lease, finished: RoaringBitmap::new(), failed, seconds: 0.0 })
    }
}

#[test]
fn long_runs_go_first_and_alone_and_tiny_ones_in_batches() {
    let mut rig = Rig::new(plan(&[1.0 / 1024.0, 60.0], 2000, 0, false));
    rig.join(1, &[]);
    let sizes: Vec<_> = std::iter::from_fn(|| rig.take(1)).map(|(_, runs)| runs.len()).collect();
    assert!(sizes[..2000].iter().all(|size| *size == 1));
    assert_eq!(sizes[2000..2005], [512, 512, 488, 244, 122]);
}

#[test]
fn batches_follow_the_measured_time() {
    let mut rig = Rig::new(plan(&[1.0], 10_000, 0, false));
    rig.join(1, &[]);
    let (lease, runs) = rig.take(1).unwrap();
    assert_eq!(runs.len(), 1);
    rig.finish(lease, &runs, 1.0 / 128.0);
    assert_eq!(rig.take(1).unwrap().1.len(), 64);
}

#[test]
fn a_lease_lapses_at_its_deadline_and_a_late_result_ends_the_repeat() {
    let mut rig = Rig::new(plan(&[1.0], 1, 0, false));
    rig.join(1, &[]);
    let (first, runs) = rig.take(1).unwrap();
    rig.now = LEASE - Duration::from_millis(1);
    assert_eq!(rig.step(Event::Clock), []);
    rig.now = LEASE;
    assert_eq!(rig.step(Event::Clock), [Effect::Evict { worker: 1, name: "1".into() }]);
    rig.join(2, &[]);
    let (second, again) = rig.take(2).unwrap();
    assert_eq!(again, runs);
    assert_eq!(rig.fail((first, runs.clone())), [], "a lapsed lease cannot fail a run");
    assert_eq!(rig.finish(first, &runs, 1.0), [Effect::Revoke { worker: 2, lease: second }]);
    assert_eq!(rig.finish(second, &runs, 1.0), []);
    assert!(rig.scheduler.is_finished());
}

#[test]
fn a_worker_from_before_a_restart_keeps_its_run_unless_another_has_had_it_for_long() {
    for (waited, veteran_keeps_it) in [(LEASE / 2, true), (LEASE, false)] {
        let mut rig = Rig::new(plan(&[1.0], 1, 0, false));
        rig.join(1, &[]);
        let (lease, _) = rig.take(1).unwrap();
        rig.now = waited;
        let revoked = if veteran_keeps_it {
            Effect::Revoke { worker: 1, lease }
        } else {
            Effect::Revoke { worker: 2, lease: 77 }
        };
        assert_eq!(rig.join(2, &[(77, &[0])]), [revoked]);
        assert_eq!(rig.scheduler.holds(77, 0), veteran_keeps_it);
    }
}

#[test]
fn losing_workers_costs_no_retries_but_has_a_bound() {
    for (case, leaves, checkpoints, is_set_aside) in
        [("drained", true, false, false), ("killed, but advancing", false, true, false), ("killed", false, false, true)]
    {
        let mut rig = Rig::new(plan(&[1.0], 1, 0, false));
        for worker in 0..MOST_LOSSES.into() {
            rig.join(worker, &[]);
            assert!(rig.take(worker).is_some(), "{case}");
            leaves.then(|| rig.step(Event::Leaving { worker }));
            checkpoints.then(|| rig.step(Event::Checkpointed { run: 0 }));
            rig.step(Event::Disconnected { worker });
        }
        assert_eq!(rig.scheduler.set_aside().contains(0), is_set_aside, "{case}");
    }
}

#[test]
fn a_run_that_kills_its_workers_takes_no_neighbour_with_it() {
    for (slots, killers) in [(4, vec![0]), (64, vec![37]), (8, vec![1, 2, 6])] {
        let (mut rig, mut worker) = (Rig::new(plan(&[60.0], 100, 0, false)), 0);
        while !rig.scheduler.is_finished() {
            worker += 1;
            rig.join(worker, &[]);
            (0..slots).for_each(|_| _ = rig.step(Event::Ready { worker }));
            while let Some((&id, lease)) = rig.scheduler.leases().first_key_value() {
                if rig.scheduler.leases().values().any(|it| killers.iter().any(|run| it.runs.contains(*run))) {
                    break;
                }
                let runs = Vec::from_iter(&lease.runs);
                rig.finish(id, &runs, 60.0);
                rig.step(Event::Ready { worker });
            }
            rig.step(Event::Disconnected { worker });
        }
        assert_eq!(Vec::from_iter(rig.scheduler.set_aside()), killers);
        assert!(worker <= 1 + u64::from(MOST_LOSSES) * killers.len() as u64, "{worker} workers");
    }
}

#[test]
fn a_run_is_set_aside_after_its_retries() {
    let mut rig = Rig::new(plan(&[1.0], 1, 2, false));
    rig.join(1, &[]);
    let mut attempts = Vec::new();
    while let Some(task) = rig.take(1) {
        attempts.extend(
            rig.fail(task)
                .into_iter()
                .filter_map(|it| if let Effect::Record(it) = it { Some(it.attempt) } else { None }),
        );
    }
    assert_eq!((attempts, rig.scheduler.set_aside().len()), (vec![1, 2, 3], 1));
}

#[test]
fn a_worker_that_fails_everything_is_benched_and_its_victims_are_pardoned() {
    for (has_peer, victims) in [(true, 4), (false, 128)] {
        let mut rig = Rig::new(plan(&[1.0], 5000, 0, false));
        rig.join(1, &[]);
        has_peer.then(|| rig.join(2, &[]));
        let mut failed = 0;
        while let Some(task) = rig.take(1) {
            failed += task.1.len();
            rig.fail(task);
        }
        assert_eq!((failed, rig.scheduler.set_aside().len(), rig.scheduler.is_stalled()), (victims, 0, !has_peer));
    }
}

#[test]
fn a_bad_condition_does_not_bench_the_only_worker() {
    let mut rig = Rig::new(plan(&[2.0, 1.0], 300, 1, false));
    rig.join(1, &[]);
    while let Some((lease, runs)) = rig.take(1) {
        if runs[0] < 300 {
            rig.fail((lease, runs))
        } else {
            rig.finish(lease, &runs, 1.0)
        };
    }
    assert_eq!(rig.scheduler.done(), &(300..600).collect());
}

#[test]
fn a_refused_shard_is_narrowed_down_to_its_culprit() {
    let mut rig = Rig::new(plan(&[0.001], 400, 0, false));
    rig.join(1, &[]);
    while let Some((lease, runs)) = rig.take(1) {
        if runs.contains(&77) {
            rig.step(Event::Rejected { lease, reason: String::new() })
        } else {
            rig.finish(lease, &runs, 0.1)
        };
    }
    assert_eq!((rig.scheduler.done().len(), rig.scheduler.set_aside().min()), (399, Some(77)));
}

#[test]
fn a_run_waits_for_what_it_needs_and_shares_its_failure() {
    // Runs 0 and 1 need 2 and 3, which need 4 and 5.
    let mut rig = Rig::new(plan_with_needs(&[30.0, 20.0, 10.0], 2, 0, false, &[(1, 2), (2, 3)]));
    rig.join(1, &[]);
    let (first, second) = (rig.take(1).unwrap(), rig.take(1).unwrap());
    assert_eq!((&first.1[..], &second.1[..], rig.take(1)), (&[4][..], &[5][..], None));

    let fault = Fault { error: "no tokens".into(), log: String::new() };
    let failed = vec![(5, fault)];
    let effects = rig.step(Event::Delivered { lease: second.0, finished: RoaringBitmap::new(), failed, seconds: 0.0 });
    let Some(Effect::Record(last)) = effects.last() else { panic!("{effects:?}") };
    let reason = "it needs the run n=2 seed=1, which failed: it needs the run n=3 seed=1, which failed: no tokens";
    assert_eq!((last.run, last.attempt, last.fault.error.as_str()), (1, 0, reason));
    assert_eq!(Vec::from_iter(rig.scheduler.set_aside()), [1, 3, 5]);

    let effects = rig.finish(first.0, &[4], 1.0);
    assert!(matches!(&effects[..], [Effect::Assign { runs, .. }] if runs.iter().eq([2])), "{effects:?}");
    // A result from a lapsed lease brings the others back.
    rig.finish(99, &[5], 1.0);
    assert_eq!((rig.scheduler.set_aside().len(), Vec::from_iter(rig.scheduler.blocked())), (0, vec![0, 1]));
}

#[test]
fn only_the_runs_asked_for_and_their_needs_are_handed_out() {
    let mut rig = Rig::wanting(RoaringBitmap::new(), plan_with_needs(&[30.0, 20.0], 3, 0, false, &[(1, 2)]));
    rig.join(1, &[]);
    assert!(rig.scheduler.is_finished());
    rig.step(Event::Wanted { runs: [1].into() });
    for run in [4, 1] {
        let (lease, runs) = rig.take(1).unwrap();
        assert_eq!(runs, [run]);
        rig.finish(lease, &runs, 1.0);
    }
    assert!(rig.scheduler.is_finished() && rig.scheduler.seconds_left() == 0.0);
    assert_eq!(Vec::from_iter(rig.scheduler.withheld()), [0, 2, 3, 5]);
}
