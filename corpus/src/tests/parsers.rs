//! Random alignments come back from every format, and no damage to a file makes a reader panic.

use std::fmt::Write;
use std::path::Path;

use syrinx_sweep::fuzz::{Random, seeds};

use crate::alignment::{marks, spoken};
use crate::audio::{Audio, Channel, Signal};
use crate::labels::{self, Interval, ctm};
use crate::phones::Alphabet;
use crate::stamps::Stamps;
use crate::survey::Survey;
use crate::units::to_seconds;
use crate::{Fault, Language};

/// Starts and ends in samples, and labels.
fn alignment(random: &mut Random) -> Vec<(usize, usize, &'static str)> {
    let mut end = 0;
    let phone = |place| {
        let (start, label) = (end, ["sil", "R", "L", "AA", "DH"][random.below(5).max(usize::from(place == 0))]);
        end += 320 + random.below(3000);
        (start, end, label)
    };
    (0..12).map(phone).collect()
}

const FORMATS: [&str; 8] = ["long", "short", "seconds", "htk", "states", "phn", "xlabel", "ctm"];

fn written(format: &str, alignment: &[(usize, usize, &str)]) -> String {
    let (count, length) = (alignment.len(), alignment[alignment.len() - 1].1 as f64 / 16e3);
    let mut text = match format {
        "long" => format!(
            "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\nxmin = 0\nxmax = {length}\ntiers? <exists>\nsize = 1\n\
             item []:\nitem [1]:\nclass = \"IntervalTier\"\nname = \"phones\"\nxmin = 0\nxmax = {length}\n\
             intervals: size = {count}\n"
        ),
        "short" => format!(
            "\"ooTextFile\" \"TextGrid\" 0 {length} <exists> 2 ! 2 tiers\n\"TextTier\" \"notes\" 0 {length} 1 0.1 \"a \"\"b\"\"\n7\"\n\
             \"IntervalTier\" \"phones\" 0 {length} {count}\n"
        ),
        "xlabel" => "separator ;\nnfields 1\n#\n".into(),
        _ => String::new(),
    };
    for (place, &(first, last, label)) in alignment.iter().enumerate() {
        let (start, end, lower) = (first as f64 / 16e3, last as f64 / 16e3, label.to_lowercase());
        let [from, between, to] = [first, first + 80, last].map(|it| it * 625);
        let _ = match format {
            "long" => writeln!(text, "intervals [{place}]:\nxmin = {start}\nxmax = {end}\ntext = \"{label}\""),
            "short" => writeln!(text, "{start}\n{end}\n\"{label}\""),
            "seconds" => writeln!(text, "{start}\t{end}\t{label}"),
            "htk" => writeln!(text, "{from} {to} {lower} -71.5"),
            "states" => {
                writeln!(text, "{from} {between} x^y-{lower}+z=w/B:1-2[2]\n{between} {to} x^y-{lower}+z=w/B:1-2[3]")
            }
            "phn" => writeln!(text, "{first} {last} {lower}"),
            "xlabel" => writeln!(text, "  {end} 125 {lower} ; note"),
            _ => writeln!(text, "u 1 {start} {} {label}_I", end - start),
        };
    }
    text
}

fn read(format: &str, text: &str, language: Language) -> Result<Vec<(u32, String, bool)>, Fault> {
    let alphabet = Alphabet { language, ..Alphabet::default() };
    let mut tiers: Vec<Vec<Interval>> = Vec::new();
    if format == "ctm" {
        ctm::resembles(text);
        tiers.extend(ctm::parse(text, None)?.into_values());
    } else if let Some(mut labels) = labels::parse(text, None)? {
        to_seconds(&mut labels, format == "phn", None, &alphabet, None)?;
        tiers.extend(labels.tiers.into_iter().map(|it| it.intervals));
    }
    let phones = spoken(tiers.pop().unwrap_or_default(), &alphabet, Some(10.0))?;
    Ok(marks(&phones, &alphabet, 0.0)?
        .iter()
        .map(|it| (it.centre, it.phone.name().into(), it.follows_silence))
        .collect())
}

#[test]
fn every_format_gives_the_same_tokens() {
    for seed in seeds(300) {
        let alignment = alignment(&mut Random::new(seed));
        let follows_silence = |place: usize| place == 0 || alignment[place - 1].2 == "sil";
        let phones = alignment.iter().enumerate().filter(|(_, it)| it.2 != "sil");
        let expected: Vec<_> =
            phones.map(|(at, it)| ((it.0 + it.1) as u32 / 2, it.2.into(), follows_silence(at))).collect();
        for format in FORMATS {
            let found = read(format, &written(format, &alignment), Language::English);
            assert_eq!(found.as_ref(), Ok(&expected), "{format}, seed {seed}");
        }
    }
}

