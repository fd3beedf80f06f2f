//! The learner that is told each sound's category. It hears the episodes that the game would deal.

use super::game::{Deck, Sound};
use super::{Dice, Progress};
use crate::tensors::{Damaged, Tensors};

/// How a batch went, before the update that it led to.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub loss: f32,
    pub right: usize,
}

/// A network for each member of a cohort.
pub trait Classifiers {
    /// Updates each member on its batch. One whose batch is empty stays as it is; the others' are equally long.
    fn learn(&mut self, batches: &[&[Sound]]) -> Vec<Marks>;
}

/// All of one member but its network.
pub struct Pupil {
    dealing: Dice,
    pub progress: Progress,
}

/// One episode for each pupil that has not finished.
pub fn episode(pupils: &mut [Pupil], networks: &mut dyn Classifiers, deck: &dyn Deck, batch_size: usize) {
    let deal = |pupil: &mut Pupil| if pupil.progress.is_over() { Vec::new() } else { deck.deal(&mut pupil.dealing) };
    let dealt: Vec<_> = pupils.iter_mut().map(deal).collect();
    let length = dealt.iter().map(Vec::len).max().unwrap_or(0);
    for place in 0..length.div_ceil(batch_size) {
        let batches: Vec<_> = dealt.iter().map(|it| it.chunks(batch_size).nth(place).unwrap_or_default()).collect();
        for (pupil, marks) in pupils.iter_mut().zip(networks.learn(&batches)).filter(|it| !it.0.progress.is_over()) {
            pupil.progress.add_update(marks.loss);
            pupil.progress.add_right(marks.right);
        }
    }
    pupils.iter_mut().filter(|pupil| !pupil.progress.is_over()).for_each(|pupil| pupil.progress.end_episode(length));
}

impl Pupil {
    pub fn new(episodes: usize, seed: u64) -> Self {
        Self { dealing: Dice::new(seed, "dealing"), progress: Progress::new(episodes) }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        self.dealing.save(tensors);
        self.progress.save(tensors);
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.dealing.restore(tensors)?;
        self.progress.restore(tensors)
    }
}
