//! The network as each of the two learners uses it.

use syrinx_experiments::alien::dqn::{Goal, QNetworks, Values, best};
use syrinx_experiments::alien::game::{CATEGORIES, FACINGS, Sound, View};
use syrinx_experiments::alien::supervised::{Classifiers, Marks};
use syrinx_experiments::tensors::{Damaged, Tensors};

use super::network::{Example, Network};

const TARGET: &str = "target";

pub struct WithTargets {
    pub online: Network,
    /// Between copies, a target network is a table of training tokens by facings.
    targets: Vec<Vec<Values>>,
}

impl WithTargets {
    pub fn new(online: Network) -> Self {
        let mut networks = Self { targets: vec![Vec::new(); online.members], online };
        (0..networks.targets.len()).for_each(|member| networks.copy_to_target(member));
        networks
    }

    pub fn save(&self, member: usize, tensors: &mut Tensors) {
        self.online.export(member, tensors);
        tensors.insert(TARGET, &[self.online.trained.len(), FACINGS, 3], self.targets[member].as_flattened());
    }

    pub fn restore(&mut self, member: usize, tensors: &Tensors) -> Result<(), Damaged> {
        self.online.import(member, tensors)?;
        tensors.copy_to(TARGET, self.targets[member].as_flattened_mut())
    }
}

impl QNetworks for WithTargets {
    fn values(&mut self, views: &[View]) -> Vec<Values> {
        self.online.evaluate(views).as_chunks().0.to_vec()
    }

    fn target_values(&mut self, member: usize, views: &[View]) -> Vec<Values> {
        let place = |view: &View| self.online.trained.partition_point(|&it| it < view.token) * FACINGS + view.facing;
        views.iter().map(|view| self.targets[member][place(view)]).collect()
    }

    fn learn(&mut self, batches: &[Vec<Goal>]) -> Vec<f32> {
        let example = |goal: &Goal| Example {
            view: goal.view,
            goals: std::array::from_fn(|output| (output == goal.action as usize).then_some(goal.value)),
        };
        let batches: Vec<Vec<_>> = batches.iter().map(|batch| batch.iter().map(example).collect()).collect();
        let outputs = self.online.learn(&batches);
        let loss = |(batch, outputs): (&Vec<Example>, &[f32])| {
            batch.iter().zip(outputs.chunks(3)).map(|(it, outputs)| it.loss(outputs)).sum::<f32>() / batch.len() as f32
        };
        batches.iter().zip(outputs.chunks(outputs.len() / batches.len())).map(loss).collect()
    }

    fn copy_to_target(&mut self, member: usize) {
        self.targets[member] = self.online.table(member, &self.online.trained).as_chunks().0.to_vec();
    }
}

impl Classifiers for Network {
    fn learn(&mut self, batches: &[&[Sound]]) -> Vec<Marks> {
        let example = |sound: &Sound| Example {
            view: View { token: sound.token, facing: 0 },
            goals: std::array::from_fn(|output| Some(if output == sound.category { 1.0 } else { 0.0 })),
        };
        let batches: Vec<Vec<_>> = batches.iter().map(|batch| batch.iter().map(example).collect()).collect();
        let outputs = Network::learn(self, &batches);
        let marks = |(batch, outputs): (&Vec<Example>, &[f32])| {
            let rows = || batch.iter().zip(outputs.chunks(CATEGORIES));
            Marks {
                loss: rows().map(|(it, outputs)| it.loss(outputs)).sum::<f32>() / (batch.len() * CATEGORIES) as f32,
                right: rows().filter(|(it, outputs)| it.goals[best(outputs)] == Some(1.0)).count(),
            }
        };
        batches.iter().zip(outputs.chunks(outputs.len() / batches.len())).map(marks).collect()
    }
}
