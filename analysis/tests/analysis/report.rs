//! The report, with the paper's analysis and with none.

use std::fs;
use std::path::Path;

use syrinx_analysis::data::Filters;
use syrinx_analysis::figure::{Axis, Mark, PAGE_WIDTH};
use syrinx_analysis::report::Report;
use syrinx_analysis::{Format, overview, write_report};
use syrinx_sweep::Value;
use syrinx_sweep::format::Role;

use crate::commands::troubled;
use crate::fixtures::*;

fn page(folder: &Path) -> String {
    fs::read_to_string(write_report(folder).unwrap().page).unwrap()
}

#[test]
fn the_song_analysis_is_carried_out_in_full() {
    let song = song(&[4, 8, 16]);
    let written = write_report(song.path()).unwrap();
    assert_says(&written.comparisons, &["Bonferroni's adjustment", "Wilcoxon", "0.0020", "Madhok (2026)"]);
    let page = fs::read_to_string(written.page).unwrap();
    assert_says(&page, &["110 runs in 11 conditions", "None failed"]);
    assert!(!page.contains("Not carried out") && !page.contains("<script") && !page.contains("src="));
    let read = |name: &str| fs::read(song.path().join("report").join(name)).unwrap();
    for figure in ["tutor", "learning", "learning-by-length", "errors", "criterion"] {
        assert!(
            read(&format!("{figure}.png")).starts_with(b"\x89PNG")
                && read(&format!("{figure}.svg")).starts_with(b"<svg")
        );
    }
    assert!(read("pairs.tex").starts_with(b"\\begin{tabular}"));
    assert_says(
        &String::from_utf8(read("published.csv")).unwrap(),
        &[
            "\"T = 8, K = 4\",5/10,10/10,differs,Fisher p = 0.0325",
            "\"T = 8, K = 8\",10/10,10/10,consistent",
            "93 (5),54.5 (3.0),differs,Welch",
        ],
    );
    assert_eq!(pick(&rows(song.path(), "report").0[12..], &["section", "test"]), ["\"exploration\" \"wilcoxon\""]);
}

#[test]
fn a_narrowed_sweep_gets_what_applies_and_loses_stale_figures() {
    let song = song(&[4, 8]);
    write_report(song.path()).unwrap();
    let in_report = |name: &str| song.path().join("report").join(name);
    fs::write(in_report("mine.svg"), "").unwrap();
    assert_says(&analyse(song.path(), "report --where T=8").out, &["Not carried out", "T = 4 or 16"]);
    assert_eq!(
        ["learning.svg", "learning-by-length.svg", "mine.svg"].map(|name| in_report(name).exists()),
        [true, false, true]
    );
}

#[test]
fn an_axis_that_the_analysis_does_not_name_splits_it() {
    let song = song(&[8, 16]);
    fs::write(song.path().join("sweep.toml"), "[[analysis.compare]]\nmetric = 'final_reward'\nby = 'K'").unwrap();
    assert_eq!(pick(&rows(song.path(), "report").0[5..7], &["T", "a", "b", "n_a"]), ["8 4 8 10", "16 1 2 10"]);
}

#[test]
fn curves_are_binned_means_however_they_are_stored() {
    let curve = |seed: i64| (0..4096).map(|step| (step, (step + seed) as f64)).collect();
    let folder = results(&["p"], vec![], &[vec![1.into()]], 3, |_, seed| Fate::Finished(vec![], curve(seed)));
    let report = Report::of(folder.path(), &Filters::default()).unwrap();
    let marks = &report.parts[1].figure.as_ref().unwrap().panels[0].marks;
    let [Mark::Band { points: band, .. }, Mark::Line { points, .. }] = marks.as_slice() else { panic!("{marks:?}") };
    assert_eq!(
        *points,
        (0..256).map(|bin| (f64::from(bin) * 16.0 + 7.5, f64::from(bin) * 16.0 + 8.5)).collect::<Vec<_>>()
    );
    assert_close(band[0].2 - 8.5, 4.302652729749462 / 3f64.sqrt(), 1e-9);
}

#[test]
fn a_troubled_sweep_without_an_analysis_says_what_it_lacks() {
    let folder = troubled();
    assert_says(
        &page(folder.path()),
        &[
            "1 failed, 9 still missing",
            "exploratory",
            "cover different steps",
            "1 NaN or infinite point",
            "Mann-Whitney",
        ],
    );
    let nothing = results(&["p"], vec![("score", Role::Metric)], &[vec![1.into()]], 2, |_, _| Fate::Failed);
    assert_says(&page(nothing.path()), &["0 runs in 1 condition", "2 failed"]);
}

#[test]
fn a_large_sweep_gets_a_small_report() {
    let grid: Vec<Vec<Value>> =
        (0..12_000).map(|it| vec![1.05f64.powi(it / 60).into(), i64::from(it % 60).into()]).collect();
    let folder = results(&["rate", "width"], vec![("score", Role::Metric)], &grid, 1, |point, _| {
        Fate::Finished(
            vec![(point[0].as_float().unwrap() * point[1].as_float().unwrap()).into()],
            vec![(0, 0.0), (1, 1.0)],
        )
    });
    let page = page(folder.path());
    assert!(page.len() < 300_000, "{} bytes", page.len());
    assert_says(&page, &["11,980 more conditions", "score across the conditions", "Some curves of reward"]);
    assert_says(&overview(folder.path(), Format::Table).unwrap(), &["11,960 more conditions"]);
}

