//! A scene as PNG.

use tiny_skia::{Color, FillRule, LineJoin, Paint, Path, PathBuilder, Pixmap, Stroke, StrokeDash, Transform};

use super::scene::{Anchor, DASHES, Point, Scene, Shape};
use super::{Colour, font};

pub fn write(scene: &Scene, zoom: f64) -> Vec<u8> {
    let [width, height] = [scene.width, scene.height].map(|size| (size.round() * zoom).max(1.0) as u32);
    let mut pixmap = Pixmap::new(width, height).expect("a figure has a size");
    pixmap.fill(Color::WHITE);
    for shape in &scene.shapes {
        draw(&mut pixmap, shape, Transform::from_scale(zoom as f32, zoom as f32));
    }

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let per_metre = (96.0 * zoom / 0.0254).round() as u32;
    encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: per_metre, yppu: per_metre, unit: png::Unit::Meter }));
    // Every pixel is opaque, so premultiplied alpha is plain alpha.
    encoder
        .write_header()
        .and_then(|mut it| it.write_image_data(pixmap.data()))
        .expect("a PNG can be written to memory");
    bytes
}

fn paint(Colour { rgb: [red, green, blue], opacity }: Colour) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (opacity * 255.0).round() as u8);
    paint
}

fn path(points: &[Point]) -> Option<Path> {
    let mut builder = PathBuilder::new();
    builder.move_to(points.first()?.0 as f32, points[0].1 as f32);
    points[1..].iter().for_each(|&(x, y)| builder.line_to(x as f32, y as f32));
    builder.finish()
}

/// `None` for a shape with nothing in it.
fn draw(pixmap: &mut Pixmap, shape: &Shape, zoom: Transform) -> Option<()> {
    let mut fill =
        |path: Path, paint: Paint, transform| pixmap.fill_path(&path, &paint, FillRule::Winding, transform, None);
    match *shape {
        Shape::Stroke { ref points, colour, width, dashed } => {
            let dash = StrokeDash::new(DASHES.to_vec(), 0.0).filter(|_| dashed);
            let stroke = Stroke { width: width as f32, line_join: LineJoin::Round, dash, ..Stroke::default() };
            pixmap.stroke_path(&path(points)?, &paint(colour), &stroke, zoom, None);
        }
        Shape::Polygon { ref points, colour } => fill(path(points)?, paint(colour), zoom),
        Shape::Tile { from, to, colour } => {
            fill(
                path(&[from, (to.0, from.1), to, (from.0, to.1)])?,
                Paint { anti_alias: false, ..paint(colour) },
                zoom,
            );
        }
        Shape::Circle { centre: (x, y), radius, colour } => {
            fill(PathBuilder::from_circle(x as f32, y as f32, radius as f32)?, paint(colour), zoom);
        }
        Shape::Text { at: (x, y), ref text, size, anchor, degrees } => {
            let mut pen = match anchor {
                Anchor::Start => 0.0,
                Anchor::Middle => -font::width(text, size) / 2.0,
                Anchor::End => -font::width(text, size),
            };
            let baseline = zoom.pre_translate(x as f32, y as f32).pre_rotate(-degrees as f32);
            let unit = size as f32 / f32::from(font::FACE.units_per_em());
            for (glyph, advance) in font::glyphs(text) {
                let mut outline = Outline(PathBuilder::new());
                font::FACE.outline_glyph(glyph, &mut outline);
                if let Some(path) = outline.0.finish() {
                    fill(path, paint(Colour::INK), baseline.pre_translate(pen as f32, 0.0).pre_scale(unit, -unit));
                }
                pen += advance * size;
            }
        }
    }
    Some(())
}

struct Outline(PathBuilder);

impl ttf_parser::OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}
