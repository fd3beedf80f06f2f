//! Shapes in pixels, with y downwards.

use super::Colour;

pub type Point = (f64, f64);

pub struct Scene {
    pub width: f64,
    pub height: f64,
    pub shapes: Vec<Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub const DASHES: [f32; 2] = [5.0, 3.0];

pub enum Shape {
    Stroke {
        points: Vec<Point>,
        colour: Colour,
        width: f64,
        dashed: bool,
    },
    Polygon {
        points: Vec<Point>,
        colour: Colour,
    },
    /// With hard edges, so that neighbours meet without a seam.
    Tile {
        from: Point,
        to: Point,
        colour: Colour,
    },
    Circle {
        centre: Point,
        radius: f64,
        colour: Colour,
    },
    /// `at` is on the baseline. The text is turned anticlockwise by `degrees` around it.
    Text {
        at: Point,
        text: String,
        size: f64,
        anchor: Anchor,
        degrees: f64,
    },
}
