//! From what the file says about a parameter to its accepted values.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use super::range::{LONGEST_AXIS, Range};
use crate::file::{Entries, Entry, Node, Random};
use crate::{Declaration, Kind, Problem, Span, SweepFile, Value, digest};

/// The values that one line of the file gives one parameter.
#[derive(Clone, Debug)]
pub struct Column {
    pub parameter: usize,
    pub span: Span,
    pub values: Vec<Value>,
    /// Written as one value, and not as a list or a range.
    pub is_single: bool,
}

/// An entry's values as written, or as its range spells them out.
pub fn listed(entry: &Entry) -> Result<Vec<Spanned<Value>>, Problem> {
    Range::parse(entry)?.map_or_else(|| entry.values(), |range| range.list())
}

/// A value depends on the seed, the name and the sample's number alone, so more samples or parameters move no other.
/// `is_float` says that the parameter is one, however the range is written.
pub fn drawn(entry: &Entry, random: &Random, is_float: bool) -> Result<Vec<Spanned<Value>>, Problem> {
    let samples = *random.samples.get_ref();
    if !(1..=LONGEST_AXIS).contains(&samples) {
        let help = format!("give a count from 1 to {LONGEST_AXIS}");
        return Err(Problem::at(random.samples.span(), format!("`samples` cannot be {samples}"), help));
    }
    let shares = (0..samples).map(|sample| {
        let bits = xxh3_64(&[&random.seed.to_le_bytes(), &sample.to_le_bytes(), entry.name().as_bytes()].concat());
        (bits >> 11) as f64 / (1u64 << 53) as f64
    });
    match Range::parse(entry)? {
        Some(range) => shares.map(|share| Ok(Spanned::new(entry.node.span(), range.draw(share, is_float)?))).collect(),
        None => {
            let choices = entry.values()?;
            Ok(shares.map(|share| choices[(share * choices.len() as f64) as usize].clone()).collect())
        }
    }
}

/// Checks entries against an experiment's declaration, and notes the files that they name.
pub struct Reader<'a> {
    pub declaration: &'a Declaration,
    pub file: &'a SweepFile,
    /// With their digests.
    pub files: BTreeMap<PathBuf, String>,
}

impl Reader<'_> {
    pub fn columns(
        &mut self,
        entries: &Entries,
        values: impl Fn(&Entry) -> Result<Vec<Spanned<Value>>, Problem>,
    ) -> Result<Vec<Column>, Problem> {
        entries.iter().map(|entry| self.column(entry, &values(entry)?)).collect()
    }

    pub fn fixed(&mut self, entries: &Entries) -> Result<Vec<Column>, Problem> {
        self.columns(entries, |entry| Ok(vec![entry.value()?]))
    }

    pub fn axis(&mut self, entry: &Entry) -> Result<Column, Problem> {
        let written = listed(entry)?;
        let column = self.column(entry, &written)?;
        match first_repeat(std::slice::from_ref(&column)).map(|(_, repeat)| repeat) {
            None => Ok(column),
            Some(place) => Err(Problem::at(
                written[place].span(),
                format!("`{}` has the value {} twice", entry.name(), column.values[place].quoted()),
                "remove one; for more runs of a condition, raise `seeds`",
            )),
        }
    }

    fn column(&mut self, entry: &Entry, values: &[Spanned<Value>]) -> Result<Column, Problem> {
        let declaration = self.declaration;
        let position = declaration.find(entry.name(), entry.name.span())?;
        let parameter = &declaration.parameters[position];
        let accept = |value: &Spanned<Value>| match parameter.accept(value.get_ref()) {
            Ok(Value::Text(path)) if parameter.kind == Kind::File => self.file(&path, value.span()),
            accepted => accepted.map_err(|invalid| Problem::at(value.span(), invalid.problem, invalid.remedy)),
        };
        let values = values.iter().map(accept).collect::<Result<_, _>>()?;
        let is_single = matches!(entry.node.get_ref(), Node::One(_));
        Ok(Column { parameter: position, span: entry.name.span().start..entry.node.span().end, values, is_single })
    }

    fn file(&mut self, relative: &str, span: Span) -> Result<Value, Problem> {
        let path = self.file.folder().join(relative);
        let known = self.file.digests.get(&path).cloned();
        let digest = known.map_or_else(|| std::fs::File::open(&path).and_then(digest), Ok).map_err(|error| {
            let help = "a relative path starts from the sweep file's folder";
            Problem::at(span, format!("cannot read {}: {error}", path.display()), help)
        })?;
        let value = format!("{}#{digest}", path.file_name().unwrap_or_default().display());
        self.files.insert(path, digest);
        Ok(value.as_str().into())
    }
}

/// The first two places at which columns of one length all have the same values.
pub fn first_repeat(columns: &[Column]) -> Option<(usize, usize)> {
    let row = |place: usize| columns.iter().map(move |column| &column.values[place]);
    let order = |a: &usize, b: &usize| row(*a).partial_cmp(row(*b)).unwrap_or(Ordering::Equal);
    // Sorting needs no copy of the values, and a range is in order already.
    let mut places: Vec<usize> = (0..columns.first()?.values.len()).collect();
    places.sort_by(order);
    places
        .windows(2)
        .filter(|pair| order(&pair[0], &pair[1]).is_eq())
        .map(|pair| (pair[0], pair[1]))
        .min_by_key(|it| it.1)
}
