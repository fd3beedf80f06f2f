//! A network with one hidden layer and its optimiser: the forward pass, and the backward pass fused with Adam.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::adam::{Moments, Schedule, Step};
use super::layout::Layout;
use super::pair::Pair;
use super::products::{Blocks, Slots, in_tiles, over_columns, over_notes, over_units, tile, tile_mut, total};
use crate::song::per_note::LANES;
use crate::song::{Parameters, PerNote, Role, Weights};
use crate::tensors::{Damaged, Tensors};

pub struct Network<S: Simd> {
    simd: S,
    role: Role,
    layout: Layout<S>,
    schedule: Schedule,
    weights: Vec<Pair<S>>,
    moments: Vec<Moments<S>>,
    overflowed: bool,
    /// From the last forward pass, by block and then by note.
    activations: Vec<Pair<S>>,
    outputs: PerNote,
    slots: Vec<[Slots; LANES]>,
    /// For the block in hand: the loss's gradient at each note's hidden layer, and Adam's root for each row.
    hidden_gradients: Vec<Pair<S>>,
    roots: Vec<Pair<S>>,
}

impl<S: Simd> Network<S> {
    pub fn new(simd: S, parameters: &Parameters, role: Role, initial: &Weights) -> Self {
        let layout = Layout::new(parameters, role);
        let zero = Pair::zero(simd);
        Self {
            simd,
            role,
            layout,
            schedule: Schedule::new(parameters, role.learning_rate(parameters)),
            weights: layout.pack(simd, initial),
            moments: vec![Moments { mean: zero, square: zero }; layout.len()],
            overflowed: false,
            activations: vec![zero; layout.blocks * layout.notes],
            outputs: PerNote::zeros(layout.notes, layout.outputs),
            slots: vec![Default::default(); layout.outputs],
            hidden_gradients: vec![zero; layout.notes],
            roots: vec![zero; layout.rows()],
        }
    }

    /// Those of the last forward pass.
    pub fn outputs(&self) -> &PerNote {
        &self.outputs
    }

