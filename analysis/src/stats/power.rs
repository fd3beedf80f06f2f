//! The chance that each of `compare`'s tests finds a difference, and the sizes and differences that reach a chance.

use std::f64::consts::{SQRT_2, TAU};

use super::distributions::{binomial_at_least, bisect, log_choose, normal_above, normal_quantile, t_critical};
use super::distributions::{f_above, regularised_beta};
use super::{Alternative, fisher, mann_whitney, wilcoxon};

/// Up to this many runs a group, a discrete test's rejection region is counted out.
const COUNTED_UP_TO: usize = 60;
const FISHER_COUNTED_UP_TO: usize = 150;
pub const MOST_SEEDS: usize = 10_000_000;

/// A test, and what is assumed of its data: normal with these standard deviations, or yes-or-no.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Student([f64; 2]),
    Welch([f64; 2]),
    MannWhitney([f64; 2]),
    /// Of the differences.
    PairedT(f64),
    Wilcoxon(f64),
    /// The two rates lie on either side of this one, or as near to that as 0 and 1 allow.
    Fisher(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    /// Of this one test.
    pub alpha: f64,
    pub two_sided: bool,
    pub power: f64,
}

impl Model {
    /// The power with groups of these sizes, at least two each, as a function of how far a's mean is above b's.
    pub fn curve(self, sizes: [usize; 2], goal: Goal) -> Box<dyn Fn(f64) -> f64> {
        let tail = if goal.two_sided { goal.alpha / 2.0 } else { goal.alpha };
        let ([n, m], is_counted) = (sizes.map(|it| it as f64), sizes.iter().all(|&it| it <= COUNTED_UP_TO));
        match self {
            Model::PairedT(sd) => {
                let above = noncentral_t_above(t_critical(tail, n - 1.0), n - 1.0);
                Box::new(move |difference| above(difference / sd * n.sqrt()))
            }
            Model::Student([a, b]) | Model::Welch([a, b]) => {
                let (of_a, of_b) = (a * a / n, b * b / m);
                // The parts of the test's own estimate of the variance, whose spread is Satterthwaite's.
                let pooled = (1.0 / n + 1.0 / m) / (n + m - 2.0);
                let is_welch = matches!(self, Model::Welch(_));
                let [x, y] =
                    if is_welch { [of_a, of_b] } else { [a * a * (n - 1.0) * pooled, b * b * (m - 1.0) * pooled] };
                let df = 1.0 / ((x / (x + y)).powi(2) / (n - 1.0) + (y / (x + y)).powi(2) / (m - 1.0));
                let critical =
                    t_critical(tail, if is_welch { df } else { n + m - 2.0 }) * ((x + y) / (of_a + of_b)).sqrt();
                let above = noncentral_t_above(critical, df);
                Box::new(move |difference| above(difference / (of_a + of_b).sqrt()))
            }
            Model::MannWhitney([a, b]) => {
                let exact = is_counted.then_some(|u| mann_whitney::lower_tail(sizes[0], sizes[1], u).less);
                let rejecting = rejecting(n * m, n * m * (n + m + 1.0) / 12.0, tail, exact);
                Box::new(move |difference| {
                    let (z, share) = (difference / a.hypot(b), (a / a.hypot(b)).powi(2));
                    let wrong = normal_above(z);
                    let shared = (m - 1.0) * covariance(z, share) + (n - 1.0) * covariance(z, 1.0 - share);
                    count_below(rejecting, n * m, n * m * wrong, n * m * (wrong * (1.0 - wrong) + shared))
                })
            }
            Model::Wilcoxon(sd) => {
                let ranks = || (1..=sizes[0]).map(|rank| 2 * rank).collect::<Vec<_>>();
                let exact = is_counted.then_some(|w: usize| wilcoxon::lower_tail(&ranks(), 2 * w).less);
                let (sums, most) = (n * (n - 1.0) / 2.0, n * (n + 1.0) / 2.0);
                let rejecting = rejecting(most, most * (2.0 * n + 1.0) / 12.0, tail, exact);
                // W- counts the negative differences, and the pairs of them with a negative sum.
                Box::new(move |difference| {
                    let z = difference / sd;
                    let (one, two) = (normal_above(z), normal_above(SQRT_2 * z));
                    let overlaps = (n - 2.0) * covariance(SQRT_2 * z, 0.5) + one * one + two - 2.0 * one * two;
                    let variance = n * one * (1.0 - one) + sums * (two * (1.0 - two) + 2.0 * overlaps);
                    count_below(rejecting, most, n * one + sums * two, variance)
                })
            }
            Model::Fisher(middle) => {
                let rates = move |difference: f64| {
                    let lower = (middle - difference / 2.0).clamp(0.0, 1.0 - difference);
                    [(lower + difference).min(1.0), lower]
                };
                if sizes.iter().all(|&it| it <= FISHER_COUNTED_UP_TO) {
                    let power = fisher_counted(sizes, goal);
                    return Box::new(move |difference| power(rates(difference)));
                }
                // Fleiss's approximation, with its continuity correction.
                let (critical, inverse) = (-normal_quantile(tail), 1.0 / n + 1.0 / m);
                Box::new(move |difference| {
                    let [a, b] = rates(difference);
                    let pooled = (n * a + m * b) / (n + m);
                    let needed = critical * (pooled * (1.0 - pooled) * inverse).sqrt() + inverse / 2.0;
                    normal_above((needed - difference) / (a * (1.0 - a) / n + b * (1.0 - b) / m).sqrt())
                })
            }
        }
    }

