//! Stage 1: a listener learns the phones of its first language, and leaves what stage 2 starts from.

use std::io;

use syrinx_experiments::Report;
use syrinx_experiments::alien::{Dice, Progress};
use syrinx_experiments::song::WEIGHTS_FILE;
use syrinx_experiments::speech::{CATEGORY_PHONES, Ear, FEW, Language, Loss, Model, Parameters, Recordings, Scores};
use syrinx_experiments::tensors::{Damaged, Tensors};
use tch::Device;

use super::descent::{Descent, export_fisher};
use super::listener::Listener;
use crate::cohort::Cohort;

pub struct Childhood<'a> {
    parameters: &'a Parameters,
    seed: u64,
    listener: Listener<'a>,
    descent: Descent,
    progress: Progress,
    /// The training tokens, which have been shuffled `shuffles` times.
    order: Vec<usize>,
    shuffles: usize,
    ordering: Dice,
}

impl<'a> Childhood<'a> {
    pub fn new(parameters: &'a Parameters, recordings: &'a Recordings, seed: u64, device: Device) -> Self {
        let listener = Listener::new(recordings, parameters.channels, recordings.phones(), device);
        listener.initialise(&mut Dice::new(seed, "weights"));
        Self {
            parameters,
            seed,
            descent: Descent::new(&listener, parameters.native_rate.unwrap_or_default()),
            listener,
            progress: Progress::new(parameters.epochs.unwrap_or(0)),
            order: recordings.native(),
            shuffles: 0,
            ordering: Dice::new(seed, "ordering"),
        }
    }

    pub fn restore(&mut self, saved: &Tensors) -> Result<(), Damaged> {
        self.progress.restore(saved).and(self.listener.import("", saved))
    }

    /// For each of the game's categories, up to [`FEW`] training tokens that this listener classifies rightly.
    fn export_examples(&self, tensors: &mut Tensors) -> io::Result<()> {
        let (recordings, mut dice) = (self.listener.recordings, Dice::new(self.seed, "examples"));
        for (category, phone) in CATEGORY_PHONES.iter().enumerate() {
            let (mut tokens, mut chosen) = (recordings.of_category(category), Vec::new());
            dice.shuffle(&mut tokens);
            for chunk in tokens.chunks(64) {
                if chosen.len() < FEW {
                    let marked = chunk.iter().zip(self.listener.is_right(recordings, chunk)?);
                    chosen.extend(marked.filter(|it| it.1).map(|it| *it.0 as u64));
                }
            }
            chosen.truncate(FEW);
            tensors.insert(format!("examples.{phone}"), &[chosen.len()], &chosen);
        }
        Ok(())
    }
}

impl Cohort for Childhood<'_> {
    fn advance(&mut self) {
        while self.shuffles <= self.progress.episode() {
            self.ordering.shuffle(&mut self.order);
            self.shuffles += 1;
        }
        // What does not fill a batch is left out of this epoch.
        let size = self.parameters.batch_size.unwrap_or(1).min(self.order.len());
        let batches = self.order.len() / size;
        let place = self.progress.updates() as usize % batches;
        let tokens = &self.order[place * size..][..size];
        let phones: Vec<_> = tokens.iter().map(|&token| self.listener.recordings.phone(token)).collect();
        let function = self.parameters.loss_function.unwrap_or(Loss::SmoothL1);
        let marks = self.descent.classify(&self.listener, tokens, &phones, function);
        self.progress.add_update(marks.loss);
        self.progress.add_right(marks.right);
        if place + 1 == batches {
            self.progress.end_episode(batches * size);
        }
    }

    fn is_over(&self, _member: usize) -> bool {
        self.progress.is_over()
    }

    fn save(&self, _member: usize) -> Option<Tensors> {
        let mut tensors = Tensors::default();
        self.progress.save(&mut tensors);
        self.listener.export("", &mut tensors);
        Some(tensors)
    }

    /// The weights are always kept, since a later sweep may add runs that start from them.
    fn report(&self, _member: usize) -> io::Result<Report> {
        let (recordings, mut tensors) = (self.listener.recordings, Tensors::default());
        let mut report = Scores { ear: &self.listener, recordings }.report(Model::None, &self.progress, None)?;
        self.listener.export("", &mut tensors);
        if let Some(count) = self.parameters.fisher_tokens {
            let mut tokens = recordings.native();
            Dice::new(self.seed, "fisher").shuffle(&mut tokens);
            export_fisher(&self.listener, &tokens[..count.min(tokens.len())], &mut tensors);
        }
        if recordings.language == Language::English {
            self.export_examples(&mut tensors)?;
        }
        report.artifacts.push((WEIGHTS_FILE.to_owned(), tensors.to_file()?));
        Ok(report)
    }
}
