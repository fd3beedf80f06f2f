//! The decision rule: every pair takes one seed at a time, and Holm's method is applied after each.

use ahash::AHashMap;
use syrinx_sweep::file::Extreme;
use syrinx_sweep::{ConditionId, Point};

use super::{Design, Pair, Results};
use crate::stats::adjust::Adjustment;
use crate::stats::betting::Evidence;

/// A pair that has had this many seeds and not one difference gets no more.
const MOST_SEEDS_WITHOUT_VALUES: u32 = 20;

/// Why a pair takes no more seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Decided,
    Maximum,
    /// A run with this seed failed. To skip it would let luck choose the sample, since a retry may succeed.
    Failed(u64),
    NoValues,
    /// Through a third of the maximum. By the rule of three, the rest would then hold at most about six seeds that do
    /// not tie, and no decision at 0.05 is possible with fewer than seven.
    AllTied,
    /// Only for a pair that the sweep did not name, and so ran no seeds for.
    NoMoreSeeds,
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// `None` while it wants more.
    pub stop: Option<Stop>,
    /// Those that it has used, with or without a difference.
    pub seeds: u32,
    pub evidence: Evidence,
    /// Seeds without a difference because a value is null, or NaN.
    pub null: u32,
    pub nan: u32,
}

#[derive(Clone, Debug)]
pub struct Decisions {
    pub design: Design,
    /// In the order of the design's pairs.
    pub standings: Vec<Standing>,
    wanted: AHashMap<ConditionId, u32>,
}

impl Design {
    /// The seeds after which a pair would be decided if one side won every time by a wide margin.
    pub fn fewest_seeds(&self) -> u64 {
        let mut evidence = Evidence::default();
        while evidence.p() * self.family() as f64 > self.alpha {
            evidence.add(1.0);
        }
        evidence.differences().count() as u64
    }

    pub(super) fn family(&self) -> usize {
        self.pairs.len() + self.withdrawn.len()
    }

    fn first_round(&self) -> u32 {
        self.first.min(self.seeds.count() as u32)
    }

    /// Goes through the rounds, as far as one whose runs have not all finished or failed.
    pub fn replay(&self, results: &Results) -> Decisions {
        let mut decisions = Decisions::start(self);
        let (mut start, mut end, most) = (0, self.first_round(), self.seeds.count() as u32);
        while !decisions.is_over() {
            let open = self.pairs.iter().zip(&decisions.standings).filter(|(_, it)| it.stop.is_none());
            decisions.wanted.extend(open.flat_map(|(pair, _)| &pair.sides).map(|side| (side.condition, end)));
            let is_settled = |condition| {
                (start..end).all(|place| results.is_settled(Point { condition, seed: self.seeds.nth(place) }))
            };
            if !decisions.wanted.iter().all(|(&condition, &seeds)| seeds < end || is_settled(condition)) {
                break;
            }
            decisions.play(start..end, results);
            (start, end) = (end, end.saturating_add(self.step.max(end / 5)).min(most));
        }
        decisions
    }

    /// Uses whichever seeds each pair has, up to the first that it lacks.
    pub(crate) fn explore(&self, results: &Results) -> Decisions {
        let mut decisions = Decisions::start(self);
        decisions.play(0..self.seeds.count() as u32, results);
        decisions
    }
}

impl Decisions {
    fn start(design: &Design) -> Self {
        Self {
            design: design.clone(),
            standings: vec![Standing::default(); design.pairs.len()],
            wanted: AHashMap::new(),
        }
    }

