//! WAV and FLAC through Symphonia, and SPHERE, told apart by their content.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;

use super::sphere::{self, Sphere};
use crate::Fault;

pub struct Decoder {
    pub rate: u32,
    pub channels: usize,
    /// A file that was written to a pipe may not say.
    pub frames: Option<u64>,
    stream: Stream,
}

enum Stream {
    Packets(Box<dyn FormatReader>, Box<dyn AudioDecoder>),
    Sphere(Sphere),
    Ended,
}

fn undecodable(cause: impl std::fmt::Display) -> Fault {
    Fault::new(
        format!("it cannot be decoded as WAV, FLAC or SPHERE ({cause})"),
        "if it is not damaged, convert it: `ffmpeg -i IN OUT.flac`",
    )
}

impl Decoder {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        // Opening a named pipe would wait for ever.
        if !path.metadata().map_err(Fault::unreadable)?.is_file() {
            return Err(Fault::unreadable("it is not a plain file"));
        }
        let file = File::open(path).map_err(Fault::unreadable)?;
        let mut magic = [0; sphere::MAGIC.len()];
        file.read_exact_at(&mut magic, 0).map_err(|_| undecodable("it is empty or cut short"))?;
        if magic == *sphere::MAGIC {
            let it = Sphere::open(file)?;
            return Ok(Self {
                rate: it.rate,
                channels: it.channels,
                frames: Some(it.frames),
                stream: Stream::Sphere(it),
            });
        }
        let source = MediaSourceStream::new(Box::new(file), Default::default());
        let probe = symphonia::default::get_probe();
        let reader = probe.probe(&Default::default(), source, Default::default(), Default::default());
        let reader = reader.map_err(undecodable)?;
        let no_audio = || undecodable("its header describes no audio");
        let track = reader.default_track(TrackType::Audio).ok_or_else(no_audio)?;
        let codec = track.codec_params.as_ref().and_then(|it| it.audio()).ok_or_else(no_audio)?;
        let decoder = symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default());
        Ok(Self {
            rate: codec.sample_rate.ok_or_else(no_audio)?,
            channels: codec.channels.as_ref().map(|it| it.count()).filter(|&it| it > 0).ok_or_else(no_audio)?,
            frames: track.num_frames,
            stream: Stream::Packets(reader, decoder.map_err(undecodable)?),
        })
    }

    /// Replaces `samples` with the next ones, channels interleaved, or says that there are none.
    pub fn next(&mut self, samples: &mut Vec<f32>) -> Result<bool, Fault> {
        let has_more = match &mut self.stream {
            Stream::Ended => false,
            Stream::Sphere(sphere) => sphere.next(samples).map_err(Fault::unreadable)?,
            Stream::Packets(reader, decoder) => match reader.next_packet() {
                Ok(Some(packet)) => {
                    decoder.decode(&packet).map_err(undecodable)?.copy_to_vec_interleaved(samples);
                    true
                }
                Ok(None) => false,
                Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => false,
                Err(error) => return Err(undecodable(error)),
            },
        };
        if !has_more {
            self.stream = Stream::Ended;
        }
        Ok(has_more)
    }

    pub fn count_frames(&mut self) -> Result<u64, Fault> {
        let (mut samples, mut frames) = (Vec::new(), 0);
        while self.next(&mut samples)? {
            frames += (samples.len() / self.channels) as u64;
        }
        Ok(frames)
    }
}
