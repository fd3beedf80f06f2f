//! How often each 95% interval holds the truth, with ten runs a group.

use rayon::prelude::*;
use syrinx_analysis::stats::bootstrap::Resampling;
use syrinx_analysis::stats::cliff::Dominance;
use syrinx_analysis::stats::describe::Statistic;
use syrinx_analysis::stats::distributions::{log_choose, normal_above, normal_quantile};
use syrinx_analysis::stats::interval::{Estimator, Interval};
use syrinx_analysis::stats::survival::{KaplanMeier, Observation};
use syrinx_analysis::stats::{Bounds, sorted};

use crate::fixtures::Random;

const N: usize = 10;
const TRIALS: usize = 20_000;
const DELTAS: [f64; 7] = [0.0, 0.2, 0.5, 0.8, 0.9, 0.92, 0.95];

type Draw = fn(&mut Random) -> f64;

fn covered(bounds: impl ExactSizeIterator<Item = Bounds>, truth: f64) -> f64 {
    let trials = bounds.len() as f64;
    100.0 * bounds.filter(|it| it.low <= truth && truth <= it.high).count() as f64 / trials
}

fn of_centre(draw: Draw, truth: f64, statistic: Statistic, interval: Interval, trials: usize) -> f64 {
    let mut random = Random::new(5);
    let samples: Vec<Vec<f64>> = (0..trials).map(|_| sorted(&[(); N].map(|()| draw(&mut random)))).collect();
    let estimator = Estimator { statistic, interval, level: 0.95, resampling: Resampling::default() };
    covered(
        estimator.bounds(&samples.iter().map(Vec::as_slice).collect::<Vec<_>>()).into_iter().map(Option::unwrap),
        truth,
    )
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Normal,
    /// Normal, with one group's SD four times the other's.
    UnequalSpread,
    Exponential,
    /// Normal, cut into two values.
    Tied,
}

fn of_delta(shape: Shape, delta: f64, trials: usize, interval: fn(&Dominance, u64) -> Bounds) -> f64 {
    let (mut random, share) = (Random::new(6), (1.0 + delta) / 2.0);
    let z = normal_quantile(share);
    let mut pair = || match shape {
        Shape::Normal => (random.normal() + z * 2f64.sqrt(), random.normal()),
        Shape::UnequalSpread => (4.0 * random.normal() + z * 17f64.sqrt(), random.normal()),
        Shape::Exponential => (random.exponential() * share / (1.0 - share), random.exponential()),
        Shape::Tied => (f64::from(random.uniform() < share), f64::from(random.uniform() < normal_above(z))),
    };
    let samples: Vec<(Vec<f64>, Vec<f64>)> = (0..trials).map(|_| (0..N).map(|_| pair()).unzip()).collect();
    let bounds: Vec<Bounds> = samples
        .par_iter()
        .enumerate()
        .map(|(trial, (x, y))| interval(&Dominance::new(x, y, false), trial as u64))
        .collect();
    covered(bounds.into_iter(), delta)
}

fn score(dominance: &Dominance, _: u64) -> Bounds {
    dominance.score_bounds(0.95)
}

/// Times to an event, of which those past 1 are not seen, and when each run is lost if that is earlier.
const TIMES: [(&str, Draw, Draw); 8] = [
    ("normal, all reached", |it| 0.5 + 0.1 * it.normal().max(-5.0), |_| 1.0),
    ("exponential, 99% reached", |it| it.exponential() / 4.6, |_| 1.0),
    ("exponential, 63% reached", Random::exponential, |_| 1.0),
    ("exponential, 20% reached", |it| it.exponential() / 0.223, |_| 1.0),
    ("exponential, a quarter lost early", |it| it.exponential() / 2.0, |it| (1.5 * it.exponential()).min(1.0)),
    ("90% at once, the rest never", |it| if it.uniform() < 0.9 { 0.1 + 0.01 * it.normal() } else { 2.0 }, |_| 1.0),
    ("the same with 73%", |it| if it.uniform() < 0.73 { 0.1 + 0.01 * it.normal() } else { 2.0 }, |_| 1.0),
    ("the same with 10%", |it| if it.uniform() < 0.1 { 0.1 + 0.01 * it.normal() } else { 2.0 }, |_| 1.0),
];

fn of_restricted_mean(time: Draw, lost: Draw, n: usize, trials: usize) -> f64 {
    let mut random = Random::new(7);
    let truth = (0..400_000).map(|_| time(&mut random).min(1.0)).sum::<f64>() / 4e5;
    let study = |_| {
        let observe = |(time, lost): (f64, f64)| Observation { time: time.min(lost), event: time <= lost };
        let runs: Vec<_> = (0..n).map(|_| observe((time(&mut random), lost(&mut random)))).collect();
        KaplanMeier::of(&runs).restricted_bounds(1.0, 0.95)
    };
    covered((0..trials).map(study), truth)
}

