//! Between slices and tensors.

use tch::kind::Element;
use tch::{Device, Kind, Tensor};

/// `values` are in row-major order.
pub fn upload<T: Element>(values: &[T], shape: &[usize], device: Device) -> Tensor {
    Tensor::from_slice(values).view(dimensions(shape).as_slice()).to_device(device)
}

/// In row-major order.
pub fn download(tensor: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; tensor.numel()];
    tensor.copy_data(&mut values, tensor.numel());
    values
}

pub fn zeros(shape: &[usize], device: Device) -> Tensor {
    Tensor::zeros(dimensions(shape), (Kind::Float, device))
}

fn dimensions(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

/// Keeps the dimension, with a length of one.
pub fn sum(tensor: &Tensor, dimension: i64) -> Tensor {
    tensor.sum_dim_intlist(dimension, true, None)
}

/// Each member's matrix, transposed.
pub fn transposed(tensor: &Tensor) -> Tensor {
    tensor.transpose(1, 2)
}