    /// Runs in each group that reach the goal where one fewer does not. `None` beyond [`MOST_SEEDS`].
    pub fn seeds(self, difference: f64, goal: Goal) -> Option<usize> {
        let is_enough = |n: usize| self.curve([n, n], goal)(difference) >= goal.power;
        let (mut low, mut high) = (1, 2);
        while !is_enough(high) {
            (low, high) = (high, Some((2 * high).min(MOST_SEEDS)).filter(|&next| next > high)?);
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if is_enough(middle) { high = middle } else { low = middle }
        }
        Some(high)
    }

    /// The least difference that groups of these sizes find often enough. `None` if they are too small for any.
    pub fn detectable(self, sizes: [usize; 2], goal: Goal) -> Option<f64> {
        let curve = self.curve(sizes, goal);
        let (unit, reach) = match self {
            Model::Fisher(_) => (1.0, 1.0),
            Model::PairedT(sd) | Model::Wilcoxon(sd) => (sd, 1e6),
            Model::Student([a, b]) | Model::Welch([a, b]) | Model::MannWhitney([a, b]) => (a.hypot(b), 1e6),
        };
        let is_enough = |size: f64| curve(size * unit) >= goal.power;
        is_enough(reach).then(|| unit * bisect(0.0, reach, is_enough))
    }

    /// With its standard deviations multiplied.
    pub fn scaled(self, factor: f64) -> Self {
        let both = |sds: [f64; 2]| sds.map(|sd| sd * factor);
        match self {
            Model::Student(sds) => Model::Student(both(sds)),
            Model::Welch(sds) => Model::Welch(both(sds)),
            Model::MannWhitney(sds) => Model::MannWhitney(both(sds)),
            Model::PairedT(sd) => Model::PairedT(sd * factor),
            Model::Wilcoxon(sd) => Model::Wilcoxon(sd * factor),
            Model::Fisher(_) => self,
        }
    }
}

/// The factors from a standard deviation with `df` degrees of freedom to the ends of its interval.
pub fn spread_factors(df: f64, level: f64) -> [f64; 2] {
    // χ²/df is F with endless residual degrees of freedom, and `df` need not be whole.
    let ratio = |above: f64| libm::exp(bisect(-200.0, 10.0, |log| f_above(libm::exp(log), df, 1e8) <= above));
    [(1.0 - level) / 2.0, (1.0 + level) / 2.0].map(|above| 1.0 / ratio(above).sqrt())
}

