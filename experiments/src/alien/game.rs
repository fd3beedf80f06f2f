//! The game: a sound announces an unseen alien, and the ship must turn to it and shoot.

use syrinx_sweep::choices;

use super::Dice;
use crate::tensors::{Damaged, Tensors};

/// Clockwise from north.
pub const FACINGS: usize = 8;
/// Their aliens are at north, east, south and west.
pub const CATEGORIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Left,
    Right,
    Shoot,
}

impl Action {
    pub const ALL: [Action; 3] = [Action::Left, Action::Right, Action::Shoot];
}

choices! {
    pub enum Shots {
        /// A miss ends the token.
        One = "one",
        Many = "many",
    }
}

choices! {
    pub enum Start {
        Random = "random",
        North = "north",
    }
}

choices! {
    /// What ends the sum of future rewards.
    pub enum Terminal {
        Episode = "episode",
        Token = "token",
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Steps before an alien gets away.
    pub presentations: usize,
    pub shots: Shots,
    pub start: Start,
    pub terminal: Terminal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sound {
    /// Its place among the experiment's stimuli.
    pub token: usize,
    pub category: usize,
}

/// Chooses the sounds of an episode: at least one.
pub trait Deck {
    fn deal(&self, dice: &mut Dice) -> Vec<Sound>;
}

/// All that the player is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    pub token: usize,
    pub facing: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    pub view: View,
    pub action: Action,
    /// It pays 1, and nothing else pays.
    pub hit: bool,
    /// `None` after a terminal step.
    pub next: Option<View>,
}

/// One episode.
pub struct Game {
    rules: Rules,
    sounds: Vec<Sound>,
    place: usize,
    shown: usize,
    facing: usize,
}

impl Game {
    pub fn new(rules: Rules, deck: &dyn Deck, dice: &mut Dice) -> Self {
        let (sounds, facing) = (deck.deal(dice), dice.below(FACINGS));
        Self { rules, sounds, place: 0, shown: 0, facing: if rules.start == Start::Random { facing } else { 0 } }
    }

    pub fn sounds(&self) -> &[Sound] {
        &self.sounds
    }

    /// `None` once the episode is over.
    pub fn view(&self) -> Option<View> {
        self.sounds.get(self.place).map(|sound| View { token: sound.token, facing: self.facing })
    }

    /// Only while there is a [`Self::view`].
    pub fn play(&mut self, action: Action) -> Transition {
        let Sound { token, category } = self.sounds[self.place];
        let view = View { token, facing: self.facing };
        match action {
            Action::Left => self.facing = (self.facing + FACINGS - 1) % FACINGS,
            Action::Right => self.facing = (self.facing + 1) % FACINGS,
            Action::Shoot => {}
        }
        self.shown += 1;
        let hit = action == Action::Shoot && self.facing == category * FACINGS / CATEGORIES;
        let spent = action == Action::Shoot && self.rules.shots == Shots::One;
        let token_is_over = hit || spent || self.shown == self.rules.presentations;
        if token_is_over {
            (self.place, self.shown) = (self.place + 1, 0);
        }
        let is_terminal = token_is_over && self.rules.terminal == Terminal::Token;
        Transition { view, action, hit, next: self.view().filter(|_| !is_terminal) }
    }

    pub fn save(&self, tensors: &mut Tensors) {
        let sounds: Vec<_> = self.sounds.iter().map(|it| (it.token * CATEGORIES + it.category) as u64).collect();
        tensors.insert("game.sounds", &[sounds.len()], &sounds);
        tensors.insert("game.position", &[3], &[self.place, self.shown, self.facing].map(|it| it as u64));
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        let sound = |packed: u64| Sound { token: packed as usize / CATEGORIES, category: packed as usize % CATEGORIES };
        self.sounds = tensors.get("game.sounds")?.into_iter().map(sound).collect();
        let mut position = [0u64; 3];
        tensors.copy_to("game.position", &mut position)?;
        [self.place, self.shown, self.facing] = position.map(|it| it as usize);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An alien in the east, then one in the north.
    struct Two;

    impl Deck for Two {
        fn deal(&self, _dice: &mut Dice) -> Vec<Sound> {
            vec![Sound { token: 7, category: 1 }, Sound { token: 9, category: 0 }]
        }
    }

    #[test]
    fn the_rules_hold_at_their_edges() {
        use {Shots::*, Terminal::*};
        for (case, shots, terminal, moves, hit, next) in [
            ("left wraps round", Many, Episode, "L", false, Some((7, 7))),
            ("a hit keeps the facing", Many, Episode, "RRS", true, Some((9, 2))),
            ("a miss keeps the token", Many, Episode, "RS", false, Some((7, 1))),
            ("a miss spends the only shot", One, Episode, "RS", false, Some((9, 1))),
            ("the seventh step", Many, Episode, "SSSSSSS", false, Some((7, 0))),
            ("the eighth step", Many, Episode, "SSSSSSSR", false, Some((9, 1))),
            ("a hit on the eighth step", Many, Episode, "SSSSSRRS", true, Some((9, 2))),
            ("the episode's last step", Many, Episode, "RRSLLS", true, None),
            ("a token's last step", Many, Token, "RRS", true, None),
        ] {
            let rules = Rules { presentations: 8, shots, start: Start::North, terminal };
            let mut game = Game::new(rules, &Two, &mut Dice::new(0, "test"));
            let played: Vec<_> = moves.chars().map(|it| game.play(Action::ALL["LRS".find(it).unwrap()])).collect();
            let last = played.last().unwrap();
            assert_eq!((last.hit, last.next.map(|it| (it.token, it.facing))), (hit, next), "{case}");
        }
    }
}
