//! Deep Q-learning (Mnih et al.) of the game: act ε-greedily, remember, and make one update a step.
//!
//! Several seeds, the *members* of a cohort, step together so that an engine can batch their networks.

use syrinx_sweep::Invalid;

use super::game::{Action, Deck, Game, Rules, Transition, View};
use super::replay::Replay;
use super::{Dice, Progress};
use crate::tensors::{Damaged, Tensors};

/// In the order of [`Action::ALL`].
pub type Values = [f32; 3];

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub rules: Rules,
    pub episodes: usize,
    /// The chance that a hit is paid. One that is not is remembered as a miss that ended the token.
    pub reward_probability: f64,
    pub gamma: f32,
    pub batch_size: usize,
    pub memory: usize,
    /// The target network is copied after the first episode, and then after every this many.
    pub target_interval: usize,
    pub epsilon_start: f64,
    pub epsilon_floor: f64,
    /// Episodes in which ε's excess over its floor falls by a factor of e.
    pub epsilon_decay: f64,
}

impl Settings {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.memory >= self.batch_size {
            return Ok(());
        }
        let problem = format!("a memory of {} never holds a batch of {}", self.memory, self.batch_size);
        Err(Invalid::new(&["memory", "batch_size"], problem, "raise `memory` or lower `batch_size`"))
    }
}

/// What an action's value should have been.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub view: View,
    pub action: Action,
    pub value: f32,
}

/// A network and a target network for each member. The target starts as a copy.
pub trait QNetworks {
    /// Of one view for each member, in evaluation mode.
    fn values(&mut self, views: &[View]) -> Vec<Values>;

    fn target_values(&mut self, member: usize, views: &[View]) -> Vec<Values>;

    /// Updates each member on its batch, and returns the losses. One whose batch is empty stays as it is.
    fn learn(&mut self, batches: &[Vec<Goal>]) -> Vec<f32>;

    fn copy_to_target(&mut self, member: usize);
}

/// The first of the best, as PyTorch's `argmax` has it.
pub fn best(outputs: &[f32]) -> usize {
    (0..outputs.len()).fold(0, |best, place| if outputs[place] > outputs[best] { place } else { best })
}

/// All of one member but its networks.
pub struct Agent {
    settings: Settings,
    game: Game,
    memory: Replay,
    dealing: Dice,
    exploring: Dice,
    sampling: Dice,
    /// `None` if every hit is paid.
    paying: Option<Dice>,
    pub progress: Progress,
}

/// One step of the game, and one update, for each agent that has not finished.
pub fn step(agents: &mut [Agent], networks: &mut dyn QNetworks, deck: &dyn Deck) {
    let explored: Vec<_> = agents.iter_mut().map(Agent::explore).collect();
    let views: Vec<_> = agents.iter().map(|agent| agent.game.view().unwrap_or_default()).collect();
    let values = if explored.contains(&None) { networks.values(&views) } else { Vec::new() };

    let mut batches = vec![Vec::new(); agents.len()];
    for (member, agent) in agents.iter_mut().enumerate().filter(|(_, agent)| !agent.progress.is_over()) {
        let transition = agent.game.play(explored[member].unwrap_or_else(|| Action::ALL[best(&values[member])]));
        agent.progress.add_right(transition.hit.into());
        let hit = transition.hit && agent.is_paid();
        agent.memory.push(Transition { hit, ..transition });
        let sample = agent.memory.sample(agent.settings.batch_size, &mut agent.sampling);
        let nexts: Vec<_> = sample.iter().map(|it| it.next.unwrap_or(it.view)).collect();
        let later = networks.target_values(member, &nexts);
        batches[member] = sample.iter().zip(later).map(|(it, later)| goal(it, later, agent.settings.gamma)).collect();
    }

    let losses = if batches.iter().all(Vec::is_empty) { Vec::new() } else { networks.learn(&batches) };
    for (member, agent) in agents.iter_mut().enumerate().filter(|(_, agent)| !agent.progress.is_over()) {
        if !batches[member].is_empty() {
            agent.progress.add_update(losses[member]);
        }
        if agent.game.view().is_none() {
            if agent.progress.episode().is_multiple_of(agent.settings.target_interval) {
                networks.copy_to_target(member);
            }
            agent.progress.end_episode(agent.game.sounds().len());
            agent.game = Game::new(agent.settings.rules, deck, &mut agent.dealing);
        }
    }
}

fn goal(transition: &Transition, later: Values, gamma: f32) -> Goal {
    let future = transition.next.map_or(0.0, |_| gamma * later[best(&later)]);
    Goal { view: transition.view, action: transition.action, value: f32::from(u8::from(transition.hit)) + future }
}

impl Agent {
    pub fn new(settings: Settings, deck: &dyn Deck, seed: u64) -> Self {
        let mut dealing = Dice::new(seed, "dealing");
        Self {
            settings,
            game: Game::new(settings.rules, deck, &mut dealing),
            memory: Replay::new(settings.memory),
            dealing,
            exploring: Dice::new(seed, "exploring"),
            sampling: Dice::new(seed, "sampling"),
            paying: (settings.reward_probability < 1.0).then(|| Dice::new(seed, "paying")),
            progress: Progress::new(settings.episodes),
        }
    }

