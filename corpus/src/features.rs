//! The features file: a record of cepstra for each token, then the tokens, an index in JSON, and a footer.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Language;
use crate::mfcc::{CEPSTRA, COEFFICIENTS, Cepstra, FRAMES, add_deltas};

/// The context of a phone beside a pause, a noise, a gap in the labels or the end of an utterance.
pub const SILENCE: u16 = u16::MAX;

const MAGIC: [u8; 8] = *b"syrinxF1";
const VALUE_BYTES: usize = size_of::<Cepstra>();
/// The cepstra, then their checksum.
pub const RECORD_BYTES: usize = VALUE_BYTES + 4;
const TOKEN_BYTES: usize = 10;
/// The number of tokens, the checksum of the tokens and the index, and the magic.
const FOOTER_BYTES: usize = 24;
pub const MOST_TOKENS: usize = 50_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Speaker {
    /// The source and the speaker in it, such as `english-arctic/bdl`.
    pub name: String,
    pub language: Language,
    /// Whether `corpus.toml` holds this speaker out.
    pub is_test: bool,
    /// Of each coefficient, over the centre frames of the speaker's tokens.
    pub mean: [f32; COEFFICIENTS],
    /// Likewise, with Bessel's correction. It is 1 where nothing varies, so that it can always divide.
    pub deviation: [f32; COEFFICIENTS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token {
    /// A place in [`Features::speakers`].
    pub speaker: u32,
    /// A place in [`Features::phones`] of the speaker's language.
    pub phone: u16,
    /// The phones before and after it, or [`SILENCE`].
    pub context: [u16; 2],
}

impl Token {
    pub(crate) fn to_bytes(self) -> [u8; TOKEN_BYTES] {
        let ([a, b, c, d], [e, f]) = (self.speaker.to_le_bytes(), self.phone.to_le_bytes());
        let [[g, h], [i, j]] = self.context.map(u16::to_le_bytes);
        [a, b, c, d, e, f, g, h, i, j]
    }

    fn from_bytes([a, b, c, d, e, f, g, h, i, j]: [u8; TOKEN_BYTES]) -> Self {
        let [phone, before, after] = [[e, f], [g, h], [i, j]].map(u16::from_le_bytes);
        Self { speaker: u32::from_le_bytes([a, b, c, d]), phone, context: [before, after] }
    }
}

/// Who speaks and which phones there are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub is_synthetic: bool,
    /// Sorted by name.
    pub speakers: Vec<Person>,
    /// For each language, sorted.
    pub phones: [Vec<String>; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub language: Language,
    pub is_test: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub digest: String,
    pub inventory: Inventory,
    /// Each speaker's means and deviations.
    pub moments: Vec<[Vec<f32>; 2]>,
}

fn checksum(token: usize, values: &[u8]) -> [u8; 4] {
    (xxh3_64_with_seed(values, token as u64) as u32).to_le_bytes()
}

pub fn push_record(token: usize, cepstra: &Cepstra, records: &mut Vec<u8>) {
    let values = cepstra.map(f32::to_le_bytes);
    records.extend(values.as_flattened());
    records.extend(checksum(token, values.as_flattened()));
}

/// Writes all that follows the records.
pub fn finish(file: &File, tokens: impl Iterator<Item = Token>, index: &Index) -> io::Result<()> {
    let mut tail: Vec<u8> = tokens.flat_map(Token::to_bytes).collect();
    let count = tail.len() / TOKEN_BYTES;
    serde_json::to_writer(&mut tail, index)?;
    tail.extend([(count as u64).to_le_bytes(), xxh3_64(&tail).to_le_bytes(), MAGIC].as_flattened());
    file.write_all_at(&tail, (count * RECORD_BYTES) as u64)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file of speech features is damaged")
}

/// An open features file. Memory holds 12 bytes for each token, and any number of threads can read at once.
pub struct Features {
    file: File,
    digest: String,
    is_synthetic: bool,
    speakers: Vec<Speaker>,
    phones: [Vec<String>; 2],
    tokens: Vec<Token>,
}

impl Features {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let end = file.metadata()?.len().checked_sub(FOOTER_BYTES as u64).ok_or_else(damaged)?;
        let mut footer = [[0; 8]; 3];
        file.read_exact_at(footer.as_flattened_mut(), end)?;
        let (count, sum) = (u64::from_le_bytes(footer[0]), u64::from_le_bytes(footer[1]));
        if footer[2] != MAGIC || count > end / (RECORD_BYTES + TOKEN_BYTES) as u64 {
            return Err(damaged());
        }
        let start = count * RECORD_BYTES as u64;
        let mut tail = vec![0; (end - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        if xxh3_64(&tail) != sum {
            return Err(damaged());
        }
        let (tokens, index) = tail.split_at(count as usize * TOKEN_BYTES);
        let Index { digest, inventory, moments } = serde_json::from_slice(index)?;
        let speaker = |(Person { name, language, is_test }, [mean, deviation]): (Person, [Vec<f32>; 2])| {
            Some(Speaker {
                name,
                language,
                is_test,
                mean: mean.try_into().ok()?,
                deviation: deviation.try_into().ok()?,
            })
        };
        let speakers = inventory.speakers.into_iter().zip(moments).map(speaker).collect::<Option<_>>();
        Ok(Self {
            file,
            digest,
            is_synthetic: inventory.is_synthetic,
            speakers: speakers.ok_or_else(damaged)?,
            phones: inventory.phones,
            tokens: tokens.as_chunks().0.iter().copied().map(Token::from_bytes).collect(),
        })
    }

    /// Of the corpus that this was made from.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn is_synthetic(&self) -> bool {
        self.is_synthetic
    }

    /// Sorted by name. Each has at least one token.
    pub fn speakers(&self) -> &[Speaker] {
        &self.speakers
    }

    /// Sorted, and without silence.
    pub fn phones(&self, language: Language) -> &[String] {
        &self.phones[language as usize]
    }

    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Coefficient `c` of frame `f` goes to `into[c * FRAMES + f]`. A damaged record is an error.
    pub fn read(&self, token: usize, into: &mut [f32; COEFFICIENTS * FRAMES]) -> io::Result<()> {
        if token >= self.tokens.len() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the corpus has no token {token}")));
        }
        let mut record = [0; RECORD_BYTES];
        self.file.read_exact_at(&mut record, (token * RECORD_BYTES) as u64)?;
        for (value, bytes) in into[..CEPSTRA * FRAMES].iter_mut().zip(checked(token, &record)?.as_chunks().0) {
            *value = f32::from_le_bytes(*bytes);
        }
        add_deltas(into);
        Ok(())
    }

    /// Checks every record now, as [`Self::read`] would when it came to it.
    pub fn verify(&self) -> io::Result<()> {
        const AT_ONCE: usize = 128;
        (0..self.tokens.len()).into_par_iter().step_by(AT_ONCE).try_for_each_init(Vec::new, |records, first| {
            records.resize(AT_ONCE.min(self.tokens.len() - first), [0; RECORD_BYTES]);
            self.file.read_exact_at(records.as_flattened_mut(), (first * RECORD_BYTES) as u64)?;
            (first..).zip(records).try_for_each(|(token, record)| checked(token, record).map(drop))
        })
    }
}

fn checked(token: usize, record: &[u8; RECORD_BYTES]) -> io::Result<&[u8]> {
    let (values, sum) = record.split_at(VALUE_BYTES);
    if checksum(token, values) == sum { Ok(values) } else { Err(damaged()) }
}
