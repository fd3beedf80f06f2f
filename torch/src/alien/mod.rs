//! `alien` on libtorch: its network, behind the traits that the game's learners ask for.

mod convolution;
mod learners;
mod network;
mod patches;
#[cfg(test)]
mod tests;
mod weights;

use std::io;

use syrinx_experiments::alien::dqn::{self, Agent};
use syrinx_experiments::alien::supervised::{self, Pupil};
use syrinx_experiments::alien::{Parameters, Progress, Shuffled, Stimuli, TOKENS, report};
use syrinx_experiments::song::WEIGHTS_FILE;
use syrinx_experiments::tensors::{Damaged, Tensors};
use syrinx_experiments::{Host, Outcome, Report};
use syrinx_sweep::Value;

use self::learners::WithTargets;
use self::network::Network;
use crate::cohort::{Bench, Cohort, checkpoints, drive};

enum Learners {
    Dqn(Vec<Agent>, WithTargets),
    Supervised(Vec<Pupil>, Network),
}

struct Runs<'a> {
    parameters: &'a Parameters,
    seeds: &'a [u64],
    keep_weights: bool,
    deck: Shuffled,
    learners: Learners,
}

pub fn train(bench: &Bench, condition: &[Value], seeds: &[u64], host: &mut dyn Host) -> io::Result<Vec<Outcome>> {
    let parameters = Parameters::from_values(condition);
    let (stimuli, deck) = (Stimuli::new(&parameters, host)?, Shuffled::training(&parameters));
    let network = Network::new(&parameters, &stimuli, &deck.tokens, seeds, bench.device);
    let learners = match parameters.dqn() {
        Some(settings) => {
            let agents = seeds.iter().map(|&seed| Agent::new(settings, &deck, seed)).collect();
            Learners::Dqn(agents, WithTargets::new(network))
        }
        None => Learners::Supervised(seeds.iter().map(|&it| Pupil::new(parameters.episodes, it)).collect(), network),
    };
    let keep_weights = bench.keep_weights == Some(true);
    let mut runs = Runs { parameters: &parameters, seeds, keep_weights, deck, learners };
    for (member, saved) in checkpoints(seeds, host)?.into_iter().enumerate() {
        saved.map(|saved| runs.restore(member, &saved)).transpose()?;
    }
    drive(&mut runs, seeds, host)
}

impl Runs<'_> {
    fn of(&self, member: usize) -> (&Progress, &Network) {
        match &self.learners {
            Learners::Dqn(agents, networks) => (&agents[member].progress, &networks.online),
            Learners::Supervised(pupils, network) => (&pupils[member].progress, network),
        }
    }

    fn restore(&mut self, member: usize, saved: &Tensors) -> Result<(), Damaged> {
        match &mut self.learners {
            Learners::Dqn(agents, networks) => agents[member].restore(saved).and(networks.restore(member, saved)),
            Learners::Supervised(pupils, network) => pupils[member].restore(saved).and(network.import(member, saved)),
        }
    }
}

impl Cohort for Runs<'_> {
    fn advance(&mut self) {
        match &mut self.learners {
            Learners::Dqn(agents, networks) => dqn::step(agents, networks, &self.deck),
            Learners::Supervised(pupils, network) => {
                supervised::episode(pupils, network, &self.deck, self.parameters.batch_size)
            }
        }
    }

    fn is_over(&self, member: usize) -> bool {
        self.of(member).0.is_over()
    }

    fn save(&self, member: usize) -> Option<Tensors> {
        let mut tensors = Tensors::default();
        match &self.learners {
            Learners::Dqn(agents, networks) => {
                agents[member].save(&mut tensors);
                networks.save(member, &mut tensors);
            }
            Learners::Supervised(pupils, network) => {
                pupils[member].save(&mut tensors);
                network.export(member, &mut tensors);
            }
        }
        Some(tensors)
    }

    fn report(&self, member: usize) -> io::Result<Report> {
        let (progress, network) = self.of(member);
        let outputs = network.table(member, &Vec::from_iter(0..TOKENS));
        let mut report = report(self.parameters, self.seeds[member], progress, &outputs);
        if self.keep_weights {
            let mut tensors = Tensors::default();
            network.export(member, &mut tensors);
            report.artifacts.push((WEIGHTS_FILE.to_owned(), tensors.to_file()?));
        }
        Ok(report)
    }
}
