use syrinx_experiments::Setup;
use syrinx_experiments::song::{Song, native};

use super::*;
use crate::cohort::testing::{BENCH, Impatient, finished, largest_gap, weights};

fn condition(changes: &[(&str, Value)]) -> Vec<Value> {
    syrinx_experiments::torch::condition(&Song, changes)
}

fn on_torch(condition: &[Value], seeds: &[u64]) -> Vec<Report> {
    finished(train(&BENCH, condition, seeds, &mut Impatient::default())).unwrap()
}

fn on_native(condition: &[Value], seeds: &[u64]) -> Vec<Report> {
    let mut trainer = (native::ENGINE.start)(&Setup { keep_weights: Some(true), ..Setup::default() }).unwrap();
    finished(Ok(trainer.train(condition, seeds, &mut Impatient::default()))).unwrap()
}

fn rewards(report: &Report) -> Vec<f64> {
    report.curve.columns[0].1.iter().map(|reward| reward.unwrap()).collect()
}

fn metric(report: &Report, name: &str) -> f64 {
    report.metrics.iter().find(|it| it.0 == name).and_then(|it| it.1.as_float()).unwrap()
}

/// Each option alone, then all that go together with PPO, and with REINFORCE.
fn questions() -> Vec<Vec<(&'static str, Value)>> {
    let options = vec![
        ("advantage", "gae".into()),
        ("targets", "recomputed".into()),
        ("normalise_advantages", true.into()),
        ("log_probability", "clipped".into()),
        ("final_sigma_ratio", 0.3.into()),
        ("rpe_gain", 0.5.into()),
        ("reward_per", "dimension".into()),
        ("reward_delay", 2.into()),
        ("reward_probability", 0.6.into()),
        ("tutor", "sine".into()),
    ];
    let others = [("advantage", "mc".into()), ("model", "a2c".into()), ("model", "reinforce".into())];
    let alone = options.iter().cloned().chain(others).map(|option| vec![option, ("K", 4.into())]);
    let together = ["ppo", "reinforce"].map(|model| [&options[..], &[("model", model.into())]].concat());
    alone.chain(together).collect()
}

#[test]
fn the_engines_agree_step_for_step() {
    let odd = [("T", 9.into()), ("K", 3.into()), ("dims", 3.into()), ("hidden", 37.into()), ("epochs", 7.into())];
    let limits = [("mean_limit", 0.1.into()), ("clip", 0.01.into()), ("drift_interval", 3.into())];
    let bare = [("T", 1.into()), ("K", 1.into()), ("noise_inputs", 0.into()), ("critic_learning_rate", 0.0.into())];
    let plain = [&[][..], &odd, &limits, &bare].map(<[_]>::to_vec);
    for changes in plain.into_iter().chain(questions()) {
        let condition = condition(&[&changes[..], &[("episodes", 12.into())]].concat());
        for (mut torch, mut native) in
            on_torch(&condition, &[0, 1, 2]).into_iter().zip(on_native(&condition, &[0, 1, 2]))
        {
            let gap = largest_gap(&rewards(&torch), &rewards(&native));
            assert!(gap < 1e-3, "{changes:?}: rewards differ by {gap}");
            let [a, b] = [&torch, &native].map(|report| metric(report, "note_error_deterministic"));
            assert!((a - b).abs() < 1e-4, "{changes:?}: {a} and {b}");
            let [a, b] = [&mut torch, &mut native].map(|report| Tensors::from_file(&weights(report)).unwrap());
            for name in ["actor.0.weight", "actor.0.bias", "actor.2.weight", "critic.0.weight", "critic.2.bias"] {
                let [a, b] = [&a, &b].map(|file| file.get::<f32>(name).unwrap_or_default());
                assert_eq!(a.len(), b.len(), "{changes:?}: {name}");
                let gap = if a.is_empty() { 0.0 } else { largest_gap(&a, &b) };
                assert!(gap < 1e-4, "{changes:?}: {name} differs by {gap}");
            }
        }
    }
}

#[test]
fn the_engines_agree_in_distribution() {
    // Other seeds for each, and a time at which learning is steepest, so that a small difference of pace shows.
    let condition = condition(&[("episodes", 300.into()), ("evaluation_episodes", 5.into())]);
    let samples = [on_torch(&condition, &Vec::from_iter(0..48)), on_native(&condition, &Vec::from_iter(100..500))];
    let [(torch, torch_error), (native, native_error)] = samples.map(|reports| {
        let (finals, count): (Vec<_>, _) =
            (reports.iter().map(|it| metric(it, "final_reward")).collect(), reports.len() as f64);
        let mean = finals.iter().sum::<f64>() / count;
        (mean, (finals.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt())
    });
    let error = torch_error.hypot(native_error);
    assert!((torch - native).abs() < 3.3 * error && error < 0.01 * native.abs(), "{torch} and {native} ± {error}");
}

#[test]
fn a_member_that_diverges_spoils_no_other() {
    let condition = condition(&[("episodes", 20.into())]);
    let (parameters, seeds) = (Parameters::from_values(&condition), [0, 1, 2]);
    let tutor = first_tutor(&parameters, &mut Impatient::default()).unwrap();
    let mut runs = Runs::new(&BENCH, &parameters, &tutor, &seeds);
    runs.advance();
    let mut poisoned = runs.save(0).unwrap();
    poisoned.insert("critic.mean.2.bias", &[1], &[f32::NAN]);
    runs.restore(0, &poisoned).unwrap();
    let reports = finished(drive(&mut runs, &seeds, &mut Impatient::default())).unwrap();
    assert!(metric(&reports[0], "final_reward").is_nan());
    for (report, healthy) in reports.iter().zip(on_torch(&condition, &seeds)).skip(1) {
        assert_eq!((&report.metrics, &report.curve), (&healthy.metrics, &healthy.curve));
    }
}

#[test]
fn a_cohort_resumes_to_the_same_bits_and_from_unequal_checkpoints() {
    let (condition, seeds) = (condition(&[("episodes", 40.into()), ("evaluation_episodes", 9.into())]), [4, 5, 6]);
    let (straight, mut host) = (on_torch(&condition, &seeds), Impatient { patience: 7, ..Impatient::default() });
    let resumed = (0..8).find_map(|_| finished(train(&BENCH, &condition, &seeds, &mut host))).unwrap();
    assert_eq!(host.polls, 49);
    for (resumed, straight) in resumed.iter().zip(&straight) {
        assert_eq!((&resumed.metrics, &resumed.curve), (&straight.metrics, &straight.curve));
    }

    assert!(finished(train(&BENCH, &condition, &[5], &mut host)).is_none());
    host.patience = 0;
    for (resumed, straight) in finished(train(&BENCH, &condition, &seeds, &mut host)).unwrap().iter().zip(&straight) {
        assert!(largest_gap(&rewards(resumed), &rewards(straight)) < 0.01);
    }
}

#[test]
fn every_option_resumes_to_the_same_bits() {
    for changes in questions() {
        let condition =
            condition(&[&changes[..], &[("episodes", 9.into()), ("evaluation_episodes", 1.into())]].concat());
        let mut host = Impatient { patience: 4, ..Impatient::default() };
        assert!(finished(train(&BENCH, &condition, &[1, 2], &mut host)).is_none());
        let resumed = (0..3).find_map(|_| finished(train(&BENCH, &condition, &[1, 2], &mut host))).unwrap();
        for (resumed, straight) in resumed.iter().zip(on_torch(&condition, &[1, 2])) {
            assert_eq!((&resumed.metrics, &resumed.curve), (&straight.metrics, &straight.curve), "{changes:?}");
        }
    }
}
