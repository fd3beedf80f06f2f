//! Serde's errors, which come only as text, read back into their parts.

#[derive(Debug, PartialEq)]
pub enum Complaint<'a> {
    UnknownKey { given: &'a str, known: Vec<&'a str> },
    UnknownChoice { given: &'a str, known: Vec<&'a str> },
    MissingKey(&'a str),
    Other,
}

impl<'a> Complaint<'a> {
    /// Serde names what it was given and then what it knows, each in backticks.
    pub fn of(message: &'a str) -> Self {
        let mut pieces = message.split('`');
        match (pieces.next(), pieces.next(), pieces.skip(1).step_by(2).collect()) {
            (Some("unknown field "), Some(given), known) => Self::UnknownKey { given, known },
            (Some("unknown variant "), Some(given), known) => Self::UnknownChoice { given, known },
            (Some("missing field "), Some(key), _) => Self::MissingKey(key),
            _ => Self::Other,
        }
    }
}
