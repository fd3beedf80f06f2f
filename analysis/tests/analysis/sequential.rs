//! Simulated sweeps through the decision rule. tests/test_seeds.py has the real ones.

use std::collections::BTreeMap;

use rayon::prelude::*;
use syrinx_analysis::data::Dataset;
use syrinx_analysis::sequential::{Decisions, Design, Pair, Results, Side, Stop};
use syrinx_analysis::stats::betting::Evidence;
use syrinx_analysis::stats::describe::{Moments, Statistic};
use syrinx_analysis::stats::interval::{Estimator, Interval};
use syrinx_analysis::stats::survival::{Observation, log_rank};
use syrinx_analysis::stats::{Alternative, Method, adjust::Adjustment, mann_whitney, sorted, t_test};
use syrinx_sweep::file::Extreme;
use syrinx_sweep::{ConditionId, Point, Seeds, Value};

use crate::fixtures::Random;

type Shape = fn(f64) -> f64;

const SHAPES: [(&str, Shape); 4] = [
    ("normal", |z| z),
    ("skewed", |z| (1.5 * z).exp()),
    ("tied", |z| z.round().clamp(-1.0, 2.0)),
    ("0 or 1", |z| f64::from(z > 0.8)),
];

fn condition(index: usize) -> ConditionId {
    Point::from_id(format!("{index:032x}").parse().unwrap(), 0).condition
}

fn pair(conditions: [usize; 2], metric: &str, censored_at: Option<&str>) -> Pair {
    let side = |index: usize| Side {
        label: Value::Integer(index as i64),
        condition: condition(index),
        metric: metric.to_owned(),
        censored_at: censored_at.map(str::to_owned),
    };
    let (by, sides) = (Some("x".to_owned()), conditions.map(side));
    Pair { within: Vec::new(), by, sides, nan: None, also_differs: Vec::new(), named_at: Some(0.05) }
}

fn all_pairs(conditions: usize) -> Vec<Pair> {
    (0..conditions).flat_map(|a| (a + 1..conditions).map(move |b| pair([a, b], "y", None))).collect()
}

fn design(pairs: Vec<Pair>, most: u64) -> Design {
    Design {
        alpha: 0.05,
        first: 10,
        step: 2,
        seeds: Seeds::Count(most),
        most_seeds: most,
        pairs,
        withdrawn: Vec::new(),
    }
}

/// Runs with one seed have this `correlation`, before they are given their shape.
fn simulate(design: &Design, means: &[f64], shape: Shape, correlation: f64, sweep: u64) -> Decisions {
    let (mut random, mut results) = (Random::new(sweep), Results::new(design.columns()));
    let conditions: Vec<_> = (0..means.len()).map(condition).collect();
    for seed in 0..design.seeds.count() {
        let shared = correlation.sqrt() * random.normal();
        for (&condition, mean) in conditions.iter().zip(means) {
            let value = shape(mean + shared + (1.0 - correlation).sqrt() * random.normal());
            results.insert(Point { condition, seed }, [Some(value)]);
        }
    }
    design.replay(&results)
}

/// The percentage of sweeps that decide a pair whose means are equal.
fn false_decisions(means: &[f64], shape: Shape, correlation: f64, most: u64, sweeps: u64) -> f64 {
    let design = design(all_pairs(means.len()), most);
    let is_null = |pair: &Pair| {
        pair.sides.iter().map(|it| means[it.label.as_integer().unwrap() as usize]).is_sorted_by(|a, b| a == b)
    };
    let errs = |&sweep: &u64| {
        let standings = simulate(&design, means, shape, correlation, sweep).standings;
        design.pairs.iter().zip(standings).any(|(pair, it)| is_null(pair) && it.is_decided())
    };
    100.0 * (0..sweeps).into_par_iter().filter(errs).count() as f64 / sweeps as f64
}

#[test]
fn false_decisions_stay_within_alpha() {
    for ((name, shape), means) in SHAPES.into_iter().flat_map(|it| [(it, &[0.0; 2][..]), (it, &[0.0; 4])]) {
        let rate = false_decisions(means, shape, 0.5, 60, 5000);
        assert!(0.05 < rate && rate <= 5.0, "{name}, {} conditions: {rate}%", means.len());
    }
}

