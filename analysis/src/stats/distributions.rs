//! Tails and quantiles that keep their relative accuracy far out and at large degrees of freedom.

use std::f64::consts::{PI, SQRT_2};

/// P(Z >= z) for a standard normal.
pub fn normal_above(z: f64) -> f64 {
    0.5 * libm::erfc(z / SQRT_2)
}

pub fn normal_quantile(probability: f64) -> f64 {
    let magnitude = bisect(0.0, 40.0, |z| normal_above(z) <= probability.min(1.0 - probability));
    magnitude.copysign(probability - 0.5)
}

/// P(T >= t) for Student's t.
pub fn t_above(t: f64, df: f64) -> f64 {
    let beyond = 0.5 * f_above(t * t, 1.0, df);
    if t >= 0.0 { beyond } else { 1.0 - beyond }
}

/// The positive t that leaves `tail` above it.
pub fn t_critical(tail: f64, df: f64) -> f64 {
    // The search is over an angle because t has no useful upper bound at one degree of freedom.
    libm::tan(bisect(0.0, PI / 2.0, |angle| t_above(libm::tan(angle), df) <= tail))
}

pub fn f_above(f: f64, df: f64, df_residual: f64) -> f64 {
    let ratio = f * df / df_residual;
    regularised_beta(df_residual / 2.0, df / 2.0, 1.0 / (1.0 + ratio), 1.0 / (1.0 + 1.0 / ratio))
}

/// With whole degrees of freedom the tail is a finite sum of positive terms.
pub fn chi_square_above(chi2: f64, df: usize) -> f64 {
    if chi2 <= 0.0 {
        return 1.0;
    }
    let half = chi2 / 2.0;
    let (start, odd_part) = if df % 2 == 1 { (0.5, libm::erfc(half.sqrt())) } else { (0.0, 0.0) };
    let term = |power: f64| libm::exp(power * libm::log(half) - half - libm::lgamma(power + 1.0));
    (odd_part + (0..df / 2).map(|index| term(start + index as f64)).sum::<f64>()).min(1.0)
}

/// P(X >= successes) for a binomial.
pub fn binomial_at_least(successes: usize, trials: usize, chance: f64) -> f64 {
    match successes {
        0 => 1.0,
        _ => regularised_beta(successes as f64, (trials - successes + 1) as f64, chance, 1.0 - chance),
    }
}

pub fn log_choose(n: usize, k: usize) -> f64 {
    (0..k.min(n - k)).map(|taken| libm::log((n - taken) as f64 / (taken + 1) as f64)).sum()
}

/// The point in `low..=high` from which `reached` holds.
pub(super) fn bisect(mut low: f64, mut high: f64, reached: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        if reached(middle) { high = middle } else { low = middle }
    }
    high
}

/// I_x(a, b). The caller passes `rest` = 1 - x too, as it can often find that without cancellation.
pub(super) fn regularised_beta(a: f64, b: f64, x: f64, rest: f64) -> f64 {
    if x <= 0.0 || rest <= 0.0 {
        return if x <= 0.0 { 0.0 } else { 1.0 };
    }
    if a == b && x == rest {
        return 0.5;
    }
    // x^a (1-x)^b / B(a, b) in Loader's form, in which no large logarithms cancel.
    let total = a + b;
    let exponent = stirling_error(total)
        - stirling_error(a)
        - stirling_error(b)
        - deviance(a, total * x)
        - deviance(b, total * rest);
    let density = (a * b / (2.0 * PI * total)).sqrt() * libm::exp(exponent);
    if x * (total + 2.0) < a + 1.0 {
        density * beta_fraction(a, b, x) / a
    } else {
        1.0 - density * beta_fraction(b, a, rest) / b
    }
}

/// The continued fraction of the incomplete beta function, by Lentz's method. It needs about √max(a, b) terms.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let nonzero = |value: f64| if value.abs() < 1e-300 { 1e-300 } else { value };
    let (mut c, mut d) = (1.0, 1.0 / nonzero(1.0 - (a + b) * x / (a + 1.0)));
    let mut fraction = d;
    for m in (1..1_000_000).map(f64::from) {
        let even = m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m));
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        for term in [even, odd] {
            d = 1.0 / nonzero(1.0 + term * d);
            c = nonzero(1.0 + term / c);
            fraction *= c * d;
        }
        if (c * d - 1.0).abs() < 1e-15 {
            break;
        }
    }
    fraction
}

/// ln Γ(z) minus Stirling's approximation to it.
fn stirling_error(z: f64) -> f64 {
    if z < 20.0 {
        return libm::lgamma(z) - (z - 0.5) * libm::log(z) + z - 0.5 * libm::log(2.0 * PI);
    }
    let square = z * z;
    (1.0 / 12.0 - (1.0 / 360.0 - (1.0 / 1260.0 - 1.0 / (1680.0 * square)) / square) / square) / z
}

fn deviance(observed: f64, expected: f64) -> f64 {
    let excess = (expected - observed) / observed;
    let logarithm = if excess.abs() < 0.5 { libm::log1p(excess) } else { libm::log(expected / observed) };
    observed * (excess - logarithm)
}
