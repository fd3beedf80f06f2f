//! A scene as SVG, with its text still text.

use super::scene::{Anchor, DASHES, Point, Scene, Shape};
use super::{Colour, font};
use crate::table::escape::markup;

pub fn write(scene: &Scene, title: &str) -> String {
    let (width, height) = (scene.width.round(), scene.height.round());
    let open = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} \
         {height}\" \
         role=\"img\" font-family=\"{}\" stroke-linejoin=\"round\" {}>\n<title>{}</title>\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n",
        font::FAMILY,
        paint("fill", Colour::INK),
        markup(title),
    );
    std::iter::once(open).chain(scene.shapes.iter().map(element)).chain(["</svg>\n".to_owned()]).collect()
}

fn paint(attribute: &str, Colour { rgb: [red, green, blue], opacity }: Colour) -> String {
    let opacity = if opacity < 1.0 { format!(" {attribute}-opacity=\"{opacity}\"") } else { String::new() };
    format!("{attribute}=\"#{red:02x}{green:02x}{blue:02x}\"{opacity}")
}

fn element(shape: &Shape) -> String {
    let list = |points: &[Point]| points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ");
    match *shape {
        Shape::Stroke { ref points, colour, width, dashed } => {
            let dashes =
                if dashed { format!(" stroke-dasharray=\"{} {}\"", DASHES[0], DASHES[1]) } else { String::new() };
            let (points, paint) = (list(points), paint("stroke", colour));
            format!("<polyline points=\"{points}\" fill=\"none\" {paint} stroke-width=\"{width}\"{dashes}/>\n")
        }
        Shape::Polygon { ref points, colour } => {
            format!("<polygon points=\"{}\" {}/>\n", list(points), paint("fill", colour))
        }
        Shape::Tile { from, to, colour } => {
            let (points, paint) = (list(&[from, (to.0, from.1), to, (from.0, to.1)]), paint("fill", colour));
            format!("<polygon points=\"{points}\" {paint} shape-rendering=\"crispEdges\"/>\n")
        }
        Shape::Circle { centre: (x, y), radius, colour } => {
            format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" {}/>\n", paint("fill", colour))
        }
        Shape::Text { at: (x, y), ref text, size, anchor, degrees } => {
            let anchor = match anchor {
                Anchor::Start => "start",
                Anchor::Middle => "middle",
                Anchor::End => "end",
            };
            let turn = if degrees == 0.0 {
                String::new()
            } else {
                format!(" transform=\"rotate({} {x:.1} {y:.1})\"", -degrees)
            };
            format!(
                "<text x=\"{x:.1}\" y=\"{y:.1}\" font-size=\"{size}\" text-anchor=\"{anchor}\"{turn}>{}</text>\n",
                markup(text)
            )
        }
    }
}
