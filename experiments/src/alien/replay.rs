//! The replay memory: the latest transitions, sampled uniformly.

use std::collections::VecDeque;

use super::Dice;
use super::game::{Action, FACINGS, Transition, View};
use crate::tensors::{Damaged, Tensors};

const NAME: &str = "memory";

pub struct Replay {
    capacity: usize,
    transitions: VecDeque<Transition>,
}

impl Replay {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, transitions: VecDeque::new() }
    }

    pub fn push(&mut self, transition: Transition) {
        if self.transitions.len() == self.capacity {
            self.transitions.pop_front();
        }
        self.transitions.push_back(transition);
    }

    /// Without replacement; nothing until there are enough.
    pub fn sample(&self, count: usize, dice: &mut Dice) -> Vec<Transition> {
        if self.transitions.len() < count {
            return Vec::new();
        }
        dice.distinct(count, self.transitions.len()).into_iter().map(|place| self.transitions[place]).collect()
    }

    pub fn save(&self, tensors: &mut Tensors) {
        let view = |view: View| (view.token * FACINGS + view.facing) as u32;
        let row = |it: &Transition| [view(it.view), it.action as u32, it.hit.into(), it.next.map_or(u32::MAX, view)];
        let rows: Vec<_> = self.transitions.iter().map(row).collect();
        tensors.insert(NAME, &[rows.len(), 4], rows.as_flattened());
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        let view = |packed: u32| View { token: packed as usize / FACINGS, facing: packed as usize % FACINGS };
        let transition = |&[seen, action, hit, next]: &[u32; 4]| Transition {
            view: view(seen),
            action: Action::ALL[action as usize],
            hit: hit == 1,
            next: (next != u32::MAX).then(|| view(next)),
        };
        self.transitions = tensors.get(NAME)?.as_chunks().0.iter().map(transition).collect();
        Ok(())
    }
}