#[test]
fn labels_and_extreme_values_cannot_break_the_page() {
    let arms = ["<script>alert(1)</script>", "a & \"b\"\n\u{1b}[31m"].map(|arm| vec![Value::from(arm)]);
    let folder = results(&["<i>"], vec![("</svg>", Role::Metric)], &arms, 4, |_, seed| {
        let value = [1e308, -1e308, 0.0, 1e-320][seed as usize];
        Fate::Finished(vec![value.into()], vec![(i64::MIN, value), (0, 1.0), (i64::MAX, value)])
    });
    let page = page(folder.path());
    assert!(!page.contains("<script") && !page.contains("<i>") && !page.contains('\u{1b}'));
    assert_says(&page, &["&lt;script&gt;", "&lt;/svg&gt;"]);
    let report = Report::of(folder.path(), &Filters::default()).unwrap();
    assert!(
        report.parts.iter().flat_map(|part| &part.figure).all(|figure| !figure.svg(PAGE_WIDTH, "").contains("NaN"))
    );
}

fn part<'a>(report: &'a Report, name: &str) -> &'a syrinx_analysis::report::Part {
    report.parts.iter().find(|part| part.name == name).unwrap_or_else(|| panic!("no {name}: {:?}", report.skipped))
}

#[test]
fn a_union_is_drawn_by_its_alternatives_and_they_are_compared() {
    let alternatives = [("ppo", Some(1), None), ("ppo", Some(2), None), ("dqn", None, Some(5)), ("random", None, None)];
    let at = |rate: i64| {
        alternatives.map(|(algo, clip, buffer): (_, Option<i64>, Option<i64>)| {
            vec![rate.into(), algo.into(), clip.into(), buffer.into()]
        })
    };
    let folder = results(
        &["rate", "algo", "clip", "buffer"],
        vec![("score", Role::Metric)],
        &[at(1), at(2)].concat(),
        3,
        |_, seed| Fate::Finished(vec![(seed as f64).into()], vec![(0, 0.0), (1, seed as f64)]),
    );
    let report = Report::of(folder.path(), &Filters::default()).unwrap();
    let curves = part(&report, "curves-reward").figure.as_ref().unwrap();
    assert_eq!(Vec::from_iter(curves.panels.iter().map(|it| &it.title)), ["rate = 1", "rate = 2"]);
    assert_eq!(
        Vec::from_iter(curves.legend.iter().map(|it| &it.1)),
        ["algo = dqn", "algo = ppo, clip = 1", "algo = ppo, clip = 2", "algo = random"]
    );
    let [points] = part(&report, "bars-score").figure.as_ref().unwrap().panels.as_slice() else { panic!("one panel") };
    let labels = ["dqn", "ppo, clip 1", "ppo, clip 2", "random"];
    assert_eq!(points.x, Axis::Categories(labels.map(String::from).to_vec()));
    assert_eq!(part(&report, "compare-score").table.rows.len(), 2 * 5);
}

#[test]
fn only_the_interval_of_a_share_is_cut() {
    for (name, whole, is_cut) in [
        ("val.accuracy", 1.0, true),
        ("top1Acc", 100.0, true),
        ("accuracy", 1000.0, false),
        ("accuracy_gain", 1.0, false),
        ("improvement", 1.0, false),
    ] {
        let folder = results(&["p"], vec![(name, Role::Metric)], &[vec![1.into()]], 3, |_, seed| {
            Fate::Finished(vec![(whole * [0.1, 0.5, 0.9][seed as usize]).into()], vec![])
        });
        let report = Report::of(folder.path(), &Filters::default()).unwrap();
        let marks = &report.parts[1].figure.as_ref().unwrap().panels[0].marks;
        let Some(&Mark::Whisker { low, high, .. }) = marks.iter().find(|it| matches!(it, Mark::Whisker { .. })) else {
            panic!("{marks:?}")
        };
        let reach = if is_cut { 0.5 } else { 4.302652729749462 * 0.4 / 3f64.sqrt() };
        assert_close((high - low) / whole, 2.0 * reach, 1e-6);
        assert_eq!(report.parts[1].table.caption.contains("cut at"), is_cut, "{name}");
    }
}

#[test]
fn of_many_parameters_those_that_matter_are_drawn() {
    let names: Vec<&'static str> = (0..30).map(|it| &*format!("p{it}").leak()).collect();
    let mut random = Random::new(1);
    let grid: Vec<Vec<Value>> = (0..200).map(|_| names.iter().map(|_| random.uniform().into()).collect()).collect();
    let folder = results(&names, vec![("score", Role::Metric)], &grid, 1, |point, _| {
        Fate::Finished(vec![(point[25].as_float().unwrap() - 0.5).abs().into()], vec![(0, 0.0), (1, 1.0)])
    });
    let report = Report::of(folder.path(), &Filters::default()).unwrap();
    assert_eq!(part(&report, "landscape-1").figure.as_ref().unwrap().panels[0].x_label, "p25");
    let legend = &part(&report, "curves-sample").figure.as_ref().unwrap().legend;
    assert!(legend.len() == 6 && legend.iter().all(|it| it.1.starts_with("p25 = ") && it.1.len() < 40), "{legend:?}");
}
