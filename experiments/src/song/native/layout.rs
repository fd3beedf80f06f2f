//! Where each weight lies in memory.

use std::cell::Cell;
use std::marker::PhantomData;

use fearless_simd::Simd;

use super::adam::Row;
use super::pair::Pair;
use crate::song::{Linear, Parameters, Role, Weights};

/// The output biases, then block after block of hidden units. A block has one row for each position, its biases,
/// each noise input and each output, in that order. Units that pad the last block have zero weights, and keep them.
#[derive(Clone, Copy)]
pub struct Layout<S> {
    pub notes: usize,
    pub noise_inputs: usize,
    pub outputs: usize,
    pub blocks: usize,
    hidden: usize,
    width: PhantomData<S>,
}

impl<S: Simd> Layout<S> {
    const UNITS: usize = Pair::<S>::UNITS;

    pub fn new(parameters: &Parameters, role: Role) -> Self {
        let Parameters { notes, noise_inputs, hidden, .. } = *parameters;
        let (outputs, blocks) = (role.outputs(parameters), hidden.div_ceil(Self::UNITS));
        Self { notes, noise_inputs, outputs, blocks, hidden, width: PhantomData }
    }

    pub fn bias_row(self) -> usize {
        self.notes
    }

    pub fn noise_rows(self) -> usize {
        self.notes + 1
    }

    pub fn output_rows(self) -> usize {
        self.noise_rows() + self.noise_inputs
    }

    pub fn rows(self) -> usize {
        self.output_rows() + self.outputs
    }

    /// The rows of output biases, which come first.
    pub fn bias_rows(self) -> usize {
        self.outputs.div_ceil(Self::UNITS)
    }

    pub fn start_of(self, block: usize) -> usize {
        self.bias_rows() + block * self.rows()
    }

    pub fn len(self) -> usize {
        self.start_of(self.blocks)
    }

    /// Sets one field of the rows.
    pub fn pack(self, weights: &Weights, rows: &mut [Row<S>], field: impl Fn(&mut Row<S>) -> &mut Cell<Pair<S>>) {
        let Weights { hidden, output } = weights;
        let arrays = [&hidden.weight[..], &hidden.bias, &output.weight, &output.bias];
        self.visit(|array, index, row, unit| field(&mut rows[row]).get_mut().set(unit, arrays[array][index]));
    }

    pub fn unpack(self, rows: &[Row<S>], field: impl Fn(&Row<S>) -> &Cell<Pair<S>>) -> Weights {
        let sizes =
            [self.hidden * (self.notes + self.noise_inputs), self.hidden, self.outputs * self.hidden, self.outputs];
        let mut arrays = sizes.map(|size| vec![0.0; size]);
        self.visit(|array, index, row, unit| {
            let value = field(&rows[row]).get().get(unit);
            // CPUs disagree about the bits of a NaN that arithmetic makes.
            arrays[array][index] = if value.is_nan() { f32::from_bits(0x7fc0 << 16) } else { value };
        });
        let [weight, bias, output_weight, output_bias] = arrays;
        Weights { hidden: Linear { weight, bias }, output: Linear { weight: output_weight, bias: output_bias } }
    }

    /// Gives each weight's array (in the order of [`Weights`]) and index there, then its row and unit here.
    #[inline(always)]
    fn visit(self, mut each: impl FnMut(usize, usize, usize, usize)) {
        let inputs = self.notes + self.noise_inputs;
        for hidden in 0..self.hidden {
            let (block, unit) = (self.start_of(hidden / Self::UNITS), hidden % Self::UNITS);
            (0..self.notes).for_each(|input| each(0, hidden * inputs + input, block + input, unit));
            (self.notes..inputs).for_each(|input| each(0, hidden * inputs + input, block + input + 1, unit));
            each(1, hidden, block + self.bias_row(), unit);
            for output in 0..self.outputs {
                each(2, output * self.hidden + hidden, block + self.output_rows() + output, unit);
            }
        }
        for output in 0..self.outputs {
            each(3, output, output / Self::UNITS, output % Self::UNITS);
        }
    }
}