#[test]
fn real_differences_are_decided_in_their_direction_and_stop_their_conditions() {
    let decisions = simulate(&design(all_pairs(3), 300), &[0.0, 0.0, 4.0], SHAPES[0].1, 0.0, 1);
    let stops: Vec<_> = decisions.standings.iter().map(|it| it.stop.unwrap()).collect();
    assert_eq!(stops, [Stop::Maximum, Stop::Decided, Stop::Decided]);
    assert!(!decisions.standings[1].evidence.favours_a());
    assert_eq!([0, 1, 2].map(|it| decisions.seeds_wanted(Some(condition(it)))), [300, 300, 10]);
}

#[test]
fn rounds_and_the_maximum_change_no_decision() {
    let decided = |first, step, most, sweep| {
        let design = Design { first, step, ..design(all_pairs(4), most) };
        let standings = simulate(&design, &[0.0, 0.3, 0.8, 2.0], SHAPES[1].1, 0.3, sweep).standings;
        standings
            .iter()
            .map(|it| (it.is_decided() && it.seeds <= 47).then(|| (it.seeds, it.evidence.p())))
            .collect::<Vec<_>>()
    };
    for sweep in 0..50 {
        let usual = decided(10, 2, 47, sweep);
        assert!(usual.iter().any(Option::is_some));
        assert_eq!([decided(1, 1, 47, sweep), decided(30, 100, 200, sweep)], [usual.clone(), usual]);
    }
}

#[test]
fn a_pair_that_only_ties_stops_at_a_third_of_the_maximum() {
    for (most, expected) in [(15, (Stop::Maximum, 15)), (30, (Stop::AllTied, 20)), (300, (Stop::AllTied, 100))] {
        let standing = &simulate(&design(all_pairs(2), most), &[0.0; 2], |_| 1.0, 0.0, 0).standings[0];
        assert_eq!((standing.stop.unwrap(), standing.seeds), expected);
    }
}

#[test]
fn a_time_is_known_only_up_to_the_shorter_run() {
    let design = design(vec![pair([0, 1], "time", Some("length"))], 30);
    for (case, a, b, expected) in [
        ("reached after the other had ended", Some(700.0), None, None),
        ("reached before that", Some(400.0), None, Some(false)),
        ("never reached", None, Some(400.0), Some(true)),
    ] {
        let mut results = Results::new(design.columns());
        for seed in 0..30 {
            results.insert(Point { condition: condition(0), seed }, [Some(2000.0), a]);
            results.insert(Point { condition: condition(1), seed }, [Some(500.0), b]);
        }
        let standing = &design.replay(&results).standings[0];
        assert_eq!(standing.is_decided().then(|| standing.evidence.favours_a()), expected, "{case}");
    }
}

#[test]
fn a_seed_that_only_one_side_lacks_counts_against_both_verdicts() {
    let verdict = |lacking: Option<f64>, every: u64, nan| {
        let design = design(vec![Pair { nan, ..pair([0, 1], "y", None) }], 100);
        let mut results = Results::new(design.columns());
        for seed in 0..100 {
            results
                .insert(Point { condition: condition(0), seed }, [if seed % every == 0 { Some(1.0) } else { lacking }]);
            results.insert(Point { condition: condition(1), seed }, [Some(0.0)]);
        }
        let standing = &design.replay(&results).standings[0];
        standing.is_decided().then(|| standing.evidence.favours_a())
    };
    // a wins whenever it has a number, and mostly has none.
    assert_eq!([verdict(Some(f64::NAN), 4, None), verdict(None, 4, None)], [None, None]);
    assert_eq!(verdict(Some(f64::NAN), 4, Some(Extreme::Lowest)), Some(false));

    let mut seldom = Evidence::default();
    (0..30).for_each(|seed| seldom.add(if seed % 10 == 1 { f64::NAN } else { 1.0 }));
    assert!(seldom.p() < 0.01 && seldom.favours_a());
}

