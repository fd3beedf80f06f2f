//! Numbers, truth values and blanks as people and spreadsheets write them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

pub fn is_blank(cell: &str) -> bool {
    const BLANKS: [&str; 12] = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "nil", "-", "–", "—", "."];
    BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

pub fn truth(cell: &str) -> Option<bool> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "y"]) { Some(true) } else { is_any(["false", "no", "n"]).then_some(false) }
}

/// Reads a number, which may group its thousands and have a typographic minus.
pub fn number(cell: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if (mark == DecimalMark::Point || !cell.contains('.'))
        && let Ok(number) = cell.parse()
    {
        return Some(number);
    }
    let cell = cell.replace('−', "-");
    let (sign, unsigned) = cell.strip_prefix('-').map_or(("", cell.as_str()), |rest| ("-", rest));
    let (whole, fraction) = unsigned.split_once(decimal).unwrap_or((unsigned, ""));
    let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let well_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
    let point = if unsigned.contains(decimal) { "." } else { "" };
    (groups.len() == 1 || well_grouped).then(|| format!("{sign}{}{point}{fraction}", groups.concat()).parse().ok())?
}

/// The mark that the first cell with only one reading has.
pub fn evident_mark<'a>(cells: impl Iterator<Item = &'a str>) -> Option<DecimalMark> {
    cells.filter(|cell| cell.contains(['.', ','])).find_map(|cell| {
        match (number(cell, DecimalMark::Point), number(cell, DecimalMark::Comma)) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    })
}
