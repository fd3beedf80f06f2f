//! The user's table of peak tracks.

use csv::StringRecord;

use super::Parameters;
use super::stimuli::{NUMBERS, TOKENS};
use super::tracks::{CATEGORY_NAMES, Knot, Track};
use crate::sheet;

const COLUMNS: [&str; 5] = ["category", "token", "ms", "lower_hz", "upper_hz"];

/// Nobody hears a lower peak, so such a number is in kilohertz, or its point marks thousands.
const LOWEST_HZ: f64 = 20.0;

/// As spreadsheets spell names: in any case, and with spaces or hyphens.
fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

/// The tracks, token by token. The error says where the table is wrong and what would be right.
pub fn read(text: &str, parameters: &Parameters) -> Result<Vec<Track>, String> {
    let (rows, places, separator) = sheet::SEPARATORS
        .into_iter()
        .find_map(|separator| below_header(text, separator).map(|(rows, places)| (rows, places, separator)))
        .ok_or_else(|| format!("it needs a header with the columns {}", COLUMNS.join(", ")))?;
    let mut tracks = vec![Track::default(); TOKENS];
    for (line, row) in &rows {
        let cell = |column: usize| row.get(places[column]).unwrap_or_default();
        let refuse = |column, wanted: &str| {
            format!("line {line} has {:?} under `{}`, which takes {wanted}", cell(column), COLUMNS[column])
        };
        let number = |column| {
            // A comma before three digits may mark thousands, and a wrong guess would pass for a frequency.
            let is_ambiguous = cell(column).rsplit_once(',').is_some_and(|(_, end)| end.len() == 3);
            let number = sheet::number(cell(column), separator).filter(|number| *number >= 0.0 && !is_ambiguous);
            number.ok_or_else(|| refuse(column, "a number from 0 up, with no unit and no thousands mark"))
        };
        let category = CATEGORY_NAMES.iter().position(|name| *name == plain(cell(0)));
        let category = category.ok_or_else(|| refuse(0, &CATEGORY_NAMES.join(", ")))?;
        let token = (0..NUMBERS).find(|&it| number(1) == Ok(it as f64));
        let token = token.ok_or_else(|| refuse(1, "a whole number from 0 to 10"))?;
        let hertz = |column| match number(column)? {
            low if low > 0.0 && low < LOWEST_HZ.min(parameters.frequency_step) => {
                Err(refuse(column, "hertz, and not kilohertz, with no thousands mark"))
            }
            hertz => Ok(hertz),
        };
        let knot = Knot { ms: number(2)?, peaks: [hertz(3)?, hertz(4)?] };
        let knots = &mut tracks[category * NUMBERS + token].0;
        match knots.binary_search_by(|it| it.ms.total_cmp(&knot.ms)) {
            Ok(_) => return Err(format!("line {line} gives {} {token} at {} ms again", cell(0), knot.ms)),
            Err(place) => knots.insert(place, knot),
        }
    }
    let latest = tracks.iter().filter_map(|track| track.0.last()).fold(0.0, |latest, knot| knot.ms.max(latest));
    if latest > 0.0 && latest < parameters.frame_ms {
        return Err(format!(
            "its last time, {latest}, is within the first frame: `ms` takes milliseconds, not seconds"
        ));
    }
    match tracks.iter().position(|track| track.0.is_empty()) {
        Some(token) => Err(format!(
            "it has no row for token {} of {}; each category needs tokens 0 to 10",
            token % NUMBERS,
            CATEGORY_NAMES[token / NUMBERS]
        )),
        None => Ok(tracks),
    }
}

type Rows = Vec<(usize, StringRecord)>;

/// The rows below the first that names all the columns, with their lines, and the places of those columns.
fn below_header(text: &str, separator: u8) -> Option<(Rows, Vec<usize>)> {
    let mut rows = sheet::rows(text, separator).into_iter();
    let places = |row: StringRecord| COLUMNS.iter().map(|name| row.iter().position(|it| plain(it) == *name)).collect();
    let places = rows.by_ref().take(100).find_map(|(_, row)| places(row))?;
    Some((rows.collect(), places))
}

#[cfg(test)]
mod tests {
    use super::super::tracks::reconstruct;
    use super::*;

    fn read(text: &str) -> Result<Vec<Track>, String> {
        super::read(text, &Parameters::with(&[]))
    }

    fn ours() -> (Vec<Track>, String) {
        let tracks = reconstruct(&Parameters::with(&[("lower_hz", 600.5.into())])).unwrap();
        let mut text = COLUMNS.join(",") + "\n";
        for (token, track) in tracks.iter().enumerate() {
            for Knot { ms, peaks: [lower, upper] } in track.0.iter().rev() {
                text += &format!("{},{},{ms},{lower},{upper}\n", CATEGORY_NAMES[token / NUMBERS], token % NUMBERS);
            }
        }
        (tracks, text)
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let (tracks, clean) = ours();
        for (case, text) in [
            ("clean", clean.clone()),
            ("Excel", format!("\u{feff}{},,,,\r\n", clean.replace('\n', "\r\n"))),
            ("semicolons and decimal commas", clean.replace(',', ";").replace('.', ",")),
            ("tabs, a title and capitals", format!("Our tracks\n\n{}", clean.replace(',', "\t").to_uppercase())),
            ("spaces", clean.replace('_', " ").replace(',', ", ")),
        ] {
            assert_eq!(read(&text).as_ref(), Ok(&tracks), "{case}");
        }
    }

    #[test]
    fn a_bad_table_is_refused_with_its_place() {
        let (_, clean) = ours();
        for (text, expected) in [
            (clean.replace("upper_hz", "f2"), "needs a header"),
            (clean.replace("onset_low,4,", "onset_low,11,"), "line 54 has \"11\" under `token`"),
            (clean.replace("onset_low,4,150", "onset_low,4,0"), "line 55 gives onset_low 4 at 0 ms again"),
            (clean.replace("onset_high", "onset"), "line 68 has \"onset\" under `category`"),
            (clean.replace(',', "\t").replace("1150", "1,150"), "\"1,150\" under `upper_hz`"),
            (clean.replace(',', ";").replace("1150", "1.150"), "\"1.150\" under `upper_hz`, which takes hertz"),
            (clean.replace(",150,", ",0.15,").replace(",240,", ",0.24,"), "not seconds"),
            (clean.replace("600.5", "NaN"), "line 3 has \"NaN\" under `lower_hz`"),
            (clean.lines().take(87).collect::<Vec<_>>().join("\n"), "no row for token 10 of onset_high"),
        ] {
            let error = read(&text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
