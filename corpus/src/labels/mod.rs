//! Label files as timed intervals. Nothing here knows what a phone is.

mod columns;
pub mod ctm;
mod textgrid;

use std::fs;
use std::path::Path;

use syrinx_sweep::counted;

use crate::Fault;
use crate::fault::quoted;
use crate::stamps::Stamps;

/// A TextGrid of a whole day's speech is about this size.
pub const MOST_LABEL_BYTES: u64 = 128 << 20;
/// One CTM holds a whole corpus: this is about 300 hours.
pub const MOST_TABLE_BYTES: u64 = 512 << 20;
/// In one recording's file. A day of speech has about a million phones.
const MOST_LABELS: usize = 2_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    pub start: f64,
    pub end: f64,
    pub label: String,
    pub line: usize,
}

#[derive(Debug)]
pub struct Tier {
    /// Whom the file says that it belongs to, if anyone.
    pub name: Option<String>,
    pub intervals: Vec<Interval>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// With the times at which the grid starts and ends.
    TextGrid([f64; 2]),
    Xlabel,
    /// Start, end and label, in a unit that the file does not state.
    Columns,
    Ctm,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::TextGrid(_) => "TextGrid",
            Self::Xlabel => "xlabel",
            Self::Columns => "start end label",
            Self::Ctm => "CTM",
        }
    }
}

#[derive(Debug)]
pub struct Labels {
    pub format: Format,
    pub tiers: Vec<Tier>,
}

/// UTF-8, or UTF-16 with its byte order mark.
pub fn read_text(path: &Path, most_bytes: u64, stamps: &Stamps) -> Result<String, Fault> {
    stamps.file(path);
    let read = || {
        let metadata = path.metadata().map_err(Fault::unreadable)?;
        if !metadata.is_file() {
            return Err(Fault::unreadable("it is not a plain file"));
        }
        if metadata.len() > most_bytes {
            return Err(Fault::new(format!("it is larger than the limit of {} MiB", most_bytes >> 20), "split it"));
        }
        let text = encoding_rs::UTF_8.decode(&fs::read(path).map_err(Fault::unreadable)?).0.into_owned();
        match text.contains('\0') {
            true if text.starts_with("ooBinaryFile") => {
                Err(Fault::new("it is in Praat's binary format", "in Praat, choose Save as text file"))
            }
            true => Err(Fault::new("it is not text", "save it as UTF-8, or as UTF-16 with a byte order mark")),
            false if text.contains('\r') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
            false => Ok(text),
        }
    };
    read().map_err(|fault| fault.of(path))
}

/// The lines that are not blank, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// With a decimal point or a decimal comma.
fn number(text: &str) -> Option<f64> {
    text.parse().or_else(|_| text.replacen(',', ".", 1).parse()).ok().filter(|it: &f64| it.is_finite())
}

pub fn time(line: usize, text: &str) -> Result<f64, Fault> {
    number(text).ok_or_else(|| Fault::at(line, format!("{} is not a time", quoted(text)), "write a plain number"))
}

fn too_many(line: usize) -> Fault {
    Fault::at(line, format!("it has over {}", counted(MOST_LABELS, "label")), "split the recording and its labels")
}

/// A file of one recording's labels. It is `None` if it has no times at all, like the transcript that an aligner reads.
pub fn parse(text: &str, tier: Option<&str>) -> Result<Option<Labels>, Fault> {
    if lines(text).take(5).any(|(_, line)| line.contains("ooTextFile")) {
        return textgrid::parse(text, tier).map(Some);
    }
    columns::parse(text)
}
