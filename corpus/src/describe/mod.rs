//! What a corpus holds and what is wrong with it.

pub mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use syrinx_sweep::counted;

use crate::audio::Signal;
use crate::fault::quoted;
use crate::survey::Survey;
use crate::{Fault, Language};

#[derive(Serialize)]
pub struct Description {
    /// A corpus with problems has none.
    pub digest: Option<String>,
    pub synthetic: bool,
    pub sources: Vec<SourceSummary>,
    pub speakers: Vec<SpeakerSummary>,
    /// Tokens of each phone.
    pub phones: BTreeMap<Language, BTreeMap<String, usize>>,
    pub notes: Vec<String>,
    pub problems: Vec<Fault>,
}

#[derive(Serialize)]
pub struct SourceSummary {
    pub name: String,
    pub language: Language,
    pub labels: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct SpeakerSummary {
    pub name: String,
    pub language: Language,
    pub test: bool,
    pub utterances: usize,
    pub minutes: f64,
    pub tokens: usize,
    pub phones: BTreeMap<String, usize>,
}

/// Decodes all the audio too, so that it finds whatever [`crate::prepare`] would.
pub fn describe(folder: &Path) -> Description {
    let survey = Survey::of(folder);
    let (mut notes, mut problems, mut sounds) = (survey.notes.clone(), survey.faults.clone(), Vec::new());
    let heard: Vec<_> = survey.recordings.par_iter().map(|it| Signal::open(&it.audio)?.finish()).collect();
    for (sound, recording) in heard.into_iter().zip(&survey.recordings) {
        match sound {
            Ok(sound) => sounds.push((sound, recording)),
            Err(fault) => problems.push(fault.of(&recording.audio.path)),
        }
    }
    let (faults, repeated) = survey.repeats(sounds);
    problems.extend(faults);
    problems.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
    problems.dedup();
    if let Some(first) = repeated.first() {
        let (cases, first) = (counted(repeated.len(), "case"), first.audio.path.display());
        notes.push(format!("audio that a speaker has twice is used twice ({cases}, such as {first})"));
    }
    let mut speakers: Vec<_> = survey
        .inventory
        .speakers
        .iter()
        .map(|it| {
            let (name, language, test) = (it.name.clone(), it.language, it.is_test);
            SpeakerSummary { name, language, test, utterances: 0, minutes: 0.0, tokens: 0, phones: BTreeMap::new() }
        })
        .collect();
    for (speaker, seconds) in survey.recordings.iter().flat_map(|it| &it.seconds) {
        speakers[*speaker as usize].utterances += 1;
        speakers[*speaker as usize].minutes += seconds / 60.0;
    }
    let (mut counts, mut phones) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    survey.tokens().for_each(|it| *counts.entry((it.speaker, it.phone)).or_insert(0) += 1);
    for ((speaker, phone), count) in counts {
        let speaker = &mut speakers[speaker as usize];
        let phone = &survey.inventory.phones[speaker.language as usize][usize::from(phone)];
        speaker.tokens += count;
        speaker.phones.insert(phone.clone(), count);
        *phones.entry(speaker.language).or_default().entry(phone.clone()).or_default() += count;
    }
    notes.extend(clashing_phones(&speakers));
    let digest = problems.is_empty().then(|| survey.digest());
    let sources =
        survey.sources.into_iter().map(|(it, labels)| SourceSummary { name: it.name, language: it.language, labels });
    Description {
        digest,
        synthetic: survey.inventory.is_synthetic,
        sources: sources.collect(),
        speakers,
        phones,
        notes,
        problems,
    }
}

/// Japanese phones are taken as written, so two sources may spell one sound in two ways, as `q` and `cl`.
fn clashing_phones(speakers: &[SpeakerSummary]) -> Vec<String> {
    let mut sources = BTreeMap::<&str, BTreeMap<&str, usize>>::new();
    for speaker in speakers.iter().filter(|it| it.language == Language::Japanese) {
        let counts = sources.entry(speaker.name.rsplit_once('/').map_or("", |it| it.0)).or_default();
        speaker.phones.iter().for_each(|(phone, count)| *counts.entry(phone).or_default() += count);
    }
    let note = |(source, counts): (&&str, &BTreeMap<&str, usize>)| {
        let total: usize = counts.values().sum();
        let is_own = |phone: &str| sources.values().filter(|it| it.contains_key(phone)).count() == 1;
        let common = counts.iter().filter(|(phone, count)| 100 * **count >= total && is_own(phone));
        let own: Vec<_> = common.map(|it| quoted(it.0)).collect();
        (sources.len() > 1 && !own.is_empty()).then(|| {
            format!("only {source} has the Japanese {}; `phone_map` can join spellings of one phone", own.join(", "))
        })
    };
    sources.iter().filter_map(note).collect()
}
