//! The built-in typeface, so that figures are the same on a cluster node with no fonts.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

/// For SVG. The others are no wider, so text laid out for the first still fits.
pub const FAMILY: &str = "DejaVu Sans, Verdana, Arial, sans-serif";

pub static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is valid"));

/// Each character's glyph and its advance, in multiples of the font's size.
pub fn glyphs(text: &str) -> impl Iterator<Item = (GlyphId, f64)> {
    text.chars().map(|character| match FACE.glyph_index(character) {
        Some(glyph) => (glyph, f64::from(FACE.glyph_hor_advance(glyph).unwrap_or(0)) / f64::from(FACE.units_per_em())),
        None => (GlyphId(0), 1.0),
    })
}

pub fn width(text: &str, size: f64) -> f64 {
    glyphs(text).map(|(_, advance)| advance * size).sum()
}

/// `text`, without its middle if it is wider than `room`. Names that differ usually do so at an end.
pub fn fitted(text: &str, size: f64, room: f64) -> String {
    let text = crate::table::escape::plain(text);
    let characters: Vec<char> = text.chars().collect();
    let shortened = |kept: usize| -> String {
        characters[..kept.div_ceil(2)].iter().chain(&['…']).chain(&characters[characters.len() - kept / 2..]).collect()
    };
    if width(&text, size) <= room + 0.01 {
        return text.into_owned();
    }
    (0..characters.len().min(200)).rev().map(shortened).find(|it| width(it, size) <= room).unwrap_or_default()
}
