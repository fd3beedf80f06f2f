//! A run's numbers depend on its parameters and seed alone.

use std::io::Write;

use syrinx_experiments::song::Song;
use syrinx_experiments::tensors::Tensors;
use syrinx_experiments::{ENGINES, Experiment, Level, Outcome, Report, Setup, Signal, new_blob};
use xxhash_rust::xxh3::Xxh3;

use crate::support::{OPTIONS, Worker, attempt, bytes, condition, metric, rewards, run};

const DIVERGING: &str = "episodes=100 hidden=20 sigma=0.0001 init_scale=100 state_noise=100 critic_learning_rate=1000 \
                         adam_beta1=0.9999 adam_beta2=0.5 adam_epsilon=1e-9";

/// Between them they have every size of tile, part-filled vectors, drift, and several rescalings of the moments.
const CONDITIONS: [&str; 7] = [
    "episodes=70 drift_interval=25 evaluation_episodes=9",
    "T=1 K=1 episodes=40 hidden=1 dims=1 noise_inputs=0 evaluation_episodes=1",
    "T=6 K=2 episodes=40 hidden=33 dims=2 noise_inputs=5 evaluation_episodes=1",
    "T=15 K=5 episodes=40 hidden=50 dims=35 noise_inputs=11 epochs=1 evaluation_episodes=1",
    "T=17 K=1 episodes=10 hidden=100 evaluation_episodes=1",
    "T=2 K=2 episodes=150 hidden=24 adam_beta1=0.3 adam_beta2=0.6 actor_learning_rate=0.01 evaluation_episodes=1",
    DIVERGING,
];

fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let lower = [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let lower = [None];
    [Level::baseline()].into_iter().chain(lower.into_iter().flatten()).chain([best]).collect()
}

fn digest(mut report: Report) -> u64 {
    let mut hash = Xxh3::new();
    let metrics = report.metrics.iter().map(|(_, value)| value.as_float().unwrap_or(-1.0));
    metrics.chain(rewards(&report)).for_each(|number| hash.update(&number.to_le_bytes()));
    report.artifacts.iter_mut().for_each(|(_, blob)| hash.update(&bytes(blob)));
    hash.digest()
}

#[test]
fn every_simd_level_gives_the_pinned_numbers() {
    for level in levels() {
        let mut hash = Xxh3::new();
        for (seed, settings) in (0..).zip(CONDITIONS) {
            let report = attempt(level, settings, seed, &mut Worker::always(Signal::Continue)).unwrap();
            hash.update(&digest(report).to_le_bytes());
        }
        println!("{level:?}: {:#018x}", hash.digest());
        assert_eq!(
            (Song.declaration().version, hash.digest()),
            (1, 0xb84a_3642_9ce0_b411),
            "song's numbers changed at {level:?}: if that was meant, raise its version and pin the new digest"
        );
    }
}

#[test]
fn a_run_stopped_at_every_chance_and_moved_between_levels_ends_the_same() {
    for settings in CONDITIONS {
        let (mut worker, levels) = (Worker::always(Signal::Stop), levels());
        let mut attempts = levels.iter().cycle().take(100).map(|&level| attempt(level, settings, 3, &mut worker));
        let stops_first = attempts.next().unwrap().is_none();
        assert!(stops_first || settings == DIVERGING, "{settings}");
        assert_eq!(digest(attempts.find_map(|report| report).unwrap()), digest(run(settings, 3)), "{settings}");
    }
}

#[test]
fn every_option_gives_the_pinned_numbers_however_it_is_stopped_and_moved() {
    let (all, levels, mut hash) = (OPTIONS.join(" "), levels(), Xxh3::new());
    for option in OPTIONS.into_iter().chain([all.as_str(), &format!("{all} model=ppo")]) {
        let settings = format!("T=10 K=5 episodes=40 hidden=19 dims=3 evaluation_episodes=1 {option}");
        let (mut worker, straight) = (Worker::always(Signal::Stop), digest(run(&settings, 3)));
        let mut attempts = levels.iter().cycle().take(10).map(|&level| attempt(level, &settings, 3, &mut worker));
        assert!(attempts.next().unwrap().is_none());
        assert_eq!(digest(attempts.find_map(|report| report).unwrap()), straight, "{option}");
        hash.update(&straight.to_le_bytes());
    }
    assert_eq!((Song.declaration().version, hash.digest()), (1, 0x8c39_fcb3_32b2_1d86), "an option's numbers changed");
}

