//! Builds in the commit and the ready sweeps. They are here, at the top, so that a change to either rebuilds no library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let commit = commit().unwrap_or_else(|| "commit unknown".to_owned());
    println!("cargo::rustc-env=SYRINX_VERSION={} ({commit})", env!("CARGO_PKG_VERSION"));

    println!("cargo::rerun-if-changed=sweeps");
    let mut files = Vec::new();
    list(Path::new("sweeps"), &mut files)?;
    files.sort();
    let entry = |path: &PathBuf| {
        let name = path.strip_prefix("sweeps").unwrap_or(path);
        format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),")
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("sweeps.rs"), format!("&[{}]", files.iter().map(entry).collect::<String>()))
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Someone who runs a sweep from inside the folder leaves results there.
        if entry.file_name().to_string_lossy().starts_with('.') || entry.file_name() == "results" {
            continue;
        }
        if entry.path().is_dir() { list(&entry.path(), files)? } else { files.push(entry.path()) }
    }
    Ok(())
}

fn commit() -> Option<String> {
    println!("cargo::rerun-if-env-changed=SYRINX_COMMIT");
    if let Some(given) = env::var("SYRINX_COMMIT").ok().filter(|it| !it.is_empty()) {
        return Some(given);
    }
    // Unpacked sources may lie inside someone else's repository.
    Path::new(".git").exists().then_some(())?;
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]);
    for name in ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref()) {
        // Watching a file that is not there would rebuild every time.
        if let Some(path) = git(&["rev-parse", "--git-path", name]).filter(|it| Path::new(it).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "--short=12", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim_end().to_owned())
}
