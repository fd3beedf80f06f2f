//! Two convolutions and two linear layers for each member, with gradient descent on a Smooth L1 loss.
//!
//! The backward pass is written out, because the layers are so small that autograd would cost as much as they do.

use syrinx_experiments::alien::game::{Action, CATEGORIES, FACINGS, View};
use syrinx_experiments::alien::{Grid, Model, Parameters, Stimuli, TOKENS};
use tch::{Device, Tensor};

use super::convolution::{Batch, Convolution, MOMENTUM};
use super::patches::{Patches, Spread};
use crate::arrays::{download, sum, transposed, upload, zeros};

/// One row of a batch.
pub struct Example {
    pub view: View,
    /// For each output, what it should be; `None` leaves it out of the loss.
    pub goals: [Option<f32>; CATEGORIES],
}

impl Example {
    /// The sum over its goals.
    pub fn loss(&self, outputs: &[f32]) -> f32 {
        let smooth_l1 = |miss: f32| if miss.abs() < 1.0 { miss * miss / 2.0 } else { miss.abs() - 0.5 };
        self.goals.iter().zip(outputs).filter_map(|(goal, output)| Some(smooth_l1(output - (*goal)?))).sum()
    }
}

pub struct Network {
    pub members: usize,
    pub outputs: usize,
    /// 0 for a network that is not shown the facing.
    pub facings: usize,
    pub trained: Vec<usize>,
    pub(super) parameters: Parameters,
    pub(super) device: Device,
    pub(super) convolutions: [Convolution; 2],
    /// `[members, hidden, positions × channels]`.
    pub(super) from_sound: Tensor,
    /// `[members, facings + 1, hidden]`; the last row is the bias.
    pub(super) from_facing: Tensor,
    /// `[members, hidden, outputs]`.
    pub(super) output_weight: Tensor,
    pub(super) output_bias: Tensor,
    /// `[TOKENS, positions, patch]`: what the first convolution sees of every token.
    all_patches: Tensor,
    /// `[members, distinct, patch]`: the same of the training tokens, without repeats.
    distinct_patches: Tensor,
    /// After each convolution, to the next layer's inputs.
    spreads: [Spread; 2],
    shares: [Tensor; 2],
    /// `[max(facings, 1), facings + 1]`: a facing as `from_facing` takes it.
    facing_rows: Tensor,
}

impl Network {
    pub fn new(parameters: &Parameters, stimuli: &Stimuli, trained: &[usize], seeds: &[u64], device: Device) -> Self {
        let Parameters { kernel, stride, hidden, .. } = *parameters;
        let ([spectrum, first, second], members, area) = (parameters.grids(), seeds.len(), kernel * kernel);
        let (facings, outputs) = match parameters.model {
            Model::Dqn => (FACINGS, Action::ALL.len()),
            Model::Supervised => (0, CATEGORIES),
        };
        let heard =
            trained.iter().flat_map(|token| &stimuli.spectra[token * spectrum.positions()..][..spectrum.positions()]);
        let lower = Patches::find(&heard.map(|it| it.to_bits()).collect::<Vec<_>>(), spectrum, first, kernel, stride);
        let upper = Patches::find(&lower.labels, first, second, kernel, stride);
        let distinct: Vec<_> = lower.parts.iter().map(|&bits| f32::from_bits(bits)).collect();
        let spectra = upload(&stimuli.spectra, &[stimuli.spectra.len()], device);
        let facing_row = |facing| (0..=facings).map(move |it| if it == facing || it == facings { 1f32 } else { 0.0 });
        let facing_rows: Vec<_> = (0..facings.max(1)).flat_map(facing_row).collect();
        let mut network = Self {
            members,
            outputs,
            facings,
            trained: trained.to_vec(),
            parameters: parameters.clone(),
            device,
            convolutions: [(spectrum, first), (first, second)]
                .map(|(from, to)| Convolution::new(members, area * from.channels, to.channels, device)),
            from_sound: zeros(&[members, hidden, second.positions() * second.channels], device),
            from_facing: zeros(&[members, facings + 1, hidden], device),
            output_weight: zeros(&[members, hidden, outputs], device),
            output_bias: zeros(&[members, 1, outputs], device),
            all_patches: every_patch(&spectra, spectrum, first, parameters).view([TOKENS as i64, -1, area as i64]),
            distinct_patches: upload(&distinct, &[1, lower.distinct, area], device).repeat([members as i64, 1, 1]),
            spreads: [
                Spread::new(&upper.parts, lower.distinct, members, device),
                Spread::new(&upper.labels, upper.distinct, members, device),
            ],
            shares: [lower.shares(first.positions(), device), upper.shares(second.positions(), device)],
            facing_rows: upload(&facing_rows, &[facings.max(1), facings + 1], device),
        };
        seeds.iter().enumerate().for_each(|(member, &seed)| network.initialise(member, seed));
        network
    }

