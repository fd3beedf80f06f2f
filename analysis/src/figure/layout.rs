//! Places a figure's legend, panels, axes and marks.

use super::axis::Scale;
use super::font::{fitted, width};
use super::scene::{Anchor, Point, Scene, Shape};
use super::{Axis, Colour, Figure, Key, Mark, Marker, Panel};

const TICK_TEXT: f64 = 11.0;
const LABEL_TEXT: f64 = 12.0;
const LINE_HEIGHT: f64 = 18.0;
const MARGIN: f64 = 8.0;
const TICK: f64 = 4.0;
const NARROWEST_PANEL: f64 = 235.0;
const LONGEST_TICK_LABEL: f64 = 130.0;
const SLANT: f64 = 40.0;
const BAR_OPACITY: f64 = 0.6;

pub fn arrange(figure: &Figure, full_width: f64) -> Scene {
    let mut scene = Scene { width: full_width, height: MARGIN, shapes: Vec::new() };
    legend(&mut scene, figure);
    let count = figure.panels.len().max(1);
    let rows = count.div_ceil(((full_width / NARROWEST_PANEL) as usize).max(1));
    let columns = count.div_ceil(rows);
    let cell_width = (full_width - MARGIN) / columns as f64;
    let plot_height = (cell_width * 0.62).clamp(170.0, 310.0);

    let vertical =
        |panels: &[Panel]| panels.iter().flat_map(|it| &it.marks).flat_map(extent).map(|(_, y)| y).collect::<Vec<_>>();
    let y_scales: Vec<Scale> = (figure.panels.iter())
        .map(|panel| {
            let values = vertical(if figure.shared_y { &figure.panels } else { std::slice::from_ref(panel) });
            Scale::fitting(&panel.y, values.into_iter(), 0.05)
        })
        .collect();
    let y_ticks = |scale: &Scale| scale.ticks(plot_height / 28.0);
    let widest = y_scales.iter().flat_map(y_ticks).map(|(_, label)| width(&label, TICK_TEXT)).fold(0.0, f64::max);
    let gutter = widest.min(LONGEST_TICK_LABEL) + TICK + 4.0;
    let cell_width = cell_width - (LINE_HEIGHT + 4.0) / columns as f64;

    for (panels, y_scales) in figure.panels.chunks(columns).zip(y_scales.chunks(columns)) {
        let top = scene.height + if panels.iter().any(|it| !it.title.is_empty()) { LINE_HEIGHT + 4.0 } else { 4.0 };
        let sizes_height = if panels.iter().any(|it| !it.sizes.is_empty()) { LINE_HEIGHT } else { 0.0 };
        let top = top + sizes_height;
        let label = fitted(&figure.y_label, LABEL_TEXT, plot_height + LINE_HEIGHT);
        scene.text((MARGIN + 9.0, top + plot_height / 2.0), label, LABEL_TEXT, Anchor::Middle, 90.0);
        for (column, (panel, y)) in panels.iter().zip(y_scales).enumerate() {
            let start = MARGIN + LINE_HEIGHT + 4.0 + column as f64 * cell_width;
            let x = Scale::fitting(&panel.x, panel.marks.iter().flat_map(extent).filter_map(|(x, _)| x), 0.02);
            let (left, right) = ((start + gutter).round(), (start + cell_width - 16.0).round());
            let plot = Plot { left, right, top, bottom: top + plot_height.round(), x, y: y.clone() };
            plot.grid(&mut scene, panel, y_ticks(y));
            panel.marks.iter().for_each(|mark| plot.mark(&mut scene, mark, figure));
            plot.sizes(&mut scene, &panel.sizes);
            let bottom = plot.frame(&mut scene, panel, sizes_height);
            scene.height = scene.height.max(bottom + MARGIN);
        }
    }
    scene
}

