//! The power that `power` claims, beside how often `compare`'s own tests reject.

use rayon::prelude::*;
use syrinx_analysis::stats::describe::Moments;
use syrinx_analysis::stats::power::{Goal, Model};
use syrinx_analysis::stats::{Alternative, fisher, mann_whitney, sorted, t_test, wilcoxon};

use crate::fixtures::{Random, assert_refused, assert_says, file, rows};

const GOAL: Goal = Goal { alpha: 0.05, two_sided: true, power: 0.8 };

fn p(model: Model, n: usize, difference: f64, random: &mut Random) -> f64 {
    let mut normal = |mean: f64, sd: f64| (0..n).map(|_| mean + sd * random.normal()).collect::<Vec<_>>();
    let moments = |values: Vec<f64>| Moments::of(&values).unwrap();
    let tails = match model {
        Model::Student([a, b]) => {
            t_test::student(&moments(normal(difference, a)), &moments(normal(0.0, b))).unwrap().tails
        }
        Model::Welch([a, b]) => t_test::welch(&moments(normal(difference, a)), &moments(normal(0.0, b))).unwrap().tails,
        Model::MannWhitney([a, b]) => {
            mann_whitney::test(&sorted(&normal(difference, a)), &sorted(&normal(0.0, b)), None).unwrap().tails
        }
        Model::PairedT(sd) => t_test::paired(&normal(difference, sd), &vec![0.0; n]).unwrap().tails,
        Model::Wilcoxon(sd) => wilcoxon::test(&normal(difference, sd), &vec![0.0; n], None).unwrap().tails,
        Model::Fisher(middle) => {
            let mut count = |rate: f64| (0..n).filter(|_| random.uniform() < rate).count();
            let table = [0.5, -0.5].map(|side| count(middle + side * difference)).map(|yes| [yes, n - yes]);
            return fisher::p(table, Alternative::TwoSided);
        }
    };
    tails.p(Alternative::TwoSided)
}

#[test]
fn the_detectable_difference_is_found_as_often_as_claimed() {
    let unpaired =
        [[1.0, 1.0], [1.0, 6.0]].map(|sds| [Model::Student(sds), Model::Welch(sds), Model::MannWhitney(sds)]);
    let models = [unpaired.concat(), vec![Model::PairedT(2.0), Model::Wilcoxon(2.0), Model::Fisher(0.5)]].concat();
    let cases: Vec<_> =
        models.iter().flat_map(|&model| [(7, 0.05), (10, 0.004), (25, 0.05)].map(|it| (model, it))).collect();
    let gap = |&(model, (n, alpha)): &(Model, (usize, f64))| {
        let difference = model.detectable([n, n], Goal { alpha, ..GOAL }).unwrap();
        let mut random = Random::new(3);
        let found = (0..4000).filter(|_| p(model, n, difference, &mut random) <= alpha).count() as f64 / 4000.0;
        ((found - GOAL.power).abs() > 0.03).then(|| format!("{model:?}, n = {n}, alpha = {alpha}: {found}"))
    };
    assert_eq!(cases.par_iter().filter_map(gap).collect::<Vec<_>>(), Vec::<String>::new());
}

#[test]
fn seeds_are_the_fewest_that_suffice() {
    for (case, model, difference, expected) in [
        ("Cohen's medium effect", Model::Student([1.0, 1.0]), 0.5, Some(64)),
        ("the same, paired", Model::PairedT(1.0), 0.5, Some(34)),
        ("no fewer can reach 0.05", Model::MannWhitney([1.0, 1.0]), 100.0, Some(4)),
        ("nor of signs", Model::Wilcoxon(1.0), 100.0, Some(6)),
        ("past the limit", Model::Welch([1.0, 1.0]), 1e-6, None),
    ] {
        assert_eq!(model.seeds(difference, GOAL), expected, "{case}");
    }
    assert_eq!(Model::MannWhitney([1.0, 1.0]).detectable([3, 3], GOAL), None);
}

#[test]
fn a_small_pilots_range_holds_the_true_need() {
    const PILOTS: usize = 400;
    let (mut random, mut text) = (Random::new(8), "pilot,group,score\n".to_owned());
    for (pilot, group) in (0..PILOTS).flat_map(|pilot| (0..10).map(move |run| (pilot, run % 2))) {
        text += &format!("{pilot},{group},{}\n", f64::from(group) + random.normal());
    }
    let data = file(text);
    let need = Model::Welch([1.0, 1.0]).seeds(1.0, GOAL).unwrap() as u64;
    for given in [" --difference 1", ""] {
        let request = format!("power --metric score --by group --within pilot --test welch --adjust none{given}");
        let (rows, notes) = rows(&data.path, &request);
        let holds = |row: &&serde_json::Value| {
            (row["seeds_low"].as_u64().unwrap()..=row["seeds_high"].as_u64().unwrap_or(u64::MAX)).contains(&need)
        };
        let held = rows.iter().filter(holds).count();
        println!("{request}: {held} of {PILOTS}");
        assert!(held >= PILOTS * 93 / 100, "{request}: {held}");
        assert_says(&notes, &["the need may be over twice the estimate"]);
    }
}

#[test]
fn what_cannot_be_planned_is_said() {
    let data = file("group,score\na,1\na,1\nb,2\nb,2\n");
    let (found, notes) = rows(&data.path, "power --metric score --by group --difference 1");
    assert!(found[0]["seeds"].is_null());
    assert_says(&notes, &["Nothing can be planned for 1 pair"]);
    assert_refused(&data.path, "power --metric score --by group --power 80", &["such as 0.8"]);
    assert_refused(&data.path, "power --metric score --by group --difference 0", &["least difference"]);
}
