//! The quick table that ends every run: a row per condition, with no tests and no resampling.

use syrinx_sweep::Value;
use syrinx_sweep::format::Role;

use super::measure::Sample;
use super::{Lacking, Measure};
use crate::data::{Dataset, Factor, Heading, Row};
use crate::error::Result;
use crate::stats::describe::Moments;
use crate::table::number::{fixed, shared_decimals, significant};
use crate::table::{Format, Style, Table, whole};
use crate::words;

const TERMINAL_ROWS: usize = 40;
const TERMINAL_WIDTH: usize = 100;
const MOST_METRICS_SHOWN: usize = 6;
const PARAMETERS_ALWAYS_SHOWN: usize = 8;

pub struct Overview<'a> {
    data: &'a Dataset,
    parameters: Vec<&'a Factor>,
    /// Without those that have one value wherever they apply, and so only repeat another's column.
    telling: Vec<&'a Factor>,
    pub conditions: Vec<&'a [Row]>,
    times: Vec<&'a Heading>,
    metrics: Vec<&'a Heading>,
}

impl<'a> Overview<'a> {
    pub fn of(data: &'a Dataset) -> Result<Self> {
        let headings = || data.frame.headings.iter();
        let parameters = data.parameters()?;
        let (mut telling, may_repeat) = (parameters.clone(), |it: &Factor| it.has_null() && it.levels.len() == 2);
        if parameters.iter().any(|it| may_repeat(it)) {
            let examples: Vec<Row> = data.conditions.iter().map(|rows| rows[0]).collect();
            let axes = Dataset::axes(&examples, &[], &parameters);
            telling.retain(|it| !may_repeat(it) || axes.iter().any(|axis| axis.name == it.name));
        }
        Ok(Self {
            data,
            parameters,
            telling,
            conditions: data.conditions.iter().collect(),
            times: headings().filter(|heading| matches!(heading.role, Some(Role::Time { .. }))).collect(),
            metrics: headings().filter(|heading| heading.is_numeric_metric()).collect(),
        })
    }

    pub fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Json | Format::Csv => self.in_full()?.render(format),
            Format::Markdown | Format::Latex => self.in_brief(usize::MAX, usize::MAX)?.render(format),
            Format::Table => self.in_brief(TERMINAL_ROWS, TERMINAL_WIDTH)?.render(format),
        })
    }

    /// Finished runs, and those together with the runs that failed or are still to come.
    fn sizes(&self, rows: &[Row]) -> (usize, u64) {
        let (finished, absent) = (self.data.finished(rows).len(), self.data.absent(rows));
        (finished, finished as u64 + absent.failed + absent.pending)
    }

    /// Every condition and metric, as plain numbers.
    pub fn in_full(&self) -> Result<Table> {
        let measures = self.times.iter().chain(&self.metrics).map(|heading| Measure::of(self.data, &heading.name));
        let measures = measures.collect::<Result<Vec<_>>>()?;
        let mut own = ["n", "n_planned", "n_failed"].map(|key| (key.to_owned(), Style::Number)).to_vec();
        for measure in &measures {
            let parts =
                if measure.is_time() { ["reached", "mean_if_reached", "sd_if_reached"] } else { ["n", "mean", "sd"] };
            own.extend(parts.map(|part| (format!("{}_{part}", measure.name()), Style::Number)));
        }
        let mut table = Table::new(&names(&self.parameters), &own);
        for rows in &self.conditions {
            let ((finished, planned), mut row) = (self.sizes(rows), keys(&self.parameters, rows));
            row.extend([whole(finished), whole(planned), whole(self.data.absent(rows).failed)]);
            for Sample { values, .. } in measures.iter().map(|measure| measure.sample(rows)) {
                let moments = Moments::of(&values);
                row.extend([
                    whole(values.len()),
                    moments.map(|it| it.mean).into(),
                    moments.and_then(|it| it.sd()).into(),
                ]);
            }
            table.rows.push(row);
        }
        Ok(table)
    }

    /// The first `most` conditions, with as many metrics as fit in `width` columns.
    pub fn in_brief(&self, most: usize, width: usize) -> Result<Table> {
        let shown = &self.conditions[..self.conditions.len().min(most)];
        let mut columns: Vec<(String, Vec<String>)> = Vec::new();
        let out_of = |(part, all): (usize, u64)| format!("{part}/{all}");
        columns.push(("n".to_owned(), shown.iter().map(|rows| out_of(self.sizes(rows))).collect()));
        let named = self.naming(shown, width);
        let unnamed = self.telling.iter().filter(|it| !named.iter().any(|named| named.name == it.name));
        let unnamed: Vec<&String> = unnamed.map(|it| &it.name).collect();
        let mut notes = Vec::new();
        notes
            .extend(unnamed.first().map(|_| format!("The conditions also differ in {}.", words::some_of(&unnamed, 4))));
        if let Some(time) = self.times.first() {
            let samples = self.samples(time, shown)?;
            let reached =
                samples.iter().zip(shown).map(|(it, rows)| out_of((it.values.len(), self.sizes(rows).0 as u64)));
            columns
                .extend([("reached".to_owned(), reached.collect()), ("at".to_owned(), mean_and_sd(&samples, false))]);
            notes.push(format!("`at` is {} over only the runs that reached it.", time.name));
        }

        let mut table = assemble(&named, shown, &columns);
        let mut included = 0;
        for metric in self.metrics.iter().take(MOST_METRICS_SHOWN) {
            let samples = self.samples(metric, shown)?;
            columns.push((metric.name.clone(), mean_and_sd(&samples, true)));
            let wider = assemble(&named, shown, &columns);
            if included > 0 && wider.shown(most).width() > width {
                break;
            }
            let unusable = Lacking { absent: Default::default(), ..samples.iter().map(|it| it.lacking).sum() };
            notes.extend(unusable.note(&metric.name).map(|note| format!("* {note}")));
            (table, included) = (wider, included + 1);
        }
        let rest = self.times.iter().skip(1).chain(&self.metrics[included..]).map(|heading| &heading.name);
        notes.extend(rest.clone().next().map(|_| format!("Not shown: {}.", words::some_of(rest, 4))));
        if let more @ 1.. = self.conditions.len() - shown.len() {
            notes.insert(0, format!("There are {}.", words::count(more, "more condition")));
        }
        if self.data.stopped.is_some() {
            notes.push("Seeds were added until the comparisons were decided, so n depends on the results.".to_owned());
        }
        table.caption = "Mean (SD) over seeds; n is runs finished of runs planned.".to_owned();
        table.notes = notes;
        Ok(table)
    }

    /// The parameters that head the rows. Of many, those that fill 60% of `width`, starting with any that tell the rows
    /// apart.
    fn naming(&self, shown: &[&[Row]], width: usize) -> Vec<&'a Factor> {
        if self.telling.len() <= PARAMETERS_ALWAYS_SHOWN || width == usize::MAX {
            return self.telling.clone();
        }
        let axes = Dataset::axes(&shown.iter().map(|rows| rows[0]).collect::<Vec<_>>(), &[], &self.telling);
        let mut named = self.telling.clone();
        named.sort_by_key(|it| !axes.iter().any(|axis| axis.name == it.name));
        let fits = |count: &usize| assemble(&named[..*count], shown, &[]).shown(shown.len()).width() <= width * 3 / 5;
        named.truncate((1..=named.len()).take_while(fits).last().unwrap_or(1));
        named
    }

    fn samples(&self, heading: &Heading, shown: &[&[Row]]) -> Result<Vec<Sample>> {
        let measure = Measure::of(self.data, &heading.name)?;
        Ok(shown.iter().map(|rows| measure.sample(rows)).collect())
    }
}

