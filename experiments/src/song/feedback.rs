//! What the learner is told of its errors: how often, how late and how surely.

use fearless_simd::Level;

use super::{Parameters, PerNote};
use crate::random::Stream;
use crate::tensors::{Damaged, Tensors};

pub struct Feedback {
    /// Notes in a segment.
    length: usize,
    /// For each segment, the note at which its reward arrives, and the reward's weight there.
    arrivals: Vec<(usize, f32)>,
    /// `None` if every reward is given.
    lottery: Option<Lottery>,
}

/// A reward is given if the draw at its segment's last note, from U(−1, 1), is below the threshold.
struct Lottery {
    stream: Stream,
    draws: PerNote,
    threshold: f32,
}

impl Feedback {
    pub fn new(level: Level, parameters: &Parameters, seed: u64) -> Self {
        let Parameters { notes, segments, reward_delay, reward_probability, gamma, .. } = *parameters;
        let length = notes / segments;
        // One that is due after the song comes with the last note, discounted for the rest of its wait.
        let arrival = |segment: usize| {
            let due = segment * length + length - 1 + reward_delay;
            let note = due.min(notes - 1);
            (note, libm::pow(gamma.into(), (due - note) as f64) as f32)
        };
        let lottery = (reward_probability < 1.0).then(|| Lottery {
            stream: Stream::new(level, seed, "payment"),
            draws: PerNote::zeros(notes, 1),
            threshold: 2.0 * reward_probability - 1.0,
        });
        Self { length, arrivals: (0..segments).map(arrival).collect(), lottery }
    }

    /// Each column of `rewards` answers that of `errors`. The bonus is part of the last segment's reward.
    pub fn give(&mut self, errors: &PerNote, bonus: f32, rewards: &mut PerNote) {
        rewards.lanes_mut().fill(Default::default());
        if let Some(Lottery { stream, draws, .. }) = &mut self.lottery {
            stream.uniform(1.0, draws.lanes_mut());
        }
        for (segment, &(arrival, weight)) in self.arrivals.iter().enumerate() {
            let notes = segment * self.length..(segment + 1) * self.length;
            if self.lottery.as_ref().is_some_and(|it| it.draws.get(notes.end - 1, 0) >= it.threshold) {
                continue;
            }
            let bonus = if notes.end == errors.notes() { bonus } else { 0.0 };
            for channel in 0..errors.columns() {
                let error: f32 = notes.clone().map(|note| errors.get(note, channel)).sum();
                rewards.set(arrival, channel, rewards.get(arrival, channel) + weight * (bonus - error));
            }
        }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        self.lottery.iter().for_each(|it| it.stream.save(tensors));
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.lottery.iter_mut().try_for_each(|it| it.stream.restore(tensors))
    }
}
