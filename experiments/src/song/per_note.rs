//! A few numbers for each note of a song, laid out so that one vector holds one of them for eight notes.

pub use crate::random::LANES;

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

    pub fn notes(&self) -> usize {
        self.notes
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn get(&self, note: usize, column: usize) -> f32 {
        self.lanes[note / LANES * self.columns + column][note % LANES]
    }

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

    #[inline]
    pub fn column_mut(&mut self) -> &mut [f32] {
        assert_eq!(self.columns, 1);
        &mut self.lanes.as_flattened_mut()[..self.notes]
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
