//! Who is heard in training, and who is kept for the test.

use syrinx_corpus::{Language, Speaker};
use syrinx_sweep::nearest;

use super::Parameters;

/// A test speaker's activations and distances are held at once. This is about 85 minutes of one person.
pub const MOST_LIQUIDS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Training,
    Validation,
    Test,
    Unused,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Training => "training",
            Role::Validation => "validation",
            Role::Test => "test",
            Role::Unused => "unused",
        }
    }
}

/// A role for each speaker. `liquids` counts each one's tokens of English r and l.
pub fn roles(parameters: &Parameters, speakers: &[Speaker], liquids: &[usize]) -> Result<Vec<Role>, String> {
    let places = || 0..speakers.len();
    let named = |role: Role, list: &str| -> Result<Vec<usize>, String> {
        let names = list.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
        Ok(names.map(|name| find(role, name, speakers)).collect::<Result<Vec<_>, _>>()?.concat())
    };
    let mut test = named(Role::Test, &parameters.test_speakers)?;
    if test.is_empty() {
        test.extend(places().filter(|&it| speakers[it].is_test));
        if !test.iter().any(|&it| speakers[it].language == Language::English) {
            test.extend(places().rev().max_by_key(|&it| (liquids[it] <= MOST_LIQUIDS, liquids[it])));
        }
    }
    let validation = named(Role::Validation, &parameters.validation_speakers)?;
    let training = named(Role::Training, &parameters.training_speakers)?;

    let mut roles = vec![None; speakers.len()];
    for (role, chosen) in [(Role::Test, &test), (Role::Validation, &validation), (Role::Training, &training)] {
        for &speaker in chosen {
            if let Some(other) = roles[speaker].replace(role).filter(|other| *other != role) {
                let (name, role, other) = (&speakers[speaker].name, role.name(), other.name());
                return Err(format!(
                    "the speaker {name} is in both {role} and {other}: take it out of `{role}_speakers`, or name other `{other}_speakers`"
                ));
            }
        }
    }
    // Choosing other test speakers does not put the corpus's own test set into training.
    let otherwise =
        |speaker: &Speaker| if training.is_empty() && !speaker.is_test { Role::Training } else { Role::Unused };
    Ok(roles.into_iter().zip(speakers).map(|(role, speaker)| role.unwrap_or(otherwise(speaker))).collect())
}

/// `name` is a speaker's whole name, its last part, or the folder of several.
fn find(role: Role, name: &str, speakers: &[Speaker]) -> Result<Vec<usize>, String> {
    let spellings = |speaker: &'_ Speaker| {
        let (folder, own) = speaker.name.rsplit_once('/').unwrap_or(("", &speaker.name));
        [&speaker.name, folder, own].map(str::to_owned)
    };
    let is_meant =
        |speaker: &Speaker| spellings(speaker).iter().any(|it| it.eq_ignore_ascii_case(name.trim_end_matches('/')));
    let found: Vec<_> = (0..speakers.len()).filter(|&it| is_meant(&speakers[it])).collect();
    if found.is_empty() {
        let known: Vec<_> = speakers.iter().flat_map(spellings).collect();
        let near = nearest(name, known.iter().map(String::as_str));
        let help =
            near.first().map_or("`syrinx corpus describe` lists them".into(), |it| format!("did you mean {it}?"));
        return Err(format!("`{}_speakers` names {name}, but the corpus has no such speaker: {help}", role.name()));
    }
    let is_own_name = |&it: &usize| spellings(&speakers[it])[2].eq_ignore_ascii_case(name);
    match found[..] {
        [first, second, ..] if found.iter().any(is_own_name) => Err(format!(
            "`{}_speakers` names {name}, which may be {} or {}: write the whole name",
            role.name(),
            speakers[first].name,
            speakers[second].name
        )),
        _ => Ok(found),
    }
}
