//! From the label that a corpus wrote to a phone of its language, or to silence.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::fault::quoted;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[default]
    #[serde(alias = "English")]
    English,
    #[serde(alias = "Japanese")]
    Japanese,
}

impl Language {
    pub const ALL: [Self; 2] = [Self::English, Self::Japanese];

    pub fn name(self) -> &'static str {
        match self {
            Self::English => "english",
            Self::Japanese => "japanese",
        }
    }
}

/// A phone's name, padded with zeros, so that millions of them need no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Phone([u8; 12]);

impl Phone {
    fn new(name: &str) -> Option<Self> {
        let mut bytes = [0; 12];
        bytes.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        Some(Self(bytes))
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

/// Pauses and noises, as the common aligners and corpora write them, in lower case.
const SILENCES: [&str; 24] = [
    "", "sil", "silb", "sile", "silence", "sp", "spn", "nsn", "pau", "h#", "#", "epi", "brth", "noise", "ns", "lg",
    "cg", "br", "<sil>", "<unk>", "<eps>", "<p:>", "<usb>", "<nib>",
];

/// Each ARPAbet phone, then the finer ARPAbet of TIMIT and Festival and the IPA that count as it.
const ENGLISH: &str = "\
    AA ɑ ɑː ɒ ɒː a aː|AE æ|AH ax ax-h ʌ ə ɐ|AO ɔ ɔː|AW aʊ|AY aɪ aj|B bʲ bcl|CH tʃ t͡ʃ ʧ|D dʲ dʷ dcl|DH ð d̪|DX ɾ ɾʲ|\
    EH ɛ ɛː|ER axr ɝ ɚ ɜ ɜː|EY eɪ ej e eː|F fʲ|G ɡ ɟ ɡʷ ɟʷ gcl|HH hv h ç|IH ix ɪ ɨ|IY i iː|JH dʒ d͡ʒ ʤ|\
    K kʰ kʷ c cʰ cʷ kcl|L el ɫ ɫ̩ l̩ ʎ|M em mʲ m̩ ɱ|N en nx ɲ n̩ ɾ̃|NG eng ŋ|OW oʊ əʊ əw o oː|OY ɔɪ ɔj|\
    P pʰ pʲ pʷ pcl|Q ʔ|R ɹ ɻ|S|SH ʃ|T tʰ tʲ tʷ tcl|TH θ t̪|UH ʊ|UW ux u uː ʉ ʉː|V vʲ|W wh|Y j|Z|ZH ʒ";

/// Only for telling a lone file's language. A Japanese corpus may have any phones.
const JAPANESE: &str = "a i u e o a: i: u: e: o: A I U E O N q cl b by ch d dy f g gy h hy j k ky m my n ny p py r ry s \
    sh t ts ty v w y z";

fn english(label: &str) -> Option<&'static str> {
    static SPELLINGS: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        let spellings =
            |row: &'static str| row.split(' ').map(|it| (it.to_lowercase(), row.split(' ').next().unwrap_or(row)));
        ENGLISH.split('|').flat_map(spellings).collect()
    });
    let unstressed = label.strip_suffix(['0', '1', '2']).unwrap_or(label).trim_start_matches(['ˈ', 'ˌ']);
    // Alone, a capital vowel or J is SAMPA or Japanese, and not the IPA letter.
    let is_other = matches!(unstressed, "A" | "E" | "I" | "O" | "U" | "J" | "C");
    SPELLINGS.get(&unstressed.to_ascii_lowercase()).copied().filter(|_| !is_other)
}

/// Kaldi marks a phone's place in its word.
fn without_position(label: &str) -> &str {
    let positions = ["_B", "_I", "_E", "_S"];
    positions.iter().find_map(|it| label.strip_suffix(it)).filter(|it| !it.is_empty()).unwrap_or(label)
}

/// TIMIT labels a stop's closure apart from its release.
pub fn is_closure_of(closure: &str, release: &str) -> bool {
    let releases: &[&str] = match closure.as_bytes() {
        [b'd' | b'D', _, _] => &["d", "jh"],
        [b't' | b'T', _, _] => &["t", "ch"],
        [b'b' | b'g' | b'p' | b'k' | b'B' | b'G' | b'P' | b'K', _, _] => &[&closure[..1]],
        _ => return false,
    };
    closure[1..].eq_ignore_ascii_case("cl") && releases.iter().any(|it| it.eq_ignore_ascii_case(release))
}

/// How one source writes its phones.
#[derive(Default)]
pub struct Alphabet {
    pub language: Language,
    pub map: BTreeMap<String, String>,
    pub silence: Vec<String>,
}

impl Alphabet {
    pub fn is_silence(&self, label: &str) -> bool {
        let is_listed = |label: &str| {
            let bare = without_position(label);
            self.silence.iter().any(|it| it == label || it == bare)
        };
        let name = self.mapped(label).unwrap_or(without_position(label));
        is_listed(label) || SILENCES.iter().any(|it| it.eq_ignore_ascii_case(name))
    }

    pub fn mapped(&self, label: &str) -> Option<&str> {
        let bare = without_position(label);
        let spellings = [label, bare, bare.strip_suffix(['0', '1', '2']).unwrap_or(bare)];
        spellings.iter().find_map(|it| self.map.get(*it)).map(String::as_str)
    }

    /// Whether the label is one that corpora of the language commonly have.
    pub fn is_familiar(&self, label: &str) -> bool {
        match self.language {
            Language::English => english(without_position(label)).is_some(),
            Language::Japanese => JAPANESE.split(' ').any(|it| it == without_position(label)),
        }
    }

    /// For a label that is not silence.
    pub fn phone(&self, label: &str) -> Result<Phone, Fault> {
        let (mapped, bare) = (self.mapped(label), without_position(label));
        let is_writing = |it: char| it.is_whitespace() || it.is_control() || ".,;*<>".contains(it) || it >= '\u{2e80}';
        let phone = match (self.language, mapped) {
            (Language::English, Some(name)) => Phone::new(&english(name).unwrap_or(name).to_ascii_uppercase()),
            (Language::English, None) => english(bare).and_then(Phone::new),
            (Language::Japanese, Some(name)) => Phone::new(name),
            (Language::Japanese, None) if bare.contains(is_writing) || bare.parse::<f64>().is_ok() => None,
            (Language::Japanese, None) => Phone::new(bare),
        };
        phone.ok_or_else(|| match self.language {
            _ if label.contains('\u{fffd}') => Fault::new("a label is not valid UTF-8", "save the file as UTF-8"),
            Language::English => Fault::new(
                format!("{} is not an English phone in ARPAbet or IPA", quoted(label)),
                "if it is no word or slip, add it to `phone_map` or `silence` in corpus.toml",
            ),
            Language::Japanese => Fault::new(
                format!(
                    "{} is not a phone: it is a number, has a blank, punctuation, kana or kanji, or is over 12 bytes",
                    quoted(label)
                ),
                "if it is no word or slip, add it to `phone_map` or `silence` in corpus.toml",
            ),
        })
    }
}
