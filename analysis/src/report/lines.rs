//! Lines through an exhibit, such as the tracks of an experiment's stimuli.

use serde::Deserialize;

use super::series::{self, Series, spoken};
use super::{Heatmap, Part};
use crate::commands::{Measure, Scope, one_or_many};
use crate::data::{Dataset, Groups};
use crate::error::Result;
use crate::figure::{Figure, Key, Mark, Panel};
use crate::words;

const MOST_POINTS: usize = 100_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lines {
    pub exhibit: String,
    x: String,
    y: String,
    /// A line for each combination of these.
    #[serde(default, deserialize_with = "one_or_many")]
    each: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    by: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    within: Vec<String>,
    x_label: Option<String>,
    y_label: Option<String>,
}

impl Lines {
    pub fn draw(&self, data: &Dataset, scope: &Scope) -> Result<Part> {
        scope.filters.rows(data)?;
        let exhibit = Heatmap::open_exhibit(data, &self.exhibit)?;
        let scope = Scope { filters: scope.filters.only(|column| exhibit.frame.heading(column).is_ok()), pool: true };
        let (x, y, rows) =
            (Measure::of(&exhibit, &self.x)?, Measure::of(&exhibit, &self.y)?, scope.filters.rows(&exhibit)?);
        series::at_most(rows.len(), MOST_POINTS, "points")?;

        // Whatever else tells lines apart gets panels of its own.
        let named = exhibit.frame.factors(&[self.within.as_slice(), &self.by, &self.each].concat())?;
        let others =
            exhibit.frame.headings.iter().map(|it| &it.name).filter(|it| ![x.name(), y.name()].contains(&it.as_str()));
        let others = exhibit.frame.factors(&others.collect::<Vec<_>>())?;
        let unnamed = Dataset::axes(&rows, &named, &others).into_iter().map(|factor| factor.name.clone());
        let within: Vec<String> = unnamed.chain(self.within.iter().cloned()).collect();
        let grouped = scope.group(&exhibit, &[within.as_slice(), &self.by].concat(), &[], "")?;
        let hues = Series::of(&grouped, &grouped.keys[within.len()..], series::MOST_SERIES)?;

        let legend = hues.examples.iter().map(|&row| (Key::Line(hues.look(row).0, None), hues.label(row)));
        let mut figure = Figure {
            y_label: self.y_label.clone().unwrap_or_else(|| spoken(&self.y)),
            shared_y: true,
            legend: legend.filter(|_| !self.by.is_empty()).collect(),
            ..Figure::default()
        };
        for (title, groups) in series::panels(&grouped, within.len())? {
            let line = |rows: &[_]| {
                let mut points: Vec<_> = rows.iter().filter_map(|&row| x.finite(row).zip(y.finite(row))).collect();
                points.sort_by(|a, b| a.0.total_cmp(&b.0));
                Mark::Line { points, colour: hues.look(rows[0]).0 }
            };
            let marks = Groups::of(&groups.concat(), &named[self.within.len()..]).iter().map(line).collect();
            let x_label = self.x_label.clone().unwrap_or_else(|| spoken(&self.x));
            figure.panels.push(Panel { title, x_label, marks, ..Panel::default() });
        }
        let each = if self.each.is_empty() { String::new() } else { format!(", for each {}", words::list(&self.each)) };
        let caption = format!("The {} of the {} against {}{each}{}.", self.y, self.exhibit, self.x, scope.clause());
        Ok(Part::of_figure(figure, caption, Vec::new()))
    }
}
