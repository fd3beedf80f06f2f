//! What an experiment says about itself.

use serde::{Deserialize, Serialize};

use crate::format::NOTES_EXHIBIT;
use crate::{Parameter, Problem, Span, Value, ValueType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    /// Raised by any change that alters the experiment's numbers.
    pub version: u32,
    pub about: String,
    pub parameters: Vec<Parameter>,
    /// The columns of `runs` that a run fills in.
    pub metrics: Vec<Metric>,
    /// The name of the step column of `curves`.
    pub step: String,
    /// The float columns of `curves`.
    pub curves: Vec<Metric>,
    /// Whether it runs the user's program, whose parameters come from the sweep file and whose metrics from its runs.
    pub runs_program: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub meaning: String,
    pub value_type: ValueType,
    pub kind: MetricKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MetricKind {
    Measured,
    /// The time of an event, null if it had not happened by the value of the named column.
    CensoredAt(String),
    /// Follows from the parameters alone, such as a threshold to draw beside a curve.
    Reference,
}

impl Metric {
    pub fn new(name: &str, value_type: ValueType, meaning: &str) -> Self {
        Self { name: name.to_owned(), meaning: meaning.to_owned(), value_type, kind: MetricKind::Measured }
    }

    pub fn float(name: &str, meaning: &str) -> Self {
        Self::new(name, ValueType::Float, meaning)
    }

    pub fn time(name: &str, censored_at: &str, meaning: &str) -> Self {
        Self { kind: MetricKind::CensoredAt(censored_at.to_owned()), ..Self::new(name, ValueType::Integer, meaning) }
    }

    pub fn reference(name: &str, meaning: &str) -> Self {
        Self { kind: MetricKind::Reference, ..Self::float(name, meaning) }
    }
}

impl Declaration {
    pub fn position(&self, parameter: &str) -> Option<usize> {
        self.parameters.iter().position(|it| it.name == parameter)
    }

    /// The position of a parameter that the user named at `span`.
    pub fn find(&self, name: &str, span: Span) -> Result<usize, Problem> {
        if ["seed", "seeds"].contains(&name) {
            return Err(Problem::at(
                span,
                "seeds are not a parameter",
                "put `seeds = 10` at the top of the file, or use `--seeds`",
            ));
        }
        let otherwise = match self.runs_program {
            true => "give it a value under [params] or [grid]".to_owned(),
            false => format!("`syrinx experiments {}` lists the parameters", self.name),
        };
        let is_settable = |it: &&str| !self.runs_program || *it != crate::program::COMMAND;
        let known = || self.parameters.iter().map(|it| it.name.as_str()).filter(is_settable);
        self.position(name)
            .filter(|_| is_settable(&name))
            .ok_or_else(|| Problem::unknown(span, "parameter", name, known(), &otherwise))
    }

    pub fn defaults(&self) -> Vec<Value> {
        self.parameters.iter().map(|it| it.default.clone()).collect()
    }

    /// Makes null each parameter that does not apply, given the others.
    pub fn clear_inapplicable(&self, values: &mut [Value]) {
        for (position, parameter) in self.parameters.iter().enumerate() {
            if let Some((other, choices)) = &parameter.only_when
                && self.position(other).is_some_and(|other| !choices.contains(&values[other]))
            {
                values[position] = Value::Null;
            }
        }
    }
}

/// What one run of a condition asks of a worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub engine: &'static str,
    /// A guess at its time on one core. Only ratios matter much: the scheduler learns the scale.
    pub seconds: f64,
    /// How many seeds the engine would rather train at once.
    pub together: u32,
    /// Conditions whose run with the same seed must finish first. The plan adds those that the grid lacks.
    /// None may need this one in turn.
    pub needs: Vec<Vec<Value>>,
}

impl Demand {
    pub fn new(engine: &'static str, seconds: f64) -> Self {
        Self { engine, seconds, together: 1, needs: Vec::new() }
    }
}

/// A small table that describes the task rather than a result, such as a tutor's song, for the report to draw.
#[derive(Clone, Debug, PartialEq)]
pub struct Exhibit {
    pub name: &'static str,
    /// The parameters that it depends on. They become its leading columns.
    pub depends_on: &'static [&'static str],
    pub columns: &'static [(&'static str, ValueType)],
    pub rows: Vec<Vec<Value>>,
}

impl Exhibit {
    /// Sentences that no reader of the results should miss. The report opens with them.
    pub fn notes(depends_on: &'static [&'static str], notes: Vec<String>) -> Self {
        let rows = notes.iter().map(|note| vec![note.as_str().into()]).collect();
        Self { name: NOTES_EXHIBIT, depends_on, columns: &[(NOTES_EXHIBIT, ValueType::Text)], rows }
    }
}