    fn play(&mut self, places: std::ops::Range<u32>, results: &Results) {
        let Self { design, standings, .. } = self;
        let patience = (design.seeds.count().div_ceil(3) as u32).max(MOST_SEEDS_WITHOUT_VALUES);
        for place in places {
            let mut is_moving = false;
            for (pair, standing) in design.pairs.iter().zip(&mut *standings).filter(|it| it.1.stop.is_none()) {
                standing.take(pair, design.seeds.nth(place), results);
                if standing.stop.is_none() && u64::from(standing.seeds) == design.seeds.count() {
                    standing.stop = Some(Stop::Maximum);
                }
                if standing.stop.is_none()
                    && standing.seeds == patience
                    && standing.evidence.differences().all(|it| it == 0.0)
                {
                    standing.stop = Some(Stop::AllTied);
                }
                is_moving = true;
            }
            if !is_moving {
                return;
            }
            // Each decision passes its share of alpha on, which may decide others, stopped ones too.
            loop {
                let decided = standings.iter().filter(|it| it.is_decided()).count();
                let threshold = design.alpha / (design.family() - decided) as f64;
                let passing = standings.iter_mut().filter(|it| !it.is_decided() && it.evidence.p() <= threshold);
                if passing.map(|it| it.stop = Some(Stop::Decided)).count() == 0 {
                    break;
                }
            }
        }
    }

    /// Whether no pair wants more seeds.
    pub fn is_over(&self) -> bool {
        self.standings.iter().all(|it| it.stop.is_some())
    }

    /// Whether a higher maximum would go on with some pair.
    pub fn is_held_by_maximum(&self) -> bool {
        self.standings.iter().any(|it| matches!(it.stop, Some(Stop::Maximum | Stop::AllTied)))
    }

    /// How many of the seeds, from the first, a condition is to have so far.
    pub fn seeds_wanted(&self, condition: Option<ConditionId>) -> u32 {
        condition.and_then(|it| self.wanted.get(&it)).copied().unwrap_or(self.design.first_round())
    }

    pub(super) fn adjusted(&self) -> Vec<f64> {
        let mut p: Vec<f64> = self.standings.iter().map(|it| it.evidence.p()).collect();
        p.resize(self.design.family(), 1.0);
        Adjustment::Holm.apply(&p)
    }
}

impl Standing {
    pub fn is_decided(&self) -> bool {
        self.stop == Some(Stop::Decided)
    }

    fn take(&mut self, pair: &Pair, seed: u64, results: &Results) {
        let points = pair.sides.each_ref().map(|side| Point { condition: side.condition, seed });
        let [Some(a), Some(b)] = points.map(|point| results.row(point)) else {
            let has_failed = points.iter().any(|&point| results.row(point).is_none() && results.is_settled(point));
            self.stop = Some(if has_failed { Stop::Failed(seed) } else { Stop::NoMoreSeeds });
            return;
        };
        self.seeds += 1;
        let cell = |side: usize, name: &str| [a, b][side][results.column(name)?];
        // Times are known on both sides only up to the shorter run's end.
        let horizon = (0..2).filter_map(|side| cell(side, pair.sides[side].censored_at.as_ref()?)).reduce(f64::min);
        let value = |side: usize| match (cell(side, &pair.sides[side].metric), horizon, pair.nan) {
            (time, Some(horizon), _) => Some(time.map_or(horizon, |time| time.min(horizon))),
            (Some(value), _, Some(Extreme::Lowest)) if value.is_nan() => Some(f64::NEG_INFINITY),
            (Some(value), _, Some(Extreme::Highest)) if value.is_nan() => Some(f64::INFINITY),
            (value, ..) => value,
        };
        let values = [value(0), value(1)];
        let [a, b] = values.map(|it| it.unwrap_or(f64::NAN));
        self.null += u32::from(values.contains(&None));
        self.nan += u32::from(!values.contains(&None) && (a.is_nan() || b.is_nan()));
        // To leave out a seed that only one side lacks would flatter that side.
        if !(a.is_nan() && b.is_nan()) {
            self.evidence.add(if a == b { 0.0 } else { a - b });
        }
        if self.seeds == MOST_SEEDS_WITHOUT_VALUES && self.null + self.nan == self.seeds {
            self.stop = Some(Stop::NoValues);
        }
    }
}
