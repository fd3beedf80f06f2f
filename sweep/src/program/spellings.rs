//! The forms that a command's arguments take over a whole sweep, where those could be paths.

use std::collections::{BTreeSet, HashSet};

use super::{Piece, Template, spell};
use crate::{Declaration, Plan, ValueType};

/// For each argument, up to `most` forms.
pub fn spellings(command: &[Template], plan: &Plan, most: usize) -> Vec<BTreeSet<String>> {
    let (declaration, varied) = (&plan.declaration, plan.varied());
    let mut found = vec![BTreeSet::new(); command.len()];
    // The arguments that may have more forms, each with its varied parameters and the values that those have had.
    let search = |(place, template): (usize, &Template)| {
        let positions = template.names().filter_map(|name| declaration.position(name));
        (place, positions.filter(|it| varied.contains(it)).collect::<Vec<_>>(), HashSet::new())
    };
    let mut open: Vec<_> = command.iter().enumerate().filter(|it| may_be_path(it.1, declaration)).map(search).collect();
    for values in (0..plan.conditions.len()).map(|condition| plan.values(condition)) {
        open.retain_mut(|(place, positions, seen)| {
            let (template, found) = (&command[*place], &mut found[*place]);
            if seen.insert(positions.iter().map(|&it| values[it].to_string()).collect::<Vec<_>>()) {
                let seeds = if template.names().any(|name| name == "seed") { plan.seeds_each() } else { 1 };
                for seed in (0..seeds).take(most - found.len()).map(|seed| plan.seeds.nth(seed)) {
                    found.extend(template.fill(|name| spell(declaration, &values, seed, name)));
                }
            }
            !positions.is_empty() && found.len() < most
        });
        if open.is_empty() {
            break;
        }
    }
    found
}

fn may_be_path(template: &Template, declaration: &Declaration) -> bool {
    // The dot of `optimiser.rate={rate}` begins no extension.
    let is_option = |text: &str| text.ends_with('=') && !text.contains(char::is_whitespace);
    let is_path_like = |piece: &Piece| match piece {
        Piece::Text(text) => text.contains('/') || text.contains('.') && !is_option(text),
        Piece::Name(name) => {
            declaration.position(name).is_some_and(|it| declaration.parameters[it].value_type() == ValueType::Text)
        }
    };
    template.names().next().is_none() || template.0.iter().any(is_path_like)
}
