//! Finding a source's recordings, their labels and their speakers.

pub mod folders;
pub mod kaldi;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::Fault;
use crate::alignment::Mark;
use crate::audio::Audio;
use crate::sources::{Naming, Source};
use crate::stamps::Stamps;

const AUDIO: [&str; 5] = ["wav", "flac", "sph", "wv1", "nist"];
/// Recognised so that the message can say how to convert them.
const OTHER_AUDIO: [&str; 9] = ["wv2", "mp3", "ogg", "opus", "m4a", "aif", "aiff", "shn", "adc"];
const MOST_FILES: usize = 5_000_000;

/// A stretch of one speaker's phones, with silence before and after.
pub struct Utterance {
    pub speaker: String,
    pub seconds: f64,
    pub marks: Vec<Mark>,
}

pub struct Labelled {
    pub audio: Audio,
    pub utterances: Vec<Utterance>,
}

#[derive(Default)]
pub struct Findings {
    pub recordings: Vec<Labelled>,
    /// Such as "TextGrid in seconds".
    pub formats: BTreeSet<String>,
    pub faults: Vec<Fault>,
    /// For each reason, what was left out or looks odd.
    pub remarks: BTreeMap<&'static str, Vec<String>>,
    /// The entries of `exclude` that matched something.
    pub excluded: BTreeSet<String>,
}

impl Findings {
    fn remark(&mut self, reason: &'static str, what: impl ToString) {
        self.remarks.entry(reason).or_default().push(what.to_string());
    }

    /// Whether `exclude` has one of the names that something goes by.
    fn excludes<'a>(&mut self, source: &Source, mut names: impl Iterator<Item = &'a str>) -> bool {
        let entry = names.find(|name| source.exclude.iter().any(|it| it == name));
        self.excluded.extend(entry.map(String::from));
        entry.is_some()
    }
}

pub fn read(source: &Source, corpus: &Path, stamps: &Stamps) -> Findings {
    let mut findings = Findings::default();
    let outcome = files(&source.path, stamps).and_then(|files| {
        let elsewhere = source.audio.as_deref().map(|it| self::files(it, stamps)).transpose()?;
        let audio =
            AudioFiles::new(source.audio.as_ref().unwrap_or(&source.path), elsewhere.as_ref().unwrap_or(&files));
        let beside: BTreeSet<_> =
            files.iter().filter(|it| it.ends_with("wav.scp")).filter_map(|it| it.parent()).collect();
        let wants_ctm = source.labels.as_ref().is_none_or(|it| it.to_lowercase().ends_with("ctm"));
        match wants_ctm
            && !beside.is_empty()
            && (source.labels.is_some() || files.iter().any(|it| extension(it) == "ctm"))
        {
            true => {
                beside.iter().try_for_each(|it| kaldi::read(source, it, corpus, &files, &audio, stamps, &mut findings))
            }
            false => folders::read(source, &files, &audio, stamps, &mut findings),
        }
    });
    findings.faults.extend(outcome.err());
    findings
}

/// Sorted, through links, and without what is hidden.
fn files(folder: &Path, stamps: &Stamps) -> Result<Vec<PathBuf>, Fault> {
    let is_shown = |it: &walkdir::DirEntry| {
        it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".") && it.file_name() != "__MACOSX"
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| {
            let cause = error.io_error().map_or("it links to a folder above it".into(), ToString::to_string);
            Fault::unreadable(cause).of(error.path().unwrap_or(folder))
        })?;
        if entry.file_type().is_dir() {
            stamps.folder(entry.path());
        } else if entry.depth() == 0 {
            return Err(Fault::new("it is not a folder", "give the folder that holds the source's files").of(folder));
        } else if files.len() == MOST_FILES {
            return Err(Fault::new("it has over 5,000,000 files", "give a folder of speech alone").of(folder));
        } else {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_audio(path: &Path) -> bool {
    AUDIO.iter().chain(&OTHER_AUDIO).any(|it| *it == extension(path))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A source's audio by its name without the extension, in any case.
struct AudioFiles<'a> {
    root: &'a Path,
    by_name: BTreeMap<String, Vec<&'a Path>>,
}

impl<'a> AudioFiles<'a> {
    fn new(root: &'a Path, files: &'a [PathBuf]) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for file in files.iter().filter(|it| is_audio(it)) {
            by_name.entry(stem(file).to_lowercase()).or_default().push(file.as_path());
        }
        by_name.values_mut().for_each(|files| files.sort_by_key(|it| it.parent()));
        Self { root, by_name }
    }

    /// The file of this name in `folder`, which is relative to the root. Failing that, and if it `may_be_anywhere`,
    /// the only one of this name.
    fn find(&self, folder: &Path, name: &str, may_be_anywhere: bool) -> Result<&'a Path, Fault> {
        let (named, folder) = (self.by_name.get(&name.to_lowercase()).map_or(&[][..], |it| it), self.root.join(folder));
        let from = &named[named.partition_point(|it| it.parent() < Some(&folder))..];
        let here = &from[..from.partition_point(|it| it.parent() == Some(&folder))];
        let mut found = if here.is_empty() && may_be_anywhere { named } else { here }.to_vec();
        let is_readable = |it: &&Path| AUDIO.contains(&extension(it).as_str());
        // What was converted often lies beside its original.
        for is_better in [is_readable, |it: &&Path| ["wav", "flac"].contains(&extension(it).as_str())] {
            if found.iter().any(is_better) {
                found.retain(is_better);
            }
        }
        match found[..] {
            [file] => Ok(file),
            [] => Err(Fault::new(
                format!("there is no audio named `{name}`"),
                "put it beside its labels, give its folder as `audio` in corpus.toml, or list the name in `exclude`",
            )),
            [first, second, ..] => Err(Fault::new(
                format!("its audio could be {} or {}", first.display(), second.display()),
                "keep one of them, or give the labels and the audio the same folders",
            )),
        }
    }
}

/// The speaker, for the namings that need only the name of a file or an utterance.
fn speaker_in_name(naming: &Naming, name: &str) -> Option<String> {
    match naming {
        Naming::One => Some("speaker".into()),
        Naming::First(count) => name.chars().nth(count - 1).map(|_| name.chars().take(*count).collect()),
        Naming::Before(mark) => name.split_once(mark).map(|it| it.0.to_owned()).filter(|it| !it.is_empty()),
        Naming::Folder | Naming::TopFolder | Naming::Tier => None,
    }
}
