//! Every member's actor, or every member's critic: two layers, their backward pass, and Adam.

use syrinx_experiments::Level;
use syrinx_experiments::song::{Linear, Parameters, Role, Weights};
use syrinx_experiments::tensors::{Damaged, Tensors};
use tch::{Device, Tensor};

use crate::arrays::{download, transposed, upload, zeros};

/// A silent unit's moments decay into subnormal numbers, which many CPUs take a hundred times as long over.
/// They are set to zero before that, at a size that no weight can feel.
const NEGLIGIBLE: f64 = 1e-24;
const STEPS_BETWEEN_FLUSHES: usize = 128;

/// A number for each weight: one flat tensor, so that Adam is a few calls, and views of it.
struct Layers {
    flat: Tensor,
    /// `[members, notes, hidden]`: the one-hot input is a look-up.
    position: Tensor,
    /// `[members, noise_inputs + 1, hidden]`; the last row is the bias.
    noise: Tensor,
    /// `[members, outputs, hidden]`.
    output: Tensor,
    /// `[members, 1, outputs]`.
    bias: Tensor,
}

impl Layers {
    fn zeros(parameters: &Parameters, role: Role, members: usize, device: Device) -> Self {
        let (&Parameters { notes, noise_inputs, hidden, .. }, outputs) = (parameters, role.outputs(parameters));
        let shapes = [[notes, hidden], [noise_inputs + 1, hidden], [outputs, hidden], [1, outputs]];
        let flat = zeros(&[members * shapes.iter().map(|[rows, columns]| rows * columns).sum::<usize>()], device);
        let mut start = 0;
        let [position, noise, output, bias] = shapes.map(|[rows, columns]| {
            let shape = [members, rows, columns].map(|size| size as i64);
            let length: i64 = shape.iter().product();
            start += length;
            flat.narrow(0, start - length, length).view(shape)
        });
        Self { flat, position, noise, output, bias }
    }

    fn of(&self, member: usize) -> [Tensor; 4] {
        [&self.position, &self.noise, &self.output, &self.bias].map(|part| part.get(member as i64))
    }

    fn get(&self, member: usize) -> Weights {
        let [position, noise, output, bias] = self.of(member);
        let first = Tensor::cat(&[position, noise], 0);
        let inputs = first.size()[0] - 1;
        Weights {
            hidden: Linear { weight: download(&first.narrow(0, 0, inputs).tr()), bias: download(&first.get(inputs)) },
            output: Linear { weight: download(&output), bias: download(&bias) },
        }
    }

    fn set(&self, member: usize, Weights { hidden, output }: &Weights) {
        let cpu = |values: &[f32], rows: usize| upload(values, &[rows, values.len() / rows], Device::Cpu);
        let first = Tensor::cat(&[cpu(&hidden.weight, hidden.bias.len()).tr(), cpu(&hidden.bias, 1)], 0);
        let notes = self.position.size()[1];
        let values = [
            first.slice(0, 0, notes, 1),
            first.slice(0, notes, None, 1),
            cpu(&output.weight, output.bias.len()),
            cpu(&output.bias, 1),
        ];
        self.of(member).iter_mut().zip(&values).for_each(|(part, values)| part.copy_(values));
    }
}

pub struct Network {
    parameters: Parameters,
    role: Role,
    weights: Layers,
    gradient: Layers,
    mean: Layers,
    /// Adam's mean squared gradient over 1 − β₂, which saves a pass.
    squares: Layers,
}

/// Both of shape `[members, notes, _]`.
pub struct Pass {
    hidden: Tensor,
    pub output: Tensor,
}

impl Network {
    pub fn new(parameters: &Parameters, role: Role, seeds: &[u64], device: Device) -> Self {
        let [weights, gradient, mean, squares] = [(); 4].map(|()| Layers::zeros(parameters, role, seeds.len(), device));
        for (member, &seed) in seeds.iter().enumerate() {
            weights.set(member, &Weights::initial(Level::new(), parameters, role, seed));
        }
        Self { parameters: parameters.clone(), role, weights, gradient, mean, squares }
    }

