//! The test with frozen weights, and what a run reports.

use syrinx_sweep::{Metric, Value, ValueType};

use super::dqn::best;
use super::game::{Action, CATEGORIES, FACINGS, Game, Rules};
use super::stimuli::{NUMBERS, Shuffled, sound};
use super::{Dice, Parameters, Progress, TOKENS};
use crate::Report;

pub(super) const REWARD: &str = "reward";
pub(super) const ACCURACY: &str = "accuracy";
const UPDATES: &str = "updates";

/// In the order of [`kind`].
const KINDS: [&str; 4] = ["offset_trained", "offset_novel", "onset_trained", "onset_novel"];

pub(super) fn metrics() -> Vec<Metric> {
    let meaning =
        |name: &str| format!("Share of {} tokens hit or classified rightly in the test.", name.replace('_', ", "));
    let updates = Metric::new(UPDATES, ValueType::Integer, "Steps of gradient descent.");
    KINDS.iter().map(|name| Metric::float(name, &meaning(name))).chain([updates]).collect()
}

fn kind(token: usize, trained: &[usize]) -> usize {
    2 * usize::from(sound(token).category >= CATEGORIES / 2) + usize::from(!trained.contains(&(token % NUMBERS)))
}

/// `outputs` are the frozen network's for every token: by facing and action for DQN, and otherwise by category.
pub fn report(parameters: &Parameters, seed: u64, progress: &Progress, outputs: &[f32]) -> Report {
    let (trained, dqn) = (parameters.trained(), parameters.dqn());
    let mut tallies = [(0u64, 0u64); KINDS.len()];
    let marks = match dqn {
        Some(settings) => play(parameters, settings.rules, seed, outputs),
        None => {
            let mark = |(token, outputs)| (u64::from(best(outputs) == sound(token).category), 1);
            outputs.chunks(CATEGORIES).enumerate().map(mark).collect()
        }
    };
    for (token, (right, shown)) in marks.into_iter().enumerate() {
        let tally = &mut tallies[kind(token, &trained)];
        *tally = (tally.0 + right, tally.1 + shown);
    }
    let diverged = progress.has_diverged() || outputs.iter().any(|output| !output.is_finite());
    let shares =
        tallies.map(|(right, shown)| Value::Float(if diverged { f64::NAN } else { right as f64 / shown as f64 }));
    let metrics = KINDS.into_iter().zip(shares).chain([(UPDATES, progress.updates().into())]);
    Report {
        metrics: metrics.map(|(name, value)| (name.into(), value)).collect(),
        curve: progress.curve(ACCURACY, dqn.map(|_| REWARD)),
        ..Report::default()
    }
}

/// For each token, how often greedy play hit its alien and how often it came.
fn play(parameters: &Parameters, rules: Rules, seed: u64, values: &[f32]) -> Vec<(u64, u64)> {
    let policy: Vec<_> = values.chunks(Action::ALL.len()).map(|values| Action::ALL[best(values)]).collect();
    let deck = Shuffled { tokens: (0..TOKENS).collect(), repeats: parameters.test_repeats.unwrap_or_default() };
    let (mut dice, mut marks) = (Dice::new(seed, "testing"), vec![(0, 0); TOKENS]);
    for _ in 0..parameters.test_episodes.unwrap_or_default() {
        let mut game = Game::new(rules, &deck, &mut dice);
        game.sounds().iter().for_each(|sound| marks[sound.token].1 += 1);
        while let Some(view) = game.view() {
            marks[view.token].0 += u64::from(game.play(policy[view.token * FACINGS + view.facing]).hit);
        }
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values of a player who takes the shortest way to where it believes that each token's alien is.
    fn scripted(believed: impl Fn(usize) -> usize) -> Vec<f32> {
        let action = |token, facing| match (2 * believed(token) + FACINGS - facing) % FACINGS {
            0 => Action::Shoot,
            1..=4 => Action::Right,
            _ => Action::Left,
        };
        let chosen = (0..TOKENS).flat_map(|token| (0..FACINGS).map(move |facing| (token, facing)));
        chosen
            .flat_map(|(token, facing)| Action::ALL.map(|it| f32::from(u8::from(it == action(token, facing)))))
            .collect()
    }

    fn scores(parameters: &Parameters, outputs: &[f32]) -> Vec<f64> {
        let metrics = report(parameters, 0, &Progress::new(1), outputs).metrics;
        metrics[..4].iter().map(|(_, value)| value.as_float().unwrap()).collect()
    }

    #[test]
    fn a_perfect_player_scores_one_and_each_mistake_counts_in_its_place() {
        // Wrong about a trained offset token, two novel offset tokens and three novel onset tokens.
        let mistaken = |token| (sound(token).category + usize::from([3, 1, 12, 23, 24, 42].contains(&token))) % 4;
        let expected = [7.0 / 8.0, 12.0 / 14.0, 1.0, 11.0 / 14.0];
        for shots in ["one", "many"] {
            let parameters = Parameters::with(&[("shots", shots.into())]);
            assert_eq!(scores(&parameters, &scripted(|token| sound(token).category)), [1.0; 4]);
            assert_eq!(scores(&parameters, &scripted(mistaken)), expected);
        }
        let answers = (0..TOKENS).flat_map(|token| (0..4).map(move |it| f32::from(u8::from(it == mistaken(token)))));
        assert_eq!(
            scores(&Parameters::with(&[("model", "supervised".into())]), &answers.collect::<Vec<_>>()),
            expected
        );
    }

    #[test]
    fn a_network_that_gives_nan_has_no_score() {
        let mut outputs = scripted(|token| sound(token).category);
        outputs[100] = f32::NAN;
        assert!(scores(&Parameters::with(&[]), &outputs).iter().all(|score| score.is_nan()));
    }
}
