//! Numbers rounded for a reader.

use syrinx_sweep::Value;

fn magnitude(number: f64) -> i32 {
    number.abs().log10().floor() as i32
}

/// At least `digits` significant digits, with an exponent only where plain digits would be hard to count.
pub fn significant(number: f64, digits: i32) -> String {
    match magnitude(number) {
        _ if number == 0.0 => "0".to_owned(),
        _ if !number.is_finite() => number.to_string(),
        size @ -4..9 => fixed(number, (digits - 1 - size).max(0) as usize),
        _ => format!("{number:.*e}", digits as usize - 1),
    }
}

/// Four significant digits, or fewer if they are exact.
pub fn short(number: f64) -> String {
    let (rounded, exact) = (significant(number, 4), number.to_string());
    if exact.len() <= rounded.len() || (number.abs() < 1e9 && (number * 2.0).fract() == 0.0) { exact } else { rounded }
}

pub fn fixed(number: f64, decimals: usize) -> String {
    let text = format!("{number:.decimals$}");
    match text.strip_prefix('-') {
        Some(zero) if zero.bytes().all(|byte| b"0.".contains(&byte)) => zero.to_owned(),
        _ => text,
    }
}

pub fn p_value(p: f64) -> String {
    match p {
        ..1e-300 => "<1e-300".to_owned(),
        ..1e-4 => format!("{p:.1e}"),
        ..1e-3 => format!("{p:.5}"),
        _ => format!("{p:.4}"),
    }
}

/// The decimals that show two digits of the narrowest of some ranges, and three of the smallest number that stands
/// alone. `None` if one count cannot suit them all.
pub fn shared_decimals(ranges: impl Iterator<Item = (f64, f64)>) -> Option<usize> {
    let (mut decimals, mut largest) = (0, 0f64);
    for (low, high) in ranges {
        let size = low.abs().max(high.abs());
        largest = largest.max(size);
        if size > 0.0 {
            let for_width = if high > low { (1 - magnitude(high - low)).min(12 - magnitude(size)) } else { 0 };
            decimals = decimals.max(for_width).max(2 - magnitude(size));
        }
    }
    (decimals + magnitude(largest.max(1.0)) <= 13 && decimals <= 7).then_some(decimals as usize)
}

/// A group's value. A float keeps enough digits to tell it from its neighbours in any grid.
pub fn label(value: &Value) -> String {
    match value {
        Value::Float(number) => {
            let exact = format!("{number:?}");
            let rounded = || format!("{:?}", format!("{number:.6e}").parse().unwrap_or(*number));
            if exact.len() <= 10 { exact } else { rounded() }.trim_end_matches(".0").to_owned()
        }
        other => other.to_string(),
    }
}
