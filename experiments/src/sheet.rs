//! A small CSV file that a parameter names, as spreadsheets save it.

use std::{fs, io};

use csv::{ReaderBuilder, StringRecord, Trim};
use syrinx_sweep::counted;

use crate::Inputs;

pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// Room for 44 tracks with a row for each of 1,024 frames.
const MOST_LINES: usize = 50_000;

/// Gives the text of a file parameter's file to `parse`, whose error says why it is not `what` it should be.
/// The plan has refused a file that is not small.
pub fn read<T>(
    file: &str,
    what: &str,
    inputs: &mut dyn Inputs,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> io::Result<T> {
    let name = file.rsplit_once('#').map_or(file, |(name, _digest)| name);
    let bytes = fs::read(inputs.input(file)?)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if ['\n', '\r'].iter().any(|&end| text.matches(end).count() > MOST_LINES) {
        return Err(io::Error::other(format!(
            "{name} has more than the {} that {what} may have",
            counted(MOST_LINES, "line")
        )));
    }
    parse(&text).map_err(|reason| io::Error::other(format!("{name} is not {what}: {reason}")))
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

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use syrinx_sweep::fuzz::{Random, seeds};

    use super::*;
    use crate::Experiment;

    impl Inputs for tempfile::NamedTempFile {
        fn input(&mut self, _value: &str) -> io::Result<PathBuf> {
            Ok(self.path().to_owned())
        }
    }

    #[test]
    fn a_damaged_table_is_read_or_refused() {
        let mut tracks = "Ours\r\ncategory;token;ms;lower_hz;upper_hz\r\n".to_owned();
        for category in ["offset_falling", "offset_rising", "onset_low", "onset_high"] {
            (0..11).for_each(|token| tracks += &format!("{category};{token};150;600,5;\"950\"\r\n"));
        }
        let tutor = [("tutor_file", "a".into()), ("T", 3.into()), ("dims", 2.into())];
        let small = [("tracks", "a".into()), ("frequencies", 2.into()), ("frames", 2.into())];
        let cases: [(&dyn Experiment, _, &str); 2] = [
            (&crate::song::Song, tutor, "# a bird\nnote,a,b\n1,0.5,-1\n\n2,\"0.25\",1e-1\n3,0,1\n"),
            (&crate::alien::Alien, small, &tracks),
        ];
        let mut file = tempfile::NamedTempFile::new().unwrap();
        for (experiment, changes, sound) in cases {
            let condition = crate::torch::condition(experiment, &changes);
            let mut is_read = |bytes: &[u8]| {
                fs::write(file.path(), bytes).unwrap();
                experiment.check_files(&condition, &mut file).is_ok()
            };
            assert!(is_read(sound.as_bytes()));
            assert!(!is_read((sound.to_owned() + &"\n".repeat(MOST_LINES)).as_bytes()));
            let refused = seeds(1500).filter(|&seed| !is_read(&Random::new(seed).damage(sound.as_bytes(), 200)));
            assert!(refused.count() > 500);
        }
    }
}
