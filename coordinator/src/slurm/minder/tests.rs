use super::*;

const POLL: Duration = Duration::from_secs(32);
const PATIENCE: Duration = Duration::from_secs(600);

/// A minder beside a pretend Slurm, stepped a second at a time.
struct World {
    minder: Minder,
    now: Duration,
    work: Work,
    queue: Vec<Job>,
    /// The state that new jobs are first seen in.
    born: &'static str,
    sbatch_says: Option<&'static str>,
    submits_anyway: bool,
    squeue_works: bool,
    hidden: bool,
    looks: u32,
    attempts: u64,
    gave_up: Option<String>,
}

impl World {
    fn new(runs: u64, pools: &[(&str, u64, usize)]) -> Self {
        let pool = |&(label, slots, most): &(&str, _, _)| Pool {
            label: label.to_owned(),
            job_name: format!("s.{label}.new"),
            slots,
            most,
        };
        Self {
            minder: Minder::new(pools.iter().map(pool).collect(), POLL, PATIENCE),
            now: Duration::ZERO,
            work: Work { ready: runs, waiting: runs, ..Work::default() },
            queue: Vec::new(),
            born: "PENDING",
            sbatch_says: None,
            submits_anyway: false,
            squeue_works: true,
            hidden: false,
            looks: 0,
            attempts: 0,
            gave_up: None,
        }
    }

    fn add(&mut self, id: u64, name: &str, state: &str) {
        let (name, pool) = (name.to_owned(), name.split('.').nth(1).unwrap().to_owned());
        self.queue.push(Job { id, name, pool, state: state.to_owned(), ..Job::default() });
    }

    fn set(&mut self, id: u64, state: &str, reason: &str) {
        let job = self.queue.iter_mut().find(|job| job.id == id).unwrap();
        (job.state, job.reason) = (state.to_owned(), reason.to_owned());
        self.work.workers.remove(&id);
        self.work.slots.retain(|it| it.0 != Some(id));
    }

    fn start(&mut self, id: u64, worker: Worker) {
        self.set(id, "RUNNING", "");
        self.work.slots.push((Some(id), u64::from(worker.unfit.is_none())));
        self.work.workers.insert(id, worker);
    }

    fn alive(&self) -> Vec<u64> {
        self.queue.iter().filter(|job| !job.phase().is_over()).map(|job| job.id).collect()
    }

    fn pass(&mut self, seconds: u32) -> Vec<u64> {
        for _ in 0..seconds {
            if self.gave_up.is_none() && self.minder.observe(&self.work, self.now) {
                self.look();
            }
            self.now += Duration::from_secs(1);
        }
        self.alive()
    }

    fn look(&mut self) {
        self.looks += 1;
        let listing = if self.hidden { Vec::new() } else { self.queue.clone() };
        let listing = self.squeue_works.then_some(listing).ok_or(Refusal("down".into()));
        let mut refused = false;
        for action in self.minder.decide(listing, &self.work, self.now) {
            match action {
                Action::Submit { pool } if !refused => {
                    self.attempts += 1;
                    if self.sbatch_says.is_none() || self.submits_anyway {
                        self.add(self.attempts, &self.minder.pools[pool].job_name.clone(), self.born);
                    }
                    refused = self.sbatch_says.is_some();
                    let answer = self.sbatch_says.map_or(Ok(self.attempts), |it| Err(Refusal(it.into())));
                    self.minder.submitted(pool, answer, self.now);
                }
                Action::Cancel { id, .. } => self.set(id, "CANCELLED", ""),
                Action::GiveUp(setback) => self.gave_up = Some(setback.what),
                _ => {}
            }
        }
    }
}

fn busy() -> Worker {
    Worker { running: 1, finished: 1, unfit: None }
}

#[test]
fn it_asks_for_what_the_work_needs_and_no_more() {
    for (case, ready, waiting, foreign, pools, expected) in [
        ("a part of a job", 5, 5, 0, &[("a", 4, 9)][..], "a a"),
        ("exactly", 8, 8, 0, &[("a", 4, 9)], "a a"),
        ("the most allowed", 1000, 1000, 0, &[("a", 4, 3)], "a a a"),
        ("nothing to do", 0, 0, 0, &[("a", 4, 3)], ""),
        ("runs that wait for others", 1, 100, 0, &[("a", 4, 9)], "a"),
        ("workers from elsewhere", 12, 12, 8, &[("a", 4, 9)], "a"),
        ("pools in turn", 10, 10, 0, &[("a", 4, 9), ("b", 1, 1)], "a b a a"),
    ] {
        let mut world = World::new(ready, pools);
        (world.work.waiting, world.work.slots) = (waiting, vec![(None, foreign)]);
        world.pass(3600);
        assert_eq!(world.queue.iter().map(|it| it.pool.as_str()).collect::<Vec<_>>().join(" "), expected, "{case}");
        assert!(world.looks <= 3600 / 32 + 5, "{case}: {} looks", world.looks);
    }
}

#[test]
fn a_job_is_replaced_however_it_ends() {
    for state in ["COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "PREEMPTED", "NODE_FAIL", "COMPLETING", "purged"] {
        let mut world = World::new(100, &[("a", 1, 1)]);
        for id in 1..20 {
            world.pass(70);
            world.start(id, busy());
            world.pass(10);
            world.set(id, state, "");
            world.queue.retain(|job| job.state != "purged");
        }
        assert_eq!((world.attempts, world.gave_up), (19, None), "{state}");
    }
}

#[test]
fn a_requeued_or_suspended_job_keeps_its_place() {
    let mut world = World::new(100, &[("a", 1, 1)]);
    world.pass(1);
    world.start(1, busy());
    for (state, seconds) in [("RUNNING", 60), ("COMPLETING", 20), ("PENDING", 5000), ("SUSPENDED", 5000)] {
        world.set(1, state, "");
        assert_eq!(world.pass(seconds), [1], "{state}");
    }
}

