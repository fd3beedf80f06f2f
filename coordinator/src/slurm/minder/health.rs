//! How far a pool is still trusted to give workers.

use std::time::Duration;

/// A pool is given up when its setbacks in a row weigh this much.
const HOPELESS: u32 = 12;
pub const GRAVE: u32 = 4;
/// For a full queue, a busy controller, or a worker that did join. Those get more tries, which also gives the
/// scheduler the time to set aside a run that kills its workers.
pub const SLIGHT: u32 = 1;

/// A pool gets no more jobs after this many have trained to their end for nothing, with no progress meanwhile.
const MOST_WASTED: u32 = 3;

/// In units of the shortest.
const LONGEST_BACK_OFF: u32 = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    pub what: String,
    /// The job whose log says more. A refusal has none.
    pub job: Option<u64>,
}

#[derive(Default)]
pub struct Health {
    weight: u32,
    rounds: u32,
    resume: Duration,
    last: Option<Setback>,
    /// The jobs that fail between two listings are one setback.
    is_struck: bool,
    wasted: u32,
    last_wasted: Option<Setback>,
}

impl Health {
    pub fn begin_round(&mut self) {
        self.is_struck = false;
    }

    /// Returns whether it is news. The first retry is at once.
    pub fn strike(&mut self, weight: u32, setback: &Setback, now: Duration, shortest_back_off: Duration) -> bool {
        if std::mem::replace(&mut self.is_struck, true) {
            return false;
        }
        self.resume = now + shortest_back_off * ((1 << self.rounds.min(16)) - 1).min(LONGEST_BACK_OFF);
        (self.weight, self.rounds) = (self.weight + weight, self.rounds + 1);
        self.last.replace(setback.clone()).as_ref() != Some(setback)
    }

    /// Returns whether it is news.
    pub fn note_waste(&mut self, setback: &Setback) -> bool {
        self.wasted += 1;
        self.last_wasted.replace(setback.clone()).is_none()
    }

    pub fn note_submission(&mut self) {
        self.last.take_if(|setback| setback.job.is_none());
    }

    pub fn note_sound_worker(&mut self) {
        *self = Self { wasted: self.wasted, last_wasted: self.last_wasted.take(), ..Self::default() };
    }

    pub fn note_progress(&mut self) {
        (self.wasted, self.last_wasted) = (0, None);
    }

    pub fn may_submit(&self, now: Duration) -> bool {
        now >= self.resume && self.wasted < MOST_WASTED
    }

    /// A pool whose jobs keep dying gets one at a time. A refusal costs no job, so it needs no such care.
    pub fn is_on_trial(&self) -> bool {
        self.rounds >= 2 && self.last.as_ref().is_some_and(|it| it.job.is_some())
    }

    pub fn is_hopeless(&self) -> bool {
        self.weight >= HOPELESS || self.wasted >= MOST_WASTED
    }

    pub fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.last.iter().chain(&self.last_wasted)
    }
}
