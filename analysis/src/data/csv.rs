//! CSV as people save it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, StringBuilder};
use csv::{ReaderBuilder, StringRecord};

use super::Reading;
use super::spelling::{self, DecimalMark};
use crate::error::{Error, Result};

/// In order of preference: a comma comes last, because it may be a decimal mark.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
const HEADER_WITHIN: usize = 200;

pub struct CsvTable {
    path: PathBuf,
    pub names: Vec<String>,
    columns: Vec<StringArray>,
    lines: Vec<u64>,
    separator: u8,
    mark: Option<DecimalMark>,
}

impl CsvTable {
    pub fn read(path: &Path, bytes: &[u8], reading: &Reading) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            let message = format!("{} is neither Parquet nor UTF-8 text", path.display());
            return Err(Error::input(message, "save it as \"CSV UTF-8\""));
        }
        let (separator, skipped, header) = find_header(&text, &reading.expected).ok_or_else(|| {
            Error::input(format!("{} is empty", path.display()), "a CSV file needs a header and at least one row")
        })?;
        let names: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);

        let mut columns: Vec<StringBuilder> = names.iter().map(|_| StringBuilder::new()).collect();
        let (mut reader, mut record, mut lines) = (reader(&text, separator), StringRecord::new(), Vec::new());
        let mut line_at = LineCounter { text: text.as_bytes(), byte: 0, line: 1 };
        reader.records().take(skipped + 1).for_each(drop);
        while reader.read_record(&mut record).map_err(|cause| Error::unreadable(path, cause))? {
            let cells = || record.iter().map(str::trim);
            let filled = cells().rev().skip_while(|cell| cell.is_empty()).count();
            let is_comment = filled == 1 && named > 1 && record[0].starts_with('#');
            if filled == 0 || is_comment || cells().eq(names.iter().map(String::as_str)) {
                continue;
            }
            let line = line_at.record(record.position().map_or(0, |position| position.byte() as usize));
            if filled > names.len() || record.len() < named {
                let (path, found) = (path.display(), crate::words::count(record.len(), "cell"));
                return Err(Error::input(
                    format!("line {line} of {path} has {found}, but the header has {named}"),
                    format!(
                        "give each row a cell per column, put quotes around any that holds {:?}, and remove notes below the table",
                        separator as char
                    ),
                ));
            }
            let padded = cells().chain(std::iter::repeat(""));
            columns.iter_mut().zip(padded).for_each(|(column, cell)| column.append_value(cell));
            lines.push(line);
        }
        let columns = columns.iter_mut().map(StringBuilder::finish).collect();
        let table = Self { path: path.to_owned(), names, columns, lines, separator, mark: reading.decimal };
        table.refuse_totals()?;
        Ok(table)
    }

    /// A spreadsheet's last row of totals would pass for one more run.
    fn refuse_totals(&self) -> Result<()> {
        let Some(last) = self.len().checked_sub(1) else { return Ok(()) };
        let cells: Vec<&str> = self.columns.iter().map(|column| column.value(last)).collect();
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
        self.lines.len()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(move |row| self.columns[column].value(row))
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
        self.cells(column).enumerate().map(read).collect()
    }

    /// The column as labels: typed if that loses nothing, and text where "1.1" and "1.10", or "007", would be lost.
    pub fn labels(&self, column: usize) -> ArrayRef {
        let filled = || self.cells(column).map(|cell| (!spelling::is_blank(cell)).then_some(cell));
        let is_padded = |cell: &str| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if !self.cells(column).any(is_padded) {
            let whole = self.cells(column).map(|cell| match cell.parse::<i64>() {
                Ok(whole) => Some(Some(whole)),
                Err(_) => spelling::is_blank(cell).then_some(None),
            });
            if let Some(whole) = whole.collect::<Option<Int64Array>>() {
                return Arc::new(whole);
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
        let has_comma = self.columns[column].value(row).contains(',');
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
        let (name, cell) = (&self.names[column], self.columns[column].value(row));
        format!("line {} of {} has {cell:?} under `{name}`", self.lines[row], self.path.display())
    }
}

/// The CSV reader's own line numbers lag after blank lines and CRLF.
struct LineCounter<'a> {
    text: &'a [u8],
    byte: usize,
    line: u64,
}

impl LineCounter<'_> {
    fn record(&mut self, from: usize) -> u64 {
        let start = from + self.text[from..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.line += self.text[self.byte..start].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.byte = start;
        self.line
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The separator, the number of records above the header, and the header: of the first records under each separator,
/// the earliest that has the most `expected` names and then the most words.
fn find_header(text: &str, expected: &[String]) -> Option<(u8, usize, StringRecord)> {
    let mut best = None;
    for separator in SEPARATORS {
        for (skipped, record) in
            reader(text, separator).into_records().map_while(Result::ok).take(HEADER_WITHIN).enumerate()
        {
            let cells = || record.iter().map(str::trim).filter(|cell| !cell.is_empty());
            let matches =
                expected.iter().filter(|name| cells().any(|cell| super::frame::same_name(cell, name))).count();
            let words =
                cells().filter(|cell| cell.contains(char::is_alphabetic) && cell.parse::<f64>().is_err()).count();
            let score = (matches, words);
            if cells().next().is_some() && best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, (separator, skipped, record)));
            }
        }
    }
    best.map(|(_, header)| header)
}
