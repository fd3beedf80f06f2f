//! A listener that plays the game: from its phone layer and the facing to the value of each action.

use std::collections::BTreeMap;

use syrinx_experiments::alien::Dice;
use syrinx_experiments::alien::dqn::{Goal, QNetworks, Values};
use syrinx_experiments::alien::game::{Action, FACINGS, View};
use syrinx_experiments::tensors::{Damaged, Tensors};
use tch::nn::{self, Linear};
use tch::{Reduction, Tensor};

use super::descent::Descent;
use super::listener::{Listener, draw};
use crate::arrays::{download, upload};

/// Its weights are in its listener's store.
pub struct Head([Linear; 2]);

impl Head {
    pub fn new(listener: &Listener, nodes: usize, hidden: usize, dice: &mut Dice) -> Self {
        let layer = |(place, inputs, outputs): (usize, usize, usize)| {
            let layer =
                nn::linear(listener.store.root() / "head" / place, inputs as i64, outputs as i64, Default::default());
            draw(&layer.ws, &layer.bs, dice);
            layer
        };
        Self([(0, nodes + FACINGS, hidden), (2, hidden, Action::ALL.len())].map(layer))
    }

    /// `logits` has a row for each facing.
    fn values(&self, logits: &Tensor, facings: impl Iterator<Item = usize>) -> Tensor {
        let one_hot: Vec<_> = facings.flat_map(|facing| (0..FACINGS).map(move |it| f32::from(it == facing))).collect();
        let facings = upload(&one_hot, &[one_hot.len() / FACINGS, FACINGS], logits.device());
        Tensor::cat(&[logits.softplus(), facings], 1).apply(&self.0[0]).softplus().apply(&self.0[1]).softplus()
    }
}

pub struct Target<'a> {
    listener: Listener<'a>,
    head: Head,
    /// Between copies it does not change, so each token is heard once.
    known: BTreeMap<usize, [Values; FACINGS]>,
}

impl<'a> Target<'a> {
    pub fn new((listener, head): (Listener<'a>, Head), online: &Listener) -> Self {
        let mut target = Self { listener, head, known: BTreeMap::new() };
        target.copy(online);
        target
    }

    fn copy(&mut self, online: &Listener) {
        self.listener.store.copy(&online.store).expect("they have one shape");
        self.known.clear();
    }

    /// What it knows is saved too: another batch of the same tokens could round otherwise.
    pub fn save(&self, tensors: &mut Tensors) {
        self.listener.export("target.", tensors);
        let (tokens, values): (Vec<_>, Vec<_>) =
            self.known.iter().map(|(token, values)| (*token as u64, *values)).unzip();
        tensors.insert("known.tokens", &[tokens.len()], &tokens);
        tensors.insert("known.values", &[tokens.len(), FACINGS, 3], values.as_flattened().as_flattened());
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        let tokens = tensors.get::<u64>("known.tokens")?.into_iter().map(|token| token as usize);
        self.known = tokens.zip(by_token(&tensors.get("known.values")?)).collect();
        self.listener.import("target.", tensors)
    }
}

fn by_token(values: &[f32]) -> Vec<[Values; FACINGS]> {
    values.as_chunks().0.as_chunks().0.to_vec()
}

/// A cohort of one.
pub struct Player<'a, 'b> {
    pub listener: &'b Listener<'a>,
    pub head: &'b Head,
    pub target: &'b mut Target<'a>,
    pub descent: &'b mut Descent,
}

impl QNetworks for Player<'_, '_> {
    fn values(&mut self, views: &[View]) -> Vec<Values> {
        let logits = self.listener.logits(&self.listener.input(&[views[0].token]));
        download(&self.head.values(&logits, [views[0].facing].into_iter())).as_chunks().0.to_vec()
    }

    fn target_values(&mut self, _member: usize, views: &[View]) -> Vec<Values> {
        let Target { listener, head, known } = self.target;
        let mut new: Vec<_> = views.iter().map(|view| view.token).filter(|token| !known.contains_key(token)).collect();
        new.sort_unstable();
        new.dedup();
        if !new.is_empty() {
            let logits = listener.logits(&listener.input(&new)).repeat_interleave_self_int(FACINGS as i64, 0, None);
            let values = head.values(&logits, (0..new.len() * FACINGS).map(|row| row % FACINGS));
            known.extend(new.into_iter().zip(by_token(&download(&values))));
        }
        views.iter().map(|view| known[&view.token][view.facing]).collect()
    }

    fn learn(&mut self, batches: &[Vec<Goal>]) -> Vec<f32> {
        let (batch, device) = (&batches[0], self.listener.store.device());
        let tokens: Vec<_> = batch.iter().map(|goal| goal.view.token).collect();
        let actions =
            upload(&batch.iter().map(|goal| goal.action as i64).collect::<Vec<_>>(), &[batch.len(), 1], device);
        let goals = upload(&batch.iter().map(|goal| goal.value).collect::<Vec<_>>(), &[batch.len(), 1], device);
        vec![self.descent.step(|| {
            let values =
                self.head.values(&self.listener.training_logits(&tokens), batch.iter().map(|goal| goal.view.facing));
            values.gather(1, &actions, false).smooth_l1_loss(&goals, Reduction::Mean, 1.0)
        })]
    }

    fn copy_to_target(&mut self, _member: usize) {
        self.target.copy(self.listener);
    }
}
