//! Corrections for making several comparisons.

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Adjustment {
    /// Bounds the chance of any false positive
    #[default]
    Holm,
    /// The same bound, with less power
    Bonferroni,
    /// Benjamini-Hochberg: bounds the expected share of false discoveries
    Bh,
    None,
}

impl Adjustment {
    /// Adjusted p-values, in the order given.
    pub fn apply(self, p: &[f64]) -> Vec<f64> {
        let count = p.len() as f64;
        let mut ascending: Vec<usize> = (0..p.len()).collect();
        ascending.sort_by(|&a, &b| p[a].total_cmp(&p[b]));
        let mut adjusted = p.to_vec();
        match self {
            Adjustment::None => {}
            Adjustment::Bonferroni => adjusted.iter_mut().for_each(|p| *p = (*p * count).min(1.0)),
            Adjustment::Holm => {
                let mut largest: f64 = 0.0;
                for (rank, &index) in ascending.iter().enumerate() {
                    largest = largest.max(p[index] * (count - rank as f64));
                    adjusted[index] = largest.min(1.0);
                }
            }
            Adjustment::Bh => {
                let mut smallest: f64 = 1.0;
                for (rank, &index) in ascending.iter().enumerate().rev() {
                    smallest = smallest.min(p[index] * count / (rank + 1) as f64);
                    adjusted[index] = smallest;
                }
            }
        }
        adjusted
    }
}