#[test]
fn a_condition_picked_after_its_results_makes_a_pair_post_hoc() {
    let earlier = design(vec![pair([0, 1], "y", None)], 30);
    let mut results = Results::new(earlier.columns());
    (0..3).for_each(|index| results.insert(Point { condition: condition(index), seed: 0 }, [Some(1.0)]));
    for (case, conditions, is_post_hoc) in [
        ("named before", [1, 0], false),
        ("the comparison gains a condition", [0, 8], false),
        ("both are new", [8, 9], false),
        ("picked from the others", [2, 8], true),
        ("both have results", [0, 2], true),
    ] {
        let later = design(vec![pair(conditions, "y", None)], 30).following(Some(&earlier), &results).unwrap();
        assert_eq!(later.is_post_hoc(&later.pairs[0]), is_post_hoc, "{case}");
    }
}

/// The percentage of stopped pairs in which a side's usual interval holds its mean.
fn coverage_of_a_mean(shift: f64, studies: u64) -> f64 {
    let estimator = Estimator {
        statistic: Statistic::Mean,
        interval: Interval::SkewT,
        level: 0.95,
        resampling: Default::default(),
    };
    let holds = |&study: &u64| {
        let (mut random, mut evidence, mut a) = (Random::new(study), Evidence::default(), Vec::new());
        while a.len() < 10 || (evidence.p() > 0.05 && a.len() < 200) {
            a.push(shift + random.normal());
            evidence.add(a[a.len() - 1] - random.normal());
        }
        estimator.bounds(&[&sorted(&a)])[0].is_some_and(|it| (it.low..=it.high).contains(&shift))
    };
    100.0 * (0..studies).into_par_iter().filter(holds).count() as f64 / studies as f64
}

#[test]
#[ignore = "prints figures in docs/seeds.md"]
fn print_fixed_n_coverage() {
    println!("{:?}", [0.0, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0].map(|shift| (shift, coverage_of_a_mean(shift, 5000))));
}

/// The percentages of decided or exhausted pairs whose intervals hold the true centre, and the true lead.
fn coverage(shape: Shape, shift: f64, studies: u64) -> [f64; 2] {
    let difference = |random: &mut Random| shift + shape(random.normal()) - shape(random.normal());
    let mut random = Random::new(0);
    let lead = (0..200_000).map(|_| difference(&mut random).signum()).sum::<f64>() / 2e5;
    let holds = |study: u64| {
        let (mut random, mut evidence) = (Random::new(study), Evidence::default());
        while evidence.p() > 0.05 && evidence.differences().count() < 100 {
            evidence.add(difference(&mut random));
        }
        let found = [(evidence.centre(0.95), shift), (evidence.lead(0.95), lead)];
        if let (Some((_, Some(bounds))), _) = found[0] {
            assert_eq!(
                evidence.p() <= 0.05,
                bounds.low > -1e-9 || bounds.high < 1e-9,
                "the interval is the test's own"
            );
        }
        found.map(|(found, truth)| found.unwrap().1.is_some_and(|it| (it.low..=it.high).contains(&truth)))
    };
    let held: Vec<[bool; 2]> = (1..=studies).into_par_iter().map(holds).collect();
    [0, 1].map(|at| 100.0 * held.iter().filter(|it| it[at]).count() as f64 / studies as f64)
}

#[test]
fn intervals_keep_their_level_after_stopping() {
    for (name, shape) in &SHAPES[..2] {
        let held = coverage(*shape, 0.5, 400);
        assert!(held.iter().all(|&it| it >= 95.0), "{name}: {held:?}");
    }
}

#[test]
#[ignore = "prints the false decisions in docs/seeds.md, which takes a minute"]
fn print_false_decisions() {
    println!("| Data | 2 | 2, shared | 4 | 4, shared | 4, two far off |\n|---|---:|---:|---:|---:|---:|");
    for (name, shape) in SHAPES {
        let (two, four) = (&[0.0; 2][..], &[0.0; 4][..]);
        let cases = [(two, 0.0), (two, 0.8), (four, 0.0), (four, 0.8), (&[0.0, 0.0, 1.0, 2.0], 0.0)];
        let rates =
            cases.map(|(means, correlation)| format!("{:.1}", false_decisions(means, shape, correlation, 500, 5000)));
        println!("| {name} | {} |", rates.join(" | "));
    }
    SHAPES[..2].iter().for_each(|(name, shape)| println!("coverage, {name}: {:?}", coverage(*shape, 0.5, 5000)));
}

