//! From a tier's intervals to checked phones at sample positions.

use std::fmt::{self, Display};

use serde::Deserialize;

use crate::audio::Audio;
use crate::fault::quoted;
use crate::labels::{Format, Interval, Labels};
use crate::phones::{Alphabet, Language, Phone, is_closure_of};
use crate::{Fault, RATE};

/// Rounding to 10 ms, as CTMs are, can open a gap or an overlap of this many seconds.
const ROUNDING: f64 = 0.0101;
/// Seconds by which a phone, and a silence, may outlast the audio: aligners pad their last frames.
const OVERRUN: [f64; 2] = [0.05, 0.5];
/// Seconds that the median phone of a file may last.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.009..=2.0;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum TimeUnit {
    /// At the audio's own rate.
    Samples,
    PerSecond(u32),
}

const SECONDS: TimeUnit = TimeUnit::PerSecond(1);
const HTK: TimeUnit = TimeUnit::PerSecond(10_000_000);
const NAMED_UNITS: [(&str, TimeUnit); 4] =
    [("seconds", SECONDS), ("100ns", HTK), ("samples", TimeUnit::Samples), ("milliseconds", TimeUnit::PerSecond(1000))];

impl TryFrom<String> for TimeUnit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.to_lowercase().replace(' ', "");
        let ticks = || text.strip_suffix("hz")?.parse().ok().filter(|&it| it > 0).map(Self::PerSecond);
        let named = NAMED_UNITS.iter().find(|it| it.0 == text).map(|it| it.1);
        named
            .or_else(ticks)
            .ok_or(r#"a time unit is "seconds", "milliseconds", "100ns", "samples" or a rate such as "16000 Hz""#)
    }
}

impl Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMED_UNITS.iter().find(|it| it.1 == *self), self) {
            (None, Self::PerSecond(ticks)) => write!(f, "{ticks} Hz"),
            (named, _) => f.write_str(named.map_or("", |it| it.0)),
        }
    }
}

impl TimeUnit {
    /// A file without its audio is taken to be at TIMIT's rate.
    fn per_second(self, audio: Option<&Audio>) -> f64 {
        f64::from(match self {
            Self::Samples => audio.map_or(RATE, |it| it.rate),
            Self::PerSecond(ticks) => ticks,
        })
    }
}

/// Puts the times in seconds and returns the unit that they were in.
///
/// The unit is the one stated, or else the format's convention. It is never searched for: times that do not fit it
/// are refused.
pub fn to_seconds(
    labels: &mut Labels,
    is_phn: bool,
    stated: Option<TimeUnit>,
    alphabet: &Alphabet,
    audio: Option<&Audio>,
) -> Result<TimeUnit, Fault> {
    if let (Format::TextGrid(end), Some(audio)) = (labels.format, audio)
        && (end - audio.seconds()).abs() > OVERRUN[1]
    {
        let message = format!("it ends at {end:.2} s, but {} lasts {:.2} s", audio.path.display(), audio.seconds());
        return Err(Fault::new(message, "check that the two belong together, and that neither was trimmed"));
    }
    let (Format::Columns | Format::Xlabel, [tier]) = (labels.format, &mut labels.tiers[..]) else { return Ok(SECONDS) };
    let is_whole = tier.intervals.iter().all(|it| it.start.fract() == 0.0 && it.end.fract() == 0.0);
    let unit = stated.unwrap_or(match labels.format {
        Format::Columns if is_whole && is_phn => TimeUnit::Samples,
        Format::Columns if is_whole => HTK,
        _ => SECONDS,
    });
    let phones = tier.intervals.iter().filter(|it| !alphabet.is_silence(&it.label));
    let mut lengths: Vec<_> = phones.map(|it| it.end - it.start).collect();
    lengths.sort_by(f64::total_cmp);
    if let (Some(median), Some(last)) = (lengths.get(lengths.len() / 2).filter(|it| **it > 0.0), tier.intervals.last())
    {
        let is_plausible = |unit: TimeUnit| PLAUSIBLE.contains(&(median / unit.per_second(audio)));
        let misses_by =
            |unit: TimeUnit| audio.map_or(0.0, |it| (last.end / unit.per_second(audio) - it.seconds()).abs());
        // Microseconds can pass for HTK's unit, and sample numbers outlive a resampling. Only the length shows either.
        let leeway = match (stated, unit, audio) {
            (None, TimeUnit::Samples, Some(audio)) => OVERRUN[1].min(0.2 * audio.seconds()),
            (None, HTK, Some(audio)) if last.end / unit.per_second(None) < audio.seconds() => 0.75 * audio.seconds(),
            _ => f64::INFINITY,
        };
        if !is_plausible(unit) || misses_by(unit) > leeway {
            let others = NAMED_UNITS.iter().map(|it| it.1).chain([RATE, 100, 1_000_000].map(TimeUnit::PerSecond));
            let fitting = others.filter(|&it| is_plausible(it) && misses_by(it) < OVERRUN[1]);
            let hint = fitting.min_by(|a, b| misses_by(*a).total_cmp(&misses_by(*b))).filter(|_| audio.is_some());
            let (median, end) = (median / unit.per_second(audio), last.end / unit.per_second(audio));
            let length = audio.map_or(String::new(), |it| format!(" of {:.2} s", it.seconds()));
            return Err(Fault::at(
                last.line,
                format!("read in {unit}, a typical phone lasts {median:.5} s and the labels end at {end:.3} s{length}"),
                format!(
                    "state `time_unit` in corpus.toml{}",
                    hint.map_or(String::new(), |it| format!(": \"{it}\" would fit"))
                ),
            ));
        }
    }
    let ticks = unit.per_second(audio);
    tier.intervals.iter_mut().for_each(|it| (it.start, it.end) = (it.start / ticks, it.end / ticks));
    Ok(unit)
}

