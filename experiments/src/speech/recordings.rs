//! The corpus as a run hears it: its tokens by role, and the episodes that are dealt from them.

use std::io;

use syrinx_corpus::{COEFFICIENTS, FRAMES, Features, Language};

use super::cast::{self, MOST_LIQUIDS, Role};
use super::parameters::Normalise;
use super::{Native, Parameters};
use crate::Inputs;
use crate::alien::Dice;
use crate::alien::game::{CATEGORIES, Deck, Sound};

/// The game's categories. Supervised training and the test have only the first two.
pub const CATEGORY_PHONES: [&str; CATEGORIES] = ["R", "L", "D", "G"];

/// The size of a set of fixed tokens.
pub const FEW: usize = 4;

/// Channels times a test speaker's tokens: 1 GB at the first convolution.
const MOST_MAPS: usize = 400_000;

pub struct Recordings {
    pub(super) features: Features,
    pub(super) roles: Vec<Role>,
    /// For each speaker, its tokens of English r and l.
    pub(super) liquids: Vec<Vec<usize>>,
    normalise: Normalise,
    /// The untrained network is the Japanese listener before its first update.
    pub language: Language,
}

impl Recordings {
    pub fn open(parameters: &Parameters, inputs: &mut dyn Inputs) -> io::Result<Self> {
        let features = Features::open(&inputs.input(parameters.corpus.as_deref().unwrap_or_default())?)?;
        let language = if parameters.native == Native::English { Language::English } else { Language::Japanese };
        let liquids = vec![Vec::new(); features.speakers().len()];
        let mut it = Self { features, roles: Vec::new(), liquids, normalise: parameters.normalise, language };
        for token in 0..it.features.tokens().len() {
            if it.category(token).is_some_and(|category| category < 2) {
                let speaker = it.speaker(token);
                it.liquids[speaker].push(token);
            }
        }
        let counts: Vec<_> = it.liquids.iter().map(Vec::len).collect();
        it.roles = cast::roles(parameters, it.features.speakers(), &counts).map_err(io::Error::other)?;
        it.check(parameters.channels).map_err(io::Error::other)?;
        Ok(it)
    }

    fn check(&self, channels: usize) -> Result<(), String> {
        if self.with_role(Role::Training, Language::Japanese).is_empty() {
            return Err("no Japanese speaker is left for training".to_owned());
        }
        if let Some(phone) = (0..CATEGORIES).find(|&it| self.of_category(it).len() < FEW).map(|it| CATEGORY_PHONES[it])
        {
            return Err(format!("the English training speakers have fewer than {FEW} tokens of {phone}"));
        }
        let limit = MOST_LIQUIDS.min(MOST_MAPS / channels);
        if let Some((speaker, tokens)) = self.tested().find(|it| it.1.len() > limit) {
            let (name, count) = (&self.features.speakers()[speaker].name, tokens.len());
            return Err(format!(
                "the test speaker {name} has {count} tokens of r and l, and the limit with {channels} channels is {limit}: \
                 name others in `test_speakers`, or give it fewer files"
            ));
        }
        if self.tested().next().is_none() {
            return Err("no test speaker has r and l between the same neighbours, and one of them elsewhere: name others in `test_speakers`".to_owned());
        }
        Ok(())
    }

    pub(super) fn speaker(&self, token: usize) -> usize {
        self.features.tokens()[token].speaker as usize
    }

    /// Its place among its own language's phones.
    pub fn phone(&self, token: usize) -> usize {
        self.features.tokens()[token].phone.into()
    }

    /// The number of the native language's phones.
    pub fn phones(&self) -> usize {
        self.features.phones(self.language).len()
    }

    fn language_of(&self, token: usize) -> Language {
        self.features.speakers()[self.speaker(token)].language
    }

    fn category(&self, token: usize) -> Option<usize> {
        let name = (self.language_of(token) == Language::English)
            .then(|| &self.features.phones(Language::English)[self.phone(token)])?;
        CATEGORY_PHONES.iter().position(|it| it == name)
    }

    pub(super) fn with_role(&self, role: Role, language: Language) -> Vec<usize> {
        let is_chosen = |&token: &usize| self.roles[self.speaker(token)] == role && self.language_of(token) == language;
        (0..self.features.tokens().len()).filter(is_chosen).collect()
    }

    /// The training tokens of the native language.
    pub fn native(&self) -> Vec<usize> {
        self.with_role(Role::Training, self.language)
    }

    /// The training tokens of one of [`CATEGORY_PHONES`].
    pub fn of_category(&self, category: usize) -> Vec<usize> {
        let mut tokens = self.with_role(Role::Training, Language::English);
        tokens.retain(|&token| self.category(token) == Some(category));
        tokens
    }

    /// Each test speaker who has a triple, with its tokens of r and l.
    pub(super) fn tested(&self) -> impl Iterator<Item = (usize, &[usize])> {
        let speakers = self.liquids.iter().map(Vec::as_slice).enumerate();
        speakers.filter(|(speaker, tokens)| {
            self.roles[*speaker] == Role::Test && super::abx::triples(&self.items(tokens)) > 0
        })
    }

    pub(super) fn items(&self, tokens: &[usize]) -> Vec<super::abx::Item> {
        let item = |&token: &usize| super::abx::Item {
            is_l: self.category(token) == Some(1),
            context: self.features.tokens()[token].context,
        };
        tokens.iter().map(item).collect()
    }

    /// `[tokens, COEFFICIENTS, FRAMES]`. It is read from the disk each time, so memory does not grow with the corpus.
    pub fn read(&self, tokens: &[usize]) -> io::Result<Vec<f32>> {
        let mut values = vec![[0.0; COEFFICIENTS * FRAMES]; tokens.len()];
        for (&token, values) in tokens.iter().zip(&mut values) {
            self.features.read(token, values)?;
            if self.normalise == Normalise::Speaker {
                let speaker = &self.features.speakers()[self.speaker(token)];
                for ((row, mean), deviation) in values.chunks_mut(FRAMES).zip(speaker.mean).zip(speaker.deviation) {
                    let scale = if deviation > 0.0 { deviation } else { 1.0 };
                    row.iter_mut().for_each(|value| *value = (*value - mean) / scale);
                }
            }
        }
        Ok(values.into_flattened())
    }
}

/// The tokens of each category that a learner may hear.
pub struct Pools {
    pub tokens: Vec<Vec<usize>>,
    pub each: usize,
}

impl Deck for Pools {
    /// No token comes again in an episode until all of its category have come.
    fn deal(&self, dice: &mut Dice) -> Vec<Sound> {
        let mut sounds = Vec::new();
        for (category, pool) in self.tokens.iter().enumerate() {
            let whole = (0..self.each - self.each % pool.len()).map(|place| place % pool.len());
            let places = whole.chain(dice.distinct(self.each % pool.len(), pool.len()));
            sounds.extend(places.map(|place| Sound { token: pool[place], category }));
        }
        dice.shuffle(&mut sounds);
        sounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_episode_has_as_many_of_each_phone_and_repeats_no_token_before_it_must() {
        let pools = Pools { tokens: vec![vec![0, 1, 2, 3], (100..200).collect()], each: 32 };
        let sounds = pools.deal(&mut Dice::new(0, "test"));
        let times = |token| sounds.iter().filter(|it| it.token == token && it.category == token / 100).count();
        assert_eq!((sounds.len(), [0, 1, 2, 3].map(times)), (64, [8; 4]));
        assert_eq!((100..200).filter(|&token| times(token) == 1).count(), 32);
    }
}