/// One run of the song: its length, its final reward, and when it reached the criterion.
type Run = [Option<f64>; 3];

const SONG_METRICS: [(&str, Option<&str>); 2] = [("final_reward", None), ("episodes_to_criterion", Some("episodes"))];

/// A family of the song's comparisons, to be resampled by whole seeds.
struct Family {
    labels: Vec<(i64, i64)>,
    runs: Vec<Vec<Run>>,
    /// Two conditions and a metric.
    pairs: Vec<(usize, usize, usize)>,
}

impl Family {
    const STUDIES: u64 = 1000;

    fn draw(&self, study: u64, count: usize) -> Vec<usize> {
        let mut random = Random::new(study);
        (0..count).map(|_| (random.uniform() * self.runs[0].len() as f64) as usize).collect()
    }

    fn rates(&self, decide: impl Fn(u64) -> Vec<bool> + Send + Sync) -> Vec<f64> {
        let all: Vec<Vec<bool>> = (0..Self::STUDIES).into_par_iter().map(decide).collect();
        (0..self.pairs.len()).map(|at| all.iter().filter(|it| it[at]).count() as f64 / all.len() as f64).collect()
    }

    /// Each pair's power with Holm's method: by Mann-Whitney, or else by Welch for rewards and log-rank for times.
    fn fixed(&self, n: usize, by_ranks: bool) -> Vec<f64> {
        self.rates(|study| {
            let seeds = self.draw(study, n);
            let p = |&(a, b, metric): &(usize, usize, usize)| {
                let horizon = self.runs[a][0][0].unwrap().min(self.runs[b][0][0].unwrap());
                let value = |run: Run| run[1 + metric].unwrap_or(horizon).min(horizon);
                let [a, b] =
                    [a, b].map(|it| sorted(&seeds.iter().map(|&seed| value(self.runs[it][seed])).collect::<Vec<_>>()));
                let observed = |times: &[f64]| {
                    times.iter().map(|&time| Observation { time, event: time < horizon }).collect::<Vec<_>>()
                };
                let p = match (by_ranks, metric) {
                    (true, _) => mann_whitney::test(&a, &b, (n > 12).then_some(Method::Asymptotic))
                        .ok()
                        .map(|it| it.tails.p(Alternative::TwoSided)),
                    (false, 0) => t_test::welch(&Moments::of(&a).unwrap(), &Moments::of(&b).unwrap())
                        .map(|it| it.tails.p(Alternative::TwoSided)),
                    (false, _) => log_rank(&[&observed(&a), &observed(&b)]).map(|it| it.p),
                };
                p.unwrap_or(1.0)
            };
            Adjustment::Holm
                .apply(&self.pairs.iter().map(p).collect::<Vec<_>>())
                .into_iter()
                .map(|p| p <= 0.05)
                .collect()
        })
    }

    /// Each pair's power, and the mean number of runs.
    fn sequential(&self, most: usize) -> (Vec<f64>, f64) {
        let pairs =
            self.pairs.iter().map(|&(a, b, metric)| pair([a, b], SONG_METRICS[metric].0, SONG_METRICS[metric].1));
        let (design, runs) = (design(pairs.collect(), most as u64), std::sync::Mutex::new(0));
        let conditions: Vec<_> = (0..self.runs.len()).map(condition).collect();
        let columns = ["episodes", SONG_METRICS[0].0, SONG_METRICS[1].0].map(str::to_owned);
        let rates = self.rates(|study| {
            let mut results = Results::new(&columns);
            for (seed, drawn) in (0..).zip(self.draw(study, most)) {
                for (&condition, [length, reward, time]) in conditions.iter().zip(self.runs.iter().map(|it| it[drawn]))
                {
                    results.insert(Point { condition, seed }, [length, time, reward]);
                }
            }
            let decisions = design.replay(&results);
            *runs.lock().unwrap() += conditions.iter().map(|&it| decisions.seeds_wanted(Some(it))).sum::<u32>();
            decisions.standings.iter().map(|it| it.is_decided()).collect()
        });
        (rates, f64::from(runs.into_inner().unwrap()) / Self::STUDIES as f64)
    }
}

