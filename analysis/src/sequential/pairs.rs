//! From a sweep file's comparisons to pairs of its conditions, refusing whatever they name in vain.

use ahash::{AHashMap, AHashSet};
use syrinx_sweep::file::{Comparison, Entry};
use syrinx_sweep::{MetricKind, Plan, Problem, Value, ValueType};
use toml::Spanned;

use super::{Pair, Side};
use crate::words;

const MOST_PAIRS: usize = 10_000;

struct Condition {
    place: usize,
    values: Vec<Value>,
}

pub fn named(written: &Spanned<Vec<Comparison>>, plan: &Plan, alpha: f64) -> Result<Vec<Pair>, Problem> {
    if written.get_ref().is_empty() {
        return Err(Problem::at(written.span(), "there is nothing to decide", "add an [[until_decided.compare]]"));
    }
    let mut pairs = Vec::new();
    for comparison in written.get_ref() {
        add(comparison, plan, alpha, &mut pairs)?;
        let mut seen = AHashSet::new();
        if !pairs.iter().all(|pair| seen.insert(pair.samples())) {
            let message = format!("an earlier comparison of `{}` has some of these pairs", comparison.metric.get_ref());
            return Err(Problem::at(comparison.metric.span(), message, "keep them apart with `where`, or remove one"));
        }
    }
    Ok(pairs)
}

fn add(comparison: &Comparison, plan: &Plan, alpha: f64, pairs: &mut Vec<Pair>) -> Result<(), Problem> {
    let (declaration, span) = (&plan.declaration, comparison.by.span());
    let name = |place: usize| declaration.parameters[place].name.clone();
    let censored_at = censoring(&comparison.metric, plan)?;
    let by = declaration.find(comparison.by.get_ref(), span.clone())?;
    let mut within = Vec::new();
    for key in values_of("within", &comparison.within)? {
        within.push(declaration.find(&key.get_ref().to_string(), key.span())?);
    }
    let conditions = chosen(comparison, plan)?;
    let baseline = values_of("baseline", &comparison.baseline)?;
    baseline
        .iter()
        .try_for_each(|value| must_occur(value, &name(by), || conditions.iter().map(|it| it.values[by].clone())))?;
    must_tell_apart(&conditions, &[within.as_slice(), &[by]].concat(), comparison, plan)?;

    // A parameter that one model lacks does not keep it apart from the others, so it cannot be part of the key.
    let is_always_set = |key: &usize| conditions.iter().all(|it| it.values[*key] != Value::Null);
    let (keys, varied): (Vec<usize>, _) = (within.iter().copied().filter(is_always_set).collect(), plan.varied());
    let differ = |[a, b]: [&Condition; 2], key: usize| {
        a.values[key] != b.values[key] && a.values[key] != Value::Null && b.values[key] != Value::Null
    };
    let is_baseline = |it: &Condition| baseline.iter().any(|value| same(value.get_ref(), &it.values[by]));
    let before = pairs.len();
    for family in gathered(&conditions, &keys) {
        let candidates: Box<dyn Iterator<Item = [&Condition; 2]>> = match baseline.is_empty() {
            true => {
                Box::new(family.iter().enumerate().flat_map(|(at, &a)| family[at + 1..].iter().map(move |&b| [a, b])))
            }
            false => Box::new(
                family
                    .iter()
                    .filter(|it| is_baseline(it))
                    .flat_map(|&b| family.iter().filter(|it| !is_baseline(it)).map(move |&a| [a, b])),
            ),
        };
        for both @ [a, b] in candidates {
            if a.values[by] == b.values[by] || within.iter().any(|&key| differ(both, key)) {
                continue;
            }
            if pairs.len() == MOST_PAIRS {
                let message = format!("this makes more than {}", words::count(MOST_PAIRS, "pair"));
                return Err(Problem::at(span, message, "compare with one `baseline`, or narrow it with `where`"));
            }
            let shared =
                |&key: &usize| (name(key), both[usize::from(a.values[key] == Value::Null)].values[key].clone());
            pairs.push(Pair {
                within: within.iter().map(shared).collect(),
                by: Some(name(by)),
                sides: both.map(|it| Side {
                    label: it.values[by].clone(),
                    condition: plan.conditions[it.place].id,
                    metric: comparison.metric.get_ref().clone(),
                    censored_at: censored_at.clone(),
                }),
                nan: comparison.nan,
                also_differs: varied.iter().copied().filter(|&it| it != by && differ(both, it)).map(name).collect(),
                named_at: Some(alpha),
            });
        }
    }
    if pairs.len() == before {
        let message = format!("there is nothing to compare: no two of these conditions differ in `{}` alone", name(by));
        return Err(Problem::at(span, message, "give it two values under [grid], and do not fix it with `--set`"));
    }
    Ok(())
}

