//! Random choices that depend on a seed and a purpose alone, and whose whole state is one count.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::tensors::{Damaged, Tensors};

pub struct Dice {
    purpose: &'static str,
    key: u128,
    rolls: u64,
}

impl Dice {
    pub fn new(seed: u64, purpose: &'static str) -> Self {
        Self { purpose, key: xxh3_128_with_seed(purpose.as_bytes(), seed), rolls: 0 }
    }

    fn roll(&mut self) -> u64 {
        self.rolls += 1;
        xxh3_64_with_seed([self.key, self.rolls.into()].map(u128::to_le_bytes).as_flattened(), 0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((u128::from(self.roll()) * limit as u128) >> 64) as usize
    }

    /// From U[0, 1).
    pub fn fraction(&mut self) -> f64 {
        (self.roll() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last + 1)));
    }

    /// `count` different numbers below `limit`, every such set being as likely (Floyd's algorithm).
    pub fn distinct(&mut self, count: usize, limit: usize) -> Vec<usize> {
        let mut chosen = Vec::with_capacity(count);
        for largest in limit - count..limit {
            let candidate = self.below(largest + 1);
            chosen.push(if chosen.contains(&candidate) { largest } else { candidate });
        }
        chosen
    }

    pub fn save(&self, tensors: &mut Tensors) {
        tensors.insert_scalar(format!("dice.{}", self.purpose), self.rolls);
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        tensors.scalar(&format!("dice.{}", self.purpose)).map(|rolls| self.rolls = rolls)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn every_order_and_every_subset_is_as_likely() {
        let order = |dice: &mut Dice| {
            let mut items = vec![0, 1, 2];
            dice.shuffle(&mut items);
            items
        };
        let subset = |dice: &mut Dice| {
            let mut items = dice.distinct(2, 4);
            items.sort_unstable();
            items
        };
        for draw in [order, subset] {
            let (mut dice, mut counts) = (Dice::new(0, "test"), HashMap::<_, f64>::new());
            (0..60_000).for_each(|_| *counts.entry(draw(&mut dice)).or_default() += 1.0);
            let chi_squared: f64 = counts.values().map(|count| (count - 10_000.0).powi(2) / 10_000.0).sum();
            assert!(counts.len() == 6 && chi_squared < 20.5, "past the 0.1% point: {counts:?}");
        }
    }
}
