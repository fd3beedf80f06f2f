//! CSV as people save it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, StringBuilder};
use csv::{ReaderBuilder, StringRecord};
use rayon::prelude::*;

use super::frame::{check_shape, same_name};
use super::spelling::{self, DecimalMark};
use super::{Reading, Row};
use crate::error::{Error, Result};

/// In order of preference: a comma comes last, because it may be a decimal mark.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
const HEADER_WITHIN: u64 = 200;
/// Arrow's offsets into a column of text have 31 bits.
pub const MOST_BYTES: u64 = 2_000_000_000;
/// Smaller files are not worth splitting between threads.
const LEAST_BLOCK: usize = 1 << 18;

pub struct CsvTable {
    path: PathBuf,
    pub names: Vec<String>,
    blocks: Vec<Block>,
    separator: u8,
    mark: Option<DecimalMark>,
}

/// Adjacent rows, read by one thread.
struct Block {
    columns: Vec<StringArray>,
    lines: Vec<usize>,
}

pub fn check_size(path: &Path, bytes: u64) -> Result<()> {
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    let message = format!("{} is over 2 GB, which is the limit for a CSV file", path.display());
    Err(Error::input(message, "save it as Parquet, or with only the columns that you need"))
}

impl CsvTable {
    pub fn read(path: &Path, bytes: &[u8], reading: &Reading) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        check_size(path, text.len().max(bytes.len()) as u64)?;
        if malformed || text.contains('\0') {
            let message = format!("{} is neither Parquet nor UTF-8 text", path.display());
            return Err(Error::input(message, "save it as \"CSV UTF-8\""));
        }
        let (separator, header, body) = find_header(&text, &reading.expected).ok_or_else(|| {
            Error::input(format!("{} is empty", path.display()), "a CSV file needs a header and at least one row")
        })?;
        let mut names: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
        // A spreadsheet may end its header with thousands of empty cells.
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        check_shape(0, names.len())?;
        let mut table = Self { path: path.to_owned(), names, blocks: Vec::new(), separator, mark: reading.decimal };
        let blocks: Vec<_> = match split(&text, body).as_slice() {
            [whole] => vec![table.block(&text, whole.clone(), header.len())],
            ranges => ranges.par_iter().map(|range| table.block(&text, range.clone(), header.len())).collect(),
        };
        table.blocks = blocks.into_iter().collect::<Result<_>>()?;
        table.refuse_totals()?;
        Ok(table)
    }

    /// `width` counts the header's unnamed last cells too, under which a row may have remarks.
    fn block(&self, text: &str, range: Range<usize>, width: usize) -> Result<Block> {
        let (names, named) = (&self.names, self.names.len());
        let mut columns: Vec<StringBuilder> = names.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let (mut reader, mut record) = (reader(&text[range.clone()], self.separator), StringRecord::new());
        let (mut line_at, mut lines) = (LineCounter { text: text.as_bytes(), byte: 0, line: 1 }, Vec::new());
        while reader.read_record(&mut record).map_err(|cause| Error::unreadable(&self.path, cause))? {
            let cells = || record.iter().take(named).map(trimmed);
            let filled =
                (0..record.len()).rfind(|&index| !trimmed(&record[index]).is_empty()).map_or(0, |last| last + 1);
            let is_comment = filled == 1 && named > 1 && record[0].starts_with('#');
            let is_empty = filled <= width && cells().all(str::is_empty);
            if is_empty || is_comment || cells().eq(names.iter().map(String::as_str)) {
                continue;
            }
            let line = line_at.record(range.start + record.position().map_or(0, |position| position.byte() as usize));
            if filled > width || record.len() < named {
                let (path, found) = (self.path.display(), crate::words::count(record.len(), "cell"));
                return Err(Error::input(
                    format!("line {line} of {path} has {found}, but the header has {named}"),
                    format!(
                        "give each row a cell per column, put quotes around any that holds {:?}, and remove notes \
                         below the table",
                        self.separator as char
                    ),
                ));
            }
            for (index, column) in columns.iter_mut().enumerate() {
                column.append_value(record.get(index).map_or("", trimmed));
            }
            lines.push(line);
        }
        Ok(Block { columns: columns.iter_mut().map(StringBuilder::finish).collect(), lines })
    }

    /// A spreadsheet's last row of totals would pass for one more run.
    fn refuse_totals(&self) -> Result<()> {
        let Some(last) = self.len().checked_sub(1) else { return Ok(()) };
        let cells: Vec<&str> = (0..self.names.len()).map(|column| self.cell(column, last).0).collect();
        let Some(column) = cells.iter().position(|cell| !cell.is_empty()) else { return Ok(()) };
        let is_aggregate = match cells[column].trim_end_matches(':').to_lowercase().as_str() {
            "total" | "totals" | "grand total" => true,
            // These are also names of methods, but a method's row would be filled in.
            "sum" | "mean" | "average" => cells.contains(&""),
            _ => false,
        };
        match is_aggregate && self.cells(column).take(last).all(|cell| cell != cells[column]) {
            true => Err(Error::input(
                format!("{}, so it looks like a summary of the rows above", self.place(column, last)),
                "remove that row, or rename it if it is a run",
            )),
            false => Ok(()),
        }
    }

    pub fn len(&self) -> usize {
        self.blocks.iter().map(|block| block.lines.len()).sum()
    }

    /// The text and its line.
    fn cell(&self, column: usize, mut row: usize) -> (&str, usize) {
        for block in &self.blocks {
            match block.lines.get(row) {
                Some(&line) => return (block.columns[column].value(row), line),
                None => row -= block.lines.len(),
            }
        }
        ("", 0)
    }

    /// Some rows of a column, as written.
    pub fn sample(&self, column: usize, rows: &[Row]) -> ArrayRef {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|&row| self.cell(column, row as usize).0)))
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.blocks
            .iter()
            .flat_map(move |block| (0..block.lines.len()).map(move |row| block.columns[column].value(row)))
    }

    pub fn numbers(&self, column: usize) -> Result<Float64Array> {
        let mark = self.mark(column)?;
        let read = |(row, cell): (usize, &str)| match spelling::number(cell, mark) {
            Some(number) => Ok(Some(number)),
            None if spelling::is_blank(cell) => Ok(None),
            None => spelling::truth(cell).map(|truth| Some(f64::from(truth))).ok_or_else(|| {
                let mark = crate::words::spelling(mark);
                Error::input(
                    format!("{}, which is not a number", self.place(column, row)),
                    format!("write a plain number with a decimal {mark}, or leave the cell empty or NA"),
                )
            }),
        };
        let mut numbers = Float64Array::builder(self.len());
        self.cells(column).enumerate().try_for_each(|cell| read(cell).map(|number| numbers.append_option(number)))?;
        Ok(numbers.finish())
    }

    /// The column as labels: typed if that loses nothing, and text where "1.1" and "1.10", or "007", would be lost.
    pub fn labels(&self, column: usize) -> ArrayRef {
        let filled = || self.cells(column).map(|cell| (!spelling::is_blank(cell)).then_some(cell));
        let is_padded = |cell: &str| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if !self.blocks.iter().any(|block| block.columns[column].iter().flatten().any(is_padded)) {
            let mut wholes = Int64Array::builder(self.len());
            let mut add = |cell: &str, whole: Option<i64>| {
                (whole.is_some() || spelling::is_blank(cell)).then(|| wholes.append_option(whole))
            };
            if self.cells(column).try_for_each(|cell| add(cell, cell.parse().ok())).is_some() {
                return Arc::new(wholes.finish());
            }
            let truth = |cell: &str| cell.to_ascii_lowercase().parse::<bool>().ok().map(Some);
            if let Some(truths) = filled().map(|cell| cell.map_or(Some(None), truth)).collect::<Option<BooleanArray>>()
            {
                return Arc::new(truths);
            }
            if !self.cells(column).any(|cell| spelling::truth(cell).is_some())
                && let Ok(numbers) = self.numbers(column)
            {
                let mut spellings = AHashMap::new();
                let mut pairs = numbers.iter().zip(self.cells(column)).filter_map(|(it, cell)| Some((it?, cell)));
                if pairs.all(|(number, cell)| *spellings.entry(number.to_bits()).or_insert(cell) == cell) {
                    return Arc::new(numbers);
                }
            }
        }
        Arc::new(self.cells(column).map(|cell| (!cell.is_empty()).then_some(cell)).collect::<StringArray>())
    }

    /// What the user said, or else what this column shows, or else what the others do.
    fn mark(&self, column: usize) -> Result<DecimalMark> {
        let evident = |column| spelling::evident_mark(self.cells(column));
        if let Some(mark) = self.mark.or_else(|| evident(column)) {
            return Ok(mark);
        }
        let has_two_readings =
            |cell: &str| cell.contains(['.', ',']) && spelling::number(cell, DecimalMark::Point).is_some();
        let Some(row) = self.cells(column).position(has_two_readings) else { return Ok(DecimalMark::Point) };
        let has_comma = self.cell(column, row).0.contains(',');
        match (0..self.names.len()).find_map(evident) {
            Some(mark) => Ok(mark),
            None if !has_comma => Ok(DecimalMark::Point),
            None if self.separator == b';' => Ok(DecimalMark::Comma),
            None => Err(Error::input(
                format!("{}, whose comma may mark decimals or thousands", self.place(column, row)),
                "pass `--decimal comma` or `--decimal point`",
            )),
        }
    }

    fn place(&self, column: usize, row: usize) -> String {
        let (name, (cell, line)) = (&self.names[column], self.cell(column, row));
        format!("line {line} of {} has {cell:?} under `{name}`", self.path.display())
    }
}

