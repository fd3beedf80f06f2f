//! One run's curve in bounded memory: means over bins of steps, whose width doubles as the curve grows.

use ahash::AHashMap;

use crate::data::Row;

/// Each run's trace, from the pieces in which its curve was read.
pub fn joined(pieces: Vec<(Row, Trace)>, most_bins: usize) -> AHashMap<Row, Trace> {
    let mut traces: AHashMap<Row, Trace> = AHashMap::new();
    for (run, piece) in pieces {
        let trace = traces.entry(run).or_default();
        trace.join(piece, most_bins);
        trace.bins.shrink_to_fit();
    }
    traces
}

/// The steps whose number, shifted right by the trace's `shift`, is `key`.
#[derive(Clone, Copy, Debug)]
pub struct Bin {
    pub key: i64,
    count: f64,
    sum: f64,
    step_sum: f64,
}

impl Bin {
    pub fn mean(&self) -> f64 {
        self.sum / self.count
    }

    pub fn step(&self) -> f64 {
        self.step_sum / self.count
    }

    fn absorb(&mut self, other: &Bin) {
        self.count += other.count;
        self.sum += other.sum;
        self.step_sum += other.step_sum;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub bins: Vec<Bin>,
    pub shift: u32,
    pub not_finite: u64,
}

impl Trace {
    /// Bins follow from step numbers alone, so it makes no difference in what pieces a curve is read.
    #[inline]
    pub fn add(&mut self, step: i64, value: f64, most_bins: usize) {
        let point = Bin { key: step >> self.shift, count: 1.0, sum: value, step_sum: step as f64 };
        match self.bins.last_mut() {
            _ if !value.is_finite() => self.not_finite += 1,
            Some(last) if last.key == point.key => last.absorb(&point),
            _ => {
                self.bins.push(point);
                if self.bins.len() >= most_bins {
                    self.fit(most_bins);
                }
            }
        }
    }

    pub fn join(&mut self, mut later: Trace, most_bins: usize) {
        self.widen(later.shift);
        later.widen(self.shift);
        self.bins.append(&mut later.bins);
        self.not_finite += later.not_finite;
        self.fit(most_bins);
    }

    /// Leaves the bins in order, and fewer than `most_bins`.
    pub fn fit(&mut self, most_bins: usize) {
        self.widen(self.shift);
        while self.bins.len() >= most_bins {
            self.widen(self.shift + 1);
        }
    }

    /// The bins as they would be after `widen`.
    pub fn widened(&self, shift: u32) -> impl Iterator<Item = Bin> {
        let extra = shift.saturating_sub(self.shift);
        self.bins.chunk_by(move |a, b| a.key >> extra == b.key >> extra).map(move |bins| {
            let mut merged = Bin { key: bins[0].key >> extra, ..bins[0] };
            bins[1..].iter().for_each(|bin| merged.absorb(bin));
            merged
        })
    }

    /// Makes bins at least 2^`shift` steps wide.
    pub fn widen(&mut self, shift: u32) {
        let extra = shift.saturating_sub(self.shift);
        self.shift += extra;
        self.bins.iter_mut().for_each(|bin| bin.key >>= extra);
        self.bins.sort_by_key(|bin| bin.key);
        self.bins.dedup_by(|later, kept| (later.key == kept.key).then(|| kept.absorb(later)).is_some());
    }
}