#[test]
fn a_lost_answer_or_a_failing_or_lagging_squeue_doubles_no_job() {
    let mut world = World::new(3, &[("a", 1, 9)]);
    (world.sbatch_says, world.submits_anyway) = (Some("Socket timed out on send/recv operation"), true);
    assert_eq!(world.pass(600), [1, 2, 3]);
    world.squeue_works = false;
    assert_eq!(world.pass(1800), [1, 2, 3]);
    assert_eq!((world.minder.hindrances()[0].as_str(), &world.gave_up), ("squeue fails: down", &None));
    world.pass(3600);
    assert_eq!(world.gave_up.as_deref(), Some("squeue fails: down"));

    let mut world = World::new(1, &[("a", 1, 9)]);
    world.hidden = true;
    assert_eq!(world.pass(60), [1]);
    world.start(1, busy());
    assert_eq!(world.pass(600), [1]);
}

#[test]
fn it_gives_up_with_slurms_words_but_only_when_nothing_works() {
    for (message, attempts) in [("Invalid account", 3), ("QOSMaxSubmitJobPerUserLimit", 12)] {
        let mut world = World::new(100, &[("a", 1, 9)]);
        world.sbatch_says = Some(message);
        world.pass(7200);
        assert_eq!((world.attempts, world.gave_up.as_deref()), (attempts, Some(message)));

        let mut world = World::new(1, &[("a", 1, 9)]);
        world.pass(1);
        (world.sbatch_says, world.work.ready, world.work.waiting) = (Some(message), 3, 3);
        world.pass(36_000);
        assert!(world.gave_up.is_none() && world.attempts < 125, "{} attempts", world.attempts);
        world.sbatch_says = None;
        assert_eq!(world.pass(400).len(), 3);
    }
}

#[test]
fn workers_that_never_work_are_not_replaced_for_ever() {
    for (born, words) in [("FAILED", "ended as FAILED"), ("RUNNING", "without a word")] {
        let mut world = World::new(100, &[("a", 1, 10)]);
        world.born = born;
        assert_eq!(world.pass(7200), [0u64; 0]);
        assert_eq!(world.attempts, 21, "two rounds, then one job on trial");
        assert!(world.gave_up.unwrap().contains(words));
    }
    let mut world = World::new(100, &[("a", 1, 1)]);
    while let [id] = world.pass(400)[..] {
        world.start(id, Worker { unfit: Some("no libtorch".into()), ..Worker::default() });
    }
    assert!(world.attempts == 3 && world.gave_up.unwrap().ends_with("no libtorch"));
}

#[test]
fn a_run_that_outlasts_every_job_does_not_start_again_for_ever() {
    for (has_checkpoints, jobs) in [(false, 3), (true, 11)] {
        let mut world = World::new(1, &[("a", 1, 9)]);
        // An old checkpoint is no progress.
        world.work.progress = 1;
        for _ in 0..10 {
            let [id] = world.pass(60)[..] else { break };
            world.start(id, Worker { finished: 0, ..busy() });
            world.pass(3600);
            world.work.progress += u64::from(has_checkpoints);
            world.set(id, "FAILED", "");
        }
        world.pass(60);
        assert_eq!((world.attempts, world.gave_up.is_some_and(|it| it.contains("--time"))), (jobs, !has_checkpoints));
    }
}

#[test]
fn a_pool_that_cannot_start_leaves_the_work_to_another_and_says_why() {
    let mut world = World::new(2, &[("a", 1, 9), ("b", 1, 9)]);
    world.pass(1);
    world.set(1, "PENDING", "PartitionTimeLimit");
    world.pass(10);
    assert_eq!(world.queue.iter().map(|it| it.pool.as_str()).collect::<Vec<_>>(), ["a", "b", "b"]);

    let mut world = World::new(2, &[("a", 1, 9)]);
    world.pass(1);
    [1, 2].into_iter().for_each(|id| world.set(id, "PENDING", "PartitionTimeLimit"));
    assert_eq!(world.pass(3600), [1, 2]);
    assert!(world.minder.hindrances()[0].starts_with("2 Slurm jobs are PENDING (PartitionTimeLimit)"));
    world.set(1, "PENDING", "launch failed requeued held");
    world.set(2, "PENDING", "Priority");
    assert_eq!(world.pass(60), [2, 3]);
}

#[test]
fn as_the_work_runs_out_waiting_jobs_go_and_then_idle_ones() {
    let mut world = World::new(4, &[("a", 1, 9)]);
    world.pass(1);
    world.start(3, busy());
    world.start(4, busy());
    (world.work.ready, world.work.waiting, world.work.running) = (0, 1, 2);
    assert_eq!(world.pass(40), [1, 3, 4]);
    (world.work.waiting, world.work.running) = (0, 1);
    world.start(4, Worker { running: 0, ..busy() });
    assert_eq!(world.pass(40), [3, 4]);
    assert_eq!(world.pass(3600), [3]);
    assert_eq!(world.attempts, 4);
}

#[test]
fn an_earlier_coordinators_jobs_are_adopted_unless_they_wait_for_something_else() {
    let mut world = World::new(100, &[("a", 1, 3)]);
    world.add(50, "s.a.new", "FAILED");
    world.add(51, "s.a.new", "PENDING");
    world.add(52, "s.a.old", "RUNNING");
    world.add(53, "s.a.old", "PENDING");
    world.add(54, "s.gone.old", "RUNNING");
    assert_eq!(world.pass(100), [51, 52, 1]);
    assert!(world.minder.setbacks().next().is_none());
}
