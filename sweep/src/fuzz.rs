//! Seeded damage to files, for the tests of every crate's parsers.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// `count` seeds, or as many times that as `SYRINX_FUZZ` says.
pub fn seeds(count: u64) -> Range<u64> {
    0..count * std::env::var("SYRINX_FUZZ").map_or(1, |it| it.parse().expect("SYRINX_FUZZ is a whole number"))
}

/// Separated by bars.
const SPLINTERS: &str = "\"|'|\n|\r| |\t|#|-|+|[|]|{|}|!|;|,|.|=|:|\\|é|あ|\u{feff}|1e308|nan|NaN|inf|0|-1|0.5|null|true|\
                         _B|tcl|9223372036854775807|99999999999999999999|\0\0\0\0";

pub struct Random {
    seed: u64,
    rolls: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, rolls: 0 }
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.rolls += 1;
        (xxh3_64_with_seed(&self.rolls.to_le_bytes(), self.seed) % count as u64) as usize
    }

    /// A few changes within the first `reach` bytes.
    pub fn damage(&mut self, bytes: &[u8], reach: usize) -> Vec<u8> {
        let (splinters, mut bytes) = (Vec::from_iter(SPLINTERS.split('|')), bytes.to_vec());
        for _ in 0..=self.below(3) {
            let [start, elsewhere] = [(); 2].map(|()| self.below(bytes.len().min(reach) + 1));
            let end = bytes.len().min(start + self.below(6));
            match self.below(10) {
                0 => bytes.truncate(start),
                1 => bytes[start..end].fill([0, 0xff][self.below(2)]),
                2 => bytes[start..end].fill_with(|| self.below(256) as u8),
                3 | 4 => {
                    let copied: Vec<_> = bytes[elsewhere..].iter().take(self.below(30)).copied().collect();
                    bytes.splice(start..end, copied);
                }
                _ => drop(bytes.splice(start..end, splinters[self.below(splinters.len())].bytes())),
            }
        }
        bytes
    }

    pub fn damage_text(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&self.damage(text.as_bytes(), usize::MAX)).into_owned()
    }
}
