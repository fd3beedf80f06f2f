//! The JSON lines that a program reports, gathered into final metrics and a curve.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Once};

use syrinx_sweep::Value;
use syrinx_sweep::schema::MOST_COLUMNS;

use super::json::named_values;
use crate::{Curve, Report};

/// Steps times metrics: 800 MB in the worker.
const MOST_CELLS: usize = 50_000_000;

/// As long as the last row in which it has a value.
enum Column {
    Numbers(Vec<Option<f64>>),
    Labels(Vec<Option<Arc<str>>>),
}

impl Column {
    fn len(&self) -> usize {
        match self {
            Column::Numbers(values) => values.len(),
            Column::Labels(values) => values.len(),
        }
    }

    fn resize(&mut self, rows: usize) {
        match self {
            Column::Numbers(values) => values.resize(rows, None),
            Column::Labels(values) => values.resize(rows, None),
        }
    }

    fn last(&self) -> Value {
        match self {
            Column::Numbers(values) => values.iter().rev().find_map(|it| *it).into(),
            Column::Labels(values) => values.iter().rev().find_map(|it| it.as_deref()).into(),
        }
    }
}

/// The columns that are not metrics, by their lower-case name, each with the words that describe it.
pub type Reserved = Arc<HashMap<String, String>>;

#[derive(Default)]
pub struct Metrics {
    reserved: Reserved,
    finals: BTreeMap<String, Value>,
    steps: Vec<i64>,
    columns: HashMap<String, Column>,
    /// While the rows are an earlier attempt's: the new attempt's lines for the very first step, held back.
    restarted: Option<Vec<Vec<(String, Value)>>>,
    has_restarted: bool,
    /// A checkpoint was reported, and no snapshot has been taken since.
    pub wants_snapshot: bool,
    pub ends_with_checkpoint: bool,
}

impl Metrics {
    pub fn new(reserved: Reserved) -> Self {
        Self { reserved, ..Self::default() }
    }

    pub fn restart(&mut self) {
        (self.restarted, self.has_restarted, self.wants_snapshot) = (Some(Vec::new()), true, false);
    }

