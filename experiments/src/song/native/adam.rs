//! Adam (Kingma and Ba), rearranged to cost three multiply-adds, a root and half a division for each weight.
//!
//! Instead of decaying, the sum of squares is fed gradients that grow by 1/√β₂ a step, and is scaled back now and then.
//! With that scale s, m = (1 − β₁)·`mean`/s and v = (1 − β₂)·`square`/s². The constants and both bias corrections fold
//! into [`Step`], so the update is Adam's, ε included, to rounding.

use fearless_simd::prelude::*;

use super::pair::Pair;
use crate::song::Parameters;
use crate::tensors::{Damaged, Tensors};

/// A unit that stops firing has moments that decay into subnormal numbers, which some CPUs take 100 cycles over.
/// Rescaling sets those below these floors to zero: too small to show beside ε, and too large to turn subnormal before
/// the next time.
const MEAN_FLOOR: f32 = 1e-20;
const SQUARE_FLOOR: f32 = 1e-31;

/// Neither moment decays by more than this factor between rescalings, unless that would take under [`SHORTEST_CYCLE`].
const MOST_DECAY: f64 = 1e-6;
const SHORTEST_CYCLE: u64 = 8;
const LONGEST_CYCLE: u64 = 128;

#[derive(Clone, Copy)]
pub struct Moments<S: Simd> {
    pub mean: Pair<S>,
    pub square: Pair<S>,
}

/// What changes from step to step, the same for every weight.
pub struct Schedule {
    learning_rate: f64,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
    growth: f64,
    cycle: u64,
    steps: u64,
    scale: f64,
    /// 1 − β₁ᵗ and 1 − β₂ᵗ, each divided by 1 − β.
    corrections: [f64; 2],
}

#[derive(Clone, Copy)]
pub struct Step {
    /// Gradients are multiplied by this before [`Step::absorb`].
    pub scale: f32,
    decay: f32,
    epsilon: f32,
    size: f32,
}

impl Schedule {
    pub fn new(parameters: &Parameters, learning_rate: f64) -> Self {
        let Parameters { adam_beta1: beta1, adam_beta2: beta2, adam_epsilon: epsilon, .. } = *parameters;
        let cycle = ((libm::log(MOST_DECAY) / libm::log(beta1.min(beta2))) as u64).clamp(SHORTEST_CYCLE, LONGEST_CYCLE);
        let growth = 1.0 / beta2.sqrt();
        Self { learning_rate, beta1, beta2, epsilon, growth, cycle, steps: 0, scale: 1.0, corrections: [0.0; 2] }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Step {
        self.steps += 1;
        self.scale *= self.growth;
        self.corrections = [self.corrections[0] * self.beta1 + 1.0, self.corrections[1] * self.beta2 + 1.0];
        let root = self.corrections[1].sqrt();
        Step {
            scale: self.scale as f32,
            decay: (self.beta1 * self.growth) as f32,
            epsilon: (self.epsilon * self.scale * root) as f32,
            size: (-self.learning_rate * root / self.corrections[0]) as f32,
        }
    }

    /// Call it after each step. Returns whether this one ended a cycle.
    #[inline(always)]
    pub fn rescale_if_due<S: Simd>(&mut self, simd: S, moments: &mut [Moments<S>]) -> bool {
        if !self.steps.is_multiple_of(self.cycle) {
            return false;
        }
        let (once, twice) = ((1.0 / self.scale) as f32, (1.0 / (self.scale * self.scale)) as f32);
        for Moments { mean, square } in moments {
            *mean = Pair(shrink(simd, mean.0, once, MEAN_FLOOR), shrink(simd, mean.1, once, MEAN_FLOOR));
            *square = Pair(shrink(simd, square.0, twice, SQUARE_FLOOR), shrink(simd, square.1, twice, SQUARE_FLOOR));
        }
        self.scale = 1.0;
        true
    }

    pub fn save(&self, name: &str, tensors: &mut Tensors) {
        tensors.insert_scalar(format!("{name}.steps"), self.steps);
        tensors.insert_scalar(format!("{name}.scale"), self.scale);
        tensors.insert(format!("{name}.corrections"), &[2], &self.corrections);
    }

    pub fn restore(&mut self, name: &str, tensors: &Tensors) -> Result<(), Damaged> {
        self.steps = tensors.scalar(&format!("{name}.steps"))?;
        self.scale = tensors.scalar(&format!("{name}.scale"))?;
        tensors.copy_to(&format!("{name}.corrections"), &mut self.corrections)
    }
}

#[inline(always)]
fn shrink<S: Simd>(simd: S, moment: S::f32s, factor: f32, floor: f32) -> S::f32s {
    moment.abs().simd_lt(floor).select(S::f32s::splat(simd, 0.0), moment) * factor
}

/// The update is in two halves, because as one chain it is too long for the CPU to overlap with the products around it.
impl Step {
    /// Adds a gradient to the moments, and returns the root that [`Step::apply`] needs.
    #[inline(always)]
    pub fn absorb<S: Simd>(self, gradient: Pair<S>, moments: &mut Moments<S>) -> Pair<S> {
        let Pair(even, odd) = gradient;
        let square = Pair(even.mul_add_precise(even, moments.square.0), odd.mul_add_precise(odd, moments.square.1));
        *moments = Moments { mean: moments.mean.times_plus(self.decay, gradient), square };
        Pair(square.0.sqrt(), square.1.sqrt())
    }

    /// Neighbouring units share a division: a/b = a·d/(b·d) and c/d = c·b/(b·d).
    #[inline(always)]
    pub fn apply<S: Simd>(self, root: Pair<S>, mean: Pair<S>, weight: &mut Pair<S>) {
        let (even, odd) = (root.0 + self.epsilon, root.1 + self.epsilon);
        let shared = S::f32s::splat(even.token(), self.size) / (even * odd);
        *weight =
            Pair((mean.0 * odd).mul_add_precise(shared, weight.0), (mean.1 * even).mul_add_precise(shared, weight.1));
    }
}
