//! From several channels to one, without laying two voices over each other unasked.

use serde::Deserialize;

use crate::Fault;

/// Of the energy that the channels' sum would have if they differed only in loudness. Two equally loud channels have
/// this at a correlation of 0.5, and two voices when one is 15 dB below the other.
const LEAST_COHERENCE: f64 = 0.75;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Channel {
    /// The mean, provided that all hold the same sound.
    #[default]
    Alike,
    Mean,
    /// From 0.
    One(usize),
}

impl TryFrom<toml::Value> for Channel {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::Integer(number @ 1..) => Ok(Self::One(number as usize - 1)),
            toml::Value::String(word) if word.eq_ignore_ascii_case("mean") => Ok(Self::Mean),
            _ => Err(r#"`channel` is a number from 1, without quotes, or "mean""#),
        }
    }
}

pub struct Mixer {
    channel: Channel,
    /// Sums of squares of each channel, and of the channels' sum.
    energies: Vec<f64>,
    together: f64,
}

impl Mixer {
    pub fn new(channel: Channel, channels: usize) -> Self {
        Self { channel, energies: vec![0.0; channels], together: 0.0 }
    }

    /// `block` comes interleaved, and leaves as one channel.
    pub fn mix(&mut self, block: &mut Vec<f32>) {
        let channels = self.energies.len();
        if channels == 1 {
            return;
        }
        for place in 0..block.len() / channels {
            let frame = &block[place * channels..][..channels];
            let sum = frame.iter().sum::<f32>();
            self.energies.iter_mut().zip(frame).for_each(|(energy, it)| *energy += f64::from(it * it));
            self.together += f64::from(sum * sum);
            let chosen = if let Channel::One(it) = self.channel { frame.get(it).copied() } else { None };
            block[place] = chosen.unwrap_or(sum / channels as f32);
        }
        block.truncate(block.len() / channels);
    }

    /// Call it after the last block.
    pub fn check(&self) -> Result<(), Fault> {
        let if_alike = self.energies.iter().map(|it| it.sqrt()).sum::<f64>().powi(2);
        if self.channel != Channel::Alike || self.together >= LEAST_COHERENCE * if_alike {
            return Ok(());
        }
        Err(Fault::new(
            format!("its {} channels hold different sounds, as with a speaker on each", self.energies.len()),
            r#"in corpus.toml, give the labelled speaker's `channel`, or channel = "mean" to mix them all the same"#,
        ))
    }
}