    /// `state` has the shape `[members, notes, noise_inputs + 1]`, and ends in ones.
    pub fn forward(&self, state: &Tensor) -> Pass {
        let Layers { position, noise, output, bias, .. } = &self.weights;
        let hidden = position.baddbmm(state, noise, 1, 1).relu_();
        Pass { output: bias.baddbmm(&hidden, &transposed(output), 1, 1), hidden }
    }

    /// Adam's step of this `number`, counting from 1, given the gradient at the pass's output.
    ///
    /// `rates`, of shape `[members, 1, 1]`, multiply the learning rate.
    pub fn learn(&mut self, state: &Tensor, pass: &Pass, gradient: &Tensor, number: usize, rates: Option<&Tensor>) {
        let Layers { position, noise, output, bias, .. } = &self.gradient;
        let _ = pass.hidden.threshold_backward_grad_input(position, &gradient.bmm(&self.weights.output), 0);
        let _ = transposed(state).bmm_out(noise, position);
        let _ = transposed(gradient).bmm_out(output, &pass.hidden);
        let _ = gradient.sum_intlist_out(bias, 1, true, None);
        self.adam(number, rates);
    }

    fn adam(&mut self, number: usize, rates: Option<&Tensor>) {
        let Parameters { adam_beta1, adam_beta2, adam_epsilon, .. } = self.parameters;
        let rate = self.role.learning_rate(&self.parameters) / (1.0 - adam_beta1.powf(number as f64));
        let root = ((1.0 - adam_beta2) / (1.0 - adam_beta2.powf(number as f64))).sqrt();
        let (gradient, mean, squares) = (&self.gradient.flat, &mut self.mean.flat, &mut self.squares.flat);
        let _ = mean.lerp_(gradient, 1.0 - adam_beta1);
        let _ = squares.g_mul_scalar_(adam_beta2).addcmul_(gradient, gradient);
        // tch's addcdiv takes no factor, so the rate and its sign go into the divisor.
        let divisor = squares.sqrt_out(gradient).g_add_scalar_(adam_epsilon / root).g_mul_scalar_(-root / rate);
        if let Some(rates) = rates {
            // The divisor has taken the gradient's place.
            let Layers { position, noise, output, bias, .. } = &mut self.gradient;
            [position, noise, output, bias].into_iter().for_each(|part| *part /= rates);
        }
        let _ = self.weights.flat.addcdiv_(mean, &divisor);
        if number.is_multiple_of(STEPS_BETWEEN_FLUSHES) {
            let _ = mean.masked_fill_(&mean.abs().lt(NEGLIGIBLE), 0);
            let _ = squares.masked_fill_(&squares.lt(NEGLIGIBLE * 1e-12), 0);
        }
    }

    /// For each member, whether all its weights are.
    pub fn are_finite(&self) -> Vec<bool> {
        let Layers { position, noise, output, bias, .. } = &self.weights;
        let all = Tensor::cat(&[position, noise, output, bias].map(|part| part.flatten(1, 2)), 1);
        download(&all.abs().amax(1, false)).into_iter().map(f32::is_finite).collect()
    }

    pub fn export(&self, member: usize, tensors: &mut Tensors) {
        self.weights.get(member).export(self.role.name(), tensors);
    }

    fn kept(&self) -> [(String, &Layers); 3] {
        [("", &self.weights), (".mean", &self.mean), (".squares", &self.squares)]
            .map(|(suffix, layers)| (format!("{}{suffix}", self.role.name()), layers))
    }

    pub fn save(&self, member: usize, tensors: &mut Tensors) {
        self.kept().iter().for_each(|(name, layers)| layers.get(member).export(name, tensors));
    }

    pub fn restore(&mut self, member: usize, tensors: &Tensors) -> Result<(), Damaged> {
        let mut values = self.weights.get(member);
        self.kept()
            .iter()
            .try_for_each(|(name, layers)| values.import(name, tensors).map(|()| layers.set(member, &values)))
    }
}
