//! The JSON lines that a program reports, gathered into final metrics and a curve.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use syrinx_sweep::Value;
use syrinx_sweep::schema::MOST_COLUMNS;

use crate::{Curve, Report};

/// Steps times metrics: 800 MB in the worker.
const MOST_CELLS: usize = 50_000_000;

/// Far above real use, and far below what would overflow the parser's stack.
const MOST_BRACKETS: usize = 100;

/// Like `serde_json::Value`, which cannot hold the NaN and Infinity that Python writes.
#[derive(Serialize)]
#[serde(untagged)]
enum Json {
    Plain(Value),
    List(Vec<Json>),
    Object(#[serde(serialize_with = "as_map")] Vec<(String, Json)>),
}

fn as_map<S: serde::Serializer>(pairs: &[(String, Json)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

struct JsonVisitor;

macro_rules! visit_plain {
    ($($method:ident($type:ty) => $convert:expr,)+) => {
        $(fn $method<E>(self, value: $type) -> Result<Json, E> {
            Ok(Json::Plain($convert(value)))
        })+
    };
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("JSON")
    }

    visit_plain! {
        visit_bool(bool) => Value::Bool,
        visit_i64(i64) => Value::Integer,
        visit_u64(u64) => |it: u64| i64::try_from(it).map_or(Value::Float(it as f64), Value::Integer),
        visit_i128(i128) => |it| Value::Float(it as f64),
        visit_u128(u128) => |it| Value::Float(it as f64),
        visit_f64(f64) => Value::Float,
        visit_str(&str) => Value::from,
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Plain(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose()).collect::<Result<_, _>>().map(Json::Object)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

/// Nested objects get dotted names, a list becomes its JSON text, and null is nothing reported.
fn flatten(prefix: &str, pairs: Vec<(String, Json)>, into: &mut Vec<(String, Value)>) {
    for (name, value) in pairs {
        let name = if prefix.is_empty() { name } else { format!("{prefix}.{name}") };
        match value {
            Json::Plain(Value::Null) => {}
            Json::Plain(value) => into.push((name, value)),
            Json::Object(pairs) => flatten(&name, pairs, into),
            list => into.push((name, serde_json::json!(list).to_string().as_str().into())),
        }
    }
}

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

#[derive(Default)]
pub struct Metrics {
    finals: BTreeMap<String, Value>,
    steps: Vec<i64>,
    columns: HashMap<String, Column>,
    /// The rows so far are an earlier attempt's, and the next step says where this one takes over.
    restarted: bool,
    /// A checkpoint was reported, and no snapshot has been taken since.
    pub wants_snapshot: bool,
}

impl Metrics {
    pub fn restart(&mut self) {
        (self.restarted, self.wants_snapshot) = (true, false);
    }

    pub fn read_line(&mut self, line: &str) -> Result<(), String> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let depths = line.bytes().scan(0usize, |depth, byte| {
            *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
            Some(*depth)
        });
        if line.len() > MOST_BRACKETS && depths.max() > Some(MOST_BRACKETS) {
            return Err(format!("it is nested more than {MOST_BRACKETS} deep"));
        }
        let Json::Object(pairs) = json5::from_str(line).map_err(|error| format!("it is not JSON ({error})"))? else {
            return Err("it is not a JSON object, such as {\"loss\": 0.5}".to_owned());
        };
        let mut values = Vec::new();
        flatten("", pairs, &mut values);
        let mut take = |key: &str| values.extract_if(.., |(name, _)| name == key).last().map(|it| it.1);
        self.wants_snapshot |= take("checkpoint").is_some_and(|it| it != Value::Bool(false));
        let step = take("step");
        if values.iter().any(|(name, _)| name.is_empty()) {
            return Err("a metric has no name".to_owned());
        }
        match step {
            None => {
                self.finals.extend(values.into_iter().map(|(name, it)| (name, it.as_float().map_or(it, Value::Float))))
            }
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

    fn add_row(&mut self, step: i64, values: Vec<(String, Value)>) -> Result<(), String> {
        if values.is_empty() {
            return Ok(());
        }
        if std::mem::take(&mut self.restarted) {
            let kept = self.steps.iter().position(|earlier| *earlier >= step).unwrap_or(self.steps.len());
            self.steps.truncate(kept);
            self.columns.values_mut().for_each(|column| column.resize(column.len().min(kept)));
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
        let line = r#"{"a": NaN, "b": -Infinity, "c": 3, "d": 1e-07, "e": null, "f": {"g": true}, "h": [1, 2.5], "i": "\ud83d\udc26 NaN", "j": 18446744073709551616}"#;
        assert_eq!(
            finals(line),
            r#"a=NaN b=-inf c=3.0 d=1e-7 f.g=true h="[1,2.5]" i="🐦 NaN" j=1.8446744073709552e19 "#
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
        let lines = step(1, 10) + &step(2, 20) + &step(4, 40) + "restart\n" + &step(2, 21) + &step(3, 31);
        let curve = read(&lines).unwrap().curve;
        assert_eq!((curve.steps, &curve.columns[0].1), (vec![1, 2, 3], &vec![Some(10.0), Some(21.0), Some(31.0)]));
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
        ] {
            let error = read(line).err().unwrap_or_default();
            assert!(error.contains(expected), "{expected}: {error}");
        }
    }
}
