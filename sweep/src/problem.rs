//! Bad input, with its place and its remedy.

use std::ops::Range;

use crate::nearest;

/// Bytes of the sweep file. Empty for a value that came from the command line.
pub type Span = Range<usize>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub help: String,
    pub span: Option<Span>,
}

impl Problem {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), span: None }
    }

    pub fn at(span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { span: (!span.is_empty()).then_some(span), ..Self::new(message, help) }
    }

    /// `what` is a noun such as "parameter"; `otherwise` is the help when no known name is near.
    pub fn unknown<'a>(
        span: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        otherwise: &str,
    ) -> Self {
        let help = match nearest(name, known).first() {
            Some(near) => format!("did you mean `{near}`?"),
            None => otherwise.to_owned(),
        };
        Self::at(span, format!("unknown {what} `{name}`"), help)
    }
}
