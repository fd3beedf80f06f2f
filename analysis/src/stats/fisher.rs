//! Fisher's exact test of a 2 × 2 table.

use super::{Alternative, Tails};

/// The p-value of `[[a, b], [c, d]]`. `Greater` means that the first row has the larger share in the first column.
pub fn p([[a, b], [c, d]]: [[usize; 2]; 2], alternative: Alternative) -> f64 {
    let (row, other_row, column) = (a + b, c + d, a + c);
    let (least, most) = (column.saturating_sub(other_row), row.min(column));
    let mode = ((row + 1) * (column + 1) / (row + other_row + 2)).clamp(least, most);
    // How much likelier a table with k + 1 in its corner is than one with k.
    let ratio = |k: usize| ((row - k) * (column - k)) as f64 / ((k + 1) * (other_row + k + 1 - column)) as f64;
    let mut weights = vec![1.0; most - least + 1];
    (mode..most).for_each(|k| weights[k + 1 - least] = weights[k - least] * ratio(k));
    (least..mode).rev().for_each(|k| weights[k - least] = weights[k + 1 - least] / ratio(k));

    let all: f64 = weights.iter().sum();
    let observed = a - least;
    if alternative == Alternative::TwoSided {
        // The allowance for rounding is relative, so that it cannot swamp a tiny p.
        let threshold = weights[observed] * (1.0 + 1e-10);
        return weights.iter().filter(|&&weight| weight <= threshold).sum::<f64>() / all;
    }
    let [less, greater] = [&weights[..=observed], &weights[observed..]].map(|side| side.iter().sum::<f64>() / all);
    Tails { less, greater }.p(alternative)
}
