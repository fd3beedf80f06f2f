//! Praat's TextGrid. The long and short formats are one: numbers and quoted texts, with all else a comment.

use super::{Format, Interval, Labels, MOST_LABELS, Tier, time, too_many};
use crate::Fault;
use crate::fault::quoted;

const RESAVE: &str = "the file is damaged or cut short: open it in Praat and save it as a text file";
const PHONE_TIERS: [&str; 9] =
    ["phone", "phones", "phoneme", "phonemes", "phon", "phonetic", "segment", "segments", "mau"];

enum Value<'a> {
    Number(&'a str),
    Text(&'a str),
}

struct Values<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Values<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Result<Option<Value<'a>>, Fault> {
        while let Some(first) = self.rest.bytes().next() {
            let until = |stop: fn(u8) -> bool| self.rest.bytes().position(stop).unwrap_or(self.rest.len());
            let word = || until(|it| matches!(it, b' ' | b'\t' | b'\n' | b'=' | b'"' | b'['));
            let skipped = match first {
                b'"' => return self.quotation().map(|it| Some(Value::Text(it))),
                b'0'..=b'9' | b'-' | b'+' | b'.' => return Ok(Some(Value::Number(self.take(word())))),
                b'!' => until(|it| it == b'\n'),
                b'[' => until(|it| it == b']' || it == b'\n'),
                b' ' | b'\t' | b'\n' | b'=' => 1,
                _ => word(),
            };
            self.line += usize::from(first == b'\n');
            self.take(skipped);
        }
        Ok(None)
    }

    /// Inside it, a quotation mark is written twice.
    fn quotation(&mut self) -> Result<&'a str, Fault> {
        let mut length = 0;
        while self.rest[length..].starts_with('"') {
            let closed = self.rest[length + 1..].find('"');
            length += 2 + closed.ok_or_else(|| Fault::at(self.line, "a text has no closing quotation mark", RESAVE))?;
        }
        let text = &self.take(length)[1..length - 1];
        self.line += text.bytes().filter(|&it| it == b'\n').count();
        Ok(text)
    }

    fn expected(&self, what: &str, found: Option<Value>) -> Fault {
        let found = match found {
            Some(Value::Number(it) | Value::Text(it)) => quoted(it),
            None => "the end of the file".into(),
        };
        Fault::at(self.line, format!("expected {what}, but found {found}"), RESAVE)
    }

    fn text(&mut self, what: &str) -> Result<String, Fault> {
        match self.next()? {
            Some(Value::Text(text)) => Ok(text.trim().replace("\"\"", "\"")),
            other => Err(self.expected(what, other)),
        }
    }

    fn time(&mut self) -> Result<f64, Fault> {
        match self.next()? {
            Some(Value::Number(text)) => time(self.line, text),
            other => Err(self.expected("a time", other)),
        }
    }

    fn count(&mut self) -> Result<usize, Fault> {
        match self.next()? {
            Some(Value::Number(text)) if let Ok(count) = text.parse() => Ok(count),
            other => Err(self.expected("a size", other)),
        }
    }
}

pub fn parse(text: &str, wanted: Option<&str>) -> Result<Labels, Fault> {
    let mut values = Values { rest: text, line: 1 };
    values.text("the file type")?;
    let class = values.text("the object class")?;
    if class != "TextGrid" {
        return Err(Fault::at(values.line, format!("this is a Praat {}", quoted(&class)), "give a TextGrid"));
    }
    let domain = [values.time()?, values.time()?];
    let (mut tiers, mut labels) = (Vec::new(), 0usize);
    for _ in 0..values.count()? {
        let has_intervals = match values.text("a tier")?.as_str() {
            "IntervalTier" => true,
            "TextTier" => false,
            other => return Err(values.expected("a tier", Some(Value::Text(other)))),
        };
        let (name, _, _) = (values.text("a tier's name")?, values.time()?, values.time()?);
        let (count, mut intervals) = (values.count()?, Vec::new());
        labels = labels.saturating_add(count.max(1));
        if labels > MOST_LABELS {
            return Err(too_many(values.line));
        }
        for _ in 0..count {
            let start = values.time()?;
            let end = if has_intervals { values.time()? } else { start };
            intervals.push(Interval { start, end, label: values.text("a label")?, line: values.line });
        }
        if has_intervals {
            tiers.push((name, intervals));
        }
    }
    match values.next()? {
        None => Ok(Labels { format: Format::TextGrid(domain), tiers: phone_tiers(tiers, wanted)? }),
        more => Err(values.expected("the end of the file, by the sizes that it gives", more)),
    }
}

/// FAVE and the Montreal Forced Aligner name a tier `Speaker - phones`.
fn phone_tiers(tiers: Vec<(String, Vec<Interval>)>, wanted: Option<&str>) -> Result<Vec<Tier>, Fault> {
    let names: Vec<_> = tiers.iter().take(12).map(|(name, _)| quoted(name)).collect();
    let (is_alone, mut chosen) = (tiers.len() == 1, Vec::new());
    for (name, intervals) in tiers {
        let (speaker, kind) = name.rsplit_once(" - ").map_or((None, name.as_str()), |it| (Some(it.0), it.1));
        let kind = kind.trim().to_lowercase();
        let is_phones = match wanted {
            Some(wanted) => [&kind, &name.to_lowercase()].contains(&&wanted.to_lowercase()),
            None => PHONE_TIERS.contains(&kind.as_str()) || is_alone && !kind.contains("word"),
        };
        if is_phones {
            chosen.push(Tier { name: speaker.map(|it| it.trim().to_owned()), intervals });
        }
    }
    let (help, names) = ("name the tier of phones with `tier` in corpus.toml", names.join(", "));
    let speakers: std::collections::HashSet<_> = chosen.iter().map(|it| &it.name).collect();
    if chosen.is_empty() {
        let wanted = wanted.map_or("of phones".into(), quoted);
        Err(Fault::new(format!("it has no interval tier {wanted}; its interval tiers are [{names}]"), help))
    } else if speakers.len() < chosen.len() {
        Err(Fault::new(format!("more than one of the tiers {names} could hold the phones"), help))
    } else {
        Ok(chosen)
    }
}
