//! Colours that stay apart under the common kinds of colour blindness, and markers for print without colour.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour {
    pub rgb: [u8; 3],
    pub opacity: f64,
}

/// Okabe and Ito's palette, with a darker yellow that shows on white.
const DISTINCT: [u32; 8] = [0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0xd55e00, 0x56b4e9, 0x000000, 0xb8a900];
/// Viridis at even steps.
const RAMP: [u32; 9] = [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725];

impl Colour {
    pub const INK: Colour = Colour::hex(0x222222);
    pub const GRID: Colour = Colour::hex(0xe6e6e6);
    pub const PAPER: Colour = Colour::hex(0xffffff);
    pub const DISTINCT_COUNT: usize = DISTINCT.len();

    const fn hex(rgb: u32) -> Self {
        Self { rgb: [(rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8], opacity: 1.0 }
    }

    /// The colour of one of `count` series: distinct hues while they last, and otherwise an ordered ramp.
    pub fn series(index: usize, count: usize) -> Self {
        match count <= DISTINCT.len() {
            true => Self::hex(DISTINCT[index]),
            false => Self::ramp(0.9 * index as f64 / (count - 1) as f64),
        }
    }

    pub fn ramp(share: f64) -> Self {
        let position = share.clamp(0.0, 1.0) * (RAMP.len() - 1) as f64;
        let [from, to] =
            [position.floor(), position.ceil()].map(|step| Self::hex(RAMP[step as usize]).rgb.map(f64::from));
        Self {
            rgb: [0, 1, 2].map(|it| (from[it] + (to[it] - from[it]) * position.fract()).round() as u8),
            opacity: 1.0,
        }
    }

    pub fn faded(self, opacity: f64) -> Self {
        Self { opacity, ..self }
    }
}

/// The shape of one series' points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker(pub usize);

impl Marker {
    /// Its corners around a centre, or `None` for a circle.
    pub(super) fn corners(self) -> Option<&'static [(f64, f64)]> {
        match self.0 % 5 {
            0 => None,
            1 => Some(&[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)]),
            2 => Some(&[(0.0, -1.3), (1.2, 0.85), (-1.2, 0.85)]),
            3 => Some(&[(0.0, -1.3), (1.3, 0.0), (0.0, 1.3), (-1.3, 0.0)]),
            _ => Some(&[(0.0, 1.3), (1.2, -0.85), (-1.2, -0.85)]),
        }
    }
}
