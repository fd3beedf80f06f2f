//! A few numbers for each note of a song, laid out so that one vector holds one of them for eight notes.

pub use crate::random::LANES;
use crate::tensors::{Damaged, Tensors};

/// The last group of notes is padded to [`LANES`]. What the padding holds never reaches a result.
#[derive(Clone, Debug)]
pub struct PerNote {
    notes: usize,
    columns: usize,
    lanes: Vec<[f32; LANES]>,
}

impl PerNote {
    pub fn zeros(notes: usize, columns: usize) -> Self {
        Self { notes, columns, lanes: vec![[0.0; LANES]; notes.div_ceil(LANES) * columns] }
    }

    #[inline]
    pub fn notes(&self) -> usize {
        self.notes
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn get(&self, note: usize, column: usize) -> f32 {
        self.lanes[note / LANES * self.columns + column][note % LANES]
    }

    #[inline]
    pub fn set(&mut self, note: usize, column: usize, value: f32) {
        self.lanes[note / LANES * self.columns + column][note % LANES] = value;
    }

    /// Note by note, as a tensor of shape `[notes, columns]` holds them.
    pub fn row_major(&self) -> impl Iterator<Item = f32> {
        (0..self.notes).flat_map(move |note| (0..self.columns).map(move |column| self.get(note, column)))
    }

    /// The values of a table with one column.
    #[inline]
    pub fn column(&self) -> &[f32] {
        assert_eq!(self.columns, 1);
        &self.lanes.as_flattened()[..self.notes]
    }

    /// From the order of [`Self::row_major`].
    pub fn fill(&mut self, values: &[f32]) {
        let columns = self.columns;
        values.iter().enumerate().for_each(|(place, &value)| self.set(place / columns, place % columns, value));
    }

    pub(super) fn save(&self, name: &str, tensors: &mut Tensors) {
        let values = self.lanes.as_flattened();
        tensors.insert(name, &[values.len()], values);
    }

    pub(super) fn restore(&mut self, name: &str, tensors: &Tensors) -> Result<(), Damaged> {
        tensors.copy_to(name, self.lanes.as_flattened_mut())
    }

    /// Every column of the first group of notes, then of the second, and so on.
    #[inline]
    pub(crate) fn lanes(&self) -> &[[f32; LANES]] {
        &self.lanes
    }

    #[inline]
    pub(crate) fn lanes_mut(&mut self) -> &mut [[f32; LANES]] {
        &mut self.lanes
    }

    #[inline]
    pub(crate) fn group(&self, group: usize) -> &[[f32; LANES]] {
        &self.lanes[group * self.columns..][..self.columns]
    }

    #[inline]
    pub(crate) fn group_mut(&mut self, group: usize) -> &mut [[f32; LANES]] {
        &mut self.lanes[group * self.columns..][..self.columns]
    }
}
