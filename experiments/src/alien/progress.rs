//! How far a learner has got, and its curves.

use crate::Curve;
use crate::tensors::{Damaged, Tensors};

pub(super) const LOSS: &str = "loss";

/// What an episode has added up to. Floats count exactly this far, and let a checkpoint hold one array.
#[derive(Clone, Copy, Default)]
struct Tally {
    tokens: f64,
    right: f64,
    updates: f64,
    loss: f64,
}

pub struct Progress {
    episodes: usize,
    finished: Vec<Tally>,
    current: Tally,
}

impl Progress {
    pub fn new(episodes: usize) -> Self {
        Self { episodes, finished: Vec::new(), current: Tally::default() }
    }

    /// The number of finished episodes.
    pub fn episode(&self) -> usize {
        self.finished.len()
    }

    pub fn has_diverged(&self) -> bool {
        !self.current.loss.is_finite()
    }

    pub fn is_over(&self) -> bool {
        self.has_diverged() || self.episode() == self.episodes
    }

    pub fn updates(&self) -> i64 {
        self.finished.iter().chain([&self.current]).map(|tally| tally.updates as i64).sum()
    }

    pub fn add_right(&mut self, count: usize) {
        self.current.right += count as f64;
    }

    pub fn add_update(&mut self, loss: f32) {
        self.current.updates += 1.0;
        self.current.loss += f64::from(loss);
    }

    pub fn end_episode(&mut self, tokens: usize) {
        if !self.has_diverged() {
            self.finished.push(Tally { tokens: tokens as f64, ..std::mem::take(&mut self.current) });
        }
    }

    /// The loss, and the tokens got right as a `share` and perhaps as a `count`. After divergence all are NaN.
    pub fn curve(&self, share: &'static str, count: Option<&'static str>) -> Curve {
        let column = |name: &'static str, value: fn(&Tally) -> Option<f64>| {
            let mut values: Vec<_> = self.finished.iter().map(value).collect();
            values.resize(self.episodes, Some(f64::NAN));
            (name.into(), values)
        };
        let mut columns = vec![
            column(LOSS, |it| (it.updates > 0.0).then(|| it.loss / it.updates)),
            column(share, |it| Some(it.right / it.tokens)),
        ];
        columns.extend(count.map(|name| column(name, |it| Some(it.right))));
        Curve { steps: (1..=self.episodes as i64).collect(), columns, labels: Vec::new() }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        let tallies = self.finished.iter().chain([&self.current]);
        let rows: Vec<_> = tallies.map(|it| [it.tokens, it.right, it.updates, it.loss]).collect();
        tensors.insert("progress", &[rows.len(), 4], rows.as_flattened());
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        let tally = |&[tokens, right, updates, loss]: &[f64; 4]| Tally { tokens, right, updates, loss };
        self.finished = tensors.get("progress")?.as_chunks().0.iter().map(tally).collect();
        self.current = self.finished.pop().unwrap_or_default();
        Ok(())
    }
}
