//! The parameters of the user's program, which the sweep file declares by using them.

use toml::Spanned;

use crate::file::Entry;
use crate::grid::{drawn, listed};
use crate::{Declaration, Kind, Parameter, Problem, SweepFile, Value, ValueType, schema};

const MOST_PARAMETERS: usize = 1000;

/// Adds each parameter that the file names, with the type of its values. Integers among floats are floats.
pub fn declare(file: &SweepFile, declaration: &mut Declaration) -> Result<(), Problem> {
    let schemas = schema::declared(declaration);
    let columns = crate::format::Table::ALL.into_iter().filter(|table| *table != crate::format::Table::Artifacts);
    let mut taken: Vec<String> =
        columns.flat_map(|table| schemas[table].fields().to_vec()).map(|it| it.name().clone()).collect();
    let built_in = declaration.parameters.len();

    for entries in file.assignments() {
        for entry in entries.iter() {
            let values = file.drawing(entries).map_or_else(|| listed(entry), |random| drawn(entry, random, false))?;
            let position = declaration.position(entry.name()).filter(|position| *position >= built_in);
            if position.is_none() {
                check_setting(entry, file)?;
                check_name(entry, &taken, declaration.parameters.len())?;
                taken.push(entry.name().to_owned());
                declaration.parameters.push(Parameter::new(entry.name(), kind(values[0].get_ref()), Value::Null));
            }
            let position = position.unwrap_or(declaration.parameters.len() - 1);
            values.iter().try_for_each(|value| admit(&mut declaration.parameters[position], value))?;
        }
    }
    declaration
        .parameters
        .iter_mut()
        .filter(|it| it.value_type() != ValueType::Float)
        .for_each(|it| it.integers.clear());
    Ok(())
}

fn kind(value: &Value) -> Kind {
    use std::ops::Bound::Unbounded;
    match value {
        Value::Bool(_) => Kind::Bool,
        Value::Integer(_) => Kind::Integer(i64::MIN..=i64::MAX),
        Value::Float(_) => Kind::Float(Unbounded, Unbounded),
        Value::Text(_) | Value::Null => Kind::Text,
    }
}

fn admit(parameter: &mut Parameter, value: &Spanned<Value>) -> Result<(), Problem> {
    parameter.integers.extend(value.get_ref().as_integer());
    match (parameter.value_type(), value.get_ref()) {
        (_, Value::Text(text)) if text.contains('\0') => {
            return Err(Problem::at(value.span(), "a program cannot be given a NUL character", "remove it"));
        }
        (ValueType::Integer, float @ Value::Float(_)) => parameter.kind = kind(float),
        (ValueType::Float, Value::Integer(_)) => {}
        (wanted, given) if given.value_type() == Some(wanted) => {}
        (wanted, given) => {
            let message =
                format!("`{}` has type {wanted} elsewhere, so it cannot be {}", parameter.name, given.quoted());
            return Err(Problem::at(
                value.span(),
                message,
                "a column has one type: write all its values as numbers, or all in quotes",
            ));
        }
    }
    Ok(())
}

/// In TOML, a setting added at the end of the file lands in the last table.
fn check_setting(entry: &Entry, file: &SweepFile) -> Result<(), Problem> {
    let settings = ["timeout", "retries", "persistent", "inputs", "untracked", "checkpoint_every", "keep_weights"];
    let name = entry.name();
    if !settings.contains(&name) || file.command_names(name) {
        return Ok(());
    }
    let help = format!(
        "move it above the first [table]; for a parameter of the program's, use {{{name}}} in the command or rename it"
    );
    Err(Problem::at(
        entry.name.span(),
        format!("`{name}` is a setting of the sweep, but here it would be a parameter"),
        help,
    ))
}

fn check_name(entry: &Entry, taken: &[String], declared: usize) -> Result<(), Problem> {
    let name = entry.name();
    let (message, help) = match taken.iter().find(|it| it.to_lowercase() == name.to_lowercase()) {
        _ if ["seed", "seeds"].contains(&name) => {
            ("seeds are not a parameter".into(), "put `seeds = 10` at the top of the file")
        }
        Some(other) => {
            (format!("`{name}` is named like the column `{other}`"), "rename it; readers ignore letter case")
        }
        None if name.is_empty() || name.contains(['{', '}']) => {
            (format!("`{name}` cannot name a parameter"), "use a name without braces")
        }
        None if declared > MOST_PARAMETERS => {
            (format!("a sweep may have {MOST_PARAMETERS} parameters"), "move the fixed ones to a file of the program's")
        }
        None => return Ok(()),
    };
    Err(Problem::at(entry.name.span(), message, help))
}
