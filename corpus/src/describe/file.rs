//! The phones of one label file, or why it has none.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::alignment::spoken;
use crate::audio::{Audio, Channel};
use crate::fault::quoted;
use crate::labels::{self, Format, Labels, MOST_LABEL_BYTES, MOST_TABLE_BYTES, Tier, ctm, lines, read_text};
use crate::layout::{extension, folders, is_audio, kaldi};
use crate::phones::Alphabet;
use crate::stamps::Stamps;
use crate::units::to_seconds;
use crate::{Fault, Language};

#[derive(Serialize)]
pub struct FileDescription {
    pub format: &'static str,
    pub time_unit: String,
    /// The one that its labels fit better.
    pub language: Language,
    pub phones: Vec<TimedPhone>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct TimedPhone {
    /// The speaker of a TextGrid's tier, or the utterance in a CTM.
    pub of: Option<String>,
    pub start: f64,
    pub end: f64,
    pub phone: String,
    pub line: usize,
}

/// Reads one label file as a corpus would, checking it against audio of the same name if that lies beside it.
pub fn describe_file(path: &Path) -> Result<FileDescription, Fault> {
    read_file(path, &Stamps::new()).map_err(|fault| fault.of(path))
}

fn read_file(path: &Path, stamps: &Stamps) -> Result<FileDescription, Fault> {
    let (mut labels, mut notes) = (parse_file(path, stamps)?, Vec::new());
    let beside = ["wav", "WAV", "flac", "sph"].map(|it| path.with_extension(it)).into_iter().find(|it| it.is_file());
    let audio = beside
        .filter(|_| labels.format != Format::Ctm)
        .map(|it| Audio::inspect(&it, Channel::Alike, stamps))
        .transpose()?;
    let alphabet = likeliest_alphabet(&labels)?;
    let unit = to_seconds(&mut labels, extension(path) == "phn", None, &alphabet, audio.as_ref())?.to_string();
    notes.push(match &audio {
        Some(audio) => format!("the times fit {}", audio.path.display()),
        None if unit == "samples" => "no audio of the same name lies beside it, so 16 kHz is assumed".into(),
        None => "the times are not checked against any audio".into(),
    });
    let (mut phones, mut strangers) = (Vec::new(), BTreeSet::new());
    for Tier { name, intervals } in labels.tiers {
        for it in spoken(intervals, &alphabet, audio.as_ref().map(Audio::seconds))? {
            let phone = alphabet.phone(&it.label).map(|it| it.name().to_owned()).unwrap_or_else(|fault| {
                if strangers.insert(it.label.clone()) {
                    notes.push(format!("a corpus would stop at line {}: {}; {}", it.line, fault.message, fault.help));
                }
                it.label
            });
            phones.push(TimedPhone { of: name.clone(), start: it.start, end: it.end, phone, line: it.line });
        }
    }
    Ok(FileDescription { format: labels.format.name(), time_unit: unit, language: alphabet.language, phones, notes })
}

fn parse_file(path: &Path, stamps: &Stamps) -> Result<Labels, Fault> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let help = "give a file of phone labels, or the folder of the whole corpus";
    if is_audio(path) {
        let audio = Audio::inspect(path, Channel::Alike, stamps)?;
        return Err(Fault::new(
            format!("it is audio ({:.2} s at {} Hz), not labels", audio.seconds(), audio.rate),
            help,
        ));
    }
    let is_ctm = extension(path) == "ctm";
    let text = read_text(path, if is_ctm { MOST_TABLE_BYTES } else { MOST_LABEL_BYTES }, stamps)?;
    if let Some((line, _)) = lines(&text).find(|(_, it)| name == "wav.scp" && it.ends_with('|')) {
        return Err(Fault { line: Some(line), ..kaldi::piped() });
    }
    if ["wav.scp", "segments", "utt2spk", "spk2utt", "text", "phones.txt"].contains(&&*name) {
        return Err(Fault::new(format!("it is Kaldi's `{name}`, which has no phone times: those are in a CTM"), help));
    }
    if name == crate::sources::FILE {
        return Err(Fault::new("it lists a corpus's sources", "give its folder"));
    }
    if is_ctm || ctm::resembles(&text) {
        let symbols = read_text(&path.with_file_name("phones.txt"), MOST_TABLE_BYTES, stamps).ok();
        let tier = |(id, intervals): (&str, _)| Tier { name: Some(id.into()), intervals };
        return Ok(Labels {
            format: Format::Ctm,
            tiers: ctm::parse(&text, symbols.as_deref())?.into_iter().map(tier).collect(),
        });
    }
    labels::parse(&text, None)?.ok_or_else(folders::untimed)
}

fn likeliest_alphabet(labels: &Labels) -> Result<Alphabet, Fault> {
    let [english, japanese] = Language::ALL.map(|language| Alphabet { language, ..Alphabet::default() });
    let intervals = || labels.tiers.iter().flat_map(|it| &it.intervals).filter(|it| !english.is_silence(&it.label));
    let kinds: BTreeSet<_> = intervals().map(|it| it.label.as_str()).collect();
    let fit = |alphabet: &Alphabet| kinds.iter().filter(|it| alphabet.is_familiar(it)).count();
    let is_japanese = fit(&japanese) >= fit(&english);
    let best = if is_japanese { &japanese } else { &english };
    match intervals().find(|it| !best.is_familiar(&it.label)) {
        _ if kinds.is_empty() => Err(Fault::new("it labels nothing but silence", "give a file of phone labels")),
        Some(first) if 4 * fit(best) < 3 * kinds.len() => {
            let some: Vec<_> = kinds.iter().filter(|it| !best.is_familiar(it)).take(4).map(|it| quoted(it)).collect();
            let message = format!("its labels, such as {}, are words or other marks and not phones", some.join(", "));
            Err(Fault::at(first.line, message, "give a phone alignment; an unusual set of phones needs a corpus.toml"))
        }
        _ => Ok(if is_japanese { japanese } else { english }),
    }
}