    pub fn read_line(&mut self, line: &str) -> Result<(), String> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let mut values = named_values(line)?;
        let checkpoint = values.iter().find(|(name, _)| name == "checkpoint");
        self.ends_with_checkpoint = checkpoint.is_some_and(|(_, value)| *value != Value::Bool(false));
        self.wants_snapshot |= self.ends_with_checkpoint;
        // One that names a file or a number is a metric too.
        values.retain(|(name, value)| name != "checkpoint" || value.as_bool().is_none());
        let step = values.extract_if(.., |(name, _)| name == "step").last().map(|it| it.1);
        // Refused here, the run stops at once and not after hours of training.
        for (name, _) in values.iter().filter(|(name, _)| !self.columns.contains_key(name)) {
            if let Some(other) = self.reserved.get(&name.to_lowercase()) {
                return Err(format!(
                    "the metric `{name}` is named like the {other}, and readers ignore letter case: rename it"
                ));
            } else if name.is_empty() {
                return Err("a metric has no name".to_owned());
            }
        }
        match step {
            None => values.into_iter().for_each(|(name, value)| self.set_final(name, value)),
            Some(Value::Integer(step)) => self.add_row(step, values)?,
            Some(Value::Float(step)) if step.fract() == 0.0 && step.abs() < 9e15 => {
                self.add_row(step as i64, values)?
            }
            Some(other) => return Err(format!("`step` must be a whole number, not {}", other.quoted())),
        }
        if self.finals.len().max(self.columns.len()) > MOST_COLUMNS
            || self.steps.len() * self.columns.len() > MOST_CELLS
        {
            return Err(format!("a run may report {MOST_COLUMNS} metrics, and {MOST_CELLS} steps times metrics"));
        }
        Ok(())
    }

    fn set_final(&mut self, name: String, value: Value) {
        static SAID: Once = Once::new();
        let value = value.as_float().map_or(value, Value::Float);
        if self.finals.get(&name).is_some_and(|earlier| *earlier != value) && !self.has_restarted {
            SAID.call_once(|| {
                tracing::warn!("a run reported `{name}` again without `step`, so only its last value is kept")
            });
        }
        self.finals.insert(name, value);
    }

    fn add_row(&mut self, step: i64, values: Vec<(String, Value)>) -> Result<(), String> {
        if values.is_empty() {
            return Ok(());
        }
        if let Some(mut held) = self.restarted.take() {
            // Many programs report a baseline at every start, so the first step alone does not show a fresh start.
            let first = self.steps.first().copied().unwrap_or(i64::MIN);
            if self.steps.first() == Some(&step) {
                held.push(values);
                self.restarted = Some(held);
                return Ok(());
            }
            let kept = self.steps.iter().position(|earlier| *earlier >= step).unwrap_or(self.steps.len());
            let is_fresh = !held.is_empty() && self.steps[..kept].iter().all(|earlier| *earlier == first);
            let kept = if is_fresh { 0 } else { kept };
            self.steps.truncate(kept);
            self.columns.values_mut().for_each(|column| column.resize(column.len().min(kept)));
            held.into_iter().filter(|_| is_fresh).try_for_each(|values| self.add_row(first, values))?;
        }
        // Lines of one step share a row, unless that would overwrite a value.
        let is_taken =
            |(name, _): &(String, Value)| self.columns.get(name).is_some_and(|it| it.len() == self.steps.len());
        if self.steps.last() != Some(&step) || values.iter().any(is_taken) {
            self.steps.push(step);
        }
        for (name, value) in values {
            let number = value.as_float().or(value.as_bool().map(f64::from));
            if !self.columns.contains_key(&name) {
                let empty = if number.is_some() { Column::Numbers(Vec::new()) } else { Column::Labels(Vec::new()) };
                self.columns.insert(name.clone(), empty);
            }
            let column = self.columns.get_mut(&name).expect("it was just inserted");
            column.resize(self.steps.len() - 1);
            match (column, value) {
                (Column::Labels(labels), Value::Text(label)) => labels.push(Some(label)),
                (Column::Numbers(numbers), _) if number.is_some() => numbers.push(number),
                _ => return Err(format!("`{name}` is text at some steps and a number at others")),
            }
        }
        Ok(())
    }

    pub fn into_report(mut self) -> Report {
        static SAID: Once = Once::new();
        // An attempt that never passed the first step may still have had something new to say of it.
        for mut values in self.restarted.take().unwrap_or_default() {
            values.retain(|(name, _)| !self.columns.contains_key(name));
            let _ = self.add_row(self.steps[0], values);
        }
        if self.finals.is_empty() && self.columns.is_empty() {
            SAID.call_once(|| {
                tracing::warn!(
                    "a run finished with no metrics: they go as JSON lines to the file that SYRINX_METRICS names"
                )
            });
        }
        let mut curve = Curve { steps: self.steps, ..Curve::default() };
        for (name, mut column) in self.columns.into_iter().collect::<BTreeMap<_, _>>() {
            self.finals.entry(name.clone()).or_insert_with(|| column.last());
            column.resize(curve.steps.len());
            match column {
                Column::Numbers(numbers) => curve.columns.push((name.into(), numbers)),
                Column::Labels(labels) => curve.labels.push((name, labels)),
            }
        }
        Report {
            metrics: self.finals.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            curve,
            ..Report::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use syrinx_sweep::fuzz::{Random, seeds};

    use super::*;

    /// A line `restart` stands for a new attempt.
    fn read(lines: &str) -> Result<Report, String> {
        let mut metrics = Metrics::default();
        for line in lines.lines().map(str::trim) {
            if line == "restart" { metrics.restart() } else { metrics.read_line(line)? }
        }
        Ok(metrics.into_report())
    }

    fn finals(lines: &str) -> String {
        read(lines).unwrap().metrics.iter().map(|(name, value)| format!("{name}={} ", value.quoted())).collect()
    }

    #[test]
    fn takes_what_python_writes() {
        let line = r#"{"a": NaN, "b": -Infinity, "c": 3, "d": 1e-07, "e": null, "f": {"g": true}, "h": [1, NaN, {"k": -Infinity}], "i": "\ud83d\udc26 NaN", "j": 18446744073709551616}"#;
        assert_eq!(
            finals(line),
            r#"a=NaN b=-inf c=3.0 d=1e-7 f.g=true h="[1,NaN,{\"k\":-Infinity}]" i="🐦 NaN" j=1.8446744073709552e19 "#
        );
    }

    #[test]
    fn a_final_value_wins_over_the_last_step() {
        let lines = r#"{"best": 9}
            {"step": 1, "best": 1, "loss": 4}
            {"step": 2, "best": 2}"#;
        assert_eq!(finals(lines), "best=9.0 loss=4.0 ");
    }

    #[test]
    fn lines_of_one_step_share_a_row_unless_a_value_would_be_lost() {
        let lines = r#"{"step": 1, "loss": 4, "split": "train"}
            {"step": 1, "rate": 7}
            {"step": 1, "loss": 5, "split": "test"}"#;
        let curve = read(lines).unwrap().curve;
        assert_eq!(curve.steps, [1, 1]);
        assert_eq!(
            curve.columns,
            [("loss".into(), vec![Some(4.0), Some(5.0)]), ("rate".into(), vec![Some(7.0), None])]
        );
        assert_eq!(curve.labels, [("split".into(), vec![Some("train".into()), Some("test".into())])]);
    }

    #[test]
    fn a_new_attempt_replaces_the_steps_that_it_repeats() {
        let step = |step: i64, loss: i64| format!("{{\"step\": {step}, \"loss\": {loss}}}\n");
        for (case, again, expected) in [
            ("resumed", &[2, 3][..], &[(0, 1), (1, 1), (2, 2), (3, 2)][..]),
            ("resumed, after a baseline", &[0, 2, 3], &[(0, 1), (1, 1), (2, 2), (3, 2)]),
            ("started afresh", &[0, 1], &[(0, 2), (1, 2)]),
            ("nothing left to do", &[0], &[(0, 1), (1, 1), (2, 1), (4, 1)]),
        ] {
            let attempts = [0, 1, 2, 4].map(|it| step(it, 1)).concat() + "restart\n";
            let curve = read(&again.iter().fold(attempts, |lines, it| lines + &step(*it, 2))).unwrap().curve;
            let rows: Vec<_> =
                curve.steps.into_iter().zip(curve.columns[0].1.iter().map(|it| it.unwrap() as i64)).collect();
            assert_eq!(rows, expected, "{case}");
        }
    }

    #[test]
    fn a_retry_that_finishes_the_only_step_keeps_what_it_adds() {
        let lines = r#"{"step": 1, "loss": 4}
            restart
            {"step": 1, "loss": 5, "score": 9}"#;
        assert_eq!((finals(lines), read(lines).unwrap().curve.steps), ("loss=4.0 score=9.0 ".into(), vec![1]));
    }

    #[test]
    fn damaged_lines_give_whole_columns_or_an_error() {
        let sound = r#"{"step": 0, "a": 1.5, "b": {"c": "x\u00e9", "d": [1, NaN]}}
            {"step": 1, "a": -Infinity, "checkpoint": true}
            restart
            {"step": 0, "a": 2, "e": null}
            {"step": 1.0, "f": false}
            restart
            {"best": 1e-07}"#;
        let mut accepted = 0;
        for seed in seeds(20_000) {
            let Ok(Report { curve, .. }) = read(&Random::new(seed).damage_text(sound)) else { continue };
            let mut lengths = curve.columns.iter().map(|it| it.1.len()).chain(curve.labels.iter().map(|it| it.1.len()));
            assert!(lengths.all(|length| length == curve.steps.len()), "seed {seed}");
            accepted += 1;
        }
        assert!(accepted > 500, "{accepted} were accepted");
    }

    #[test]
    fn brackets_in_text_are_text() {
        assert!(read(&format!("{{\"a\": \"{}\"}}", "[".repeat(200))).is_ok());
    }

    #[test]
    fn a_bad_line_says_what_is_wrong() {
        for (line, expected) in [
            ("loss: 3", "not JSON"),
            (r#"{"a": 1} {"a": 2}"#, "not JSON"),
            ("[1]", "not a JSON object"),
            (r#"{"step": 0.5, "a": 1}"#, "whole number"),
            (r#"{"": 1}"#, "no name"),
            ("{\"step\": 1, \"a\": 1}\n{\"step\": 2, \"a\": \"x\"}", "text at some steps"),
            (&"[".repeat(100_000), "nested"),
            (&r#"["]","#.repeat(100_000), "nested"),
        ] {
            let error = read(line).err().unwrap_or_default();
            assert!(error.contains(expected), "{expected}: {error}");
        }
    }
}
