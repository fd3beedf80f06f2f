//! A synthetic corpus with exact phone times, for trying the experiment without a licensed one.
//!
//! Everything comes from fixed seeds and `libm`, so the bytes are the same on every machine.

mod sounds;
mod voice;

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;
use syrinx_sweep::Problem;

use self::voice::Voice;
use crate::{Language, RATE};

/// Each speaker's pitch in hertz, and their formants as a multiple of an average man's. The last of the English is
/// held out, and lies among the others.
const ENGLISH: [(f64, f64); 6] =
    [(105.0, 0.97), (205.0, 1.15), (125.0, 1.03), (180.0, 1.11), (95.0, 0.94), (150.0, 1.07)];
const JAPANESE: [(f64, f64); 4] = [(120.0, 1.0), (220.0, 1.16), (140.0, 1.05), (195.0, 1.12)];
const MINUTES: std::ops::RangeInclusive<f64> = 0.1..=6000.0;

struct Random(Xoshiro256PlusPlus);

impl Random {
    /// From −1 to 1.
    fn uniform(&mut self) -> f64 {
        (self.0.next_u64() as i64 >> 11) as f64 / (1u64 << 52) as f64
    }

    /// Bell-shaped about 1, with this standard deviation.
    fn factor(&mut self, deviation: f64) -> f64 {
        1.0 + deviation * (self.uniform() + self.uniform() + self.uniform())
    }

    fn below(&mut self, count: usize) -> usize {
        (self.0.next_u64() % count as u64) as usize
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        let words: Vec<_> = words.split(' ').collect();
        words[self.below(words.len())]
    }
}

/// Nonsense words. An English speaker begins with r, l, d and g in shared contexts, so that even the smallest corpus
/// has ABX triples and four tokens of each.
fn sentence(language: Language, number: usize, random: &mut Random) -> Vec<&'static str> {
    let mut phones = vec!["sil"];
    if (language, number) == (Language::English, 0) {
        for vowel in ["AA", "IY", "UW", "EH"] {
            phones.extend(["R", "L", "D", "G", "L", "R"].into_iter().flat_map(|it| [vowel, it]).chain([vowel, "sil"]));
        }
        return phones;
    }
    for _ in 0..3 + random.below(3) {
        for _ in 0..2 + random.below(4) {
            match language {
                Language::English => {
                    phones.push(random.pick("R R R R R L L L L L D D G G B P T K M N S Z SH F V W Y HH"));
                    phones.push(random.pick("IY IY IH EH EH AE AA AA AO UH UW UW AH AH"));
                    if random.below(5) == 0 {
                        phones.push(random.pick("N M S T K D Z"));
                    }
                }
                Language::Japanese => {
                    phones.push(random.pick("r r r k k t t d g b p m n n s sh z h w y"));
                    phones.push(random.pick("a a a i i u u e e o o a: o:"));
                    if random.below(8) == 0 {
                        phones.push("N");
                    }
                }
            }
        }
        if random.below(3) == 0 {
            phones.push("sil");
        }
    }
    phones.push("sil");
    phones.dedup();
    phones
}

fn wav(samples: &[i16]) -> Vec<u8> {
    let bytes = 2 * samples.len() as u32;
    let (pcm_mono, two_bytes_of_16_bits) = ([1, 0, 1, 0], [2, 0, 16, 0]);
    let [total, format_bytes, rate, byte_rate, bytes] = [36 + bytes, 16, RATE, 2 * RATE, bytes].map(u32::to_le_bytes);
    let header = [
        *b"RIFF",
        total,
        *b"WAVE",
        *b"fmt ",
        format_bytes,
        pcm_mono,
        rate,
        byte_rate,
        two_bytes_of_16_bits,
        *b"data",
        bytes,
    ];
    header.into_iter().flatten().chain(samples.iter().flat_map(|it| it.to_le_bytes())).collect()
}

fn record(folder: &Path, language: Language, place: usize, (pitch, scale): (f64, f64), seconds: f64) -> io::Result<()> {
    let folder = folder.join(format!("{}-synthetic/s{}", language.name(), place + 1));
    fs::create_dir_all(&folder)?;
    let mut random = Random(Xoshiro256PlusPlus::seed_from_u64(100 * language as u64 + place as u64));
    let voice = Voice::new(pitch, scale, &mut random);
    let (mut number, mut spoken) = (0, 0.0);
    while spoken < seconds {
        let phones = sentence(language, number, &mut random);
        let (samples, ends) = voice.say(&phones, &mut random);
        let (mut labels, mut start) = (String::new(), 0.0);
        for (phone, end) in phones.iter().zip(ends) {
            let end = end as f64 / f64::from(RATE);
            let _ = writeln!(labels, "{start:.4} {end:.4} {phone}");
            start = end;
        }
        (number, spoken) = (number + 1, spoken + start);
        fs::write(folder.join(format!("{number:05}.wav")), wav(&samples))?;
        fs::write(folder.join(format!("{number:05}.lab")), labels)?;
    }
    Ok(())
}

/// Writes about `minutes` of speech, shared among ten speakers, into a folder that is new or empty.
/// Each says at least one sentence, however little is asked for.
pub fn synthesise(folder: &Path, minutes: f64) -> Result<(), Problem> {
    if !MINUTES.contains(&minutes) {
        return Err(Problem::new(format!("cannot synthesise {minutes} minutes"), "ask for 0.1 to 6000"));
    }
    if folder.exists() && !folder.read_dir().is_ok_and(|mut it| it.next().is_none()) {
        return Err(Problem::new(format!("{} exists already", folder.display()), "name a new or empty folder"));
    }
    let write = || {
        let parent = std::path::absolute(folder)?.parent().map(Path::to_owned).unwrap_or_default();
        fs::create_dir_all(&parent)?;
        // Built aside, because half a corpus would read as a whole one.
        let scratch = tempfile::Builder::new().prefix(".synthesising").tempdir_in(parent)?;
        let aside = scratch.path().join("corpus");
        let english = ENGLISH.iter().enumerate().map(|it| (Language::English, it));
        let speakers: Vec<_> = english.chain(JAPANESE.iter().enumerate().map(|it| (Language::Japanese, it))).collect();
        let seconds = 60.0 * minutes / speakers.len() as f64;
        speakers
            .into_par_iter()
            .try_for_each(|(language, (place, voice))| record(&aside, language, place, *voice, seconds))?;
        let source = |it: Language| {
            format!("\n[[source]]\nlanguage = \"{0}\"\npath = \"{0}-synthetic\"\nsynthetic = true\n", it.name())
        };
        let [english, japanese] = Language::ALL.map(source);
        let sources = format!(
            "# Made by `syrinx corpus synthesise`. No person spoke this.\n{english}test = [\"s{}\"]\n{japanese}",
            ENGLISH.len()
        );
        fs::write(aside.join(crate::sources::FILE), sources)?;
        if !folder.exists() {
            return fs::rename(&aside, folder);
        }
        // An existing folder may be someone's working directory, so it is filled and not replaced.
        [crate::sources::FILE, "english-synthetic", "japanese-synthetic"]
            .iter()
            .try_for_each(|it| fs::rename(aside.join(it), folder.join(it)))
    };
    write().map_err(|error| {
        Problem::new(format!("cannot write {}: {error}", folder.display()), "name a folder that you may write in")
    })
}
