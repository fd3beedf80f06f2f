//! A whole corpus, read as far as it can be without decoding audio: its tokens in their final order, and its faults.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::path::Path;

use syrinx_sweep::{Problem, counted};
use xxhash_rust::xxh3::Xxh3;

use crate::audio::Audio;
use crate::features::{Inventory, MOST_TOKENS, Person};
use crate::layout::{self, Findings, Labelled};
use crate::phones::Phone;
use crate::sources::{self, Source, Test};
use crate::stamps::Stamps;
use crate::{FEATURE_VERSION, Fault, Language, SILENCE, Token};

/// No language has more. Words do.
const MOST_PHONES: usize = 250;

pub struct Recording {
    pub audio: Audio,
    /// With the sample at the centre of each, in that order.
    pub tokens: Vec<(u32, Token)>,
    /// Each utterance's speaker and length.
    pub seconds: Vec<(u32, f64)>,
}

pub struct Survey {
    pub inventory: Inventory,
    /// In an order that no file's name or place enters.
    pub recordings: Vec<Recording>,
    /// Each with the label formats found in it.
    pub sources: Vec<(Source, BTreeSet<String>)>,
    pub notes: Vec<String>,
    pub faults: Vec<Fault>,
    pub stamps: Stamps,
}

impl Survey {
    pub fn of(folder: &Path) -> Self {
        let (inventory, stamps) = (Inventory::default(), Stamps::new());
        let mut survey = Self { inventory, recordings: vec![], sources: vec![], notes: vec![], faults: vec![], stamps };
        if let Err(fault) = survey.read(folder) {
            survey.faults.push(fault.of(folder));
        }
        survey
    }

    fn read(&mut self, folder: &Path) -> Result<(), Fault> {
        let (sources, others) = sources::find(folder, &self.stamps)?;
        let is_listed = sources.iter().any(|it| it.line.is_some());
        let why =
            if is_listed { "corpus.toml does not list it" } else { "its name does not begin with english or japanese" };
        self.notes.extend(others.iter().map(|name| format!("{name}/ is passed over: {why}")));
        let mut found = Vec::new();
        for source in sources {
            let findings = layout::read(&source, folder, &self.stamps);
            found.push(self.admit(folder, source, findings));
        }
        self.inventory.is_synthetic = self.sources.iter().any(|it| it.0.synthetic);
        self.inventory.speakers = self.speakers(folder, &found);
        self.number(found)?;
        let repeats = self.repeats(self.recordings.iter().map(|it| (&it.audio.digest, it))).0;
        self.faults.extend(repeats);
        Ok(())
    }

    /// Takes a source's faults and remarks, and returns the recordings that have phones.
    fn admit(&mut self, folder: &Path, source: Source, mut findings: Findings) -> Vec<Labelled> {
        findings.recordings.retain_mut(|it| {
            let was_labelled = !it.utterances.is_empty() || source.exclude.is_empty();
            it.utterances.retain(|it| !it.marks.is_empty());
            if it.utterances.is_empty() && was_labelled {
                let silent = findings.remarks.entry("audio labelled only as silence is left out").or_default();
                silent.push(it.audio.path.display().to_string());
            }
            !it.utterances.is_empty()
        });
        for (reason, cases) in &findings.remarks {
            self.notes.push(format!(
                "{}: {reason} ({}, such as {})",
                source.name,
                counted(cases.len(), "case"),
                cases[0]
            ));
        }
        // After other faults, these would only be their echo.
        if findings.faults.is_empty() {
            let speakers: BTreeSet<_> = speakers_of(&findings.recordings).collect();
            let tested = if let Test::Speakers(names) = &source.test { &names[..] } else { &[] };
            for name in tested.iter().chain(&source.namesakes).filter(|it| !speakers.contains(it.as_str())) {
                let it = Problem::unknown(
                    0..0,
                    "speaker",
                    name,
                    speakers.iter().copied(),
                    "name speakers without their source",
                );
                self.faults.push(source_fault(folder, &source, Fault::new(it.message, it.help)));
            }
            for name in source.exclude.iter().filter(|it| !findings.excluded.contains(*it)) {
                let fault = Fault::new(
                    format!("`{name}` in `exclude` matches nothing"),
                    "name a speaker, a folder, or a recording without its extension",
                );
                self.faults.push(source_fault(folder, &source, fault));
            }
            if speakers.is_empty() {
                self.faults.push(Fault::new("it has no labelled phone", "label it, or leave it out").of(&source.path));
            }
        }
        self.faults.extend(findings.faults);
        self.sources.push((source, findings.formats));
        findings.recordings
    }

    /// Sources of one name share their speakers. Any other name that comes twice in a language is suspect.
    fn speakers(&mut self, folder: &Path, found: &[Vec<Labelled>]) -> Vec<Person> {
        let (mut people, mut first_use) = (BTreeMap::<String, Person>::new(), HashMap::new());
        for ((source, _), recordings) in self.sources.iter().zip(found) {
            for short in speakers_of(recordings).collect::<BTreeSet<_>>() {
                let (name, language, is_test) =
                    (format!("{}/{short}", source.name), source.language, source.is_test(short));
                let known = people.entry(name.clone()).or_insert(Person { name: name.clone(), language, is_test });
                let is_namesake = source.namesakes.iter().any(|it| it == short);
                let first =
                    (!is_namesake).then(|| first_use.entry((language, short.to_lowercase())).or_insert(name.clone()));
                let fault = if known.language != language {
                    Fault::new(format!("{name} is in two languages"), "give each language's sources their own `name`")
                } else if known.is_test != is_test {
                    Fault::new(
                        format!("{name} is both a training and a test speaker"),
                        "leave one part out with `exclude`",
                    )
                } else if let Some(first) = first.filter(|it| **it != name) {
                    let help = "in corpus.toml, give both sources one `name` if it is one person, or else list the speaker in `namesakes`";
                    Fault::new(format!("{name} and {first} may be the same speaker"), help)
                } else {
                    continue;
                };
                self.faults.push(source_fault(folder, source, fault));
            }
        }
        people.into_values().collect()
    }

