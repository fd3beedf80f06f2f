//! Ranges of numbers, listed or drawn at random, whose values are the decimals that a person would type.

use toml::Spanned;

use crate::file::{Entry, Node};
use crate::{Problem, Span, Value};

pub const LONGEST_AXIS: u64 = 1_000_000;

const EXAMPLES: &str =
    "write { from = 0, to = 1, step = 0.1 } or { from = 1e-4, to = 1e-1, count = 4, scale = \"log\" }";

pub struct Range {
    span: Span,
    from: f64,
    to: f64,
    step: Option<f64>,
    count: Option<f64>,
    log: bool,
    /// Whether its ends and step were all written as integers.
    whole: bool,
}

impl Range {
    /// `None` if the entry is a value or a list.
    pub fn parse(entry: &Entry) -> Result<Option<Self>, Problem> {
        let Node::Table(fields) = entry.node.get_ref() else { return Ok(None) };
        let span = entry.node.span();
        let (mut numbers, mut log, mut whole) = ([None; 4], false, true);
        let keys = ["from", "to", "step", "count", "scale"];
        for field in fields {
            let value = field.value()?;
            let bad = || {
                Problem::at(
                    value.span(),
                    format!("`{}` cannot be {}", field.name(), value.get_ref().quoted()),
                    EXAMPLES,
                )
            };
            match keys.iter().position(|key| *key == field.name()) {
                None => return Err(Problem::unknown(field.name.span(), "key", field.name(), keys, EXAMPLES)),
                Some(4) => {
                    log =
                        value.get_ref().as_text().filter(|it| ["log", "linear"].contains(it)).ok_or_else(bad)? == "log";
                }
                Some(slot) => {
                    numbers[slot] = Some(value.get_ref().as_float().filter(|it| it.abs() < 1e300).ok_or_else(bad)?);
                    whole &= value.get_ref().as_integer().is_some_and(|it| it.unsigned_abs() < 1 << 52);
                }
            }
        }
        let [Some(from), Some(to), step, count] = numbers else {
            return Err(Problem::at(span, "a range needs both `from` and `to`", EXAMPLES));
        };
        if log && (from <= 0.0 || to <= 0.0) {
            return Err(Problem::at(span, "a log range needs both ends above 0", "raise the lower end, or use a list"));
        }
        Ok(Some(Self { span, from, to, step, count, log, whole }))
    }

    /// The number of its values, and the step between them unless `count` sets it.
    pub fn spacing(&self) -> Result<(u64, Option<f64>), Problem> {
        let fail = |message: &str| Err(Problem::at(self.span.clone(), message, EXAMPLES));
        let step = self.step.or((self.whole && self.count.is_none()).then_some(1.0));
        let (count, step) = match (step, self.count) {
            (Some(_), None) if self.log => return fail("a log range takes `count`"),
            // The slack keeps the last value of 0 to 0.3 by 0.1, where the quotient is 2.9999999999999996.
            (Some(step), None) => (((self.to - self.from) / step + 1e-9).floor() + 1.0, Some(step)),
            (None, Some(count)) if count >= 2.0 && count.fract() == 0.0 => (count, None),
            (None, Some(_)) => return fail("`count` must be a whole number, 2 or more"),
            _ => return fail("a range takes either `step` or `count`"),
        };
        if count.is_nan() || count < 1.0 || step == Some(0.0) {
            return fail("this step never gets from `from` to `to`");
        }
        if count > LONGEST_AXIS as f64 {
            return fail(&format!("this range has {count} values, and an axis may have {LONGEST_AXIS}"));
        }
        Ok((count as u64, step))
    }

    /// Both ends are included, if the step reaches them.
    pub fn list(&self) -> Result<Vec<Spanned<Value>>, Problem> {
        let (count, step) = self.spacing()?;
        let numbers = (0..count).map(|place| match step {
            Some(step) if self.whole => self.from + place as f64 * step,
            Some(step) => self.tidy(self.from + place as f64 * step),
            None => self.tidy(self.between(place as f64 / (count - 1) as f64)),
        });
        let numbers: Vec<f64> = numbers.collect();
        let whole = self.whole && numbers.iter().all(|number| number.fract() == 0.0);
        let value = |number: f64| if whole { Value::Integer(number as i64) } else { Value::Float(number) };
        Ok(numbers.into_iter().map(|number| Spanned::new(self.span.clone(), value(number))).collect())
    }

    /// `share` is uniform from 0 up to 1.
    pub fn draw(&self, share: f64, is_float: bool) -> Result<Value, Problem> {
        if self.step.is_some() || self.count.is_some() {
            let help = "remove it, or list the values to choose from";
            return Err(Problem::at(self.span.clone(), "a random draw takes no `step` or `count`", help));
        }
        let (low, high) = (self.from.min(self.to), self.from.max(self.to));
        if self.whole && !is_float {
            if high - low == 1.0 {
                let help =
                    format!("for floats write `from = {low:?}`; for these two integers, the list [{low}, {high}]");
                return Err(Problem::at(self.span.clone(), format!("this would draw only {low} or {high}"), help));
            }
            let wider = Range { from: low, to: high + 1.0, span: 0..0, ..*self };
            return Ok(Value::Integer(wider.between(share).floor().clamp(low, high) as i64));
        }
        let scale = if self.log { self.between(share) } else { high - low };
        Ok(Value::Float(round(self.between(share), scale, 4).clamp(low, high)))
    }

    fn between(&self, share: f64) -> f64 {
        match self.log {
            true => libm::exp(libm::log(self.from) * (1.0 - share) + libm::log(self.to) * share),
            false => self.from * (1.0 - share) + self.to * share,
        }
    }

    /// Removes rounding dust: 0.30000000000000004 becomes 0.3, and a log range's 0.0031622776 becomes 0.00316228.
    fn tidy(&self, number: f64) -> f64 {
        if !self.log {
            return round(number, self.from.abs().max(self.to.abs()), 13);
        }
        let exact = round(number, number, 12);
        let typed = exact == self.from || exact == self.to || exact.fract() == 0.0;
        if typed { exact } else { round(number, number, 6) }
    }
}

/// Rounds in decimal, to `digits` significant digits of `scale`.
fn round(number: f64, scale: f64, digits: i32) -> f64 {
    let magnitude = |number: f64| libm::log10(number.abs()).floor() as i32;
    if number == 0.0 || scale == 0.0 {
        return number + 0.0;
    }
    // Both operands are exact here, so the quotient is the double nearest the decimal, and it is much quicker than text.
    if let Ok(decimals @ 0..=22) = u32::try_from(digits - 1 - magnitude(scale)) {
        let power = 10u128.pow(decimals) as f64;
        return (number * power).round() / power + 0.0;
    }
    match usize::try_from(digits - 1 - (magnitude(scale) - magnitude(number))) {
        Ok(decimals) => format!("{number:.decimals$e}").parse().unwrap_or(number),
        Err(_) => 0.0,
    }
}
