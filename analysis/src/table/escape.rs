//! Keeps a user's text as text in each language that it is written into.

use std::borrow::Cow;

/// With control characters made visible, so that a label cannot move the cursor or break a line.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.to_string() }).collect()
}

fn replacing(text: &str, replacement: impl Fn(char, &mut String) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in plain(text).chars() {
        if !replacement(character, &mut escaped) {
            escaped.push(character);
        }
    }
    escaped
}

/// For HTML and SVG, in content or a quoted attribute.
pub fn markup(text: &str) -> String {
    replacing(text, |character, escaped| {
        escaped.push_str(match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            '"' => "&quot;",
            '\'' => "&#39;",
            '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
            _ => return false,
        });
        true
    })
}

pub fn markdown(text: &str) -> String {
    let characters: Vec<char> = plain(text).chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| characters.get(at)).is_some_and(|it| it.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let inside_word = is_word(at.checked_sub(1)) && is_word(Some(at + 1));
        match character {
            '<' => escaped.push_str("&lt;"),
            '_' if inside_word => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '&' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

pub fn latex(text: &str) -> String {
    replacing(text, |character, escaped| {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            // After a row's `\\`, these would be read as its arguments.
            '[' | ']' | '*' => escaped.extend(['{', character, '}']),
            '\\' => escaped.push_str("\\textbackslash{}"),
            '~' => escaped.push_str("\\textasciitilde{}"),
            '^' => escaped.push_str("\\textasciicircum{}"),
            '<' => escaped.push_str("\\textless{}"),
            '>' => escaped.push_str("\\textgreater{}"),
            '|' => escaped.push_str("\\textbar{}"),
            '−' => escaped.push_str("$-$"),
            _ => return false,
        }
        true
    })
}

/// A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text.
pub fn spreadsheet(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) { format!("'{text}").into() } else { text.into() }
}
