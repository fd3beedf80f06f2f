//! The user's table of a tutor's song: a row for each note, and a column for each dimension.

use super::{Parameters, PerNote};
use crate::sheet;

struct Row {
    line: usize,
    /// Each with its number, if it is one.
    cells: Vec<(String, Option<f64>)>,
}

impl Row {
    fn number(&self, column: usize) -> Option<f64> {
        self.cells.get(column)?.1
    }

    fn numbers(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().filter_map(|cell| cell.1)
    }

    fn words(&self) -> usize {
        self.cells.iter().filter(|(text, number)| number.is_none() && !text.is_empty()).count()
    }

    /// Whether it numbers the columns, as pandas does, and cannot be a note.
    fn is_header(&self, below: Option<&Row>, limit: f32) -> bool {
        let first = self.numbers().next().unwrap_or_default();
        let counts = self.numbers().zip(0..).all(|(number, place)| number == first + f64::from(place));
        let is_no_note = self.numbers().any(|number| number > limit.into())
            || (self.number(0).is_none() && below.is_some_and(|below| below.number(0).is_some()));
        counts && (first == 0.0 || first == 1.0) && is_no_note
    }
}

/// The error says where the table is wrong and what would be right.
pub fn read(text: &str, parameters: &Parameters) -> Result<PerNote, String> {
    // NumPy's `savetxt` separates with spaces.
    let readings = sheet::SEPARATORS.into_iter().chain([b' ']).map(|it| body(text, it, parameters.note_limit));
    // A wrong separator leaves words among the numbers, as a comma does of `0,5;0,25`.
    let fit = |rows: &Vec<Row>| rows.iter().filter(|row| row.words() == 0).flat_map(Row::numbers).count();
    let mut failures = Vec::new();
    for rows in readings {
        let fit = (fit(&rows), rows.iter().flat_map(Row::numbers).count());
        match song(rows, parameters) {
            Ok(song) => return Ok(song),
            Err(reason) => failures.push((fit, reason)),
        }
    }
    Err(failures.into_iter().max_by_key(|(fit, _)| *fit).map(|(_, reason)| reason).unwrap_or_default())
}

/// The rows below any titles and header.
fn body(text: &str, separator: u8, limit: f32) -> Vec<Row> {
    let rows = sheet::rows(text, separator).into_iter().map(|(line, row)| {
        let cells = row.iter().filter(|cell| separator != b' ' || !cell.is_empty());
        Row { line, cells: cells.map(|cell| (cell.to_owned(), sheet::number(cell, separator))).collect() }
    });
    let mut rows: Vec<_> = rows.skip_while(|row| row.numbers().count() <= row.words()).collect();
    if rows.first().is_some_and(|row| row.is_header(rows.get(1), limit)) {
        rows.remove(0);
    }
    rows
}

fn song(mut rows: Vec<Row>, parameters: &Parameters) -> Result<PerNote, String> {
    let Parameters { notes, dims, note_limit, .. } = *parameters;
    // A column with no number in it is a margin, or the notes' names.
    let mut columns: Vec<_> = (rows.iter().flat_map(|row| row.cells.iter().enumerate()))
        .filter_map(|(column, cell)| cell.1.map(|_| column))
        .collect();
    columns.sort_unstable();
    columns.dedup();
    let Some(&first) = columns.first() else {
        return Err("it has no row of plain numbers, such as 0.5,-0.25".to_owned());
    };
    for row in &rows {
        if row.cells.iter().any(|(text, _)| text.to_lowercase().contains("total")) {
            return Err(format!("line {} is a total and not a note; remove it", row.line));
        }
        if let Some(&column) = columns.iter().find(|&&column| row.number(column).is_none()) {
            let cell = row.cells.get(column).map_or("", |cell| &cell.0);
            return Err(format!("line {} has {cell:?} in column {}, which takes a number", row.line, column + 1));
        }
    }
    let lines = format!("lines {} to {}", rows[0].line, rows[rows.len() - 1].line);
    if columns.len() > dims && numbers_the_rows(&rows, first) {
        rows.sort_by_key(|row| row.number(first).map(|number| number as usize));
        columns.remove(0);
    }
    if (rows.len(), columns.len()) != (notes, dims) {
        let (rows, columns) = (rows.len(), columns.len());
        let remedy = match (columns, rows) == (notes, dims) {
            true => "transpose it, so that a row is a note".to_owned(),
            false => format!("set T = {rows} and dims = {columns}, or change the file"),
        };
        return Err(format!("{lines} hold {rows} by {columns} numbers, but T is {notes} and dims is {dims}; {remedy}"));
    }
    let mut song = PerNote::zeros(notes, dims);
    for (note, row) in rows.iter().enumerate() {
        for (dimension, &column) in columns.iter().enumerate() {
            let value = row.number(column).unwrap_or_default() as f32;
            if value.abs() > note_limit {
                let place = format!("line {} has {} in column {}", row.line, row.cells[column].0, column + 1);
                return Err(format!("{place}, but notes are clipped to ±{note_limit}; scale it or raise `note_limit`"));
            }
            song.set(note, dimension, value);
        }
    }
    Ok(song)
}