#[test]
fn the_restricted_means_interval_keeps_its_level() {
    for (case, time, lost) in TIMES {
        let coverage = of_restricted_mean(time, lost, N, 2000);
        assert!(coverage > 95.0, "{case}: {coverage}%");
    }
}

/// Coverage moves in jumps on such data, so it is summed exactly, over a fine grid of both rates.
#[test]
fn deltas_interval_has_no_dips_on_yes_or_no_data() {
    let sample = |yes: usize| (0..N).map(|at| f64::from(at < yes)).collect::<Vec<_>>();
    let counts = || (0..=N).flat_map(|a| (0..=N).map(move |b| (a, b)));
    let bounds: Vec<Bounds> = counts().map(|(a, b)| score(&Dominance::new(&sample(a), &sample(b), false), 0)).collect();
    let chances = |rate: f64| -> (f64, [f64; N + 1]) {
        let of = |yes: usize| log_choose(N, yes).exp() * rate.powi(yes as i32) * (1.0 - rate).powi((N - yes) as i32);
        (rate, std::array::from_fn(of))
    };
    let rates: Vec<_> = (0..=200).map(|step| chances(f64::from(step) / 200.0)).collect();
    let mut least = (1.0, 0.0, 0.0);
    for ((rate_a, of_a), (rate_b, of_b)) in rates.iter().flat_map(|a| rates.iter().map(move |b| (a, b))) {
        let holding = counts().zip(&bounds).filter(|(_, it)| (it.low..=it.high).contains(&(rate_a - rate_b)));
        let coverage: f64 = holding.map(|((a, b), _)| of_a[a] * of_b[b]).sum();
        least = if coverage < least.0 { (coverage, *rate_a, *rate_b) } else { least };
    }
    println!("least coverage, and its rates: {least:?}");
    assert!(least.0 > 0.95, "{least:?}");
}

#[test]
fn default_intervals_keep_their_level() {
    let of_default =
        |draw, truth, statistic| of_centre(draw, truth, statistic, Interval::default_for(statistic, false), 20_000);
    for (case, coverage, least) in [
        ("normal mean", of_default(Random::normal, 0.0, Statistic::Mean), 93.0),
        ("exponential mean", of_default(Random::exponential, 1.0, Statistic::Mean), 90.0),
        ("normal median", of_default(Random::normal, 0.0, Statistic::Median), 93.0),
        ("normal IQM", of_default(Random::normal, 0.0, Statistic::Iqm), 93.0),
    ] {
        assert!((least..99.0).contains(&coverage), "{case}: {coverage}%");
    }
    for delta in DELTAS {
        let coverage = of_delta(Shape::Normal, delta, 4000, score);
        assert!((93.0..99.5).contains(&coverage), "delta {delta}: {coverage}%");
    }
}

#[test]
#[ignore = "prints the tables in docs/analysis.md, which takes a minute"]
fn print_tables() {
    let exponential_iqm = 2.0 * (0.75 * (1.0 - 0.75f64.ln()) - 0.25 * (1.0 - 0.25f64.ln()));
    println!("| Statistic | Data | Default | `percentile` | `bca` |\n|---|---|---:|---:|---:|");
    for (statistic, exponential) in
        [(Statistic::Mean, 1.0), (Statistic::Median, 2f64.ln()), (Statistic::Iqm, exponential_iqm)]
    {
        for (name, draw, truth) in
            [("normal", Random::normal as Draw, 0.0), ("exponential", Random::exponential, exponential)]
        {
            let intervals = [Interval::default_for(statistic, false), Interval::Percentile, Interval::Bca];
            let cells = intervals.map(|interval| format!("{:.1}", of_centre(draw, truth, statistic, interval, TRIALS)));
            println!("| {statistic:?} | {name} | {} |", cells.join(" | "));
        }
    }
    println!(
        "\n| Cliff's delta | {} |\n|---|{}",
        DELTAS.map(|it| it.to_string()).join(" | "),
        "---:|".repeat(DELTAS.len())
    );
    let row = |name: String, shape, trials, interval| {
        println!(
            "| {name} | {} |",
            DELTAS.map(|delta| format!("{:.1}", of_delta(shape, delta, trials, interval))).join(" | ")
        );
    };
    for shape in [Shape::Normal, Shape::UnequalSpread, Shape::Exponential, Shape::Tied] {
        row(format!("Default, {shape:?}"), shape, TRIALS, score);
    }
    row("`percentile`, Normal".into(), Shape::Normal, TRIALS, |it, seed| {
        it.percentile_bounds(0.95, Resampling { seed, resamples: 2000 })
    });
}

#[test]
#[ignore = "prints a table in docs/analysis.md"]
fn print_restricted_means() {
    println!("| Restricted mean | 10 runs | 30 runs | 300 runs |\n|---|---:|---:|---:|");
    for (case, time, lost) in TIMES {
        let cells = [N, 30, 300].map(|n| format!("{:.1}", of_restricted_mean(time, lost, n, TRIALS)));
        println!("| {case} | {} |", cells.join(" | "));
    }
}