    /// In evaluation mode, for each member's one view: `[members, outputs]`.
    pub fn evaluate(&self, views: &[View]) -> Vec<f32> {
        let tokens = views.iter().map(|view| view.token as i64);
        let places: Vec<_> = tokens.chain(views.iter().map(|view| view.facing as i64)).collect();
        let places = upload(&places, &[2, self.members], self.device);
        let facings = self.facing_rows.index_select(0, &places.get(1)).unsqueeze(1);
        let hidden = self.hear(&self.all_patches.index_select(0, &places.get(0))).baddbmm_(&facings, &self.from_facing);
        download(&self.respond(&hidden.softplus()).softplus())
    }

    /// In evaluation mode, for one member: `[tokens, max(facings, 1), outputs]`.
    pub fn table(&self, member: usize, tokens: &[usize]) -> Vec<f32> {
        let (members, area) = (self.members as i64, self.all_patches.size()[2]);
        let tokens: Vec<_> = tokens.iter().map(|&token| token as i64).collect();
        let patches = self.all_patches.index_select(0, &upload(&tokens, &[tokens.len()], self.device));
        let heard = self.hear(&patches.view([1, -1, area]).expand([members, -1, -1], false));
        let hidden = heard.unsqueeze(2) + self.facing_rows.matmul(&self.from_facing).unsqueeze(1);
        download(&self.respond(&hidden.flatten(1, 2).softplus()).softplus().get(member as i64))
    }

    /// From `[members, tokens × positions, patch]` to each token's part in the hidden layer.
    fn hear(&self, patches: &Tensor) -> Tensor {
        let ([_, first, second], members) = (self.parameters.grids(), self.members as i64);
        let patches = every_patch(&self.convolutions[0].evaluate(patches), first, second, &self.parameters);
        let patches = patches.view([members, -1, (self.parameters.kernel.pow(2) * first.channels) as i64]);
        let encoded = self.convolutions[1].evaluate(&patches);
        encoded.view([members, -1, (second.positions() * second.channels) as i64]).bmm(&transposed(&self.from_sound))
    }

    fn respond(&self, hidden: &Tensor) -> Tensor {
        self.output_bias.baddbmm(hidden, &self.output_weight, 1, 1)
    }

