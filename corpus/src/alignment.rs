//! From a tier's intervals to checked phones at sample positions.

use crate::fault::quoted;
use crate::labels::Interval;
use crate::phones::{Alphabet, Language, Phone, is_closure_of};
use crate::{Fault, RATE};

/// Rounding to 10 ms, as CTMs are, can open a gap or an overlap of this many seconds.
const ROUNDING: f64 = 0.0101;
/// Seconds by which a phone, and a silence, may outlast the audio: aligners pad their last frames.
pub const OVERRUN: [f64; 2] = [0.05, 0.5];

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
