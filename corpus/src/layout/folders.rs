//! A label file for each recording, beside it or in a tree of its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{AudioFiles, Findings, Labelled, Utterance, extension, speaker_in_name, stem};
use crate::Fault;
use crate::alignment::{marks, spoken};
use crate::audio::Audio;
use crate::labels::{self, MOST_LABEL_BYTES, read_text};
use crate::phones::Alphabet;
use crate::sources::{Naming, Source};
use crate::stamps::Stamps;
use crate::units::to_seconds;

const LABELS: [&str; 3] = ["textgrid", "phn", "lab"];
/// Seconds of audio after the last label that are worth a remark.
const UNLABELLED_TAIL: f64 = 2.0;

/// What one label file says.
struct Reading {
    format: String,
    utterances: Vec<Utterance>,
    stops_early: bool,
}

pub(super) fn read(
    source: &Source,
    files: &[PathBuf],
    audio: &AudioFiles,
    stamps: &Stamps,
    findings: &mut Findings,
) -> Result<(), Fault> {
    let ending = source.labels.as_ref().map(|it| format!(".{}", it.trim_start_matches(['*', '.']).to_lowercase()));
    let mut groups = BTreeMap::<_, Vec<&Path>>::new();
    for file in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = match &ending {
            Some(ending) => name
                .len()
                .checked_sub(ending.len())
                .and_then(|at| name.split_at_checked(at))
                .filter(|it| it.1.to_lowercase() == *ending)
                .map(|it| it.0.to_owned()),
            None => LABELS.contains(&extension(file).as_str()).then(|| stem(file)),
        };
        if let Some(name) = name {
            let folder = file.parent().and_then(|it| it.strip_prefix(&source.path).ok()).unwrap_or(Path::new(""));
            groups.entry((folder, name)).or_default().push(file);
        }
    }
    if groups.is_empty() {
        let help = "give each recording a .TextGrid, .lab or .phn file, or give Kaldi's wav.scp, utt2spk and a .ctm";
        return Err(Fault::new("it has no label files", help).of(&source.path));
    }
    let (mut pairs, mut used, mut claimed) = (Vec::new(), HashSet::new(), HashMap::new());
    for ((folder, name), labels) in groups {
        let found = audio.find(folder, &name, source.audio.is_some());
        used.extend(found.as_ref().ok().copied());
        let path = folder.join(&name).to_string_lossy().into_owned();
        if !findings.excludes(source, folder.iter().filter_map(|it| it.to_str()).chain([name.as_str(), &path])) {
            // Found by its name alone, it may be the audio of another session or speaker.
            let found = found.and_then(|audio| match claimed.insert(audio, labels[0]) {
                None => Ok(audio),
                Some(other) => Err(Fault::new(
                    format!("its audio would be {}, which {} labels too", audio.display(), other.display()),
                    "give each its own audio, in the same folders as the labels, or list one in `exclude`",
                )),
            });
            pairs.push((folder, name, labels, found));
        }
    }
    let alphabet = source.alphabet();
    let recording = |(folder, name, labels, found): &(&Path, String, Vec<&Path>, Result<&Path, Fault>)| {
        let audio = Audio::inspect(found.clone().map_err(|it| it.of(labels[0]))?, source.channel, stamps)?;
        let mut readings = Vec::new();
        for file in labels {
            let speaker = |tier: Option<&str>, tiers| speaker(source, folder, name, tier, tiers);
            let reading = read_one(file, source, &alphabet, &audio, speaker, stamps).map_err(|it| it.of(file))?;
            readings.extend(reading.map(|it| (it, file)));
        }
        let (reading, file) = readings.pop().ok_or_else(|| untimed().of(labels[0]))?;
        let says_the_same =
            |it: &Reading| it.utterances.iter().map(|it| &it.marks).eq(reading.utterances.iter().map(|it| &it.marks));
        if let Some((_, other)) = readings.iter().find(|it| !says_the_same(&it.0)) {
            let help = r#"choose one kind with `labels` in corpus.toml, such as labels = "TextGrid""#;
            return Err(Fault::new(format!("it disagrees with {}", other.display()), help).of(file));
        }
        Ok((audio, reading))
    };
    for outcome in pairs.par_iter().map(recording).collect::<Vec<_>>() {
        match outcome {
            Err(fault) => findings.faults.push(fault),
            Ok((audio, Reading { format, mut utterances, stops_early })) => {
                utterances.retain(|it| !findings.excludes(source, [it.speaker.as_str()].into_iter()));
                if stops_early {
                    findings.remark("the labels stop over 2 s before the audio", audio.path.display());
                }
                findings.formats.insert(format);
                findings.recordings.push(Labelled { audio, utterances });
            }
        }
    }
    let converted: HashSet<_> = used.iter().map(|it| it.with_extension("")).collect();
    for file in audio.by_name.values().flatten().filter(|it| !converted.contains(&it.with_extension(""))) {
        findings.remark("audio without labels is left out", file.display());
    }
    Ok(())
}