/// The column at which a metric is censored, if it is a time. A program's metrics are known only once it has run.
fn censoring(metric: &Spanned<String>, plan: &Plan) -> Result<Option<String>, Problem> {
    let (declaration, name) = (&plan.declaration, metric.get_ref());
    let measured =
        || declaration.metrics.iter().filter(|it| it.kind != MetricKind::Reference && it.value_type != ValueType::Text);
    match measured().find(|it| it.name == *name).map(|it| &it.kind) {
        Some(MetricKind::CensoredAt(length)) => Ok(Some(length.clone())),
        Some(_) => Ok(None),
        None if declaration.position(name).is_some() || name == "seed" => {
            Err(Problem::at(metric.span(), format!("`{name}` is not a metric"), "name something that a run measures"))
        }
        None if declaration.runs_program => Ok(None),
        None => {
            let known = || measured().map(|it| it.name.as_str());
            let otherwise = format!("the final metrics are {}", words::some_of(known(), 30));
            Err(Problem::unknown(metric.span(), "metric", name, known(), &otherwise))
        }
    }
}

fn values_of(key: &str, node: &Option<Spanned<syrinx_sweep::file::Node>>) -> Result<Vec<Spanned<Value>>, Problem> {
    node.clone().map_or(Ok(Vec::new()), |node| Entry { name: Spanned::new(0..0, key.to_owned()), node }.values())
}

fn same(written: &Value, planned: &Value) -> bool {
    written == planned || written.as_float().is_some_and(|it| Some(it) == planned.as_float())
}

/// The conditions that pass `where`, in the file's order.
fn chosen(comparison: &Comparison, plan: &Plan) -> Result<Vec<Condition>, Problem> {
    let all = || plan.in_file_order().into_iter().map(|place| Condition { place, values: plan.values(place) });
    let mut rules = Vec::new();
    for entry in comparison.only.iter() {
        let (key, values) = (plan.declaration.find(entry.name(), entry.name.span())?, entry.values()?);
        let missing = |value| must_occur(value, entry.name(), || all().map(|it| it.values[key].clone())).err();
        let missing: Vec<Problem> = values.iter().filter_map(missing).collect();
        // `--set` may have left only one of a list's values.
        if missing.len() == values.len() || (!missing.is_empty() && plan.varied().contains(&key)) {
            return Err(missing[0].clone());
        }
        rules.push((key, values));
    }
    let passes = |it: &Condition| {
        rules.iter().all(|(key, values)| values.iter().any(|value| same(value.get_ref(), &it.values[*key])))
    };
    Ok(all().filter(passes).collect())
}

fn must_occur<I: Iterator<Item = Value>>(
    value: &Spanned<Value>,
    name: &str,
    planned: impl Fn() -> I,
) -> Result<(), Problem> {
    if planned().any(|it| same(value.get_ref(), &it)) {
        return Ok(());
    }
    let mut seen = AHashSet::new();
    Err(Problem::at(
        value.span(),
        format!("no condition has {name} = {}", value.get_ref().quoted()),
        format!("its values are {}", words::list(planned().map(|it| it.quoted()).filter(|it| seen.insert(it.clone())))),
    ))
}

/// Pooling unlike conditions would give a seed two values on one side.
fn must_tell_apart(
    conditions: &[Condition],
    keys: &[usize],
    comparison: &Comparison,
    plan: &Plan,
) -> Result<(), Problem> {
    let Some(alike) = gathered(conditions, keys).into_iter().find(|alike| alike.len() > 1) else { return Ok(()) };
    let mut parameters = plan.declaration.parameters.iter().enumerate();
    let other = parameters.find(|(at, _)| alike[0].values[*at] != alike[1].values[*at]).map_or("", |it| &it.1.name);
    Err(Problem::at(
        comparison.by.span(),
        format!(
            "conditions with the same `{}` differ in `{other}`, so they are not replicates",
            comparison.by.get_ref()
        ),
        format!("add \"{other}\" to `within`, or choose one of its values with `where`"),
    ))
}

/// Those that agree in `keys`, in the order given.
fn gathered<'a>(conditions: &'a [Condition], keys: &[usize]) -> Vec<Vec<&'a Condition>> {
    let (mut places, mut groups) = (AHashMap::new(), Vec::new());
    for condition in conditions {
        let key: Vec<String> = keys.iter().map(|&key| condition.values[key].quoted()).collect();
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(condition);
    }
    groups
}
