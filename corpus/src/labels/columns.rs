//! A label to a line: `start end label` (HTK, HTS, TIMIT, WaveSurfer, Audacity), or xlabel's `end colour label`.

use super::{Format, Interval, Labels, MOST_LABELS, Tier, lines, number, time, too_many};
use crate::Fault;
use crate::fault::quoted;

pub fn parse(text: &str) -> Result<Option<Labels>, Fault> {
    if text.trim_start().starts_with("#!MLF!#") {
        return Err(Fault::at(
            1,
            "this is an HTK master label file",
            "split it into a .lab for each recording with HLEd",
        ));
    }
    if let Some((line, _)) = lines(text).nth(MOST_LABELS) {
        return Err(too_many(line));
    }
    let is_timed = |line: &str| fields(line).iter().take(2).filter(|it| number(it).is_some()).count() == 2;
    let header_end = lines(text).take_while(|(_, line)| !is_timed(line)).find(|(_, line)| *line == "#");
    let (format, intervals) = match header_end {
        Some((line, _)) => (Format::Xlabel, xlabel(text, line)?),
        None if !lines(text).any(|(_, line)| is_timed(line)) => return Ok(None),
        None => (Format::Columns, spans(text)?),
    };
    Ok(Some(Labels { format, tiers: vec![Tier { name: None, intervals: without_contexts(intervals)? }] }))
}

/// The first three, split at blanks, or as a spreadsheet saves them.
fn fields(line: &str) -> Vec<&str> {
    let split = |separator: fn(char) -> bool| -> Vec<&str> {
        line.split(separator).map(|it| it.trim().trim_matches('"')).filter(|it| !it.is_empty()).take(3).collect()
    };
    let is_timed = |fields: &Vec<&str>| fields.len() > 1 && fields[..2].iter().all(|it| number(it).is_some());
    let by_blanks = split(char::is_whitespace);
    if is_timed(&by_blanks) && !by_blanks[0].ends_with(',') {
        return by_blanks;
    }
    [split(|it| it == ';'), split(|it| it == ',')].into_iter().find(is_timed).unwrap_or(by_blanks)
}

/// A first row with a slip in it must be refused, and not passed over as a title.
fn resembles_row(line: &str) -> bool {
    let pieces = || line.split(|it: char| it.is_whitespace() || ",;".contains(it)).map(|it| it.trim_matches('"'));
    let is_figure = |it: &str| {
        number(it).is_some()
            || it.contains(char::is_numeric) && it.chars().all(|it| it.is_numeric() || ".．".contains(it))
    };
    pieces().next().is_some_and(is_figure)
        || pieces().count() > 2 && pieces().filter(|it| !it.is_empty()).take(3).any(is_figure)
}

fn spans(text: &str) -> Result<Vec<Interval>, Fault> {
    let mut intervals = Vec::new();
    for (line, text) in lines(text) {
        let fields = fields(text);
        let is_title = || intervals.is_empty() && !resembles_row(text);
        if text.starts_with('#') || text == "." || text.chars().all(|it| ",;\" \t".contains(it)) || is_title() {
            continue;
        }
        let [start, end, label] = fields[..] else {
            let help = "write a start, an end and a label on each line; label silence `sil`";
            return Err(Fault::at(line, format!("{} is not `start end label`", quoted(text)), help));
        };
        intervals.push(Interval { start: time(line, start)?, end: time(line, end)?, label: label.into(), line });
    }
    Ok(intervals)
}

fn xlabel(text: &str, header_end: usize) -> Result<Vec<Interval>, Fault> {
    let header = lines(text).take_while(|(line, _)| *line < header_end);
    let separator = header.filter_map(|(_, it)| it.strip_prefix("separator")?.trim().chars().next()).last();
    let (mut intervals, mut start) = (Vec::new(), 0.0);
    for (line, text) in lines(text).filter(|(line, _)| *line > header_end) {
        let mut fields = text.split(separator.unwrap_or(';')).next().unwrap_or(text).split_whitespace();
        let end = time(line, fields.next().unwrap_or(text))?;
        if fields.next().is_none_or(|colour| colour.parse::<i16>().is_err()) {
            let help = "after a line of `#` alone, as in xlabel's files, each line is `end colour label`";
            return Err(Fault::at(line, format!("{} has no colour number after its time", quoted(text)), help));
        }
        intervals.push(Interval { start, end, label: fields.next().unwrap_or_default().into(), line });
        start = end;
    }
    Ok(intervals)
}

/// `a^b-c+d=e…` and `b-c+d` are the phone `c`. The states of a phone, `…[2]` to `…[6]`, become one interval.
fn without_contexts(intervals: Vec<Interval>) -> Result<Vec<Interval>, Fault> {
    // Elsewhere a hyphen belongs to the phone, as in TIMIT's `ax-h`.
    let has_contexts = intervals.iter().any(|it| it.label.split_once('-').is_some_and(|it| it.1.contains('+')));
    let (mut phones, mut last_state) = (Vec::<Interval>::new(), None);
    for mut interval in intervals {
        let numbered = interval.label.strip_suffix(']').and_then(|it| it.rsplit_once('['));
        let (label, state) = numbered
            .and_then(|(label, state)| Some((label, Some(state.parse::<u8>().ok()?))))
            .unwrap_or((&interval.label, None));
        let centre = label.split('+').next().unwrap_or(label);
        let label = if has_contexts { centre.split_once('-').map_or(centre, |it| it.1) } else { label };
        match phones.last_mut() {
            Some(phone) if last_state.is_some() && state > last_state && phone.label == label => {
                if (interval.start - phone.end).abs() > 1e-9 || interval.end < interval.start {
                    return Err(Fault::at(
                        interval.line,
                        "this state does not follow on from the last",
                        "correct its times",
                    ));
                }
                phone.end = interval.end;
            }
            _ => {
                interval.label = label.to_owned();
                phones.push(interval);
            }
        }
        last_state = state;
    }
    Ok(phones)
}
