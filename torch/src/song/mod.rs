//! `song` on libtorch. The environment, the advantages and the record are the native engine's own.

mod learner;
mod network;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;

use syrinx_experiments::song::{Environment, Parameters, PerNote, Phase, Record, WEIGHTS_FILE, first_tutor};
use syrinx_experiments::tensors::{Damaged, Tensors};
use syrinx_experiments::{Host, Level, Outcome, Report};
use syrinx_sweep::Value;

use self::learner::Learner;
use crate::cohort::{Bench, Cohort, checkpoints, drive};

/// Adam's step count is shared, so every member that has not diverged is at the same episode.
struct Runs<'a> {
    parameters: &'a Parameters,
    keep_weights: bool,
    environments: Vec<Environment>,
    records: Vec<Record>,
    learner: Learner,
}

const EPISODE: &str = "episode";

pub fn train(bench: &Bench, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> io::Result<Vec<Outcome>> {
    let (parameters, mut by_episode) = (Parameters::from_values(condition), BTreeMap::<u64, Vec<_>>::new());
    for (place, saved) in checkpoints(seeds, host)?.into_iter().enumerate() {
        let episode = saved.as_ref().map_or(Ok(0), |it| it.scalar(EPISODE)).map_err(io::Error::other)?;
        by_episode.entry(episode).or_default().push((place, saved));
    }
    let (tutor, mut outcomes) = (first_tutor(&parameters, host)?, BTreeMap::new());
    for members in by_episode.into_values().rev() {
        let seeds: Vec<_> = members.iter().map(|(place, _)| seeds[*place]).collect();
        let mut runs = Runs::new(bench, &parameters, &tutor, &seeds);
        for (member, (_, saved)) in members.iter().enumerate() {
            saved.as_ref().map(|saved| runs.restore(member, saved)).transpose().map_err(io::Error::other)?;
        }
        outcomes.extend(members.into_iter().map(|(place, _)| place).zip(drive(&mut runs, &seeds, host)?));
    }
    Ok(outcomes.into_values().collect())
}

impl<'a> Runs<'a> {
    fn new(bench: &Bench, parameters: &'a Parameters, tutor: &PerNote, seeds: &[u64]) -> Self {
        Self {
            parameters,
            keep_weights: bench.keep_weights == Some(true),
            environments: seeds.iter().map(|&seed| Environment::new(Level::new(), parameters, tutor, seed)).collect(),
            records: seeds.iter().map(|_| Record::new(parameters)).collect(),
            learner: Learner::new(parameters, seeds, bench.device),
        }
    }

    fn restore(&mut self, member: usize, saved: &Tensors) -> Result<(), Damaged> {
        self.environments[member].restore(saved)?;
        self.records[member].restore(saved)?;
        self.learner.restore(member, saved)
    }
}

impl Cohort for Runs<'_> {
    fn advance(&mut self) {
        let Parameters { notes, dims, episodes, .. } = *self.parameters;
        let Some((phase, finished)) = self.records.iter().find_map(|it| Some((it.phase()?, it.finished()))) else {
            return;
        };
        let observed = self.learner.observe(self.environments.iter().map(Environment::state));
        let mut output = PerNote::zeros(notes, dims);
        let rows = observed.means.chunks(notes * dims).zip(observed.values.chunks(notes * self.parameters.channels()));
        for ((environment, record), (means, values)) in self.environments.iter_mut().zip(&mut self.records).zip(rows) {
            if !means.iter().chain(values).all(|number| number.is_finite()) {
                record.diverge();
            }
            if record.phase().is_some() {
                output.fill(means);
                environment.sing(&output, finished, phase);
                record.add(environment.episode());
            }
        }
        if phase == Phase::Training {
            self.learner.learn(observed, &Vec::from_iter(self.environments.iter().map(Environment::episode)), finished);
        }
        // ReLU can hide a weight that has overflowed.
        if finished + 1 == episodes {
            for network in self.learner.networks() {
                self.records.iter_mut().zip(network.are_finite()).filter(|it| !it.1).for_each(|it| it.0.diverge());
            }
        }
    }

    fn is_over(&self, member: usize) -> bool {
        self.records[member].phase().is_none()
    }

    fn save(&self, member: usize) -> Option<Tensors> {
        let (record, mut tensors) = (&self.records[member], Tensors::default());
        record.phase()?;
        tensors.insert_scalar(EPISODE, record.finished() as u64);
        record.save(&mut tensors);
        self.environments[member].save(&mut tensors);
        self.learner.save(member, &mut tensors);
        Some(tensors)
    }

    fn report(&self, member: usize) -> io::Result<Report> {
        let mut report = self.records[member].report();
        if self.keep_weights {
            let mut tensors = Tensors::default();
            self.learner.networks().for_each(|network| network.export(member, &mut tensors));
            report.artifacts.push((WEIGHTS_FILE.to_owned(), tensors.to_file()?));
        }
        Ok(report)
    }
}