/// The data points that a mark needs inside the axes.
fn extent(mark: &Mark) -> Vec<(Option<f64>, f64)> {
    match *mark {
        Mark::Line { ref points, .. } | Mark::Dots { ref points, .. } => {
            points.iter().map(|&(x, y)| (Some(x), y)).collect()
        }
        Mark::Band { ref points, .. } => {
            points.iter().flat_map(|&(x, low, high)| [(Some(x), low), (Some(x), high)]).collect()
        }
        Mark::Rule { y, .. } => vec![(None, y)],
        Mark::Bar { between: (from, to), y, .. } => vec![(Some(from), 0.0), (Some(to), y)],
        Mark::Whisker { x, low, high } => vec![(Some(x), low), (Some(x), high)],
        Mark::Point { at: (x, y), .. } | Mark::Cell { at: (x, y), .. } => vec![(Some(x), y)],
    }
}

/// Above the panels, where it hides no data.
fn legend(scene: &mut Scene, figure: &Figure) {
    const SAMPLE: f64 = 22.0;
    let indent = if scene.width > 2.0 * NARROWEST_PANEL { 56.0 } else { MARGIN };
    let mut x = indent;
    for (key, label) in &figure.legend {
        let label = fitted(label, LABEL_TEXT, scene.width - indent - SAMPLE - 2.0 * MARGIN);
        let needed = SAMPLE + 6.0 + width(&label, LABEL_TEXT);
        if x > indent && x + needed > scene.width - MARGIN {
            (x, scene.height) = (indent, scene.height + LINE_HEIGHT);
        }
        let y = scene.height + LINE_HEIGHT / 2.0;
        match *key {
            Key::Line(colour, marker) => {
                scene.stroke(vec![(x, y), (x + SAMPLE, y)], colour, 2.2);
                marker.into_iter().for_each(|marker| scene.marker((x + SAMPLE / 2.0, y), colour, marker));
            }
            Key::Bar(colour) => {
                scene.shapes.push(Shape::Tile {
                    from: (x, y - 6.0),
                    to: (x + SAMPLE, y + 6.0),
                    colour: colour.faded(BAR_OPACITY),
                });
            }
            Key::Rule => scene.rule((x, y), (x + SAMPLE, y)),
        }
        scene.text((x + SAMPLE + 6.0, y + 4.0), label, LABEL_TEXT, Anchor::Start, 0.0);
        x += needed + 18.0;
    }
    if !figure.legend.is_empty() {
        scene.height += LINE_HEIGHT + 4.0;
    }
    if let Some((label, low, high)) = &figure.colour_scale {
        const STEPS: usize = 90;
        const STEP: f64 = 2.0;
        let (label, y) = (fitted(label, LABEL_TEXT, scene.width - indent - 220.0), scene.height);
        let start = (indent + width(&label, LABEL_TEXT) + 16.0).round();
        scene.text((indent, y + 10.0), label, LABEL_TEXT, Anchor::Start, 0.0);
        for step in 0..STEPS {
            let (x, colour) = (start + step as f64 * STEP, Colour::ramp(step as f64 / (STEPS - 1) as f64));
            scene.shapes.push(Shape::Tile { from: (x, y), to: (x + STEP, y + 12.0), colour });
        }
        let scale = Scale::fitting(&Axis::Linear, [*low, *high].into_iter(), 0.0);
        for (value, label) in scale.ticks(4.0) {
            let x = start + scale.share(value) * STEPS as f64 * STEP;
            scene.stroke(vec![(x, y + 12.0), (x, y + 15.0)], Colour::INK, 1.0);
            scene.text((x, y + 27.0), label, TICK_TEXT, Anchor::Middle, 0.0);
        }
        scene.height += 34.0;
    }
}

struct Plot<'a> {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    x: Scale<'a>,
    y: Scale<'a>,
}

