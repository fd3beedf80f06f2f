//! A convolution as a product with its patches, then batch norm and ReLU.

use tch::{Device, Tensor};

use crate::arrays::{sum, transposed, zeros};

/// PyTorch's defaults.
const EPSILON: f64 = 1e-5;
pub const MOMENTUM: f32 = 0.1;

/// The weight has the shape `[members, patch, channels]`, and the others `[members, 1, channels]`.
pub struct Convolution {
    /// A patch is laid out by row, column and channel.
    pub weight: Tensor,
    /// Batch norm cancels it, so it has no gradient and shows only in the running mean.
    pub bias: Tensor,
    pub scale: Tensor,
    pub shift: Tensor,
    pub running_mean: Tensor,
    pub running_variance: Tensor,
}

/// How a batch is made up of distinct patches.
pub struct Batch<'a> {
    /// Of shape `[members, 1, patches]`. A member's add up to one.
    pub shares: Tensor,
    /// Patches in the plain batch.
    pub size: usize,
    /// Of shape `[members, 1, 1]`: how far the running statistics move.
    pub momentum: &'a Tensor,
}

/// What the backward pass needs of the forward one.
pub struct Pass {
    patches: Tensor,
    shares: Tensor,
    centred: Tensor,
    /// One over the standard deviation.
    precision: Tensor,
    gain: Tensor,
    pub output: Tensor,
}

impl Convolution {
    pub fn new(members: usize, patch: usize, channels: usize, device: Device) -> Self {
        let row = || zeros(&[members, 1, channels], device);
        let weight = zeros(&[members, patch, channels], device);
        Self { weight, bias: row(), scale: row() + 1, shift: row(), running_mean: row(), running_variance: row() + 1 }
    }

    /// With the running statistics.
    pub fn evaluate(&self, patches: &Tensor) -> Tensor {
        let gain = (&self.running_variance + EPSILON).rsqrt_().g_mul_(&self.scale);
        let offset = self.shift.addcmul(&(&self.bias - &self.running_mean), &gain);
        offset.addcmul(&patches.bmm(&self.weight), &gain).relu_()
    }

    /// With the batch's statistics, which the running ones then follow.
    pub fn forward(&mut self, patches: Tensor, Batch { shares, size, momentum }: Batch) -> Pass {
        let mut centred = patches.bmm(&self.weight);
        let mean = shares.bmm(&centred);
        centred -= &mean;
        let variance = shares.bmm(&(&centred * &centred));
        let precision = (&variance + EPSILON).rsqrt_();
        let gain = &precision * &self.scale;
        let output = self.shift.addcmul(&centred, &gain).relu_();
        let _ = self.running_mean.lerp_tensor_(&(mean + &self.bias), momentum);
        let _ = self.running_variance.lerp_tensor_(&(variance * (size as f64 / (size - 1) as f64)), momentum);
        Pass { patches, shares, centred, precision, gain, output }
    }

    /// `step` is minus the learning rate times the output's gradient. Returns the same for the patches, if `onward`.
    pub fn descend(&mut self, pass: &Pass, step: &Tensor, onward: bool) -> Option<Tensor> {
        let Pass { patches, shares, centred, precision, gain, output } = pass;
        let mut step = output.threshold_backward(step, 0);
        let of_shift = sum(&step, 1);
        let of_scale = sum(&(&step * centred), 1).g_mul_(precision);
        // Every patch also moves the batch's mean and variance, by its share.
        let through_statistics = of_shift.addcmul(centred, &(&of_scale * precision));
        step -= through_statistics * transposed(shares);
        step *= gain;
        let of_patches = onward.then(|| step.bmm(&transposed(&self.weight)));
        let _ = self.weight.baddbmm_(&transposed(patches), &step);
        self.scale += of_scale;
        self.shift += of_shift;
        of_patches
    }
}
