//! CTM: `utterance channel start duration label [score]`, in seconds, for many utterances in one file.

use std::collections::{BTreeMap, HashMap};

use super::{Interval, lines, number, time};
use crate::Fault;
use crate::fault::quoted;

fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    lines(text).filter(|(_, line)| !line.starts_with(";;") && !line.starts_with('#'))
}

pub fn resembles(text: &str) -> bool {
    let fields: Vec<_> = rows(text).next().map_or("", |it| it.1).split_whitespace().take(7).collect();
    matches!(fields[..], [id, _, start, length, _, ..] if number(id).is_none() && number(start).and(number(length)).is_some())
}

/// Each utterance's intervals in order of time. `symbols` is Kaldi's `phones.txt`, for phones given by number.
pub fn parse<'a>(text: &'a str, symbols: Option<&str>) -> Result<BTreeMap<&'a str, Vec<Interval>>, Fault> {
    let symbol = |(_, line)| str::split_once(line, char::is_whitespace).map(|(name, id)| (id.trim(), name));
    let symbols: HashMap<&str, &str> = lines(symbols.unwrap_or_default()).filter_map(symbol).collect();
    let mut utterances = BTreeMap::<&str, (&str, Vec<Interval>)>::new();
    for (line, row) in rows(text) {
        let mut fields = row.split_whitespace();
        let [Some(id), Some(channel), Some(start), Some(length), Some(label)] = [(); 5].map(|()| fields.next()) else {
            let help = "each line of a CTM is `utterance channel start duration phone`";
            return Err(Fault::at(line, format!("{} has fewer than five fields", quoted(row)), help));
        };
        let label = match symbols.get(label) {
            None if label.parse::<u32>().is_ok() => {
                let help = "put the phones.txt of the model that aligned it beside this file";
                return Err(Fault::at(line, format!("phone number {label} has no name"), help));
            }
            name => name.copied().unwrap_or(label).to_owned(),
        };
        let (first_channel, intervals) = utterances.entry(id).or_insert((channel, Vec::new()));
        if *first_channel != channel {
            let help = "make each channel a source of its own in corpus.toml, with its own CTM and `channel`";
            return Err(Fault::at(line, format!("{} has labels on two channels", quoted(id)), help));
        }
        let start = time(line, start)?;
        intervals.push(Interval { start, end: start + time(line, length)?, label, line });
    }
    let in_order = |(id, (_, mut intervals)): (_, (_, Vec<Interval>))| {
        intervals.sort_by(|a, b| a.start.total_cmp(&b.start).then(a.end.total_cmp(&b.end)));
        (id, intervals)
    };
    Ok(utterances.into_iter().map(in_order).collect())
}