#[test]
fn damaged_labels_are_read_or_refused_within_their_lines() {
    let (mut refused, count) = (0, seeds(20_000).end);
    for seed in 0..count {
        let (mut random, format) = (Random::new(seed), FORMATS[seed as usize % FORMATS.len()]);
        let sound = written(format, &alignment(&mut random));
        let text = random.damage_text(&sound);
        match read(format, &text, Language::ALL[random.below(2)]) {
            Ok(marks) => assert!(marks.iter().all(|it| it.0 < 161_000), "seed {seed}"),
            Err(fault) => {
                assert!(fault.line.is_none_or(|it| (1..=text.split('\n').count()).contains(&it)), "seed {seed}");
                refused += 1;
            }
        }
    }
    assert!((count / 4..count * 39 / 40).contains(&refused), "{refused} were refused");
}

#[test]
fn damaged_audio_is_read_or_refused() {
    let header = "NIST_1A\n    160\nsample_count -i 900\nsample_rate -i 16000\nchannel_count -i 1\nsample_n_bytes -i 2\n\
                  sample_byte_format -s2 10\nend_head\n";
    let sphere = [format!("{header:160}").as_bytes(), &[7; 1800]].concat();
    let (wav, flac) =
        (include_bytes!("../../reference/english/a/plain.wav"), include_bytes!("../../reference/english/c/up.flac"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let hear = |path: &Path, bytes: &[u8]| {
        std::fs::write(path, bytes).unwrap();
        let audio = Audio::inspect(path, Channel::Alike, &Stamps::new())?;
        let mut signal = Signal::open(&audio)?;
        // An odd rate takes long to build a filter for, and is tested elsewhere.
        if [16_000, 11_025].contains(&audio.rate) {
            signal.window(1000)?;
        }
        signal.finish()
    };
    for (original, reach) in [(&sphere[..], 160), (wav, 48), (flac, 120)] {
        assert!(hear(file.path(), original).is_ok());
        let refused = seeds(1000).filter(|&it| hear(file.path(), &Random::new(it).damage(original, reach)).is_err());
        assert!(refused.count() > 300);
    }
}

#[test]
fn a_damaged_kaldi_folder_or_list_of_sources_is_read_or_refused() {
    let sources = "[[source]]\nlanguage = 'english'\npath = 'data'\nchannel = 1\ntest = ['ann']\ntime_unit = '16000 Hz'\n\
                   exclude = ['u3']\nphone_map = { x = 'R' }\nsilence = ['hush']\nctm_times = 'recording'\n";
    let files = [
        ("corpus.toml", sources),
        ("data/wav.scp", "talk a.wav\n"),
        ("data/segments", "u1 talk 0 0.1\nu2 talk 0.1 0.2\nu3 talk 0.2 -1\n"),
        ("data/utt2spk", "u1 ann\nu2 bob\nu3 bob\n"),
        ("data/phones.txt", "hush 1\nAA1_B 2\n"),
        ("data/a.ctm", "talk A 0 0.02 1\ntalk A 0.02 0.08 2\ntalk A 0.1 0.1 x 0.9\ntalk A 0.2 0.05 L\n"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let put = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    std::fs::create_dir(folder.path().join("data")).unwrap();
    put("data/a.wav", include_bytes!("../../reference/english/a/plain.wav"));
    files.iter().for_each(|(name, text)| put(name, text.as_bytes()));
    assert_eq!(Survey::of(folder.path()).faults, []);
    let mut accepted = 0;
    for seed in seeds(1200) {
        let (name, text) = files[seed as usize % files.len()];
        // The source's path stays, so that no other folder is searched.
        let (kept, rest) = text.split_at(text.find("channel").unwrap_or(0));
        put(name, &[kept.as_bytes(), &Random::new(seed).damage(rest.as_bytes(), usize::MAX)].concat());
        let survey = Survey::of(folder.path());
        assert!(survey.faults.iter().all(|it| !it.file.is_empty()), "seed {seed}");
        assert!(survey.recordings.iter().flat_map(|it| &it.tokens).all(|it| it.0 < 5000), "seed {seed}");
        accepted += usize::from(survey.faults.is_empty());
        put(name, text.as_bytes());
    }
    assert!(accepted > 20, "{accepted} were accepted");
}
