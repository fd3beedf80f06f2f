//! Audio files as a stream of 16 kHz mono samples, of which memory holds only the current window.

mod channels;
mod decoder;
mod resample;
mod sphere;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

pub use self::channels::Channel;
use self::channels::Mixer;
use self::decoder::Decoder;
use self::resample::Resampler;
use crate::mfcc::WINDOW;
use crate::stamps::Stamps;
use crate::{Fault, RATE};

const LONGEST_SECONDS: u64 = 24 * 3600;

/// What is known of an audio file without decoding it.
#[derive(Clone)]
pub struct Audio {
    pub path: PathBuf,
    pub rate: u32,
    pub frames: u64,
    pub channel: Channel,
    /// Of the file's bytes and the channel.
    pub digest: String,
}

impl Audio {
    pub fn inspect(path: &Path, channel: Channel, stamps: &Stamps) -> Result<Self, Fault> {
        stamps.file(path);
        let inspect = || {
            let mut decoder = Decoder::open(path)?;
            let (rate, channels) = (decoder.rate, decoder.channels);
            if !(4_000..=384_000).contains(&rate) {
                return Err(Fault::new(
                    format!("its sample rate is {rate} Hz"),
                    "resample it to between 4 and 384 kHz",
                ));
            }
            let number = if let Channel::One(it) = channel { it + 1 } else { 0 };
            if number > channels {
                return Err(Fault::new(format!("it has no channel {number}"), "change `channel` in corpus.toml"));
            }
            let frames = decoder.frames.map_or_else(|| decoder.count_frames(), Ok)?;
            if frames > LONGEST_SECONDS * u64::from(rate) {
                return Err(Fault::new("its header gives a length over 24 hours", "split it, or save it again"));
            }
            let bytes = File::open(path).and_then(|it| syrinx_sweep::digest(BufReader::with_capacity(1 << 16, it)));
            let digest = format!("{} {}", bytes.map_err(Fault::unreadable)?, if channels > 1 { number } else { 0 });
            Ok(Self { path: path.to_owned(), rate, frames, channel, digest })
        };
        inspect().map_err(|fault| fault.of(path))
    }

    pub fn seconds(&self) -> f64 {
        self.frames as f64 / f64::from(self.rate)
    }
}

pub struct Signal<'a> {
    audio: &'a Audio,
    decoder: Decoder,
    mixer: Mixer,
    resampler: Option<Resampler>,
    block: Vec<f32>,
    /// Part of the signal, which has half a window of zeros before it, and how many samples came before that part.
    held: Vec<f32>,
    dropped: usize,
    frames: u64,
    is_heard: bool,
    hasher: Xxh3,
    bytes: Vec<[u8; 4]>,
}

impl<'a> Signal<'a> {
    pub fn open(audio: &'a Audio) -> Result<Self, Fault> {
        let decoder = Decoder::open(&audio.path)?;
        Ok(Self {
            audio,
            mixer: Mixer::new(audio.channel, decoder.channels),
            decoder,
            resampler: (audio.rate != RATE).then(|| Resampler::new(audio.rate)),
            block: Vec::new(),
            held: vec![0.0; WINDOW / 2],
            dropped: 0,
            frames: 0,
            is_heard: false,
            hasher: Xxh3::new(),
            bytes: Vec::new(),
        })
    }

    /// Puts the next mono samples in `block`, or says that there are none.
    fn decode(&mut self) -> Result<bool, Fault> {
        if !self.decoder.next(&mut self.block)? {
            // A decoder passes over a damaged frame, which would move all that follows against its labels.
            if self.frames != self.audio.frames {
                let message = format!("it holds {} samples, but its header says {}", self.frames, self.audio.frames);
                return Err(Fault::new(
                    message,
                    "it is damaged, cut short or was written to a pipe: copy or convert it again",
                ));
            }
            return Ok(false);
        }
        let block = &mut self.block;
        self.mixer.mix(block);
        // As integers, magnitudes keep their order and NaN is the largest.
        let peak = block.iter().fold(0, |peak, it| it.abs().to_bits().max(peak));
        if peak > 100f32.to_bits() {
            return Err(Fault::new("it has samples far outside -1 to 1", "scale it, and save it as 16-bit PCM"));
        }
        self.is_heard |= peak > 0;
        self.frames += block.len() as u64;
        self.bytes.clear();
        self.bytes.extend(block.iter().map(|it| it.to_le_bytes()));
        self.hasher.update(self.bytes.as_flattened());
        Ok(true)
    }

    /// The samples around one, with zeros beyond the file's ends. Centres must come in order.
    pub fn window(&mut self, centre: u32) -> Result<&[f32], Fault> {
        let start = centre as usize;
        while self.dropped + self.held.len() < start + WINDOW {
            let passed = (start - self.dropped).min(self.held.len());
            self.held.drain(..passed);
            self.dropped += passed;
            let has_more = self.decode()?;
            if !has_more {
                self.block.clear();
                self.block.resize(WINDOW, 0.0);
            }
            match &mut self.resampler {
                Some(resampler) => resampler.push(&self.block, &mut self.held),
                None => self.held.extend(&self.block),
            }
        }
        Ok(&self.held[start - self.dropped..][..WINDOW])
    }

    /// Checks the whole file, and returns a hash of its samples that is the same in any lossless container.
    pub fn finish(mut self) -> Result<u128, Fault> {
        while self.decode()? {}
        self.mixer.check()?;
        if !self.is_heard {
            return Err(Fault::new("every sample is zero", "replace it, or choose a `channel` in corpus.toml"));
        }
        Ok(self.hasher.digest128())
    }
}
