//! What many seeds learn, against a separate implementation of the same experiment, which ran ten of each condition.

use crate::support::{metric, run};

/// T, K, episodes; then its seeds that reached the criterion, their mean episode, and the mean final reward.
const SEPARATE: [(u32, u32, u32, u32, Option<f64>, f64); 11] = [
    (8, 8, 5000, 10, Some(425.0), -3.97),
    (8, 4, 5000, 10, Some(764.0), -11.56),
    (8, 2, 20_000, 0, None, -20.33),
    (8, 1, 20_000, 0, None, -22.40),
    (4, 1, 5000, 0, None, -10.73),
    (4, 2, 5000, 9, Some(772.0), -7.36),
    (4, 4, 5000, 10, Some(434.0), -1.58),
    (16, 1, 5000, 0, None, -40.34),
    (16, 2, 5000, 0, None, -35.93),
    (16, 4, 5000, 1, None, -29.09),
    (16, 8, 5000, 10, Some(745.0), -20.72),
];

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)).sqrt())
}

fn check(conditions: usize, seeds: u64) {
    let standard_error = |deviation: f64| deviation * (0.1 + 1.0 / seeds as f64).sqrt();
    for (notes, segments, episodes, reached, episode, reward) in SEPARATE.into_iter().take(conditions) {
        let settings = format!("T={notes} K={segments} episodes={episodes}");
        let names = ["episodes_to_criterion", "final_reward", "note_error", "note_error_deterministic"];
        let measure = |seed| {
            let report = run(&settings, seed);
            names.map(|name| metric(&report, name))
        };
        let runs = std::thread::scope(|scope| {
            let first_half = scope.spawn(|| (0..seeds / 2).map(measure).collect());
            let second_half = (seeds / 2..seeds).map(measure).collect::<Vec<_>>();
            [first_half.join().unwrap(), second_half].concat()
        });
        let [times, rewards, errors, deterministic] =
            [0, 1, 2, 3].map(|it| runs.iter().filter_map(|run| run[it]).collect::<Vec<_>>());
        let summaries = [&times, &rewards, &errors, &deterministic].map(|values| mean_and_deviation(values));
        println!("{settings}: {} of {seeds} reached; {names:?} = {summaries:.3?}", times.len());

        let share = (times.len() as f64 + f64::from(reached)) / (seeds as f64 + 10.0);
        let gap = times.len() as f64 / seeds as f64 - f64::from(reached) / 10.0;
        assert!(
            gap.abs() <= 3.5 * standard_error((share * (1.0 - share)).sqrt()),
            "{settings}: {} reached",
            times.len()
        );
        let deterministic = (notes == segments && notes == 8).then_some(0.163);
        for (expected, (mean, deviation)) in [episode, Some(reward), None, deterministic].into_iter().zip(summaries) {
            if let Some(expected) = expected {
                assert!(
                    (mean - expected).abs() < 3.5 * standard_error(deviation),
                    "{settings}: {mean}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn dense_reward_is_learned_as_in_a_separate_implementation() {
    check(2, 10);
}

#[test]
#[ignore = "takes over two minutes"]
fn two_hundred_seeds_of_the_papers_grid_agree_with_a_separate_implementation() {
    check(SEPARATE.len(), 200);
}
