//! How runs are carried out. None of this enters a run's identity.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::SweepFile;
use super::node::Node;
use crate::{Problem, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub retries: u32,
    pub timeout: Option<Duration>,
    pub checkpoint_every: Duration,
    pub keep_weights: Option<bool>,
    pub cores: u32,
    /// `None` leaves the choice to the experiment.
    pub gpus: Option<f64>,
}

/// What one run needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// Cores for each run. The default is 1.
    #[schemars(with = "Option<u32>")]
    cores: Option<Spanned<u32>>,
    /// GPUs for each run: a whole number, or a fraction so that runs share one.
    #[schemars(with = "Option<f64>")]
    gpus: Option<Spanned<f64>>,
}

impl Settings {
    pub(crate) fn parse(file: &SweepFile) -> Result<Self, Problem> {
        let Resources { cores, gpus } = file.resources.clone().unwrap_or_default();
        if let Some(cores) = cores.as_ref().filter(|it| *it.get_ref() == 0) {
            return Err(Problem::at(cores.span(), "a run needs at least one core", "set `cores` to 1 or more"));
        }
        let divisible = |gpus: f64| gpus == 0.0 || (0.01..=1.0).contains(&gpus) || (gpus > 1.0 && gpus.fract() == 0.0);
        if let Some(gpus) = gpus.as_ref().filter(|it| !divisible(*it.get_ref())) {
            let help = "give a whole number, or a fraction from 0.01 to 1 so that runs share a GPU";
            return Err(Problem::at(gpus.span(), format!("a run cannot have {} GPUs", gpus.get_ref()), help));
        }
        Ok(Self {
            retries: file.retries.unwrap_or(1),
            timeout: file.timeout.as_ref().map(duration).transpose()?,
            checkpoint_every: file.checkpoint_every.as_ref().map_or(Ok(Duration::from_secs(60)), duration)?,
            keep_weights: file.keep_weights,
            cores: cores.map_or(1, Spanned::into_inner),
            gpus: gpus.map(Spanned::into_inner),
        })
    }
}

fn duration(node: &Spanned<Node>) -> Result<Duration, Problem> {
    let text = match node.get_ref() {
        Node::One(value @ (Value::Integer(_) | Value::Float(_) | Value::Text(_))) => value.to_string(),
        _ => String::new(),
    };
    parse_duration(&text).map_err(|help| Problem::at(node.span(), "this is not a length of time", help))
}

/// Seconds, or a time with its units.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<f64>().ok().or_else(|| {
        let span: jiff::Span = text.parse().ok()?;
        span.total(jiff::SpanTotal::from(jiff::Unit::Second).days_are_24_hours()).ok()
    });
    let seconds = seconds.filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "give seconds above 0, or text such as \"90s\", \"2h 30m\" or \"3d\"".into())
}
