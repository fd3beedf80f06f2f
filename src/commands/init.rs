//! `syrinx init`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use syrinx_sweep::Problem;

use crate::{Exit, cli, print};

type File = (&'static str, &'static [u8]);

/// Every file under `sweeps/`.
const READY: &[File] = include!(concat!(env!("OUT_DIR"), "/sweeps.rs"));

const OWN_PROGRAM: &str = "command";

struct Starter {
    name: &'static str,
    sweep: &'static str,
    text: &'static str,
    /// The files that it names.
    others: Vec<File>,
}

fn starters() -> Vec<Starter> {
    let own = Starter {
        name: OWN_PROGRAM,
        sweep: "sweep.toml",
        text: include_str!("../../examples/python/sweep.toml"),
        others: vec![("train.py", include_bytes!("../../examples/python/train.py"))],
    };
    let ready = READY.iter().filter_map(|&(sweep, content)| {
        let (name, text) = (sweep.strip_suffix(".toml").filter(|it| !it.contains('/'))?, str::from_utf8(content).ok()?);
        let is_named = |path: &Path| ['"', '\''].iter().any(|it| text.contains(&format!("{it}{}{it}", path.display())));
        let is_needed = |file: &&File| Path::new(file.0).ancestors().any(|it| it != Path::new("") && is_named(it));
        Some(Starter { name, sweep, text, others: READY.iter().filter(is_needed).copied().collect() })
    });
    let mut starters: Vec<_> = [own].into_iter().chain(ready).collect();
    starters[1..].sort_by_key(|it| it.name);
    starters
}

pub fn run(arguments: &cli::Init) -> Result<Exit> {
    let starters = starters();
    if arguments.list {
        let about = |it: &Starter| it.text.lines().next().and_then(|it| it.strip_prefix("# ")).unwrap_or("").to_owned();
        print::line(print::table(["name", "about"], starters.iter().map(|it| vec![it.name.to_owned(), about(it)])))?;
        return Ok(Exit::Success);
    }
    let (name, names) = (arguments.name.as_deref().unwrap_or(OWN_PROGRAM), starters.iter().map(|it| it.name));
    let otherwise = format!("the ready sweeps are: {}", names.clone().collect::<Vec<_>>().join(", "));
    let is_meant = |it: &&Starter| it.name.eq_ignore_ascii_case(name.trim_end_matches(".toml"));
    let starter =
        starters.iter().find(is_meant).ok_or_else(|| Problem::unknown(0..0, "sweep", name, names, &otherwise))?;
    if Path::new(starter.sweep).exists() {
        let help = "rename it, or run this in another folder";
        return Err(Problem::new(format!("{} exists already", starter.sweep), help).into());
    }

    // Someone with a train.py of their own still gets a starter that runs.
    let top = |name: &'static str| name.split('/').next().unwrap_or(name);
    let is_free = |prefix: &String| {
        let is_same =
            |(name, content): &File| std::fs::read(format!("{prefix}{name}")).ok().is_none_or(|it| it == *content);
        starter.others.iter().all(is_same)
    };
    let prefix = (0..).map(|tries| "example_".repeat(tries)).find(is_free).unwrap_or_default();
    let tops: std::collections::BTreeSet<_> = starter.others.iter().map(|it| top(it.0)).collect();
    let rename = |text: String, top: &str| text.replace(&format!("\"{top}"), &format!("\"{prefix}{top}"));
    write(Path::new(starter.sweep), tops.into_iter().fold(starter.text.to_owned(), rename).as_bytes())?;
    for (name, content) in &starter.others {
        let path = format!("{prefix}{name}");
        if !Path::new(&path).exists() {
            write(Path::new(&path), content)?;
        }
    }
    print::note(format_args!("Next: syrinx run {}", starter.sweep));
    Ok(Exit::Success)
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map(fs_err::create_dir_all).transpose()?;
    fs_err::File::create_new(path)?.write_all(content)?;
    print::note(format_args!("Wrote {}", path.display()));
    Ok(())
}