/// As a function of the shift, the mean of P(Z > critical · S - shift) over the logarithm of S, where df · S² is χ².
fn noncentral_t_above(critical: f64, df: f64) -> impl Fn(f64) -> f64 {
    const POINTS: usize = 400;
    let high = 8.0 / (2.0 * df).sqrt();
    let low = -high - 16.0 / df;
    let point = |log: f64| (libm::exp(df * (log - libm::expm1(2.0 * log) / 2.0)), critical * libm::exp(log));
    let points: Vec<_> = (0..=POINTS).map(|at| point(low + (high - low) * at as f64 / POINTS as f64)).collect();
    let all: f64 = points.iter().map(|(weight, _)| weight).sum();
    move |shift| points.iter().map(|(weight, bar)| weight * normal_above(bar - shift)).sum::<f64>() / all
}

/// The covariance of two events Z < z whose normals have this correlation: Plackett's integral, by midpoints.
fn covariance(z: f64, correlation: f64) -> f64 {
    const POINTS: usize = 64;
    let width = libm::asin(correlation) / POINTS as f64;
    (0..POINTS).map(|at| libm::exp(-z * z / (1.0 + libm::sin((at as f64 + 0.5) * width)))).sum::<f64>() * width / TAU
}

/// How many of the lowest values of a statistic from 0 to `most` reject. `exact` is its distribution under the null.
fn rejecting(most: f64, variance: f64, tail: f64, exact: Option<impl Fn(usize) -> f64>) -> f64 {
    let guess = ((most + 1.0) / 2.0 + normal_quantile(tail) * variance.sqrt()).floor().max(0.0);
    let Some(at_most) = exact else { return guess };
    let mut count = guess as usize;
    while count > 0 && at_most(count - 1) > tail {
        count -= 1;
    }
    while at_most(count) <= tail {
        count += 1;
    }
    count as f64
}

/// P(count < limit) for a count up to `most` with these moments. A large difference presses it against zero, where a
/// normal law would not do, so it is taken as beta-binomial.
fn count_below(limit: f64, most: f64, mean: f64, variance: f64) -> f64 {
    let share = mean / most;
    if limit == 0.0 || share < 1e-12 {
        return f64::from(limit > 0.0);
    }
    let spread = variance / (mean * (1.0 - share));
    if limit > 2000.0 {
        let (size, x) = (most / spread - 1.0, (limit - 0.5) / most);
        return regularised_beta(share * size, (1.0 - share) * size, x, 1.0 - x);
    }
    let size = (most - spread).max(1e-9) / (spread - 1.0).max(1e-6);
    let (a, b) = (share * size, (1.0 - share) * size);
    let mut log = libm::lgamma(most + b) - libm::lgamma(b) + libm::lgamma(size) - libm::lgamma(most + size);
    let mut sum = 0.0;
    for count in (0..limit as u32).map(f64::from) {
        sum += libm::exp(log);
        log += libm::log((most - count) * (count + a) / ((count + 1.0) * (most - count - 1.0 + b)));
    }
    sum.min(1.0)
}

/// The power at two rates, from the least count in a that is significant beside each count in b.
fn fisher_counted([n, m]: [usize; 2], goal: Goal) -> impl Fn([f64; 2]) -> f64 {
    let alternative = if goal.two_sided { Alternative::TwoSided } else { Alternative::Greater };
    let least =
        |b: usize| (b * n / m + 1..=n).find(|&a| fisher::p([[a, n - a], [b, m - b]], alternative) <= goal.alpha);
    let edges: Vec<(usize, f64)> = (0..=m).map_while(|b| Some((least(b)?, libm::exp(log_choose(m, b))))).collect();
    move |[of_a, of_b]| {
        let chance = |b: usize, ways: f64| ways * of_b.powi(b as i32) * (1.0 - of_b).powi((m - b) as i32);
        edges.iter().enumerate().map(|(b, &(a, ways))| chance(b, ways) * binomial_at_least(a, n, of_a)).sum()
    }
}