fn assemble(parameters: &[&Factor], shown: &[&[Row]], columns: &[(String, Vec<String>)]) -> Table {
    let own: Vec<(&String, Style)> = columns.iter().map(|(name, _)| (name, Style::Number)).collect();
    let row = |(index, rows): (usize, &&[Row])| {
        keys(parameters, rows)
            .into_iter()
            .chain(columns.iter().map(|(_, cells)| cells[index].as_str().into()))
            .collect()
    };
    Table { rows: shown.iter().enumerate().map(row).collect(), ..Table::new(&names(parameters), &own) }
}

/// "-22.40 (1.65)", with the same decimals down the column, and starred if `flag` and some values were unusable.
fn mean_and_sd(samples: &[Sample], flag: bool) -> Vec<String> {
    let moments: Vec<Option<Moments>> = samples.iter().map(|sample| Moments::of(&sample.values)).collect();
    let range = |it: &Moments| (it.mean, it.mean + 10.0 * it.sd().unwrap_or(0.0));
    let decimals = shared_decimals(moments.iter().flatten().map(range));
    let spell = |number: f64| decimals.map_or_else(|| significant(number, 3), |decimals| fixed(number, decimals));
    let cell = |(sample, moments): (&Sample, &Option<Moments>)| {
        let Lacking { null, nan, infinite, .. } = sample.lacking;
        let star = if flag && null + nan + infinite > 0 { "*" } else { "" };
        match moments.map(|it| (it.mean, it.sd())) {
            None => format!("{star}–"),
            Some((mean, None)) => format!("{star}{}", spell(mean)),
            Some((mean, Some(sd))) => format!("{star}{} ({})", spell(mean), spell(sd)),
        }
    };
    samples.iter().zip(&moments).map(cell).collect()
}

fn keys(parameters: &[&Factor], rows: &[Row]) -> Vec<Value> {
    parameters.iter().map(|parameter| parameter.value(rows[0]).clone()).collect()
}

fn names<'a>(parameters: &[&'a Factor]) -> Vec<&'a str> {
    parameters.iter().map(|parameter| parameter.name.as_str()).collect()
}
