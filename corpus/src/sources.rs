//! What a corpus is made of: the sources in `corpus.toml`, or else the folders that are named for a language.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use crate::Fault;
use crate::audio::Channel;
use crate::labels::read_text;
use crate::phones::{Alphabet, Language};
use crate::stamps::Stamps;
use crate::units::TimeUnit;

pub const FILE: &str = "corpus.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    source: Vec<toml::Spanned<Source>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub language: Language,
    pub path: PathBuf,
    #[serde(default)]
    pub name: String,
    pub audio: Option<PathBuf>,
    pub speaker: Option<Naming>,
    pub tier: Option<String>,
    pub labels: Option<String>,
    pub time_unit: Option<TimeUnit>,
    pub ctm_times: Option<CtmTimes>,
    #[serde(default)]
    pub channel: Channel,
    #[serde(default)]
    phone_map: BTreeMap<String, String>,
    #[serde(default)]
    silence: Vec<String>,
    #[serde(default)]
    pub test: Test,
    #[serde(default)]
    pub exclude: Vec<String>,
    #[serde(default)]
    pub namesakes: Vec<String>,
    #[serde(default)]
    pub synthetic: bool,
    /// Where `corpus.toml` has it.
    #[serde(skip)]
    pub line: Option<usize>,
}

/// Where a speaker's name is found.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Naming {
    Folder,
    TopFolder,
    Tier,
    One,
    /// So many characters of the file's name.
    First(usize),
    /// The file's name up to this text.
    Before(String),
}

impl TryFrom<String> for Naming {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(match text.split_once(' ').unwrap_or((&text, "")) {
            ("folder", "") => Self::Folder,
            ("top", "folder") => Self::TopFolder,
            ("tier", "") => Self::Tier,
            ("one", "") => Self::One,
            ("first", count) if let Ok(count @ 1..) = count.parse() => Self::First(count),
            ("before", mark) if !mark.is_empty() => Self::Before(mark.to_owned()),
            _ => return Err(r#"`speaker` is "folder", "top folder", "tier", "one", or like "first 3" or "before _""#),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CtmTimes {
    Segment,
    Recording,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`test` is true, false or a list of speakers' names in quotes")]
pub enum Test {
    All(bool),
    Speakers(Vec<String>),
}

impl Default for Test {
    fn default() -> Self {
        Self::All(false)
    }
}

impl Source {
    pub fn alphabet(&self) -> Alphabet {
        Alphabet { language: self.language, map: self.phone_map.clone(), silence: self.silence.clone() }
    }

    pub fn is_test(&self, speaker: &str) -> bool {
        match &self.test {
            Test::All(all) => *all,
            Test::Speakers(names) => names.iter().any(|it| it == speaker),
        }
    }
}

/// The sources, with paths that can be opened, and the names of the folders that belong to none.
pub fn find(folder: &Path, stamps: &Stamps) -> Result<(Vec<Source>, Vec<String>), Fault> {
    stamps.folder(folder);
    let mut folders = Vec::new();
    for entry in folder.read_dir().map_err(|it| Fault::unreadable(it).of(folder))? {
        let entry = entry.map_err(|it| Fault::unreadable(it).of(folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // A link to a disk that is not mounted must not pass for a corpus without that source.
        if !entry.path().is_file() && !name.starts_with('.') && name != FILE {
            folders.push(name);
        }
    }
    folders.sort();
    let file = folder.join(FILE);
    let mut sources = match file.symlink_metadata() {
        Ok(_) => listed(&read_text(&file, 1 << 20, stamps)?).map_err(|it| it.of(&file))?,
        Err(_) => folders.iter().filter_map(|it| named(it)).collect(),
    };
    if sources.is_empty() {
        let help = format!(
            "lay it out as english-NAME/SPEAKER/FILES and japanese-NAME/SPEAKER/FILES, or list its sources in {FILE}"
        );
        return Err(Fault::new("it has no source of speech", help).of(folder));
    }
    let is_used = |name: &String, path: &Path| {
        path.components().find(|it| *it != Component::CurDir).is_none_or(|it| it.as_os_str() == name.as_str())
    };
    folders.retain(|name| !sources.iter().flat_map(|it| it.audio.iter().chain([&it.path])).any(|it| is_used(name, it)));
    for source in &mut sources {
        source.path = folder.join(&source.path);
        source.audio = source.audio.as_ref().map(|it| folder.join(it));
    }
    Ok((sources, folders))
}

fn named(folder: &str) -> Option<Source> {
    let lower = folder.to_lowercase();
    let language = Language::ALL.into_iter().find(|it| lower.split(['-', '_', ' ']).next() == Some(it.name()))?;
    let synthetic = lower.contains("synthetic");
    Some(Source { language, path: folder.into(), name: folder.into(), synthetic, ..Source::default() })
}

fn listed(text: &str) -> Result<Vec<Source>, Fault> {
    let line = |span: std::ops::Range<usize>| 1 + text.bytes().take(span.start).filter(|&it| it == b'\n').count();
    let help = "each [[source]] needs a `language` and a `path`; docs/corpus.md lists the other keys";
    let file: File =
        toml::from_str(text).map_err(|it| Fault { line: it.span().map(line), ..Fault::new(it.message(), help) })?;
    let complete = |source: toml::Spanned<Source>| {
        let mut source = Source { line: Some(line(source.span())), ..source.into_inner() };
        if source.name.is_empty() {
            let last = source.path.file_name().map(|it| it.to_string_lossy());
            source.name = last.map_or(source.language.name().into(), String::from);
        }
        source
    };
    Ok(file.source.into_iter().map(complete).collect())
}