impl Plot<'_> {
    fn at(&self, (x, y): Point) -> Point {
        (
            self.left + self.x.share(x) * (self.right - self.left),
            self.bottom - self.y.share(y) * (self.bottom - self.top),
        )
    }

    fn grid(&self, scene: &mut Scene, panel: &Panel, ticks: Vec<(f64, String)>) {
        for (value, label) in ticks {
            let (_, y) = self.at((1.0, value));
            if !matches!(panel.y, Axis::Categories(_)) {
                scene.stroke(vec![(self.left, y), (self.right, y)], Colour::GRID, 1.0);
            }
            scene.stroke(vec![(self.left - TICK, y), (self.left, y)], Colour::INK, 1.0);
            let label = fitted(&label, TICK_TEXT, LONGEST_TICK_LABEL);
            scene.text((self.left - TICK - 3.0, y + 4.0), label, TICK_TEXT, Anchor::End, 0.0);
        }
    }

    /// Each line's number of runs beside its colour, or their range if they are alike or too many to fit.
    fn sizes(&self, scene: &mut Scene, sizes: &[(Colour, usize)]) {
        const LEAD: &str = "seeds:";
        const SAMPLE: f64 = 8.0;
        let Some(range) = crate::words::range(sizes.iter().map(|it| it.1)) else { return };
        let labels: Vec<String> = sizes.iter().map(|it| crate::words::thousands(it.1 as u64)).collect();
        let step = |label: &String| 8.0 + SAMPLE + 3.0 + width(label, TICK_TEXT);
        let (mut x, y) = (self.left + width(LEAD, TICK_TEXT), self.top - 7.0);
        if labels.iter().all(|label| *label == range) || x + labels.iter().map(step).sum::<f64>() > self.right + 16.0 {
            let each = if sizes.len() > 1 { " each" } else { "" };
            return scene.text((self.left, y), format!("{LEAD} {range}{each}"), TICK_TEXT, Anchor::Start, 0.0);
        }
        scene.text((self.left, y), LEAD.to_owned(), TICK_TEXT, Anchor::Start, 0.0);
        for (label, &(colour, _)) in labels.iter().zip(sizes) {
            scene.stroke(vec![(x + 8.0, y - 4.0), (x + 8.0 + SAMPLE, y - 4.0)], colour, SAMPLE);
            scene.text((x + 8.0 + SAMPLE + 3.0, y), label.clone(), TICK_TEXT, Anchor::Start, 0.0);
            x += step(label);
        }
    }

    /// The title, the axes and the horizontal one's labels. Returns how far down they reach.
    fn frame(&self, scene: &mut Scene, panel: &Panel, headroom: f64) -> f64 {
        let (room, middle) = (self.right - self.left, (self.left + self.right) / 2.0);
        scene.text(
            (middle, self.top - headroom - 8.0),
            fitted(&panel.title, LABEL_TEXT, room + 28.0),
            LABEL_TEXT,
            Anchor::Middle,
            0.0,
        );
        scene.stroke(
            vec![(self.left, self.top), (self.left, self.bottom), (self.right, self.bottom)],
            Colour::INK,
            1.0,
        );

        let is_categories = matches!(panel.x, Axis::Categories(_));
        let ticks = self.x.ticks(room / if is_categories { 16.0 } else { 52.0 });
        let widest = ticks.iter().map(|(_, label)| width(label, TICK_TEXT)).fold(0.0, f64::max);
        let slanted = widest + 4.0 > room / ticks.len() as f64;
        let (sine, cosine) = SLANT.to_radians().sin_cos();
        for (value, label) in ticks {
            let (x, _) = self.at((value, 1.0));
            scene.stroke(vec![(x, self.bottom), (x, self.bottom + TICK)], Colour::INK, 1.0);
            if slanted {
                let label = fitted(&label, TICK_TEXT, LONGEST_TICK_LABEL.min(x / cosine));
                scene.text((x + 3.0, self.bottom + 14.0), label, TICK_TEXT, Anchor::End, SLANT);
            } else {
                scene.text((x, self.bottom + 17.0), label, TICK_TEXT, Anchor::Middle, 0.0);
            }
        }
        let baseline = self.bottom + 35.0 + if slanted { widest.min(LONGEST_TICK_LABEL) * sine } else { 0.0 };
        scene.text((middle, baseline), fitted(&panel.x_label, LABEL_TEXT, room), LABEL_TEXT, Anchor::Middle, 0.0);
        baseline + 4.0
    }

    fn mark(&self, scene: &mut Scene, mark: &Mark, figure: &Figure) {
        match *mark {
            Mark::Line { ref points, colour } => match points.as_slice() {
                [only] => scene.marker(self.at(*only), colour, Marker(0)),
                _ => scene.stroke(points.iter().map(|&point| self.at(point)).collect(), colour, 1.6),
            },
            Mark::Band { ref points, colour } => {
                let (lows, highs) = (points.iter().map(|it| (it.0, it.1)), points.iter().rev().map(|it| (it.0, it.2)));
                let points = lows.chain(highs).map(|point| self.at(point)).collect();
                scene.shapes.push(Shape::Polygon { points, colour: colour.faded(0.22) });
            }
            Mark::Rule { y, between } => {
                let (from, to) = between.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
                scene.rule(self.at((from, y)), self.at((to, y)));
            }
            Mark::Bar { between: (from, to), y, colour } => {
                scene.shapes.push(Shape::Tile {
                    from: self.at((from, 0.0)),
                    to: self.at((to, y)),
                    colour: colour.faded(BAR_OPACITY),
                });
            }
            Mark::Whisker { x, low, high } => {
                let ends = [low, high].map(|y| self.at((x, y)));
                scene.stroke(ends.to_vec(), Colour::INK, 1.4);
                ends.into_iter().for_each(|(x, y)| scene.stroke(vec![(x - 4.0, y), (x + 4.0, y)], Colour::INK, 1.4));
            }
            Mark::Dots { ref points, colour } => {
                let dot =
                    |&point: &Point| Shape::Circle { centre: self.at(point), radius: 1.8, colour: colour.faded(0.4) };
                scene.shapes.extend(points.iter().map(dot));
            }
            Mark::Point { at, colour, marker } => scene.marker(self.at(at), colour, marker),
            Mark::Cell { at: (x, y), value } => {
                let range = figure.colour_scale.iter().flat_map(|&(_, low, high)| [low, high]);
                let colour = Colour::ramp(Scale::fitting(&Axis::Linear, range, 0.0).share(value));
                scene.shapes.push(Shape::Tile {
                    from: self.at((x - 0.5, y - 0.5)),
                    to: self.at((x + 0.5, y + 0.5)),
                    colour,
                });
            }
        }
    }
}

impl Scene {
    fn text(&mut self, at: Point, text: String, size: f64, anchor: Anchor, degrees: f64) {
        self.shapes.extend((!text.is_empty()).then_some(Shape::Text { at, text, size, anchor, degrees }));
    }

    fn stroke(&mut self, points: Vec<Point>, colour: Colour, width: f64) {
        self.shapes.push(Shape::Stroke { points, colour, width, dashed: false });
    }

    fn rule(&mut self, from: Point, to: Point) {
        self.shapes.push(Shape::Stroke { points: vec![from, to], colour: Colour::INK, width: 1.1, dashed: true });
    }

    /// On a white rim, so that it shows on a line of its own colour.
    fn marker(&mut self, (x, y): Point, colour: Colour, marker: Marker) {
        for (radius, colour) in [(5.6, Colour::PAPER), (4.2, colour)] {
            self.shapes.push(match marker.corners() {
                None => Shape::Circle { centre: (x, y), radius, colour },
                Some(corners) => Shape::Polygon {
                    points: corners.iter().map(|(dx, dy)| (x + dx * radius, y + dy * radius)).collect(),
                    colour,
                },
            });
        }
    }
}