pub fn untimed() -> Fault {
    Fault::new(
        "it has no timed labels (no line begins with a start and an end): it may be empty, or a transcript",
        "align the transcript to its audio first, such as with the Montreal Forced Aligner",
    )
}

fn read_one(
    file: &Path,
    source: &Source,
    alphabet: &Alphabet,
    audio: &Audio,
    speaker: impl Fn(Option<&str>, usize) -> Result<String, Fault>,
    stamps: &Stamps,
) -> Result<Option<Reading>, Fault> {
    let text = read_text(file, MOST_LABEL_BYTES, stamps)?;
    let Some(mut labels) = labels::parse(&text, source.tier.as_deref())? else { return Ok(None) };
    let unit = to_seconds(&mut labels, extension(file) == "phn", source.time_unit, alphabet, Some(audio))?;
    let end = labels.tiers.iter().filter_map(|it| it.intervals.last()).fold(0.0, |end, it| it.end.max(end));
    let mut tiers = Vec::new();
    for tier in labels.tiers {
        let phones = spoken(tier.intervals, alphabet, Some(audio.seconds()))?;
        if !phones.is_empty() {
            tiers.push((tier.name, phones));
        }
    }
    let mut utterances = Vec::new();
    for (name, phones) in &tiers {
        let seconds = if tiers.len() == 1 { audio.seconds() } else { phones.iter().map(|it| it.end - it.start).sum() };
        let marks = marks(phones, alphabet, 0.0)?;
        utterances.push(Utterance { speaker: speaker(name.as_deref(), tiers.len())?, seconds, marks });
    }
    let format = format!("{} in {unit}", labels.format.name());
    Ok(Some(Reading { format, utterances, stops_early: end < audio.seconds() - UNLABELLED_TAIL }))
}

/// Only `SPEAKER/FILE` goes without saying. Deeper down, TIMIT has the speaker last and LibriSpeech first.
fn speaker(source: &Source, folder: &Path, name: &str, tier: Option<&str>, tiers: usize) -> Result<String, Fault> {
    if tiers > 1 && source.speaker != Some(Naming::Tier) {
        let help = r#"in corpus.toml, set speaker = "tier", or choose one with `tier`"#;
        return Err(Fault::new(format!("it has phones of {tiers} speakers"), help));
    }
    let text = |it: &std::ffi::OsStr| it.to_string_lossy().into_owned();
    let speaker = match &source.speaker {
        None => folder.file_name().filter(|_| folder.iter().count() == 1).map(text),
        Some(Naming::Folder) => folder.file_name().map(text),
        Some(Naming::TopFolder) => folder.iter().next().map(text),
        Some(Naming::Tier) => tier.map(String::from),
        Some(naming) => speaker_in_name(naming, name),
    };
    let message = match source.speaker {
        None => "its speaker is unclear, as it is not in SOURCE/SPEAKER/",
        Some(_) => "`speaker` in corpus.toml finds no name for it",
    };
    let help =
        r#"in corpus.toml, set `speaker` to "folder", "top folder", "tier", "one", or like "first 3" or "before _""#;
    speaker.ok_or_else(|| Fault::new(message, help))
}
