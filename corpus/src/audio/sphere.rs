//! NIST SPHERE in plain PCM, as TIMIT has it.

use std::io::{self, Read};

use crate::Fault;
use crate::fault::quoted;

pub const MAGIC: &[u8; 7] = b"NIST_1A";
const CONVERT: &str = "convert it: `sph2pipe -p -f wav IN OUT.wav`, or `ffmpeg -i IN OUT.flac`";

pub struct Sphere<R = std::fs::File> {
    pub rate: u32,
    pub channels: usize,
    pub frames: u64,
    width: usize,
    is_big_endian: bool,
    data: io::Take<R>,
}

impl<R: Read> Sphere<R> {
    pub fn open(mut file: R) -> Result<Self, Fault> {
        let damaged = |what: &str| Fault::new(format!("its SPHERE header has no usable {what}"), CONVERT);
        let mut start = [0; 16];
        file.read_exact(&mut start).map_err(|_| damaged("size"))?;
        let size =
            String::from_utf8_lossy(&start[8..]).trim().parse::<usize>().ok().filter(|it| (16..=1 << 20).contains(it));
        let mut header = vec![0; size.ok_or_else(|| damaged("size"))? - start.len()];
        file.read_exact(&mut header).map_err(|_| damaged("size"))?;
        let header = String::from_utf8_lossy(&header);
        let field = |name: &str| {
            let mut lines = header.lines().take_while(|it| it.trim() != "end_head").map(str::split_whitespace);
            lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.nth(1))?)
        };
        let number = |name: &str, most: u64| {
            let value = field(name).and_then(|it| it.parse::<f64>().ok()).filter(|it| it.fract() == 0.0);
            value.map(|it| it as u64).filter(|it| (1..=most).contains(it)).ok_or_else(|| damaged(name))
        };
        let (coding, order) = (field("sample_coding").unwrap_or("pcm"), field("sample_byte_format").unwrap_or(""));
        if let Some(coding) =
            [coding, order].into_iter().find(|it| it.contains("short")).or((coding != "pcm").then_some(coding))
        {
            return Err(Fault::new(format!("this SPHERE file is compressed ({})", quoted(coding)), CONVERT));
        }
        let (width, channels) = (number("sample_n_bytes", 4)?, number("channel_count", 64)?);
        let is_big_endian = match order {
            "01" | "012" | "0123" => false,
            "10" | "210" | "3210" => true,
            _ if width == 1 => false,
            _ => return Err(damaged("sample_byte_format")),
        };
        let (rate, frames) = (number("sample_rate", u32::MAX.into())? as u32, number("sample_count", 1 << 40)?);
        let data = file.take(frames * channels * width);
        Ok(Self { rate, channels: channels as usize, frames, width: width as usize, is_big_endian, data })
    }

    pub fn next(&mut self, samples: &mut Vec<f32>) -> io::Result<bool> {
        let mut bytes = Vec::with_capacity(4096 * self.channels * self.width);
        (&mut self.data).take((4096 * self.channels * self.width) as u64).read_to_end(&mut bytes)?;
        let shift_in = |word: u32, byte: &u8| word >> 8 | u32::from(*byte) << 24;
        samples.clear();
        samples.extend(bytes.chunks_exact(self.width).map(|it| {
            let word = if self.is_big_endian { it.iter().rev().fold(0, shift_in) } else { it.iter().fold(0, shift_in) };
            word as i32 as f32 / (1u32 << 31) as f32
        }));
        Ok(!samples.is_empty())
    }
}
