//! Finding the *distinct* patches that a convolution sees in the training tokens.
//!
//! A batch holds only training tokens, and their spectra repeat themselves: in silence, in steady stretches, and in
//! the lower peak that they share. Equal patches give equal outputs under any weights, so each is computed once, and
//! batch norm weights it by how often the batch holds it. That is the plain batch's arithmetic in another order.

use std::collections::HashMap;

use syrinx_experiments::alien::Grid;
use tch::{Device, Tensor};

use crate::arrays::{upload, zeros};

pub struct Patches {
    /// Of shape `[distinct, kernel²]`: the labels that make up each.
    pub parts: Vec<u32>,
    pub distinct: usize,
    /// Of shape `[tokens, positions]`: which one is there.
    pub labels: Vec<u32>,
}

impl Patches {
    /// `labels` has the shape `[tokens, from.rows, from.columns]`, and equal labels stand for equal values.
    pub fn find(labels: &[u32], from: Grid, to: Grid, kernel: usize, stride: usize) -> Self {
        let mut found = Self { parts: Vec::new(), distinct: 0, labels: Vec::new() };
        let mut known = HashMap::new();
        for token in labels.chunks(from.positions()) {
            for position in 0..to.positions() {
                let corner = stride * (position / to.columns * from.columns + position % to.columns);
                let rows = (0..kernel).flat_map(|row| &token[corner + row * from.columns..][..kernel]);
                let label = known.entry(rows.copied().collect::<Vec<_>>()).or_insert_with_key(|patch| {
                    found.parts.extend(patch);
                    found.distinct += 1;
                    found.distinct as u32 - 1
                });
                found.labels.push(*label);
            }
        }
        found
    }

    /// Of shape `[tokens, distinct]`: the share of each token's positions that each patch has.
    pub fn shares(&self, positions: usize, device: Device) -> Tensor {
        let tokens = self.labels.len() / positions;
        let mut counts = vec![0f32; tokens * self.distinct];
        for (place, &label) in self.labels.iter().enumerate() {
            counts[place / positions * self.distinct + label as usize] += 1.0;
        }
        upload(&counts, &[tokens, self.distinct], device) / positions as f64
    }
}

/// Copies each member's rows to where labels want them, and sums gradients back.
pub struct Spread {
    members: i64,
    rows: usize,
    /// For each copy, its row.
    sources: Tensor,
    /// 0, 1, 2…: a bag for each copy.
    singly: Tensor,
    /// The copies in order of their rows, and where each row's begin.
    copies: Tensor,
    starts: Tensor,
}

impl Spread {
    pub fn new(labels: &[u32], rows: usize, members: usize, device: Device) -> Self {
        let of_member = |member: usize| labels.iter().map(move |&label| (member * rows) as i64 + i64::from(label));
        let sources: Vec<_> = (0..members).flat_map(of_member).collect();
        let singly = Vec::from_iter(0..=sources.len() as i64);
        let mut copies = singly[..sources.len()].to_vec();
        copies.sort_by_key(|&copy| sources[copy as usize]);
        let start = |row| copies.partition_point(|&copy| sources[copy as usize] < row as i64) as i64;
        let starts: Vec<_> = (0..=members * rows).map(start).collect();
        let [sources, singly, copies, starts] =
            [sources, singly, copies, starts].map(|it| upload(&it, &[it.len()], device));
        Self { members: members as i64, rows: members * rows, sources, singly, copies, starts }
    }

    /// From `[members, rows, channels]` to `[members, labels × channels / width, width]`.
    pub fn forward(&self, rows: &Tensor, width: usize) -> Tensor {
        let rows = rows.flatten(0, 1);
        let copies = match rows.device() {
            Device::Cpu => sum_bags(&rows, &self.sources, &self.singly),
            _ => rows.index_select(0, &self.sources),
        };
        copies.view([self.members, -1, width as i64])
    }

    /// To `[members, rows, channels]`.
    pub fn backward(&self, gradient: &Tensor, channels: usize) -> Tensor {
        let gradient = gradient.view([-1, channels as i64]);
        let sums = match gradient.device() {
            Device::Cpu => sum_bags(&gradient, &self.copies, &self.starts),
            // A GPU would give all of the silent patch's thousands of copies to one thread.
            device => zeros(&[self.rows, channels], device).index_add_(0, &self.sources, &gradient),
        };
        sums.view([self.members, -1, channels as i64])
    }
}

/// On a CPU this is several times faster than `index_select` and `index_add`, which make a call for each short row.
fn sum_bags(rows: &Tensor, contents: &Tensor, starts: &Tensor) -> Tensor {
    Tensor::embedding_bag(rows, contents, starts, false, 0, false, None::<Tensor>, true).0
}
