//! From a survey to the features file: one recording to a core, each written straight to its place.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

use crate::Fault;
use crate::audio::Signal;
use crate::features::{Index, RECORD_BYTES, finish, push_record};
use crate::mfcc::{COEFFICIENTS, Cepstra, FRAMES, LANES, Mfcc, add_deltas};
use crate::survey::{Recording, Survey};

const TOKENS_IN_A_WRITE: usize = 128;

pub enum Failure {
    Corpus(Vec<Fault>),
    Writing(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Writing(error)
    }
}

/// Sums over the centre frames of a speaker's tokens.
#[derive(Clone)]
struct Moments {
    count: f64,
    sums: [[f64; 2]; COEFFICIENTS],
}

impl Moments {
    const NONE: Self = Self { count: 0.0, sums: [[0.0; 2]; COEFFICIENTS] };

    fn of(cepstra: &Cepstra) -> Self {
        let mut values = [0.0; COEFFICIENTS * FRAMES];
        values[..cepstra.len()].copy_from_slice(cepstra);
        add_deltas(&mut values);
        let centre = |coefficient| f64::from(values[coefficient * FRAMES + FRAMES / 2]);
        Self { count: 1.0, sums: std::array::from_fn(|it| [centre(it), centre(it) * centre(it)]) }
    }

    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.sums.as_flattened_mut().iter_mut().zip(other.sums.as_flattened()).for_each(|(sum, more)| *sum += more);
    }

    fn mean_and_deviation(&self) -> [Vec<f32>; 2] {
        let deviation = |[sum, squares]: [f64; 2]| {
            let deviation = ((squares - sum * sum / self.count) / (self.count - 1.0)).sqrt();
            if deviation.is_finite() && deviation > 1e-4 { deviation as f32 } else { 1.0 }
        };
        [self.sums.map(|[sum, _]| (sum / self.count) as f32).into(), self.sums.map(deviation).into()]
    }
}

type Shares = Box<[(u32, Moments)]>;

/// Writes a recording's records. Returns the hash of its samples, and its share of each speaker's moments.
fn write(recording: &Recording, mut place: usize, mfcc: &mut Mfcc, file: &File) -> Result<(u128, Shares), Failure> {
    let faulty = |fault: Fault| Failure::Corpus(vec![fault.of(&recording.audio.path)]);
    let mut signal = Signal::open(&recording.audio).map_err(faulty)?;
    let (mut moments, mut records) = (BTreeMap::new(), Vec::new());
    for tokens in recording.tokens.chunks(TOKENS_IN_A_WRITE) {
        let offset = (place * RECORD_BYTES) as u64;
        for batch in tokens.chunks(LANES) {
            for (lane, (centre, _)) in batch.iter().enumerate() {
                mfcc.load(lane, signal.window(*centre).map_err(faulty)?);
            }
            for (cepstra, (_, token)) in mfcc.cepstra().iter().zip(batch) {
                push_record(place, cepstra, &mut records);
                moments.entry(token.speaker).or_insert(Moments::NONE).add(&Moments::of(cepstra));
                place += 1;
            }
        }
        file.write_all_at(&records, offset)?;
        records.clear();
    }
    // Every recording's share is kept to the end, and a map's smallest node is ten times the size.
    Ok((signal.finish().map_err(faulty)?, Box::from_iter(moments)))
}

pub fn extract(survey: &Survey, digest: &str, file: &File) -> Result<(), Failure> {
    let place = |next: &mut usize, it: &Recording| Some(std::mem::replace(next, *next + it.tokens.len()));
    let places: Vec<_> = survey.recordings.iter().scan(0, place).collect();
    let work = survey.recordings.par_iter().zip(places);
    let written: Vec<_> = work.map_init(Mfcc::new, |mfcc, (it, place)| write(it, place, mfcc, file)).collect();
    let mut moments = vec![Moments::NONE; survey.inventory.speakers.len()];
    let (mut sounds, mut faults) = (Vec::new(), Vec::new());
    // In the recordings' order, so that the sums do not depend on the threads.
    for (recording, result) in survey.recordings.iter().zip(written) {
        match result {
            Ok((sound, shares)) => {
                sounds.push((sound, recording));
                shares.iter().for_each(|(speaker, share)| moments[*speaker as usize].add(share));
            }
            Err(Failure::Corpus(more)) => faults.extend(more),
            Err(failure) => return Err(failure),
        }
    }
    faults.extend(survey.repeats(sounds).0);
    if !faults.is_empty() {
        return Err(Failure::Corpus(faults));
    }
    let moments = moments.iter().map(Moments::mean_and_deviation).collect();
    let index = Index { digest: digest.to_owned(), inventory: survey.inventory.clone(), moments };
    Ok(finish(file, survey.tokens(), &index)?)
}
