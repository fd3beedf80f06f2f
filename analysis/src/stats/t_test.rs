//! Student's, Welch's and the paired t-test. Each is `None` where there is no spread to measure against.

use super::Tails;
use super::describe::Moments;
use super::distributions::t_above;
use super::wilcoxon::Difference;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TTest {
    pub t: f64,
    pub df: f64,
    pub tails: Tails,
}

impl TTest {
    fn new(difference: f64, variance: f64, df: f64) -> Option<Self> {
        let t = difference / variance.sqrt();
        (t.is_finite() && variance.is_finite() && df > 0.0).then(|| Self {
            t,
            df,
            tails: Tails { less: t_above(-t, df), greater: t_above(t, df) },
        })
    }
}

pub fn student(x: &Moments, y: &Moments) -> Option<TTest> {
    let df = x.n + y.n - 2.0;
    TTest::new(x.mean - y.mean, (x.squares + y.squares) / df * (1.0 / x.n + 1.0 / y.n), df)
}

pub fn welch(x: &Moments, y: &Moments) -> Option<TTest> {
    let [of_x, of_y] = [x, y].map(|sample| sample.squares / (sample.n * (sample.n - 1.0)));
    let variance = of_x + of_y;
    let df = 1.0 / ((of_x / variance).powi(2) / (x.n - 1.0) + (of_y / variance).powi(2) / (y.n - 1.0));
    TTest::new(x.mean - y.mean, variance, df)
}

pub fn paired(x: &[f64], y: &[f64]) -> Option<TTest> {
    let differences: Vec<Difference> = x.iter().zip(y).map(|(&x, &y)| Difference::of(x, y)).collect();
    let first = differences.first()?;
    if differences.iter().all(|it| (it.value - first.value).abs() <= it.rounding + first.rounding) {
        return None;
    }
    let moments = Moments::of(&differences.iter().map(|it| it.value).collect::<Vec<_>>())?;
    TTest::new(moments.mean, moments.squares / (moments.n * (moments.n - 1.0)), moments.n - 1.0)
}
