//! From what the file says about a parameter to its accepted values.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use super::range::{LONGEST_AXIS, Range};
use crate::file::{Entries, Entry, Node, Random};
use crate::{Declaration, Kind, Problem, Span, SweepFile, Value, digest, thousands};

/// All are held in memory, at 24 bytes each.
const MOST_VALUES: u64 = 10_000_000;

/// Such files are small tables, which every run reads.
const MOST_FILE_MEBIBYTES: u64 = 4;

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

/// Refuses a file whose few lines would spell out to more than memory holds. A faulty range or count is reported later.
pub fn check_value_count(file: &SweepFile) -> Result<(), Problem> {
    let rules = file.exclude.iter().chain(file.overrides.iter().map(|it| &it.when)).map(Spanned::get_ref);
    let mut total = 0;
    for (entries, entry) in file.assignments().chain(rules).flat_map(|all| all.iter().map(move |it| (all, it))) {
        total += match (file.drawing(entries), entry.node.get_ref()) {
            (Some(random), _) => Some(*random.samples.get_ref()).filter(|it| *it <= LONGEST_AXIS).unwrap_or(0),
            (None, Node::List(items)) => items.len() as u64,
            _ => Range::parse(entry).ok().flatten().and_then(|range| range.spacing().ok()).map_or(1, |it| it.0),
        };
        if total > MOST_VALUES {
            let limit = thousands(MOST_VALUES);
            let message = format!("with `{}`, the lists, ranges and draws have over {limit} values", entry.name());
            return Err(Problem::at(entry.name.span(), message, "use fewer values or samples, or split the sweep"));
        }
    }
    Ok(())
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
        let known = self.files.get(&path).or(self.file.digests.get(&path)).cloned();
        let digest = known.map_or_else(|| small_file(&path).and_then(digest), Ok).map_err(|error| {
            let help = "name a CSV file; a relative path starts from the sweep file's folder";
            Problem::at(span, format!("cannot read {}: {error}", path.display()), help)
        })?;
        let value = format!("{}#{digest}", path.file_name().unwrap_or_default().display());
        self.files.insert(path, digest);
        Ok(value.as_str().into())
    }
}

/// A pipe or a device could be read for ever, and gives the runs nothing to read again.
fn small_file(path: &Path) -> io::Result<File> {
    match path.metadata()? {
        it if !it.is_file() => Err(io::Error::other("it is not a plain file")),
        it if it.len() > MOST_FILE_MEBIBYTES << 20 => {
            Err(io::Error::other(format!("it is larger than the {MOST_FILE_MEBIBYTES} MiB that such a file may have")))
        }
        _ => File::open(path),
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