/// Nearly every cell starts and ends with a visible ASCII character, which is quicker to see than to trim.
fn trimmed(cell: &str) -> &str {
    let is_bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if is_bare(cell.as_bytes().first()) && is_bare(cell.as_bytes().last()) { cell } else { cell.trim() }
}

/// Whole lines for each thread. With quotes, a line's end may be inside a cell, so there is only one range.
fn split(text: &str, mut start: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if text.len() > 2 * LEAST_BLOCK && !text[start..].contains('"') {
        let size = (text.len() / rayon::current_num_threads()).max(LEAST_BLOCK);
        while let Some(rest) = text.as_bytes().iter().skip(start + size).position(|&byte| byte == b'\n') {
            ranges.push(start..start + size + rest);
            start += size + rest;
        }
    }
    ranges.push(start..text.len());
    ranges
}

/// The CSV reader's own line numbers lag after blank lines and CRLF.
struct LineCounter<'a> {
    text: &'a [u8],
    byte: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn record(&mut self, from: usize) -> usize {
        let start = from + self.text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.line += self.text[self.byte..start].iter().filter(|&&byte| byte == b'\n').count();
        self.byte = start;
        self.line
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The separator, the header, and the byte at which the rows begin. Of the first records under each separator, the
/// header is the earliest that has the most `expected` names and then the most words.
fn find_header(text: &str, expected: &[String]) -> Option<(u8, StringRecord, usize)> {
    let mut best = None;
    for separator in SEPARATORS {
        let (mut reader, mut record) = (reader(text, separator), StringRecord::new());
        while reader.position().record() < HEADER_WITHIN && reader.read_record(&mut record).is_ok_and(|read| read) {
            let cells = || record.iter().map(trimmed).filter(|cell| !cell.is_empty());
            let matches = expected.iter().filter(|name| cells().any(|cell| same_name(cell, name))).count();
            let words = cells().filter(|cell| cell.contains(char::is_alphabetic) && cell.parse::<f64>().is_err());
            let score = (matches, words.count());
            if cells().next().is_some() && best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, (separator, record.clone(), reader.position().byte() as usize)));
            }
        }
    }
    best.map(|(_, header)| header)
}
