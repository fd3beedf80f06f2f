//! The test with frozen weights, and what a run reports.

use std::io;

use syrinx_sweep::{Metric, MetricKind, Value, ValueType};

use super::abx::Tally;
use super::cast::Role;
use super::{Model, Recordings};
use crate::Report;
use crate::alien::dqn::best;
use crate::alien::{Dice, Progress};

/// The ABX metric of each layer, from the features to the phone layer.
pub const LAYERS: [&str; 5] = ["abx_features", "abx_layer_1", "abx_layer_2", "abx_layer_3", "abx"];
const PHONE_LAYER: usize = LAYERS.len() - 1;

/// Accuracy is taken on this many tokens at most, which leaves a standard error under 0.006.
const MOST_CLASSIFIED: usize = 8192;

/// A listener in evaluation mode.
pub trait Ear {
    /// A row for each token, at a place in [`LAYERS`].
    fn hear(&self, tokens: &[usize], layer: usize) -> io::Result<Vec<f32>>;

    /// Whether the largest node of the phone layer is each token's own.
    fn is_right(&self, recordings: &Recordings, tokens: &[usize]) -> io::Result<Vec<bool>> {
        let outputs = self.hear(tokens, PHONE_LAYER)?;
        let rows = outputs.chunks(outputs.len() / tokens.len());
        Ok(rows.zip(tokens).map(|(row, &token)| best(row) == recordings.phone(token)).collect())
    }
}

pub(super) fn metrics() -> Vec<Metric> {
    let places =
        ["the features", "the first convolution", "the second convolution", "the third convolution", "the phone layer"];
    let layers = LAYERS.iter().zip(places).rev();
    let abx = layers
        .map(|(name, place)| Metric::float(name, &format!("r/l ABX on the test speakers at {place}; chance is 0.5.")));
    let reference = |metric| Metric { kind: MetricKind::Reference, ..metric };
    abx.chain([
        Metric::float("abx_before", "`abx` of the native listener that this run started from."),
        Metric::float(
            "native_accuracy",
            "Share of the native language's training tokens whose own node is the largest, new nodes included.",
        ),
        Metric::float("validation_accuracy", "The same for its validation speakers, if there are any."),
        Metric::new("updates", ValueType::Integer, "Steps of gradient descent in this run."),
        reference(Metric::new("triples", ValueType::Integer, "The triples behind each ABX score.")),
        reference(Metric::new("synthetic", ValueType::Bool, "Whether the corpus is synthesised speech.")),
    ])
    .collect()
}

pub(super) fn curves() -> Vec<Metric> {
    vec![
        Metric::float(
            "accuracy",
            "Share of the episode's tokens that were hit, or classified rightly. A native listener's episode is an epoch.",
        ),
        Metric::float("reward", "Aliens hit in the episode, while exploring. DQN only."),
        Metric::float("loss", "Mean loss of the episode's updates, without the consolidation penalty."),
    ]
}

/// A listener and what it is tested on.
pub struct Scores<'a> {
    pub ear: &'a dyn Ear,
    pub recordings: &'a Recordings,
}

impl Scores<'_> {
    fn tally(&self, layer: usize) -> io::Result<Tally> {
        let mut tally = Tally::default();
        for (_, tokens) in self.recordings.tested() {
            tally.add_speaker(&self.recordings.items(tokens), &self.ear.hear(tokens, layer)?);
        }
        Ok(tally)
    }

    pub fn abx(&self) -> io::Result<f64> {
        Ok(self.tally(PHONE_LAYER)?.score())
    }

    /// Every run is asked about the same tokens.
    fn accuracy(&self, role: Role) -> io::Result<Option<f64>> {
        let mut tokens = self.recordings.with_role(role, self.recordings.language);
        Dice::new(0, "accuracy").shuffle(&mut tokens);
        tokens.truncate(MOST_CLASSIFIED);
        let marks = (!tokens.is_empty()).then(|| self.ear.is_right(self.recordings, &tokens)).transpose()?;
        Ok(marks.map(|marks| marks.iter().filter(|it| **it).count() as f64 / marks.len() as f64))
    }

    pub fn report(&self, model: Model, progress: &Progress, before: Option<f64>) -> io::Result<Report> {
        let tallies = (0..LAYERS.len()).map(|layer| self.tally(layer)).collect::<io::Result<Vec<_>>>()?;
        let diverged = progress.has_diverged() || tallies[PHONE_LAYER].score().is_nan();
        let measured = |score: Option<f64>| Value::from(score.map(|score| if diverged { f64::NAN } else { score }));
        let abx = LAYERS.into_iter().zip(tallies.iter().map(|tally| measured(Some(tally.score()))));
        let metrics = abx.chain([
            ("abx_before", before.into()),
            ("native_accuracy", measured(self.accuracy(Role::Training)?)),
            ("validation_accuracy", measured(self.accuracy(Role::Validation)?)),
            ("updates", progress.updates().into()),
            ("triples", (tallies[PHONE_LAYER].triples as i64).into()),
            ("synthetic", self.recordings.features.is_synthetic().into()),
        ]);
        Ok(Report {
            metrics: metrics.map(|(name, value)| (name.into(), value)).collect(),
            curve: progress.curve("accuracy", (model == Model::Dqn).then_some("reward")),
            ..Report::default()
        })
    }
}