/// From 0 or from 1, in any order.
fn numbers_the_rows(rows: &[Row], column: usize) -> bool {
    let mut numbers: Vec<_> = rows.iter().filter_map(|row| row.number(column)).collect();
    numbers.sort_by(f64::total_cmp);
    [0, 1].into_iter().any(|first| numbers.iter().zip(first..).all(|(&number, place)| number == f64::from(place)))
}

#[cfg(test)]
mod tests {
    use super::super::Song;
    use super::*;

    const CLEAN: &str = "0.125,-1\n0.5,0.25\n-0.75,1\n";

    fn numbers(text: &str, dims: i64) -> Result<Vec<f32>, String> {
        let condition = crate::torch::condition(&Song, &[("T", 3.into()), ("dims", dims.into())]);
        read(text, &Parameters::from_values(&condition)).map(|song| song.row_major().collect())
    }

    #[test]
    fn a_song_reads_the_same_however_it_was_saved() {
        for (case, text) in [
            ("clean", CLEAN),
            ("Excel", "pitch,noise,,\r\n0.125,-1,,\r\n0.5,0.25,,\r\n,,,\r\n-0.75,1,,\r\n"),
            ("semicolons and decimal commas", "0,125;−1,000\n0,500;0,250\n-0,750;1,000"),
            ("tabs, a title and a margin", "Bird 12\n\n\ta\tb\n\t0.125\t-1\n\t0.5\t0.25\n\t-0.75\t1\n"),
            ("NumPy", "# a b\n1.25e-01 -1.0e+00\n5.0e-01  2.5e-01\n-7.5e-01 1.0e+00\n"),
            ("pandas", ",0,1\n0,0.125,-1.0\n1,0.5,0.25\n2,-0.75,1.0\n"),
            ("R", "\"\",\"V1\",\"V2\"\n\"1\",0.125,-1\n\"2\",0.5,0.25\n\"3\",-0.75,1\n"),
            ("numbered, and sorted by something else", "note,1,2\r3,-0.75,1\r1,0.125,-1\r2,0.5,0.25\r"),
            ("named notes", "syllable,a,b\nA,0.125,-1\nB,0.5,0.25\nC,-0.75,1\n"),
        ] {
            assert_eq!(numbers(text, 2), Ok(vec![0.125, -1.0, 0.5, 0.25, -0.75, 1.0]), "{case}");
        }
        assert_eq!(numbers("pitch\n0,5\n-1\n0,25\n", 1), Ok(vec![0.5, -1.0, 0.25]));
    }

    #[test]
    fn a_bad_table_is_refused_with_its_place() {
        for (text, expected) in [
            ("", "no row of plain numbers"),
            ("a,b\n\n0.125,-1\n0.5,NaN\n-0.75,1\n", "line 4 has \"NaN\" in column 2"),
            ("0,125;-1\n0,5\n-0,75;1\n", "line 2 has \"\" in column 2"),
            ("0.125,-1\n0.5,440\n-0.75,1\n", "line 2 has 440 in column 2, but notes are clipped to ±1"),
            ("0.125,0.5,-0.75\n-1,0.25,1\n", "transpose it"),
            ("0,1\n0.125,-1\n0.5,0.25\n-0.75,1\n", "set T = 4 and dims = 2"),
            ("0,0.1\n1,0.1\n2,0.1\n", "line 3 has 2 in column 1"),
            ("0.125,-1\n0.5,0.25\n-0.75,1\nTotal,0.25\n", "line 4 is a total"),
        ] {
            let error = numbers(text, 2).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
