//! One argument of the user's command, with `{name}` for parameters.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template(pub Vec<Piece>);

impl Template {
    /// `None` if a brace has no partner.
    pub fn parse(mut rest: &str) -> Option<Self> {
        let mut pieces = Vec::new();
        while let Some(brace) = rest.find(['{', '}']) {
            pieces.push(Piece::Text(rest[..brace].to_owned()));
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                pieces.push(Piece::Text(rest[..1].to_owned()));
                rest = &rest[2..];
            } else {
                let (name, after) = rest.strip_prefix('{')?.split_once('}')?;
                pieces.push(Piece::Name(name.to_owned()));
                rest = after;
            }
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Some(Self(pieces))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Name(name) = piece { Some(name.as_str()) } else { None })
    }

    /// A value is put in as it is, and never searched for braces. `None` if one of them is.
    pub fn fill(&self, value: impl Fn(&str) -> Option<String>) -> Option<String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Name(name) => value(name),
        };
        self.0.iter().map(text).collect()
    }
}
