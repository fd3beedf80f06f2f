//! A picture of an exhibit: a table that the experiment wrote to describe its task.

use serde::Deserialize;
use syrinx_sweep::format::EXHIBITS_FOLDER;

use super::Part;
use super::series::{self, spoken};
use crate::commands::{Measure, Scope};
use crate::data::{Dataset, Factor, Reading, Row};
use crate::error::{Error, Result};
use crate::figure::{Axis, Figure, Mark, Panel};
use crate::table::number::label;

const MOST_CELLS: usize = 10_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heatmap {
    pub exhibit: String,
    pub x: String,
    pub y: String,
    pub value: String,
    pub x_label: Option<String>,
    pub y_label: Option<String>,
}

impl Heatmap {
    pub fn open_exhibit(data: &Dataset, name: &str) -> Result<Dataset> {
        let path = data.folder.as_ref().map(|folder| folder.join(EXHIBITS_FOLDER).join(format!("{name}.parquet")));
        match path.filter(|path| path.is_file()) {
            Some(path) => Dataset::open(&path, &Reading::default()),
            None => Err(Error::input(format!("the results have no exhibit `{name}`"), "name a file in exhibits/")),
        }
    }

    /// A panel for each combination of the exhibit's other columns.
    pub fn draw(&self, data: &Dataset, scope: &Scope) -> Result<Part> {
        scope.filters.rows(data)?;
        let exhibit = Self::open_exhibit(data, &self.exhibit)?;
        let scope = Scope { filters: scope.filters.only(|column| exhibit.frame.heading(column).is_ok()), pool: true };
        let (x, y, value) =
            (exhibit.frame.factor(&self.x)?, exhibit.frame.factor(&self.y)?, Measure::of(&exhibit, &self.value)?);
        let rows = scope.filters.rows(&exhibit)?;
        series::at_most(rows.len(), MOST_CELLS, "cells")?;
        let mut others: Vec<String> = exhibit.frame.headings.iter().map(|heading| heading.name.clone()).collect();
        others.retain(|name| {
            ![&x.name, &y.name, value.name()].contains(&name.as_str())
                && exhibit.frame.factor(name).is_ok_and(|factor| factor.varies_among(&rows))
        });
        let grouped = scope.group(&exhibit, &others, &[], "")?;

        let sample = value.sample(&rows);
        let range = sample.values.first().zip(sample.values.last());
        let mut figure = Figure {
            y_label: self.y_label.clone().unwrap_or_else(|| spoken(&self.y)),
            colour_scale: range.map(|(&low, &high)| (spoken(&self.value), low, high)),
            ..Figure::default()
        };
        for (title, groups) in series::panels(&grouped, others.len())? {
            let [across, up] = [x, y].map(|factor| factor.codes_among(groups[0]));
            let position =
                |codes: &[u32], factor: &Factor, row: Row| codes.partition_point(|&it| it < factor.code(row)) as f64;
            let cell = |&row: &Row| {
                Some(Mark::Cell { at: (position(&across, x, row), position(&up, y, row)), value: value.finite(row)? })
            };
            let axis = |codes: &[u32], factor: &Factor| {
                Axis::Categories(codes.iter().map(|&it| label(&factor.levels[it as usize])).collect())
            };
            figure.panels.push(Panel {
                sizes: Vec::new(),
                title,
                x_label: self.x_label.clone().unwrap_or_else(|| spoken(&self.x)),
                x: axis(&across, x),
                y: axis(&up, y),
                marks: groups[0].iter().filter_map(cell).collect(),
            });
        }
        let caption =
            format!("The {} of the {} at each {} and {}{}.", self.value, self.exhibit, self.x, self.y, scope.clause());
        let blank = rows.len() - sample.values.len();
        Ok(Part::of_figure(
            figure,
            caption,
            (blank > 0).then(|| format!("Blank cells, {blank} in all, have no finite value.")).into_iter().collect(),
        ))
    }
}
