//! The unit of a label file's times, and whether they fit its audio.

use std::fmt::{self, Display};

use serde::Deserialize;

use crate::alignment::OVERRUN;
use crate::audio::Audio;
use crate::labels::{Format, Interval, Labels};
use crate::phones::Alphabet;
use crate::{Fault, RATE};

/// Seconds by which labels may miss the end of their audio. Had more been cut from its start, tokens would be of other phones.
const MISFIT: f64 = 0.1;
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
    if let (Format::TextGrid(domain), Some(audio)) = (labels.format, audio) {
        check_domain(domain, stated, audio)?;
    }
    let (Format::Columns | Format::Xlabel, [tier]) = (labels.format, &mut labels.tiers[..]) else { return Ok(SECONDS) };
    let is_whole = tier.intervals.iter().all(|it| it.start.fract() == 0.0 && it.end.fract() == 0.0);
    let unit = stated.unwrap_or(match labels.format {
        Format::Columns if is_whole && is_phn => TimeUnit::Samples,
        Format::Columns if is_whole => HTK,
        _ => SECONDS,
    });
    check_unit(&tier.intervals, unit, stated, alphabet, audio)?;
    let ticks = unit.per_second(audio);
    tier.intervals.iter_mut().for_each(|it| (it.start, it.end) = (it.start / ticks, it.end / ticks));
    // A phone that outlasts the audio is refused later, and more strictly.
    if let (Some(last), Some(audio)) = (tier.intervals.last().filter(|it| alphabet.is_silence(&it.label)), audio) {
        check_end(last.end.max(audio.seconds()), stated, audio)?;
    }
    Ok(unit)
}

fn check_domain([start, end]: [f64; 2], stated: Option<TimeUnit>, audio: &Audio) -> Result<(), Fault> {
    // Praat keeps the times of an extract, and an audio file cannot.
    if start.abs() > 0.02 && (end - start - audio.seconds()).abs() < (end - audio.seconds()).abs() {
        let message = format!("it starts at {start:.2} s, but {} starts at 0", audio.path.display());
        return Err(Fault::new(message, "in Praat, choose Modify times, then Shift to zero, and save it again"));
    }
    check_end(end, stated, audio)
}

fn check_end(end: f64, stated: Option<TimeUnit>, audio: &Audio) -> Result<(), Fault> {
    let misfit = (end - audio.seconds()).abs();
    let help = match misfit <= OVERRUN[1] {
        true if misfit <= MISFIT || stated.is_some() => return Ok(()),
        true => {
            "check that neither was trimmed at its start; if only their ends differ, state `time_unit` in corpus.toml"
        }
        false => "check that the two belong together, and that neither was trimmed",
    };
    Err(Fault::new(format!("it ends at {end:.2} s, but {} lasts {:.2} s", audio.path.display(), audio.seconds()), help))
}

fn check_unit(
    intervals: &[Interval],
    unit: TimeUnit,
    stated: Option<TimeUnit>,
    alphabet: &Alphabet,
    audio: Option<&Audio>,
) -> Result<(), Fault> {
    let phones = intervals.iter().filter(|it| !alphabet.is_silence(&it.label));
    let mut lengths: Vec<_> = phones.map(|it| it.end - it.start).collect();
    lengths.sort_by(f64::total_cmp);
    if let (Some(median), Some(last)) = (lengths.get(lengths.len() / 2).filter(|it| **it > 0.0), intervals.last()) {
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
    Ok(())
}
