//! The share of runs that have had an event by each time.

use super::Part;
use super::series::{self, MOST_SERIES, Series, spoken};
use crate::commands::{Precision, Scope, Survival};
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::figure::{Axis, Figure, Key, Mark, Panel};
use crate::stats::survival::KaplanMeier;

/// Smaller steps than this would not show.
const LEAST_RISE: f64 = 0.004;

/// The table, under its figure if the groups are few enough to draw.
pub fn with_table(survival: &Survival, data: &Dataset, scope: &Scope, precision: &Precision) -> Result<Part> {
    let mut part = Part::of_table(survival.run(data, scope, precision)?);
    match draw(survival, data, scope) {
        Ok(figure) => {
            part.figure = Some(figure);
            part.table.caption += " The figure's markers only tell its lines apart.";
        }
        Err(Error::Input { message, .. }) => part.table.notes.push(format!("Not drawn: {message}.")),
        Err(other) => return Err(other),
    }
    Ok(part)
}

fn draw(survival: &Survival, data: &Dataset, scope: &Scope) -> Result<Figure> {
    let (clock, grouped) = survival.prepare(data, scope)?;
    let series = Series::of(&grouped, &grouped.keys[survival.within.len()..], MOST_SERIES)?;
    let mut figure = Figure { y_label: "share of runs that reached it".to_owned(), ..Figure::default() };
    for (title, groups) in series::panels(&grouped, survival.within.len())? {
        let curves =
            groups.iter().map(|rows| Ok(KaplanMeier::of(&clock.observe(rows)?.0))).collect::<Result<Vec<_>>>()?;
        let end = curves.iter().map(|curve| curve.followed_until).chain(clock.lengths(&groups)).fold(0.0, f64::max);
        let mut marks = Vec::new();
        for (rows, curve) in groups.iter().zip(&curves).filter(|(rows, _)| data.is_finished(rows[0])) {
            let (mut points, mut drawn) = (vec![(0.0, 0.0)], 0.0);
            for (index, step) in curve.steps.iter().enumerate() {
                let share = 1.0 - step.waiting;
                if share - drawn >= LEAST_RISE || index + 1 == curve.steps.len() {
                    points.extend([(step.time, drawn), (step.time, share)]);
                    drawn = share;
                }
            }
            points.push((if curve.is_complete() { end } else { curve.followed_until }, drawn));
            marks.push(Mark::Line { points, colour: series.look(rows[0]).0 });
        }
        // Groups that never reach it lie on top of each other, so each also has a marker at a place of its own.
        for (index, (rows, curve)) in groups.iter().zip(&curves).enumerate().filter(|(_, it)| data.is_finished(it.0[0]))
        {
            let time = if curve.is_complete() { end } else { curve.followed_until }
                * (0.97 - 0.4 * index as f64 / groups.len() as f64);
            let share = curve.steps.iter().rfind(|step| step.time <= time).map_or(0.0, |step| 1.0 - step.waiting);
            let (colour, marker) = series.look(rows[0]);
            marks.push(Mark::Point { at: (time, share), colour, marker });
        }
        figure.panels.push(Panel { title, x_label: spoken(&survival.time), y: Axis::Share, marks, ..Panel::default() });
    }
    for &row in series.examples.iter().filter(|_| !survival.by.is_empty()) {
        let (colour, marker) = series.look(row);
        figure.legend.push((Key::Line(colour, Some(marker)), series.label(row)));
    }
    Ok(figure)
}
