//! Matches the runs of two groups by a key, never by their order.

use super::{Measure, describe};
use crate::data::{Dataset, Factor, Groups, Row};
use crate::error::{Error, Result};

/// `a[i]` and `b[i]` belong together.
#[derive(Debug, Default)]
pub struct Pairs {
    pub a: Vec<f64>,
    pub b: Vec<f64>,
    /// Usable values whose partner is missing or unusable.
    pub unpaired: usize,
}

impl Pairs {
    fn add(&mut self, a: Option<f64>, b: Option<f64>) {
        match (a, b) {
            (Some(a), Some(b)) => {
                self.a.push(a);
                self.b.push(b);
            }
            (None, None) => {}
            _ => self.unpaired += 1,
        }
    }

    /// Two columns of the same rows, in an order that does not depend on theirs.
    pub fn by_row(rows: &[Row], a: &Measure, b: &Measure) -> Self {
        let mut values: Vec<_> = rows.iter().map(|&row| (a.finite(row), b.finite(row))).collect();
        values.sort_by(|a, b| a.partial_cmp(b).expect("the values are finite"));
        let mut pairs = Self::default();
        values.into_iter().for_each(|(a, b)| pairs.add(a, b));
        pairs
    }

    pub fn by_key(data: &Dataset, [a, b]: [&[Row]; 2], keys: &[&Factor], measure: &Measure) -> Result<Self> {
        let (a, b) = (data.finished(a), data.finished(b));
        let mut pairs = Self::default();
        for rows in Groups::of(&[a, b].concat(), keys).iter() {
            if keys.iter().any(|key| key.value(rows[0]).value_type().is_none()) {
                pairs.unpaired += rows.iter().filter_map(|&row| measure.finite(row)).count();
                continue;
            }
            let (in_a, in_b) = rows.split_at(rows.partition_point(|row| a.binary_search(row).is_ok()));
            if in_a.len() > 1 || in_b.len() > 1 {
                return Err(Error::input(
                    format!(
                        "{} occurs more than once in a group, so it does not say which runs pair",
                        describe(keys, rows[0])
                    ),
                    "add the column that tells them apart, with `--within` or with a `--pair-by` for each part of \
                     the key",
                ));
            }
            let [a, b] = [in_a, in_b].map(|rows| rows.first().and_then(|&row| measure.finite(row)));
            pairs.add(a, b);
        }
        Ok(pairs)
    }
}
