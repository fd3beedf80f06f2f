//! A small CSV file that a parameter names, as spreadsheets save it.

use std::fs::File;
use std::io::{self, Read};

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::Inputs;

pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

const MOST_MEBIBYTES: u64 = 4;

/// Gives the text of a file parameter's file to `parse`, whose error says why it is not `what` it should be.
pub fn read<T>(
    file: &str,
    what: &str,
    inputs: &mut dyn Inputs,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> io::Result<T> {
    let name = file.rsplit_once('#').map_or(file, |(name, _digest)| name);
    let (most, mut bytes) = (MOST_MEBIBYTES << 20, Vec::new());
    if File::open(inputs.input(file)?)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("{name} is larger than the {MOST_MEBIBYTES} MiB that {what} may have")));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|reason| io::Error::other(format!("{name} is not {what}: {reason}")))
}

/// The rows that are neither empty nor `#` comments, with their lines.
pub fn rows(text: &str, separator: u8) -> Vec<(usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // The reader's own line numbers lag after blank lines and CRLF.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut counted, mut line) = (0, 1);
    let numbered = builder.from_reader(text.as_bytes()).into_records().flatten().map(|row| {
        let from = row.position().map_or(counted, |position| position.byte() as usize);
        let start = from + text.as_bytes()[from..].iter().take_while(|&&byte| byte == b'\n').count();
        line += text.as_bytes()[counted..start].iter().filter(|&&byte| byte == b'\n').count();
        counted = start;
        (line, row)
    });
    let is_comment = |row: &StringRecord| row[0].starts_with("# ");
    numbered.filter(|(_, row)| row.iter().any(|cell| !cell.is_empty()) && !is_comment(row)).collect()
}

/// A finite number. Where commas do not separate cells, one is a decimal mark.
pub fn number(cell: &str, separator: u8) -> Option<f64> {
    let cell = cell.replace('−', "-");
    let spelled = if separator == b',' { cell } else { cell.replace(',', ".") };
    spelled.parse().ok().filter(|number: &f64| number.is_finite())
}
