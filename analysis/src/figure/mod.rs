//! Figures as data. One layout turns them into shapes at any width, which are then written as SVG or PNG.

mod axis;
mod font;
mod layout;
mod palette;
mod png;
mod scene;
mod svg;

pub use palette::{Colour, Marker};

/// A page's text width at 96 pixels an inch.
pub const PAGE_WIDTH: f64 = 720.0;

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub panels: Vec<Panel>,
    pub y_label: String,
    /// Whether every panel has the same vertical range.
    pub shared_y: bool,
    pub legend: Vec<(Key, String)>,
    /// The label and range of the colours of [`Mark::Cell`].
    pub colour_scale: Option<(String, f64, f64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub title: String,
    pub x_label: String,
    pub x: Axis,
    pub y: Axis,
    /// Drawn in order.
    pub marks: Vec<Mark>,
    /// How many runs each line rests on, to be shown above the plot.
    pub sizes: Vec<(Colour, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Axis {
    #[default]
    Linear,
    /// From 0 to 1, whatever is drawn.
    Share,
    Logarithmic,
    /// The labels of positions 0, 1, 2...
    Categories(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Mark {
    Line {
        points: Vec<(f64, f64)>,
        colour: Colour,
    },
    /// Points are x, low, high.
    Band {
        points: Vec<(f64, f64, f64)>,
        colour: Colour,
    },
    /// A dashed reference value, across the panel or between two positions.
    Rule {
        y: f64,
        between: Option<(f64, f64)>,
    },
    /// From zero to `y`.
    Bar {
        between: (f64, f64),
        y: f64,
        colour: Colour,
    },
    Whisker {
        x: f64,
        low: f64,
        high: f64,
    },
    /// Small and translucent, for single runs.
    Dots {
        points: Vec<(f64, f64)>,
        colour: Colour,
    },
    Point {
        at: (f64, f64),
        colour: Colour,
        marker: Marker,
    },
    /// A unit square, coloured by the figure's scale.
    Cell {
        at: (f64, f64),
        value: f64,
    },
}

/// A legend's sample of a mark.
#[derive(Clone, Copy, Debug)]
pub enum Key {
    Line(Colour, Option<Marker>),
    Bar(Colour),
    Rule,
}

impl Figure {
    /// `title` is for readers who cannot see it.
    pub fn svg(&self, width: f64, title: &str) -> String {
        svg::write(&layout::arrange(self, width), title)
    }

    /// At 288 pixels an inch, enough for print.
    pub fn png(&self, width: f64) -> Vec<u8> {
        png::write(&layout::arrange(self, width), 3.0)
    }
}