    /// A random action, with probability ε.
    fn explore(&mut self) -> Option<Action> {
        let Settings { epsilon_start, epsilon_floor, epsilon_decay, .. } = self.settings;
        let fall = libm::exp(-(self.progress.episode() as f64) / epsilon_decay);
        let epsilon = epsilon_floor + (epsilon_start - epsilon_floor) * fall;
        (self.exploring.fraction() < epsilon).then(|| Action::ALL[self.exploring.below(Action::ALL.len())])
    }

    fn is_paid(&mut self) -> bool {
        self.paying.as_mut().is_none_or(|dice| dice.fraction() < self.settings.reward_probability)
    }

    pub fn save(&self, tensors: &mut Tensors) {
        self.game.save(tensors);
        self.memory.save(tensors);
        self.progress.save(tensors);
        [&self.dealing, &self.exploring, &self.sampling]
            .into_iter()
            .chain(&self.paying)
            .for_each(|dice| dice.save(tensors));
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        self.game.restore(tensors)?;
        self.memory.restore(tensors)?;
        self.progress.restore(tensors)?;
        [&mut self.dealing, &mut self.exploring, &mut self.sampling]
            .into_iter()
            .chain(&mut self.paying)
            .try_for_each(|it| it.restore(tensors))
    }
}

#[cfg(test)]
mod tests {
    use super::super::game::FACINGS;
    use super::super::{Parameters, Shuffled, TOKENS};
    use super::*;

    /// Q-learning in a table, whose fixed point is known.
    struct Table {
        values: Vec<[Values; FACINGS]>,
        target: Vec<[Values; FACINGS]>,
        copies: usize,
    }

    impl QNetworks for Table {
        fn values(&mut self, views: &[View]) -> Vec<Values> {
            views.iter().map(|view| self.values[view.token][view.facing]).collect()
        }

        fn target_values(&mut self, _member: usize, views: &[View]) -> Vec<Values> {
            views.iter().map(|view| self.target[view.token][view.facing]).collect()
        }

        fn learn(&mut self, batches: &[Vec<Goal>]) -> Vec<f32> {
            for Goal { view, action, value } in &batches[0] {
                let held = &mut self.values[view.token][view.facing][*action as usize];
                *held += 0.02 * (value - *held);
            }
            vec![0.0]
        }

        fn copy_to_target(&mut self, _member: usize) {
            self.target = self.values.clone();
            self.copies += 1;
        }
    }

    fn learner(reward_probability: f64) -> ([Agent; 1], Table, Shuffled) {
        let parameters = Parameters::with(&[
            ("episodes", 41.into()),
            ("terminal", "token".into()),
            ("presentations", 1000.into()),
            ("epsilon_decay", 20.0.into()),
            ("reward_probability", reward_probability.into()),
        ]);
        let (deck, zeros) = (Shuffled::training(&parameters), vec![[[0.0; 3]; FACINGS]; TOKENS]);
        let table = Table { values: zeros.clone(), target: zeros, copies: 0 };
        ([Agent::new(parameters.dqn().unwrap(), &deck, 0)], table, deck)
    }

    #[test]
    fn a_table_learns_the_discounted_reward() {
        let (mut agents, mut table, deck) = learner(1.0);
        let mut steps = 0;
        while !agents[0].progress.is_over() {
            step(&mut agents, &mut table, &deck);
            steps += 1;
        }
        assert_eq!((table.copies, agents[0].progress.updates()), (9, steps - 31));
        // Token 0's alien is in the north.
        for (facing, action, expected) in [(0, Action::Shoot, 1.0), (1, Action::Left, 0.9), (6, Action::Right, 0.81)] {
            let values = table.values[0][facing];
            assert_eq!(best(&values), action as usize);
            assert!((values[action as usize] - expected).abs() < 0.01, "facing {facing}: {values:?}");
        }
    }

    #[test]
    fn a_hit_that_is_seldom_paid_is_worth_its_chance_and_still_counts() {
        let (mut agents, mut table, deck) = learner(0.25);
        while !agents[0].progress.is_over() {
            step(&mut agents, &mut table, &deck);
        }
        let hits = deck.tokens.iter().map(|&token| table.values[token][token / 11 * 2][Action::Shoot as usize]);
        let worth = hits.sum::<f32>() / deck.tokens.len() as f32;
        assert!((worth - 0.25).abs() < 0.05, "{worth}");
        assert!(agents[0].progress.curve("share", None).columns[1].1.iter().all(|share| share.unwrap() > 0.9));
    }

    #[test]
    fn payments_go_on_from_a_checkpoint() {
        let ([mut first], [mut second], mut saved) = (learner(0.5).0, learner(0.5).0, Tensors::default());
        let payments = |agent: &mut Agent| [(); 64].map(|()| agent.is_paid());
        payments(&mut first);
        first.save(&mut saved);
        second.restore(&saved).unwrap();
        assert_eq!(payments(&mut first), payments(&mut second));
    }
}
