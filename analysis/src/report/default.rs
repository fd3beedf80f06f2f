//! The analysis of a sweep that names none.

use syrinx_sweep::format::{EXHIBITS_FOLDER, Role};

use super::{Bars, Curves, Heatmap, Part, landscape};
use crate::commands::{Compare, Measure, Survival, Test};
use crate::data::{self, Dataset, Factor, Groups, Row};
use crate::error::Result;
use crate::figure::Colour;
use crate::plan::{Request, Section};

const MOST_METRICS: usize = 4;
const MOST_CURVES: usize = 3;
const MOST_PANELS: usize = 12;
const MOST_COMPARISONS: usize = 60;

/// Adds `sections` that draw and compare the conditions if they are few enough, and otherwise returns a survey of them.
pub fn survey(data: &Dataset, sections: &mut Vec<Section>) -> Result<Vec<Part>> {
    let mut add = |kind: &str, subject: &str, request: Request| {
        let stem: String =
            subject.chars().take(60).map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
        let mut name = format!("{kind}-{stem}");
        while sections.iter().any(|section| section.name.eq_ignore_ascii_case(&name)) {
            name.push('_');
        }
        sections.push(Section::new(name, request));
    };
    exhibits(data).for_each(|heatmap| add("heatmap", &heatmap.exhibit.clone(), Request::Heatmap(heatmap)));

    let rows = data.rows();
    let runs = data.finished(&rows);
    let mut measures = Vec::new();
    for heading in data.frame.headings.iter().filter(|heading| heading.is_numeric_metric()) {
        if measures.len() < MOST_METRICS {
            let measure = Measure::of(data, &heading.name)?;
            measures.extend(runs.iter().any(|&run| measure.finite(run).is_some()).then_some(measure));
        }
    }
    let curves = data.folder.as_deref().map(data::curves::Curves::open).transpose()?.flatten();
    let curves: Vec<String> =
        curves.iter().flat_map(|it| &it.metrics).take(MOST_CURVES).map(|it| it.name.clone()).collect();

    let parameters = data.parameters()?;
    let few = data.conditions.len() <= MOST_PANELS * Colour::DISTINCT_COUNT;
    let Some((by, within)) = few.then(|| arrangement(&rows, &Dataset::axes(&rows, &[], &parameters))).flatten() else {
        return landscape::parts(data, &parameters, &measures, curves.first());
    };
    let (by_names, within_names) = (names(by.as_slice()), names(&within));
    let (by_names, within_names) = (|| by_names.clone(), || within_names.clone());
    for metric in curves {
        add(
            "curves",
            &metric.clone(),
            Request::Curves(Curves { metric, by: by_names(), within: within_names(), ..Curves::default() }),
        );
    }
    for measure in &measures {
        // The last of the other axes can stand along the bottom, which saves panels.
        let (mut within, mut by) = (within_names(), by_names());
        if Groups::of(&rows, &data.frame.factors(&[&within[within.len().saturating_sub(1)..], &by].concat())?).len()
            <= 16
        {
            by.splice(0..0, within.pop());
        }
        add(
            "bars",
            measure.name(),
            Request::Bars(Bars {
                metric: vec![measure.name().to_owned()],
                by,
                within,
                points: true,
                ..Bars::default()
            }),
        );
    }
    let pairs = |family: &[Row]| by.map_or(0, |by| (0..by.codes_among(family).len()).sum());
    let pairs: usize = Groups::of(runs, &within).iter().map(pairs).sum();
    let replicated = data.conditions.iter().any(|rows| data.finished(rows).len() > 1);
    if let Some(measure) = measures.first().filter(|_| replicated && (1..=MOST_COMPARISONS).contains(&pairs)) {
        let (metric, test) = (measure.name().to_owned(), measure.is_yes_or_no(runs).then_some(Test::Fisher));
        add(
            "compare",
            measure.name(),
            Request::Compare(Compare {
                metric,
                by: by_names().pop(),
                within: within_names(),
                test,
                ..Compare::default()
            }),
        );
    }
    if let Some(time) = data.frame.headings.iter().find(|heading| matches!(heading.role, Some(Role::Time { .. }))) {
        let survival =
            Survival { time: time.name.clone(), by: by_names(), within: within_names(), ..Survival::default() };
        add("survival", &time.name, Request::Survival(survival));
    }
    Ok(Vec::new())
}

fn names(factors: &[&Factor]) -> Vec<String> {
    factors.iter().map(|factor| factor.name.clone()).collect()
}

/// The axis that gives the series, and those that give the panels: the fewest panels, then the last axis.
fn arrangement<'a>(rows: &[Row], axes: &[&'a Factor]) -> Option<(Option<&'a Factor>, Vec<&'a Factor>)> {
    if axes.is_empty() {
        return Some((None, Vec::new()));
    }
    let most_series = if axes.len() == 1 { 16 } else { Colour::DISTINCT_COUNT };
    let candidates = (0..axes.len()).rev().filter(|&at| axes[at].codes_among(rows).len() <= most_series).map(|at| {
        let others = [&axes[..at], &axes[at + 1..]].concat();
        (Groups::of(rows, &others).len(), axes[at], others)
    });
    candidates.filter(|it| it.0 <= MOST_PANELS).min_by_key(|it| it.0).map(|(_, by, within)| (Some(by), within))
}

/// A heat map of each exhibit that has three columns of its own.
fn exhibits(data: &Dataset) -> impl Iterator<Item = Heatmap> {
    let entries =
        data.folder.iter().flat_map(|folder| std::fs::read_dir(folder.join(EXHIBITS_FOLDER))).flatten().flatten();
    let mut stems: Vec<String> =
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".parquet")?.to_owned())).collect();
    stems.sort();
    stems.into_iter().filter_map(|exhibit| {
        let table = Heatmap::open_exhibit(data, &exhibit).ok()?;
        let own = table.frame.headings.iter().filter(|heading| heading.role != Some(Role::Parameter));
        let [x, y, value] =
            <[String; 3]>::try_from(own.map(|heading| heading.name.clone()).collect::<Vec<_>>()).ok()?;
        Some(Heatmap { exhibit, x, y, value, ..Heatmap::default() })
    })
}
