//! Parameters, refusals, metrics and the exhibit.

use std::collections::HashSet;
use std::ops::Bound;

use syrinx_experiments::song::Song;
use syrinx_experiments::{ENGINES, Experiment, Outcome, Setup, Signal};
use syrinx_sweep::{Kind, Value};

use crate::support::{Worker, condition, metric, rewards, run};

#[test]
fn names_are_unique_and_a_run_reports_the_declared_metrics() {
    let (declaration, report) = (Song.declaration(), run("episodes=1 evaluation_episodes=1", 0));
    let metrics: Vec<_> = declaration.metrics.iter().map(|it| it.name.as_str()).collect();
    assert_eq!(report.metrics.iter().map(|(name, _)| name).collect::<Vec<_>>(), metrics);
    let mut seen = HashSet::new();
    for name in declaration.parameters.iter().map(|it| it.name.as_str()).chain(metrics) {
        assert!(seen.insert(name.to_lowercase()), "{name}");
    }
    assert_eq!(metric(&report, "final_reward"), Some(rewards(&report)[0]));
    assert!((metric(&report, "noise_floor").unwrap() - 0.6169).abs() < 5e-5);
}

#[test]
fn a_criterion_needs_a_full_window_above_it() {
    let report = run("T=4 K=4 episodes=600 fixed_criterion=-1000", 0);
    let first = rewards(&report).windows(50).position(|window| window.iter().sum::<f64>() / 50.0 > -6.0).unwrap();
    assert_eq!(metric(&report, "criterion_reward"), Some(-6.0));
    assert_eq!(metric(&report, "episodes_to_criterion"), Some(first as f64 + 50.0));
    assert_eq!(metric(&report, "episodes_to_fixed_criterion"), Some(50.0));
    for (episodes, expected) in [(1, None), (49, None), (50, Some(50.0))] {
        let report = run(&format!("episodes={episodes} fixed_criterion=-1000"), 0);
        assert_eq!(metric(&report, "episodes_to_fixed_criterion"), expected, "{episodes}");
        assert_eq!(metric(&report, "episodes_to_criterion"), None);
    }
}

#[test]
fn what_cannot_run_is_refused_with_a_remedy() {
    for (settings, parameter, remedy) in [
        ("T=12 K=8", "K", "1, 2, 3, 4, 6, 12"),
        ("T=4 K=8", "K", "1, 2, 4"),
        ("tutor_amplitude=2", "tutor_amplitude", "note_limit"),
        ("T=1 K=1 normalise_advantages=true", "normalise_advantages", "raise `T`"),
        ("T=4096 hidden=16384", "hidden", "lower `hidden`"),
        ("epochs=1000 hidden=16384", "hidden", "`epochs`"),
    ] {
        let refusal = Song.assess(&condition(settings)).unwrap_err();
        assert!(refusal.parameters[0] == parameter && refusal.remedy.contains(remedy), "{settings}: {refusal:?}");
    }
}

#[test]
fn each_end_of_each_range_is_refused_or_runs() {
    let mut trainer = (ENGINES[0].start)(&Setup::default()).unwrap();
    for (position, parameter) in Song.declaration().parameters.iter().enumerate() {
        let ends = match &parameter.kind {
            Kind::Integer(range) => [Value::Integer(*range.start()), Value::Integer(*range.end())],
            Kind::Float(Bound::Included(low), Bound::Included(high)) => [Value::Float(*low), Value::Float(*high)],
            _ => continue,
        };
        for end in ends {
            let applies = parameter.only_when.iter().filter(|(_, values)| values[0] != Value::Null);
            let applies: String = applies.map(|(other, values)| format!("{other}={}", values[0])).collect();
            let mut condition = condition(&format!("K=1 episodes=3 evaluation_episodes=1 hidden=5 {applies}"));
            condition[position] = end.clone();
            if Song.assess(&condition).is_ok_and(|demand| demand.seconds < 0.1) {
                let outcome = trainer.train(&condition, &[u64::MAX], &mut Worker::always(Signal::Continue)).remove(0);
                let Outcome::Finished(report) = outcome else { panic!("{} = {end}", parameter.name) };
                assert!(metric(&report, "final_reward").unwrap().is_finite(), "{} = {end}", parameter.name);
                assert!(report.artifacts.is_empty(), "weights are kept only on request");
            }
        }
    }
}

#[test]
fn the_tutor_is_a_ramp() {
    let exhibit = Song.exhibits(&condition("T=3 K=1 dims=2"), &mut Worker::always(Signal::Continue)).unwrap().remove(0);
    let expected = [(1, 1, -1.0), (1, 2, -1.0), (2, 1, 0.0), (2, 2, 0.0), (3, 1, 1.0), (3, 2, 1.0)];
    assert_eq!(
        exhibit.rows,
        expected.map(|(note, dimension, value)| [Value::Integer(note), Value::Integer(dimension), Value::Float(value)])
    );
}
