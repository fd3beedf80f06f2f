//! Stage 2: a native listener gains two nodes, and learns English sounds from the game or from labels.

use std::io::{self, Read, Seek};

use syrinx_experiments::alien::dqn::{self, Agent};
use syrinx_experiments::alien::game::{CATEGORIES, Sound};
use syrinx_experiments::alien::supervised::{self, Classifiers, Marks, Pupil};
use syrinx_experiments::alien::{Dice, Progress};
use syrinx_experiments::song::WEIGHTS_FILE;
use syrinx_experiments::speech::{
    CATEGORY_PHONES, FEW, Loss, Native, Parameters, Pools, Recordings, Scores, Tokens, dqn_settings, listener_of,
};
use syrinx_experiments::tensors::{Damaged, Tensors};
use syrinx_experiments::{Host, Report};
use syrinx_sweep::Value;

use super::descent::Descent;
use super::listener::Listener;
use super::player::{Head, Player, Target};
use crate::cohort::{Bench, Cohort};

/// For English r and l. A Japanese listener's own tap is neither.
const NEW_NODES: usize = 2;

enum Learner<'a> {
    Dqn(Box<Agent>, Head, Box<Target<'a>>),
    Supervised(Pupil),
}

pub struct Lessons<'a> {
    parameters: Parameters,
    keep_weights: bool,
    abx_before: f64,
    listener: Listener<'a>,
    descent: Descent,
    deck: Pools,
    learner: Learner<'a>,
}

impl<'a> Lessons<'a> {
    pub fn new(
        bench: &Bench,
        condition: &[Value],
        recordings: &'a Recordings,
        seed: u64,
        host: &mut dyn Host,
    ) -> io::Result<Self> {
        let (parameters, settings) = (Parameters::from_values(condition), dqn_settings(condition));
        let mut left_by = |native| -> io::Result<Tensors> {
            let (mut blob, mut bytes) =
                (host.artifact(&listener_of(condition, native), seed, WEIGHTS_FILE)?, Vec::new());
            blob.rewind()?;
            blob.read_to_end(&mut bytes)?;
            Ok(Tensors::from_file(&bytes)?)
        };
        let categories = 0..if settings.is_some() { CATEGORIES } else { NEW_NODES };
        let tokens = match parameters.tokens {
            Some(Tokens::Four) => examples(&left_by(Native::English)?, categories)?,
            _ => categories.map(|category| recordings.of_category(category)).collect(),
        };
        let deck = Pools { tokens, each: parameters.tokens_each.unwrap_or_default() };

        let (stored, nodes) = (left_by(parameters.native)?, recordings.phones() + NEW_NODES);
        let native = Listener::new(recordings, parameters.channels, recordings.phones(), bench.device);
        native.import("", &stored)?;
        let mut listener = Listener::new(recordings, parameters.channels, nodes, bench.device);
        listener.initialise(&mut Dice::new(seed, "new nodes"));
        let grown = listener.named();
        native.named().iter().for_each(|(name, old)| grown[name].narrow(0, 0, old.size()[0]).copy_(old));
        listener.freeze(parameters.frozen_layers.unwrap_or_default());

        let head =
            |of: &Listener| Head::new(of, nodes, parameters.hidden.unwrap_or_default(), &mut Dice::new(seed, "head"));
        let learner = match settings {
            Some(settings) => {
                let twin = Listener::new(recordings, parameters.channels, nodes, bench.device);
                let (own, twins) = (head(&listener), head(&twin));
                Learner::Dqn(
                    Agent::new(settings, &deck, seed).into(),
                    own,
                    Target::new((twin, twins), &listener).into(),
                )
            }
            None => Learner::Supervised(Pupil::new(parameters.episodes.unwrap_or_default(), seed)),
        };
        let mut descent = Descent::new(&listener, parameters.learning_rate.unwrap_or_default());
        descent.consolidate(&listener, &native, &stored, parameters.ewc.unwrap_or_default())?;
        let (abx_before, keep_weights) = (Scores { ear: &native, recordings }.abx()?, bench.keep_weights == Some(true));
        Ok(Self { parameters, keep_weights, abx_before, listener, descent, deck, learner })
    }

    fn progress(&self) -> &Progress {
        match &self.learner {
            Learner::Dqn(agent, ..) => &agent.progress,
            Learner::Supervised(pupil) => &pupil.progress,
        }
    }

    pub fn restore(&mut self, saved: &Tensors) -> Result<(), Damaged> {
        self.listener.import("", saved)?;
        match &mut self.learner {
            Learner::Dqn(agent, _, target) => agent.restore(saved).and(target.restore(saved)),
            Learner::Supervised(pupil) => pupil.restore(saved),
        }
    }
}

fn examples(english: &Tensors, categories: std::ops::Range<usize>) -> io::Result<Vec<Vec<usize>>> {
    let of_phone = |phone: &&str| match english.get::<u64>(&format!("examples.{phone}"))? {
        tokens if tokens.len() == FEW => Ok(tokens.into_iter().map(|token| token as usize).collect()),
        tokens => Err(io::Error::other(format!(
            "the English listener classifies only {} tokens of {phone} rightly, and {FEW} are needed: raise `epochs` or `native_rate`",
            tokens.len()
        ))),
    };
    CATEGORY_PHONES[categories].iter().map(of_phone).collect()
}

struct Class<'a>(&'a Listener<'a>, &'a mut Descent);

impl Classifiers for Class<'_> {
    fn learn(&mut self, batches: &[&[Sound]]) -> Vec<Marks> {
        let first_new = self.0.recordings.phones();
        let (tokens, nodes): (Vec<_>, Vec<_>) = batches[0].iter().map(|it| (it.token, first_new + it.category)).unzip();
        vec![self.1.classify(self.0, &tokens, &nodes, Loss::SmoothL1)]
    }
}

impl Cohort for Lessons<'_> {
    fn advance(&mut self) {
        let Self { listener, descent, deck, .. } = self;
        match &mut self.learner {
            Learner::Dqn(agent, head, target) => {
                dqn::step(std::slice::from_mut(agent), &mut Player { listener, head, target, descent }, deck)
            }
            Learner::Supervised(pupil) => {
                let size = self.parameters.batch_size.unwrap_or(1);
                supervised::episode(std::slice::from_mut(pupil), &mut Class(listener, descent), deck, size)
            }
        }
    }

    fn is_over(&self, _member: usize) -> bool {
        self.progress().is_over()
    }

    fn save(&self, _member: usize) -> Option<Tensors> {
        let mut tensors = Tensors::default();
        self.listener.export("", &mut tensors);
        match &self.learner {
            Learner::Dqn(agent, _, target) => {
                agent.save(&mut tensors);
                target.save(&mut tensors);
            }
            Learner::Supervised(pupil) => pupil.save(&mut tensors),
        }
        Some(tensors)
    }

    fn report(&self, _member: usize) -> io::Result<Report> {
        let scores = Scores { ear: &self.listener, recordings: self.listener.recordings };
        let mut report = scores.report(self.parameters.model, self.progress(), Some(self.abx_before))?;
        if self.keep_weights {
            let mut tensors = Tensors::default();
            self.listener.export("", &mut tensors);
            report.artifacts.push((WEIGHTS_FILE.to_owned(), tensors.to_file()?));
        }
        Ok(report)
    }
}