    /// `state` holds the noise inputs. A note's one-hot position is a look-up of its own row.
    #[inline(never)]
    pub fn forward(&mut self, state: &PerNote) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let layout = self.layout;
                for block in 0..layout.blocks {
                    let weights = &self.weights[block * layout.rows()..][..layout.rows()];
                    activate(layout, weights, state, &mut self.activations[block * layout.notes..][..layout.notes]);
                }
                self.read_out();
            },
        )
    }

    /// One step of Adam. `gradient` is the loss's at the last forward pass's outputs, with zero padding; it is used up.
    #[inline(never)]
    pub fn learn(&mut self, state: &PerNote, gradient: &mut PerNote) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let step = self.schedule.advance();
                for lanes in gradient.lanes_mut() {
                    *lanes = *(f32x8::simd_from(self.simd, *lanes) * step.scale);
                }
                self.learn_output_biases(step, gradient);
                for block in 0..self.layout.blocks {
                    self.learn_block(block, step, state, gradient);
                }
                if self.schedule.rescale_if_due(self.simd, &mut self.moments) {
                    self.check_weights();
                }
            },
        )
    }

    #[inline(always)]
    fn read_out(&mut self) {
        let (simd, layout) = (self.simd, self.layout);
        let biases = &self.weights[layout.output_biases()..];
        for group in 0..self.outputs.groups() {
            let notes = (layout.notes - group * LANES).min(LANES);
            in_tiles!(layout.outputs, 2, [1], |output, OUTPUTS| {
                let weights =
                    Blocks { rows: &self.weights, stride: layout.rows(), first: layout.output_rows() + output };
                in_tiles!(notes, 4, [1, 2, 3], |note, NOTES| {
                    let activations =
                        Blocks { rows: &self.activations, stride: layout.notes, first: group * LANES + note };
                    over_units::<S, OUTPUTS, NOTES>(
                        simd,
                        layout.blocks,
                        weights,
                        activations,
                        tile_mut(&mut self.slots, output),
                    );
                });
            });
            for (output, (lanes, slots)) in self.outputs.group_mut(group).iter_mut().zip(&self.slots).enumerate() {
                *lanes = *(total(simd, slots) + biases[output / Pair::<S>::UNITS].get(output % Pair::<S>::UNITS));
            }
        }
    }

    #[inline(always)]
    fn learn_output_biases(&mut self, step: Step, gradient: &PerNote) {
        let first = self.layout.output_biases();
        for (block, (weight, moments)) in self.weights[first..].iter_mut().zip(&mut self.moments[first..]).enumerate() {
            let mut sums = Pair::zero(self.simd);
            for (unit, output) in (block * Pair::<S>::UNITS..self.layout.outputs).take(Pair::<S>::UNITS).enumerate() {
                let mut sum = f32x8::splat(self.simd, 0.0);
                for group in 0..gradient.groups() {
                    sum += f32x8::simd_from(self.simd, gradient.group(group)[output]);
                }
                sums.set(unit, sum.reduce_sum());
            }
            let root = step.absorb(sums, moments);
            step.apply(root, moments.mean, weight);
        }
    }

    /// Each tile of gradients goes from registers into Adam's moments, whose roots run while the next tile is summed.
    #[inline(always)]
    fn learn_block(&mut self, block: usize, step: Step, state: &PerNote, gradient: &PerNote) {
        let (simd, layout) = (self.simd, self.layout);
        let weights = &mut self.weights[block * layout.rows()..][..layout.rows()];
        let moments = &mut self.moments[block * layout.rows()..][..layout.rows()];
        let roots = &mut self.roots[..layout.rows()];
        let activations = &self.activations[block * layout.notes..][..layout.notes];
        let hidden_gradients = &mut self.hidden_gradients[..layout.notes];

        let mut bias_gradient = Pair::zero(simd);
        in_tiles!(layout.notes, 4, [1, 2, 3], |first, NOTES| {
            let mut sums = over_columns(gradient, first, &weights[layout.output_rows()..], [Pair::zero(simd); NOTES]);
            for (sum, &activation) in sums.iter_mut().zip(tile::<_, NOTES>(activations, first)) {
                *sum = sum.where_positive(activation);
                bias_gradient = bias_gradient.plus(*sum);
            }
            *tile_mut(hidden_gradients, first) = sums;
            absorb(step, sums, first, moments, roots);
        });
        absorb(step, [bias_gradient], layout.bias_row(), moments, roots);
        in_tiles!(layout.noise_inputs, 5, [1, 2, 3, 4], |first, ROWS| {
            let sums = over_notes::<S, ROWS>(simd, state, first, hidden_gradients);
            absorb(step, sums, layout.noise_rows() + first, moments, roots);
        });
        in_tiles!(layout.outputs, 5, [1, 2, 3, 4], |first, ROWS| {
            let sums = over_notes::<S, ROWS>(simd, gradient, first, activations);
            absorb(step, sums, layout.output_rows() + first, moments, roots);
        });
        for ((weight, moments), &root) in weights.iter_mut().zip(&*moments).zip(&*roots) {
            step.apply(root, moments.mean, weight);
        }
    }

    /// A ReLU hides a NaN beneath it, so the outputs alone do not show that a run has diverged.
    #[inline(always)]
    pub fn check_weights(&mut self) {
        let mut finite = S::mask32s::splat(self.simd, true);
        for weight in &self.weights {
            finite &= weight.0.is_finite() & weight.1.is_finite();
        }
        self.overflowed |= finite.any_false();
    }

    /// As of the last [`Self::check_weights`], which learning calls now and then.
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub fn weights(&self) -> Weights {
        self.layout.unpack(|index| &self.weights[index])
    }

    /// Adam's first moment, as it is kept.
    pub fn means(&self) -> Weights {
        self.layout.unpack(|index| &self.moments[index].mean)
    }

    /// In PyTorch's layout, so that a CPU with another vector width can go on.
    pub fn save(&self, tensors: &mut Tensors) {
        let name = self.role.name();
        self.weights().export(name, tensors);
        self.means().export(&format!("{name}.mean"), tensors);
        self.layout.unpack(|index| &self.moments[index].square).export(&format!("{name}.square"), tensors);
        self.schedule.save(name, tensors);
    }

    pub fn restore(&mut self, tensors: &Tensors) -> Result<(), Damaged> {
        let (name, mut buffer) = (self.role.name(), self.weights());
        let mut read = |name: &str| buffer.import(name, tensors).map(|()| self.layout.pack(self.simd, &buffer));
        let (weights, means, squares) = (read(name)?, read(&format!("{name}.mean"))?, read(&format!("{name}.square"))?);
        self.weights = weights;
        self.moments = means.into_iter().zip(squares).map(|(mean, square)| Moments { mean, square }).collect();
        self.schedule.restore(name, tensors)
    }
}

#[inline(always)]
fn activate<S: Simd>(layout: Layout<S>, weights: &[Pair<S>], state: &PerNote, activations: &mut [Pair<S>]) {
    in_tiles!(layout.notes, 4, [1, 2, 3], |first, NOTES| {
        let mut sums = *tile::<_, NOTES>(weights, first);
        for sum in &mut sums {
            *sum = sum.plus(weights[layout.bias_row()]);
        }
        let sums = over_columns(state, first, &weights[layout.noise_rows()..], sums);
        for (activation, sum) in tile_mut::<_, NOTES>(activations, first).iter_mut().zip(&sums) {
            *activation = sum.where_positive(*sum);
        }
    });
}

#[inline(always)]
fn absorb<S: Simd, const ROWS: usize>(
    step: Step,
    gradients: [Pair<S>; ROWS],
    first: usize,
    moments: &mut [Moments<S>],
    roots: &mut [Pair<S>],
) {
    let (moments, roots) = (tile_mut::<_, ROWS>(moments, first), tile_mut::<_, ROWS>(roots, first));
    for row in 0..ROWS {
        roots[row] = step.absorb(gradients[row], &mut moments[row]);
    }
}