    /// Turns names into places in the inventory, and sorts.
    fn number(&mut self, found: Vec<Vec<Labelled>>) -> Result<(), Fault> {
        let (mut phones, mut count) = ([BTreeSet::new(), BTreeSet::new()], 0);
        for ((source, _), recordings) in self.sources.iter().zip(&found) {
            let known = &mut phones[source.language as usize];
            for utterance in recordings.iter().flat_map(|it| &it.utterances) {
                known.extend(utterance.marks.iter().map(|it| it.phone));
                count += utterance.marks.len();
            }
            if known.len() > MOST_PHONES {
                let message = format!(
                    "it brings {} to {} phones, over the limit of {MOST_PHONES}",
                    source.language.name(),
                    known.len()
                );
                return Err(Fault::new(message, "check that the labels are phones and not words").of(&source.path));
            }
        }
        if count > MOST_TOKENS {
            return Err(Fault::new(format!("it has more than {}", counted(MOST_TOKENS, "token")), "leave some out"));
        }
        let phones: [Vec<Phone>; 2] = phones.map(Vec::from_iter);
        self.inventory.phones = Language::ALL.map(|it| phones[it as usize].iter().map(|it| it.name().into()).collect());
        for ((source, _), recordings) in self.sources.iter().zip(found) {
            let place = |phone| phones[source.language as usize].partition_point(|it| *it < phone) as u16;
            for Labelled { audio, utterances } in recordings {
                let mut tokens = Vec::with_capacity(utterances.iter().map(|it| it.marks.len()).sum());
                let mut seconds = Vec::new();
                for utterance in utterances {
                    let name = format!("{}/{}", source.name, utterance.speaker);
                    let speaker = self.inventory.speakers.partition_point(|it| it.name < name) as u32;
                    seconds.push((speaker, utterance.seconds));
                    for (at, mark) in utterance.marks.iter().enumerate() {
                        let before = utterance.marks[..at].last().filter(|_| !mark.follows_silence);
                        let after = utterance.marks.get(at + 1).filter(|it| !it.follows_silence);
                        let context = [before, after].map(|it| it.map_or(SILENCE, |it| place(it.phone)));
                        tokens.push((mark.centre, Token { speaker, phone: place(mark.phone), context }));
                    }
                }
                tokens.sort_unstable();
                self.recordings.push(Recording { audio, tokens, seconds });
            }
        }
        fn key(it: &Recording) -> impl Ord {
            (it.tokens[0].1.speaker, &it.tokens, &it.audio.digest)
        }
        self.recordings.sort_by(|a, b| key(a).cmp(&key(b)));
        Ok(())
    }

    /// Of the recordings that sound like an earlier one: a fault where the speakers differ, and the others.
    pub fn repeats<'a>(
        &self,
        sounds: impl IntoIterator<Item = (impl Hash + Eq, &'a Recording)>,
    ) -> (Vec<Fault>, Vec<&'a Recording>) {
        let (mut heard, mut faults, mut repeated) = (HashMap::new(), Vec::new(), Vec::new());
        let speakers = |it: &Recording| {
            let names: BTreeSet<_> =
                it.seconds.iter().map(|it| self.inventory.speakers[it.0 as usize].name.as_str()).collect();
            Vec::from_iter(names).join(" and ")
        };
        for (sound, recording) in sounds {
            let first: &Recording = heard.entry(sound).or_insert(recording);
            if std::ptr::eq(first, recording) {
                continue;
            }
            let (now, then) = (speakers(recording), speakers(first));
            if now == then {
                repeated.push(recording);
            } else {
                let message = format!("this audio of {now} is the same as {} of {then}", first.audio.path.display());
                faults.push(
                    Fault::new(message, "remove one of them, or list it in `exclude` in corpus.toml")
                        .of(&recording.audio.path),
                );
            }
        }
        (faults, repeated)
    }

    pub fn tokens(&self) -> impl Iterator<Item = Token> {
        self.recordings.iter().flat_map(|it| &it.tokens).map(|it| it.1)
    }

    /// Of what the options led to, and not of the options: one that changes nothing keeps the digest.
    pub fn digest(&self) -> String {
        let mut hasher = Xxh3::new();
        hasher.update(&FEATURE_VERSION.to_le_bytes());
        hasher.update(&serde_json::to_vec(&self.inventory).unwrap_or_default());
        for recording in &self.recordings {
            hasher.update(format!("\n{} {}\n", recording.audio.digest, recording.tokens.len()).as_bytes());
            for (centre, token) in &recording.tokens {
                hasher.update(&centre.to_le_bytes());
                hasher.update(&token.to_bytes());
            }
        }
        format!("{:032x}", hasher.digest128())
    }
}

fn speakers_of(recordings: &[Labelled]) -> impl Iterator<Item = &str> {
    recordings.iter().flat_map(|it| &it.utterances).map(|it| it.speaker.as_str())
}

fn source_fault(folder: &Path, source: &Source, fault: Fault) -> Fault {
    match source.line {
        Some(_) => Fault { line: source.line, ..fault }.of(&folder.join(sources::FILE)),
        None => fault.of(&source.path),
    }
}
