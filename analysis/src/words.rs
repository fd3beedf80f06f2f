//! Small pieces of English.

use clap::ValueEnum;
pub use syrinx_sweep::{counted as count, thousands};

/// "a, b and c", or "a, b and 5 more" past `most`.
pub fn some_of(items: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(most).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{} more", thousands(more as u64))),
    }
    match shown.pop() {
        None => "none".to_owned(),
        Some(last) if shown.is_empty() => last,
        Some(last) => format!("{} and {last}", shown.join(", ")),
    }
}

pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    some_of(items, 8)
}

/// "95%".
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

/// A choice as the command line spells it.
pub fn spelling(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// "3 to 10", or "10" if they are all the same.
pub fn range(counts: impl Iterator<Item = usize> + Clone) -> Option<String> {
    let [least, most] = [counts.clone().min()?, counts.max()?].map(|count| thousands(count as u64));
    Some(if least == most { most } else { format!("{least} to {most}") })
}