    /// One update of each member on the mean loss over its batch's goals. Returns the outputs from before it:
    /// `[members, batch, outputs]`. A member whose batch is empty stays as it is; the others' are equally long.
    pub fn learn(&mut self, batches: &[Vec<Example>]) -> Vec<f32> {
        let ([_, first, second], size) = (self.parameters.grids(), batches.iter().map(Vec::len).max().unwrap_or(0));
        let Lesson { tokens, facings, goals, rates, momentum } = self.lesson(batches, size);
        let mixture = tokens.mean_dim(1, true, None);
        let batch = |shares: &Tensor, grid: Grid| Batch {
            shares: mixture.matmul(shares),
            size: size * grid.positions(),
            momentum: &momentum,
        };
        let lower = self.convolutions[0].forward(self.distinct_patches.shallow_clone(), batch(&self.shares[0], first));
        let patches = self.spreads[0].forward(&lower.output, self.parameters.kernel.pow(2) * first.channels);
        let upper = self.convolutions[1].forward(patches, batch(&self.shares[1], second));
        let encoded = self.spreads[1].forward(&upper.output, second.positions() * second.channels);
        let summed = tokens.bmm(&encoded.bmm(&transposed(&self.from_sound))).baddbmm_(&facings, &self.from_facing);
        let hidden = summed.softplus();
        let response = self.respond(&hidden);
        let outputs = response.softplus();

        // Each `step` is minus the learning rate times a gradient, so the weights just add up their products.
        let step = response.softplus_backward(&((goals - &outputs).clamp_(-1, 1) * rates), 1, 20);
        let of_summed = summed.softplus_backward(&step.bmm(&transposed(&self.output_weight)), 1, 20);
        let of_tokens = transposed(&tokens).bmm(&of_summed);
        let of_upper = self.spreads[1].backward(&of_tokens.bmm(&self.from_sound), second.channels);
        let _ = self.output_weight.baddbmm_(&transposed(&hidden), &step);
        self.output_bias += sum(&step, 1);
        let _ = self.from_facing.baddbmm_(&transposed(&facings), &of_summed);
        let _ = self.from_sound.baddbmm_(&transposed(&of_tokens), &encoded);
        if let Some(of_patches) = self.convolutions[1].descend(&upper, &of_upper, true) {
            self.convolutions[0].descend(&lower, &self.spreads[0].backward(&of_patches, first.channels), false);
        }
        download(&outputs)
    }

    /// All in one transfer. A member with no batch hears the first token, and has no rates and no momentum.
    fn lesson(&self, batches: &[Vec<Example>], size: usize) -> Lesson {
        let widths = [self.trained.len(), self.facings + 1, self.outputs, self.outputs, 1];
        let width: usize = widths.iter().sum();
        let mut rows = vec![0f32; self.members * size * width];
        for (batch, rows) in batches.iter().zip(rows.chunks_mut(size * width)) {
            let goals = batch.iter().flat_map(|example| example.goals.iter().flatten()).count();
            for (place, row) in rows.chunks_mut(width).enumerate() {
                let Some(example) = batch.get(place) else {
                    row[0] = 1.0;
                    continue;
                };
                let (tokens, row) = row.split_at_mut(widths[0]);
                let (facings, row) = row.split_at_mut(widths[1]);
                tokens[self.trained.binary_search(&example.view.token).expect("only trained tokens are dealt")] = 1.0;
                (facings[example.view.facing], facings[self.facings]) = (1.0, 1.0);
                for (output, goal) in example.goals.iter().enumerate().filter_map(|(at, goal)| Some((at, (*goal)?))) {
                    (row[output], row[self.outputs + output]) = (goal, self.parameters.learning_rate / goals as f32);
                }
                row[2 * self.outputs] = MOMENTUM;
            }
        }
        let parts =
            upload(&rows, &[self.members, size, width], self.device).split_with_sizes(widths.map(|it| it as i64), 2);
        let [tokens, facings, goals, rates, momentum] = parts.try_into().expect("there is a part for each width");
        Lesson { tokens, facings, goals, rates, momentum: momentum.narrow(1, 0, 1) }
    }
}

/// Batches as tensors of shape `[members, batch, _]`.
struct Lesson {
    /// One-hot among the training tokens.
    tokens: Tensor,
    facings: Tensor,
    goals: Tensor,
    /// The learning rate over the number of goals, or 0 where there is no goal.
    rates: Tensor,
    /// `[members, 1, 1]`.
    momentum: Tensor,
}

/// Copies out the patches of contiguous tokens that are laid out by row, column and channel.
fn every_patch(tokens: &Tensor, from: Grid, to: Grid, parameters: &Parameters) -> Tensor {
    let Parameters { kernel, stride, .. } = *parameters;
    let (token, row) = (from.positions() * from.channels, from.columns * from.channels);
    let shape = [tokens.numel() / token, to.rows, to.columns, kernel, kernel * from.channels];
    let strides = [token, stride * row, stride * from.channels, row, 1];
    tokens.as_strided(shape.map(|it| it as i64), strides.map(|it| it as i64), None).contiguous()
}
