//! A paired test, and intervals, that may be looked at after every pair: testing by betting.
//!
//! If a difference is as likely to be d as -d, a bet that pays an odd function of it is fair. A gambler who makes only
//! such bets multiplies his wealth by k with probability at most 1/k, however long he plays (Ville's inequality).
//! docs/seeds.md has the sources.

use std::f64::consts::FRAC_PI_2;
use std::sync::LazyLock;

use super::distributions::bisect;
use super::{Bounds, sorted};

const STAKES: usize = 24;

/// Shares of wealth to stake, and the capital that starts at each: the arcsine law, on a grid that is finest near zero,
/// where a long game needs the right stake most exactly.
static PORTFOLIO: LazyLock<[[f64; STAKES]; 2]> = LazyLock::new(|| {
    let edge = |at: f64| (at / STAKES as f64).powi(2);
    let stake = |at: usize| libm::sin(FRAC_PI_2 * edge(at as f64 + 0.5));
    [std::array::from_fn(stake), std::array::from_fn(|at| edge(at as f64 + 1.0) - edge(at as f64))]
});

/// Bets on one direction with half of the capital, which makes the test two-sided.
#[derive(Clone, Debug)]
struct Gambler {
    accounts: [f64; STAKES],
    peak: f64,
}

impl Default for Gambler {
    fn default() -> Self {
        Self { accounts: PORTFOLIO[1].map(|capital| capital / 2.0), peak: 0.5 }
    }
}

impl Gambler {
    /// `payoff` is at least -1. One that is unknown, as NaN, is taken at its worst.
    fn play(&mut self, payoff: f64) {
        let payoff = payoff.max(-1.0);
        self.accounts.iter_mut().zip(&PORTFOLIO[0]).for_each(|(account, stake)| *account *= 1.0 + stake * payoff);
        self.peak = self.peak.max(self.accounts.iter().sum());
    }

    fn refutes(mut payoffs: impl Iterator<Item = f64>, level: f64) -> bool {
        let mut gambler = Self::default();
        payoffs.any(|payoff| {
            gambler.play(payoff);
            gambler.peak * (1.0 - level) >= 1.0
        })
    }
}

/// Huber's score. For normal data the interquartile range is his usual 1.35 standard deviations.
fn payoff(difference: f64, scale: f64) -> f64 {
    if difference == 0.0 { 0.0 } else { (difference / scale).clamp(-1.0, 1.0) }
}

/// Zero, which leaves only a difference's sign, where the values give no finite range.
fn interquartile_range(sorted: &[f64]) -> f64 {
    let range =
        if sorted.len() < 4 { 0.0 } else { sorted[sorted.len() - 1 - sorted.len() / 4] - sorted[sorted.len() / 4] };
    if range.is_finite() { range } else { 0.0 }
}

/// What the differences a - b so far say against their being symmetric about zero.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Each with the scale that was fixed before it was seen.
    bets: Vec<(f64, f64)>,
    scale: f64,
    rescale_at: usize,
    above: Gambler,
    below: Gambler,
}

impl Evidence {
    /// `difference` may be infinite. NaN is one that is unknown, and counts against every conclusion.
    pub fn add(&mut self, difference: f64) {
        let payoff = payoff(difference, self.scale);
        self.above.play(payoff);
        self.below.play(-payoff);
        self.bets.push((difference, self.scale));
        if self.bets.len() >= self.rescale_at {
            self.scale = interquartile_range(&self.ascending());
            self.rescale_at = self.bets.len() + self.bets.len() / 4;
        }
    }

    fn ascending(&self) -> Vec<f64> {
        sorted(&self.differences().collect::<Vec<_>>())
    }

    /// Those that are known.
    pub fn differences(&self) -> impl Iterator<Item = f64> {
        self.bets.iter().map(|bet| bet.0).filter(|it| !it.is_nan())
    }

    /// Two-sided. It never rises, and under the null it ever falls to α with probability at most α.
    pub fn p(&self) -> f64 {
        (1.0 / self.above.peak.max(self.below.peak)).min(1.0)
    }

    pub fn favours_a(&self) -> bool {
        self.above.peak > self.below.peak
    }

    /// The median difference, and the centres that the test has not refuted, unless those are all or none.
    pub fn centre(&self, level: f64) -> Option<(f64, Option<Bounds>)> {
        let ascending = self.ascending();
        let median = ascending.get(ascending.len() / 2)?.midpoint(ascending[(ascending.len() - 1) / 2]);
        // Searching over an angle reaches any distance, and no outlier coarsens it.
        let unit = [interquartile_range(&ascending), median.abs(), 1.0].into_iter().find(|&it| it > 0.0)?;
        let end = |side: f64| {
            let centre = |angle: f64| median + side * unit * libm::tan(angle);
            let refuted = |angle: f64| {
                let centre = centre(angle);
                Gambler::refutes(self.bets.iter().map(|&(it, scale)| payoff(side * (centre - it), scale)), level)
            };
            refuted(FRAC_PI_2).then(|| centre(bisect(-FRAC_PI_2, FRAC_PI_2, refuted)))
        };
        let bounds = end(-1.0).zip(end(1.0)).map(|(low, high)| Bounds { low, high });
        let is_sound = |it: &Bounds| it.low <= it.high && it.low.is_finite() && it.high.is_finite();
        median.is_finite().then_some((median, bounds.filter(is_sound)))
    }

    /// P(a > b) - P(a < b) for one seed. It is the mean of a bounded number, so its interval assumes no shape.
    pub fn lead(&self, level: f64) -> Option<(f64, Option<Bounds>)> {
        let signs = || self.bets.iter().map(|bet| payoff(bet.0, 0.0));
        let end = |side: f64| {
            let refuted = |lead: f64| Gambler::refutes(signs().map(|sign| (lead - side * sign) / (1.0 - lead)), level);
            side * bisect(-1.0, 1.0, |lead| lead >= 1.0 || refuted(lead))
        };
        let bounds = Some(Bounds { low: end(-1.0), high: end(1.0) }).filter(|it| it.low <= it.high);
        let known = self.differences().count();
        (known > 0).then(|| (signs().filter(|it| !it.is_nan()).sum::<f64>() / known as f64, bounds))
    }
}
