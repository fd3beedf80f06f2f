//! A Kaldi data folder: `wav.scp`, `utt2spk`, perhaps `segments`, and a CTM of phones.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{AudioFiles, Findings, Labelled, Utterance, extension, speaker_in_name};
use crate::Fault;
use crate::alignment::{marks, spoken};
use crate::audio::Audio;
use crate::fault::quoted;
use crate::labels::{Interval, MOST_TABLE_BYTES, ctm, lines, read_text, time};
use crate::sources::{CtmTimes, Source};
use crate::stamps::Stamps;

/// Kaldi itself lets a segment outlast its recording by this many seconds.
const OVERSHOOT: f64 = 0.5;

/// Lines of a key and a value.
struct Table {
    path: PathBuf,
    rows: BTreeMap<String, (usize, String)>,
}

impl Table {
    /// One that is absent is empty.
    fn read(path: PathBuf, stamps: &Stamps) -> Result<Self, Fault> {
        let mut rows = BTreeMap::new();
        for (line, text) in lines(&optional(&path, stamps)?.unwrap_or_default()) {
            let fault = |message: String| {
                Fault::at(line, message, "each line needs an id of its own, then its value").of(&path)
            };
            let (key, value) =
                text.split_once(char::is_whitespace).ok_or_else(|| fault(format!("{} has no value", quoted(text))))?;
            if let Some((first, _)) = rows.insert(key.to_owned(), (line, value.trim().to_owned())) {
                return Err(fault(format!("{} is on line {first} too", quoted(key))));
            }
        }
        Ok(Self { path, rows })
    }
}

fn optional(path: &Path, stamps: &Stamps) -> Result<Option<String>, Fault> {
    path.symlink_metadata().ok().map(|_| read_text(path, MOST_TABLE_BYTES, stamps)).transpose()
}

#[derive(Clone, Copy)]
struct Segment<'a> {
    id: &'a str,
    recording: &'a str,
    start: f64,
    /// Otherwise it runs to the recording's end.
    end: Option<f64>,
    line: Option<usize>,
}

fn segments(table: &Table) -> Result<BTreeMap<&str, Segment<'_>>, Fault> {
    let mut segments = BTreeMap::new();
    for (id, (line, value)) in &table.rows {
        let help = "each line is `utterance recording start end`, in seconds";
        let [recording, start, end] = value.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(Fault::at(*line, "it does not have four fields", help));
        };
        let (start, end) = (time(*line, start)?, Some(time(*line, end)?).filter(|&it| it != -1.0));
        if start < 0.0 || end.is_some_and(|end| end <= start) {
            return Err(Fault::at(*line, "it starts before 0, or does not end after it starts", help));
        }
        segments.insert(id.as_str(), Segment { id, recording, start, end, line: Some(*line) });
    }
    Ok(segments)
}

/// A segment with its intervals, which count from its start.
type Aligned<'a> = (Segment<'a>, Vec<Interval>);

/// Shares out intervals that count from the start of a recording among its segments, which are in order.
fn share_out<'a>(
    intervals: Vec<Interval>,
    segments: &[Segment<'a>],
    source: &Source,
) -> Result<Vec<Aligned<'a>>, Fault> {
    let mut shares: Vec<Aligned> = segments.iter().map(|it| (*it, Vec::new())).collect();
    let alphabet = source.alphabet();
    for it in intervals.into_iter().filter(|it| !alphabet.is_silence(&it.label)) {
        let middle = (it.start + it.end) / 2.0;
        let begun = segments.partition_point(|it| it.start <= middle);
        let mut around = (0..begun).rev().take(16).filter(|&it| segments[it].end.is_none_or(|end| middle < end));
        let (Some(place), None) = (around.next(), around.next()) else {
            let message = format!("{} at {middle:.3} s lies in no segment, or in two", quoted(&it.label));
            return Err(Fault::at(
                it.line,
                message,
                "give a CTM by utterance, as `ali-to-phones --ctm-output` writes it",
            ));
        };
        let offset = segments[place].start;
        shares[place].1.push(Interval { start: it.start - offset, end: it.end - offset, ..it });
    }
    shares.retain(|it| !it.1.is_empty());
    Ok(shares)
}