/// The intervals that are phones, once all are found to be in order and within `length` seconds.
pub fn spoken(intervals: Vec<Interval>, alphabet: &Alphabet, length: Option<f64>) -> Result<Vec<Interval>, Fault> {
    let (mut phones, mut reached) = (Vec::<Interval>::new(), 0.0);
    for interval in intervals {
        let Interval { start, end, ref label, line } = interval;
        let is_silence = alphabet.is_silence(label);
        let refuse = |what: String, help| Err(Fault::at(line, format!("{} {what}", quoted(label)), help));
        if end < start || end == start && !is_silence {
            return refuse(format!("ends at {end} s, but starts at {start} s"), "each phone must end after it starts");
        }
        if start < reached - ROUNDING {
            let what = format!("starts at {start} s, before {reached} s");
            return refuse(what, "labels must be in order from 0, and must not overlap");
        }
        if let Some(length) = length.filter(|it| end > it + OVERRUN[usize::from(is_silence)]) {
            let what = format!("ends at {end:.3} s, but its audio ends at {length:.3} s");
            return refuse(what, "check that the labels belong to this audio, and their unit of time");
        }
        reached = end;
        match phones.last_mut() {
            _ if is_silence => {}
            Some(closure)
                if closure.end == start
                    && is_closure_of(&closure.label, label)
                    && alphabet.mapped(&closure.label).is_none() =>
            {
                *closure = Interval { start: closure.start, ..interval };
            }
            _ => phones.push(interval),
        }
    }
    Ok(phones)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    /// The sample in the middle of the phone, at 16 kHz.
    pub centre: u32,
    pub phone: Phone,
    pub follows_silence: bool,
}

/// `offset` is the time in the recording from which the intervals count.
pub fn marks(phones: &[Interval], alphabet: &Alphabet, offset: f64) -> Result<Vec<Mark>, Fault> {
    if alphabet.language == Language::English {
        refuse_sampa(phones, alphabet)?;
    }
    let mut reached = f64::NEG_INFINITY;
    let mark = |it: &Interval| {
        let phone = alphabet.phone(&it.label).map_err(|fault| Fault { line: Some(it.line), ..fault })?;
        // The nudge keeps a middle that falls on a sample there, however its unit and format rounded it.
        let centre = ((offset + (it.start + it.end) / 2.0) * f64::from(RATE) + 1e-4) as u32;
        Ok(Mark { centre, phone, follows_silence: it.start > std::mem::replace(&mut reached, it.end) + ROUNDING })
    };
    phones.iter().map(mark).collect()
}

/// ARPAbet ignores case, so SAMPA's `D` (as in "this") would pass for the stop.
fn refuse_sampa(phones: &[Interval], alphabet: &Alphabet) -> Result<(), Fault> {
    let unmapped = || phones.iter().filter(|it| it.label.len() == 1 && alphabet.mapped(&it.label).is_none());
    let capital = unmapped().find(|it| "DTSZNQV".contains(&it.label));
    match capital.zip(unmapped().find(|it| it.label.bytes().all(|it| it.is_ascii_lowercase()))) {
        Some((capital, small)) => Err(Fault::at(
            capital.line,
            format!(
                "`{}` beside `{}` on line {} looks like SAMPA, where case matters",
                capital.label, small.label, small.line
            ),
            "give its ARPAbet phone in `phone_map` in corpus.toml, or write all labels in one case",
        )),
        None => Ok(()),
    }
}