#[test]
fn options_meet_where_they_should() {
    for (one, other) in [
        ("advantage=gae gae_lambda=0", "advantage=td"),
        ("advantage=gae gae_lambda=1", "advantage=mc"),
        ("model=a2c", "epochs=1"),
        ("dims=1 reward_per=dimension", "dims=1"),
    ] {
        let [one_run, other_run] = [one, other].map(|it| digest(run(&format!("K=2 episodes=30 hidden=20 {it}"), 0)));
        assert_eq!(one_run, other_run, "{one}");
    }
}

#[test]
fn checkpoints_and_batch_mates_change_nothing() {
    let (settings, setup) = (CONDITIONS[0], Setup { keep_weights: Some(true), ..Setup::default() });
    let mut worker = Worker::always(Signal::Checkpoint);
    assert_eq!(digest(attempt(Level::new(), settings, 5, &mut worker).unwrap()), digest(run(settings, 5)));
    assert!(worker.checkpoint.is_some());

    let mut trainer = (ENGINES[0].start)(&setup).unwrap();
    let mut outcomes = trainer.train(&condition(settings), &[4, 5], &mut Worker::always(Signal::Continue));
    let Some(Outcome::Finished(report)) = outcomes.pop() else { panic!("seed 5 did not finish") };
    assert_eq!(digest(report), digest(run(settings, 5)));
    assert_ne!(digest(run(settings, 4)), digest(run(settings, 5)));
}

#[test]
fn a_damaged_checkpoint_is_computed_again() {
    let settings = CONDITIONS[0];
    let mut worker = Worker::always(Signal::Stop);
    assert!(attempt(Level::new(), settings, 0, &mut worker).is_none());
    let whole = bytes(worker.checkpoint.as_mut().unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 0x40;
    for damaged in [&flipped[..], &whole[..whole.len() - 1], &[]] {
        let mut worker = Worker { signal: Signal::Continue, checkpoint: Some(new_blob()) };
        worker.checkpoint.as_mut().unwrap().write_all(damaged).unwrap();
        assert_eq!(digest(attempt(Level::new(), settings, 0, &mut worker).unwrap()), digest(run(settings, 0)));
    }
}

#[test]
fn a_diverged_run_finishes_with_one_nan() {
    let report = run(DIVERGING, 6);
    let curve = rewards(&report);
    assert!(curve.len() == 100 && curve[0].is_finite());
    let measured = ["final_reward", "note_error", "note_error_deterministic"].map(|it| metric(&report, it).unwrap());
    for number in measured.into_iter().chain([curve[99]]) {
        assert_eq!(number.to_bits(), 0x7ff8_0000_0000_0000);
    }
}

#[test]
fn the_moments_of_dead_units_reach_their_floors_without_turning_subnormal() {
    let settings = "T=2 K=2 hidden=64 episodes=700 adam_beta2=0.95 critic_learning_rate=0.02";
    let (mut worker, mut zeros) = (Worker::always(Signal::Stop), 0);
    while attempt(Level::new(), settings, 0, &mut worker).is_none() {
        let checkpoint = bytes(worker.checkpoint.as_mut().unwrap());
        let tensors = Tensors::from_file(&checkpoint[..checkpoint.len() - 8]).unwrap();
        let moments = ["critic.mean.0.bias", "critic.square.0.bias"].map(|name| tensors.get::<f32>(name).unwrap());
        assert!(!moments.iter().flatten().any(|moment| moment.is_subnormal()));
        zeros = moments[1].iter().filter(|&&square| square < 1e-30).count();
    }
    assert!(zeros > 16, "only {zeros} units died");
}