/// The least n, to within 2%, that is enough.
fn least(is_enough: impl Fn(usize) -> bool) -> usize {
    let mut high = (2..).map(|power| 1 << power).find(|&n| is_enough(n)).unwrap();
    let mut low = high / 2;
    while high - low > 1 + low / 50 {
        let middle = low.midpoint(high);
        if is_enough(middle) { high = middle } else { low = middle }
    }
    high
}

#[test]
#[ignore = "prints the savings in docs/seeds.md, from the song grid in the folder $SONG"]
fn print_savings() {
    let Ok(folder) = std::env::var("SONG") else { return println!("SONG names no results folder") };
    let data = Dataset::open(folder.as_ref(), &Default::default()).unwrap();
    let column = |name: &str| data.frame.numbers(name).unwrap().iter().collect::<Vec<_>>();
    let [t, k, seed, length, reward, time] =
        ["T", "K", "seed", "episodes", SONG_METRICS[0].0, SONG_METRICS[1].0].map(column);
    let mut grid: BTreeMap<(i64, i64), BTreeMap<i64, Run>> = BTreeMap::new();
    for row in data.finished(&data.rows()).iter().map(|&row| row as usize) {
        let [t, k, seed] = [&t, &k, &seed].map(|it| it[row].unwrap() as i64);
        grid.entry((t, k)).or_default().insert(seed, [length[row], reward[row], time[row]]);
    }
    let seeds = grid.values().map(BTreeMap::len).max().unwrap();
    println!("| Comparisons | Hardest pair | Power | Fixed n | Runs | Maximum | Mean runs | Ratio |");
    for (lengths, metrics) in [&[4, 8, 16][..], &[8]].into_iter().flat_map(|it| [(it, &[0, 1][..]), (it, &[0])]) {
        let (labels, runs): (Vec<_>, Vec<Vec<Run>>) = grid
            .iter()
            .filter(|it| lengths.contains(&it.0.0))
            .map(|(label, runs)| (*label, runs.values().copied().cycle().take(seeds).collect()))
            .unzip();
        let alike = (0..labels.len())
            .flat_map(|a| (a + 1..labels.len()).map(move |b| (a, b)))
            .filter(|&(a, b)| labels[a].0 == labels[b].0);
        let pairs = alike.flat_map(|(a, b)| metrics.iter().map(move |&metric| (a, b, metric))).collect();
        let family = Family { labels, runs, pairs };
        // A pair that even the whole grid does not tell apart is paid for by both designs, and sets neither's size.
        let in_reach = family.fixed(family.runs[0].len(), false);
        let hardest = |rates: Vec<f64>| {
            let reachable = rates.into_iter().zip(&family.pairs).zip(&in_reach).filter(|it| *it.1 > 0.95);
            reachable.map(|it| it.0).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
        };
        println!("{} pairs, {} out of reach", family.pairs.len(), in_reach.iter().filter(|&&it| it <= 0.95).count());
        for power in [0.8, 0.95] {
            let n = least(|n| [true, false].into_iter().any(|by_ranks| hardest(family.fixed(n, by_ranks)).0 >= power));
            let most = least(|most| hardest(family.sequential(most).0).0 >= power);
            let (rates, runs) = family.sequential(most);
            let (&(a, b, metric), fixed) = (hardest(rates).1, n * family.labels.len());
            println!(
                "| T = {lengths:?}, {metrics:?} | {:?} v {:?}, {} | {power} | {n} | {fixed} | {most} | {runs:.0} | {:.2} |",
                family.labels[a],
                family.labels[b],
                SONG_METRICS[metric].0,
                fixed as f64 / runs,
            );
        }
    }
}
