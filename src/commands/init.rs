//! `syrinx init`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use syrinx_sweep::Problem;

use crate::{Exit, cli, print};

/// Each has a name and its files, the sweep file first. The first is the default.
const STARTERS: &[(&str, &[(&str, &str)])] = &[
    (
        "command",
        &[
            ("sweep.toml", include_str!("../../examples/python/sweep.toml")),
            ("train.py", include_str!("../../examples/python/train.py")),
        ],
    ),
    ("song", &[("song.toml", include_str!("../../sweeps/song.toml"))]),
    ("alien", &[("alien.toml", include_str!("../../sweeps/alien.toml"))]),
    ("alien-small", &[("alien-small.toml", include_str!("../../sweeps/alien-small.toml"))]),
];

pub fn run(arguments: &cli::Init) -> Result<Exit> {
    let (name, names) = (arguments.name.as_deref().unwrap_or(STARTERS[0].0), STARTERS.iter().map(|it| it.0));
    let otherwise = format!("the ready sweeps are: {}", names.clone().collect::<Vec<_>>().join(", "));
    let (_, files) = STARTERS
        .iter()
        .find(|it| it.0 == name)
        .ok_or_else(|| Problem::unknown(0..0, "sweep", name, names, &otherwise))?;
    if Path::new(files[0].0).exists() {
        return Err(
            Problem::new(format!("{} exists already", files[0].0), "rename it, or run this in another folder").into()
        );
    }
    // Someone with a train.py of their own still gets a starter that runs.
    let free = |name: &str| {
        (0..).map(|tries| format!("{}{name}", "example_".repeat(tries))).find(|it| !Path::new(it).exists())
    };
    let renamed: Vec<_> = files.iter().map(|(name, _)| (*name, free(name).unwrap_or_default())).collect();
    for ((_, content), (_, path)) in files.iter().zip(&renamed) {
        let content = renamed.iter().fold((*content).to_owned(), |content, (old, new)| content.replace(old, new));
        fs_err::File::create_new(path)?.write_all(content.as_bytes())?;
        print::note(format_args!("Wrote {path}"));
    }
    print::note(format_args!("Next: syrinx run {}", files[0].0));
    Ok(Exit::Success)
}