/// Kaldi takes a frame to be 10 ms, so a chain model's CTM has a third of the true times, which are plausible ones.
/// `extents` has the end of each utterance's labels, and its length.
fn check_frame_shift(extents: &[[f64; 2]]) -> Result<(), Fault> {
    let [reached, length] = [0, 1].map(|part| extents.iter().map(|it| it[part]).sum::<f64>());
    if reached >= 0.4 * length {
        return Ok(());
    }
    Err(Fault::new(
        format!("its phones reach only {:.0}% of the way through their utterances", 100.0 * reached / length),
        r#"for a chain model, add --frame-shift=0.03 to ali-to-phones; if the times are right, state time_unit = "seconds" in corpus.toml"#,
    ))
}

pub(super) fn read(
    source: &Source,
    folder: &Path,
    corpus: &Path,
    files: &[PathBuf],
    audio: &AudioFiles,
    stamps: &Stamps,
    findings: &mut Findings,
) -> Result<(), Fault> {
    let ctms: Vec<_> = files.iter().filter(|it| it.parent() == Some(folder) && extension(it) == "ctm").collect();
    let ctm_file = match (&source.labels, &ctms[..]) {
        (Some(name), _) if name.contains('.') => folder.join(name),
        (_, [only]) => (*only).clone(),
        // Kaldi's own split folders have a wav.scp and no CTM.
        (_, []) if folder != source.path => {
            findings.remark("a wav.scp without a CTM beside it is left out", folder.display());
            return Ok(());
        }
        _ => {
            let help = r#"name the CTM of phones in corpus.toml, such as labels = "phones.ctm""#;
            return Err(Fault::new(format!("it has {} CTM files", ctms.len()), help).of(folder));
        }
    };
    let [scp, speakers, cuts] = ["wav.scp", "utt2spk", "segments"].map(|it| Table::read(folder.join(it), stamps));
    let (scp, speakers, cuts) = (scp?, speakers?, cuts?);
    let mut segments = segments(&cuts).map_err(|it| it.of(&cuts.path))?;
    if segments.is_empty() {
        let whole = |id| Segment { id, recording: id, start: 0.0, end: None, line: None };
        segments = scp.rows.keys().map(|id| (id.as_str(), whole(id))).collect();
    }
    let mut by_recording = BTreeMap::<_, Vec<_>>::new();
    segments.values().for_each(|it| by_recording.entry(it.recording).or_default().push(*it));
    by_recording.values_mut().for_each(|it| it.sort_by(|a, b| a.start.total_cmp(&b.start)));

    let symbols_file = ctm_file.with_file_name("phones.txt");
    stamps.file(&symbols_file);
    let (text, symbols) = (read_text(&ctm_file, MOST_TABLE_BYTES, stamps)?, optional(&symbols_file, stamps)?);
    let (mut recordings, mut aligned) = (BTreeMap::<_, Vec<Aligned>>::new(), HashSet::new());
    for (id, intervals) in ctm::parse(&text, symbols.as_deref()).map_err(|it| it.of(&ctm_file))? {
        let line = intervals[0].line;
        let as_segment = segments.get(id).filter(|_| source.ctm_times != Some(CtmTimes::Recording));
        let as_recording = by_recording.get(id).filter(|_| source.ctm_times != Some(CtmTimes::Segment));
        let shares = match (as_segment, as_recording) {
            _ if findings.excludes(source, [id].into_iter()) => Ok(Vec::new()),
            (Some(segment), Some(_)) if segment.start > 0.0 => Err(Fault::at(
                line,
                format!("{} is both a recording and a segment that starts at {} s", quoted(id), segment.start),
                r#"say where times count from in corpus.toml: ctm_times = "segment" or "recording""#,
            )),
            (Some(segment), _) => Ok(vec![(*segment, intervals)]),
            (None, Some(segments)) => share_out(intervals, segments, source),
            (None, None) => Err(Fault::at(
                line,
                format!("{} is not in `segments` or `wav.scp`", quoted(id)),
                "check that the CTM was made from this data folder",
            )),
        };
        for share in shares.unwrap_or_else(|fault| {
            findings.faults.push(fault.of(&ctm_file));
            Vec::new()
        }) {
            let Segment { id, recording, .. } = share.0;
            if !aligned.insert(id) {
                let message = format!("{} has phones both under its own id and under its recording's", quoted(id));
                return Err(Fault::at(line, message, "keep one of the two").of(&ctm_file));
            }
            let speaker = speakers.rows.get(id).map(|it| it.1.as_str());
            if !findings.excludes(source, [id, recording].into_iter().chain(speaker)) {
                recordings.entry(recording).or_default().push(share);
            }
        }
    }
    for id in segments.keys().filter(|it| !aligned.contains(*it)) {
        findings.remark("an utterance without phones in the CTM is left out", id);
    }

    let alphabet = source.alphabet();
    let recording = |(id, shares): (&str, Vec<Aligned>)| {
        let missing = || Fault::new(format!("it has no line for {}", quoted(id)), "add one").of(&scp.path);
        let (line, entry) = scp.rows.get(id).ok_or_else(missing)?;
        let file = match source.audio {
            Some(_) => audio.find(Path::new(""), id, true).map(Path::to_owned),
            None => audio_file(entry, [folder, corpus], stamps),
        };
        let file = file.map_err(|fault| Fault { line: Some(*line), ..fault }.of(&scp.path))?;
        let audio = Audio::inspect(&file, source.channel, stamps)?;
        let (mut utterances, mut extents) = (Vec::new(), Vec::new());
        for (segment, intervals) in shares {
            let end = segment.end.unwrap_or(audio.seconds());
            if end > audio.seconds() + OVERSHOOT {
                let message = format!("it ends at {end} s, but {} lasts {:.3} s", file.display(), audio.seconds());
                let fault = Fault::new(message, "check that the segments belong to this audio");
                return Err(Fault { line: segment.line, ..fault }.of(&cuts.path));
            }
            let speaker = match &source.speaker {
                Some(naming) => speaker_in_name(naming, segment.id),
                None => speakers.rows.get(segment.id).map(|it| it.1.clone()),
            };
            let help = r#"add its line, or set `speaker` in corpus.toml to "one", or like "first 3" or "before _""#;
            let speaker = speaker
                .ok_or_else(|| Fault::new(format!("{} has no speaker", quoted(segment.id)), help).of(&speakers.path))?;
            let seconds = end.min(audio.seconds()) - segment.start;
            extents.push([intervals.last().map_or(0.0, |it| it.end), seconds]);
            let marks = spoken(intervals, &alphabet, Some(seconds)).and_then(|it| marks(&it, &alphabet, segment.start));
            utterances.push(Utterance { speaker, seconds, marks: marks.map_err(|it| it.of(&ctm_file))? });
        }
        Ok((Labelled { audio, utterances }, extents))
    };
    let mut extents = Vec::new();
    for outcome in recordings.into_par_iter().map(recording).collect::<Vec<_>>() {
        match outcome {
            Ok((recording, more)) => {
                findings.recordings.push(recording);
                extents.extend(more);
            }
            Err(fault) => findings.faults.push(fault),
        }
    }
    if source.time_unit.is_none() {
        check_frame_shift(&extents).map_err(|it| it.of(&ctm_file))?;
    }
    findings.formats.insert("CTM in seconds".into());
    Ok(())
}

pub fn piped() -> Fault {
    Fault::new(
        "this entry is a command, and Syrinx runs none from a corpus",
        "save each recording as ID.wav or ID.flac, and give their folder as `audio` in corpus.toml",
    )
}

/// A relative path counts from the first of `folders` where it leads to a file.
fn audio_file(entry: &str, folders: [&Path; 2], stamps: &Stamps) -> Result<PathBuf, Fault> {
    if entry.ends_with('|') {
        return Err(piped());
    }
    let found = folders.map(|it| it.join(entry)).into_iter().inspect(|it| stamps.file(it)).find(|it| it.exists());
    let help = "a path counts from this file or from the corpus's folder; or give the audio's folder as `audio` in corpus.toml";
    found.ok_or_else(|| Fault::new(format!("there is no file {}", quoted(entry)), help))
}
